"""The detector on plain series, one value a night: where each changed, and on which rows that raised an alarm."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.changes.follow import follow
from stepwatch.analysis.changes.hindsight import settled_starts
from stepwatch.analysis.changes.panel import Trace
from stepwatch.analysis.changes.placing import robust_mean
from stepwatch.analysis.changes.shifts import Followed
from stepwatch.model.policy import Policy
from stepwatch.model.steps import Floats

_BLOCK, _RUN_IN = 768, 256
"""A longer series is followed in blocks side by side, each learning first from the rows before it."""
_DAY = 86400.0


@dataclass(frozen=True)
class ChangePoint:
    index: int
    """The first row of the new level."""
    first_flagged: int | None
    """The row at which it was first noticed. None where only hindsight shows it."""
    change: float


@dataclass(frozen=True)
class Detection:
    changes: tuple[ChangePoint, ...] = ()
    alarms: tuple[int, ...] = ()
    """The rows at which, seeing none after them, it raised a new regression."""
    noise: float | None = None
    """The standard deviation of a row around its level, as a share, stray nights aside. None without rows."""


class _Block(NamedTuple):
    series: int
    offset: int
    own_from: int
    costs: Floats


def detect(series: Sequence[ArrayLike], min_change: float = Policy.min_change) -> list[Detection]:
    """Judge series of times or other costs, each by itself.

    A row that is not a positive number keeps its place in the count and is otherwise left out.
    """
    raw = [np.asarray(values, np.float64) for values in series]
    rows = [np.flatnonzero((values > 0) & (values < np.inf)) for values in raw]
    costs = [np.log(values[kept]) for values, kept in zip(raw, rows, strict=True)]
    least, blocks = math.log1p(min_change), list(_blocks(costs))
    traces = [
        [Trace(np.arange(0, len(block.costs) * _DAY, _DAY), block.costs, least, Policy.noise)]
        for block in blocks
    ]
    followed = defaultdict(list)
    for block, suite in zip(blocks, follow(traces), strict=True):
        followed[block.series].append((block, suite.series[0]))
    return [
        _join(costs[i], kept.tolist(), followed[i], least) if len(kept) else Detection()
        for i, kept in enumerate(rows)
    ]


def _blocks(costs: Sequence[Floats]) -> Iterator[_Block]:
    for i, values in enumerate(costs):
        for begin in range(0, len(values), _BLOCK):
            offset = max(begin - _RUN_IN, 0)
            yield _Block(i, offset, begin, values[offset : begin + _BLOCK])


def _join(costs: Floats, rows: list[int], blocks: list[tuple[_Block, Followed]], least: float) -> Detection:
    """One series from its blocks. `rows` holds each value's row in the input."""
    starts: list[int] = []
    noticed: list[tuple[int, bool]] = []
    alarms: list[int] = []
    for block, found in blocks:
        seam = block.own_from - _RUN_IN // 2  # a block knows little about the changes near its end
        settled = [block.offset + row for row in settled_starts(block.costs, found, least)]
        starts = [row for row in starts if row < seam] + [row for row in settled if row >= seam]
        own = block.own_from - block.offset
        noticed += [
            (block.offset + each.noticed, each.after > each.before)
            for each in found.shifts
            if each.noticed >= own
        ]
        alarms += [block.offset + each.rise.noticed for each in found.episodes if each.rise.noticed >= own]
    sd = found.standing.sd
    spans = list(pairwise([0, *starts, len(costs)]))
    levels = [robust_mean(costs[begin:end], sd)[0] for begin, end in spans]
    changes = []
    for (begin, end), (before, after) in zip(spans[1:], pairwise(levels), strict=True):
        flagged = next(
            (rows[row] for row, rose in noticed if rose == (after > before) and begin <= row <= end), None
        )
        changes.append(
            ChangePoint(rows[begin], flagged, math.expm1(min(after - before, 700)))
        )  # JSON has no infinity
    return Detection(tuple(changes), tuple(rows[row] for row in alarms), sd)
