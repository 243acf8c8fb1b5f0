"""Two runs side by side: the page says what `stepwatch compare` says."""

import re
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from stepwatch.analysis.run.summary import summarize
from stepwatch.model.steps import Steps
from tests.builders import FACTS, make_run
from tests.reports.pages.browsing import card, cells_of, go, to_compare, to_run
from tests.verdicts.nights import nights


def measured(night, seconds=1.0, stall=0.0, memory=4e10):
    """Fifty steps, of which every tenth may stall."""
    rng = np.random.default_rng(night)
    times = seconds * rng.normal(1, 0.002, 50) * rng.normal(1, 0.003)
    times[9::10] += stall
    steps = Steps.of(range(51), [30, *times], memory_bytes=np.full(51, memory))
    return make_run(night=night, steps=steps, summary=summarize(steps, FACTS).summary)


@pytest.mark.parametrize("history", [1, 12])
def test_the_heading_names_what_the_command_finds_to_have_regressed(visit, keep, cli, history):
    good = [measured(night) for night in range(history)]
    headings = {
        "B stalls more than A": ({"stall": 5.6}, ["stalls"]),
        "B needs more memory than A": ({"memory": 8e10}, ["memory"]),
        r"B is (19|20)\.\d% slower and needs more memory than A": (
            {"seconds": 1.2, "memory": 8e10},
            ["speed", "memory"],
        ),
    }
    later = [measured(history + n, **change) for n, (change, _) in enumerate(headings.values())]
    keep(good + later)
    page = visit()
    for run, (heading, (_, failed)) in zip(later, headings.items(), strict=True):
        go(page, to_compare(good[-1], run))
        [verdict] = cli.json(*shlex.split(page.inner_text(".command code"))[1:], status=1)["verdicts"]
        assert verdict["failed"] == failed
        assert re.fullmatch(heading, page.inner_text("h1"))
    if history > 1:
        go(page, to_compare(*good[:2]))
        assert page.inner_text("h1") == "A and B are within noise of each other"


def with_summary(run, **fields):
    return replace(run, summary=replace(run.summary, **fields))


def finely(night, seconds):
    """Logged as 20 ms, and timed by a finer clock too."""
    return with_summary(make_run(0.02, night), metrics={"precise_step_time": seconds * (1 + night % 3 / 1e3)})


def with_memory(night, memory, basis):
    return replace(measured(night, memory=memory), facts=FACTS | {"memory_basis": basis})


@pytest.mark.parametrize(
    ("good", "later", "heading", "failed"),
    [
        (lambda night: finely(night, 0.0196), finely(12, 0.0204), "B is 4.1% slower than A", ["speed"]),
        (lambda night: make_run(0.005, night), make_run(0.006, 12), "A and B are within noise", []),
        (measured, with_summary(measured(12, 1.2), rule="perf-csv"), "measured by different rules", []),
        (
            lambda night: with_memory(night, 4e10, "used"),
            with_memory(12, 8e10, "held"),
            "the same median",
            [],
        ),
    ],
    ids=["a finer clock", "rounding", "another rule", "another basis of memory"],
)
def test_the_heading_allows_for_how_runs_were_measured_as_the_command_does(
    visit, keep, cli, good, later, heading, failed
):
    runs = keep([*map(good, range(12)), later])
    [verdict] = cli.json("compare", runs[9].id, later.id, status=None)["verdicts"]
    assert verdict["failed"] == failed
    expect(visit(to_compare(runs[9], later)).locator("h1")).to_contain_text(heading)


@pytest.mark.parametrize(
    ("name", "folder"), [("bench", "gs://out/2026-01-0{}"), ("n{}", "/runs/{}f3a9c")], ids=["fixed", "own"]
)
def test_the_one_changed_setting_is_not_among_paths(visit, keep, cli, name, folder):
    def night(n, remat):
        settings = {
            "run_name": name.format(n),
            "base_output_directory": folder.format(n),
            "remat_policy": remat,
        }
        for part in ("checkpoint", "metrics", "tensorboard", "profile"):
            settings[f"{part}_dir"] = f"{folder}/{name}/{part}/".format(n, n)
        return make_run(1.0, n, suspects={f"setting.{key}": value for key, value in settings.items()})

    a, b = keep([night(1, "minimal"), night(2, "full")])
    [verdict] = cli.json("compare", a.id, b.id)["verdicts"]
    assert [each["key"] for each in verdict["suspects"]] == ["setting.remat_policy"]
    page = visit(to_compare(a, b))
    assert cells_of(page.locator("#suspects")) == [["setting.remat_policy", "minimal", "full"]]
    go(page, to_run(b))
    page.get_by_text("7 settings").click()
    expect(page.get_by_text(b.suspects["setting.metrics_dir"], exact=True)).to_be_visible()


def test_the_first_night_of_a_new_batch_size_is_held_against_the_run_before_per_token(visit, keep, cli):
    old, other = nights([1.0] * 12, 0), nights([5.0] * 13, 0, name="other")
    steps, facts = Steps.of(range(11), [30, *[2.2] * 10]), FACTS | {"global_batch_size": 16}
    new = make_run(night=12, facts=facts, steps=steps, summary=summarize(steps, facts).summary)
    keep([*old, *other, new])
    page = visit(to_run(new))
    expect(card(page, "Changed since")).to_contain_text("This one is 10.0% slower per token")
    expect(card(page, "Changed since")).to_contain_text("global_batch_size 8 → 16")
    link = page.get_by_role("link", name="Compare with the last good run")
    assert link.get_attribute("href") == to_compare(old[-1], new)
    go(page, re.sub("a=[^&]*&", "", to_compare(new, new)))
    expect(page.locator("h1")).to_have_text("These runs did different work: B is 10.0% slower per token")
    [verdict] = cli.json(*shlex.split(page.inner_text(".command code"))[1:], status=None)["verdicts"]
    assert verdict["change"] == pytest.approx(0.1)
    go(page, re.sub("a=[^&]*&", "", to_compare(other[0], other[0])))
    expect(page.locator(".heading")).to_contain_text("Choose another as A")


def test_a_run_is_reproduced_after_it_was_pruned(visit, cli):
    settings = "{steps: 4, layers: 1, width: 32, vocabulary: 32, sequence_length: 16}"
    Path("suite.yaml").write_text(
        f"name: n\nbenchmarks: [{{name: tiny, trainer: builtin, settings: {settings}}}]"
    )
    cli("run")
    assert "Freed" in cli("store", "prune", "tiny").stderr
    page = visit()
    page.locator(".tile").click()
    page.get_by_role("link", name="Newest run").click()
    command = card(page, "Reproduce").locator("code").text_content()
    again = subprocess.run(["bash", "-c", command], capture_output=True, text=True, timeout=300, check=True)
    assert '"step": 3' in again.stdout


def test_facts_are_in_words_and_units(visit, keep):
    facts = {"mesh": {}, "parameters": 1_129_254_276_301, "wall_seconds": 80.5, "gpu": {"mhz": 2000}}
    [run] = keep([make_run(facts=FACTS | facts)])
    listed = card(visit(to_run(run)), "Facts")
    shown = dict(zip(*(listed.locator(part).all_inner_texts() for part in ("dt", "dd")), strict=True))
    assert [shown.get(key) for key in facts] == [None, "1.129 trillion", "80.50 s", "mhz 2000"]
