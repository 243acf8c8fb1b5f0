"""Experiments judge by the same checks as everything else, and by any metric."""

import pytest

from stepwatch.flows.keep.workspace import Workspace
from tests.experiments.figures import figures_suite, ran
from tests.verdicts.test_bisect import history

SCORED = {"metrics": {"score": "higher"}}


def test_ab_fails_a_limit_and_does_not_wait_for_one_that_no_run_tells(cli):
    figures_suite(checks={"limits": ["peak_memory_bytes <= 2GB", "mfu >= 40%"], "min_change": "5%"})
    [verdict] = cli.json("run", "--ab", "memory=3e9", status=1)["verdicts"]
    assert (verdict["verdict"], set(verdict["failed"])) == ("regressed", {"limits", "memory"})
    assert "limit-unknown" in verdict["codes"]
    assert len(ran()) == 6


def test_ab_gives_up_at_once_on_steps_that_are_logged_too_coarsely(cli):
    figures_suite({"env": {"DIGITS": 3}})
    [verdict] = cli.json("run", "--ab", "seconds=0.020", "--ab", "seconds=0.021")["verdicts"]
    assert verdict["verdict"] == "inconclusive"
    assert "rounded" in verdict["codes"]
    assert len(ran()) == 6


def test_a_change_below_the_suites_smallest_passes_ab_and_compare(cli):
    figures_suite(checks={"min_change": "10%"})
    [paired] = cli.json("run", "--ab", "seconds=1.05")["verdicts"]
    sides = [f"trial=ab,setting.seconds={seconds}" for seconds in (1, 1.05)]
    [compared] = cli.json("compare", *sides, "--suite", "suite.yaml")["verdicts"]
    assert paired["verdict"] == compared["verdict"] == "unchanged"
    assert paired["change"] == pytest.approx(compared["change"]) == pytest.approx(0.05, abs=0.005)


def test_ab_compares_several_values_of_an_own_metric_with_one_a(cli):
    figures_suite(SCORED, checks={"min_change": "10%"})
    verdicts = cli.json("run", *(f"--ab=score={score}" for score in (2, -1, 3)), status=1)["verdicts"]
    assert [(each["name"], each["verdict"], each["failed"]) for each in verdicts] == [
        ("mine with score=-1", "regressed", ["score"]),
        ("mine with score=3", "improved", []),
    ]
    assert [line.split()[2] for line in ran()[:6]] == ["2", "-1", "3", "3", "-1", "2"]
    cli("run", "--ab=score=1", "--ab=score=2", *["--ab=seconds=1"] * 3, status=2)


def test_a_figure_that_crosses_zero_is_bisected(cli):
    figures_suite(SCORED)
    found = cli.json("bisect", "--over", "score", "--values", "0,0.0,-2", "--figure", "score")["bisection"]
    assert (found["result"], found["candidates"]) == ("found", ["score=-2"])
    assert (found["step"]["change"], found["step"]["before"]) == (None, 0)
    assert found["step"]["after"] == pytest.approx(-2, rel=0.01)


def test_plain_bisect_goes_by_the_metric_that_regressed(cli):
    figures_suite(SCORED)
    history(cli)
    cli("run", "--set", "score=0.5", "--record")
    found = cli.json("bisect")["bisection"]
    assert (found["figure"], found["result"], found["candidates"]) == (
        "score",
        "found",
        ["settings.score=0.5"],
    )
    assert found["step"]["change"] == pytest.approx(1, abs=0.02)


def test_plain_bisect_goes_by_a_rate_where_there_are_no_steps(cli):
    figures_suite({"command": "echo performance: ${{ settings.score }}000 samples_per_second"})
    history(cli, "--set", "score=4", "--record")
    cli("run", "--set", "score=2", "--record")
    assert "samples/s, all devices at this step: 4,000 samples/s → 2,000 samples/s" in cli("bisect").stdout


def test_hand_runs_are_trials_unless_they_are_recorded(cli):
    figures_suite({"matrix": {"n": [1]}})
    history(cli)
    assert "history" not in cli("run", "--set", "matrix.n=1", "--set", "n=1").stderr
    assert "history" not in cli("run", "--trial").stderr
    assert "--record would let it count" in cli("run", "--set", "seconds=2").stderr
    assert [run.trial for run in Workspace().find([])[-3:]] == [None, "manual", "manual"]
    assert cli.json("check")["verdicts"][0]["verdict"] == "unchanged"
    cli("run", "--set", "seconds=2", "--record")
    cli("check", status=1)
