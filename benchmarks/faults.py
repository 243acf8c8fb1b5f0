"""`kill -9` at seeded points of a run and an import, each with the store's first migration. Nothing may be lost.

    python -m benchmarks.faults [POINTS]

A point is just before or after one call that changes something outside the process.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from stepwatch import rundir
from stepwatch.cli import main as stepwatch
from stepwatch.flows import storing

EFFECTS = {
    "execute",
    "executemany",
    "commit",
    "replace",
    "fsync",
    "mkdir",
    "unlink",
    "rmdir",
    "fork_exec",
    "flock",
}
CASES = ("a", "b", "c")
STEPS = "".join(f'stepwatch: {{"step": {step}, "seconds": 0.5}}\n' for step in range(9))
SUITE = f"""
name: faults
benchmarks:
  - name: case
    matrix: {{n: [{", ".join(CASES)}]}}
    command: echo ${{{{ matrix.n }}}} >> started; sleep 0.05; cat a.log
"""
COMMANDS = {"run": ["run"], "import": ["import", *(f"{case}.log" for case in CASES)]}


def call(words, kill_at=None):
    """A command in a child process: returns its exit status, and writes down how many points it passed."""
    if not (child := os.fork()):
        passed = 0

        def count(frame, event, function):
            nonlocal passed
            if event in ("c_call", "c_return") and function.__name__ in EFFECTS and os.getpid() == own:
                passed += not function.__qualname__.endswith(".replace")  # os.replace, not that of a text
                if passed == kill_at:
                    os.kill(own, signal.SIGKILL)

        own, status = os.getpid(), 1
        with (
            Path("output").open("a") as output,
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            try:
                sys.setprofile(count)
                stepwatch(words)
            except SystemExit as end:
                status = end.code
            finally:
                sys.setprofile(None)
                output.write(f"{words}: {sys.exc_info()[1]!r}\n")
                output.flush()
                Path("points").write_text(str(passed))
                os._exit(status)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextlib.contextmanager
def fresh_folder():
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["STEPWATCH_HOME"] = f"{folder}/home"
        Path("suite.yaml").write_text(SUITE)
        for case in CASES:
            Path(f"{case}.log").write_text(STEPS)
        yield


def still_running():
    home = str(rundir.home())
    return [
        p for p in psutil.process_iter(["cmdline"]) if any(home in word for word in p.info["cmdline"] or ())
    ]


def survive(kind, point):
    """Kill a command, recover as the manual says, and return what is wrong afterwards."""
    killed = call(COMMANDS[kind], point) == -signal.SIGKILL
    statuses = [call(["runs"])]
    if kind == "run" and rundir.home().exists():
        statuses.append(call(["run", "--resume"]))
    if kind == "import" or not Path("started").exists():
        statuses.append(call(COMMANDS[kind]))
    stored = storing.find([])
    results = Counter((run.labels.get("n", run.name), run.outcome, run.summary.count) for run in stored)
    until = time.monotonic() + 5
    while still_running() and time.monotonic() < until:
        time.sleep(0.05)
    checks = {
        "a command failed": any(statuses),
        "a run is lost or doubled": results != Counter((case, "ok", 9) for case in CASES),
        "the store and the disk differ": {run.id for run in stored}
        != {f.name for f in rundir.finished(rundir.home())},
        "a case ran twice": kind == "run" and sorted(Path("started").read_text().split()) != list(CASES),
        "something still runs": still_running(),
    }
    return killed, [problem for problem, found in checks.items() if found]


def main(points):
    for module in ("flows.run", "flows.importing", "flows.selecting", "cli.running", "store.upgrade"):
        __import__(f"stepwatch.{module}")  # once, not in every child
    rng, failures, kills = random.Random(0), 0, 0
    for kind, words in COMMANDS.items():
        with fresh_folder():
            assert call(words) == 0, Path("output").read_text()
            every = range(1, int(Path("points").read_text()) + 1)
        for point in sorted(rng.sample(every, min(points // len(COMMANDS), len(every)))):
            with fresh_folder():
                killed, problems = survive(kind, point)
                kills, failures = kills + killed, failures + bool(problems)
                if problems:
                    print(
                        f"{kind}, point {point} of {len(every)}: {', '.join(problems)}\n{Path('output').read_text()}"
                    )
    print(f"{kills} kills, {failures} not survived")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 200))
