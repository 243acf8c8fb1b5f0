"""What goes into the site, without a browser."""

import json
import os
import subprocess
import sys
from ast import literal_eval
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.views.steps import STRETCHES, extremes, steps_view
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish import report
from stepwatch.model.series import series_key
from stepwatch.model.steps import Steps
from tests.builders import FACTS, make_run
from tests.reports.fleet import crashed, fleet, slowed, trained, tuned
from tests.verdicts.nights import nights, store


def data(name):
    script = Path(f"site/stepwatch/data/{name}.js").read_text()
    return json.loads(literal_eval(script.partition(", ")[2].rstrip(");\n")))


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
    view = steps_view(make_run(steps=steps))
    assert (view.number.tolist(), view.seconds.tolist()) == ([0, 1, 2, 3, 4], [30, 1, 20, 2, 2])
    assert view.marks == {"warm-up": [0], "restart": [2], "checkpoint": [4]}
    assert (view.curves["loss"][0].tolist(), view.loss_broke_at) == ([0, 1, 2], 3)


def test_a_bounded_site_keeps_the_steps_of_a_change_and_of_the_newest_runs(cli):
    runs = store(trained("m", night, 1.0 if night < 15 else 1.2, steps=600) for night in range(60))
    assert "leaves out the steps of" in cli("report", "--html", "site", "--max-size", "600kB").stderr
    assert sum(file.stat().st_size for file in Path("site").rglob("*.*")) <= 600_000
    (row,) = data("overview")["series"]
    kept = {run for file in data(row["key"])["files"] for run in file}
    with_steps = [night for night, run in enumerate(runs) if run.id in kept]
    assert 10 < len(with_steps) < 50
    assert with_steps == [14, 15, *range(62 - len(with_steps), 60)]
    assert "select fewer series" in cli("report", "--html", "site", "--max-size", "1kB").stderr


def test_the_band_follows_the_runs_own_values_across_a_change_of_rule():
    runs = store(nights([2.0] * 12, rule="perf-csv") + nights([1.0] * 12, first=12))
    series = only_series()
    stretches = [
        (each["first"], each["last"], each["level"]) for each in series["bands"]["step_time"]["stretches"]
    ]
    assert stretches == [
        (runs[0].id, runs[11].id, pytest.approx(2, rel=0.02)),
        (runs[12].id, runs[23].id, pytest.approx(1, rel=0.02)),
    ]
    assert series["changes"] == []


def test_writing_again_drops_old_data_and_nothing_else():
    slowed("a")
    dropped = series_key(slowed("b")[0])
    report.write_site(Path("site"), Workspace())
    assert list(Path("site").rglob(f"{dropped}*"))
    Path("site/CNAME").write_text("perf.example")
    report.write_site(Path("site"), Workspace(), ["a"])
    assert not list(Path("site").rglob(f"{dropped}*"))
    assert Path("site/CNAME").exists()
    assert Path("site/stepwatch/vendor/uPlot.LICENSE.txt").exists()


def test_two_builds_of_one_store_are_the_same_bytes_whatever_the_hash_seed(long_tests):
    evening = max(run.time for run in fleet(24, ["llama3_8b", "llama3_70b"], ["H100", "MI355X"]))
    tuned()
    many = dict.fromkeys("abcdefgh", "1")
    store([make_run(facts=FACTS | many, suspects=many), make_run(night=1)])
    build = f"""
import datetime, pathlib, sys
from stepwatch import rundir
rundir.now = lambda: {evening!r}
from stepwatch.flows.publish.report import Workspace, write_site
write_site(pathlib.Path(sys.argv[1]), Workspace())
"""
    built = []
    for seed in "123":
        subprocess.run(
            [sys.executable, "-c", build, seed], env=os.environ | {"PYTHONHASHSEED": seed}, check=True
        )
        built.append({file.relative_to(seed): file.read_bytes() for file in Path(seed).rglob("*.*")})
    assert [name for name, text in built[0].items() if any(other[name] != text for other in built)] == []


def test_a_launched_runs_diagnosis_comes_with_the_lines_around_it(cli):
    script = "seq 20; echo 'RuntimeError: CUDA out of memory'; echo after; exit 1"
    Path("suite.yaml").write_text(json.dumps({"name": "s", "benchmarks": [{"name": "b", "command": script}]}))
    cli("run", status=3)
    only_series()
    (row,) = data("overview")["series"]
    log = data(f"{row['key']}-0")[0]["log"]
    assert [text for _, text in log[-3:]] == ["20", "RuntimeError: CUDA out of memory", "after"]


def test_sweeps_rank_within_a_size_and_scale_across_sizes():
    seconds = {("a", 1): 1.0, ("b", 1): 1.25, ("a", 4): 2.0, ("b", 4): 1.5625, ("c", 1): 0.5}
    runs = [trained("m", 0, s, nodes=n, labels={"remat": r, "n": str(n)}) for (r, n), s in seconds.items()]
    store([*runs[:-1], crashed(runs[-1])])
    report.write_site(Path("site"), Workspace())
    remat = {row["key"]: row["labels"]["remat"] for row in data("overview")["series"]}
    (sweep,) = data("sweeps")
    assert [(remat[place["key"]], place["standing"]) for place in sweep["places"]] == [
        ("a", "best"),
        ("b", "behind"),
        ("b", "best"),
        ("a", "behind"),
        ("c", "failed"),
    ]
    scaling = {
        c["labels"]["remat"]: [(p["size"], round(p["efficiency"], 3)) for p in c["points"]]
        for c in sweep["scaling"]
    }
    assert scaling == {"a": [(1, 1), (4, 0.5)], "b": [(1, 1), (4, 0.8)]}


def test_the_distribution_counts_a_near_zero_step_as_the_figures_do():
    view = steps_view(make_run(steps=Steps.of(range(9), [30, 1, 1, 1, 1.99, 0.01, 1, 1, 1])))
    assert (view.seconds[5], view.counted) == (0.01, {4: pytest.approx(1), 5: pytest.approx(1)})
    assert view.histogram.low == pytest.approx(1, abs=0.01)
    assert view.histogram.width < 0.001


def test_the_trend_of_a_series_is_of_what_has_regressed():
    def night(n, memory):
        run = make_run(night=n)
        return replace(run, summary=replace(run.summary, metrics={"peak_memory_bytes": memory}))

    store([night(n, 4e10 if n < 12 else 8e10) for n in range(15)])
    only_series()
    (row,) = data("overview")["series"]
    assert (row["trend"]["metric"], row["trend"]["values"]) == ("peak_memory_bytes", [4e10] * 12 + [8e10] * 3)


def test_a_fact_of_a_users_own_that_is_called_gpu_is_no_gauge():
    store([make_run(facts=FACTS | {"gpu": {"mhz": "fast", "samples": 0, "power_cap_watts": 700}})])
    assert only_series()["runs"][0]["delta"][-1] == {"gpu.power_cap": [700, 0, "700 W"]}
