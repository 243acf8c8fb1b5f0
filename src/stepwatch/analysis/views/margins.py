"""All that `compare` goes by for one run a side, worked out for each run alone, so that a page only subtracts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.standing import noise_of
from stepwatch.analysis.stats.estimates import Noise, estimate, last_digit
from stepwatch.analysis.verdicts.checks import Check, speed_checks
from stepwatch.analysis.verdicts.comparison import measurer
from stepwatch.model.history import History
from stepwatch.model.metrics import PRECISE_STEP_TIME, STEP_TIME, Metric
from stepwatch.model.policy import LEARNING, Policy
from stepwatch.model.run import RunInfo
from stepwatch.model.steps import Floats


@dataclass(frozen=True)
class Margin:
    """One check along the runs of a series."""

    check: Check
    shown: str
    """The metric whose figures tell of it."""
    costs: Floats
    """By run: the logarithm of what is judged, signed so that higher is worse. NaN where there is none."""
    bases: Sequence[object]
    """By run: how it was measured. Costs with different bases do not compare."""
    share: float
    """How far two runs can differ before that means something."""
    is_measured: bool
    """Whether the series' own noise is behind the share, and no assumed one."""


def margins_of(
    curves: Sequence[Curve], metrics: Mapping[str, Metric], runs: Sequence[RunInfo], figures: History
) -> list[Margin]:
    """Speed or a user's own metric first, even where nothing is judged. A check that needs several runs has none."""
    if not curves:
        speeds = speed_checks(metrics, Policy(), figures)
        told = [check for check in speeds if not np.isnan(check.values(figures)).all()]
        return [_margin(check, None, runs, figures) for check in told[:1]]
    return [
        _margin(curve.check, _measured_noise(curve), runs, figures)
        for curve in sorted(curves, key=lambda curve: not curve.check.is_main)
        if curve.check.watch.least_runs == 1
    ]


def _measured_noise(curve: Curve) -> Noise | None:
    is_shown = len(curve.runs) >= LEARNING and curve.scale.unit is None and not curve.check.watch.over_median
    return noise_of(curve) if is_shown else None


def _margin(check: Check, noise: Noise | None, runs: Sequence[RunInfo], figures: History) -> Margin:
    values, metric = check.values(figures), check.metric
    positive = values > 0
    costs = np.log(np.where(positive, values, np.nan)) * (1 if metric.better == "lower" else -1)
    chance = estimate([0], [0], noise or Noise(check.noise, math.inf, "assumed")).radius
    rounding = last_digit(values[positive]) if metric.name == STEP_TIME and positive.any() else 0.0
    bases: Sequence[object] = [None] * len(runs)
    if check.is_main:
        bases = list(map(measurer, runs))
    elif metric.basis:
        bases = [run.facts.get(metric.basis) for run in runs]
    share = max(math.expm1(min(max(chance, rounding), 100)), check.min_change)
    is_precise = metric.name == STEP_TIME and np.isfinite(figures.values(PRECISE_STEP_TIME)[positive]).all()
    return Margin(
        check, PRECISE_STEP_TIME if is_precise else metric.name, costs, bases, share, noise is not None
    )
