"""The time, weight and work of each step, from whatever a trainer logs of them."""

from collections.abc import Iterable

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import (
    COUNTED,
    DISSENT,
    FROM_CLOCK,
    WITH_EVALUATION,
    Dialect,
    Rows,
    carried_forward,
    column,
)
from stepwatch.readers.logs.clocks import line_clock, resolution_of, seconds_from_clock, tick_of

RATES = {
    "tokens_rate": ("tokens", "tokens_per_second"),
    "device_tokens_rate": ("device_tokens", "tokens_per_second_per_device"),
    "device_flops_rate": ("device_flops", None),
}
"""For each rate: the work that it gives with a step's time, and the column that keeps it where there is no time."""
_LONGEST_STEP, _MOST_WORK = 1e7, 1e30
_FEW_LINES = 5
_EVEN = 1.5
"""Intervals that differ by less than this factor are one, as are those of steps 1, 10, 20 and 30."""


def timed(rows: Rows, dialect: Dialect, facts: Facts, event_steps: Iterable[float]) -> Rows:
    """An attempt's steps, given one row each, with their times, weights and work."""
    with np.errstate(all="ignore"):  # nonsense in a log becomes "not logged"
        rows = rows | dialect.derive(rows, facts) if dialect.derive else dict(rows)
        if np.isnan(column(rows, "seconds")).all() and not rows.keys() & {DISSENT, WITH_EVALUATION}:
            rows["seconds"] = rows[FROM_CLOCK] = _from_any_clock(rows)
        rows["seconds"] = _within(rows["seconds"], _LONGEST_STEP)
        rows |= _work(rows)
    for name in rows.keys() & {
        "flops",
        "samples",
        "samples_per_second",
        "memory_bytes",
        *(work for work, _ in RATES.values()),
    }:
        rows[name] = _within(rows[name], _MOST_WORK)
    if "weight" not in rows:
        rows["weight"] = _weights(rows, dialect, event_steps)
    return rows


def _within(values: Floats, most: float) -> Floats:
    return np.where((values >= 0) & (values < most), values, np.nan)


def _from_any_clock(rows: Rows) -> Floats:
    """The trainer's own clock, unless the lines' times are finer. A line that is only counted is no one step."""
    if COUNTED in rows:
        return np.full(len(rows["step"]), np.nan)
    lines, own = line_clock(rows), column(rows, "_clock")
    finer_lines = resolution_of(lines) == 0 and tick_of(own) > 0
    if np.isfinite(own).any() and not finer_lines:
        return seconds_from_clock(rows["step"], own, tick_of(own))
    return seconds_from_clock(rows["step"], lines, resolution_of(lines))


def _work(rows: Rows) -> Rows:
    found, untimed = {}, np.isnan(rows["seconds"]).all()
    if "_token_count" in rows and "tokens" not in rows and COUNTED not in rows:
        found["tokens"] = _per_step(rows["_token_count"], rows["step"])
    for rate, (work, as_logged) in RATES.items():
        if rate in rows and untimed and as_logged:
            found[as_logged] = np.where(rows[rate] > 1 / _MOST_WORK, _within(rows[rate], _MOST_WORK), np.nan)
        elif rate in rows and work not in rows:
            found[work] = rows[rate] * rows["seconds"]
    return found


def _per_step(counter: Floats, step: Floats) -> Floats:
    """What each step adds to a counter. Some begin again at a resume, so only a fresh start counts from 0."""
    read = np.flatnonzero(np.isfinite(counter))
    fresh = len(step) < 2 or step[0] <= step[1] - step[0]
    added = np.diff(counter[read], prepend=0 if fresh else np.nan) / np.diff(step[read], prepend=0)
    added[~(added > 0)] = np.nan  # a trainer that does not count logs 0
    return np.append(added, np.nan)[np.searchsorted(read, np.arange(len(step)))]


def _weights(rows: Rows, dialect: Dialect, event_steps: Iterable[float]) -> Floats:
    """How many steps each line stands for."""
    step = rows["step"]
    intervals = _intervals(step, dialect)
    if FROM_CLOCK in rows:  # each time is the mean since the last reading of the clock, however long ago
        return np.append(intervals[0], np.diff(step))
    if dialect.averaged:
        return intervals
    # A line tells of its own step, and is a sample of those between. A step that also evaluated is not.
    special = np.isin(step, list(event_steps))
    even = intervals[1:].max(initial=0) < _EVEN * intervals[1:].min(initial=np.inf)
    if len(step) <= _FEW_LINES or (even and not special[1:].any()):
        return np.ones(len(step))
    special[0], intervals[0] = True, 1
    weights = np.where(special, 1, intervals)
    ordinary = carried_forward(np.where(special, np.nan, np.arange(len(step))))
    passed_on = special & np.isfinite(ordinary)
    np.add.at(weights, ordinary[passed_on].astype(np.intp), intervals[passed_on] - 1)
    return weights


def _intervals(step: Floats, dialect: Dialect) -> Floats:
    """The logging interval at each line. A wider gap than usual is a lost line, unless the next or last is as wide."""
    gaps = np.diff(step)
    usual = float(np.ceil(np.median(gaps))) if len(gaps) else 1.0
    first = np.clip(step[0] + 1 - (dialect.origin or 0), 1, usual)
    if (
        len(gaps) >= _FEW_LINES and (gaps == usual).mean() < 0.5
    ):  # logged by the clock, not every so many steps
        usual = np.inf
    repeated = (np.diff(gaps, prepend=np.nan) == 0) | (np.diff(gaps, append=np.nan) == 0)
    return np.append(first, np.where(repeated, gaps, np.clip(gaps, 1, usual)))


def flop_rounding(rows: Rows) -> float:
    """By what share the digits of the logged rates can be off in the FLOPs of a token."""
    flops = (
        column(rows, "_tflops_rate") if "_tflops_rate" in rows else column(rows, "device_flops_rate") / 1e12
    )
    tokens = column(rows, "device_tokens_rate" if "device_tokens_rate" in rows else "tokens_rate")
    return _rounding(flops, 0.1) + _rounding(tokens, 1.0) if np.isfinite(flops).any() else 0.0


def _rounding(values: Floats, coarsest: float) -> float:
    """Half a last digit, as a share. No trainer rounds further than to `coarsest`, or to three digits."""
    known = values[np.isfinite(values) & (values > 0) & (values < _MOST_WORK)][-1000:]
    if not len(known):
        return 0.0
    usual = float(np.sort(known)[len(known) // 2])
    digit = max(coarsest, 10 ** (np.floor(np.log10(usual)) - 2))
    while digit > usual * 1e-5 and not np.allclose(known / digit, (known / digit).round(), rtol=0, atol=1e-6):
        digit /= 10
    return float(min(digit / 2 / usual, 1.0))
