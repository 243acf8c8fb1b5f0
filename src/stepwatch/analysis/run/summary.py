"""From a run's raw steps to its figures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stepwatch.analysis.run.clocks import precise_step_time
from stepwatch.analysis.run.efficiency import efficiency
from stepwatch.analysis.run.logged import stated, summarised
from stepwatch.analysis.run.outliers import even_out_bursts, find_outliers, share_dispatch_time
from stepwatch.analysis.run.warmup import find_warmup, fixed_warmup, profiled_rows
from stepwatch.model.accelerator import Accelerator
from stepwatch.model.metrics import PRECISE_STEP_TIME, STEP_TIME, DeclaredMetric, metrics_with
from stepwatch.model.run import Facts, Note, Outlier, StepTime, Summary
from stepwatch.model.steps import Floats, Ints, Mask, Steps

RULE = "steady/2"
"""Changes whenever the same steps would give other figures."""
_FEW = 10
_STALLED = 1.5
_SHIFT = 0.1
_RUNS_AHEAD = 3
"""A trainer with so many unsettled steps logs a step's time without waiting for the device."""


@dataclass(frozen=True)
class Settled:
    """The rows that the statistics cover, and why the others are left out."""

    rows: Ints
    seconds: Floats
    """Of those rows, after near-zero steps have had their share of a long neighbour."""
    warmup: Mask
    profiled: Mask


@dataclass(frozen=True)
class Analysis:
    summary: Summary
    facts: dict[str, Any]
    """What the analysis adds to the run's facts."""
    notes: tuple[Note, ...]


def settle(steps: Steps, warmup: int | None = None) -> Settled:
    """Choose the rows that count. With `warmup=0` that is every timed row, exactly as it was logged."""
    if warmup != 0 and steps.unsettled >= _RUNS_AHEAD and not steps.events:
        steps = replace(steps, seconds=even_out_bursts(steps.seconds))
    timed = np.isfinite(steps.seconds)
    warm = find_warmup(steps) if warmup is None else fixed_warmup(steps, warmup)
    if warmup == 0:
        return Settled(np.flatnonzero(timed), steps.seconds[timed], warm, np.zeros(len(steps), bool))
    profiled = profiled_rows(steps)
    current = last_attempts(steps)
    rows = np.flatnonzero(timed & current & ~warm & ~profiled)
    seconds = share_dispatch_time(steps.seconds[rows]) if len(rows) else steps.seconds[rows]
    return Settled(rows, seconds, warm & current, profiled & current & ~warm)


def last_attempts(steps: Steps) -> Mask:
    """The rows that no later attempt did again, so that each step counts once."""
    last = np.zeros(len(steps), bool)
    last[len(steps) - 1 - np.unique(steps.number[::-1], return_index=True)[1]] = True
    return last


def summarize(
    steps: Steps,
    facts: Facts,
    warmup: int | None = None,
    accelerator: Accelerator | None = None,
    own: Sequence[DeclaredMetric] = (),
    from_clock: bool = False,
) -> Analysis:
    """The figures of a run. `warmup` fixes the number of leading steps to leave out.

    `own` are the user's metrics, and `from_clock` says that the step times are differences of a clock.
    """
    settled = settle(steps, warmup)
    rows, seconds = settled.rows, settled.seconds
    far = find_outliers(seconds)
    rates = efficiency(steps, rows, seconds, facts, accelerator)
    step_time = _step_time(seconds, steps.weight[rows]) if len(rows) else None
    metrics = rates.metrics | _rates_without_times(steps, warmup) | _logged_metrics(steps, settled, own)
    metrics[PRECISE_STEP_TIME] = precise_step_time(steps, rows, from_clock)
    for name, value in stated(facts, metrics_with(own).values()).items():
        if name == STEP_TIME:
            step_time = step_time or StepTime(None, None, None, value, None, None, None)
        elif metrics.get(name) is None:
            metrics[name] = value
    summary = Summary(
        rule=RULE if warmup is None else f"fixed/{warmup}",
        count=int(last_attempts(steps).sum()),
        first=int(steps.number.min()) if len(steps) else None,
        last=int(steps.number.max()) if len(steps) else None,
        warmup=tuple(steps.number[settled.warmup].tolist()),
        profiled=tuple(steps.number[settled.profiled].tolist()),
        outliers=tuple(
            Outlier(int(steps.number[row]), time, steps.events.get(row))
            for row, time in zip(rows[far].tolist(), seconds[far].tolist(), strict=True)
        ),
        step_time=step_time,
        metrics=metrics,
    )
    return Analysis(summary, rates.facts, (*_caveats(steps, settled, summary.step_time), *rates.notes))


def _rates_without_times(steps: Steps, warmup: int | None) -> dict[str, float | None]:
    """Rates that a trainer logs with no step time. Steps are taken to be equal work, so time goes as 1 / rate."""
    found: dict[str, float | None] = {}
    for name in steps.columns.keys() & {"tokens_per_second", "tokens_per_second_per_device"}:
        rates = steps.columns[name]
        if np.isnan(steps.seconds).all():
            settled = settle(replace(steps, seconds=1 / np.where(rates > 0, rates, np.nan)), warmup)
            weights = steps.weight[settled.rows]
            found[name] = 1 / float(np.average(settled.seconds, weights=weights)) if len(weights) else None
    return found


def _logged_metrics(steps: Steps, settled: Settled, own: Sequence[DeclaredMetric]) -> dict[str, float | None]:
    """Steps that have no times cannot settle, so there all but the first of each attempt count."""
    rows, seconds = settled.rows, settled.seconds
    if not np.isfinite(steps.seconds).any():
        rows = np.flatnonzero(last_attempts(steps) & ~settled.warmup)
        seconds = steps.seconds[rows]
    metrics = (metric for metric in metrics_with(own).values() if metric.column)
    return {metric.name: summarised(metric, steps, rows, seconds) for metric in metrics}


def _step_time(seconds: Floats, weight: Ints) -> StepTime:
    """Linearly interpolated quantiles, as if each sample stood there as often as its weight says."""
    weight = weight // np.gcd.reduce(weight)
    order = np.argsort(seconds)
    ends = np.cumsum(weight[order])
    places = np.linspace(0, ends[-1] - 1, 5)
    below, above = (seconds[order][np.searchsorted(ends, at(places), "right")] for at in (np.floor, np.ceil))
    # NumPy's own interpolation, so that figures rounded for other tools match theirs to the last digit.
    low, q25, median, q75, high = (
        float(np.median(pair) if i == 2 and place % 1 else np.quantile(pair, place % 1))
        for i, (place, *pair) in enumerate(zip(places, below, above, strict=True))
    )
    return StepTime(len(seconds), low, q25, median, float(np.average(seconds, weights=weight)), q75, high)


def _caveats(steps: Steps, settled: Settled, time: StepTime | None) -> list[Note]:
    if not len(steps):
        return []
    if not np.isfinite(steps.seconds).any():
        return [Note("no-timing", "The steps have neither times nor usable timestamps.")]
    if time is None:
        return [Note("not-settled", "No step is left after warm-up. Train longer, or set the warm-up lower.")]
    notes = []
    if (count := int(steps.weight[settled.rows].sum())) < _FEW:
        notes.append(Note("few-steps", f"The figures rest on only {count} settled step{'s' * (count > 1)}."))
    if time.mean and time.mean > _STALLED * time.median > 0:
        message = (
            f"Slow steps make the mean {time.mean / time.median:.1f} times the median. Rates include them."
        )
        notes.append(Note("stalls", message))
    if len(settled.seconds) >= 2 * _FEW:
        early, _, late = (np.quantile(part, [0.25, 0.5, 0.75]) for part in np.array_split(settled.seconds, 3))
        apart = early[0] > late[2] or late[0] > early[2]
        if apart and early[1] > 0 and abs(late[1] / early[1] - 1) > _SHIFT:
            message = (
                f"Step time moved from {early[1]:.4g} s in the first third to {late[1]:.4g} s in the last."
            )
            notes.append(Note("unsteady", message))
    return notes
