"""Which settings cause a fault, such as a crash or a changed loss.

A cause is one value, a range of numbers, or two of those together. The evidence is pairs of points that behaved
alike or differently. The likeliest cause takes the differences that it explains, and the next is sought in the rest.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.tuning.space import Point, Space, differing
from stepwatch.model.steps import Floats, Ints, Mask

_PRIOR_OF_ONE, _PRIOR_OF_TWO = 0.1, 0.003
_IN_SPITE_OF_IT = 0.02
"""The chance that two points are alike though one has the cause."""
_BOUNDS = 6
"""Of the places where a range of numbers may begin, so many are considered."""
_NEGLIGIBLE = 1e-3


class Condition(NamedTuple):
    """A dimension's index is from `low` to `high`."""

    dimension: int
    low: int
    high: int


Conditions = tuple[Condition, ...]


class Contrast(NamedTuple):
    point: Point
    reference: Point
    differs: bool


@dataclass(frozen=True)
class Cause:
    """One fault, and what may be behind it, likeliest first. The chances that are left over go to bad luck."""

    suspects: Sequence[Conditions]
    chances: Floats
    contrasts: Sequence[Contrast]
    """The differences that the first suspect explains."""


def find_causes(space: Space, contrasts: Sequence[Contrast], luck: float) -> list[Cause]:
    """`luck` is the chance that two points differ with no cause among the settings."""
    priors = _suspects(space, [each for each in contrasts if each.differs])
    if not priors:
        return []
    suspects = list(priors)
    points = space.rows([each.point for each in contrasts])
    references = space.rows([each.reference for each in contrasts])
    predicted = holds(suspects, points) != holds(suspects, references)
    differs = np.array([each.differs for each in contrasts])
    odds = np.log(list(priors.values())) + math.log(_IN_SPITE_OF_IT) * predicted[~differs].sum(axis=0)
    causes, unexplained = [], differs.copy()
    while unexplained.any():
        first = int(unexplained.argmax())
        rivals = np.flatnonzero(predicted[first])
        fit = odds[rivals] - math.log(luck) * predicted[unexplained][:, rivals].sum(axis=0)
        chances = np.exp(fit - np.logaddexp.reduce(np.append(fit, 0)))
        order = [i for i in np.argsort(-chances, kind="stable") if chances[i] > _NEGLIGIBLE]
        if order:
            explained = np.flatnonzero(unexplained & predicted[:, rivals[order[0]]])
            causes.append(
                Cause(
                    [suspects[i] for i in rivals[order]],
                    chances[order],
                    [contrasts[i] for i in explained.tolist()],
                )
            )
            unexplained[explained] = False
        unexplained[first] = False
    return causes


def chance_of_none(causes: Sequence[Cause], points: Ints) -> Floats:
    """That each point has none of the faults."""
    chance = np.ones(len(points))
    for cause in causes:
        chance *= 1 - holds(cause.suspects, points) @ cause.chances
    return chance


def holds(suspects: Sequence[Conditions], points: Ints) -> Mask:
    """By point and suspect."""
    ends = np.array([each[0] + each[-1] for each in suspects]).reshape(-1, 2, 3)
    indices = points[:, ends[:, :, 0]]
    return np.asarray(((indices >= ends[:, :, 1]) & (indices <= ends[:, :, 2])).all(axis=2))


def _suspects(space: Space, differences: Sequence[Contrast]) -> dict[Conditions, float]:
    """With the prior of each. The suite as it is has no fault, so each takes at least one change."""
    priors: dict[Conditions, float] = {}
    for point in dict.fromkeys(side for each in differences for side in (each.point, each.reference)):
        changed = differing(point, space.start)
        conditions = [each for d in range(len(point)) for each in _conditions(space, d, point[d])]
        for condition, share in conditions:
            if condition.dimension in changed:
                priors.setdefault((condition,), _PRIOR_OF_ONE * share)
        for (first, its), (second, other) in combinations(conditions, 2):
            changes = (first.dimension in changed) + (second.dimension in changed)
            if first.dimension != second.dimension and changes:
                # The suite's own values are the well-trodden ones.
                priors.setdefault((first, second), _PRIOR_OF_TWO * its * other * (1 if changes == 2 else 0.3))
    return priors


def _conditions(space: Space, d: int, index: int) -> Iterator[tuple[Condition, float]]:
    """Those that a value meets, each with its share of the prior. A range runs away from the suite's number."""
    dimension = space.dimensions[d]
    if not dimension.is_number or index == dimension.start:
        yield Condition(d, index, index), 1.0
        return
    yield Condition(d, index, index), 0.2
    step = 1 if index > dimension.start else -1
    bounds = sorted({round(bound) for bound in np.linspace(dimension.start + step, index, _BOUNDS)})
    for bound in bounds:
        yield (
            Condition(d, bound, len(dimension) - 1) if step > 0 else Condition(d, 0, bound),
            0.8 / len(bounds),
        )
