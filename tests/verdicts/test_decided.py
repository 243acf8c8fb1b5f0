"""A decision holds for what it was made of, and for nothing else."""

from stepwatch.model.run import Context
from tests.launching.helpers import write_suite
from tests.verdicts.nights import nights, run_with, store


def states(cli):
    return [(each["state"], each["owner"]) for each in cli.json("incidents", "--all")["incidents"]]


def test_a_decision_outlives_the_runs_that_raised_it_and_that_it_was_made_at(cli):
    runs = store(nights([1] * 10 + [1.3] * 5))
    cli("incident", "llama", "--accept", "larger vocabulary", "--owner", "ml-perf")
    for run in (runs[10], runs[-1]):
        cli("invalidate", run.id, "--reason", "disturbed")
    assert states(cli) == [("accepted", "ml-perf")]


def test_an_acceptance_of_runs_that_were_all_set_aside_covers_no_later_regression(cli):
    store(nights([1] * 10 + [1.3] * 2))
    cli("check", "--accept", "larger vocabulary")
    cli("invalidate", "since=2026-01-11", "--reason", "a bad node after all")
    store(nights([1.5] * 2, first=12))
    assert states(cli) == [("withdrawn", None), ("open", None)]


def test_a_decision_holds_when_an_older_history_shows_its_regression_sooner(cli):
    store(nights([1] * 2 + [1.1] * 10, 0.003, first=15))
    cli("incident", "llama", "--accept", "larger vocabulary", "--owner", "ml-perf")
    store(nights([1] * 15, 0.003))
    assert states(cli) == [("accepted", "ml-perf")]


def test_an_acceptance_that_was_taken_back_is_no_reason(cli):
    store(nights([1] * 10 + [1.3] * 8))
    cli("check", "--accept", "the first")
    store(nights([1.7] * 3, first=18))
    [second] = cli.json("incidents")["incidents"]
    cli("incident", second["id"], "--accept", "the second")
    assert "accepted: the second" in cli("check").stdout
    cli("incident", second["id"], "--reopen")
    assert "accepted" not in cli("check", status=1).stdout


def test_a_pull_request_stays_accepted_when_its_base_is_accepted_later(cli):
    main, own = Context(branch="main"), "branch=topic,base_branch=main"
    store(nights([1] * 15, context=main))
    store([run_with(2, 14.5, context=Context(branch="topic", base_branch="main", commit="c1"))])
    cli("check", own, "--accept", "on purpose")
    store(nights([1.3] * 3, first=15, context=main))
    cli("check", "branch=main", "--accept", "larger vocabulary")
    cli("check", own)


def test_a_limit_is_not_said_to_be_accepted(cli):
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"limits": ["step_time <= 1.1"]})
    store(nights([1] * 10 + [1.3] * 2))
    assert "accepted: llama (speed)" in cli("check", "--accept", "larger vocabulary", status=1).stderr


def test_the_last_date_there_is_can_be_judged(cli):
    store(nights([1] * 10))
    cli("check", "until=9999-12-31")
