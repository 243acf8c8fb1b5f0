"""Where along some points a noisy cost changes.

Every measurement is one of a pair made back to back, so a machine that drifts misleads no step. The halving
only proposes two neighbours. They are named once fresh pairs show that they differ, so the chance of naming a
point that changed nothing is `LEVEL` over the whole search, however the halving went.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np

from stepwatch.analysis.stats.estimates import LEVEL, Estimate, sequential
from stepwatch.analysis.stats.student import critical

Point = TypeVar("Point")
Result = Literal["found", "range", "no-difference", "inconclusive"]

_ATTEMPTS = 2
"""A proposal that does not hold starts the halving afresh. The attempts share the level."""
_TOO_SMALL = 0.25
"""A proposal is dropped once it cannot account for this share of the whole change."""


class Unusable(Exception):
    """A point that cannot be measured."""

    def __init__(self, point: object, why: str) -> None:
        super().__init__(why)
        self.point = point


def order_of(pair: int) -> tuple[int, int]:
    """AB BA BA AB…: the Thue-Morse order, which cancels both a drift and the advantage of going first."""
    return (1, 0) if pair.bit_count() % 2 else (0, 1)


@dataclass
class NoisySearch(Generic[Point]):
    """Its fields hold what is known so far, also where `measure` ends it with an exception."""

    points: Sequence[Point]
    measure: Callable[[Point], float]
    """A positive cost. Raises `Unusable`, which ends the search only for one of its two ends."""
    min_change: float
    max_pairs: int
    """Of any one comparison."""
    narrowed: Callable[[Point, Point, int], None] = lambda *_: None
    """Told the two bounds, and how many points are left."""
    low: int = 0
    high: int = -1
    whole: Estimate | None = None
    """Between the two ends."""
    step: Estimate | None = None
    """Between `low` and `high`, once that is confirmed."""
    skipped: dict[int, str] = field(default_factory=dict)
    _differences: list[list[float]] = field(default_factory=list)

    def run(self) -> Result:
        last = self.high = len(self.points) - 1
        for a, b in self._pairs(self.points[0], self.points[last]):
            self.whole = sequential(a, b)
            if self.whole.kind(self.min_change) != "inconclusive":
                break
        assert self.whole
        if (kind := self.whole.kind(self.min_change)) not in ("regressed", "improved"):
            return "no-difference" if kind == "unchanged" else "inconclusive"
        for _ in range(_ATTEMPTS):
            self._halve()
            self.step = self.whole if (self.low, self.high) == (0, last) else self._confirm(self.whole)
            if self.step:
                return "found" if self.high == self.low + 1 else "range"
            self.low, self.high = 0, last
        return "inconclusive"

    def is_changed(self, point: Point) -> bool:
        """Whether a point is nearer the last end than the first: Wald's test, with the noise seen so far."""
        assert self.whole
        effect, odds = self.whole.difference, math.log(math.log2(len(self.points) + 1) / LEVEL)
        for a, b in self._pairs(self.points[0], point):
            evidence = effect * float((np.log(np.divide(b, a)) - effect / 2).sum())
            if abs(evidence) > odds * self._variance():
                break
        return evidence > 0

    def _halve(self) -> None:
        while usable := [i for i in range(self.low + 1, self.high) if i not in self.skipped]:
            self.narrowed(self.points[self.low], self.points[self.high], self.high - self.low)
            middle = self._middle(usable)
            try:
                if self.is_changed(self.points[middle]):
                    self.high = middle
                else:
                    self.low = middle
            except Unusable as error:
                self._skip(error)

    def _middle(self, usable: Sequence[int]) -> int:
        """Points that do not build come in stretches, so keep away from those that are known."""
        broken = [i for i in self.skipped if self.low < i < self.high]
        return max(usable, key=lambda i: min(abs(i - other) for other in (self.low, self.high, *broken)))

    def _confirm(self, whole: Estimate) -> Estimate | None:
        self.narrowed(self.points[self.low], self.points[self.high], 1)
        try:
            for a, b in self._pairs(self.points[self.low], self.points[self.high]):
                found = sequential(a, b, LEVEL / _ATTEMPTS)
                along = found.difference * math.copysign(1, whole.difference)
                if along + found.radius < _TOO_SMALL * abs(whole.difference):
                    break
                if along > found.radius:
                    return found
        except Unusable as error:
            self._skip(error)
        return None

    def _skip(self, error: Unusable) -> None:
        position = next(i for i, point in enumerate(self.points) if point is error.point)
        if position in (0, len(self.points) - 1):
            raise error
        self.skipped[position] = str(error)

    def _pairs(self, *sides: Point) -> Iterator[tuple[list[float], list[float]]]:
        """The costs of two points so far, after each further pair."""
        costs: tuple[list[float], list[float]] = ([], [])
        differences: list[float] = []
        self._differences.append(differences)
        for pair in range(self.max_pairs):
            # B goes first, so that a point which cannot run wastes no run of its partner.
            for side in reversed(order_of(pair)):
                costs[side].append(self.measure(sides[side]))
            differences.append(math.log(costs[1][-1] / costs[0][-1]))
            yield costs

    def _variance(self) -> float:
        """Of a pair's difference, over all comparisons, and raised while it rests on few of them."""
        repeated = [each for each in self._differences if len(each) > 1]
        dof = sum(len(each) - 1 for each in repeated)
        squares = sum(float(np.var(each)) * len(each) for each in repeated)
        return squares / dof * (critical(LEVEL, dof) / critical(LEVEL, math.inf)) ** 2
