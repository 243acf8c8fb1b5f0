"""A run's typical step time from the finest clock that it has, where its log rounds to milliseconds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stepwatch.model.steps import Floats, Ints, Steps

PRECISE_SECONDS = "precise_seconds"
"""A column with the same times unrounded, as from the event file beside a log."""
_TICK = 0.001
_ROUNDING = 0.6 * _TICK
_COARSE = 1.0
"""Seconds a step below which a millisecond is over 0.1% of it."""
_LAGS = (0, -1, 1, -2, 2)
"""A trainer that runs ahead of its device prints a step's line a step or two away from its time."""
_DITHERED = 3
"""Steps that vary over so many milliseconds average their rounding away."""


def with_precise_seconds(steps: Steps, finer: Steps) -> Steps:
    """With the times of another record of the same steps, where the logged ones are those times rounded."""
    by_number = dict(zip(finer.number.tolist(), finer.seconds.tolist(), strict=True))
    precise = np.array([by_number.get(number, np.nan) for number in steps.number.tolist()])
    agree = np.abs(precise - steps.seconds) <= _ROUNDING
    if not _is_coarse(steps.seconds[agree]) or agree.sum() < len(steps) / 2:
        return steps
    return replace(steps, columns={**steps.columns, PRECISE_SECONDS: np.where(agree, precise, np.nan)})


def precise_step_time(steps: Steps, rows: Ints, from_clock: bool) -> float | None:
    """None where the logged times are fine enough, or nothing is finer.

    `from_clock` says that they are differences of a running total, whose rounding does not add up.
    """
    logged = steps.seconds[rows]
    if not _is_coarse(logged):
        return None
    for finer in _finer_clocks(steps):
        known = np.isfinite(finer[rows])
        if known.mean() > 0.5 and np.median(np.abs(finer[rows] - logged)[known]) <= _ROUNDING:
            return _typical(finer[rows][known])
    near = logged[np.abs(logged - np.median(logged)) < 2.5 * _TICK]
    return _typical(logged) if from_clock or len(np.unique(near.round(3))) >= _DITHERED else None


def _is_coarse(seconds: Floats) -> bool:
    in_ticks = bool((np.abs(seconds - seconds.round(3)) <= 1e-9).all())
    return bool(len(seconds)) and in_ticks and bool(np.median(seconds) < _COARSE)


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
