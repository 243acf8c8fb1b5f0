"""`kill -9` at seeded points of a run, an import and a corrected import. Nothing may be lost or doubled.

    python -m benchmarks.faults [POINTS] [SERVER...]

A point is just before or after one call that changes something outside the process. With servers (git, mariadb, mysql,
postgres; see `.ci/setup/databases.sh`), only the imports are killed, on a new repository or database of each.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from stepwatch import rundir
from stepwatch.cli import main as stepwatch
from stepwatch.flows.keep.workspace import Workspace
from tests.store import git_server, servers

EFFECTS = {"replace", "fsync", "mkdir", "unlink", "rmdir", "fork_exec", "flock"}
STATEMENTS = {"do_execute", "do_executemany", "do_commit"}
"""Where SQLAlchemy calls any driver."""
CASES = ("a", "b", "c")
STEPS = "".join(f'stepwatch: {{"step": {step}, "seconds": 0.5}}\n' for step in range(9))
SUITE = f"""
name: faults
benchmarks:
  - name: case
    matrix: {{n: [{", ".join(CASES)}]}}
    command: echo ${{{{ matrix.n }}}} >> started; sleep 0.05; cat a.log
"""
COMMANDS = {
    "resume": ["run"],
    "next night": ["run"],
    "import": ["import", *(f"{case}.log" for case in CASES)],
    "correction": ["import", "table.csv"],
    "correction and sync": ["import", "table.csv"],
}
WRONG = [(1.0, "ok"), (15.0, "ok"), (15.5, "ok"), (1.3, "ok")]
RIGHT = [(1.0, "ok"), (1.1, "ok"), (1.2, "ok"), (1.3, "hung")]


def call(words, kill_at=None):
    """A command in a child process: returns its exit status, and writes down how many points it passed."""
    if not (child := os.fork()):
        passed = 0

        def count(frame, event, function):
            nonlocal passed
            if event in ("call", "return"):
                is_point = frame.f_code.co_name in STATEMENTS
            else:
                is_point = function.__qualname__ in EFFECTS
            if is_point and os.getpid() == own:
                passed += 1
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
                threading.setprofile(count)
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
def stores_on(server):
    """Yields what makes an empty store for a folder."""
    if server == "sqlite":
        yield lambda folder: f"{folder}/store.db"
    elif server == "git":
        yield lambda folder: f"git+{git_server.bare_repository(Path(folder, 'team.git'))}"
    else:
        with servers.running(server) as running:
            yield lambda _: running.url(running.new_database())


@contextlib.contextmanager
def fresh_folder(new_store, kind):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["STEPWATCH_HOME"] = f"{folder}/home"
        os.environ["STEPWATCH_STORE"] = new_store(folder)
        Path("suite.yaml").write_text(SUITE)
        for case in CASES:
            Path(f"{case}.log").write_text(STEPS)
        if kind.startswith("correction"):
            write_table(WRONG)
            call(COMMANDS[kind])
            write_table(RIGHT)
        yield


def write_table(rows):
    lines = [f"2026-01-0{day},a,{value},{status}\n" for day, (value, status) in enumerate(rows, 1)]
    Path("table.csv").write_text("".join(["date,name,value,status\n", *lines]))


def stored_rows(store=None):
    runs = Workspace(store or os.environ["STEPWATCH_STORE"]).find([])
    return [(run.summary.step_time.median, run.outcome) for run in runs]


def seen_from(home):
    os.environ["STEPWATCH_HOME"] = str(Path(home).absolute())
    return stored_rows()


def survive_correction(kind, point):
    killed = call(COMMANDS[kind], point) == -signal.SIGKILL
    problems = ["half is corrected"] * (stored_rows() not in (WRONG, RIGHT))
    if kind.endswith("sync"):
        call(["store", "sync"])
        problems += ["half is corrected after a sync"] * (stored_rows() not in (WRONG, RIGHT))
    call(COMMANDS[kind])
    problems += ["a row is lost or doubled"] * (stored_rows() != RIGHT)
    call(["store", "sync", "--store", "rebuilt.db"])
    return killed, problems + ["the store and the disk differ"] * (stored_rows("rebuilt.db") != RIGHT)


def still_running():
    home = str(rundir.home())
    return [
        p for p in psutil.process_iter(["cmdline"]) if any(home in word for word in p.info["cmdline"] or ())
    ]


def survive(kind, point):
    """Kill a command, recover as the manual says, and return what is wrong afterwards."""
    killed = call(COMMANDS[kind], point) == -signal.SIGKILL
    statuses = [call(["runs"])]
    if kind == "resume" and rundir.home().exists():
        statuses.append(call(["run", "--resume"]))
    if kind != "resume" or not Path("started").exists():
        statuses.append(call(COMMANDS[kind]))
    stored = Workspace(os.environ["STEPWATCH_STORE"]).find([])
    results = [(run.labels.get("n", run.name), run.outcome, run.summary.count) for run in stored]
    started = Counter(Path("started").read_text().split()) if kind != "import" else Counter(CASES)
    until = time.monotonic() + 5
    while still_running() and time.monotonic() < until:
        time.sleep(0.05)
    # The next night's run ends what it finds running, and runs every case anew.
    own = results[-len(CASES) :] if kind == "next night" else results
    checks = {
        "a command failed": any(statuses),
        "a run is lost or doubled": sorted(own) != [(case, "ok", 9) for case in CASES],
        "a case ran with no record": started - Counter(case for case, _, _ in results),
        "a record has no run": Counter(case for case, outcome, _ in results if outcome == "ok") - started,
        "the store and the disk differ": {run.id for run in stored}
        != {f.name for f in rundir.finished(rundir.home())},
        "something still runs": still_running(),
    }
    return killed, [problem for problem, found in checks.items() if found]


def kill_everywhere(kind, points, new_store):
    """Print each point that is not survived, and yield whether each was a kill and whether it was survived."""
    with fresh_folder(new_store, kind):
        assert call(COMMANDS[kind]) in (0, 3), Path("output").read_text()
        every = range(1, int(Path("points").read_text()) + 1)
    for point in sorted(random.Random(kind).sample(every, min(points, len(every)))):
        with fresh_folder(new_store, kind):
            killed, problems = (survive_correction if kind.startswith("correction") else survive)(kind, point)
            if seen_from("elsewhere") != seen_from("home"):
                problems.append("another machine sees other runs")
            if problems:
                print(f"{kind}, point {point} of {len(every)}: {', '.join(problems)}")
                print(Path("output").read_text())
            yield killed, not problems


def main(points, kinds_of_server):
    for module in (
        "flows.execute.run",
        "flows.transfer.importing",
        "flows.plan.selecting",
        "cli.suites",
        "store.upgrade",
    ):
        __import__(f"stepwatch.{module}")  # once, not in every child
    results = []
    kinds = ("import", "correction and sync") if kinds_of_server else COMMANDS
    for server in kinds_of_server or ["sqlite"]:
        with stores_on(server) as new_store:
            for kind in kinds:
                results += kill_everywhere(
                    kind, points // (len(kinds_of_server) or 1) // len(kinds), new_store
                )
    failures = sum(not survived for _, survived in results)
    print(f"{sum(killed for killed, _ in results)} kills, {failures} not survived")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 210, sys.argv[2:]))
