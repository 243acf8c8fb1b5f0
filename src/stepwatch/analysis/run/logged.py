"""Metrics that summarise one number of the step lines, or that a log states once."""

from collections.abc import Iterable, Mapping

import numpy as np

from stepwatch.model.metrics import STEP_TIME, Metric, metric_named
from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats, Ints, Steps


def summarised(metric: Metric, steps: Steps, rows: Ints, seconds: Floats) -> float | None:
    """A metric over some rows, which took `seconds` a step. None where no such row has it."""
    values = _column(steps, str(metric.column))[rows]
    if metric.statistic == "rate" and metric.name != metric.column and np.isnan(values).all():
        values = _column(steps, metric.name)[rows] * seconds  # the line gives the rate, and not the work
    known = np.isfinite(values)
    if not known.any():
        return None
    values, weights = values[known], steps.weight[rows][known]
    with np.errstate(all="ignore"):
        match metric.statistic:
            case "rate":
                value = float(np.divide(values @ weights, seconds[known] @ weights))
            case "mean":
                value = float(np.average(values, weights=weights))
            case "last":
                value = values[-1]
            case other:
                value = getattr(np, other)(values)
    return float(value) if np.isfinite(value) else None


def by_step(metric: Metric, steps: Steps) -> Floats:
    """What each step tells of a metric; NaN where it tells nothing."""
    values = _column(steps, str(metric.column))
    if metric.statistic != "rate":
        return values
    if metric.name != metric.column and np.isnan(values).all():
        return _column(steps, metric.name)
    with np.errstate(all="ignore"):
        return values / steps.seconds


def stated(facts: Facts, metrics: Iterable[Metric]) -> Mapping[str, float]:
    """The figure of MAD's `performance:` line, under the name of its metric."""
    value, unit = facts.get("performance"), facts.get("performance_metric")
    if not isinstance(value, int | float) or not isinstance(unit, str):
        return {}
    name = metric_named(unit) or "performance"
    for metric in metrics:
        if metric.watch and metric_named(metric.column or "") in (name, "performance"):
            return {metric.name: float(value)}
    return {} if name == STEP_TIME and value <= 0 else {name: float(value)}


def _column(steps: Steps, name: str) -> Floats:
    """By its own name, or else as the last part of a TensorBoard tag; a training tag comes before the others."""
    if name in steps.columns:
        return steps.columns[name]
    tags = [tag for tag in steps.columns if tag.endswith(f"/{name}")]
    tags = [tag for tag in tags if tag.startswith(("train", "tag/"))] or tags
    return steps.column(tags[0] if len(tags) == 1 else name)
