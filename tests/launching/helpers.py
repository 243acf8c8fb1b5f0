"""What the tests of every launcher share."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import yaml

from stepwatch import rundir

AWKWARD = "a b 'c' \"d\" $(touch pwned) `touch pwned` $HOME $$ \\n %j ${{ run.id }}; é\nsecond line\n"
SECRET = "s3cret v@lue/+'$(x)"
SPELLED = "s3cret-in-the 'suite' $(x)"


def steps(count=5, first=0):
    """A shell command that prints some steps."""
    line = 'stepwatch: {\\"step\\": $i, \\"seconds\\": 0.5, \\"loss\\": 2}'
    return f'for i in $(seq {first} {first + count - 1}); do echo "{line}"; done'


def write_suite(*benchmarks, path="suite.yaml", **keys):
    def lists_no_packages(each):
        """Listing them is half the cost of a run, and on a busy machine could use up a short time limit."""
        command = str(each.get("command", "python"))
        is_shell = "python" not in command and not keys.keys() & {"targets", "defaults"}
        return is_shell or isinstance(each.get("timeout"), int)

    benchmarks = [
        {"name": f"b{i}", **({"python": "true"} if lists_no_packages(each) else {}), **each}
        for i, each in enumerate(benchmarks)
    ]
    Path(path).write_text(yaml.safe_dump({"name": "s", "benchmarks": benchmarks, **keys}, sort_keys=False))


class _Driver(subprocess.Popen):
    def __exit__(self, *failure):
        self.terminate()  # a test that has failed must not wait for its jobs
        super().__exit__(*failure)


def start(*args):
    """stepwatch as a process of its own, to be sent signals."""
    command = [sys.executable, "-m", "stepwatch", "run", "--json", *args]
    return _Driver(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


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
    in_hex = 'printf %s "$v" | od -An -v -tx1 | tr -d " \\n"'
    show = f'for v in "$1" "$VALUE" "$TOKEN" "$2" "$DB_PASSWORD"; do {in_hex}; echo; done'
    show = f'{show}; echo "token: $TOKEN"; {steps()}'
    shared = {"matrix": {"v": [AWKWARD]}, "secrets": ["TOKEN"], "settings": {"password": SPELLED}}
    shared["env"] = {"VALUE": "${{ matrix.v }}", "DB_PASSWORD": SPELLED}
    return [
        {"name": AWKWARD, "command": ["sh", "-c", show, "sh", "${{ matrix.v }}", SPELLED], **shared},
        {
            "name": "../script",
            "command": "set -- ${{ matrix.v }} ${{ settings.password }}; " + show,
            **shared,
        },
    ]


def assert_unchanged(runs, ranks=1):
    assert [(run["name"], run["labels"]) for run in runs] == [
        (n, {"v": AWKWARD}) for n in (AWKWARD, "../script")
    ]
    for run in runs:
        for rank in range(ranks):
            given = [value.encode().hex() for value in (AWKWARD, AWKWARD, SECRET, SPELLED, SPELLED)]
            assert "\n".join([*given, "token: ***"]) in log_of(run, rank), log_of(run, rank)
    assert not list(Path().rglob("pwned"))
    for folder, _, names in os.walk(rundir.home()):
        for name in names:
            assert b"s3cret" not in Path(folder, name).read_bytes(), name


def outcomes(runs):
    return [(run["outcome"], run["steps"]["count"]) for run in runs]


def installed(variable):
    """Where a script of .ci/setup has put a service. It runs only as root, and with no network but loopback."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    if os.getuid() or any(up.isup for name, up in psutil.net_if_stats().items() if name != "lo"):
        pytest.skip("services are started only under .ci/offline")
    return Path(os.environ[variable])


class Service(ExitStack):
    """Daemons in a folder with a short path, which are stopped in reverse order."""

    def __init__(self):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        self.folder.chmod(0o755)
        self.env, self._daemons = {}, []

    def start(self, *argv):
        with (self.folder / "daemons.log").open("ab") as log:
            daemon = subprocess.Popen(
                argv, cwd=self.folder, env=os.environ | self.env, stdout=log, stderr=log
            )
        self._daemons.append(daemon)
        self.callback(self._stop, daemon)

    def wait_for(self, condition, seconds=90):
        """Gives up at once if a daemon has died."""

        def alive():
            assert all(d.poll() is None for d in self._daemons), (self.folder / "daemons.log").read_text()[
                -2000:
            ]
            return condition()

        wait_for(alive, seconds)

    @staticmethod
    def _stop(daemon):
        daemon.terminate()
        try:
            daemon.wait(5)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def __call__(self, *argv, check=True, stdin=None):
        """What a client prints."""
        env = os.environ | self.env
        done = subprocess.run(argv, cwd=self.folder, env=env, input=stdin, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def use(self, monkeypatch):
        for name, value in self.env.items():
            monkeypatch.setenv(name, value)
        return self
