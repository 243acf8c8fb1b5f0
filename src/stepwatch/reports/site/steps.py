"""The steps of a run, thinned so that a browser draws them at once and every spike stays."""

from typing import Any

import numpy as np

from stepwatch.analysis.run.outliers import share_dispatch_time
from stepwatch.model.run import Run
from stepwatch.model.steps import Floats, Ints, Mask

STRETCHES = 1000
"""A longer run is cut into so many stretches, of which the slowest and the fastest step are drawn."""
_MARKS = 300
_BINS = 40


def steps_data(run: Run) -> dict[str, Any]:
    """What the run page draws. Steps that a restart did again are shown as of the last attempt."""
    steps, summary = run.steps, run.summary
    rows = len(steps) - 1 - np.unique(steps.number[::-1], return_index=True)[1]
    number, seconds, loss = steps.number[rows], steps.seconds[rows], steps.column("loss")[rows]
    warm = np.isin(number, summary.warmup)
    left_out = warm | np.isin(number, summary.profiled)
    kinds = {
        "warm-up": warm,
        "profiled": left_out & ~warm,
        "outlier": np.isin(number, [outlier.step for outlier in summary.outliers]),
        "restart": np.diff(steps.attempt[rows], prepend=steps.attempt[rows][:1]) != 0,
        "checkpoint": np.isin(rows, [row for row, event in steps.events.items() if event == "checkpoint"]),
        "evaluation": np.isin(rows, [row for row, event in steps.events.items() if event == "evaluation"]),
    }
    marks = {kind: _slowest(mask, seconds) for kind, mask in kinds.items() if mask.any()}
    settled = np.where(left_out, np.nan, seconds)
    drawn = np.unique(np.concatenate([extremes(settled), *marks.values()]))
    with_loss, broken = extremes(np.where(np.isinf(loss), np.nan, loss)), number[np.isinf(loss)]
    return {
        "count": len(rows),
        "step": number[drawn].tolist(),
        "seconds": rounded(seconds[drawn]),
        "marks": {kind: np.searchsorted(drawn, found).tolist() for kind, found in marks.items()},
        "totals": {kind: int(kinds[kind].sum()) for kind in marks},
        "loss": {"step": number[with_loss].tolist(), "value": rounded(loss[with_loss])},
        "lossBrokeAt": int(broken[0]) if len(broken) else None,
        "histogram": _histogram(_as_counted(settled, summary.rule), steps.weight[rows], kinds["outlier"]),
    }


def extremes(values: Floats) -> Ints:
    """The rows that are not NaN: all of a few, or both ends and each stretch's lowest and highest."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= 2 * STRETCHES:
        return known
    parts = np.array_split(known, STRETCHES)
    ends = [part[pick(values[part])] for part in parts for pick in (np.argmin, np.argmax)]
    return np.unique(np.array([known[0], *ends, known[-1]]))


def rounded(values: Floats) -> list[float | None]:
    """Six digits are more than a chart shows, and half the size."""
    return [float(f"{x:.6g}") if x - x == 0 else None for x in values.tolist()]


def _slowest(mask: Mask, seconds: Floats) -> Ints:
    rows = np.flatnonzero(mask)
    return np.sort(rows[np.argsort(-seconds[rows], kind="stable")[:_MARKS]])


def _as_counted(settled: Floats, rule: str) -> Floats:
    """As in the run's figures, where a near-zero step has its time back from a long neighbour."""
    counted, timed = settled.copy(), np.isfinite(settled)
    if timed.any() and rule != "fixed/0":
        counted[timed] = share_dispatch_time(settled[timed])
    return counted


def _histogram(seconds: Floats, weight: Ints, outlier: Mask) -> dict[str, Any] | None:
    """Outliers are left to the chart of steps: one stall would push all the rest into a single bar."""
    usual = np.isfinite(seconds) & ~outlier
    if not usual.any():
        return None
    low, high = seconds[usual].min(), seconds[usual].max()
    margin = max(0.002 * abs(high) - (high - low), 0) / 2 or (0 if high > low else 0.5)
    bins = int(np.clip(2 * np.sqrt(usual.sum()), 7, _BINS))
    counts, edges = np.histogram(seconds[usual], bins, (low - margin, high + margin), weights=weight[usual])
    return {"middles": ((edges[1:] + edges[:-1]) / 2).tolist(), "counts": counts.tolist()}
