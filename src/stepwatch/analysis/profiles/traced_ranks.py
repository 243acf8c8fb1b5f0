"""A step's five parts on each rank, and its straggler, from the traces of all the ranks.

The rank that comes last to a collective spends the least time in it. That time is communication on every rank, and
what the others spend beyond it is waiting.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from stepwatch.analysis.profiles.activity import Activity
from stepwatch.analysis.profiles.intervals import covered, union
from stepwatch.analysis.profiles.stragglers import find_lead, straggler_of
from stepwatch.model.profile import Spans
from stepwatch.model.ranks import Delay, RankParts, StepParts
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats, Ints, Mask

_SKEW = 0.25
"""As a share of its length: how far apart the ends of a collective may lie, and it still be the same one."""
_MATCHED = 0.75
"""So much of the time in collectives must be in matched ones, for waiting to be told."""


@dataclass(frozen=True)
class TracedRank:
    """Its activity is fetched each time that it is needed, so that only one rank's is ever in memory."""

    rank: int
    node: str | None
    numbers: Ints
    activity: Callable[[], Activity]


@dataclass(frozen=True)
class _Meetings:
    """The collectives of one kind, last first, over the ranks so far. Times are by the first rank's clock."""

    ranks: int
    ends: Floats
    first_end: Floats
    last_end: Floats
    shortest: Floats
    longest: Floats

    @classmethod
    def of(cls, spans: Spans) -> "_Meetings":
        ends, seconds = spans.end[::-1], (spans.end - spans.start)[::-1]
        return cls(1, ends, ends, ends, seconds, seconds)

    def joined(self, other: "_Meetings") -> "_Meetings":
        both = slice(min(len(self.ends), len(other.ends)))
        ends = other.ends[both] - np.median(other.ends[both] - self.ends[both])  # the clocks may differ
        return _Meetings(
            self.ranks + 1,
            self.ends[both],
            np.minimum(self.first_end[both], ends),
            np.maximum(self.last_end[both], ends),
            np.minimum(self.shortest[both], other.shortest[both]),
            np.maximum(self.longest[both], other.longest[both]),
        )

    @property
    def matched(self) -> Mask:
        """Those that end together, as one collective does."""
        return (self.ranks > 1) & (self.last_end - self.first_end <= _SKEW * self.longest + self.shortest)


def traced_parts(ranks: Sequence[TracedRank], world: int) -> tuple[StepParts, list[Note]]:
    """`world` is the number of ranks in the job, or 0 where that is not known."""
    rows = _shared_steps(ranks)
    meetings: dict[tuple[str, str], _Meetings] = {}
    for rank, own_rows in zip(ranks, rows, strict=True):
        for kind, spans in _collectives_in(rank.activity(), own_rows).items():
            own = _Meetings.of(spans)
            meetings[kind] = meetings[kind].joined(own) if kind in meetings else own
    columns: dict[str, list[Floats]] = {
        name: [] for name in ("compute", "exposed", "input", "host", "waiting")
    }
    in_collectives = in_matched = 0.0
    for rank, own_rows in zip(ranks, rows, strict=True):
        activity = rank.activity()
        collectives = _collectives_in(activity, own_rows)
        waits, matched = _waits(collectives, meetings)
        in_collectives += sum(float((spans.end - spans.start).sum()) for spans in collectives.values())
        in_matched += matched
        alone = covered(activity.computing, activity.bounds)
        waiting = (
            covered(union(activity.computing, activity.sends_and_receives, *waits), activity.bounds) - alone
        )
        for name, column in columns.items():
            column.append(np.maximum(waiting if name == "waiting" else getattr(activity, name), 0)[own_rows])
    tables = {name: np.column_stack(column) for name, column in columns.items()}
    agree = in_matched >= _MATCHED * in_collectives
    missing = world > len(ranks) and bool(tables["exposed"].any())
    if not agree:
        tables["waiting"][:] = 0
    parts = StepParts(ranks=_means(ranks, tables), knows_waiting=agree and not missing)
    straggler = _straggler(ranks, tables, missing) if agree else None
    return replace(parts, straggler=straggler), _notes(len(ranks), world, agree, missing)


def _shared_steps(ranks: Sequence[TracedRank]) -> list[Ints]:
    """Each rank's places of the steps that all have: by their numbers, or else counted from the end."""
    shared = reduce(np.intersect1d, (rank.numbers for rank in ranks))
    if len(shared):
        return [np.flatnonzero(np.isin(rank.numbers, shared)) for rank in ranks]
    fewest = min(len(rank.numbers) for rank in ranks)
    return [np.arange(len(rank.numbers))[-fewest:] for rank in ranks]


def _collectives_in(activity: Activity, rows: Ints) -> dict[tuple[str, str], Spans]:
    since, until = activity.bounds[rows[0]], activity.bounds[rows[-1] + 1]
    found = {}
    for kind, spans in activity.collectives.items():
        if (inside := (spans.end > since) & (spans.end <= until)).any():
            found[kind] = Spans(spans.start[inside], spans.end[inside])
    return found


def _waits(
    collectives: Mapping[tuple[str, str], Spans], meetings: Mapping[tuple[str, str], _Meetings]
) -> tuple[list[Spans], float]:
    """When a rank waited, and how many seconds it spent in the collectives for which that is known."""
    waits, seconds = [], 0.0
    for kind, spans in collectives.items():
        meeting = meetings[kind]
        places = np.flatnonzero(meeting.matched)
        start, end = spans.start[::-1][places], spans.end[::-1][places]
        waits.append(Spans(start, np.maximum(end - meeting.shortest[places], start)))
        seconds += float((end - start).sum())
    return waits, seconds


def _means(ranks: Sequence[TracedRank], tables: Mapping[str, Floats]) -> tuple[RankParts, ...]:
    mean = {name: table.mean(axis=0).tolist() for name, table in tables.items()}
    return tuple(
        RankParts(
            rank=rank.rank,
            node=rank.node,
            compute=mean["compute"][at],
            communication=max(mean["exposed"][at] - mean["waiting"][at], 0.0),
            waiting=mean["waiting"][at],
            input=mean["input"][at],
            host=mean["host"][at],
        )
        for at, rank in enumerate(ranks)
    )


def _straggler(ranks: Sequence[TracedRank], tables: Mapping[str, Floats], missing: bool) -> Delay | None:
    """Ranks in step take equally long, so the one with the least time in collectives has most of its own."""
    step = sum(float(tables[name].mean()) for name in ("compute", "exposed", "input", "host"))
    lead = find_lead(-tables["exposed"], step)
    if lead is None:
        return None
    its_own_collectives = tables["exposed"][np.arange(len(lead.columns)), lead.columns].mean()
    if missing and its_own_collectives > lead.seconds:  # it may itself be waiting for one that is not here
        return None
    numbers = np.array([rank.rank for rank in ranks])
    return straggler_of(
        lead, numbers, {"compute": tables["compute"], "input": tables["input"], "host": tables["host"]}
    )


def _notes(present: int, world: int, agree: bool, missing: bool) -> list[Note]:
    notes = []
    if missing:
        message = f"The traces hold {present:,} of {world:,} ranks, so waiting for the others counts as communication."
        notes.append(Note("ranks-missing", message))
    if not agree and present > 1:
        message = (
            "The ranks' collectives do not end together, so waiting counts as communication and no rank is named. "
            "Profile the same steps of one job on every rank."
        )
        notes.append(Note("ranks-unmatched", message))
    return notes
