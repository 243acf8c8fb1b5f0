"""The action's own steps, on fresh runners, with the inputs that the guide shows and a real repository over HTTP."""

import os
import random
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
import yaml

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context
from tests.manual.pages import ROOT, blocks
from tests.reading.logs import header, maxtext
from tests.reports.test_workflows import ACTION, SUITE
from tests.store import git_server
from tests.store.git_server import READER, WRITER
from tests.verdicts.nights import nights

GUIDE = ROOT / "docs/guide/github.md"
PERSON = {"login": "ada", "type": "User"}
NAME = re.compile(r"\b(?:inputs|steps|github|matrix)\.[\w.-]+")
PROGRAM = f"""#!{sys.executable}
import datetime, os
from stepwatch import cli, rundir
now = rundir.now
rundir.now = lambda: now() - datetime.timedelta(float(os.environ["DAYS_AGO"]))
cli.main()
"""
"""stepwatch, with its clock set back."""
BASH = ("bash", "--noprofile", "--norc", "-eo", "pipefail", "-c")


def evaluated(expression, values):
    """Of GitHub's expressions, as much as the action uses."""
    python = NAME.sub(lambda name: repr(values.get(name[0], "")), expression.strip("${} "))
    for theirs, ours in {"&&": "and", "||": "or", "!cancelled()": "True", "always()": "True"}.items():
        python = python.replace(theirs, ours)
    return eval(python, {})


def filled(text, values):
    return re.sub(r"\$\{\{.*?\}\}", lambda found: evaluated(found[0], values), text)


@dataclass
class Ended:
    failed: dict
    """The exit status of each step that failed."""
    output: str
    site: Path


def run_action(folder, inputs, context, variables):
    """All steps that have a script, but the installation, which this environment stands in for."""
    action = yaml.safe_load(ACTION.read_text())
    assert inputs.keys() <= action["inputs"].keys()
    (programs := folder / "venv/bin").mkdir(parents=True)
    for name, text in {"stepwatch": PROGRAM, "python": f'#!/bin/sh\nexec {sys.executable} "$@"'}.items():
        (programs / name).write_text(text)
        (programs / name).chmod(0o755)
    values = {
        f"inputs.{name}": inputs.get(name, each.get("default", "")) for name, each in action["inputs"].items()
    }
    values |= context | {"steps.install.outputs.folder": str(folder), "steps.install.outcome": "success"}
    ended = Ended({}, "", Path(filled(action["outputs"]["site"]["value"], values)))
    for step in (step for step in action["runs"]["steps"][1:] if "run" in step):
        condition, own = step.get("if", "True"), f"steps.{step.get('id')}"
        if not evaluated(condition, values) or (ended.failed and "()" not in condition):
            values[f"{own}.outcome"] = "skipped"
            continue
        (outputs := folder / "outputs").write_text("")
        env = {key: filled(value, values) for key, value in step["env"].items()} | {
            "GITHUB_OUTPUT": str(outputs)
        }
        done = subprocess.run(
            [*BASH, step["run"]], cwd=folder, env=variables | env, capture_output=True, text=True
        )
        ended.output += done.stdout + done.stderr
        ended.failed |= {step["name"]: done.returncode} if done.returncode else {}
        values[f"{own}.outcome"] = "failure" if done.returncode else "success"
        values |= dict(f"{own}.outputs.{line}".split("=", 1) for line in outputs.read_text().splitlines())
    return ended


class Team:
    """A repository whose workflow ends with the guide's step."""

    def __init__(self, repository, github):
        self.repository, self.github, self._numbers = repository, github, count(1)
        self.workflow = yaml.safe_load(blocks(GUIDE, "yaml")[0])

    def job(self, files, inputs, days_ago=0, pull_from=None, branch="main", rocm="7.1.1", token=WRITER):
        number, folder = next(self._numbers), Path(tempfile.mkdtemp(dir=Path.cwd()))
        for name, text in files(random.Random(number)).items():
            (folder / name).write_text(text)
            os.utime(folder / name, (rundir.now().timestamp() - days_ago * 86400,) * 2)
        variables = {
            key: value
            for key, value in os.environ.items()
            if key not in ("GITHUB_TOKEN", "STEPWATCH_WEBHOOK")
        }
        variables |= {
            "DAYS_AGO": str(days_ago),
            "GITHUB_ACTIONS": "true",
            "GITHUB_STEP_SUMMARY": str(folder / "summary.md"),
            "GITHUB_SERVER_URL": self.repository.site,
            "GITHUB_RUN_ID": str(number),
            "GITHUB_SHA": f"{number:040x}",
            "GITHUB_REF": "refs/pull/7/merge" if pull_from else f"refs/heads/{branch}",
            "GITHUB_REF_NAME": "7/merge" if pull_from else branch,
            "GITHUB_HEAD_REF": f"idea-{number}" if pull_from else "",
            "GITHUB_BASE_REF": "main" if pull_from else "",
            "RUNNER_NAME": "mi300x-1",
        }
        context = {"github.token": token, "github.event.pull_request.head.repo.full_name": pull_from or ""}
        inputs = {key: filled(value, {"matrix.rocm-version": rocm}) for key, value in inputs.items()}
        return run_action(folder, inputs, context, variables)

    def push(self, seconds, more=(), labels="", **about):
        def logs(chance):
            level = seconds * chance.gauss(1, 0.001)
            times = [40, *(level * chance.gauss(1, 0.001) for _ in range(19))]
            return {
                "logs_llama.log": "\n".join([*header(model_name="m", steps=20), *maxtext(times), ""]),
                **dict(more),
            }

        [steps] = (job["steps"] for job in self.workflow["jobs"].values())
        told = {"webhook": os.environ["STEPWATCH_WEBHOOK"], "issues": "true", "labels": labels}
        return self.job(logs, steps[-1]["with"] | told, **about)


@pytest.fixture
def team(server, tmp_path):
    with git_server.running(tmp_path / "served") as repository:
        yield Team(repository, server)


def test_the_guides_step_keeps_and_judges_the_good_logs_although_one_is_bad(team):
    ended = team.push(2.0, more={"logs_empty.log": ""}, pull_from="ml/training")
    assert ended.failed == {"Import": 2}, ended.output
    [run] = Workspace(team.repository.url(READER)).find([])
    assert (run.name, run.suspects["rocm"], run.suspects["hosts"]) == ("llama", "7.1.1", "mi300x-1")
    assert "llama" in team.github.comments[0]["body"]
    assert (ended.site / "index.html").exists()
    assert team.workflow["permissions"] == {"contents": "write", "pull-requests": "write"}


@pytest.mark.usefixtures("long_tests")
def test_a_job_of_a_matrix_fails_for_its_own_cases_alone(team):
    slower = nights([1.0] * 12 + [1.3] * 3, labels={"gpu": "MI355X"}, context=Context(branch="main"))
    late = rundir.now() - slower[-1].time
    Workspace(team.repository.url(WRITER)).save([replace(run, time=run.time + late) for run in slower])
    ended = team.push(2.0, labels="gpu=MI300X, air cooled\nte=2.4\n")
    assert (ended.failed, len(team.github.issues)) == ({}, 1), ended.output
    assert "air cooled" in ended.output.rpartition("median step time")[2]


@pytest.mark.usefixtures("long_tests")
def test_a_suite_is_run_with_changes_that_count_and_kept_in_its_own_store(team, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    suite = f'{SUITE}store: "{team.repository.url()}#perf"\n'.replace('"false"', "'printenv GITHUB_TOKEN'")
    inputs = {"set": "matrix.batch=2\nenv.A=b c\n", "suspects": "te=2.4"}
    ended = team.job(lambda _: {"suite.yaml": suite}, inputs)
    assert ended.failed == {"Run": 3}, ended.output  # the trainer finds no token
    runs = Workspace(f"{team.repository.url(READER)}#perf").find([])
    assert [(run.outcome, run.trial, run.suspects["te"]) for run in runs] == [
        ("ok", None, "2.4"),
        ("failed", None, "2.4"),
    ]


@pytest.mark.usefixtures("long_tests")
def test_a_month_of_pushes_with_a_pull_request_a_race_and_decisions_from_elsewhere(team, cli, monkeypatch):
    def passes(ended, is_green=True):
        assert ended.failed == ({} if is_green else {"Report and check": 1}), ended.output

    github, store = team.github, team.repository.url(WRITER)
    for day in range(30, 12, -2):
        passes(team.push(2.0, days_ago=day))

    passes(team.push(3.0, days_ago=12, pull_from="ml/training"), is_green=False)
    assert "regressed" in github.comments[0]["body"]
    writes = git_server.git(team.repository.repository, "rev-parse", "stepwatch")
    passes(team.push(3.0, days_ago=11.5, pull_from="stranger/training", token=READER), is_green=False)
    assert git_server.git(team.repository.repository, "rev-parse", "stepwatch") == writes
    passes(team.push(3.0, days_ago=11.2, branch="gh-readonly-queue/main/pr-7-ab12"), is_green=False)
    passes(team.push(2.0, days_ago=11))
    assert (github.messages, github.issues, len(github.comments)) == ([], [], 1)

    with ThreadPoolExecutor() as pool:
        for ended in pool.map(lambda day: team.push(3.0, days_ago=day, rocm="7.2.0"), (9, 8.99)):
            passes(ended, is_green=False)
    [post], [issue] = github.messages, github.issues
    assert "rocm: 7.1.1 → 7.2.0" in post["text"]

    with monkeypatch.context() as laptop:
        then = rundir.now() - timedelta(8)
        laptop.setattr(rundir, "now", lambda: then)
        laptop.delenv("GITHUB_REF")
        cli("incident", "llama", "--accept", "exact attention", "--store", store)
    for day in (7, 6, 5):
        passes(team.push(3.0, days_ago=day, rocm="7.2.0"))
    assert (issue["state"], len(github.messages)) == ("closed", 2)

    passes(team.push(4.0, days_ago=2, rocm="7.3.0"), is_green=False)
    github.close(github.issues[1], PERSON, "not_planned")
    passes(team.push(4.0, rocm="7.3.0"))
    assert [each["state"] for each in cli.json("incidents", "--all", "--store", store)["incidents"]] == [
        "accepted"
    ] * 2
    assert (len(Workspace(store).find([])), len(github.messages)) == (19, 4)
