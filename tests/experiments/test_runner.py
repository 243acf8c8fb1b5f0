"""What every experiment has from the one runner: `parallel`, a dry run, and carrying on after a kill."""

import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.experiments.figures import figures_suite, ran
from tests.launching.helpers import wait_for
from tests.verdicts.test_bisect import history


@contextmanager
def killed_in_run(number, *words):
    """Kill a command while one of its runs waits. That run goes on after the block."""
    Path("wait-at").write_text(str(len(ran()) + number))
    with subprocess.Popen([sys.executable, "-m", "stepwatch", *words], stderr=subprocess.DEVNULL) as driver:
        try:
            wait_for(lambda: driver.poll() is not None or Path("waiting").exists())
            yield
        finally:
            driver.kill()
            Path("go").touch()


def test_ab_is_resumed_with_nothing_given_and_nothing_run_twice(cli, monkeypatch, tmp_path):
    figures_suite(checks={"min_change": "5%"})
    with killed_in_run(3, "run", "--ab", "seconds=1.5"):
        assert "Another stepwatch" in cli("run", "--ab", "seconds=1.5", "--resume", status=2).stderr
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir(tmp_path / "home")
        [verdict] = cli.json("run", "--resume", status=1)["verdicts"]
    assert (verdict["before"]["runs"], len(ran()), len(Workspace().find([]))) == (3, 6, 6)
    assert "nothing to resume" in cli("run", "--resume").stderr
    assert not [*rundir.home().glob("experiments/*"), *rundir.home().glob("batches/*")]


def test_the_runs_of_an_experiment_that_is_never_resumed_reach_the_store(cli):
    figures_suite()
    with killed_in_run(2, "run", "--ab", "seconds=1.5"):
        pass
    cli("run")
    assert len(Workspace().find(["trial=ab"])) == 2


@pytest.mark.usefixtures("long_tests")
def test_a_killed_tuning_goes_the_same_way_within_the_same_budget(cli):
    figures_suite()
    with killed_in_run(4, "tune", "--over", "seconds=0.5,0.7", "--max-runs", "10"):
        pass
    tuning = cli.json("tune", "--resume")["tuning"]
    assert tuning["best"] == {"seconds": "0.5"}
    assert len(tuning["runs"]) == len(ran()) <= 10
    assert {run.id for run in Workspace().find(["trial=tune"])} == set(tuning["runs"])


@pytest.mark.usefixtures("long_tests")
def test_a_killed_rerun_counts_only_once_it_has_been_compared_with_the_suspect(cli):
    figures_suite()
    history(cli)
    cli("run", "--set", "seconds=1.5", "--record")
    assert cli.json("check", "--confirm", "--dry-run")["estimate"]["runs"] == [1, 3]
    assert "--budget is spent" in cli("check", "--confirm", "--budget", "0.000001", status=1).stderr
    with killed_in_run(1, "check", "--confirm"):
        pass
    [verdict] = cli.json("check", "--confirm", "--resume", status=1)["verdicts"]
    assert (verdict["after"]["runs"], len(ran())) == (2, 3)
    assert Workspace().find([])[-1].trial == "confirm"


def test_pairs_run_side_by_side_and_their_sides_in_turn(cli):
    """The first run of each of two pairs waits for the other's, so this ends only if they run at once."""
    wait = "echo >>begun; until [ $(wc -l <begun) -ge 2 ]; do sleep 0.02; done"
    meet = wait + "; sh figures.sh ${{ settings.seconds }} 1 1"
    figures_suite({"command": meet, "timeout": "1m"}, targets={"here": {"parallel": 2}})
    events = cli("run", "--ab", "seconds=2", status=1).stderr.splitlines()
    assert events[:2] == ["mine (pair 1, A): started", "mine (pair 2, B): started"]
    ended = next(i for i, line in enumerate(events) if line.startswith("mine (pair 1, A): ok"))
    assert events.index("mine (pair 1, B): started") > ended


@pytest.mark.parametrize(
    ("words", "runs"),
    [
        ("run --ab seconds=2 --max-pairs 10", [6, 20]),
        ("bisect --over seconds --values 1,2,3,4,5 --max-pairs 10", [16, 140]),
        ("tune --over seconds=1..9 --max-runs 40", [10, 40]),
    ],
)
def test_a_dry_run_gives_runs_and_gpu_hours(cli, words, runs):
    figures_suite({"timeout": "30m"}, targets={"cluster": {"accelerator": "H100", "devices_per_node": 8}})
    estimate = cli.json(*words.split(), "--dry-run")["estimate"]
    assert (estimate["runs"], estimate["basis"]) == (runs, "the time limit")
    assert estimate["gpu_hours"] == [each * 8 / 2 for each in runs]
    assert not rundir.home().exists()


def test_the_estimate_goes_by_earlier_runs(cli):
    figures_suite()
    assert "GPU hours are unknown" in cli("run", "--ab", "seconds=2", "--dry-run").stdout
    [run] = cli.json("run")["runs"]
    estimate = cli.json("run", "--ab", "seconds=2", "--dry-run")["estimate"]
    assert (estimate["basis"], estimate["seconds_per_run"]) == ("earlier runs", run["facts"]["wall_seconds"])
    night = cli.json("run", "--dry-run")["estimate"]
    assert estimate["gpu_hours"] == pytest.approx([runs * night["device_hours"] for runs in estimate["runs"]])


@pytest.mark.parametrize("text", ["{", json.dumps({"format": 2})])
def test_a_damaged_journal_is_named(cli, text):
    figures_suite()
    (path := rundir.home() / "experiments/x.json").parent.mkdir(parents=True)
    path.write_text(text)
    assert f"{path}: damaged, or from a newer stepwatch" in cli("tune", "--resume", status=2).stderr
