"""An incident is a function of runs and decisions. This is the only place that works it out."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone

from stepwatch.analysis.gate.subjects import Occurrence, Subject
from stepwatch.analysis.verdicts.suspects import is_deliberate
from stepwatch.model.decision import Decision, Mark, set_aside
from stepwatch.model.incident import Hit, Incident, State
from stepwatch.model.policy import SPEED
from stepwatch.model.verdict import Verdict

_ID_LENGTH = 7
_STATES: dict[str, State] = {"accept": "accepted", "invalid": "invalid", "reopen": "open"}
_NO_TIME = datetime.fromtimestamp(0, timezone.utc)


def incidents_of(
    occurrences: Iterable[Occurrence], decisions: Sequence[Decision], mutes: Mapping[str, Decision]
) -> list[Incident]:
    """Those of one suite on one branch, oldest first. Decisions change no grouping, and so no id."""
    groups: list[list[Occurrence]] = []
    joinable: list[list[Occurrence]] = []
    for event in _events(occurrences):
        joinable = [group for group in joinable if _may_grow(group, event[0].hit.opened)]
        group = next((group for group in reversed(joinable) if _is_more_of(group, event)), None)
        if group is None:
            groups.append(group := [])
            joinable.append(group)
        group += event
    aside = set_aside(decisions) if groups else {}
    return [_incident(group, decisions, mutes, aside) for group in groups]


def regressions_in(verdicts: Sequence[Verdict]) -> list[Incident]:
    """The regressions of a comparison or a pull request, which have no history, grouped by their suspects."""
    groups: dict[object, list[Hit]] = {}
    for position, verdict in enumerate(verdicts):
        hits = [
            Hit(
                case=verdict.name,
                series=verdict.series or "",
                finding=finding,
                began=_NO_TIME,
                opened=_NO_TIME,
                suspects=verdict.suspects,
                last_good=verdict.last_good,
                first_bad=verdict.first_bad,
                profile=verdict.profile,
                slowdown=verdict.slowdown,
            )
            for finding in verdict.findings
            if finding.kind == "regressed" and not verdict.incidents
        ]
        if hits:
            groups.setdefault(verdict.suspects or position, []).extend(hits)
    return [
        Incident(
            id="",
            suite=None,
            branch=None,
            kind="regression",
            state="open",
            began=_NO_TIME,
            opened=_NO_TIME,
            closed=None,
            hits=tuple(hits),
        )
        for hits in groups.values()
    ]


def accepted_times(decisions: Sequence[Decision], keys: Sequence[str], check: str) -> list[float]:
    """The times of a series' runs at which a check was accepted or called invalid, and not reopened since."""
    times: list[float] = []
    for decision in decisions:
        if decision.action not in _STATES:
            continue
        for mark in decision.marks:
            if mark.check != check or mark.series not in keys:
                continue
            if decision.action == "reopen":
                times = [time for time in times if time < (mark.opened or 0)]
            else:
                times.append(mark.time)
    return times


def _in_order_of_raising(found: Occurrence) -> tuple[datetime, bool, str]:
    """Of those that one run raised, speed names the incident."""
    return found.hit.opened, found.hit.finding.check != SPEED, found.raised_by


def _may_grow(group: Sequence[Occurrence], now: datetime) -> bool:
    return any(each.hit.closed is None or each.hit.closed >= now for each in group)


def _events(occurrences: Iterable[Occurrence]) -> Iterable[list[Occurrence]]:
    """Those that were noticed together, in the order of raising."""
    events: dict[object, list[Occurrence]] = {}
    for found in sorted(occurrences, key=_in_order_of_raising):
        events.setdefault((found.kind, found.event) if found.event else found, []).append(found)
    return events.values()


def _is_more_of(group: Sequence[Occurrence], event: Sequence[Occurrence]) -> bool:
    """Most of an event's cases decide. One whose start is unsure must not draw the others along."""
    return 2 * sum(_same_change(group, found) for found in event) > len(event)


def _same_change(group: Sequence[Occurrence], found: Occurrence) -> bool:
    """They name the same upgrade, or some moment lies between their last good and their first bad runs."""
    first, own = group[0], found.hit
    if first.kind != found.kind or found.kind == "machine":
        return False
    if any((each.hit.series, each.hit.finding.check) == (own.series, own.finding.check) for each in group):
        return False
    theirs = {suspect for each in group for suspect in each.hit.suspects}
    shared = theirs.intersection(own.suspects)
    if any(is_deliberate(suspect.key) for suspect in shared):
        return True
    overlap = found.window[0] < first.window[1] and first.window[0] < found.window[1]
    name_others = found.is_exact and first.is_exact and bool(theirs and own.suspects) and not shared
    return overlap and not name_others


def _incident(
    group: Sequence[Occurrence],
    decisions: Sequence[Decision],
    mutes: Mapping[str, Decision],
    aside: Collection[str],
) -> Incident:
    """`aside` are the ids of the runs that were set aside."""
    first = group[0]
    digest = hashlib.sha256(f"{first.kind} {first.hit.finding.check} {first.raised_by}".encode())
    name = digest.hexdigest()[:_ID_LENGTH]
    said = [
        each
        for each in decisions
        if each.incident == name or any(_marks(each, found, aside) for found in group)
    ]
    hits = [_muted(_decided(found, said, name, aside), found, mutes) for found in group]
    ended = [hit for hit in hits if hit.closed]
    last = max(ended, key=lambda hit: hit.closed or _NO_TIME) if len(ended) == len(hits) else None
    # Cases that were noticed together raised it only with the last of their runs.
    together = [each for each in group if each is first or (first.event and each.event == first.event)]
    opened = max(each.hit.opened for each in together)
    texts = {each.action: each.text for each in said}
    history = first.subject.history
    return Incident(
        id=name,
        suite=history.identity["suite"],
        branch=next(iter(history["branch"][history["id"] == first.raised_by]), None) or None,
        kind=first.kind,
        state=last.state if last else "open",
        began=min(each.hit.began for each in group if each.hit.opened <= opened),
        opened=opened,
        closed=last.closed if last else None,
        hits=tuple(sorted(hits, key=_worst_first)),
        host=first.host,
        owner=texts.get("owner") or next(filter(None, (each.subject.policy.owner for each in group)), None),
        ticket=texts.get("ticket") or None,
        decisions=tuple(said),
    )


def _marks(decision: Decision, found: Occurrence, aside: Collection[str]) -> bool:
    """Whether a decision is about this hit. The run that it was made at tells the branch that it was made on."""
    history, check = found.subject.history, found.host or found.hit.finding.check
    for mark in decision.marks:
        if mark.series in history.keys and mark.check == check and _fits_in_time(mark, found):
            outlived_its_run = mark.run in aside and found.hit.began.timestamp() <= mark.time
            if outlived_its_run or mark.run in history["id"]:
                return True
    return False


def _fits_in_time(mark: Mark, found: Occurrence) -> bool:
    """Runs that are set aside can make a change show later, and an older history can make it show sooner."""
    hit = found.hit
    if mark.opened is None:
        return hit.began.timestamp() <= mark.time and (
            hit.closed is None or mark.time < hit.closed.timestamp()
        )
    times = (time for time in (mark.began, mark.opened) if time is not None)
    return any(found.window[0] < time <= hit.opened.timestamp() for time in times)


def _decided(found: Occurrence, decisions: Sequence[Decision], name: str, aside: Collection[str]) -> Hit:
    """By the last decision on its state. A limit is changed in the suite: no decision closes it."""
    hit = found.hit
    if hit.finding.check == "limits":
        return hit
    for decision in reversed(decisions):
        is_of_whole = decision.incident == name and hit.began <= decision.time
        if decision.action in _STATES and (is_of_whole or _marks(decision, found, aside)):
            state = _STATES[decision.action]
            return (
                hit if state == "open" else replace(hit, state=state, closed=max(decision.time, hit.opened))
            )
    return hit


def _muted(hit: Hit, found: Occurrence, mutes: Mapping[str, Decision]) -> Hit:
    mute = mute_of(found.subject, mutes)
    return replace(hit, muted_until=mute.until) if mute and hit.state == "open" else hit


def mute_of(subject: Subject | None, mutes: Mapping[str, Decision]) -> Decision | None:
    """A case stays muted when it goes on under another workload."""
    while subject and mutes:
        if found := next((mutes[key] for key in subject.line.judged.keys if key in mutes), None):
            return found
        subject = subject.predecessor
    return None


def _worst_first(hit: Hit) -> tuple[bool, bool, float, str]:
    return not hit.fails, hit.finding.check != SPEED, -(hit.finding.change or 0), hit.case
