"""What the tests of every launcher share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

from stepwatch import rundir

AWKWARD = "a b 'c' \"d\" $(touch pwned) `touch pwned` $HOME $$ \\n %j ${{ run.id }}; é\nsecond line\n"
SECRET = "s3cret v@lue/+'$(x)"


def steps(count=5, first=0):
    """A shell command that prints some steps."""
    line = 'stepwatch: {\\"step\\": $i, \\"seconds\\": 0.5, \\"loss\\": 2}'
    return f'for i in $(seq {first} {first + count - 1}); do echo "{line}"; done'


def write_suite(*benchmarks, path="suite.yaml", **keys):
    benchmarks = [{"name": f"b{i}", **benchmark} for i, benchmark in enumerate(benchmarks)]
    Path(path).write_text(yaml.safe_dump({"name": "s", "benchmarks": benchmarks, **keys}, sort_keys=False))


def start(*args):
    """stepwatch as a process of its own, to be sent signals."""
    command = [sys.executable, "-m", "stepwatch", "run", "--json", *args]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finished(process, status):
    out, err = process.communicate(timeout=120)
    assert process.returncode == status, err
    return json.loads(out)["runs"]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def logged(text):
    """How many logs hold a text."""
    return sum(text in log.read_text() for log in rundir.home().glob("runs/*/logs/*.log"))


def log_of(run, rank=0):
    return (rundir.path_of(run["id"]) / "logs" / f"rank{rank}.log").read_text()


def processes_of(run):
    """The living processes that were started for a run."""
    everyone = psutil.process_iter(["environ"])
    return [p for p in everyone if (p.info["environ"] or {}).get("STEPWATCH_RUN_ID") == run["id"]]


def awkward_benchmarks():
    """Two benchmarks, one argv and one script, that print in hex what they were given."""
    show = 'for v in "$1" "$VALUE" "$TOKEN"; do printf %s "$v" | od -An -v -tx1 | tr -d " \\n"; echo; done'
    show = f'{show}; echo "token: $TOKEN"; {steps()}'
    shared = {"matrix": {"v": [AWKWARD]}, "env": {"VALUE": "${{ matrix.v }}"}, "secrets": ["TOKEN"]}
    return [
        {"name": AWKWARD, "command": ["sh", "-c", show, "sh", "${{ matrix.v }}"], **shared},
        {"name": "../script", "command": "set -- ${{ matrix.v }}; " + show, **shared},
    ]


def assert_unchanged(runs, ranks=1):
    assert [(run["name"], run["labels"]) for run in runs] == [
        (n, {"v": AWKWARD}) for n in (AWKWARD, "../script")
    ]
    for run in runs:
        for rank in range(ranks):
            given = [value.encode().hex() for value in (AWKWARD, AWKWARD, SECRET)]
            assert "\n".join([*given, "token: ***"]) in log_of(run, rank)
    assert not list(Path().rglob("pwned"))
    for folder, _, names in os.walk(rundir.home()):
        for name in names:
            assert b"s3cret" not in Path(folder, name).read_bytes(), name
