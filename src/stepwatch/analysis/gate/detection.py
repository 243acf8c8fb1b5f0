"""The gate on plain series, one value a night: where each changed, and on which rows that raised an alarm."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.changes.find import find_each
from stepwatch.analysis.changes.hindsight import settled_starts
from stepwatch.analysis.changes.traces import Levels, Trace
from stepwatch.analysis.gate.rises import rises_in
from stepwatch.analysis.stats.levels import level_of
from stepwatch.model.detection import ChangePoint, Detection
from stepwatch.model.policy import Policy
from stepwatch.model.steps import Floats

_BLOCK, _RUN_IN = 768, 256
"""A longer series is followed in blocks side by side, each learning first from the rows before it."""
_DAY = 86400.0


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
        Trace(np.arange(0, len(block.costs) * _DAY, _DAY), block.costs, least, Policy.noise)
        for block in blocks
    ]
    followed = defaultdict(list)
    for block, levels in zip(blocks, find_each(traces), strict=True):
        followed[block.series].append((block, levels))
    return [
        _join(costs[i], kept.tolist(), followed[i], least) if len(kept) else Detection()
        for i, kept in enumerate(rows)
    ]


def _blocks(costs: Sequence[Floats]) -> Iterator[_Block]:
    for i, values in enumerate(costs):
        for begin in range(0, len(values), _BLOCK):
            offset = max(begin - _RUN_IN, 0)
            yield _Block(i, offset, begin, values[offset : begin + _BLOCK])


def _join(costs: Floats, rows: list[int], blocks: list[tuple[_Block, Levels]], least: float) -> Detection:
    """One series from its blocks. `rows` holds each value's row in the input."""
    starts: list[int] = []
    noticed: list[tuple[int, bool]] = []
    alarms: list[int] = []
    for block, found in blocks:
        seam = block.own_from - _RUN_IN // 2  # a block knows little about the changes near its end
        settled = [block.offset + row for row in settled_starts(found, least)]
        starts = [row for row in starts if row < seam] + [row for row in settled if row >= seam]
        own = block.own_from - block.offset
        noticed += [
            (block.offset + each.noticed, each.size > 0) for each in found.shifts if each.noticed >= own
        ]
        raised = (rise.shift.noticed for rise in rises_in(found, least))
        alarms += [block.offset + row for row in raised if row >= own]
    spans = list(pairwise([0, *starts, len(costs)]))
    levels = [level_of(costs[begin:end], found.sd) for begin, end in spans]
    changes = []
    for (begin, end), (before, after) in zip(spans[1:], pairwise(levels), strict=True):
        flagged = (rows[row] for row, rose in noticed if rose == (after > before) and begin <= row <= end)
        change = math.expm1(min(after - before, 700))  # JSON has no infinity
        changes.append(ChangePoint(rows[begin], next(flagged, None), change))
    return Detection(tuple(changes), tuple(rows[row] for row in sorted(alarms)), found.sd)
