"""Step times for trainers that log only a clock."""

import numpy as np

from stepwatch.model.steps import Floats

_TICKS = 20
"""An interval is trusted alone when it spans so many ticks of its clock, which bounds its error by 5%."""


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
    gaps, counts = np.diff(clock[rows]), np.diff(step[rows])
    rows, counts, gaps = rows[1:][gaps >= 0], counts[gaps >= 0], gaps[gaps >= 0]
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
        for rows in np.array_split(part, int(np.clip(gaps[part].sum() // (_TICKS * tick), 1, len(part)))):
            number += 1
            pool[rows] = number
    return pool
