"""A step's time rank by rank, and who or what holds it up."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from stepwatch.model.steps import Floats

Part = Literal["compute", "communication", "input", "host", "work"]
"""What can make a step longer. Waiting for a peer only follows from one of these on that peer.

`work` is compute and host together, which a log cannot tell apart.
"""
DATA_WAIT, PEER_WAIT = "data_wait", "peer_wait"
"""On a step line: the seconds that its rank waited for input, and those that it was blocked in collectives."""
HOST_OF_RANK = "host_of_rank_"
"""With a rank's number, the fact under which a reading has the host that this rank announced."""
_SHARED = 0.5
"""A rank shares a delay if it has more than this much of it."""


@dataclass(frozen=True)
class RankLog:
    """What several ranks logged: tables with a row for each step and a column for each rank, NaN where unknown."""

    steps: Floats
    ranks: Floats
    tables: Mapping[str, Floats]
    """`seconds`, `time`, `data_wait` and `peer_wait`."""


@dataclass(frozen=True, kw_only=True)
class RankParts:
    """The seconds of a mean step on one rank. From a log, `compute` holds the host's time too."""

    rank: int
    compute: float
    communication: float = 0.0
    waiting: float = 0.0
    """In a collective, before the last rank arrives."""
    input: float = 0.0
    host: float = 0.0
    node: str | None = None

    @property
    def step(self) -> float:
        return self.compute + self.communication + self.waiting + self.input + self.host

    def seconds_in(self, part: Part) -> float:
        return self.compute + self.host if part == "work" else float(getattr(self, part))


@dataclass(frozen=True)
class Delay:
    """Seconds a step that are lost to one part: a straggler's lead, or the cause of a slowdown."""

    part: Part
    rank: int | None
    """The worst one. None where most ranks share it, or where it moves among them."""
    seconds: float
    moves: bool = False


@dataclass(frozen=True, kw_only=True)
class StepParts:
    """Where a step's time goes on each rank, by a profile or by a log."""

    ranks: tuple[RankParts, ...]
    straggler: Delay | None = None
    """None where no rank holds the others up, or where that cannot be told."""
    knows_waiting: bool = True
    """False where waiting for a peer may be hidden in another part, as when some ranks' traces are missing."""
    from_log: bool = False

    @property
    def late_ranks(self) -> list[int]:
        """The straggler, and those that have over half of its lead in the same part."""
        lead = self.straggler
        if lead is None or lead.rank is None:
            return []
        worst = next((each for each in self.ranks if each.rank == lead.rank), None)
        if worst is None:
            return [lead.rank]
        near = _SHARED * max(lead.seconds, 0)
        return [
            each.rank
            for each in self.ranks
            if worst.seconds_in(lead.part) - each.seconds_in(lead.part) <= near
            and each.waiting - worst.waiting <= near
        ]

    def node_of(self, rank: int | None) -> str | None:
        return next((each.node for each in self.ranks if each.rank == rank), None)


@dataclass(frozen=True, kw_only=True)
class Slowdown:
    """A step's parts before and after a change, and the one that accounts for it."""

    before: StepParts
    after: StepParts
    step_time: tuple[float, float]
    cause: Delay | None
    """None unless the step got slower, and one part accounts for most of that."""
    runs: tuple[str, str] | None = None
    """The ids of the runs whose parts these are."""

    @property
    def slowed_ranks(self) -> list[int]:
        """Those that have the cause. None does where it moves."""
        cause = self.cause
        if cause is None or cause.moves:
            return []
        gained = gains(self.before, self.after, cause.part)
        return [rank for rank, seconds in gained.items() if seconds > _SHARED * cause.seconds]


def gains(before: StepParts, after: StepParts, part: Part) -> dict[int, float]:
    """By rank. One that is new is measured against the usual rank."""
    was = {each.rank: each.seconds_in(part) for each in before.ranks}
    usual = float(np.median(list(was.values())))
    return {each.rank: each.seconds_in(part) - was.get(each.rank, usual) for each in after.ranks}


def parts_to_json(parts: StepParts | None) -> dict[str, Any]:
    """As `profile show --json` prints them."""
    return {
        "ranks": [{"rank": each.rank, "step": each.step, **asdict(each)} for each in parts.ranks]
        if parts
        else [],
        "straggler": asdict(parts.straggler) if parts and parts.straggler else None,
    }


def cause_to_json(slowdown: Slowdown | None) -> dict[str, Any] | None:
    if slowdown is None or slowdown.cause is None:
        return None
    return asdict(slowdown.cause) | {
        "ranks": slowdown.slowed_ranks,
        "node": slowdown.after.node_of(slowdown.cause.rank),
        "source": "logs" if slowdown.after.from_log else "profiles",
        "runs": slowdown.runs,
    }
