"""An incident is a record: what was told stays told, and a decision covers what its author saw."""

import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from stepwatch import rundir
from stepwatch.flows.judge.record import record_all
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context
from stepwatch.model.steps import Steps
from tests.builders import FIRST_NIGHT
from tests.launching.helpers import write_suite
from tests.reading.logs import write
from tests.store.helpers import select
from tests.verdicts.nights import nights, run_with, store


@pytest.fixture
def posts(cli, monkeypatch):
    """Store some runs, and return the first line of each message that `report --notify` then posts."""
    messages = []
    monkeypatch.setenv("STEPWATCH_WEBHOOK", "https://chat.invalid/hook")
    monkeypatch.setattr("stepwatch.flows.publish.notify._SECONDS_A_POST", 0)
    monkeypatch.setattr(
        "stepwatch.services.web.send", lambda method, address, body: messages.append(body["text"])
    )

    def posts(runs=(), *options):
        store(runs)
        messages.clear()
        cli("report", "--notify", *options)
        return [text.splitlines()[0].removeprefix("stepwatch: ") for text in messages]

    return posts


def incidents(cli, *words):
    return cli.json("incidents", "--all", *words)["incidents"]


def states(cli, *words):
    return [each["state"] for each in incidents(cli, *words)]


def failing(cli, *words):
    return sorted(
        each["name"] for each in cli.json("check", *words, status=None)["verdicts"] if each["failed"]
    )


def with_loss(night, steps, factor):
    loss = factor * (9 - np.arange(steps) / 20) * np.random.default_rng(night).normal(1, 0.001, steps)
    made = run_with(1 + night % 3 / 1000, night, metrics={"final_loss": float(loss[-1])})
    summary = replace(made.summary, count=steps, last=steps - 1)
    return replace(made, summary=summary, steps=Steps.of(range(steps), [1.0] * steps, loss=loss))


@pytest.mark.parametrize("wrong_nights", [2, 4])
def test_a_length_that_began_with_a_wrong_loss_does_not_fail_for_the_fix(cli, posts, wrong_nights):
    fixed = 15 + wrong_nights
    posts(with_loss(night, 40, 1.3 if night >= 12 else 1) for night in range(15))
    for night in range(15, fixed + 5):
        posts([with_loss(night, 80, 1.3 if night < fixed else 1)])
    assert [each["state"] for each in cli.json("incidents", "--all")["incidents"]] == ["fixed"]
    cli("check")
    store([with_loss(fixed + 5, 80, 1.3)])
    cli("check", status=1)


def test_a_wrong_loss_stays_open_when_the_next_run_is_longer(cli, posts):
    assert posts(with_loss(night, 40, 1.3 if night >= 12 else 1) for night in range(15)) == [
        "llama has another loss curve"
    ]
    [before] = incidents(cli)
    assert posts([with_loss(15, 50, 1.3)]) == []
    assert [(each["id"], each["state"]) for each in incidents(cli)] == [(before["id"], "open")]
    cli("check", status=1)


def test_accepting_one_case_leaves_the_next_job_of_that_night_failing(cli):
    store([*nights([1] * 12 + [1.25], name="c0"), *nights([1] * 12, name="c1")])
    cli("check", "c0", "--accept", "meant")
    store([run_with(1.6, 12.01, name="c1")])
    assert failing(cli) == ["c1"]


def test_an_upgrade_on_the_night_after_an_acceptance_is_open(cli):
    store(nights([1] * 20 + [1.03] * 2, 0.002, suspects={"jax": "1"}))
    cli("check", "--accept", "meant")
    store(nights([1.061] * 2, 0.002, 22, suspects={"jax": "2"}))
    assert states(cli) == ["accepted", "open"]


def test_a_weekly_case_that_joins_an_accepted_incident_is_posted(cli, posts):
    old, new = ({"suspects": {"jax": version}} for version in "12")
    store(
        [
            *nights([1] * 50, **old),
            *(run_with(1 + n % 3 / 500, n, name="weekly", **old) for n in range(0, 50, 7)),
        ]
    )
    assert len(posts(nights([1.25] * 3, first=50, **new))) == 1
    cli("check", "--accept", "meant")
    assert len(posts()) == 1
    [text] = posts([*nights([1.25] * 4, first=53, **new), run_with(1.6, 56, name="weekly", **new)])
    assert "weekly is" in text and failing(cli) == ["weekly"]


@pytest.mark.parametrize("mishap", ["late run", "back-fill", "correction", "flag"])
def test_what_moves_an_incidents_first_run_posts_nothing(cli, posts, mishap):
    def table(skipped=(), first=10, worst=1.04):
        values = {day: (1 if day < 22 else 1.04) + day % 3 / 1000 for day in range(first, 27)} | {23: worst}
        rows = (f"2026-01-{day:02},llama,{value}" for day, value in values.items() if day not in skipped)
        return write("nights.csv", ["date,name,value", *rows])

    late = [22] if mishap == "late run" else []
    cli("import", table(late))
    assert len(posts()) == 1
    [before] = incidents(cli)
    if mishap == "flag":
        assert posts((), "--min-change", "5%") == []
    else:
        cli(
            "import",
            table(first=1 if mishap == "back-fill" else 10, worst=1.042 if mishap == "correction" else 1.04),
        )
    assert posts() == []
    assert [(each["id"], each["state"]) for each in incidents(cli)] == [(before["id"], "open")]


def test_a_limit_that_is_raised_closes_its_incident_for_that_reason(cli, posts):
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"limits": ["step_time <= 0.9"]})
    assert posts(nights([1] * 5)) == ["llama breaks a limit"]
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"limits": ["step_time <= 2"]})
    assert posts() == ["closed: llama breaks a limit"]
    [incident] = incidents(cli)
    assert incident["events"][-1]["reason"] == "llama: the limit was changed in the suite"


def test_an_id_outlives_the_runs_that_raised_it(cli, posts):
    runs = nights([1] * 10 + [1.3] * 5)
    posts(runs)
    [before] = incidents(cli)
    cli("invalidate", runs[10].id, runs[11].id, "--reason", "disturbed")
    assert ([(each["id"], each["state"]) for each in incidents(cli)], posts()) == (
        [(before["id"], "open")],
        [],
    )


def test_a_case_whose_nights_were_set_aside_has_not_stopped_reporting(cli):
    store([*nights([1] * 16), *nights([1] * 16, name="gemma")])
    cli("invalidate", "llama,latest=4", "--reason", "disturbed")
    assert (failing(cli), states(cli)) == ([], [])
    assert "as of 2026-01-12, with 4 later runs set aside" in cli("check").stdout


def test_an_incident_is_not_reopened_before_it_was_withdrawn(cli):
    store(nights([1] * 12 + [1.3] * 3))
    cli("check", status=1)
    cli("invalidate", "llama,latest=3", "--reason", "disturbed")
    cli("invalidate", "llama", "--undo")
    [incident] = incidents(cli)
    events = sorted(incident["events"], key=lambda event: event["time"])
    assert [event["event"] for event in events] == ["opened", "withdrawn", "reopened"]


def test_a_regression_that_only_main_has_fixed_is_open_on_the_release(cli, posts):
    main, release = ({"context": Context(branch=name)} for name in ("main", "release"))
    posts([*nights([1] * 12 + [1.3] * 4, **main), *nights([1.3] * 2, first=14, **release)])
    posts([*nights([1] * 4, first=16, **main), *nights([1.3] * 4, first=16, **release)])
    for night in (20, 21):
        assert posts([run_with(1, night, **main), run_with(1.3, night, **release)]) == []
        assert [(each["branch"], each["state"]) for each in incidents(cli)] == [
            ("main", "fixed"),
            ("release", "open"),
        ]
    assert (failing(cli, "branch=main"), failing(cli, "branch=release")) == ([], ["llama"])


def test_what_is_older_than_the_runs_that_are_read_stays_as_it_was_told(cli, posts, monkeypatch):
    def live(levels, first):
        monkeypatch.setattr(rundir, "now", lambda: FIRST_NIGHT + timedelta(days=first + len(levels)))
        store(nights(levels, 0.002, first))
        assert not record_all(Workspace())
        return posts()

    live([1] * 12 + [1.4], 0)
    cli("invalidate", "latest", "--reason", "disturbed")
    live([1] * 10 + [1.2] * 8 + [1.5] * 8, 13)
    cli("check", "--accept", "known")
    live([1.5] * 150, 39)
    assert live([1.5], 189) == []
    assert states(cli) == ["withdrawn", "accepted", "accepted"]
    assert live([1.2] * 9 + [1.24] * 4, 190)[0].startswith("closed: llama was 2")
    assert states(cli) == ["withdrawn", "accepted", "fixed", "open"]


@pytest.mark.parametrize("bad", [{"seconds": 1.3}, {"outcome": "failed"}])
def test_a_good_run_and_a_bad_one_of_the_same_time_make_one_incident(cli, posts, bad):
    *good, last = nights([1] * 13, 0.002)
    same_day = [replace(last, id="0" * len(last.id)), run_with(night=12, **bad)]
    assert len(posts([*good, *same_day, *(run_with(night=night, **bad) for night in (13, 14))])) == 1
    assert (posts(), posts(), states(cli)) == ([], [], ["open"])


def test_two_failures_of_one_date_are_told_apart(cli, posts):
    outcomes = ["failed", "ok", "failed"]
    posts(
        [
            *nights([1] * 12, 0.002),
            *(replace(run_with(night=12, outcome=each), id=f"{n}abc") for n, each in enumerate(outcomes)),
        ]
    )
    cli("check", "--accept", "known")
    cli("check")
    assert (sorted(states(cli)), len(posts()), posts()) == (["accepted", "fixed"], 1, [])


def test_a_release_that_lay_idle_for_months_keeps_its_one_incident(cli, monkeypatch):
    main, release = ({"context": Context(branch=name)} for name in ("main", "release"))
    monkeypatch.setattr(rundir, "now", lambda: FIRST_NIGHT + timedelta(days=180))
    store([*nights([1] * 180, 0.002, **main), *nights([1.2] * 8, 0.002, 15, **release)])
    assert not record_all(Workspace())
    [before] = incidents(cli)
    store(nights([1.2], 0.002, 179, **release))
    assert not record_all(Workspace())
    assert failing(cli, "branch=release") == ["llama"]
    assert [(each["id"], each["state"]) for each in incidents(cli)] == [(before["id"], "open")]


@pytest.mark.parametrize("change", ["a new limit", "old runs count again"])
def test_a_long_history_is_judged_anew_when_what_it_rests_on_changes(cli, monkeypatch, change):
    monkeypatch.setattr(rundir, "now", lambda: FIRST_NIGHT + timedelta(days=180))
    store(nights([1] * 12, 0.002))
    cli("invalidate", "llama", "--reason", "doubted")
    store(nights([1.2] * 168, 0.002, 12))
    assert not record_all(Workspace()) and not failing(cli)
    if change == "a new limit":
        write(
            "suite.yaml",
            [
                "name: nightly",
                "checks: {limits: [step_time <= 1]}",
                "benchmarks: [{name: llama, command: x}]",
            ],
        )
    else:
        cli("invalidate", "llama", "--undo")
    assert failing(cli) == ["llama"]


@pytest.mark.parametrize("command", [("invalidate", "--reason", "old"), ("store", "remove", "--yes")])
def test_an_incident_outlives_the_runs_before_it(cli, posts, command):
    assert len(posts(nights([1] * 12 + [1.2] * 8 + [1.5] * 8, 0.002))) == 2
    cli(*command, "until=2026-01-12")
    assert (posts(), states(cli)) == ([], ["open", "open"])


def test_a_larger_change_of_interest_passes_what_is_on_record(cli, posts):
    posts(nights([1] * 12 + [1.2] * 4, 0.002))
    cli("check", "--min-change", "30%")
    cli("check", status=1)


def test_two_suites_that_notice_one_slow_host_both_show_it(cli):
    rng = np.random.default_rng(0)
    store(
        run_with(
            rng.normal(1.08 if (night + case) % 3 == 0 and night >= 20 else 1, 0.002),
            night + case / 100,
            name=f"case{case}",
            suite=suite,
            suspects={"hosts": f"node{(night + case) % 3}"},
        )
        for suite in "ab"
        for night in range(28)
        for case in range(6)
    )
    cli("store", "sync")
    machines = [(each["suite"], each["host"]) for each in incidents(cli) if each["kind"] == "machine"]
    assert sorted(machines) == [("a", "node0"), ("b", "node0")]


def test_an_accepted_regression_is_seen_to_be_fixed_and_a_note_is_taken_back(cli, posts):
    posts(nights([1] * 10 + [1.3] * 3))
    cli("incident", "llama", "--note", "a guess about someone", "--accept", "for now")
    [incident] = incidents(cli)
    cli("incident", incident["id"], "--note", "")
    posts()
    assert len(posts(nights([1] * 3, first=13))) == 1
    assert states(cli) == ["fixed"] and "a guess" not in cli("incidents", "--all", "--json").stdout


@pytest.mark.parametrize("how", ["sync", "repair", "copy", "import"])
def test_the_record_travels_and_nothing_is_posted_again(cli, posts, monkeypatch, how):
    """The run that raised it is set aside, so that a store without its events would give it another id."""
    runs = nights([1] * 10 + [1.3] * 5)
    Workspace().save(runs)
    assert len(posts()) == 1
    cli("invalidate", runs[10].id, "--reason", "disturbed")
    before, file = incidents(cli), rundir.home() / "store.db"
    if how == "sync":
        file.unlink()
    elif how == "repair":
        shutil.rmtree(rundir.events_folder())
    elif how == "copy":
        cli("store", "copy", file := Path("new.db").absolute())
        monkeypatch.setenv("STEPWATCH_STORE", str(file))
    else:
        home, file = rundir.home(), Path("new/store.db").absolute()
        monkeypatch.setenv("STEPWATCH_HOME", "new")
    cli(*(("import", home) if how == "import" else ("store", "repair" if how == "repair" else "sync")))
    assert (incidents(cli), posts()) == (before, [])
    assert select(str(file), "SELECT id FROM stepwatch_view_incidents") == [{"id": before[0]["id"]}]


def test_a_runners_own_short_record_adds_no_incident_to_the_teams(cli, monkeypatch):
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"limits": ["step_time <= 0.9"]})
    for night in range(3):
        monkeypatch.setenv("STEPWATCH_HOME", f"runner{night}")
        Workspace().save([run_with(1, night)])
        cli("check", status=1)
        monkeypatch.setenv("STEPWATCH_HOME", "team")
        cli("import", f"runner{night}/runs")
    assert states(cli) == ["open"]


def test_a_damaged_file_of_events_is_named(cli, posts):
    posts(nights([1] * 10 + [1.3] * 2))
    [path] = rundir.events_folder().iterdir()
    path.write_text('{"events": [{"about": 7}]}')
    assert f"{path.name}: a damaged incident" in cli("store", "sync", status=2).stderr


def test_a_decision_that_arrives_late_closes_what_has_been_measured_anew(cli, monkeypatch):
    runs = store(nights([1] * 10 + [1.3], 0.001))
    cli("check", status=1)
    shutil.copytree(rundir.home(), "laptop")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STEPWATCH_HOME", "laptop")
        elsewhere.setattr(rundir, "now", lambda: runs[-1].time)
        cli("check", "--accept", "meant")
    store(nights([1.25] * 4, 0.001, 11))
    shutil.copytree("laptop/runs/decisions", rundir.decisions_folder())
    assert states(cli) == ["accepted"]
