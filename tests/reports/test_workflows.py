"""The workflows and the action: linted by the real tools, and their shell steps run as a runner would."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stepwatch.flows import github_workflows

ACTION = Path(__file__).parents[2] / "action.yml"
PUSH, NIGHTLY = (Path(f".github/workflows/stepwatch-{kind}.yml") for kind in ("push", "nightly"))
SUITE = """
name: nightly
defaults: {secrets: [HF_TOKEN]}
benchmarks:
  - name: mine
    command: |
      for step in 0 1 2 3 4 5; do echo "stepwatch: {\\"step\\": $step, \\"seconds\\": 1}"; done
    matrix: {batch: [1, 2]}
    tags: [quick]
  - {name: long, command: "false"}
"""
GH = """#!/bin/sh
if [ "$1" = api ]; then cat artifacts.json; else echo "$@" > downloaded; fi
"""


@pytest.fixture
def tools(monkeypatch):
    if not (folders := os.environ.get("STEPWATCH_TEST_WORKFLOW_TOOLS")):
        pytest.skip("STEPWATCH_TEST_WORKFLOW_TOOLS does not name the folders of actionlint and zizmor")
    monkeypatch.setenv(
        "PATH", f"{Path.cwd() / 'bin'}:{Path(sys.executable).parent}:{folders}:{os.environ['PATH']}"
    )


def call(*argv, status=0, **env):
    done = subprocess.run(argv, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def step(steps, name, status=0, **env):
    """Run a step. What it takes from expressions must be given, or is empty."""
    (found,) = (each for each in steps if each.get("name") == name)
    shell = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")
    own = {key: "" if "${{" in value else value for key, value in found.get("env", {}).items()}
    return call(*shell, found["run"], status=status, **own | env)


def test_init_keeps_the_suite_and_passes_its_secrets_by_name(cli):
    call("git", "init", "-q")
    call("git", "symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    Path("perf").mkdir()
    Path("perf/suite.yaml").write_text(SUITE)
    cli("init", "--github", "perf")
    assert Path("perf/suite.yaml").read_text() == SUITE
    push = yaml.safe_load(PUSH.read_text())
    assert (push["env"]["SUITE"], push[True]["push"]["branches"]) == ("perf/suite.yaml", ["trunk"])
    assert "HF_TOKEN: ${{ secrets.HF_TOKEN }}" in NIGHTLY.read_text()
    assert "already exists" in cli("init", "--github", "perf", status=2).stderr


def test_workflows_install_the_commit_that_wrote_them(cli, monkeypatch):
    origin = {"url": "ssh://me:pw@git.example/ml/stepwatch.git", "vcs_info": {"commit_id": "abc123"}}
    installed = type("Distribution", (), {"read_text": lambda name: json.dumps(origin)})
    monkeypatch.setattr(github_workflows, "distribution", lambda name: installed)
    cli("init", "--github")
    source = yaml.safe_load(PUSH.read_text())["env"]["SOURCE"]
    assert source == "${{ vars.STEPWATCH_INSTALL || 'git+https://git.example/ml/stepwatch@abc123' }}"
    assert Path("suite.yaml").exists()


@pytest.mark.parametrize("suite", [None, SUITE], ids=["starter", "own"])
def test_the_workflows_and_the_action_pass_both_linters(cli, tools, suite):
    call("git", "init", "-q")
    if suite:
        Path("suite.yaml").write_text(suite)
    cli("init", "--github")
    shutil.copy(ACTION, ".")
    job = {"runs-on": "ubuntu-latest", "steps": [{"uses": "./", "with": {"tags": "quick"}}]}
    Path(".github/workflows/action.yml").write_text(json.dumps({"on": "push", "jobs": {"use": job}}))
    call("actionlint")
    call("zizmor", "--offline", "--strict-collection", "--persona=pedantic", PUSH, NIGHTLY, "action.yml")


def test_the_steps_of_a_workflow_plan_run_judge_and_comment(cli, tools, server, monkeypatch):
    Path("suite.yaml").write_text(SUITE)
    cli("init", "--github")
    workflow = yaml.safe_load(PUSH.read_text())
    plan, benchmark, report = (job["steps"] for job in workflow["jobs"].values())
    for name in ("SUITE", "STEPWATCH_HOME"):
        monkeypatch.setenv(name, workflow["env"][name])
    step(plan, "List the benchmarks", TAGS="quick", GITHUB_OUTPUT="output")
    assert Path("output").read_text() == 'benchmarks=["mine"]\n'
    assert "No benchmark left a run" in step(report, "Store the runs", status=1)
    step(benchmark, "Run", BENCHMARK="mine", REPEAT="1", HF_TOKEN="hf_secret")
    Path("stepwatch-home/store.db").unlink()  # only the run directories reach the next job
    step(report, "Store the runs")
    assert "2 inconclusive" in step(report, "Check", ACCEPT="a reason")
    step(report, "Report", GITHUB_TOKEN=server.token)
    assert "mine[batch=2]" in server.comments[0]["body"]
    assert Path("stepwatch-site/index.html").exists()
    step(benchmark, "Clean up")
    assert not Path("stepwatch-home").exists()


def test_the_history_is_the_newest_of_the_repositorys_own_main_branch(cli, tools):
    def artifact(run, branch="main", head=1, expired=False):
        origin = {"id": run, "head_branch": branch, "repository_id": 1, "head_repository_id": head}
        return {"created_at": f"2026-01-0{run}T00:00:00Z", "expired": expired, "workflow_run": origin}

    cli("init", "--github")
    Path("bin").mkdir()
    Path("bin/gh").write_text(GH)
    Path("bin/gh").chmod(0o755)
    steps = yaml.safe_load(NIGHTLY.read_text())["jobs"]["report"]["steps"]
    others = [artifact(5, head=2), artifact(4, branch="idea"), artifact(3, expired=True)]
    for pages in ([others], [others, [artifact(1), artifact(2)]]):
        assert not Path("downloaded").exists()
        Path("artifacts.json").write_text("".join(json.dumps({"artifacts": page}) for page in pages))
        step(steps, "Fetch the history", HISTORY="history")
    assert Path("downloaded").read_text().startswith("run download 2 --name history")


def test_the_steps_of_the_action_run_judge_and_comment(tools, server):
    Path("suite.yaml").write_text(SUITE)
    Path("venv").symlink_to(sys.prefix)
    steps = yaml.safe_load(ACTION.read_text())["runs"]["steps"]
    env = {"FOLDER": ".", "STEPWATCH_HOME": "home", "SUITE": "suite.yaml"}
    step(steps, "Run", status=3, REPEAT="1", HF_TOKEN="hf_secret", **env)
    step(steps, "Check and report", GITHUB_TOKEN=server.token, **env)
    assert "the newest run failed" in server.comments[0]["body"]
    assert Path("site/index.html").exists()
