"""The pull-request comment and the webhook, against a server that pages, limits and fails."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.judge.record import recorded
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.notify import notify, webhook
from stepwatch.model.run import Context, Diagnosis
from stepwatch.reports.ci.alerts import chat_message
from tests.profiles.test_why import slow_loader
from tests.reports.fleet import nasty, slowed
from tests.reports.server import Fault
from tests.verdicts.nights import nights, run_with, store

PERSON = {"login": "reader", "type": "User"}
SECONDARY = {"message": "You have exceeded a secondary rate limit."}


def test_one_comment_is_kept_up_to_date_behind_pages_of_others(server, cli):
    slowed()
    for n in range(230):
        server.add_comment(f"remark {n}", PERSON)
    assert "/c/231" in cli("report", "--comment").stderr
    assert server.comments[-1]["body"].startswith("### 🔴 Regressed: `llama` is ")
    cli("report", "--comment")
    assert "PATCH" not in server.requests
    store(nights([1.0] * 12, first=15))
    cli("report", "--comment")
    assert len(server.comments) == 231
    assert "Regressed" not in server.comments[-1]["body"]


@pytest.mark.parametrize("user", [None, {"login": "owner", "type": "User"}])
def test_a_pasted_copy_and_another_workflows_comment_are_left_alone(server, cli, monkeypatch, user):
    server.user = user or server.user
    slowed()
    cli("report", "--comment")
    pasted = server.comments[0]
    pasted.update(user=PERSON, body=f"look:\n{pasted['body']}")
    for workflow in ("", "", "other"):
        if workflow:
            monkeypatch.setenv("GITHUB_WORKFLOW", workflow)
        cli("report", "--comment")
    assert [comment["body"][:4] for comment in server.comments] == ["look", "### ", "### "]


@pytest.mark.parametrize(
    ("fault", "pause"),
    [
        (Fault(429, SECONDARY, {"Retry-After": 7}), 7),
        (Fault(403, SECONDARY, method="POST"), 60),
        (Fault(502, "<html></html>", acts=True, method="POST"), 1),
        (Fault(0, acts=True, method="POST"), 1),
    ],
)
def test_a_limit_is_waited_out_and_a_lost_answer_leaves_one_comment(server, cli, fault, pause):
    slowed()
    server.faults = [fault]
    cli("report", "--comment")
    assert (len(server.comments), server.pauses) == (1, [pause])


def test_the_hourly_limit_is_waited_for_only_if_it_ends_soon(server, cli):
    slowed()
    for seconds, status in ((100, 0), (3000, 4)):
        headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + seconds}
        server.faults = [Fault(403, {"message": "API rate limit exceeded"}, headers)]
        cli("report", "--comment", status=status)
    assert server.pauses == [pytest.approx(75, abs=27)]


@pytest.mark.parametrize(
    ("faults", "words"),
    [
        ([Fault(403, {"message": "Resource not accessible by integration"})], "pull-requests: write"),
        ([Fault(401, {"message": "Bad credentials"})], "Check $GITHUB_TOKEN"),
        ([Fault(503)] * 4, "HTTP 503"),
        ([Fault(200, "<html>sign in</html>")], "does not answer as GitHub does"),
        ([Fault(200, [], {"Link": '</elsewhere>; rel="next"'})], "does not answer as GitHub does"),
        ([Fault(301, headers={"Location": "/elsewhere"})], "HTTP 301"),
    ],
)
def test_a_failed_comment_says_why_and_stops_nothing_else(server, cli, faults, words):
    slowed()
    server.faults = list(faults)
    output = cli("report", "--comment", "--notify", "--markdown", "summary.md", status=4).output
    assert words in output
    assert "secret" not in output
    assert len(server.requests) == len(faults) + 1
    assert server.messages
    assert Path("summary.md").exists()


def test_the_pull_request_and_the_secrets_come_from_the_environment(server, cli, monkeypatch):
    slowed()
    monkeypatch.setenv("GITHUB_REF", "refs/heads/main")
    assert "not a pull request" in cli("report", "--comment").stderr
    Path("event.json").write_text(json.dumps({"pull_request": {"number": 7}}))
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")
    cli("report", "--comment")
    assert len(server.comments) == 1
    monkeypatch.setenv("GITHUB_TOKEN", "a\nsecret")
    monkeypatch.setenv("STEPWATCH_WEBHOOK", "services/secret")
    output = cli("report", "--comment", "--notify", status=2).output
    assert "needs a token" in output
    assert "$STEPWATCH_WEBHOOK" in output
    assert "secret" not in output


def test_an_incident_is_posted_once_while_it_lasts_and_again_when_it_returns(server, cli):
    slowed("a")
    slowed("b")
    cli("report", "--notify")
    (message,) = server.messages
    assert "slower, and 1 more case regressed with it" in message["text"]
    assert "jax: 0.0.1 → 0.0.2" in message["text"]
    for name in "ab":
        store(nights([1.2] * 2, first=15, name=name))
    slowed("late")
    cli("report", "--notify")
    cli("store", "copy", "other.db")
    cli("report", "--notify", "--store", "other.db")
    assert len(server.messages) == 1
    slowed("a", first=17)
    cli("report", "a", "--notify")
    assert len(server.messages) == 2
    assert b"secret" not in Path("home/store.db").read_bytes()


def test_a_broken_limit_is_posted_when_it_opens_and_closes(server, cli):
    Path("suite.yaml").write_text(
        "name: nightly\nchecks: {limits: ['step_time <= 1.001']}\nbenchmarks: [{name: llama, command: x}]"
    )
    for night, (seconds, posted) in enumerate([(1.002, 1), (1.002, 1), (1.0, 2), (1.002, 3)]):
        store(nights([seconds], noise=0, first=night))
        cli("report", "--notify")
        assert len(server.messages) == posted


def test_a_post_names_its_branch(server, cli):
    store(nights([1.0] * 12 + [1.3] * 3, context=Context(branch="release")))
    cli("report", "--notify")
    assert ", on the branch release" in server.messages[0]["text"]


def test_a_pull_requests_regression_is_not_posted(server, cli):
    store(nights([1.0] * 12, context=Context(branch="main")))
    store(nights([1.5], first=12, context=Context(branch="idea", base_branch="main")))
    assert cli.json("report", "--notify")["verdicts"][0]["verdict"] == "regressed"
    assert not server.messages


def test_after_a_failure_half_way_only_the_rest_is_posted(server, cli):
    slowed("a", first=0, suite="one")
    slowed("b", first=30, suite="two")
    server.faults = [Fault(429, "rate_limited", {"Retry-After": 3}), None, *[Fault(500, "rollup_error")] * 4]
    assert "The next --notify sends it" in cli("report", "--notify", status=4).stderr
    server.faults = [Fault(410, "channel_is_archived")]
    assert "channel_is_archived" in cli("report", "--notify", status=4).stderr
    assert (len(server.messages), server.pauses) == (1, [3, 1, 1, 2, 4])
    cli("report", "--notify")
    assert sorted(message["text"].split()[1] for message in server.messages) == ["a", "b"]


def test_a_refused_post_holds_up_no_other_and_posts_are_a_second_apart(server, cli):
    slowed("a", first=0, suite="one")
    slowed("b", first=30, suite="two")
    server.faults = [Fault(400, "invalid_payload")]
    assert "invalid_payload" in cli("report", "--notify", status=4).stderr
    assert (len(server.messages), server.pauses) == (1, [1])


@pytest.mark.parametrize("sign", ["x", "&", "🔥"])
def test_a_post_fits_discord_and_keeps_its_last_lines(sign):
    footer = ["Incident 0123456789", "https://ci/runs/1"]
    text = chat_message(["six cases failed", *[f"• {sign * 900}"] * 13, *footer])["text"]
    assert 1000 < len(text.encode("utf-16-le")) // 2 < 2000
    assert text.splitlines()[-2:] == footer


@pytest.mark.parametrize("status", [0, 504])
def test_a_post_that_may_have_arrived_is_not_repeated(server, cli, status):
    slowed()
    server.faults = [Fault(status, acts=True)]
    assert "may have arrived" in cli("report", "--notify", status=4).stderr
    cli("report", "--notify")
    assert len(server.messages) == 1


def test_the_post_of_a_killed_job_is_sent_once_its_lease_has_lapsed(server, monkeypatch):
    slowed()
    checked, now = recorded(Workspace()), rundir.now()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("stepwatch.services.web.send", lambda *_: sys.exit())
        notify(checked, webhook(), Workspace())
    for minutes, posts in [(1, 0), (20, 1), (60, 0)]:
        monkeypatch.setattr(rundir, "now", lambda minutes=minutes: now + timedelta(minutes=minutes))
        assert notify(checked, webhook(), Workspace()) == posts
    assert len(server.messages) == 1


def test_of_several_jobs_at_once_one_posts(server):
    slowed("a")
    slowed("b")
    checked = recorded(Workspace())
    backwards = replace(checked, incidents=checked.incidents[::-1])
    with ThreadPoolExecutor(4) as pool:
        assert (
            sum(pool.map(notify, [checked, backwards] * 2, [webhook()] * 4, [Workspace()] * 4))
            == len(server.messages)
            == 1
        )


def test_users_text_mentions_nobody_in_a_chat(server, cli):
    nasty()
    cli("report", "--notify")
    assert len(server.messages) == 2
    for message in server.messages:
        assert "&lt;/script&gt;" in message["text"]
        assert not any(sign in message["text"] for sign in ("<", ">", "@octocat"))
        assert message["mrkdwn"] is False


def posts(server, cli, *runs):
    """The texts that are posted after storing some runs. A second look posts nothing."""
    store(runs)
    before = len(server.messages)
    cli("report", "--notify")
    assert "Posted 0" in cli("report", "--notify").stderr
    return [message["text"] for message in server.messages[before:]]


def test_an_open_regression_that_gets_worse_is_posted_again_with_the_new_suspects(server, cli):
    slowed("a")
    slowed("b")
    assert len(posts(server, cli)) == 1
    worse = nights([2.0] * 8, first=15, name="a", suspects={"jax": "0.0.3"})
    store(worse[:2])
    server.faults = [Fault(410, "channel_is_archived")]
    assert "a is 63.5% slower" in cli("report", "a", "--notify", status=4).stderr
    [text] = posts(server, cli)
    assert "since 2026-01-16" in text
    assert "What changed:\n• jax: 0.0.2 → 0.0.3\n" in text
    for run in worse[2:]:
        assert not posts(server, cli, run, replace(run_with(1.2, name="b"), id=run.id[::-1], time=run.time))


def test_an_open_regression_hides_no_other_check(server, cli):
    def night(n, seconds, memory):
        return run_with(seconds, n, metrics={"peak_memory_bytes": memory})

    assert len(posts(server, cli, *(night(n, 1.0 if n < 12 else 1.2, 1e9) for n in range(15)))) == 1
    [text] = posts(server, cli, night(15, 1.2, 2e9))
    assert text.startswith("stepwatch: llama needs more memory")
    [text] = posts(server, cli, night(16, 1.0, 2e9), night(17, 1.0, 2e9))
    assert text.startswith("stepwatch: closed: llama was 20.0% slower\nIt was fixed on 2026-01-18")


def test_a_failure_that_passed_before_anyone_looked_is_posted_once(server, cli):
    for name in "ab":
        store([*nights([1.0] * 12, name=name), run_with(1, 2.5, name=name, outcome="oom")])
    assert not posts(server, cli)
    unseen = [run_with(1, 12 + i, name=n, outcome=o) for n in "ab" for i, o in enumerate(["diverged", "ok"])]
    [text] = posts(server, cli, *unseen)
    assert "failed, and has passed since" in text
    assert text.count("of 2026-01-13 ended in diverged") == 2
    store(nights([1.0] * 3, first=14, name="b"))
    assert len(posts(server, cli, run_with(1, 14, name="a", outcome="oom"))) == 1
    assert "closed: a failed" in posts(server, cli, run_with(1, 15, name="a"))[0]
    assert not posts(server, cli, run_with(1, 16, name="a", outcome="preempted"), run_with(1, 17, name="a"))


def hungry(night, seconds, memory=1e9, jax="1", **more):
    return run_with(seconds, night, metrics={"peak_memory_bytes": memory}, suspects={"jax": jax}, **more)


def test_a_message_names_each_check_however_many_cases_it_has(server, cli):
    store([hungry(n, 1.0, name=name) for n in range(12) for name in "abcdefgh"])
    slow = [hungry(n, 1.3, jax="2", name=name) for n in (12, 13) for name in "abcdefg"]
    [text] = posts(server, cli, *slow, *(hungry(n, 1.2, 2e9, "2", name="h") for n in (12, 13)))
    assert "• h: peak memory of a device is 100.0% higher" in text
    assert "more\nWhat changed" in text


def test_a_failure_is_posted_though_another_case_had_its_suspects(server, cli):
    store([hungry(n, 1.0, name=name) for n in range(12) for name in "ab"])
    assert len(posts(server, cli, hungry(12, 1.3, jax="2", name="a"))) == 1
    [text] = posts(server, cli, hungry(12, 1, jax="2", name="b", outcome="oom"))
    assert text.startswith("stepwatch: b fails\n")


def test_a_failure_is_posted_when_it_opens_changes_its_cause_and_closes(server, cli):
    def failed(night, outcome, cause):
        return run_with(
            1, night, outcome=outcome, diagnosis=Diagnosis(outcome, cause, f"It was {cause}.", "")
        )

    store(nights([1.0] * 12))
    assert posts(server, cli, failed(12, "oom", "device-memory"))[0].startswith("stepwatch: llama fails")
    assert not posts(server, cli, failed(13, "oom", "device-memory"))
    [text] = posts(server, cli, failed(14, "failed", "import-error"))
    assert text.startswith("stepwatch: another cause: llama fails")
    assert "import-error" in text
    [text] = posts(server, cli, run_with(1, 15))
    assert text.startswith("stepwatch: closed: llama failed")


def test_an_incident_that_fails_another_check_for_the_same_cause_is_worse(server, cli):
    store([hungry(n, 1.0, name=name) for n in range(12) for name in "ab"])
    assert len(posts(server, cli, *(hungry(n, 1.3, jax="2", name="a") for n in (12, 13)))) == 1
    [text] = posts(server, cli, *(hungry(n, 1.0, 2e9, "2", name="b") for n in (13, 14)))
    assert text.startswith("stepwatch: worse: ")


def test_each_decision_that_closes_or_reopens_is_posted_once(server, cli):
    slowed()
    posts(server, cli)
    for decision, undo in 2 * (
        ("incident llama --accept meant", "incident llama --reopen"),
        ("invalidate llama,latest=3 --reason disturbed", "invalidate llama --undo"),
    ):
        for line, word in ((decision, "closed:"), (undo, "reopened:")):
            cli(*line.split())
            assert [text.split()[1] for text in posts(server, cli)] == [word]
    cli("incident", "llama", "--owner", "kernels", "--note", "bisecting")
    assert not posts(server, cli)


def test_a_store_that_is_down_is_posted_once_for_each_outage(server, cli):
    slowed()
    posts(server, cli)
    path = Path("home/store.db")
    sound = path.read_bytes()
    for outage, damaged in enumerate([sound[:5000], b"x" * 5000], 1):
        path.write_bytes(damaged)
        for _ in range(2):
            assert cli("report", "--notify", status=None).exit_code in (2, 4)
        path.write_bytes(sound)
        assert not posts(server, cli)
        assert sum("the store is down" in message["text"] for message in server.messages) == outage


def test_the_post_the_comment_and_the_issue_say_why(server, cli):
    slow_loader()
    cli("report", "--comment", "--issues", "--notify")
    for text in (server.messages[-1]["text"], server.comments[-1]["body"], server.issues[-1]["body"]):
        assert "slower: rank 1 (node-1) waits 190 ms a step for input" in text
    assert "**Why:** llama is " in server.comments[-1]["body"]
