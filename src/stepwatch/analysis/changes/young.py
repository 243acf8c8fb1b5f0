"""A young level soon follows a step, and leaves no more errors to weigh. So a series' first nights are also tested
as a whole, by the best split into two samples, as in the first phase of a control chart.
"""

import math
from collections.abc import Iterator

import numpy as np

from stepwatch.analysis.changes.monitor import Look, Monitor
from stepwatch.analysis.changes.placing import robust_mean
from stepwatch.model.steps import Floats, Mask

_NIGHTS, _FEWEST_BEFORE, _FEWEST_AFTER = 20, 2, 3
_SIZE, _EVIDENCE = 3.0, 8.0
"""The standard deviations and the standard errors by which the later nights must be worse."""


class YoungSeries:
    def __init__(self, nights: Monitor) -> None:
        self._nights = nights
        self._counts = np.zeros(len(nights.level), np.int64)
        self._first_sum, self._excess_variance = np.zeros((2, len(nights.level)))

    def learn(self, look: Look) -> None:
        ran = np.isfinite(look.values)
        self._first_sum += np.where(ran & (self._counts < _FEWEST_BEFORE), look.values, 0)
        self._counts += ran
        # The doubt about a host is no part of the noise, and may be all that parts two samples.
        is_doubted = ran & (self._counts > 1) & (look.excess_variance > self._excess_variance)
        self._excess_variance[is_doubted] = look.excess_variance[is_doubted]

    def rises(self, look: Look, ran: Mask) -> Iterator[tuple[int, int]]:
        """The column of each series that has risen, and the step at which it did."""
        nights = self._nights
        is_young = (self._counts >= _FEWEST_BEFORE + _FEWEST_AFTER - 1) & (self._counts < _NIGHTS)
        sd = np.sqrt(nights.noise.fresh_sd**2 + np.maximum(self._excess_variance, look.excess_variance))
        is_high = look.values - self._first_sum / _FEWEST_BEFORE > _SIZE / 2 * sd
        has_shifted = nights.since[: len(ran)] > 0
        for column in np.flatnonzero(ran & is_young & is_high & ~has_shifted).tolist():
            values = nights.values[: nights.step + 1, column]
            steps = np.flatnonzero(np.isfinite(values))
            splits = range(_FEWEST_BEFORE, len(steps) - _FEWEST_AFTER + 1)
            evidence, split = max((_evidence(values[steps], each, sd[column]), each) for each in splits)
            if evidence > _EVIDENCE:
                yield column, int(steps[split])


def _evidence(values: Floats, split: int, sd: float) -> float:
    """Standard errors between the nights from a split on and those before it. 0 for a small or a passing rise."""
    (before, earlier), (after, later) = robust_mean(values[:split], sd), robust_mean(values[split:], sd)
    lasts = (values[-_FEWEST_AFTER:] > (before + after) / 2).all() and values[split] > (before + after) / 2
    if not lasts or after - before < _SIZE * sd or earlier < _FEWEST_BEFORE or later < _FEWEST_AFTER:
        return 0.0
    return (after - before) / (sd * math.sqrt(1 / earlier + 1 / later))
