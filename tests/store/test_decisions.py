"""Decisions: each can be undone and made for many at once, and none is lost."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Barrier

import pytest

import stepwatch
from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store.decisions import read_decisions
from tests.launching.helpers import write_suite
from tests.store.helpers import reader_url, run_writer, select
from tests.verdicts.nights import nights, run_with, store


def two_incidents(url=None):
    """llama_a is slower since one night, and llama_b since another. gemma is well."""
    levels = {"llama_a": [1] * 12 + [1.3] * 6, "llama_b": [1] * 15 + [1.2] * 3, "gemma": [1] * 18}
    runs = [run for name, each in levels.items() for run in nights(each, 0.002, name=name)]
    return store(runs, url)


def shown(cli, key, *more):
    return [each[key] for each in cli.json("incidents", "--all", *more)["incidents"]]


@pytest.mark.parametrize(("option", "state"), [("--accept", "accepted"), ("--invalid", "invalid")])
def test_incidents_are_closed_and_reopened_together(cli, monkeypatch, option, state):
    two_incidents()
    ids = shown(cli, "id")
    monkeypatch.setenv("GITHUB_RUN_ID", "1")
    monkeypatch.setenv("GITHUB_ACTOR", "ml-perf")
    closed = cli.json("incident", "llama*", option, "meant")["incidents"]
    assert [
        (each["state"], each["decisions"][0]["who"], each["decisions"][0]["text"]) for each in closed
    ] == [(state, "ml-perf", "meant")] * 2
    store(
        [run_with(1.3, 18, name="llama_a"), run_with(1.2, 18, name="llama_b"), run_with(1, 18, name="gemma")]
    )
    cli("check")
    cli("incident", ids[0][:4], "--reopen")
    assert shown(cli, "state") == ["open", state]
    cli("incident", "*", "--reopen")
    assert (shown(cli, "id"), shown(cli, "state")) == (ids, ["open", "open"])
    cli("check", status=1)


def test_an_owner_a_ticket_and_a_note_are_each_taken_back(cli):
    two_incidents()
    write_suite(
        *({"name": name, "command": "x"} for name in ("llama_a", "llama_b", "gemma")),
        name="nightly",
        owner="all",
    )
    ids = shown(cli, "id")
    cli(
        "incident", *ids, "--owner", "kernels", "--ticket", "https://tracker.example.com/1", "--note", "first"
    )
    cli("incident", ids[0], "--note", "second")
    assert (shown(cli, "owner"), shown(cli, "ticket")) == (
        ["kernels"] * 2,
        ["https://tracker.example.com/1"] * 2,
    )
    cli("incident", "llama*", "--owner", "", "--ticket", "", "--note", "")
    assert (shown(cli, "owner"), shown(cli, "ticket")) == (["all"] * 2, [None] * 2)
    assert [[note["text"] for note in notes] for notes in shown(cli, "notes")] == [["first"], []]


def test_runs_are_set_aside_and_cases_muted_and_both_are_undone(cli, monkeypatch):
    two_incidents()
    ids = shown(cli, "id")
    assert len(stepwatch.invalidate("llama*", "since=2026-01-13", reason="disturbed")) == 12
    assert (shown(cli, "state"), len(Workspace().find())) == (["withdrawn"] * 2, 54)
    assert len(stepwatch.invalidate("*", undo=True)) == 12
    assert shown(cli, "id") == ids
    assert sorted(stepwatch.mute("llama*", until="14d", reason="flaky")) == ["llama_a", "llama_b"]
    cli("check")
    assert stepwatch.mute("llama_a", undo=True) == ["llama_a"]
    cli("check", "llama_a", status=1)
    cli("check", "llama_b")
    later = rundir.now() + timedelta(days=15)
    monkeypatch.setattr(rundir, "now", lambda: later)
    cli("check", "llama_b", status=1)


@pytest.mark.parametrize("selection", ["llama_a latest", "llama_a since=2026-01-13 until=2026-01-13"])
def test_an_acceptance_outlasts_a_run_of_its_incident_that_is_set_aside(cli, selection):
    two_incidents()
    cli("incident", "llama_a", "--accept", "meant")
    cli("invalidate", *selection.split(), "--reason", "disturbed")
    cli("check", "llama_a")


def test_an_acceptance_outlasts_the_correction_of_the_newest_row(cli):
    rows = [f"2026-01-{day:02},a,{(1.3 if day > 12 else 1) + day % 3 / 500}" for day in range(1, 14)]
    for last, status in (("1.31", 1), ("1.3", 0)):
        (rundir.home().parent / "t.csv").write_text(
            "\n".join(["date,name,value", *rows[:-1], f"2026-01-13,a,{last}"])
        )
        cli("import", "t.csv")
        cli("check", status=status)
        cli("check", "--accept", "meant")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("incident zzzz", "No incident has the id"),
        ("incident gemma --note x", "has no open incident"),
        ("incident llama_a --reopen", "has no accepted or invalid"),
        ("incident llama_a --accept x --invalid y", "one of the three"),
        ("incident llama_a --accept=", "needs a reason"),
        ("invalidate llama_a", "needs a reason"),
        ("invalidate , --reason x", "selects everything"),
        ("mute llama_a --until 2020-01-01 --reason x", "has passed"),
        ("mute llama_a --until soon --reason x", "needs a date"),
    ],
)
def test_a_mistake_records_nothing(cli, line, message):
    store([*nights([1] * 12 + [1.3] * 2, 0.002, name="llama_a"), run_with(1, 13, name="gemma")])
    assert message in cli(*line.split(), status=2).stderr
    assert not rundir.decisions_folder().exists()


def test_they_are_kept_by_a_rebuilt_store_a_copy_and_an_artifact(cli, monkeypatch):
    Workspace().save(two_incidents())
    cli("incident", "llama_a", "--accept", "meant", "--owner", "kernels")
    cli("mute", "llama_b", "--until", "14d", "--reason", "flaky")
    cli("invalidate", "gemma,latest", "--reason", "disturbed")

    def decided(*more):
        valid = cli("export", "csv", "--columns", "id,valid", *more).stdout
        return cli.json("incidents", "--all", *more), valid

    before = decided()
    assert before[1].count(",0\n") == 1
    (rundir.home() / "store.db").unlink()
    cli("store", "sync")
    assert decided() == before
    cli("store", "copy", "copy.db")
    shutil.make_archive("artifact", "zip", rundir.home() / "runs")
    monkeypatch.setenv("STEPWATCH_HOME", "second")
    assert decided("--store", "copy.db") == before
    cli("import", "artifact.zip")
    assert decided() == before
    monkeypatch.setenv("STEPWATCH_HOME", "third")
    cli("incident", "llama_a", "--reopen", "--store", "copy.db")
    monkeypatch.setenv("STEPWATCH_HOME", "second")
    cli("import", "third")  # a home that has nothing but a decision
    assert shown(cli, "state") == ["open", "open"]


@pytest.mark.usefixtures("long_tests")
def test_people_who_decide_at_once_lose_nothing(url):
    two_incidents(url)
    first, second = (each.id for each in stepwatch.incidents(store=url))
    work = [
        lambda: stepwatch.decide(first, accept="meant", store=url),
        lambda: stepwatch.decide(first, second, accept="known", note="one", store=url),
        lambda: stepwatch.decide(second, owner="kernels", note="two", store=url),
        lambda: stepwatch.invalidate("gemma,latest", reason="disturbed", store=url),
    ]
    start = Barrier(len(work))
    with ThreadPoolExecutor(len(work)) as pool:
        list(pool.map(lambda each: (start.wait(), each()), work))
    shutil.rmtree(rundir.decisions_folder())
    said = [
        sorted(each.text for each in found.decisions) for found in stepwatch.incidents(closed=True, store=url)
    ]
    assert said == [["known", "meant", "one"], ["kernels", "known", "one", "two"]]
    assert len(select(url, "SELECT id FROM stepwatch_view_runs WHERE valid = 0")) == 1


def test_a_kill_in_a_decision_leaves_the_store_without_it_and_the_home_with_it(cli, url):
    two_incidents(url)
    killed = run_writer(
        "die-after", url, "INSERT INTO stepwatch_decision_facts", "incident", "llama*", "--accept", "meant"
    )
    assert killed.returncode == -signal.SIGKILL
    with Workspace(url).open_store() as opened:
        assert read_decisions(opened) == []
    cli("check", "--store", url)
    cli("store", "sync", "--store", url)
    shutil.rmtree(rundir.home())
    assert shown(cli, "state", "--store", url) == ["accepted"] * 2


@pytest.mark.parametrize("any_server", ["postgres"], indirect=True)
def test_a_decision_that_the_store_refuses_is_delivered_later(cli, sql_url, any_server):
    two_incidents(sql_url)
    refused = cli(
        "incident", "llama*", "--accept", "meant", "--store", reader_url(sql_url, any_server), status=4
    )
    assert "stepwatch store sync" in refused.stderr
    cli("store", "sync", "--store", sql_url)
    shutil.rmtree(rundir.home())
    cli("check", "--store", sql_url)
