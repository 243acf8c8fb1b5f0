"""The steps of a run, thinned so that a browser draws them at once and every spike stays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.run.logged import by_step
from stepwatch.analysis.run.summary import last_attempts, settle
from stepwatch.analysis.run.warmup import NEAR_ZERO
from stepwatch.model.metrics import Metric
from stepwatch.model.run import Run
from stepwatch.model.steps import Floats, Ints

STRETCHES = 1000
"""A longer run is cut into so many stretches, of which the slowest and the fastest step are drawn."""
MOST_MARKS = 300
_LEAST_BINS, _MOST_BINS, _LEAST_SPAN = 7, 40, 0.002
LOSS = "loss"


@dataclass(frozen=True)
class Histogram:
    low: float
    width: float
    counts: Ints


@dataclass(frozen=True)
class StepsView:
    """Steps that a restart did again are as of the last attempt."""

    count: int
    number: Ints
    seconds: Floats
    """As logged."""
    marks: Mapping[str, list[int]]
    """By kind, the numbers of its slowest steps."""
    totals: Mapping[str, int]
    """How many steps of each kind there are."""
    counted: Mapping[int, float]
    """By marked step: the time that the run's figures give it, where that is not the logged one."""
    curves: Mapping[str, tuple[Ints, Floats]]
    """The loss, and each metric that the step lines give."""
    loss_broke_at: int | None
    histogram: Histogram | None


def steps_view(run: Run, metrics: Iterable[Metric] = ()) -> StepsView:
    steps, summary = run.steps, run.summary
    in_order = bool((steps.number[1:] > steps.number[:-1]).all())
    rows = np.arange(len(steps)) if in_order else _last_attempts_in_order(run)
    number, seconds = steps.number[rows], steps.seconds[rows]

    def places(numbers: Sequence[int]) -> Ints:
        return number[:-1].searchsorted(numbers) if len(number) else rows

    left_out = places((*summary.warmup, *summary.profiled))
    settled = seconds.copy()
    settled[left_out] = np.nan
    counted = _as_counted(run, rows, settled)
    kinds = {"warm-up": left_out[: len(summary.warmup)], "profiled": left_out[len(summary.warmup) :]}
    kinds["outlier"] = places([outlier.step for outlier in summary.outliers])
    if counted is not settled:
        kinds["shared"] = np.flatnonzero(np.abs(counted - settled) > 1e-9)
    if not in_order or (len(steps) and steps.attempt[-1]):
        kinds["restart"] = np.flatnonzero(np.diff(steps.attempt[rows])) + 1
    if steps.events:
        events = np.array([steps.events.get(row) for row in rows.tolist()], object)
        kinds |= {kind: np.flatnonzero(events == kind) for kind in ("checkpoint", "evaluation")}
    marks = {kind: _slowest(found, seconds) for kind, found in kinds.items() if len(found)}
    drawn: Ints | slice = slice(None)
    if len(rows) > 2 * STRETCHES:
        drawn = np.unique(np.concatenate([extremes(settled), *marks.values()]))
    columns = {metric.name: by_step(metric, steps)[rows] for metric in metrics if metric.column}
    loss = columns[LOSS] = steps.column(LOSS)[rows]
    broken = number[np.isinf(loss)]
    usual = counted.copy()
    usual[kinds["outlier"]] = np.nan
    return StepsView(
        count=len(rows),
        number=number[drawn],
        seconds=seconds[drawn],
        marks={kind: number[found].tolist() for kind, found in marks.items()},
        totals={kind: len(kinds[kind]) for kind in marks},
        counted={int(number[place]): float(counted[place]) for place in marks.get("shared", ())},
        curves={
            name: (number[kept], values[kept])
            for name, values in columns.items()
            if len(kept := extremes(values))
        },
        loss_broke_at=int(broken[0]) if len(broken) else None,
        histogram=_histogram(usual, steps.weight[rows]),
    )


def extremes(values: Floats) -> Ints:
    """The rows that are finite: all of a few, or both ends and each stretch's lowest and highest."""
    [known] = np.isfinite(values).nonzero()
    if len(known) <= 2 * STRETCHES:
        return known
    length = -(-len(known) // STRETCHES)
    stretches = np.append(known, np.full(-len(known) % length, known[-1])).reshape(-1, length)
    ends = [
        stretches[np.arange(len(stretches)), pick(values[stretches], 1)] for pick in (np.argmin, np.argmax)
    ]
    return np.unique(np.concatenate([known[:1], *ends, known[-1:]]))


def _last_attempts_in_order(run: Run) -> Ints:
    rows = np.flatnonzero(last_attempts(run.steps))
    return rows[np.argsort(run.steps.number[rows])]


def _slowest(places: Ints, seconds: Floats) -> Ints:
    if len(places) <= MOST_MARKS:
        return places
    return np.sort(places[np.argsort(-seconds[places], kind="stable")[:MOST_MARKS]])


def _as_counted(run: Run, rows: Ints, settled: Floats) -> Floats:
    """As in the run's figures, where a near-zero step has its time back from a long neighbour."""
    time, summary = run.summary.step_time, run.summary
    if time is None or not len(rows) or not np.fmin.reduce(settled) < NEAR_ZERO * time.median:
        return settled
    found = settle(run.steps, None if summary.rule.startswith("steady/") else len(summary.warmup))
    counted = np.full(len(run.steps), np.nan)
    counted[found.rows] = found.seconds
    return np.where(np.isnan(settled), np.nan, counted[rows])


def _histogram(seconds: Floats, weight: Ints) -> Histogram | None:
    """Outliers are left to the chart of steps: one stall would push all the rest into a single bar."""
    known = np.isfinite(seconds)
    seconds = seconds[known]
    if not len(seconds):
        return None
    low, high = seconds.item(seconds.argmin()), seconds.item(seconds.argmax())
    span = max(high - low, _LEAST_SPAN * abs(high)) or 1.0
    bins = min(max(int(2 * len(seconds) ** 0.5), _LEAST_BINS), _MOST_BINS)
    low, width = (low + high - span) / 2, span / bins
    places = np.minimum(((seconds - low) / width).astype(np.int64), bins - 1)
    return Histogram(low, width, np.bincount(places, weight[known], bins).astype(np.int64))
