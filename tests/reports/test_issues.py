"""One GitHub issue for each incident, against a server that pages, limits and fails."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from stepwatch import rundir
from stepwatch.flows.judge.record import recorded
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.issues import keep_issues
from tests.reports.fleet import nasty, slowed
from tests.reports.server import BOT, Fault
from tests.verdicts.nights import nights, store

PERSON = {"login": "reader", "type": "User"}


def states(server, cli):
    """After a report. A second one changes nothing."""
    cli("report", "--issues")
    assert "updated 0 issues" in cli("report", "--issues").stderr
    return [(issue["state"], issue["state_reason"]) for issue in server.issues]


def test_an_issue_follows_its_incident(server, cli):
    slowed()
    assert states(server, cli) == [("open", None)]
    [issue], [incident] = server.issues, cli.json("incidents")["incidents"]
    assert (incident["ticket"], issue["title"][:19]) == (issue["html_url"], "stepwatch: llama is")
    cli("incident", "llama", "--owner", "kernels", "--note", "bisecting")
    server.close(issue, PERSON, "completed")
    assert states(server, cli) == [("open", "reopened")]
    assert all(text in issue["body"] for text in ("kernels", "bisecting", "jax"))
    for decision, undo in (
        ("incident llama --accept meant", "incident llama --reopen"),
        ("invalidate llama,latest=3 --reason disturbed", "invalidate llama --undo"),
    ):
        cli(*decision.split())
        assert states(server, cli) == [("closed", "not_planned")]
        cli(*undo.split())
        assert states(server, cli) == [("open", "reopened")]
    store(nights([1.0] * 3, first=15))
    assert states(server, cli) == [("closed", "completed")]


def test_a_new_store_finds_its_issue_behind_pages_of_others(server, cli):
    slowed()
    cli("store", "copy", "earlier.db")
    cli("report", "--issues")
    ours = server.issues[0]
    server.add_issue("a copy", ours["body"], PERSON, ["stepwatch"])
    server.add_issue("a fix", ours["body"], BOT, ["stepwatch"], pull_request={})
    for n in range(120):
        server.add_issue(f"other {n}", None, PERSON, ["stepwatch"])
    cli("incident", "llama", "--accept", "meant", "--store", "earlier.db")
    cli("report", "--issues", "--store", "earlier.db")
    assert [issue["state"] for issue in server.issues] == ["closed", *["open"] * 122]


def test_an_issue_without_its_label_is_still_kept_and_a_deleted_one_stays_so(server, cli):
    slowed()
    server.may_label = False
    cli("report", "--issues")
    cli("incident", "llama", "--accept", "meant")
    assert states(server, cli) == [("closed", "not_planned")]
    server.issues[0]["deleted"] = True
    cli("incident", "llama", "--reopen")
    assert len(states(server, cli)) == 1


def test_a_muted_case_gets_none_and_a_ticket_that_is_set_stays(server, cli):
    slowed()
    cli("incident", "llama", "--ticket", "https://tracker.example.com/1")
    cli("mute", "llama", "--until", "1d", "--reason", "flaky")
    assert not states(server, cli)
    cli("mute", "llama", "--undo")
    assert states(server, cli)
    assert cli.json("incidents")["incidents"][0]["ticket"] == "https://tracker.example.com/1"


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        (Fault(0, acts=True, method="POST"), 0),
        (Fault(502, acts=True, method="POST"), 0),
        (Fault(403, {"message": "You have exceeded a secondary rate limit."}, method="POST"), 0),
        (Fault(403, {"message": "Resource not accessible by integration"}, method="POST"), 4),
        (Fault(410, {"message": "Issues are disabled for this repo"}, method="POST"), 4),
    ],
)
def test_whatever_fails_there_is_one_issue_in_the_end(server, cli, fault, status):
    slowed()
    server.faults = [fault]
    assert server.token not in cli("report", "--issues", status=status).output
    assert states(server, cli) == [("open", None)]


def test_of_several_jobs_at_once_one_opens_it(server):
    slowed()
    recorded(Workspace())
    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(keep_issues, [Workspace()] * 4)) == len(server.issues) == 1


def test_the_claim_of_a_job_that_was_killed_runs_out(server, cli, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    slowed()
    with monkeypatch.context() as patch:
        patch.setattr("stepwatch.services.github_issues.Issues.create", killed)
        cli("report", "--issues", status=130)
    assert not states(server, cli)
    later = rundir.now() + timedelta(hours=1)
    monkeypatch.setattr(rundir, "now", lambda: later)
    assert states(server, cli) == [("open", None)]


def test_users_text_mentions_nobody_in_a_title(server, cli):
    nasty()
    assert states(server, cli)
    assert not any("@octocat" in issue["title"] for issue in server.issues)


def the_incident(cli):
    return cli.json("incidents", "--all")["incidents"][0]


def test_closing_an_issue_as_not_planned_accepts_its_incident_once(server, cli):
    slowed()
    cli("report", "--issues")
    [issue] = server.issues
    for user, reason in ((BOT, "not_planned"), (PERSON, "duplicate")):
        server.close(issue, user, reason)
        assert states(server, cli) == [("open", "reopened")]
    for n in range(120):
        server.say(issue, PERSON, f"thought {n}")
    server.say(issue, PERSON, "a larger vocabulary")
    server.say(issue, {"login": "other", "type": "User"}, "are you sure?")
    server.close(issue, PERSON, "not_planned")
    server.say(issue, PERSON, "an afterthought")
    assert "regressed" not in cli("report", "--issues", "--markdown", "-").stdout
    cli("check")
    said = the_incident(cli)["decisions"][-1]
    assert (said["action"], said["who"], "a larger vocabulary" in said.values()) == ("accept", "reader", True)
    assert states(server, cli) == [("closed", "not_planned")]
    cli("incident", "llama", "--reopen")
    assert states(server, cli) == [("open", "reopened")]


def test_an_issue_that_was_closed_with_a_persons_token_is_no_decision_of_theirs(server, cli):
    server.user = PERSON
    slowed()
    for decision, state in (("--note=seen", "open"), ("--accept=meant", "closed"), ("--reopen", "open")):
        cli("incident", "llama", decision)
        assert states(server, cli)[0][0] == state


def test_a_closed_issue_covers_only_what_it_showed(server, cli):
    slowed()
    cli("report", "--issues")
    server.close(server.issues[0], PERSON, "not_planned")
    store(nights([2.0] * 3, first=15))
    cli("report", "--issues")
    assert "accept" in [each["action"] for each in the_incident(cli)["decisions"]]
    cli("check", status=1)
    assert "open" in [state for state, _ in states(server, cli)]


def test_the_assignee_owns_the_incident_until_another_is_named(server, cli):
    def owner(*assignees):
        server.issues[0]["assignees"] = [{"login": name} for name in assignees]
        cli("report", "--issues")
        return the_incident(cli)["owner"]

    slowed()
    cli("report", "--issues")
    assert [owner("ada"), owner("bo"), owner("ada"), owner()] == ["ada", "bo", "ada", None]
    owner("ada")
    cli("incident", "llama", "--owner", "kernels")
    assert [owner("ada"), owner()] == ["kernels", "kernels"]


def test_posts_comments_and_issues_link_to_the_published_incident(server, cli, monkeypatch):
    monkeypatch.setenv("STEPWATCH_DASHBOARD", "https://ml.github.example/training")
    slowed()
    cli("report", "--issues", "--notify", "--comment")
    page = f"https://ml.github.example/training/#/incident/{the_incident(cli)['id']}"
    texts = server.issues[0]["body"], server.comments[0]["body"], server.messages[0]["text"]
    assert [page in text for text in texts] == [True] * 3
