"""Where along some points a noisy figure changes.

Every measurement is one of a pair made back to back, so a machine that drifts misleads no step. The narrowing
only proposes two neighbours. They are named once fresh pairs show that they differ, so the chance of naming a
point that changed nothing is `LEVEL` over the whole search, however the narrowing went.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, TypeVar

import numpy as np

from stepwatch.analysis.stats.estimates import LEVEL, Estimate, from_pairs
from stepwatch.analysis.stats.pacing import Pace, in_order
from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.stats.student import critical
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Kind

Point = TypeVar("Point")
Result = Literal["found", "range", "no-difference", "inconclusive"]

ATTEMPTS = 2
"""A proposal that does not hold starts the narrowing afresh. The attempts share the level."""
_TOO_SMALL = 0.25
"""A proposal is dropped once it cannot account for this share of the whole change."""


class Unusable(Exception):
    """A point that cannot be measured."""

    def __init__(self, point: object, why: str) -> None:
        super().__init__(why)
        self.point = point


@dataclass
class Comparison(Generic[Point]):
    """The figures of two points, pair by pair."""

    sides: tuple[Point, Point]
    level: float = LEVEL
    pairs: list[tuple[float, float]] = field(default_factory=list)
    unusable: Unusable | None = None


@dataclass(kw_only=True)
class NoisySearch(Generic[Point]):
    """Its fields hold what is known so far, also where `measure` ends it with an exception."""

    points: Sequence[Point]
    measure: Callable[[Sequence[Sequence[Point]]], list[list[float | Unusable]]]
    """The figure of one run of each point. The points of one list are run in turn, on the same nodes."""
    min_change: float
    max_pairs: int
    """Of any one comparison."""
    pace: Pace = field(default_factory=Pace)
    higher_is_better: bool = False
    resolution: Callable[[Floats], float] = lambda _: 0.0
    """The difference in cost by which rounding alone can part some figures."""
    narrowed: Callable[[Point, Point, int], None] = lambda *_: None
    """Told the two bounds, and how many points are left."""
    low: int = 0
    high: int = -1
    whole: Comparison[Point] | None = None
    """Between the two ends."""
    step: Comparison[Point] | None = None
    """Between `low` and `high`, once that is confirmed."""
    skipped: dict[int, str] = field(default_factory=dict)
    _comparisons: list[Comparison[Point]] = field(default_factory=list)

    def run(self) -> Result:
        """Raises `Unusable` only for one of the two ends."""
        last = self.high = len(self.points) - 1
        self.whole = whole = self._comparison(0, last)
        for _ in self._rounds(whole):
            if self.kind(whole) != "inconclusive" or self.estimate(whole).is_too_coarse:
                break
        if (kind := self.kind(whole)) not in ("regressed", "improved"):
            return "no-difference" if kind == "unchanged" else "inconclusive"
        for _ in range(ATTEMPTS):
            self._narrow(whole)
            self.step = whole if (self.low, self.high) == (0, last) else self._confirm(whole)
            if self.step:
                return "found" if self.high == self.low + 1 else "range"
            self.low, self.high = 0, last
        return "inconclusive"

    @property
    def scale(self) -> Scale:
        """One that holds every figure so far, of which any may be zero or negative."""
        figures = [figure for each in self._comparisons for pair in each.pairs for figure in pair]
        return Scale.fitting(np.array(figures), self.higher_is_better)

    def costs(self, comparison: Comparison[Point]) -> Floats:
        """A row for each side."""
        return self.scale.costs(comparison.pairs).T

    def estimate(self, comparison: Comparison[Point]) -> Estimate:
        before, after = self.costs(comparison)
        found = from_pairs(before, after, comparison.level)
        return found.no_finer_than(self.resolution(np.ravel(comparison.pairs)))

    def kind(self, comparison: Comparison[Point]) -> Kind:
        least = self.scale.least(float(self.costs(comparison)[0].mean()), self.min_change)
        return self.estimate(comparison).kind(math.expm1(min(least, 100)))

    def is_changed(self, point: Point) -> bool:
        """Whether any point is nearer the last end than the first. Raises `Unusable`."""
        assert self.whole
        self._comparisons.append(comparison := Comparison((self.points[0], point)))
        while (changed := self._side_of(comparison, self.whole)) is None:
            self._add_pairs([comparison], self._next_few)
            if comparison.unusable:
                raise comparison.unusable
        return changed

    def _narrow(self, whole: Comparison[Point]) -> None:
        """Compare points between the bounds with the first end, as many at once as is of use."""
        while middles := self._middles():
            self.narrowed(self.points[self.low], self.points[self.high], self.high - self.low)
            undecided = {middle: self._comparison(0, middle) for middle in middles}
            while undecided:
                self._add_pairs(list(undecided.values()), self._next_few)
                for middle, comparison in sorted(undecided.items()):
                    if comparison.unusable:
                        self._skip(comparison.unusable)
                    elif middle < self.high and (changed := self._side_of(comparison, whole)) is not None:
                        self.low, self.high = (self.low, middle) if changed else (middle, self.high)
                undecided = {
                    i: c for i, c in undecided.items() if self.low < i < self.high and not c.unusable
                }

    def _side_of(self, comparison: Comparison[Point], whole: Comparison[Point]) -> bool | None:
        """Wald's test of "as the last end" against "as the first", with the noise seen so far. None is undecided."""
        if not comparison.pairs:
            return None
        before, after = self.costs(comparison)
        effect, odds = self.estimate(whole).difference, math.log(math.log2(len(self.points) + 1) / LEVEL)
        evidence = effect * float((after - before - effect / 2).sum())
        is_decided = abs(evidence) > odds * self._variance() or len(comparison.pairs) >= self.max_pairs
        return evidence > 0 if is_decided else None

    def _middles(self) -> list[int]:
        """Spread evenly. Points that do not build come in stretches, so they keep away from those that are known."""
        usable = [i for i in range(self.low + 1, self.high) if i not in self.skipped]
        count = min(points_at_once(self.high - self.low, self.pace.parallel), len(usable))
        taken = [self.low, self.high, *(i for i in self.skipped if self.low < i < self.high)]
        if len(taken) == 2:
            return [self.low + (self.high - self.low) * part // (count + 1) for part in range(1, count + 1)]
        for _ in range(count):
            taken.append(max(usable, key=lambda i: min(abs(i - other) for other in taken)))
        return taken[len(taken) - count :]

    def _confirm(self, whole: Comparison[Point]) -> Comparison[Point] | None:
        self.narrowed(self.points[self.low], self.points[self.high], 1)
        step = self._comparison(self.low, self.high, LEVEL / ATTEMPTS)
        try:
            for _ in self._rounds(step):
                found, effect = self.estimate(step), self.estimate(whole).difference
                along = found.difference * math.copysign(1, effect)
                if along + found.radius < _TOO_SMALL * abs(effect):
                    break
                if along > found.radius:
                    return step
        except Unusable as error:
            self._skip(error)
        return None

    def _skip(self, error: Unusable) -> None:
        position = next(i for i, point in enumerate(self.points) if point is error.point)
        if position in (0, len(self.points) - 1):
            raise error
        self.skipped[position] = str(error)

    def _comparison(self, first: int, second: int, level: float = LEVEL) -> Comparison[Point]:
        self._comparisons.append(Comparison((self.points[first], self.points[second]), level))
        return self._comparisons[-1]

    def _rounds(self, comparison: Comparison[Point]) -> Iterator[None]:
        """Add pairs to one comparison, with a pause after each round."""
        while len(comparison.pairs) < self.max_pairs:
            self._add_pairs([comparison], lambda done: self.pace.next_pairs(done, self.max_pairs))
            if comparison.unusable:
                raise comparison.unusable
            yield

    def _next_few(self, done: int) -> list[list[int]]:
        """One pair mostly places a point. Where it has not, and there is a queue, as many again are run."""
        return [list(range(done, min(done + (max(done, 1) if self.pace.queued else 1), self.max_pairs)))]

    def _add_pairs(
        self, comparisons: Sequence[Comparison[Point]], numbers: Callable[[int], list[list[int]]]
    ) -> None:
        """One round. `numbers` gives the next pairs of a comparison by allocation, given how many it has."""
        allocations = [(each, pairs) for each in comparisons for pairs in numbers(len(each.pairs))]
        points = [
            [side for pair in pairs for side in in_order(pair, each.sides)] for each, pairs in allocations
        ]
        for (comparison, pairs), figures in zip(allocations, self.measure(points), strict=True):
            for position, pair in enumerate(pairs):
                before, after = in_order(pair, figures[2 * position : 2 * position + 2])
                if isinstance(before, Unusable):
                    comparison.unusable = before
                elif isinstance(after, Unusable):
                    comparison.unusable = after
                else:
                    comparison.pairs.append((before, after))

    def _variance(self) -> float:
        """Of a pair's difference, over all comparisons, and raised while it rests on few of them."""
        scale = self.scale
        repeated = [np.diff(scale.costs(each.pairs)) for each in self._comparisons if len(each.pairs) > 1]
        dof = sum(len(each) - 1 for each in repeated)
        squares = sum(float(np.var(each)) * len(each) for each in repeated)
        return squares / dof * (critical(LEVEL, dof) / critical(LEVEL, math.inf)) ** 2


def rounds_to_narrow(stretches: int, at_once: int) -> int:
    """How many rounds of so many points leave one of so many stretches between neighbours."""
    return next(rounds for rounds in range(stretches) if (at_once + 1) ** rounds >= stretches)


def points_at_once(stretches: int, parallel: int) -> int:
    """The fewest that need no more rounds than `parallel` would."""
    fewest_rounds = rounds_to_narrow(stretches, parallel)
    return next(
        count for count in range(1, parallel + 1) if rounds_to_narrow(stretches, count) == fewest_rounds
    )
