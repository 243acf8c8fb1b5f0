"""Every command that the manual or a `--help` shows is run, and must end and print as it is shown to.

Each block starts in a fresh copy of `project.py`'s folder, or in an empty one if it begins with a `FIRST_STEP`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stepwatch.trainers.commands import TRAINERS
from stepwatch.trainers.start import Start
from tests.exchange.test_bigquery import emulator
from tests.launching.helpers import installed
from tests.launching.test_containers import engine, podman
from tests.launching.test_slurm import cluster, slurm
from tests.manual import project
from tests.manual.pages import (
    DOCS,
    EXTENDING,
    PYTORCH,
    README,
    ROOT,
    TUTORIAL,
    blocks,
    commands,
    help_examples,
    steps_of,
)
from tests.store import git_server, servers
from tests.verdicts.trainer import SCRIPT

__all__ = ["cluster", "emulator", "engine", "podman", "slurm"]

FIRST_STEP = ("stepwatch init", "stepwatch demo")
NOT_RUN = {
    "make demo": "it installs packages; `.ci/installs` does that, and then runs the demo",
    "make test": "it is what runs this test",
    "pip install apache-otava==0.8.0 ruptures==1.1.10": "it needs a package index",
    "python benchmarks/detection.py DATA": "it needs those packages, and data that is not in the repository",
    "stepwatch run --tags jax_maxtext_train_llama-2-7b --keep-model-dir --live-output --timeout 28800": (
        "it needs an AMD GPU and AMD's image"
    ),
}
REGRESSES = {
    "stepwatch check",
    "stepwatch check --confirm --profile jax",
    "stepwatch compare before.log after.log",
    "stepwatch compare old/ new/",
    "stepwatch compare 3fa9c1 77b0e2",
    "stepwatch compare jax=0.8.1,latest=5 jax=0.8.2,latest=5",
    "stepwatch run --ab remat_policy=full",
    "stepwatch run --tags llama --ab remat_policy=full --budget 2h",
}
"""These find what is slow in the project, and end with 1. All else ends with 0."""
SERVER = re.compile(r"(mysql|postgresql|git)(?:://\w+@db\.example\.com/perf|\+https://git\.example\.com/\S+)")
ELSEWHERE = re.compile(r"(?<!bigquery)://(?!(\S*@)?127\.0\.0\.1\b|tracker\.example\.com)")


def examples():
    """Each list of steps once, by where it is first shown. `test_extending.py` runs the page that edits stepwatch."""
    found = {
        f"{page.name}-{number}": steps_of(block)
        for page in (README, *DOCS)
        for number, block in enumerate(
            blocks(page, "sh|console") if page not in (EXTENDING, PYTORCH, TUTORIAL) else (), 1
        )
    }
    for words, command in commands():
        for number, steps in enumerate(help_examples(command), 1):
            if not any({*dict(steps)} <= {*dict(known)} for known in found.values()):
                found["-".join([*words, "help", str(number)])] = steps
    return found


EXAMPLES = examples()


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("project"))
        patch.delenv("STEPWATCH_HOME", raising=False)
        project.build()
        Path.cwd().chmod(0o777)  # its copies take this mode, and Podman's user works in one
        return Path.cwd()


@pytest.fixture(scope="module")
def mysql():
    with servers.running("mariadb") as server:
        yield server


@pytest.fixture(scope="module")
def postgresql():
    with servers.running("postgres") as server:
        yield server


@pytest.fixture
def databases(request, cli, monkeypatch):
    """Starts and fills the servers that some commands name. Returns the URL of each example server."""

    def start(text):
        need = request.getfixturevalue
        if "bigquery" in text:
            installed("STEPWATCH_TEST_BIGQUERY")
            monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", need("emulator"))
            cli("export", "bigquery", "gemma_2b,latest", "--project", "my-project")
        if "rocm-jax-db" in text:
            server = need("mysql")
            address = {"HOSTNAME": f"127.0.0.1:{server.port}", "NAME": server.new_database()}
            for key, value in (address | {"USERNAME": "admin", "PASSWORD": servers.PASSWORD}).items():
                monkeypatch.setenv(f"ROCM_JAX_DB_{key}", value)
            job = {"RUN_ID": "7", "REF_NAME": "main", "EVENT_NAME": "schedule", "ACTOR": "ci"}
            for key, value in job.items():
                monkeypatch.setenv(f"GITHUB_{key}", value)
            cli("export", "rocm-jax-db", "logs_llama2_7b.log", "--gfx-version", "gfx942")
        urls = {}
        for scheme in set(SERVER.findall(text)):
            if scheme == "git":
                urls[scheme] = f"git+{git_server.bare_repository(Path('training.git').absolute())}"
                cli("store", "copy", urls[scheme], "llama2_7b")
                continue
            server = need(scheme)
            urls[scheme] = server.url(server.new_database())
            shutil.copy(server.certificate, "ca.pem")
            cli("store", "copy", urls[scheme], "gemma_2b,latest=3")
        return urls

    return start


@pytest.fixture
def place(template, databases, request, monkeypatch):
    """Prepares the folder and the services for some commands."""

    def prepare(lines):
        text, need = "\n".join(line for line in lines if "--dry-run" not in line), request.getfixturevalue
        if "images.yaml" in text:  # first, since it moves to a folder that Podman's user can reach
            for image, seconds in project.IMAGES.items():
                variables = f"-c ENV=PATH=/usr/bin:/bin -c ENV=SECONDS_A_STEP={seconds}"
                need("podman")(
                    "sh", "-ec", f"tar --owner=0 --group=0 -C root -c . | podman import {variables} - {image}"
                )
        monkeypatch.delenv("STEPWATCH_HOME")
        monkeypatch.setenv("COUNT", str(Path("count").absolute()))
        monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
        if lines[0] not in FIRST_STEP:
            shutil.copytree(template, ".", symlinks=True, dirs_exist_ok=True)
        if "stepwatch demo" in text:  # six real trainings take too long here: `.ci/installs` makes them
            monkeypatch.setitem(
                TRAINERS, "builtin", lambda _: Start(argv=("sh", "-c", SCRIPT, "sh", "1"), python="true")
            )
        if "--target cluster" in text:
            need("slurm")
        return databases(text)

    return prepare


LAUNCHES = re.compile(r"stepwatch (run|bisect|tune|demo|doctor)\b(?!.*--dry-run)")


def bash(script):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, f"{script}\n{done.stderr}"
    return done.stdout


def run(line, status, cli, monkeypatch):
    """What a line prints. Bash reads it; a plain stepwatch command then runs in this process, to save time."""
    if line.startswith("stepwatch ") and not {"|", ">", "<", ";", "||"} & {*shlex.split(line)}:
        words = bash(rf"printf '%s\0' {line}").split("\0")[1:-1]
        result = cli(*words, status=status)
        assert "No run in" not in result.stderr
        return result.stdout
    printed, *variables = bash(f"{line}\nprintf '\\0'; env -0").split("\0")[:-1]
    for variable in variables:
        monkeypatch.setenv(*variable.split("=", 1))
    return printed


def steady(output):
    """Without what differs from day to day: dates, times, and the ids of runs, commits and incidents."""
    times = r"\d{4}-\d\d-\d\d( \d\d:\d\d)?"
    ids = r"[0-9a-f]{12,}|(?<=incident )[0-9a-f]{7}|(?<=id )[0-9a-f]{7}|(?<=\n)[0-9a-f]{7,}"
    return re.sub(rf"\b({times}|{ids})\b", "…", output).strip()


@pytest.mark.parametrize("name", [name for name, steps in EXAMPLES.items() if {*dict(steps)} - {*NOT_RUN}])
def test_an_example_runs(name, place, cli, monkeypatch, request):
    steps = [(line, shown) for line, shown in EXAMPLES[name] if line not in NOT_RUN]
    if any(LAUNCHES.search(line) for line, _ in steps):
        request.getfixturevalue("long_tests")
    urls, is_new = place([line for line, _ in steps]), steps[0][0] in FIRST_STEP
    for line, shown in steps:
        here = SERVER.sub(lambda match: urls[match[1]], line)
        assert not ELSEWHERE.search(here), "an example must reach only the test's own servers"
        printed = run(here, int(line in REGRESSES and not is_new), cli, monkeypatch)
        assert shown is None or steady(printed) == steady(shown), printed


def follow(page_blocks, cli, monkeypatch):
    """Run blocks that build on each other, in a clone's place. Returns all that they print."""
    shutil.copytree(ROOT / "examples", "stepwatch/examples")
    monkeypatch.chdir("stepwatch")
    monkeypatch.delenv("STEPWATCH_HOME")
    output = ""
    for line, shown in (step for block in page_blocks for step in steps_of(block)):
        if line.startswith("cd "):
            monkeypatch.chdir(line.removeprefix("cd "))
            continue
        regresses = " regressed" in (shown or "") or line.startswith("stepwatch compare")
        printed = run(line, int(regresses), cli, monkeypatch)
        assert shown is None or steady(printed) == steady(shown), printed
        output += printed
    return output


@pytest.mark.usefixtures("long_tests")
def test_the_tutorial_can_be_followed(cli, monkeypatch):
    """The first block installs stepwatch, which `.ci/installs` tries."""
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "you")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "you@example.com")
    follow(blocks(TUTORIAL, "sh|console")[1:], cli, monkeypatch)


def test_the_pytorch_page_can_be_followed(cli, monkeypatch):
    """With real PyTorch, so the page's excerpts hold but for their figures, ids and hosts."""
    torch = Path(installed("STEPWATCH_TEST_TORCH")).parent
    monkeypatch.setenv("PATH", f"{torch}:{os.environ['PATH']}")
    output = follow(blocks(PYTORCH, "sh|console"), cli, monkeypatch)
    for excerpt in blocks(PYTORCH, "text"):
        words = (r"\S+" if re.search(r"\d|^vm$", word) else re.escape(word) for word in excerpt.split())
        assert re.search(r"\s+".join(words), output), output


def test_the_exceptions_are_all_still_shown():
    assert {*NOT_RUN, *REGRESSES} <= {line for steps in EXAMPLES.values() for line, _ in steps}


@pytest.mark.parametrize("line", NOT_RUN)
def test_what_cannot_run_here_is_well_formed(line, cli):
    program, *words = shlex.split(line)
    if program == "stepwatch":
        assert cli(*words, "--accelerator", "MI300X", "--dry-run").stdout
    elif program == "make":
        assert bash(f"make --dry-run -C {shlex.quote(str(ROOT))} {shlex.join(words)}")
    else:
        bash(f"set -n\n{line}")
        assert all((ROOT / word).is_file() for word in words if word.endswith(".py"))
