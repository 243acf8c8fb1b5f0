"""`stepwatch bisect`, with real repositories and real runs."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.variants import one_by_one, varied
from stepwatch.suite.cases import CaseFilter, plan
from stepwatch.suite.load import load_suite
from tests.launching.helpers import wait_for
from tests.store.helpers import select
from tests.verdicts.trainer import git, launched, repository, suite


def files(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in Path(folder).rglob("*")
        if path.is_file()
    }


def history(cli, *arguments):
    """One real run, and twelve earlier nights that were just like it."""
    [run] = Workspace().load([cli.json("run", *arguments)["runs"][0]["id"]])
    Workspace().save(
        [replace(run, id=rundir.new_id(), time=run.time - timedelta(days=n)) for n in range(1, 13)]
    )


@pytest.mark.usefixtures("long_tests")
def test_a_slow_commit_among_16_is_found_across_an_interruption(cli):
    suite("$(cat ../speed)", "repo/bench")
    commits = repository("repo", [1] * 7 + ["crash"] + [1] * 3 + [1.1] * 5)
    Path("repo/speed").write_text("work in progress")
    git("repo", "add", "speed")
    before, words = files("repo"), ["bisect", "repo/bench", "--good", "HEAD~15"]

    command = [sys.executable, "-m", "stepwatch", *words]
    with subprocess.Popen(
        command, env=os.environ | {"STOP_AT": "10"}, stderr=subprocess.PIPE, text=True
    ) as first:
        try:
            wait_for(lambda: first.poll() is not None or Path("count.stopped").exists())
        finally:
            first.send_signal(signal.SIGINT)
        assert "carries on" in first.communicate()[1]
    assert first.returncode == 130

    found = cli.json(*words)["bisection"]
    assert (found["result"], found["candidates"]) == ("found", [f"{commits[11][:12]} change 11"])
    assert found["causes"] == [{"key": "commit", "before": commits[10], "after": commits[11], "link": None}]
    assert found["commits"] == [{"id": commits[11], "author": "t <t@example.com>", "subject": "change 11"}]
    assert found["step"]["change"] == pytest.approx(0.1, abs=0.01)
    assert [each["point"][13:] for each in found["skipped"]] == ["change 7"]
    assert launched() == len(found["runs"]) + 1
    assert files("repo") == before
    assert {run.trial for run in Workspace().load([])} == {"bisect"}
    assert "only trials" in cli("check", status=2).stderr
    assert not list(rundir.home().glob("experiments/*"))


@pytest.mark.usefixtures("long_tests")
def test_a_stored_regression_gives_the_ends_and_a_broken_build_leaves_a_range(cli):
    commits = repository("lib", [1, "broken", 1.3])
    build = {"command": "grep -v broken ${{ sources.lib }}/speed > ${{ build.output }}/speed"}
    suite("$(cat ${{ builds.lib }}/speed)", sources={"lib": {"git": "lib"}}, builds={"lib": build})
    history(cli, "--set", f"source.lib={commits[0]}")
    assert "open regression" in cli("bisect", status=2).stderr
    cli("run")
    shown = cli("bisect").stdout
    assert (
        f"could not be measured\n  {commits[1][:12]} change 1, by t <t@example.com>\n  {commits[2][:12]} change 2, by"
        in shown
    )
    assert "change 1: it does not build" in shown


@pytest.mark.usefixtures("long_tests")
def test_the_incident_names_the_culprit_everywhere_and_it_is_posted_once(cli, monkeypatch):
    posted = []
    monkeypatch.setenv("STEPWATCH_WEBHOOK", "https://chat.invalid/hook")
    monkeypatch.setattr(
        "stepwatch.services.web.send", lambda method, address, body: posted.append(body["text"])
    )
    commits = repository("lib", [1, 1, 1.3, 1.3])
    suite("$(cat ${{ sources.lib }}/speed)", sources={"lib": {"git": "lib"}})
    history(cli, "--set", f"source.lib={commits[0]}")
    cli("run")
    cli("report", "--notify")
    for ends in ([], ["--over", "source.lib", "--good", commits[1], "--bad", commits[2]]):
        assert "now names this as its cause" in cli("bisect", *ends).stdout
        cli("report", "--notify")
    [incident] = cli.json("incidents")["incidents"]
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert [commit["id"] for commit in incident["culprit"]["commits"]] == [commits[2]]
    assert [event["event"] for event in incident["events"]] == ["opened", "explained"]
    for suspects in (incident["suspects"], verdict["suspects"]):
        assert [(each["before"], each["after"]) for each in suspects] == [(commits[1], commits[2])]
    assert len(posted) == 2 and "explained" in posted[1] and commits[2][:12] in posted[1]
    [row] = select(str(rundir.home() / "store.db"), "SELECT suspects FROM stepwatch_view_incidents")
    assert row["suspects"].endswith(commits[2])


@pytest.mark.usefixtures("long_tests")
def test_of_several_suspects_a_commit_is_searched_further(cli):
    suite("$(cat speed) ${{ settings.size }}", "repo", benchmark={"settings": {"size": 1}})
    commits = repository("repo", [1, 1, 1.3, 1.3])
    git("repo", "checkout", "-q", commits[0])
    history(cli, "repo")
    git("repo", "checkout", "-q", "main")
    cli("run", "repo", "--set", "size=2", "--record")
    assert cli.json("bisect", "repo")["bisection"]["causes"][0]["after"] == commits[2]


@pytest.mark.usefixtures("long_tests")
def test_flags_that_do_harm_only_together_are_both_named(cli):
    suite("""$(case "$XLA_FLAGS" in *--old*) echo 1;; *--b=2*) echo 1.2;; *) echo 1;; esac)""",
          benchmark={"env": {"XLA_FLAGS": "--old --b=1"}})  # fmt: skip
    found = cli.json("bisect", "--change", "env.XLA_FLAGS=--b=2 --c")["bisection"]
    assert [(cause["key"], cause["after"]) for cause in found["causes"]] == [
        ("xla.old", None),
        ("xla.b", "2"),
    ]


def test_a_list_is_searched_for_a_failure_and_its_ends_are_verified(cli):
    suite("${{ matrix.speed }}", benchmark={"matrix": {"speed": [1, 2]}})
    words = ("bisect", "--over", "speed", "--values")
    assert "--figure outcome" in cli(*words, "1,crash", status=3).stderr
    found = cli.json(*words, "1\r\ncrash\r\n", "--figure", "outcome")["bisection"]
    assert (found["result"], found["candidates"]) == ("found", ["speed=crash"])
    found = cli.json(*words, "1, 2, 1.0", "--min-change", "5%")["bisection"]
    assert (found["result"], found["causes"]) == ("no-difference", [])
    found = cli.json(*words, "1,2", "--budget", "0.001")["bisection"]
    assert (found["result"], found["warnings"][0]["code"]) == ("inconclusive", "budget")


def test_variants_reach_the_image_and_single_flags():
    env = {"XLA_FLAGS": "--a=${{ matrix.x }} --b", "LIBTPU_INIT_ARGS": "--c=1"}
    suite(1, benchmark={"env": env, "matrix": {"x": [1]}}, targets={"t": {"container": {"image": "old"}}})
    [case] = plan(load_suite(), CaseFilter())
    other = varied(case, CaseFilter(), {"image": "new", "xla.a": None, "xla.c": "2"})
    assert other.target.container.image == "new"
    assert [other.benchmark.env[name] for name in env] == ["--b", "--c=2"]
    assert one_by_one(other, {"env.XLA_FLAGS": "--b=true --d=4"}) == {"xla.d": "4"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--good nope", "no commit 'nope'"),
        ("--good HEAD", "same commit"),
        ("--good HEAD --bad HEAD~1", "is older"),
        ("--bad HEAD", "Give --good"),
        ("--good a --values 1,2", "one thing"),
        ("--values 1,2", "needs --over"),
        ("--over env.A --values 1", "two or more"),
        ("--over typo --values 1,2", "no selected benchmark uses it"),
        ("--over image --values a,b", "no container"),
        ("--over source.lib --good HEAD~1", "does not use"),
        ("--over env.A --good 1", "are commits"),
        ("--good HEAD~1 --figure step_tme", "Did you mean 'step_time'"),
        ("--good HEAD~1 --detach", "needs a scheduler"),
        ("--resume", "nothing to resume"),
    ],
)
def test_a_bad_question_is_refused_before_anything_runs(cli, words, message):
    suite(1, "repo", sources={"lib": {"git": "."}})
    repository("repo", [1, 2])
    assert message in cli("bisect", "repo", *words.split(), status=2).stderr
    assert not Path("count").exists()
