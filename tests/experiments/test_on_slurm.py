"""Experiments on a real Slurm with two nodes."""

import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.experiments.figures import figures_suite, ran
from tests.launching.helpers import wait_for
from tests.launching.test_slurm import cluster, job_ids, slurm, stand_in
from tests.verdicts.trainer import git, repository

__all__ = ["cluster", "slurm"]


def on_slurm(seconds="${{ settings.seconds }}", benchmark=(), **target):
    """Each run notes its allocation and its node where a score would be."""
    command = (
        f'seconds={seconds}; cd {Path.cwd()}; sh figures.sh $seconds 1 1 "$SLURM_JOB_ID" "$SLURMD_NODENAME"'
    )
    targets = {"cluster": {"launcher": "slurm", "parallel": 2, **target}}
    figures_suite({"command": command, **dict(benchmark)}, checks={"min_change": "10%"}, targets=targets)


def allocations():
    """The step times of the runs of each allocation and node, in their order."""
    found = {}
    for seconds, _, _, *place in map(str.split, ran()):
        found.setdefault(tuple(place), []).append(seconds)
    return found


def start(*words):
    return subprocess.Popen([sys.executable, "-m", "stepwatch", *words], stderr=subprocess.DEVNULL)


def test_pairs_share_an_allocation_on_both_nodes_at_once_across_a_kill(cli, slurm):
    on_slurm()
    Path("wait-at").write_text("1")
    with start("run", "--ab", "seconds=1.5") as driver:
        try:
            wait_for(lambda: len(ran()) >= 3)  # one allocation waits, and the other goes on beside it
        finally:
            driver.kill()
            Path("go").touch()
    [verdict] = cli.json("run", "--resume", status=1)["verdicts"]
    assert (verdict["verdict"], verdict["after"]["runs"]) == ("regressed", 4)
    assert sorted(allocations().values()) == [["1", "1.5", "1.5", "1"], ["1.5", "1", "1", "1.5"]]
    assert {node for _, node in allocations()} == {"n1", "n2"}
    assert sum(run.facts["queue_seconds"] > 0 for run in Workspace().find([])) == 2


def test_seven_commits_are_bisected_in_parallel_with_few_waits_across_a_kill(cli, slurm):
    on_slurm("$(cat speed)")
    Path("repo").mkdir()
    Path("suite.yaml").rename("repo/suite.yaml")
    commits = repository("repo", [1] * 3 + [1.5] * 4)
    Path("wait-at").write_text("9")
    with start("bisect", "repo", "--good", git("repo", "rev-parse", "HEAD~6")) as driver:
        try:
            wait_for(lambda: Path("waiting").exists() and len(ran()) >= 11)  # two points at once
        finally:
            driver.kill()
            Path("go").touch()
    found = cli.json("bisect", "--resume")["bisection"]
    assert (found["result"], found["commits"][0]["id"]) == ("found", commits[3])
    assert len(found["runs"]) == len(ran()) == len(Workspace().find([]))
    assert len(allocations()) <= 10


def test_a_detached_experiment_goes_on_without_a_driver_and_is_left_alone_by_other_runs(cli, slurm):
    on_slurm(parallel=1, benchmark={"timeout": "1h"})
    slurm("scontrol", "update", "PartitionName=main", "MaxTime=90")  # less than its runs may take together
    Path("wait-at").write_text("1")
    try:
        assert cli.json("run", "--ab", "seconds=1.5", "--detach")["verdicts"] == []
        wait_for(Path("waiting").exists)
        assert "await their experiment's --resume" in cli("run", "--target", "local", "--trial").stderr
        assert cli.json("run", "--resume", "--detach")["verdicts"] == []
    finally:
        Path("go").touch()
        slurm("scontrol", "update", "PartitionName=main", "MaxTime=UNLIMITED")
    wait_for(lambda: not job_ids(slurm))
    assert cli.json("run", "--resume", "--detach", status=1)["verdicts"][0]["after"]["runs"] == 4
    assert len(ran()) == 9


def test_a_hung_run_ends_alone_and_preemption_costs_only_the_run_that_it_hits(cli, slurm):
    on_slurm(parallel=1, benchmark={"hang_timeout": 5})
    Path("wait-at").write_text("1")
    with start("run", "--ab", "seconds=1.5", "--max-pairs", "4") as driver:
        try:
            wait_for(Path("waiting").exists)
            Path("wait-at").write_text("6")
            wait_for(lambda: len(ran()) == 6)
            slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
            driver.wait(120)
        finally:
            driver.terminate()
    runs = Workspace().find([])
    assert Counter((run.outcome, run.facts.get("retries")) for run in runs) == {
        ("hung", None): 1,
        ("ok", None): 6,
        ("ok", 1): 1,
    }
    assert list(map(len, allocations().values())) == [6, 3]


@pytest.fixture
def four_hours(slurm, monkeypatch):
    """A QOS needs an accounting server. A partition's limit holds a job in the same way, once `--time-min` is gone."""
    slurm("scontrol", "update", "PartitionName=main", "MaxTime=240")
    sbatch = shutil.which("sbatch")
    rest = 'for word; do shift; case $word in --time-min=*) ;; *) set -- "$@" "$word";; esac; done'
    yield lambda first="": stand_in(monkeypatch, "sbatch", f'{first}\n{rest}\nexec {sbatch} "$@"')
    slurm("scontrol", "update", "PartitionName=main", "MaxTime=UNLIMITED")


DENY = """for word; do case $word in --time=*) [ "${word#*=}" -le 240 ] ||
{ echo "sbatch: error: QOSMaxWallDurationPerJobLimit" >&2; exit 1; };; esac; done"""


@pytest.mark.parametrize("on_submitting", ["", DENY], ids=["held", "denied"])
def test_two_runs_of_two_hours_share_an_allocation_under_a_limit_of_four(cli, four_hours, on_submitting):
    four_hours(on_submitting)
    on_slurm(benchmark={"timeout": "2h"})
    cli("run", "--ab", "seconds=1,0.5", "--max-pairs", 4)
    assert {len(each) for each in allocations().values()} == {4}


def test_a_job_that_can_never_start_fails_and_leaves_the_queue(cli, slurm, four_hours):
    on_slurm(benchmark={"timeout": "5h"})
    [run] = cli.json("run", status=3)["runs"]
    assert ("never start it (PartitionTimeLimit)" in run["diagnosis"]["message"], job_ids(slurm)) == (
        True,
        [],
    )


def test_ctrl_c_gives_up_the_allocation(slurm):
    on_slurm(parallel=1)
    Path("wait-at").write_text("2")
    with start("run", "--ab", "seconds=1.5") as driver:
        try:
            wait_for(Path("waiting").exists)
        finally:
            driver.send_signal(signal.SIGINT)
    assert (driver.returncode, len(ran())) == (130, 2)
    assert [run.outcome for run in map(rundir.read, rundir.finished(rundir.home()))].count("ok") == 1
    wait_for(lambda: not job_ids(slurm), 20)
