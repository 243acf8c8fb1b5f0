"""What goes into the site, without a browser."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish import report
from stepwatch.model.steps import Steps
from stepwatch.reports.site.steps import STRETCHES, extremes, steps_data
from tests.builders import make_run
from tests.reports.fleet import crashed, slowed, trained
from tests.verdicts.nights import nights, store


def data(name):
    script = Path(f"site/stepwatch/data/{name}.js").read_text()
    return json.loads(json.loads(script.partition(", ")[2].rstrip(");\n")))


def only_series():
    report.write_site(Path("site"), Workspace())
    (row,) = data("overview")["series"]
    return data(row["key"])


@given(st.integers(1, 20_000), st.integers(0, 99))
def test_thinning_keeps_both_ends_and_every_lone_spike(length, seed):
    values = np.random.default_rng(seed).random(length)
    spikes = np.arange(seed % length, length, 101)
    values[spikes] += 5
    kept = extremes(values)
    assert len(kept) <= 2 * STRETCHES + 2
    assert {0, length - 1, values.argmin(), *spikes} <= set(kept)


def test_steps_done_again_after_a_restart_are_drawn_once():
    steps = Steps.of([0, 1, 2, 3, 2, 3, 4], [30, 1, 1, 1, 20, 2, 2], loss=[5, 4, 3, 2, 3, np.inf, np.nan])
    steps = replace(steps, attempt=np.array([0, 0, 0, 0, 1, 1, 1]), events={3: "evaluation", 6: "checkpoint"})
    drawn = steps_data(make_run(steps=steps))
    assert (drawn["step"], drawn["seconds"]) == ([0, 1, 2, 3, 4], [30, 1, 20, 2, 2])
    assert drawn["marks"] == {"warm-up": [0], "restart": [2], "checkpoint": [4]}
    assert (drawn["loss"]["step"], drawn["lossBrokeAt"]) == ([0, 1, 2], 3)


def test_the_newest_runs_and_both_sides_of_a_change_get_their_steps(monkeypatch):
    monkeypatch.setattr(report, "_RUNS_WITH_STEPS", 0)
    store(nights([1.0] * 15 + [1.2] * 25))
    with_steps = [i for i, run in enumerate(only_series()["runs"]) if "steps" in run]
    assert with_steps == [14, 15, *range(30, 40)]


def test_the_band_follows_the_runs_own_values_across_a_change_of_rule():
    store(nights([2.0] * 12, rule="perf-csv") + nights([1.0] * 12, first=12))
    series = only_series()
    expected = [[0, 11, pytest.approx(2, rel=0.02)], [12, 23, pytest.approx(1, rel=0.02)]]
    assert (series["bands"]["median"]["levels"], series["changes"]) == (expected, [])


def test_writing_again_drops_old_data_and_nothing_else():
    slowed("a")
    slowed("b")
    report.write_site(Path("site"), Workspace())
    Path("site/CNAME").write_text("perf.example")
    report.write_site(Path("site"), Workspace(), ["a"])
    assert len(list(Path("site/stepwatch/data").iterdir())) == 3
    assert Path("site/CNAME").exists()
    assert Path("site/stepwatch/vendor/uPlot.LICENSE.txt").exists()


def test_a_launched_runs_diagnosis_comes_with_the_lines_around_it(cli):
    script = "seq 20; echo 'RuntimeError: CUDA out of memory'; echo after; exit 1"
    Path("suite.yaml").write_text(json.dumps({"name": "s", "benchmarks": [{"name": "b", "command": script}]}))
    cli("run", status=3)
    (run,) = only_series()["runs"]
    log = data(run["steps"])[run["id"]]["log"]
    assert [text for _, text in log[-3:]] == ["20", "RuntimeError: CUDA out of memory", "after"]


def test_sweeps_rank_within_a_size_and_scale_across_sizes():
    seconds = {("a", 1): 1.0, ("b", 1): 1.25, ("a", 4): 2.0, ("b", 4): 1.5625, ("c", 1): 0.5}
    runs = [trained("m", 0, s, nodes=n, labels={"remat": r, "n": str(n)}) for (r, n), s in seconds.items()]
    store([*runs[:-1], crashed(runs[-1])])
    report.write_site(Path("site"), Workspace())
    overview = data("overview")
    remat = {row["key"]: row["labels"]["remat"] for row in overview["series"]}
    (sweep,) = overview["sweeps"]
    assert [[remat[each["key"]] for each in ranking] for ranking in sweep["rankings"]] == [
        ["a", "b"],
        ["b", "a"],
    ]
    assert [remat[key] for key in sweep["unranked"]] == ["c"]
    scaling = {
        c["labels"]["remat"]: [(p["size"], round(p["efficiency"], 3)) for p in c["points"]]
        for c in sweep["scaling"]
    }
    assert scaling == {"a": [(1, 1), (4, 0.5)], "b": [(1, 1), (4, 0.8)]}


def test_the_distribution_counts_a_near_zero_step_as_the_figures_do():
    drawn = steps_data(make_run(steps=Steps.of(range(9), [30, 1, 1, 1, 1.99, 0.01, 1, 1, 1])))
    assert drawn["seconds"][5] == 0.01
    assert np.allclose(drawn["histogram"]["middles"], 1, atol=0.01)
