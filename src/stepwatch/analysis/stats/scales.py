"""From a metric's values to costs: numbers of which lower is better, and whose differences are relative."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.steps import Floats

_FIRST_VALUES = 7
_LARGEST_LOG = 100


@dataclass(frozen=True)
class Scale:
    """Logarithms, or plain multiples of `unit` for a metric that can be zero or negative."""

    sign: int = 1
    """-1 where higher values are better."""
    unit: float | None = None

    @classmethod
    def fitting(cls, values: Floats, higher_is_better: bool) -> "Scale":
        """The unit is the size of the first values, so that later ones do not change the costs of earlier ones."""
        sign, known = -1 if higher_is_better else 1, values[~np.isnan(values)]
        if (known > 0).all():
            return cls(sign)
        sizes = np.abs(known[known != 0][:_FIRST_VALUES])
        return cls(sign, float(np.median(sizes)) if len(sizes) else 1.0)

    def costs(self, values: ArrayLike) -> Floats:
        if self.unit is None:
            return np.asarray(self.sign * np.log(values), np.float64)
        with np.errstate(over="ignore"):
            return np.asarray(np.clip(self.sign * np.asarray(values) / self.unit, -1e9, 1e9), np.float64)

    def value(self, cost: float) -> float:
        return (
            math.exp(min(self.sign * cost, 709)) if self.unit is None else self.sign * cost * self.unit + 0.0
        )

    def change(self, cost: float, difference: float) -> float | None:
        """A difference from a cost, as a share of it: +0.05 is 5% worse. None from zero, or without bound."""
        if self.unit is None:
            return math.expm1(difference) if abs(difference) < _LARGEST_LOG else None
        if difference == 0:
            return 0.0
        return difference / abs(cost) if cost and math.isfinite(difference) else None

    def least(self, cost: float, share: float) -> float:
        """The difference from a cost that is a change of so much."""
        return math.log1p(share) if self.unit is None else share * abs(cost)
