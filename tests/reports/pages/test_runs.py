"""The page of a run, and that of two runs side by side."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from stepwatch.analysis.run.summary import summarize
from stepwatch.model.run import STATISTICS, Context
from stepwatch.model.steps import Steps
from tests.builders import FACTS, make_run
from tests.reports.fleet import crashed, trained
from tests.reports.pages.browsing import card, cells_of, drawn, go, place_of, to_compare, to_run
from tests.verdicts.nights import nights

SLOWED = "llama3_8b[jax=0.8.2] on MI300X"


def test_from_an_incident_to_its_series_its_run_and_the_comparison(visit, site):
    page = visit(site)
    page.get_by_role("link", name=SLOWED, exact=True).click()
    expect(card(page, "Events")).to_contain_text("full remat saves memory")
    place = place_of(page, -6)
    page.locator(".u-over").hover(position=place)
    expect(page.locator(".tip")).to_contain_text("rocm 7.0.2 → 7.1.0")
    page.locator(".u-over").click(position=place)
    expect(card(page, "Reproduce")).to_contain_text("model_name=llama3-8b")
    page.get_by_role("link", name="Compare with").click()
    expect(page.locator("h1")).to_have_text(re.compile(r"B is [5-7]\.\d% slower than A"))
    expect(page.get_by_role("row", name="rocm 7.0.2 7.1.0")).to_be_visible()
    expect(page.get_by_role("link", name="commits")).to_have_attribute("href", re.compile("/compare/"))
    page.get_by_label("Series A").select_option(label="llama3_8b[jax=0.8.2] on H100")
    expect(page.locator("h1")).to_contain_text("These runs did different work: B is")
    expect(visit(page.url).locator("h1")).to_contain_text("slower per token")


def test_the_second_slow_night_is_held_against_the_last_run_before_the_incident(visit, keep, cli):
    good = nights([1.0] * 12, 0, suspects={"jax": "1"})
    runs = keep(good + nights([1.2] * 3, 0, first=12, suspects={"jax": "2"}))
    [incident] = cli.json("incidents")["incidents"]
    page = visit(to_run(runs[13]))
    changed = card(page, f"Changed since the last run before incident {incident['id']}")
    expect(changed).to_contain_text(f"{good[-1].id[:8]} of 2026-01-12")
    expect(changed).to_contain_text("jax 1 → 2")
    page.get_by_role("link", name="Compare with the run before the incident").click()
    expect(page.locator("h1")).to_have_text("B is 20.0% slower than A")


def test_an_old_run_has_its_steps_unless_the_size_is_bounded(visit, keep):
    runs = keep([trained("m", night, 2.0) for night in range(160)])
    statistics = [f"{getattr(runs[5].summary.step_time, name):.3f} s" for name in STATISTICS]
    page = visit(to_run(runs[5]))
    assert np.allclose(drawn(page.locator(".chart").first), runs[5].steps.seconds[2:], rtol=1e-5)
    assert cells_of(card(page, "Distribution")) == [statistics]
    page = visit(to_run(runs[5]), "--max-size", "400kB")
    expect(card(page, "Steps")).to_contain_text(f"stepwatch show {runs[5].id} --per-step")
    assert cells_of(card(page, "Distribution")) == [statistics]


def test_outliers_are_marked_and_a_maximum_below_the_charts_is_explained(visit, keep):
    seconds = np.random.default_rng(0).normal(0.5, 0.001, 60).round(3)
    seconds[[0, 20, 21, 40, 50]] = 30, 0.95, 0.05, 0.797, 0.7
    steps = replace(Steps.of(range(60), seconds), events={40: "checkpoint"})
    [run] = keep([make_run(steps=steps, summary=summarize(steps, FACTS).summary)])
    page = visit(to_run(run))
    assert cells_of(card(page, "Distribution"))[0][-1] == "797.0 ms"
    expect(page.locator(".legend li")).to_contain_text(["checkpoint (1)", "outlier (2)", "shares its time"])
    shared, checkpoint, unexplained, _ = cells_of(card(page, "Unusual steps"))
    assert shared == ["20", "950.0 ms", "500.0 ms", "shares its time with a neighbour"]
    assert checkpoint == ["40", "797.0 ms", "797.0 ms", "outlier, checkpoint"]
    assert unexplained == ["50", "700.0 ms", "700.0 ms", "outlier, of which the log tells no cause"]
    expect(card(page, "Unusual steps")).to_contain_text("their maximum can be below the chart's")
    page.locator(".u-over").first.hover(position=place_of(page, 19))
    expect(page.locator(".tip").first).to_contain_text("counted as 500.0 ms")


def test_a_million_steps_draw_with_their_spikes(visit, keep):
    [run] = keep([trained("long", 0, 1.0, steps=1_000_000)])
    page = visit(to_run(run))
    expect(page.locator("main")).to_contain_text("Of 1,000,000 steps")
    steps, seconds, top = page.locator(".chart").first.evaluate(
        "({ plot }) => [...plot.data.slice(0, 2), plot.scales.y.max]"
    )
    by_step = dict(zip(steps, seconds, strict=True))
    spikes = [by_step[500_000], by_step[750_000]]
    assert np.allclose(spikes, run.steps.seconds[[500_000, 750_000]], rtol=1e-5)
    assert len(steps) < 3000
    assert max(spikes) < top < 2


def test_a_run_from_a_table_is_not_said_to_have_no_steps(visit, cli):
    Path("runs.csv").write_text("name,time,step_time\nllama,2026-01-01,1.5\n")
    cli("import", "runs.csv")
    page = visit()
    page.locator(".tile").click()
    expect(card(page, "Runs")).to_be_visible()
    assert cells_of(card(page, "Runs"))[0][3:] == ["–", "1.500 s"]
    page.get_by_role("link", name="Newest run").click()
    expect(page.locator(".heading p")).to_have_text(re.compile(r"Run \w+ · 2026-01-01 00:00 UTC$"))


def test_a_run_shows_the_rank_that_lags(visit, keep):
    [run] = keep([trained("m", 0, 1.0, nodes=4)])
    expect(card(visit(to_run(run)), "Lag of each rank")).to_contain_text("Rank 1 lags.")


def named_night(night, gpu=None, **changed):
    """With as many settings as MaxText has, and a new name that is in its paths too."""
    name = f"nightly-{night}"
    suspects = {f"setting.key{i}": "1" for i in range(864)} | {"jax": "0.8.1", "setting.run_name": name}
    suspects |= {f"setting.{folder}_dir": f"gs://out/{name}/{folder}" for folder in ("metrics", "checkpoint")}
    facts = FACTS | {
        "run_name": name,
        "gpu": {"mhz": 2000, "samples": 50, "power_cap_watts": 750} | (gpu or {}),
    }
    return make_run(
        1.0, night, facts=facts, context=Context(commit=f"{night}" * 40), suspects=suspects | changed
    )


def test_compare_gives_the_suspects_of_the_command_and_folds_the_rest(visit, keep, cli):
    changed = {"jax": "0.8.2", "setting.key7": "2", "xla.xla_gpu_autotune_level": "0"}
    first, *others = keep(
        [
            named_night(1),
            named_night(2, **changed),
            named_night(3, {"mhz": 1905}, hosts="gpu7"),
            named_night(4, {"mhz": 1900, "power_cap_watts": 600}),
        ]
    )
    page, keys = visit(), []
    for other in others:
        go(page, to_compare(first, other))
        [verdict] = cli.json("compare", first.id, other.id, status=None)["verdicts"]
        named = [[each["key"], each["before"] or "not set", each["after"]] for each in verdict["suspects"]]
        assert cells_of(page.locator("#suspects")) == named
        keys.append([key for key, _, _ in named])
    assert keys == [
        ["jax", "commit", "xla.xla_gpu_autotune_level", "setting.key7"],
        ["commit"],
        ["commit", "gpu.power_cap", "gpu.clock"],
    ]
    expect(page.get_by_text("gs://out/nightly-4/metrics")).to_be_hidden()
    page.get_by_text("other differences").click()
    expect(page.get_by_text("gs://out/nightly-4/metrics")).to_be_visible()


def test_settings_that_an_early_failure_never_told_are_no_suspects(visit, keep):
    early = replace(crashed(named_night(2)), suspects={"jax": "0.8.2"})
    before, _, after = keep([named_night(1), early, named_night(3)])
    page = visit(to_compare(before, early))
    assert [cells[0] for cells in cells_of(page.locator("#suspects"))] == ["jax", "commit"]
    expect(card(page, "What changed").locator("tbody tr:visible")).to_have_count(2)
    go(page, to_run(after))
    expect(page.locator("summary")).to_have_text("867 settings")
