"""The test of whether two loss curves differ, for the gate, comparisons and tunings alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.stats.student import critical
from stepwatch.model.steps import Floats, Ints

GAPS_FOR_SPREAD = 3
"""How many gaps between runs that learn alike it takes to know their spread."""
LEAST_GAP = 0.005
"""Kernels that add in another order move a loss by less than this share."""
_ASSUMED_GAP = 0.05
"""What is tolerated until the spread is known."""
_LEVEL = 1e-4
_STRETCHES = 10
"""A curve is compared as the means of so many stretches, so that one noisy step decides nothing."""
_EFFICIENCY = 0.37
"""A median of gaps tells their spread as well as this share of them would by their squares."""


class LossGap(NamedTuple):
    """How far one curve is from another, as a share of that one. A tolerance has the same two parts."""

    widest: float
    """Over any stretch."""
    late: float
    """The mean over the later half, which shows a small gap through the noise of single steps."""

    def beyond(self, tolerated: "LossGap") -> tuple[float, float] | None:
        """The first part that is too large in either direction, and its tolerance."""
        parts = zip(self, tolerated, strict=True)
        return next(((size, limit) for size, limit in parts if abs(size) > limit), None)


def stretch_starts(steps: int) -> Ints:
    count = min(_STRETCHES, steps)
    return np.arange(count) * steps // count


def stretch_means(losses: Floats) -> Floats:
    starts = stretch_starts(len(losses))
    return np.add.reduceat(losses, starts) / np.diff(starts, append=len(losses))


def shares(means: Floats, usual: Floats) -> Floats:
    """By stretch. A loss that nears zero is measured against a tenth of its highest value, not against itself."""
    return np.asarray((means - usual) / np.maximum(np.abs(usual), 0.1 * np.abs(usual).max() + 1e-12))


def gap_between(means: Floats, usual: Floats) -> LossGap:
    apart = shares(means, usual)
    return LossGap(float(apart[np.abs(apart).argmax()]), float(apart[len(apart) // 2 :].mean()))


def tolerance(usual: Sequence[LossGap], least: float = LEAST_GAP, weight: float = 1.0) -> LossGap:
    """From the gaps of runs that learn alike. `weight` is the noise of the gap to be judged, over theirs."""
    if len(usual) < GAPS_FOR_SPREAD:
        return LossGap(*[max(least, _ASSUMED_GAP)] * 2)
    widest, late = 1.48 * weight * np.median(np.abs(usual), axis=0)
    # The widest of ten stretches varies far less than a normal gap does, so fewer of those are enough.
    widest *= critical(_LEVEL, len(usual) + 1)
    late *= critical(_LEVEL, _EFFICIENCY * len(usual))
    return LossGap(max(least, widest), max(least, late))
