"""The gate's last step: the events that bring the record up to what the runs show and what people have decided."""

import hashlib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, pairwise
from typing import NamedTuple

from stepwatch.analysis.gate.decided import Decided, is_worse, outgrown
from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.gate.group import Change
from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.model.incident import ID_LENGTH, KINDS, About, Event, EventKind, Hit, Incident, State
from stepwatch.model.record import incident_of
from stepwatch.model.verdict import Finding
from stepwatch.text import some

_STATES: dict[str, State] = {"accept": "accepted", "invalid": "invalid"}
_REMEASURED = 0.1, 0.002
"""A size is recorded anew once it has moved by this share of itself, and by so much."""
_NAMED = 3


class Absence(NamedTuple):
    """Why the runs no longer show a recorded hit."""

    reason: str
    time: datetime
    by_settings: bool = False


@dataclass(frozen=True)
class _Update:
    """One hit, newly as it stands."""

    time: datetime
    event: EventKind
    hit: Hit
    reason: str
    is_news: bool = False
    by_settings: bool = False


@dataclass(frozen=True)
class Reconciled:
    events: Sequence[Event]
    """The new ones."""
    incidents: Sequence[Incident]
    """All that were given and all that are new, with those events."""
    episodes: dict[tuple[str, tuple[str, str]], Episode]
    """By incident and the key of a hit: that hit as the runs show it today."""


def reconcile(
    recorded: Sequence[Incident],
    changes: Sequence[Change],
    decided: Decided,
    absence: Callable[[Incident, Hit], Absence | None],
    taken: Collection[str] = (),
) -> Reconciled:
    """For one suite on one branch. Its own result would give no further event. `taken` are other incidents' ids."""
    told = matched(recorded, [episode for change in changes for episode in change])
    abouts: dict[str, About] = {each.id: each.events[0].about for each in recorded}
    events = {each.id: list(each.events) for each in recorded}
    updates: dict[str, list[_Update]] = {name: [] for name in abouts}
    episodes: dict[tuple[str, tuple[str, str]], Episode] = {}
    hits = {(each.id, hit.key) for each in recorded for hit in each.hits}
    for change in changes:
        home = next((told[episode][0].id for episode in change if episode in told), None)
        for episode in change:
            incident, old = told.get(episode, (None, None))
            if incident is None and (home is None or (home, episode.hit.key) in hits):
                about = _about(episode, {*abouts, *taken})
                home, abouts[about.id], events[about.id], updates[about.id] = about.id, about, [], []
            name = incident.id if incident else str(home)
            updates[name] += _in_turn(list(_updates(name, episode, old, events[name], decided)))
            episodes[name, (old or episode.hit).key] = episode
    for incident in recorded:
        for hit in incident.hits:
            if (incident.id, hit.key) not in episodes and hit.state in ("open", "accepted", "fixed"):
                updates[incident.id] += _of_absence(hit, absence(incident, hit))
    new = [
        event for name, about in abouts.items() for event in _add_events(about, events[name], updates[name])
    ]
    return Reconciled(new, [incident_of(own) for own in events.values()], episodes)


def matched(
    incidents: Sequence[Incident], episodes: Sequence[Episode]
) -> dict[Episode, tuple[Incident, Hit]]:
    """The recorded hit of each episode that has one. Hits that are still open choose first."""
    by_series: dict[str, list[Episode]] = {}
    for episode in episodes:
        for key in episode.subject.history.keys:
            by_series.setdefault(key, []).append(episode)
    found: dict[Episode, tuple[Incident, Hit]] = {}
    pairs = [(incident, hit) for incident in incidents for hit in incident.hits]
    pairs.sort(key=lambda pair: (pair[1].state == "withdrawn", pair[1].state == "fixed", pair[1].opened))
    # An earlier release kept only an incident's start, and a case may have joined it at any time after that.
    sketches = [
        (incident, hit, hit.sketched) for incident, hit in pairs if hit.sketched and hit.state != "withdrawn"
    ]
    placed: set[tuple[str, tuple[str, str]]] = set()
    for incident, hit, opened in [*((*pair, pair[1].opened) for pair in pairs), *sketches]:
        if (incident.id, hit.key) in placed:
            continue
        alike = (
            each
            for each in by_series.get(hit.series, ())
            if (each.kind, each.host) == (incident.kind, incident.host)
        )
        fitting = [
            each for each in alike if each not in found and each.is_told_as(replace(hit, opened=opened))
        ]
        if fitting:
            placed.add((incident.id, hit.key))
            fitting.sort(
                key=lambda each: (each.hit.first_bad != hit.first_bad, abs(each.hit.began - hit.began))
            )
            found[fitting[0]] = incident, hit
    return found


def _about(first: Episode, taken: Collection[str]) -> About:
    """The id follows from the run that raised it, so that readers and writers agree on it."""
    history = first.subject.history
    names = (f"{first.kind} {first.hit.finding.check} {first.raised_by}{'+' * turn}" for turn in count())
    ids = (hashlib.sha256(name.encode()).hexdigest()[:ID_LENGTH] for name in names)
    return About(
        id=next(each for each in ids if each not in taken),
        suite=history.identity["suite"],
        branch=next(iter(history["branch"][history["id"] == first.raised_by]), None) or None,
        kind=first.kind,
        host=first.host,
    )


def _updates(
    name: str, episode: Episode, old: Hit | None, events: Sequence[Event], decided: Decided
) -> Iterator[_Update]:
    """What a hit needs to get from how it was told to how it stands: it joins, changes, is decided on, and ends."""
    hit, newest = episode.hit, episode.subject.newest.time
    if old is None:
        old = replace(hit, state="open", closed=None)
        yield _Update(hit.opened, "joined", old, _reasons(hit.finding))
    elif old.state == "fixed" and hit.closed and not old.sketched:
        return
    elif old.state == "fixed" and not hit.closed and old.sketched and newest <= old.sketched:
        return  # an earlier release took fewer runs for a fix, and none has come since
    joined_later = old.sketched and hit.since >= old.opened
    hit = replace(hit, series=old.series, opened=hit.opened if joined_later else old.opened)
    if old.sketched and hit.closed and old.state in ("fixed", "accepted"):
        yield _Update(hit.closed, "explained", hit, KINDS[episode.kind].ending)
        return
    state, closed, why, time = _by_decisions(name, episode, decided)
    if (
        old.state == "fixed"
        or (old.state == "withdrawn" and not hit.closed)
        or (old.state != state == "open")
    ):
        by_settings = next(
            each.by_settings for each in reversed(events) if any(h.key == old.key for h in each.hits)
        )
        why = why if old.state in _STATES.values() and not by_settings else "its runs show it again"
        time = time or max(newest, old.closed or newest)
        old = replace(hit, state="open", closed=None)
        yield _Update(time, "reopened", old, why, True, by_settings)
    elif not hit.closed:
        yield from _remeasured(old, replace(hit, state=old.state, closed=old.closed), newest)
    if state != "open" and state != old.state:
        yield _Update(closed or newest, "explained", replace(hit, state=state, closed=closed), why)
    if hit.closed and state != "invalid":
        yield _Update(max(hit.closed, closed or hit.closed), "explained", hit, KINDS[episode.kind].ending)


def _in_turn(updates: Sequence[_Update]) -> list[_Update]:
    """None of a hit's updates is dated after the next, or sorting by time would undo a decision that arrives late."""
    return [replace(each, time=min(later.time for later in updates[n:])) for n, each in enumerate(updates)]


def _by_decisions(
    name: str, episode: Episode, decided: Decided
) -> tuple[State, datetime | None, str, datetime | None]:
    """The state that people have given a hit, since when it is closed, why, and when that was said."""
    found = decided.last_word(name, episode.subject, episode.hit)
    if found is None:
        return "open", None, "no decision covers it", None
    decision, mark = found
    who = f" by {decision.who}" if decision.who else ""
    if decision.action not in _STATES:
        return "open", None, f"reopened{who}", decision.time
    if how := outgrown(mark, episode.hit):
        return "open", None, f"{how} since it was decided on", None
    verb = "accepted" if decision.action == "accept" else "called invalid"
    time = max(decision.time, episode.hit.opened)
    return _STATES[decision.action], time, f"{verb}{who}: {decision.text}", time


def _remeasured(old: Hit, hit: Hit, newest: datetime) -> Iterator[_Update]:
    is_open, why = old.state == "open", _reasons(hit.finding)
    has_crept = hit.worsened and hit.worsened > (old.worsened or old.sketched or old.opened)
    is_resized = _differ(old.finding.change, hit.finding.change)
    if (has_crept and is_resized) or is_worse(old.finding.change, hit.finding.change):
        yield _Update(newest, "worsened", hit, why, is_open)
    elif old.cause and hit.cause != old.cause:
        yield _Update(newest, "explained", hit, f"another cause: {why}", is_open)
    elif old.sketched or is_resized or _differ(old.left, hit.left):
        yield _Update(newest, "explained", hit, why)
    elif (old.last_good, old.first_bad) != (hit.last_good, hit.first_bad):
        yield _Update(newest, "explained", hit, f"the runs on either side of it are now others: {why}")


def _differ(old: float | None, new: float | None) -> bool:
    if old is None or new is None:
        return old != new
    share, least = _REMEASURED
    return abs(new - old) > max(share * abs(old), least)


def _of_absence(hit: Hit, absence: Absence | None) -> Iterator[_Update]:
    """Whoever changes a check so that it passes has accepted what it failed."""
    if absence and not (absence.by_settings and hit.state == "accepted"):
        state: State = "accepted" if absence.by_settings else "withdrawn"
        time = max(absence.time, hit.opened)
        ended = replace(hit, state=state, closed=time)
        yield _Update(time, "explained", ended, absence.reason, by_settings=absence.by_settings)


def _reasons(finding: Finding) -> str:
    return "; ".join(note.message for note in finding.reasons)


def _add_events(about: About, events: list[Event], updates: Sequence[_Update]) -> list[Event]:
    """Updates of one kind and one night are one event."""
    batches: list[list[_Update]] = []
    for update in sorted(updates, key=lambda update: update.time):
        first = batches[-1][0] if batches else None
        alike = first and (first.event, first.hit.state) == (update.event, update.hit.state)
        if first and alike and (update.time - first.time).total_seconds() < NIGHT_GAP:
            batches[-1].append(update)
        else:
            batches.append([update])
    known = len(events)
    for batch in batches:
        events.append(_event(about, events, batch))
    events[known:] = _without_old_news(events, known)
    return events[known:]


def _without_old_news(events: Sequence[Event], known: int) -> list[Event]:
    """The events from some number on. What an earlier release had seen is news only if it now ends otherwise."""
    until = events[0].hits[0].sketched if known else None
    seen = [each for each in events[known:] if until and each.time <= until]
    is_open = [
        incident_of(events[:end]).state == "open" for end in range(known, known + len(seen) + 1) if seen
    ]
    turns = [each for each, (was, now) in zip(seen, pairwise(is_open), strict=True) if was != now]
    news = turns[-1] if len(turns) % 2 else None
    return [*(replace(each, is_news=each is news) for each in seen), *events[known + len(seen) :]]


def _event(about: About, earlier: Sequence[Event], updates: Sequence[_Update]) -> Event:
    """It is named by what it does to the whole incident, and else by what it does to its hits."""
    event = Event(
        about=about,
        number=len(earlier),
        time=updates[-1].time,
        event=updates[0].event,
        reason=_reason(updates),
        is_news=any(each.is_news for each in updates),
        by_settings=any(each.by_settings for each in updates),
        hits=tuple(each.hit for each in updates),
    )
    if not earlier:
        return replace(event, event="opened", is_news=True)
    before, after = incident_of(earlier), incident_of([*earlier, event])
    if after.state == "open" != before.state:
        return replace(event, event="reopened", is_news=True)
    if after.state != before.state:
        is_news = before.state == "open" or after.state == "fixed"
        return replace(
            event, event="withdrawn" if event.hits[0].state == "withdrawn" else "closed", is_news=is_news
        )
    if event.event == "joined":
        checks = {hit.finding.check for hit in before.hits}
        worst_open = max(
            (hit.finding.change or 0 for hit in before.hits if hit.state == "open"), default=None
        )
        is_news = any(
            hit.finding.check not in checks or is_worse(worst_open, hit.finding.change) for hit in event.hits
        )
        return replace(event, is_news=is_news)
    return event


def _reason(updates: Sequence[_Update]) -> str:
    cases: dict[str, list[str]] = {}
    for update in updates:
        cases.setdefault(update.reason, []).append(update.hit.case)
    parts = [f"{some(dict.fromkeys(names))}: {reason}" for reason, names in cases.items()]
    more = [f"and {len(parts) - _NAMED:,} more"] if len(parts) > _NAMED else []
    return "; ".join([*parts[:_NAMED], *more])
