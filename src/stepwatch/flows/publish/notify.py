"""Each event of the record that is news goes once to a Slack-compatible webhook.

The store decides who posts: a job takes a lease there, sends, and then records the post. So a kill loses none, and
only one between the last two steps repeats one.
"""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.gate.decided import mute_of
from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.judge.check import Checked, with_causes_of
from stepwatch.flows.judge.warnings import unfinished_batches
from stepwatch.flows.keep import post_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import muted
from stepwatch.model.headlines import subject_of
from stepwatch.model.incident import Event, Incident
from stepwatch.model.record import incident_of, with_decisions
from stepwatch.reports.ci.alerts import chat_message, incident_lines
from stepwatch.reports.incidents import how_it_ended, page_of
from stepwatch.services import web
from stepwatch.services.github import dashboard_address, job_address
from stepwatch.store.decisions import LEASE, Post, claim, lease, read_posts, release
from stepwatch.store.migrations.earlier import NOTICE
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
    """Post the recorded events that the channel has not had, and return the number of posts."""
    channel = rundir.content_id(address)
    with workspace.open_store(write=True) as store:
        _outage_marker(address, workspace).unlink(missing_ok=True)
        told: dict[str, set[str]] = {}
        posts = read_posts(store)
        notices = {post.channel: float(post.title) for post in posts if post.event == NOTICE}
        for post in (post for post in posts if post.channel == channel and not post.event.startswith(LEASE)):
            told.setdefault(post.incident, set()).add(post.event)
        news = list(_of_dead_drivers(channel))
        for incident in (each for each in checked.on_record if not each.muted_until):
            if (
                notices
                and incident.id not in told
                and (known := _noticed(incident, address, notices, checked))
            ):
                claim(store, [_post_of(event, channel) for event in known])
                told[incident.id] = {str(event.number) for event in known}
            if incident.id in told:
                news += _since_last_told(incident, channel, told[incident.id])
            else:
                news += _first_news(incident, channel, checked)
        try:
            return _post_each(news, store, address)
        finally:
            post_files.save(store, workspace.store_key)


def notify_of_outage(error: StepwatchError, address: str, workspace: Workspace) -> None:
    """Post once that the store is down. The home remembers that, until the store answers again."""
    marker = _outage_marker(address, workspace)
    if marker.exists():
        return
    marker.parent.mkdir(parents=True, exist_ok=True)
    lines = ["the store is down, so nothing was judged", str(error), *filter(None, [job_address()])]
    try:
        web.with_retries(lambda: web.send("POST", address, chat_message(lines)))
    except web.RequestError as refusal:
        raise ServiceError(f"{error}\n${WEBHOOK}: {refusal}.") from None
    marker.touch()


def _outage_marker(address: str, workspace: Workspace) -> Path:
    return workspace.home / "outages" / rundir.content_id(address, workspace.store_key)


def _post_of(event: Event, channel: str) -> Post:
    return Post(channel, event.about.id, str(event.number))


def _noticed(incident: Incident, address: str, notices: Mapping[str, float], checked: Checked) -> list[Event]:
    """The events that format 1 had posted. It kept only a hash with the address in it, which no migration has."""
    histories = {each.history.key: each.history for each in checked.home_of(incident).subjects}
    times = []
    for hit in (hit for hit in incident.hits if hit.series in histories):
        history, check = histories[hit.series], hit.finding.check
        for key, topic in product(history.keys, (check, f"{check} again")):
            time = notices.get(rundir.content_id(address, history["branch"][-1], key, topic), 0)
            times += [time] if time >= hit.began.timestamp() else []
    if not times:
        return []
    return [
        each
        for each in incident.events
        if incident.closed or not each.number or each.time.timestamp() <= max(times)
    ]


def _first_news(incident: Incident, channel: str, checked: Checked) -> Iterator[_News]:
    """One post tells all that has happened so far. Of what is over, only a recent failure is worth one."""
    posts, lines = [_post_of(event, channel) for event in incident.events], _lines(incident)
    if incident.closed is None:
        yield _News(posts, lines)
    elif incident.kind == "failure" and incident.state == "fixed":
        keys = {hit.series for hit in incident.hits}
        subjects = [each for each in checked.home_of(incident).subjects if each.history.key in keys]
        mutes = muted(checked.decisions, incident.closed)
        heard = [each.newest.time for each in subjects if not mute_of(each, mutes)]
        if heard and (max(heard) - incident.opened).total_seconds() <= _WORTH_TELLING:
            yield _News(posts, [f"{subject_of(incident)} failed, and has passed since", *lines[1:]])


def _since_last_told(incident: Incident, channel: str, told: Collection[str]) -> Iterator[_News]:
    for event in (each for each in incident.events if each.is_news and str(each.number) not in told):
        then = with_decisions(
            incident_of(incident.events[: event.number + 1]), incident.decisions, incident.owner
        )
        first, *rest = _lines(with_causes_of(then, incident))
        if event.event in ("closed", "withdrawn"):
            lines = [f"closed: {first}", f"It was {how_it_ended(then)}", *_footer(then)]
        elif event.event == "explained":
            lines = [f"{'explained' if event.culprit else 'another cause'}: {first}", *rest]
        else:
            lines = [f"{'reopened' if event.event == 'reopened' else 'worse'}: {first}", *rest]
        yield _News([_post_of(event, channel)], lines)


def _lines(incident: Incident) -> list[str]:
    return [*incident_lines(incident), *_footer(incident)]


def _footer(incident: Incident) -> list[str]:
    owner = f", owned by {incident.owner}" if incident.owner else ""
    branch = f", on the branch {incident.branch}" if incident.branch else ""
    return [
        f"Incident {incident.id}{owner}{branch}",
        *filter(None, [page_of(incident, dashboard_address()), incident.ticket, job_address()]),
    ]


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


def _post_each(news: Sequence[_News], store: Store, address: str) -> int:
    """A refused post holds up no other. Where the server is silent or asks for a pause, the rest wait for next time."""
    posted, failures, was_sent = 0, [], False
    for each in news:
        if was_sent:
            time.sleep(_SECONDS_A_POST)
        try:
            was_sent = _post(each, store, address)
            posted += was_sent
        except web.RequestError as refusal:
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
        right = lease(store, news.posts[0], rundir.now().timestamp())
        if right is None:
            return False
        try:
            web.send("POST", address, chat_message(news.lines))
        except web.RequestError as refusal:
            if refusal.unsure:
                refusal.wait = None
                claim(store, news.posts)
            else:
                release(store, right)
            raise
        claim(store, news.posts)
        return True

    return web.with_retries(attempt)
