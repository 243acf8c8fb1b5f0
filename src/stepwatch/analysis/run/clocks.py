"""A run's typical step time from the finest clock that it has, where its log rounds to milliseconds."""

from collections.abc import Iterator

import numpy as np

from stepwatch.model.steps import Floats, Ints, Steps

PRECISE_SECONDS = "precise_seconds"
"""A column with the same times unrounded, as from the event file beside a log."""
_TICK = 0.001
_COARSE = 1.0
"""Seconds a step below which a millisecond is over 0.1% of it."""
_LAGS = (0, -1, 1, -2, 2)
"""A trainer that runs ahead of its device prints a step's line a step or two away from its time."""
_DITHERED = 3
"""Steps that vary over so many milliseconds average their rounding away."""


def precise_step_time(steps: Steps, rows: Ints, from_clock: bool) -> float | None:
    """None where the logged times are fine enough, or nothing is finer.

    `from_clock` says that they are differences of a running total, whose rounding does not add up.
    """
    logged = steps.seconds[rows]
    if not len(rows) or np.median(logged) >= _COARSE or np.abs(logged - logged.round(3)).max() > 1e-9:
        return None
    for finer in _finer_clocks(steps):
        known = np.isfinite(finer[rows])
        if known.mean() > 0.5 and np.median(np.abs(finer[rows] - logged)[known]) <= 0.6 * _TICK:
            return _typical(finer[rows][known])
    near = logged[np.abs(logged - np.median(logged)) < 2.5 * _TICK]
    return _typical(logged) if from_clock or len(np.unique(near.round(3))) >= _DITHERED else None


def _finer_clocks(steps: Steps) -> Iterator[Floats]:
    yield steps.column(PRECISE_SECONDS)
    with np.errstate(all="ignore"):
        gaps = np.diff(steps.column("time"), prepend=np.nan) / np.diff(steps.number, prepend=0)
    for lag in _LAGS:
        yield np.roll(gaps, lag)


def _typical(seconds: Floats) -> float | None:
    """The mean of the steps around the median: as robust as that, and not tied to the clock's ticks."""
    low, median, high = np.quantile(seconds, [0.25, 0.5, 0.75])
    return float(seconds[np.abs(seconds - median) <= max(high - low, 1.5 * _TICK)].mean()) or None
