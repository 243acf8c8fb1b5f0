"""The command that a run records, pasted into a shell that has none of the run's variables."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stepwatch import rundir
from tests.launching.helpers import AWKWARD, installed, log_of, steps, write_suite
from tests.launching.test_containers import contained, engine, podman  # noqa: F401
from tests.launching.test_maxtext import EXAMPLE
from tests.launching.test_slurm import cluster, on_slurm, slurm  # noqa: F401

SHOW = (
    'touch "$STEPWATCH_WORK_DIR/a" ${{ run.work }}/b; '
    'echo "seen $NODE_RANK/$NNODES $MASTER_ADDR $JAX_COORDINATOR_IP $NCCL_DEBUG $SETUP '
    '$(printf %s "$OWN" | cksum) ${#TOKEN} $PWD"; '
)
BENCHMARK = {
    "command": SHOW + steps(),
    "matrix": {"v": [AWKWARD]},
    "env": {"OWN": "${{ matrix.v }}"},
    "secrets": ["TOKEN"],
}


@pytest.fixture(autouse=True)
def inherited(monkeypatch):
    monkeypatch.setenv("NCCL_DEBUG", "INFO")
    monkeypatch.setenv("TOKEN", "s3cret-value")
    monkeypatch.setenv("TF_VAR_database", "s3cret of Terraform's, which is no variable of TensorFlow")


def pasted(run, path="/usr/bin:/bin", **env):
    """What the command prints once the run directory is gone, as it is after a job in CI."""
    assert "s3cret" not in run["command"]
    shutil.rmtree(rundir.path_of(run["id"]))
    env = {"PATH": path, "TOKEN": "s3cret-value", **env}
    done = subprocess.run(["sh"], input=run["command"], env=env, cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout + done.stderr


def seen(text):
    return sorted(line for line in text.splitlines() if line.startswith("seen"))


def test_a_local_run(cli, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    write_suite(BENCHMARK | {"command": f"python -c 'import stepwatch'; {BENCHMARK['command']}"})
    (run,) = cli.json("run")["runs"]
    (line,) = seen(log_of(run))
    assert ("INFO" in line, run["command"].splitlines()[0]) == (True, "# Export TOKEN first.")
    shown = cli("show", run["id"]).stdout.partition("\ncommand\n")[2]
    assert seen(pasted(run | {"command": shown})) == [line]


@pytest.mark.parametrize("name", ["podman", "apptainer"])
def test_a_run_in_a_container(cli, podman, name):  # noqa: F811
    shutil.copytree(podman.folder / "root", "image", symlinks=True)
    image = {"image": "./image"} if name == "apptainer" else {}
    contained(BENCHMARK, engine=name, setup="export SETUP=done", **image)
    (run,) = cli.json("run")["runs"]
    (line,) = seen(log_of(run))
    assert "done" in line
    # Here the engine runs as another user than the shell, and must be let into its temporary folder.
    Path("bin").mkdir()
    Path("bin/mktemp").write_text('#!/bin/sh\nmkdir "$TMPDIR/overlay" && echo "$TMPDIR/overlay"\n')
    Path("bin/mktemp").chmod(0o755)
    assert seen(pasted(run, f"{Path.cwd()}/bin:{podman.env['PATH']}", TMPDIR=str(Path.cwd()))) == [line]
    assert not Path("overlay").exists()


def test_a_run_on_two_nodes_of_slurm(cli, slurm):  # noqa: F811
    on_slurm(BENCHMARK, devices_per_node=2, slurm={"setup": "export SETUP=done"})
    (run,) = cli.json("run")["runs"]
    lines = seen(log_of(run, 0) + log_of(run, 1))
    assert lines[1].startswith("seen 1/2 127.0.0.1 127.0.0.1 INFO done")
    assert seen(pasted(run)) == lines


def test_real_maxtext(cli, monkeypatch):
    monkeypatch.setenv("MAXTEXT_PYTHON", str(installed("STEPWATCH_TEST_MAXTEXT")))
    (run,) = cli.json("run", EXAMPLE, "--tags", "gpt3", "--set", "steps=4")["runs"]
    assert "-m maxtext.trainers.pre_train.train" in run["command"]
    assert f"loss: {run['metrics']['final_loss']:.3f}" in pasted(run).partition("completed step: 3,")[2]
