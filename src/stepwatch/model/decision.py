"""A decision: what a person said. It is kept for good, and a later one undoes it."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal

Action = Literal[
    "accept",
    "invalid",
    "reopen",
    "owner",
    "ticket",
    "note",
    "invalidate",
    "remove",
    "supersede",
    "restore",
    "mute",
    "unmute",
]
_REMOVALS = ("remove", "supersede")


@dataclass(frozen=True)
class Mark:
    """One check of one series, as the author of a decision saw it. The decision covers no more than that."""

    series: str
    check: str
    run: str
    """The newest run then."""
    time: float
    """That run's, in Unix seconds."""
    opened: float | None = None
    began: float | None = None
    """When the regression was noticed, and when its first bad run began."""
    change: float | None = None
    cause: str | None = None
    """Of a failure."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    id: str
    time: datetime
    who: str | None
    action: Action
    text: str = ""
    """The reason, the note, the owner or the ticket."""
    incident: str | None = None
    """None where it is about a pull request, a branch that inherited the incident, or a case that is retired."""
    marks: tuple[Mark, ...] = ()
    runs: tuple[str, ...] = ()
    """Those that are set aside, removed or restored."""
    digests: tuple[str, ...] = ()
    """Of each removed run: how it had been read. Imported with other options, it is not what was removed."""
    successors: tuple[str, ...] = ()
    """Of each superseded run: the one that took its place."""
    series: tuple[str, ...] = ()
    """Those that are muted or unmuted."""
    until: datetime | None = None

    @property
    def counts_from(self) -> float:
        """In a replay: from the newest run that it is about, so that a past date can be judged and then accepted."""
        return max((mark.time for mark in self.marks), default=self.time.timestamp())


def decision_to_json(decision: Decision) -> dict[str, Any]:
    times = {"time": decision.time.isoformat(), "until": decision.until and decision.until.isoformat()}
    return asdict(decision) | times


def decision_from_json(data: object) -> Decision:
    """A damaged document raises ValueError."""
    import msgspec  # only reading needs it

    decision = msgspec.convert(data, Decision)
    if not (decision.id.isascii() and decision.id.isalnum() and len(decision.id) <= 64):
        raise ValueError("its id is not letters and digits")
    if any(time and time.tzinfo is None for time in (decision.time, decision.until)):
        raise ValueError("a time has no zone")
    return decision


def set_aside(decisions: Iterable[Decision]) -> dict[str, Decision]:
    """By run id, the decision that keeps it out of every verdict. The decisions are oldest first."""
    found: dict[str, Decision] = {}
    for decision in decisions:
        if decision.action in ("invalidate", *_REMOVALS):
            found |= dict.fromkeys(decision.runs, decision)
        elif decision.action == "restore":
            for run in decision.runs:
                found.pop(run, None)
    return found


def removed(decisions: Iterable[Decision]) -> dict[str, Decision]:
    """By run id, the decision that keeps it out of the store. The decisions are oldest first."""
    return {run: each for run, each in set_aside(decisions).items() if each.action in _REMOVALS}


def with_successors(decisions: Sequence[Decision]) -> list[Decision]:
    """What was decided at a run holds at the one that has superseded it. The decisions are oldest first."""
    successors: dict[str, str] = {}
    found = []
    for decision in reversed(decisions):
        if any(mark.run in successors for mark in decision.marks):
            marks = tuple(replace(mark, run=successors.get(mark.run, mark.run)) for mark in decision.marks)
            decision = replace(decision, marks=marks)
        found.append(decision)
        pairs = zip(decision.runs, decision.successors, strict=False)
        successors |= {old: successors.get(new, new) for old, new in pairs}
    return found[::-1]


def muted(decisions: Iterable[Decision], now: datetime) -> dict[str, Decision]:
    """By series key, the decision that mutes it at some time. The decisions are oldest first."""
    newest = {key: each for each in decisions if each.action in ("mute", "unmute") for key in each.series}
    return {key: each for key, each in newest.items() if each.until and each.until > now}
