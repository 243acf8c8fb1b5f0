"""A user's own metric is treated as step time is, wherever it comes from."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.launching.helpers import write_suite


def table(column, values):
    rows = (f"2026-01-{night:02d},nightly,fold,{value}\n" for night, value in enumerate(values, 1))
    Path("nights.csv").write_text(f"date,suite,name,{column}\n{''.join(rows)}")
    return "nights.csv"


def wobbling(level, count):
    return [level + (-1) ** night * night / 20000 for night in range(count)]


@pytest.mark.parametrize("column", ["tokens_per_second", "tflops_per_device", "mfu"])
def test_an_imported_rate_alone_is_judged_and_shown(cli, column):
    cli("import", table(column, wobbling(0.5, 15) + wobbling(0.45, 3)))
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert (verdict["figure"], verdict["after"]["value"]) == (column, pytest.approx(0.45, abs=0.001))


@pytest.mark.parametrize(("before", "after"), [(0.5, 0.4), (0.0, -0.1), (-2.0, -2.5), (0.1, -0.1)])
def test_a_column_is_judged_whatever_its_sign(cli, before, after):
    write_suite({"name": "fold", "command": "true", "metrics": {"reward": "higher"}}, name="nightly")
    cli("import", table("reward", wobbling(before, 15) + wobbling(after, 3)))
    assert cli.json("check", status=1)["verdicts"][0]["failed"] == ["reward"]


def incidents_of_reward(cli, values):
    write_suite({"name": "fold", "command": "true", "metrics": {"reward": "higher"}}, name="nightly")
    cli("import", table("reward", values))
    return cli.json("incidents", "--all")["incidents"]


@pytest.mark.usefixtures("long_tests")
def test_a_noisy_metric_is_not_held_to_the_noise_of_step_times(cli, monkeypatch):
    false_incidents = []
    for seed, level in enumerate([0, 0.1, 0.4] * 8):
        monkeypatch.setenv("STEPWATCH_HOME", f"home{seed}")
        false_incidents += incidents_of_reward(cli, np.random.default_rng(seed).normal(level, 0.1, 20))
    assert len(false_incidents) <= 1


def test_a_steady_metric_fails_as_early_as_step_time_does(cli):
    [incident] = incidents_of_reward(cli, [*wobbling(0.8, 4), 0.4])
    assert incident["opened"][:10] == "2026-01-05"


def test_a_metric_that_has_always_been_zero_has_no_change_too_small(cli):
    assert len(incidents_of_reward(cli, [0] * 12 + [-1e-5] * 2)) == 1


def test_a_late_zero_is_a_regression_and_changes_no_earlier_incident(cli):
    values = [*wobbling(0.8, 10), *wobbling(0.7, 5), *wobbling(0.8, 10)]
    [before] = incidents_of_reward(cli, values)
    first, second = incidents_of_reward(cli, [*values, 0, 0])
    assert [first[key] for key in ("id", "opened", "closed")] == [
        before[key] for key in ("id", "opened", "closed")
    ]
    assert (first["change"], second["change"]) == pytest.approx((before["change"], 1))
    assert cli.json("check", status=1)["verdicts"][0]["after"]["value"] == 0


def test_a_stated_performance_is_exported_and_judged(cli):
    write_suite(
        {
            "name": "fold",
            "command": "echo performance: ${{ settings.rate }} samples_per_second",
            "settings": {"rate": 4100},
        }
    )
    cli("run", "--repeat", 4)
    cli("export", "perf-csv", "--output", "perf.csv")
    assert "4100" in Path("perf.csv").read_text()
    assert "FAILURE" not in Path("perf.csv").read_text()
    cli("run", "--set", "rate=2050", "--record")
    assert cli.json("check", status=1)["verdicts"][0]["figure"] == "samples_per_second"


def test_groups_of_a_pattern_are_summarised_limited_shown_and_exported(cli):
    lines = "for i in 0 1 2 3 4 5 6 7; do echo step $i took 0.5 n 16 lddt 0.$((70 + i)); done"
    pattern = r"step (?P<step>\d+) took (?P<seconds>\S+) n (?P<samples>\d+) lddt (?P<lddt>\S+)"
    own = {"lddt": {"better": "higher", "statistic": "last"}}
    write_suite(
        {"name": "fold", "command": lines, "pattern": pattern, "metrics": own},
        checks={"limits": ["lddt >= 0.8"]},
    )
    [run] = cli.json("run")["runs"]
    assert (run["metrics"]["lddt"], run["metrics"]["samples_per_second"]) == (0.77, 32)
    assert "lddt" in cli("show", run["id"]).stdout
    assert "lddt" in cli("export", "csv").stdout
    assert cli.json("check", status=1)["verdicts"][0]["failed"] == ["limits"]


def test_a_tensorboard_tag(cli, shared):
    own = {"norm": {"better": "lower", "logged_as": "learning/grad_norm"}}
    write_suite({"name": "llama", "command": "true", "metrics": own})
    folder = shared / "corpus" / "captured" / "maxtext-llama2"
    [run] = cli.json("import", folder / "tensorboard", "--name", "llama")["runs"]
    logged = [
        json.loads(line)["learning/grad_norm"] for line in (folder / "metrics.jsonl").read_text().splitlines()
    ]
    settled = [value for step, value in enumerate(logged) if step not in run["steps"]["warmup"]]
    assert run["metrics"]["norm"] == pytest.approx(sum(settled) / len(settled), rel=1e-5)


WITH_ONE_MORE_METRIC = """
from stepwatch.model import metrics
metrics.METRICS["cache_misses"] = metrics.Metric(
    "cache_misses", "cache misses", "", "lower", column="misses", watch=metrics.Watch("cache_misses"),
    headline="cache misses"
)
from stepwatch.cli import main
main()
"""


@pytest.mark.usefixtures("long_tests")
def test_one_entry_in_the_table_reaches_every_output():
    def stepwatch(*args):
        done = subprocess.run(
            [sys.executable, "-c", WITH_ONE_MORE_METRIC, *args], capture_output=True, text=True
        )
        assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
        return done.stdout

    line = r"stepwatch: {\"step\": $i, \"seconds\": 1, \"misses\": ${{ settings.misses }}}"
    benchmark = {
        "name": "fold",
        "command": f'for i in 0 1 2 3 4 5; do echo "{line}"; done',
        "settings": {"misses": 100},
    }
    write_suite(benchmark, checks={"limits": ["cache_misses <= 500"], "ignore": ["compilation"]})
    before = json.loads(stepwatch("run", "--repeat", "5", "--json"))["runs"]
    [after] = json.loads(stepwatch("run", "--set", "misses=777", "--record", "--json"))["runs"]
    assert after["metrics"]["cache_misses"] == 777
    for command in (
        ["show", after["id"]],
        ["export", "csv"],
        ["table", "latest", "--metric", "cache_misses"],
    ):
        assert "777" in stepwatch(*command)
    for command in (["check"], ["compare", ",".join(run["id"] for run in before), after["id"]]):
        assert set(json.loads(stepwatch(*command, "--json"))["verdicts"][0]["failed"]) == {
            "cache_misses",
            "limits",
        }
    stepwatch("report", "--html", "site", "--markdown", "summary.md")
    assert "cache misses" in Path("summary.md").read_text()
    assert any("cache misses" in file.read_text(errors="replace") for file in Path("site").rglob("*.*"))
