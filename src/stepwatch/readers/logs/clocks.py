"""Step times from a clock that runs on: the lines' timestamps, their arrival, or a trainer's elapsed time."""

import numpy as np

from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import ARRIVED, Rows, carried_forward, column

_TICKS = 20
"""An interval is trusted alone when it spans so many ticks of its clock, which bounds its error by 5%."""
_AT_ONCE = 0.001
"""Lines that are less than so many seconds apart were written together."""
_BURSTS = 0.25
"""A busy machine joins a few lines now and then. Where this share is joined, the output is buffered."""


def line_clock(rows: Rows) -> Floats:
    """When each line was printed: by its timestamp, or by its arrival where that is finer. NaN for bursts."""
    stamps = stamp_clock(rows)
    arrived = arrival_clock(rows) if resolution_of(stamps) > 0 else None
    return stamps if arrived is None else arrived


def stamp_clock(rows: Rows) -> Floats:
    """The lines' timestamps, unless they are those of buffered output, as a CI service gives them."""
    stamps = column(rows, "time")
    return np.full(len(stamps), np.nan) if in_bursts(stamps) else stamps


def arrival_clock(rows: Rows) -> Floats | None:
    """When stepwatch saw each line arrive; None if it did not, or they came in bursts."""
    arrived = column(rows, ARRIVED)
    return arrived if np.isfinite(arrived).sum() > 1 and not in_bursts(arrived) else None


def in_bursts(clock: Floats) -> bool:
    """Whether lines come several at once, with pauses between that are longer than the clock can explain."""
    gaps = np.abs(np.diff(clock[np.isfinite(clock)]))
    together = gaps < _AT_ONCE
    if not len(gaps) or together.mean() < _BURSTS:
        return False
    return resolution_of(clock) == 0 or (not together.all() and bool(np.median(gaps[~together]) > 2))


def tick_of(clock: Floats) -> float:
    """As `resolution_of`, for a clock that may be rounded to four digits, as Trainer's is."""
    known = clock[np.isfinite(clock) & (clock > 0)]
    ticks = 10 ** (np.floor(np.log10(known)) - 3)
    rounded = len(known) and np.allclose(known / ticks, (known / ticks).round(), rtol=0, atol=1e-6)
    return max(resolution_of(clock), float(ticks.max()) if rounded else 0.0)


def resolution_of(clock: Floats) -> float:
    """One second for a clock that shows no fraction; otherwise too little to matter."""
    known = clock[np.isfinite(clock)]
    return 1.0 if (known == known.round()).all() else 0.0


def seconds_from_clock(step: Floats, clock: Floats, tick: float) -> Floats:
    """The mean step time since the row before; NaN for the first row and where the clock went back.

    Where the clock is too coarse for single intervals, neighbours pool theirs. A stall stands alone.
    """
    seconds = np.full(len(step), np.nan)
    rows = np.flatnonzero(np.isfinite(clock))
    if not tick:  # of lines that came together, only the last came on time
        rows = rows[np.diff(clock[rows], append=np.inf) != 0]
    gaps, counts = np.diff(clock[rows]), np.diff(step[rows])
    # Where a coarse clock begins again, it never shows the time that has passed since its last tick.
    timed = ~(carried_forward(np.where(gaps == 0, np.nan, gaps)[::-1])[::-1] < 0)
    rows, counts, gaps = rows[1:][timed], counts[timed], gaps[timed]
    if not gaps.sum() > 0:
        return seconds
    if np.median(gaps) < _TICKS * tick:
        pool = _pools(gaps, counts, tick)
        seconds[rows] = (np.bincount(pool, gaps) / np.bincount(pool, counts))[pool]
    else:
        seconds[rows] = gaps / counts
    seconds[seconds == 0] = np.nan
    return seconds


def _pools(gaps: Floats, counts: Floats, tick: float) -> np.typing.NDArray[np.intp]:
    stall = gaps > 1.5 * np.median(gaps / counts) * counts + 2 * tick
    pool = np.zeros(len(gaps), np.intp)
    number = -1
    for part in np.split(np.arange(len(gaps)), np.flatnonzero(stall[1:] | stall[:-1]) + 1):
        # A pool ends at the first line after a tick, where the clock is most nearly right.
        ticks = np.flatnonzero(gaps[part] > 0) + 1
        count = int(np.clip(gaps[part].sum() // (_TICKS * tick), 1, max(len(ticks), 1)))
        for rows in np.split(part, [each[-1] for each in np.array_split(ticks, count)[:-1]]):
            number += 1
            pool[rows] = number
    return pool
