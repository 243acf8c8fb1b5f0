"""The pages that set series side by side: the table, sweeps and tunings."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stepwatch.flows.keep.tunings import keep_tuning
from stepwatch.model.run import Context
from stepwatch.model.tuning import Tuning
from stepwatch.text import told_apart
from tests.builders import FACTS, FIRST_NIGHT, make_run
from tests.experiments import test_tuner as tuner
from tests.reports.fleet import crashed, trained
from tests.reports.pages.browsing import PHONE, card, cells_of, drawn, go, to_run, to_series
from tests.verdicts.nights import nights, run_with

_WITH_INTERVALS = r"([\d,.]+)(?: s)? ±([\d.]+%)|([\d.]+×(?: ±[\d.]+)?)"
_WITHOUT_INTERVALS = r"([\d,.]+)(?: s)? ±|([\d.]+×)"
"""For an earlier day, whose intervals the site takes from the noise as it is known now."""


def standings(page):
    """By configuration, its date and how it stands."""
    return {cells[0]: (cells[2], cells[-1]) for cells in cells_of(page.locator(".ranking"))}


@pytest.mark.parametrize(
    "choices",
    [
        {"Against": "column:H100"},
        {"Metric": "step_time", "Rows": "model", "As of": "2026-01-31"},
        {"Against": "date:2026-01-31"},
        {"Columns": "version"},
        {"Against": "version:jax 0.9"},
    ],
    ids=str,
)
def test_the_table_has_the_figures_of_the_command_that_it_names(visit, keep, cli, choices):
    runs = []
    for accelerator, level in {"H100": 2.0, "MI300X": 2.5}.items():
        facts = FACTS | {"accelerator": accelerator}
        runs += nights([level] * 12, first=20, facts=facts, suspects={"jax": "0.9"})
        runs += nights([level * 0.8] * 8, first=32, facts=facts, suspects={"jax": "0.10"})
    keep(runs)
    page = visit("#/table")
    for label, value in choices.items():
        page.get_by_label(label).select_option(value)
        page.wait_for_selector("main[aria-busy=false]")
    page = visit(page.url)
    text = cli(*shlex.split(page.inner_text(".command code"))[1:]).stdout
    figures = re.compile(_WITHOUT_INTERVALS if "2026-01-31" in str(choices) else _WITH_INTERVALS)
    shown = figures.findall(page.inner_text("#results tbody"))
    assert len(shown) >= 2
    assert shown == figures.findall("".join(line for line in text.splitlines() if line.startswith("|")))


def test_a_share_of_the_reference_comes_with_its_source(visit, keep):
    reference = "{MI300X: {tokens_per_second_per_device: 1280, source: the offer}}"
    Path("suite.yaml").write_text(
        f"name: nightly\nbenchmarks: [{{name: llama, command: x, reference: {reference}}}]"
    )
    [run] = keep([make_run(facts=FACTS | {"accelerator": "MI300X"})])
    page = visit()
    for address in (to_series(run), to_run(run)):
        go(page, address)
        expect(page.locator(".stat", has_text="tokens/s per device")).to_contain_text(
            "80.0% of the reference"
        )
        expect(page.locator(".reference")).to_contain_text("1,280, from the offer")


def test_sweeps_show_what_died_before_a_step_and_that_the_base_has_moved(visit, keep):
    runs = {
        (remat, nodes): trained(
            "m", 0, seconds * (1 + nodes / 100), nodes=nodes, labels={"remat": remat, "nodes": str(nodes)}
        )
        for remat, seconds in {"none": 1.0, "minimal": 1.1, "full": 1.3}.items()
        for nodes in (1, 2, 4, 8)
    }
    dead = [("none", 1), ("none", 2), ("minimal", 8)]
    keep(replace(crashed(run), facts={}) if key in dead else run for key, run in runs.items())
    page = visit("#/sweeps")
    found = {name: standing for name, (_, standing) in standings(page).items()}
    assert len(found) == 12
    assert {name for name in found if "oom" in found[name]} == {f"remat {r} · nodes {n}" for r, n in dead}
    best = {
        "remat minimal · nodes 1",
        "remat minimal · nodes 2",
        "remat none · nodes 4",
        "remat none · nodes 8",
    }
    assert {name for name in found if "best" in found[name]} == best
    expect(page.locator(".warning")).to_have_text(
        "remat none has no figure at nodes 1, so its 100% is at nodes 4."
    )
    efficiency = dict(
        zip(
            page.locator(".scaling th").all_inner_texts(),
            zip(*cells_of(page.locator(".scaling")), strict=True),
            strict=True,
        )
    )
    assert efficiency["remat none"] == ("✕oom", "✕oom", "100%", "96.3%")


def test_sweeps_star_nothing_without_like_work(visit, keep):
    untold = {"tokens_per_second_per_device": None}
    keep(run_with(batch / 8, labels={"batch": str(batch)}, facts={}, metrics=untold) for batch in (8, 16, 32))
    page = visit("#/sweeps")
    assert [standing for _, standing in standings(page).values()] == ["not ranked: other or unknown work"] * 3
    expect(page.locator(".ranking")).to_contain_text("To rank them, log tokens or samples")


def test_sweeps_do_not_star_a_run_of_eleven_months_ago(visit, keep):
    runs = [make_run(0.5, 0, labels={"remat": "none"})]
    for remat, seconds in {"minimal": 1.0, "full": 1.25}.items():
        runs += nights([seconds] * 2, 0, first=333, labels={"remat": remat})
    keep(runs)
    assert standings(visit("#/sweeps")) == {
        "remat minimal": ("2026-12-01", "★ best"),
        "remat full": ("2026-12-01", "−20.0%"),
        "remat none": ("2026-01-01", "not ranked: too old"),
    }


def test_a_tuning_is_shown_with_all_its_trials(visit, site):
    page = visit(f"{site}#/tunings")
    page.get_by_role("link", name="llama3_8b").click()
    expect(page.locator(".stat", has_text="gain")).to_contain_text("+11.0% to +13.0%")
    trials = cells_of(card(page, "Trials"))
    assert [cells[1] for cells in trials] == ["baseline", "screening", "screening", "search", "confirmation"]
    assert trials[2][2:5] == ["fast_math=true", "9,600", "+20.0%"]
    assert "the loss is 4% higher" in trials[2][5]
    assert "out of memory" in trials[3][5]
    expect(card(page, "What each change is worth")).to_contain_text("settings: {remat_policy: minimal}")


def test_sweeps_show_what_the_cluster_ended_as_failed(visit, keep):
    ended = {1: "preempted", 4: "node_failure"}
    runs = {
        nodes: trained("m", 0, 1 + nodes / 100, nodes=nodes, labels={"nodes": str(nodes)})
        for nodes in (1, 2, 4, 8)
    }
    keep(replace(crashed(run), outcome=ended[n]) if n in ended else run for n, run in runs.items())
    page = visit("#/sweeps")
    assert [cells[1] for cells in cells_of(page.locator(".scaling"))] == [
        "✕preempted",
        "100%",
        "✕node failure",
        "94.4%",
    ]
    expect(page.locator(".warning")).to_contain_text("its 100% is at nodes 2")
    assert standings(page)["nodes 1"][1] == "✕preempted"


@pytest.mark.parametrize("label", ["nodes", "hosts"])
def test_sweeps_go_by_a_label_for_size_where_the_devices_are_unknown(visit, keep, label):
    def of_size(size, efficiency):
        rates = {"tokens_per_second_per_device": None, "tokens_per_second": 1000 * size * efficiency}
        return run_with(1.0, labels={label: str(size)}, facts={}, metrics=rates)

    keep([of_size(1, 1.0), of_size(2, 0.95), of_size(4, 0.8)])
    page = visit("#/sweeps")
    assert "best" not in page.inner_text(".ranking tbody")
    assert drawn(page.locator(".scaling .chart")) == pytest.approx([1, 0.95, 0.8])


def test_a_ratio_across_sizes_has_the_note_of_the_command_and_marks_stand_apart(visit, keep, cli):
    runs = nights([1.0] * 10, 0.002, facts=FACTS | {"devices": 8})
    large = nights([0.67] * 11, 0.002, facts=FACTS | {"precision": "fp8", "devices": 64})
    keep([*runs, *large[:-1], crashed(large[-1])])
    page = visit("#/table?columns=precision&against=column:bf16")
    [row] = cli.json("table", "--columns", "precision", "--against", "precision=bf16")["table"]["rows"]
    notes = row["cells"]["fp8"]["notes"]
    assert "its ratio is to runs with devices=8" in notes
    assert [text.lower() for text in page.locator(".footnotes li").all_inner_texts()] == notes
    assert cells_of(page.locator("#results"))[0][2].startswith("[1][2]")


def test_the_command_of_a_table_has_its_branch_its_date_and_its_filter(visit, keep, cli):
    def of(branch, level, first=0):
        fields = {"context": Context(branch=branch), "first": first}
        return [
            run for name in ("llama", "gemma", "gpt") for run in nights([level] * 10, name=name, **fields)
        ]

    keep([*of("release", 2.0), *of("release", 3.0, first=10), *of("main", 1.0), *of("main", 1.0, first=15)])
    page = visit("#/table", "branch=release", "until=2026-01-10")
    for text, names in {"": ["gemma", "gpt", "llama"], "g*": ["gemma", "gpt"], "lam": ["llama"]}.items():
        page.get_by_label("Filter").fill(text)
        words = shlex.split(page.inner_text(".command code"))[1:-2]
        rows = cli.json(*words)["table"]["rows"]
        figures = map(float, page.locator(".result b").all_inner_texts())
        shown = dict(zip((cells[0] for cells in cells_of(page.locator("#results"))), figures, strict=True))
        assert list(shown) == names
        told = {row["keys"]["name"]: row["cells"][""]["value"] for row in rows}
        assert shown == pytest.approx(told, abs=0.05)
        assert told == pytest.approx(dict.fromkeys(names, 512), rel=0.02)


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_the_metric_box_has_room_for_its_longest_title(visit, site, device):
    page = visit(f"{site}#/table", **device)
    spare = page.get_by_label("Metric").evaluate("""box => {
      const context = document.createElement("canvas").getContext("2d");
      context.font = getComputedStyle(box).font;
      return box.clientWidth - Math.max(...[...box.options].map(({ text }) => context.measureText(text).width));
    }""")
    assert spare > 30


def test_a_tuning_gives_the_real_tolerance_and_no_gain_points_down(visit, cli):
    def trainer(fast_math, fused):
        return {"seconds": 0.44 if fused == "on" else 1, "loss": 1.05 if fast_math == "on" else 1}

    found = tuner.tuned(trainer, fast_math=tuner.SWITCH, fused=tuner.SWITCH)
    where = {"suite": "nightly", "target": "local", "accelerator": None}
    keep_tuning(Tuning(**vars(found), **where, id="a1", name="llama", finished=FIRST_NIGHT, yaml=""))
    page = visit("#/tunings")
    expect(page.locator("tbody .badge")).to_have_text(re.compile(r"✓gain \+12\d\.\d%"))
    page.locator("tbody a").click()
    expect(card(page, "Rejected")).to_contain_text("fast_math=on")
    told = re.findall(r"\+([\d.]+)% against .*? where ([\d.]+)% is tolerated", page.inner_text("main"))
    assert told
    assert all(float(size) > float(tolerated) for size, tolerated in told)
    assert told_apart(0.05004, 0.05) == ("+5.004%", "5.000%")


def test_the_cost_of_a_night_says_which_cases_it_leaves_out(visit, keep):
    keep([make_run(name="timed", facts=FACTS | {"wall_seconds": 3600}), make_run(name="untimed")])
    page = visit("#/cost")
    expect(page.locator("h1")).to_contain_text("1.00 device-hours")
    expect(page.locator(".warning")).to_have_text(re.compile("leaves out 1 case .* untimed"))
