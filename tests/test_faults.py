"""A machine that misbehaves. Afterwards the store opens, and no finished run is lost or doubled."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.launching.helpers import (
    finished,
    logged,
    outcomes,
    processes_of,
    start,
    steps,
    wait_for,
    write_suite,
)

ROOT = Path(__file__).parents[1]
UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def waits_for_a_lock(process):
    return f"WRITE {process.pid} " in Path("/proc/locks").read_text()


def on_a_small_disk(script):
    """Run a script whose home is a real file system of 64 MB."""
    rundir.home().mkdir()
    return with_own_mounts(f"mount -t tmpfs -o size=64m tmpfs home\n{script}")


def printed_runs(done):
    return json.loads(done.stdout[done.stdout.index("{") : done.stdout.rindex("status")])["runs"]


def with_own_mounts(script):
    """Run a script in a mount namespace of its own, and return the exit status of each `sw` in it."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    prelude = f'sw() {{ {sys.executable} -m stepwatch "$@"; echo "status $?"; }}'
    done = subprocess.run(
        ["unshare", "--mount", "bash", "-c", f"{prelude}\n{script}"], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return [int(line[7:]) for line in done.stdout.splitlines() if line.startswith("status ")], done


@pytest.mark.usefixtures("long_tests")
def test_kills_at_seeded_points():
    argv = [sys.executable, "-m", "benchmarks.faults", "10"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.endswith(" 0 not survived\n"), done.stdout + done.stderr


@pytest.mark.usefixtures("long_tests")
def test_a_full_disk_and_a_read_only_one():
    Path("a.log").write_text(subprocess.getoutput(steps()))
    write_suite({"command": steps()})
    statuses, done = on_a_small_disk("""
        sw import a.log; cat /dev/zero >home/filler; sw import a.log --name b; sw run; sw runs
        rm home/filler; sw import a.log --name b; sw store sync
        mount -o remount,ro home; sw import a.log --name c; sw runs --json
    """)
    assert statuses == [0, 4, 4, 0, 0, 0, 4, 0], done.stderr
    assert "No space left" in done.stderr
    assert "Read-only" in done.stderr
    assert done.stdout.count('"outcome": "ok"') == 2


@pytest.mark.usefixtures("long_tests")
def test_two_drivers_share_a_home():
    write_suite({"command": f"sleep 1; {steps()}", "matrix": {"n": [1, 2]}})
    runs = [run for driver in [start(), start()] for run in finished(driver, 0)]
    assert sorted(run["id"] for run in runs) == sorted(run.id for run in Workspace().find([]))
    assert len(runs) == 4


def test_of_two_drivers_that_resume_at_once_one_does():
    write_suite(
        {"command": f"echo waiting; {UNTIL_GO}; echo ran >>started; {steps()}", "matrix": {"n": [1, 2]}}
    )
    with start() as killed:
        wait_for(lambda: logged("waiting"))
        killed.kill()
    with rundir.locked(rundir.home() / "batches"):  # both have found the batch before either can claim it
        drivers = [start("--resume"), start("--resume")]
        wait_for(lambda: all(map(waits_for_a_lock, drivers)))
    wait_for(lambda: any(driver.poll() is not None for driver in drivers))
    Path("go").touch()
    assert sorted(outcomes(finished(driver, 0)) for driver in drivers) == [[], [("ok", 5)] * 2]
    assert Path("started").read_text() == "ran\n" * 2


def test_the_next_run_or_check_delivers_what_an_outage_kept_from_that_store(cli):
    def run_in_an_outage():
        Path("nightly.db").rename("away")
        Path("nightly.db").mkdir()
        cli("run", "--store", "nightly.db", status=4)
        Path("nightly.db").rmdir()
        Path("away").rename("nightly.db")

    write_suite({"command": steps()})
    cli("run", "--store", "nightly.db")
    run_in_an_outage()
    (stray := rundir.home() / "outbox/.DS_Store").write_bytes(b"\xff")
    assert "earlier run" not in cli("run", "--store", "scratch.db").stderr
    assert "stored 1 earlier run" in cli("run", "--store", Path("nightly.db").absolute()).stderr
    run_in_an_outage()
    assert "lacks" not in cli("check", "--store", "nightly.db").stderr
    assert [len(Workspace(store).find([])) for store in ("nightly.db", "scratch.db")] == [4, 1]
    assert list(stray.parent.iterdir()) == [stray]


@pytest.mark.usefixtures("long_tests")
def test_a_trainer_that_fills_the_disk_is_ended_and_its_steps_are_kept():
    write_suite({"command": f"{steps()}; yes"})
    statuses, done = on_a_small_disk("""
        head -c 5000000 /dev/zero >home/filler; sw run; rm home/filler; sw run --resume; sw runs --json
    """)
    assert statuses == [4, 3, 0], done.stderr
    assert "No space left" in done.stderr
    assert outcomes(printed_runs(done)) == [("failed", 5)]


def test_checkpoints_that_fill_the_disk_cost_only_their_own_run():
    write_suite(
        {"command": f'{steps()}; cat /dev/zero >"$STEPWATCH_WORK_DIR/checkpoint"'}, {"command": steps()}
    )
    statuses, done = on_a_small_disk("sw run --json")
    assert (statuses, outcomes(printed_runs(done))) == ([3], [("failed", 5), ("ok", 5)]), done.stderr


@pytest.mark.usefixtures("long_tests")
def test_a_trainer_that_floods_its_output_closes_it_or_leaves_children(cli):
    flood = f"head -c 50000000 /dev/zero | tr '\\0' x; echo; {steps()}"
    write_suite(
        {"command": flood},
        {"command": f"{steps()}; exec >&- 2>&-; sleep 1"},
        {"command": f"{steps()}; setsid sleep 99 &"},
    )
    runs = cli.json("run")["runs"]
    assert [(run["outcome"], run["steps"]["count"], processes_of(run)) for run in runs] == [("ok", 5, [])] * 3


@pytest.mark.parametrize(
    ("streams", "status"),
    [("2>&1 | true", 0), (">&- 2>&- <&-", 0), ("2>/dev/full", 0), (">/dev/full", 4)],
)
def test_output_that_nobody_can_read_is_no_regression_and_loses_no_run(streams, status):
    write_suite({"command": steps()})
    line = f"{sys.executable} -m stepwatch run {streams}"
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, text=True)
    assert (done.returncode, [run.outcome for run in Workspace().find([])]) == (status, ["ok"]), done.stderr
    assert ("standard output: No space left on device. Make room" in done.stderr) == bool(status)


def test_a_bug_keeps_its_traceback_and_is_no_regression():
    broken = "from stepwatch import cli, rundir; rundir.home = lambda: 1 / 0; cli.main(['check'])"
    done = subprocess.run([sys.executable, "-c", broken], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (4, "ZeroDivisionError: division by zero")


@pytest.mark.parametrize("jump", [86400, -86400])
def test_a_clock_that_jumps_ends_no_run(cli, monkeypatch, jump):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + jump * Path("jumped").exists())
    write_suite(
        {"command": f"{steps(2)}; touch jumped; sleep 1; {steps(3, 2)}", "timeout": 300, "hang_timeout": 300}
    )
    (run,) = cli.json("run")["runs"]
    assert (run["steps"]["count"], 0 <= (run["metrics"]["time_to_first_step"] or 0) < 300) == (5, True)


def test_after_the_clock_is_set_a_living_driver_is_not_taken_for_a_killed_one():
    """Setting the clock moves the boot time in /proc/stat, and with it every process's start."""
    write_suite({"command": f"echo waiting; {UNTIL_GO}; {steps()}"})
    write_suite({"command": steps()}, path="other.yaml")
    Path("stat").write_text(Path("/proc/stat").read_text().replace("btime 1", "btime 2"))
    with start() as driver:
        wait_for(lambda: logged("waiting"))
        statuses, done = with_own_mounts("mount --bind stat /proc/stat; sw run other.yaml")
        Path("go").touch()
        assert (statuses, outcomes(finished(driver, 0))) == ([0], [("ok", 5)]), done.stderr
