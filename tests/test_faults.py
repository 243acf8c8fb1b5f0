"""A machine that misbehaves. Afterwards the store opens, and no finished run is lost or doubled."""

import subprocess
import sys
import time
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows import storing
from tests.launching.helpers import finished, processes_of, start, steps, write_suite

ROOT = Path(__file__).parents[1]


def on_a_small_disk(script):
    """Run a script whose home is a real file system of 2 MB, in a mount namespace of its own."""
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("mounting a file system needs root")
    rundir.home().mkdir()
    prelude = f'mount -t tmpfs -o size=2m tmpfs home; sw() {{ {sys.executable} -m stepwatch "$@"; echo "status $?"; }}'
    done = subprocess.run(
        ["unshare", "--mount", "bash", "-c", f"{prelude}\n{script}"], capture_output=True, text=True
    )
    assert "Traceback" not in done.stderr, done.stderr
    return [int(line[7:]) for line in done.stdout.splitlines() if line.startswith("status ")], done


def test_kills_at_seeded_points():
    argv = [sys.executable, "-m", "benchmarks.faults", "4"]
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    assert done.stdout.endswith(" 0 not survived\n"), done.stdout + done.stderr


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


def test_two_drivers_share_a_home():
    write_suite({"command": f"sleep 1; {steps()}", "matrix": {"n": [1, 2]}})
    runs = [run for driver in [start(), start()] for run in finished(driver, 0)]
    assert sorted(run["id"] for run in runs) == sorted(run.id for run in storing.find([]))
    assert len(runs) == 4


def test_a_trainer_that_floods_its_output_closes_it_or_leaves_children(cli):
    flood = f"head -c 50000000 /dev/zero | tr '\\0' x; echo; {steps()}"
    write_suite(
        {"command": flood},
        {"command": f"{steps()}; exec >&- 2>&-; sleep 1"},
        {"command": f"{steps()}; setsid sleep 99 &"},
    )
    runs = cli.json("run")["runs"]
    assert [(run["outcome"], run["steps"]["count"], processes_of(run)) for run in runs] == [("ok", 5, [])] * 3


@pytest.mark.parametrize("jump", [86400, -86400])
def test_a_clock_that_jumps_ends_no_run(cli, monkeypatch, jump):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + jump * Path("jumped").exists())
    write_suite(
        {"command": f"{steps(2)}; touch jumped; sleep 1; {steps(3, 2)}", "timeout": 300, "hang_timeout": 300}
    )
    (run,) = cli.json("run")["runs"]
    assert (run["steps"]["count"], 0 <= (run["metrics"]["time_to_first_step"] or 0) < 300) == (5, True)
