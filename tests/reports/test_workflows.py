"""The workflows, whose shell steps run as a runner would run them. The real linters check them and the action."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from stepwatch.flows import github_workflows
from tests.reports.fleet import slowed
from tests.store.git_server import bare_repository, git
from tests.store.servers import free_port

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
BUILDING = """
name: per-push
sources:
  te: {git: te}
builds:
  wheel: {workdir: "${{ sources.te }}", command: "git log -1 --format=%s >> ${{ suite.dir }}/built"}
targets: {mi355: {}, mi325: {env: {ON: mi325}}}
defaults:
  command: |
    ls ${{ builds.wheel }}; echo $ON >> trained
    for step in 0 1 2 3 4 5; do echo "stepwatch: {\\"step\\": $step, \\"seconds\\": 1}"; done
benchmarks: [{name: a}, {name: b}]
exports:
  - {format: summary-json, output: summary.json}
"""
UPLOADING = BUILDING + "  - {format: rocm-jax-db}\n  - {format: bigquery, project: p}\n"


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


@pytest.mark.parametrize("suite", [None, SUITE, UPLOADING], ids=["starter", "own", "uploading"])
def test_the_workflows_and_the_action_pass_both_linters(cli, tools, suite):
    call("git", "init", "-q")
    if suite:
        Path("suite.yaml").write_text(suite)
    cli("init", "--github", *(["--issues", "--pages"] if suite else []))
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
    store = {"STEPWATCH_STORE": f"git+{bare_repository(Path('team.git'))}"}
    step(report, "Store the runs", **store)
    step(report, "Accept", ACCEPT="a reason", **store)
    step(report, "Report", GITHUB_TOKEN=server.token, COMMENT="yes", **store)
    assert "2 inconclusive" in step(report, "Check", STEPWATCH_HOME="elsewhere", **store)
    assert "mine[batch=2]" in server.comments[0]["body"]
    assert Path("stepwatch-site/index.html").exists()
    step(benchmark, "Clean up")
    assert not Path("stepwatch-home").exists()


def test_the_nightly_workflow_keeps_issues_on_request_and_tells_of_a_store_that_is_down(
    cli, tools, server, monkeypatch
):
    Path("suite.yaml").write_text("{name: nightly, benchmarks: [{name: llama, command: x}]}")
    monkeypatch.setenv("SUITE", "suite.yaml")
    cli("init", "--github")
    assert "issues: write" not in NIGHTLY.read_text()
    shutil.rmtree(".github")
    cli("init", "--github", "--issues")
    job = yaml.safe_load(NIGHTLY.read_text())["jobs"]["report"]
    assert job["permissions"] == {"contents": "write", "issues": "write"}
    slowed()
    secrets = {"GITHUB_TOKEN": server.token, "STEPWATCH_WEBHOOK": os.environ["STEPWATCH_WEBHOOK"]}
    step(job["steps"], "Report", **secrets)
    assert (len(server.issues), len(server.messages)) == (1, 1)
    step(
        job["steps"],
        "Report",
        status=4,
        STEPWATCH_STORE=f"mysql://ci@127.0.0.1:{free_port()}/perf",
        **secrets,
    )
    assert "the store is down" in server.messages[1]["text"]
    assert "store.outcome != 'skipped'" in next(
        each["if"] for each in job["steps"] if each.get("name") == "Report"
    )


def test_a_suite_with_builds_is_built_once_on_the_target_and_ref_that_were_chosen(cli, tools, monkeypatch):
    call("git", "init", "-q", "te")
    for subject in ("old", "new"):
        call(
            "git",
            "-C",
            "te",
            "-c",
            "user.name=t",
            "-c",
            "user.email=t@t",
            "commit",
            "--allow-empty",
            "-m",
            subject,
        )
        call("git", "-C", "te", "tag", subject)
    Path("suite.yaml").write_text(BUILDING)
    cli("init", "--github")
    workflow = yaml.safe_load(PUSH.read_text())
    inputs = workflow[True]["workflow_dispatch"]["inputs"]
    assert (inputs["target"]["options"], "ref-te" in inputs) == (["mi355", "mi325"], True)
    plan, benchmark, _ = (job["steps"] for job in workflow["jobs"].values())
    monkeypatch.setenv("SUITE", "suite.yaml")
    step(plan, "List the benchmarks", GITHUB_OUTPUT="output")
    (only_job,) = json.loads(Path("output").read_text().partition("=")[2])
    step(benchmark, "Run", BENCHMARK=only_job, REPEAT="1", TARGET="mi325", REF_1="old")
    assert (Path("built").read_text(), Path("trained").read_text()) == ("old\n", "mi325\n" * 2)
    assert json.loads(Path("summary.json").read_text()).keys() == {"a", "b"}


def test_the_job_has_the_extras_and_secrets_of_the_suites_exports(cli):
    Path("suite.yaml").write_text(UPLOADING)
    cli("init", "--github")
    steps = {
        each.get("name"): each for each in yaml.safe_load(NIGHTLY.read_text())["jobs"]["benchmark"]["steps"]
    }
    assert "stepwatch[bigquery,mysql] @" in steps["Install stepwatch"]["run"]
    assert steps["Run"]["env"]["ROCM_JAX_DB_PASSWORD"] == "${{ secrets.ROCM_JAX_DB_PASSWORD }}"
    step(steps.values(), "Sign in to Google Cloud", GOOGLE_CREDENTIALS='{"key": 1}', RUNNER_TEMP=".")
    assert (Path("google.json").read_text(), Path("google.json").stat().st_mode & 0o77) == ('{"key": 1}\n', 0)
    step(steps.values(), "Clean up", RUNNER_TEMP=".")
    assert not Path("google.json").exists()


def test_no_run_is_dropped(cli):
    cli("init", "--github")
    groups = [yaml.safe_load(file.read_text())["concurrency"]["group"] for file in (PUSH, NIGHTLY)]
    assert all("github.run_id" in group for group in groups)


@pytest.mark.parametrize(
    ("first", "current", "default"),
    [("master", "master", "master"), ("master", "idea", "master"), ("stable", "stable", "stable")],
)
def test_the_default_branch_is_found_without_origins_head(cli, first, current, default):
    git(".", "init", "-q", "-b", first)
    git(".", "commit", "-q", "--allow-empty", "-m", "first")
    git(".", "checkout", "-q", "-B", current)
    assert f"take {default} for" in cli("init", "--github").stdout
    assert yaml.safe_load(PUSH.read_text())[True]["push"]["branches"] == [default]


def test_a_benchmark_for_another_gpu_fails_no_job(cli, tools, monkeypatch):
    suite = SUITE.replace('command: "false"', 'command: "false", only_on: MI355X')
    Path("suite.yaml").write_text(suite + "store: git+team.git\n")
    cli("init", "--github")
    plan, benchmark, report = (job["steps"] for job in yaml.safe_load(NIGHTLY.read_text())["jobs"].values())
    monkeypatch.setenv("SUITE", "suite.yaml")
    step(plan, "List the benchmarks", GITHUB_OUTPUT="output")
    Path("suite.yaml").write_text(suite + "store: git+team.git\ntargets: {here: {accelerator: cpu}}\n")
    for name in json.loads(Path("output").read_text().partition("=")[2]):
        step(benchmark, "Run", BENCHMARK=name, REPEAT="1", HF_TOKEN="hf_secret")
    remote = bare_repository(Path("team.git"))
    step(report, "Store the runs")
    assert git(remote, "branch") == "stepwatch"
