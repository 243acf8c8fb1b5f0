"""Each event of an incident goes once to a Slack-compatible webhook: it opens, worsens, changes its cause, closes.

The store decides who posts: an event is claimed there first, and the claim is given back where the post is known
not to have arrived.
"""

import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.gate.incidents import mute_of
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.warnings import unfinished_batches
from stepwatch.flows.keep import post_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.posts import scope_of, vanished
from stepwatch.model.decision import Decision, muted
from stepwatch.model.history import History
from stepwatch.model.incident import Incident
from stepwatch.reports.ci.alerts import chat_message, incident_lines
from stepwatch.reports.incidents import headline, how_it_ended, subject_of
from stepwatch.services import web
from stepwatch.services.github import job_address
from stepwatch.store.decisions import Post, claim, read_notices, read_posts, release
from stepwatch.store.store import Store
from stepwatch.text import count, printable

WEBHOOK = "STEPWATCH_WEBHOOK"
_WORTH_TELLING = 7 * 86400
"""For how long a failure that passed before anyone looked is still posted."""
_SECONDS_A_POST = 1
"""Slack's limit for a webhook."""


@dataclass(frozen=True)
class _News:
    """The first post is the one that the lines tell of. The others are settled with it."""

    posts: list[Post]
    lines: list[str]


def webhook() -> str:
    """The address that the environment names."""
    return web.web_address(WEBHOOK, os.environ.get(WEBHOOK, ""))


def notify(checked: Checked, address: str, workspace: Workspace) -> int:
    """Post what is new, and return the number of posts. Pull requests have no incidents, and are not posted."""
    channel = rundir.content_id(address)
    subjects = {subject.history.key: subject for loaded, _ in checked.suites for subject in loaded.subjects}
    histories = {key: subject.history for key, subject in subjects.items()}
    with workspace.open_store(write=True) as store:
        _outage_marker(address, workspace).unlink(missing_ok=True)
        posts, notices = [post for post in read_posts(store) if post.channel == channel], read_notices(store)
        told: dict[str, set[str]] = {}
        for post in posts:
            told.setdefault(post.incident, set()).add(post.event)
        news = list(_of_dead_drivers(channel))
        for incident in checked.incidents:
            if incident.id not in told and (
                _was_told_by_format_1(incident, histories, address, notices)
                or _passed_while_muted(incident, subjects, checked.decisions)
            ):
                claim(store, _posts(incident, channel, _events(incident, set())))
            else:
                news += _of_incident(incident, channel, told.get(incident.id, set()), histories)
        for post in vanished(posts, checked):
            news += _of_vanished(post, told[post.incident])
        try:
            return _post_each(news, store, address)
        finally:
            post_files.save(store, workspace)


def notify_of_outage(error: StepwatchError, address: str, workspace: Workspace) -> None:
    """Post once that the store is down. The home remembers that, until the store answers again."""
    marker = _outage_marker(address, workspace)
    if marker.exists():
        return
    marker.parent.mkdir(parents=True, exist_ok=True)
    lines = ["the store is down, so nothing was judged", str(error), *filter(None, [job_address()])]
    try:
        web.with_retries(lambda: web.send("POST", address, chat_message(lines)))
    except web.Refusal as refusal:
        raise ServiceError(f"{error}\n${WEBHOOK}: {refusal}.") from None
    marker.touch()


def _outage_marker(address: str, workspace: Workspace) -> Path:
    return workspace.home / "outages" / rundir.content_id(address, workspace.store_key)


def _events(incident: Incident, told: set[str]) -> dict[str, str]:
    """All that has happened to it, each with the words that announce it. A case that joins is no news by itself."""
    reopened = sum(decision.action == "reopen" for decision in incident.decisions) + _times("gone", told)
    events = {f"open {reopened}": "reopened: " if reopened else ""}
    for hit in incident.hits:
        events[f"check {rundir.content_id(hit.finding.check)}"] = "worse: "
        events |= {f"step {n}": "worse: " for n in range(2, hit.steps + 1)}
        if hit.cause:
            events[f"cause {rundir.content_id(hit.cause)}"] = "another cause: "
    if incident.closed:
        events[f"closed {reopened}"] = "closed: "
    return events


def _times(kind: str, events: Iterable[str]) -> int:
    return sum(event.split()[0] == kind for event in events)


def _of_vanished(post: Post, told: set[str]) -> Iterator[_News]:
    """It is no news if the last that was told of it is an end."""
    turn = max((int(event.split()[1]) for event in told if event.startswith("open ")), default=0)
    if not {f"closed {turn}", f"gone {turn}"} & told:
        why = "The runs that raised it were set aside, or a rerun did not bear it out."
        yield _News([replace(post, event=f"gone {turn}")], [f"closed: {post.title}", why])


def _posts(incident: Incident, channel: str, events: Mapping[str, str]) -> list[Post]:
    return [
        Post(channel, incident.id, event, scope_of(incident.suite, incident.branch), headline(incident))
        for event in events
    ]


def _of_incident(
    incident: Incident, channel: str, told: set[str], histories: Mapping[str, History]
) -> Iterator[_News]:
    new = {event: words for event, words in _events(incident, told).items() if event not in told}
    if not new or incident.muted_until:
        return
    lines, link = incident_lines(incident), job_address()
    owner = f", owned by {incident.owner}" if incident.owner else ""
    footer = [f"Incident {incident.id}{owner}", *filter(None, [incident.ticket, link])]
    if incident.closed is None:
        first = next(iter(new))
        yield _News(_posts(incident, channel, new), [new[first] + lines[0], *lines[1:], *footer])
    elif told and any(event.startswith("closed") for event in new):
        closing = dict(reversed(new.items()))
        yield _News(
            _posts(incident, channel, closing),
            [f"closed: {lines[0]}", f"It was {how_it_ended(incident)}", *footer],
        )
    elif not told and incident.kind == "failure" and incident.state == "fixed":
        newest = max(histories[hit.series]["time"][-1] for hit in incident.hits)
        if newest - incident.opened.timestamp() <= _WORTH_TELLING:
            passed = f"{subject_of(incident)} failed, and has passed since"
            yield _News(_posts(incident, channel, new), [passed, *lines[1:], *footer])


def _of_dead_drivers(channel: str) -> Iterator[_News]:
    """A `run` that was interrupted or detached has let go of its jobs. One that was killed has not."""
    for batch in unfinished_batches():
        if batch.driver:
            left = count(len(batch.unfinished), "run")
            lines = [
                f"the driver of {batch.suite} died with {left} unfinished",
                "`stepwatch run --resume` carries on.",
            ]
            yield _News(
                [Post(channel, rundir.content_id(batch.id), "driver")],
                [*lines, *filter(None, [job_address()])],
            )


def _passed_while_muted(
    incident: Incident, subjects: Mapping[str, Subject], decisions: Sequence[Decision]
) -> bool:
    if incident.kind != "failure" or incident.closed is None:
        return False
    mutes = muted(decisions, incident.closed)
    return all(mute_of(subjects.get(hit.series), mutes) for hit in incident.hits)


def _was_told_by_format_1(
    incident: Incident, histories: Mapping[str, History], address: str, notices: Mapping[str, float]
) -> bool:
    """It recorded, for each case and check, the time of the newest run when it posted."""
    for hit in incident.hits if notices else ():
        history, check = histories[hit.series], hit.finding.check
        for key, topic in product(history.keys, (check, f"{check} again")):
            posted = notices.get(rundir.content_id(address, history["branch"][-1], key, topic))
            if posted is not None and posted >= hit.began.timestamp():
                return True
    return False


def _post_each(news: Sequence[_News], store: Store, address: str) -> int:
    """A refused post holds up no other. Where the server is silent or asks for a pause, the rest wait for next time."""
    posted, failures, was_sent = 0, [], False
    for each in news:
        if was_sent:
            time.sleep(_SECONDS_A_POST)
        try:
            was_sent = _post(each, store, address)
            posted += was_sent
        except web.Refusal as refusal:
            was_sent = True
            fate = (
                "It may have arrived, and is not sent again"
                if refusal.unsure
                else "The next --notify sends it"
            )
            failures.append(f"${WEBHOOK}: {refusal}. {fate}: {printable(each.lines[0])}.")
            if refusal.unsure or refusal.wait or not refusal.code:
                break
    if failures:
        raise ServiceError("\n".join(failures))
    return posted


def _post(news: _News, store: Store, address: str) -> bool:
    def attempt() -> bool:
        claimed = claim(store, news.posts)
        if news.posts[0] not in claimed:
            return False
        _send(store, claimed, address, chat_message(news.lines))
        return True

    return web.with_retries(attempt)


def _send(store: Store, claimed: Sequence[Post], address: str, message: object) -> None:
    try:
        web.send("POST", address, message)
    except web.Refusal as refusal:
        if refusal.unsure:
            refusal.wait = None
        else:
            release(store, claimed)
        raise
