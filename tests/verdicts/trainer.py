"""A trainer that takes no time, for the tests of reruns. Its noise is seeded by how often it has been run."""

import os
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from stepwatch import rundir
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.execute.collect import collect
from stepwatch.flows.execute.host import observed
from stepwatch.flows.execute.run import RunOptions, launches_of
from stepwatch.model.run import Ending

SCRIPT = r"""
echo >> "$COUNT"; n=$(wc -l < "$COUNT")
[ "$n" = "$STOP_AT" ] && { touch "$COUNT.stopped"; sleep 60; }
[ "$1" = crash ] && exit 1
[ -n "$STEPWATCH_PROFILE_DIR" ] && mkdir -p "$STEPWATCH_PROFILE_DIR" && cp "$1.json" "$STEPWATCH_PROFILE_DIR/trace.json"
awk -v n="$n" -v base="$1" 'BEGIN {
  seconds = base * (1 + ((n * n * 7919) % 101 - 50) / 25000)
  for (i = 0; i < 12; i++) printf "stepwatch: {\"step\": %d, \"seconds\": %.6f}\n", i, i ? seconds : 9
}'
"""


def suite(argument, folder=".", benchmark=(), **keys):
    """A suite whose benchmark's steps take `argument` seconds: a shell word."""
    home = Path.cwd()
    (home / "train.sh").write_text(SCRIPT)
    own = {"name": "mine", "command": f"sh {home}/train.sh {argument}", "python": "true", **dict(benchmark)}
    own["env"] = {"COUNT": str(home / "count"), **own.get("env", {})}
    Path(folder).mkdir(parents=True, exist_ok=True)
    keys["checks"] = {"ignore": ["compilation"]}  # the one figure here that a busy machine moves
    Path(folder, "suite.yaml").write_text(yaml.safe_dump({"name": "s", "benchmarks": [own], **keys}))


@pytest.fixture
def unsupervised(monkeypatch):
    """Start each trial's command directly: a launcher's polling would take most of these tests' time."""

    def run_case(case, *, trial, display):
        [launch] = launches_of([case], RunOptions(trial=trial), Builder(display))
        job, status = launch.job, 1
        (job.folder / rundir.LOGS).mkdir(parents=True)
        with (job.folder / rundir.LOGS / "rank0.log").open("w") as log:
            if not launch.refusal:
                status = subprocess.call(job.argv, cwd=job.workdir, env=os.environ | job.env, stdout=log)
        declared = observed(launch.declared, job, [{}], time.time())
        return collect(job.id, declared, Ending(exit_code=status, seconds=1))

    monkeypatch.setattr("stepwatch.flows.experiments.trials.run_case", run_case)


def launched():
    return len(Path("count").read_text())


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def repository(folder, speeds):
    """A commit for each value of the file `speed`. Returns their ids."""
    Path(folder).mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    for number, speed in enumerate(speeds):
        Path(folder, "speed").write_text(str(speed))
        git(folder, "add", "-A")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"change {number}")
    return git(folder, "rev-list", "--reverse", "HEAD").split()
