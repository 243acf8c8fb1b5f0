"""The change detector: where a series' level changed, and on which nights that raised an alarm."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.stats.hindsight import level_of, settle, whole_sd
from stepwatch.analysis.stats.tracking import Track, track
from stepwatch.model.policy import Policy
from stepwatch.model.steps import Floats

_BLOCK, _RUN_IN = 2048, 512
"""A longer series is followed in blocks side by side, each learning first from the rows before it."""
_TOGETHER = 600
"""Series that advance at once: few enough for the processor's cache."""


@dataclass(frozen=True)
class ChangePoint:
    index: int
    """The first row of the new level."""
    first_flagged: int | None
    """The row at which it was first noticed. None where only hindsight shows it."""
    change: float


@dataclass(frozen=True)
class Level:
    """The rows from `begin` up to `end`, and their typical value."""

    begin: int
    end: int
    value: float

    def __len__(self) -> int:
        return self.end - self.begin


@dataclass(frozen=True)
class Detection:
    """All that the detector says of one series. Without rows it has no levels."""

    levels: tuple[Level, ...] = ()
    changes: tuple[ChangePoint, ...] = ()
    """One between each two levels."""
    alarms: tuple[int, ...] = ()
    """The rows at which, seeing none after them, it raised a new regression."""
    first_sign: bool = False
    """Whether the last rows hint at a change that is not yet an alarm."""
    noise: float = 0.0
    """The standard deviation of a row around its level, as a share, stray nights aside."""
    correlation: float = 0.0
    """Between the noise of one row and the next."""


class _Block(NamedTuple):
    series: int
    offset: int
    own_from: int
    values: Floats


def detect(series: Sequence[ArrayLike], min_change: ArrayLike = Policy.min_change) -> list[Detection]:
    """Judge series of costs in time order; many in one call are far quicker than one by one.

    A row that is not a positive number keeps its place in the count and is otherwise left out.
    `min_change` is one share for all, or one for each series.
    """
    raw = [np.asarray(values, np.float64) for values in series]
    rows = [np.flatnonzero((values > 0) & (values < np.inf)) for values in raw]
    logs = [np.log(values[kept]) for values, kept in zip(raw, rows, strict=True)]
    least = np.broadcast_to(np.log1p(min_change), len(logs))
    blocks = sorted(_blocks(logs), key=lambda block: -len(block.values))
    followed = defaultdict(list)
    for begin in range(0, len(blocks), _TOGETHER):
        batch = blocks[begin : begin + _TOGETHER]
        tracks = track([block.values for block in batch], [least[block.series] for block in batch])
        for block, found in zip(batch, tracks, strict=True):
            followed[block.series].append((block, found))
    return [
        _join(logs[i], [*rows[i].tolist(), len(raw[i])], followed[i], least[i]) if len(kept) else Detection()
        for i, kept in enumerate(rows)
    ]


def _blocks(logs: Sequence[Floats]) -> Iterator[_Block]:
    for i, values in enumerate(logs):
        for begin in range(0, len(values), _BLOCK):
            offset = max(begin - _RUN_IN, 0)
            yield _Block(i, offset, begin, values[offset : begin + _BLOCK])


def _join(logs: Floats, rows: list[int], blocks: list[tuple[_Block, Track]], least: float) -> Detection:
    """One series from its blocks. `rows` holds each value's row in the input, then the input's length."""
    starts: list[int] = []
    noticed: tuple[list[int], list[int]] = [], []
    for block, found in sorted(blocks, key=lambda pair: pair[0].own_from):
        seam = block.own_from - _RUN_IN // 2  # a block knows little about the changes near its end
        settled = [block.offset + row for row in settle(block.values, found, least)]
        starts = [row for row in starts if row < seam] + [row for row in settled if row >= seam]
        for kept, new in zip(noticed, (found.rises, found.falls), strict=True):
            kept += [row for row in (new + block.offset).tolist() if row >= block.own_from]
    spans = list(pairwise([0, *starts, len(logs)]))
    levels = [level_of(logs[begin:end], whole_sd(found)) for begin, end in spans]
    changes = []
    for (begin, end), (before, after) in zip(spans[1:], pairwise(levels), strict=True):
        flagged = next((rows[row] for row in noticed[after < before] if begin <= row <= end), None)
        changes.append(ChangePoint(rows[begin], flagged, _relative(after - before)))
    return Detection(
        tuple(Level(rows[a], rows[b], math.exp(x)) for (a, b), x in zip(spans, levels, strict=True)),
        tuple(changes),
        tuple(rows[row] for row in noticed[0]),
        found.first_sign,
        whole_sd(found),
        found.correlation,
    )


def _relative(difference: float) -> float:
    return math.expm1(min(difference, 700))  # JSON has no infinity
