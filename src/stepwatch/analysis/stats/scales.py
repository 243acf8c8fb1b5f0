"""From a metric's values to costs: numbers of which lower is better, and whose differences are relative."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.steps import Floats, Mask

_FIRST_VALUES = 7
_LARGEST_LOG = 100
_NEAR_ZERO = 3
"""A metric whose first values come within so many standard deviations of zero may well cross it."""
_KNEE = 1e-3
_SD_OF_MEDIAN_MOVE = 1.05


@dataclass(frozen=True)
class Scale:
    """Logarithms, or plain multiples of `unit` for a metric that can be zero or negative."""

    sign: int = 1
    """-1 where higher values are better."""
    unit: float | None = None
    knee: float = 0.0
    """Below this value logarithms go on as a straight line, so that zero and less have a cost too."""

    @classmethod
    def fitting(cls, values: Floats, higher_is_better: bool) -> "Scale":
        """The unit is the size of the first values, so that later ones do not change the costs of earlier ones."""
        sign, known = -1 if higher_is_better else 1, values[~np.isnan(values)]
        if (known > 0).all():
            return cls(sign)
        sizes = np.abs(known[known != 0][:_FIRST_VALUES])
        return cls(sign, float(np.median(sizes)) if len(sizes) else 1.0)

    @classmethod
    def of_first(cls, values: Floats, count: int, higher_is_better: bool) -> "Scale":
        """For a series that may go anywhere later, and whose earlier costs must then stay as they are."""
        sign, first = -1 if higher_is_better else 1, values[:count]
        typical = float(np.median(np.abs(first)))
        if first.min() > _NEAR_ZERO * spread_of_moves(first):
            return cls(sign, knee=_KNEE * typical)
        first_size = next(filter(None, np.abs(values).tolist()), 1.0)  # zero costs nothing in any unit
        return cls(sign, typical or first_size)

    def takes(self, values: Floats) -> Mask:
        """Which values have a cost."""
        return values > 0 if self.unit is None and not self.knee else np.isfinite(values)

    def costs(self, values: ArrayLike) -> Floats:
        with np.errstate(over="ignore"):
            if self.unit is not None:
                costs = np.asarray(values) / self.unit
            elif self.knee:
                costs = np.log(np.maximum(values, self.knee)) + np.minimum(values, self.knee) / self.knee - 1
            else:
                return np.asarray(self.sign * np.log(values), np.float64)
        return np.asarray(np.clip(self.sign * costs, -1e9, 1e9), np.float64)

    def value(self, cost: float) -> float:
        if self.unit is not None:
            return self.sign * cost * self.unit + 0.0
        if self._is_below_knee(cost):
            return round(1 + self.sign * cost - math.log(self.knee), 9) * self.knee + 0.0
        return math.exp(min(self.sign * cost, 709))

    def change(self, cost: float, difference: float) -> float | None:
        """A difference from a cost, as a share of it: +0.05 is 5% worse. None from zero, or without bound."""
        if self._is_below_knee(cost) or self._is_below_knee(cost + difference):
            cost, end = self.sign * self.value(cost), self.sign * self.value(cost + difference)
            difference = end - cost
        elif self.unit is None:
            return math.expm1(difference) if abs(difference) < _LARGEST_LOG else None
        if difference == 0:
            return 0.0
        return difference / abs(cost) if cost and math.isfinite(difference) else None

    def least(self, cost: float, share: float) -> float:
        """The difference from a cost that is a change of so much."""
        return math.log1p(share) if self.unit is None else share * abs(cost)

    def _is_below_knee(self, cost: float) -> bool:
        return self.knee > 0 and self.sign * cost < math.log(self.knee)


def spread_of_moves(values: Floats) -> float:
    """The standard deviation of some values, from their median move, which one step does not inflate."""
    with np.errstate(over="ignore"):
        return _SD_OF_MEDIAN_MOVE * float(np.median(np.abs(np.diff(values)))) if len(values) > 1 else 0.0
