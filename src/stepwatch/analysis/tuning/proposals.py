"""Which points to try next."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from stepwatch.analysis.stats.normal import below, density
from stepwatch.analysis.tuning.knowledge import Knowledge
from stepwatch.analysis.tuning.space import Dimension, Point, Space, moved
from stepwatch.model.steps import Floats, Ints

_CLIMBS = 4
_MOST_PAIRS, _MOST_FOOTHOLDS = 1000, 10
_NOT_WORTH_A_RUN = 5e-5
"""An expected gain of 0.005%."""
_SURPRISES, _SURPRISE_WIDTH = 0.15, 2.5
"""So often a point is so many times further from its prediction than a normal error would be."""
_LONG_SHOT = 0.12
"""A point whose chance to run and to count is lower is not tried."""
_CAUTION = 1.5
"""That chance counts to this power: a failure costs a run, and tells nothing of speed."""
_PRICE_OF_FAILURE = 1e-4
"""Once little is left to gain, it is not sought in runs that may fail."""


def screening(space: Space, runs: int) -> list[Point]:
    """Each value by itself beside the suite's others, which shows what it does to the speed and to the loss.

    Where that would take more than so many runs, values share a run. Of a number, only one other is tried.
    """
    singles, words = [], []
    for d, dimension in enumerate(space.dimensions):
        if dimension.is_number:
            singles.append({d: _another_number(dimension)})
        else:
            words.append([(d, index) for index in range(len(dimension)) if index != dimension.start])
    values = [value for own in words for value in own]
    count = min(len(values), max(runs - len(singles), *map(len, words), 1))
    shared = [dict(values[first::count]) for first in range(count)]
    turns = [each for pair in zip_longest(shared, singles) for each in pair if each]
    return [moved(space.start, changes) for changes in turns[:runs]]


def _another_number(dimension: Dimension) -> int:
    """Twice the suite's, or else as near to that as there is."""
    distance = np.abs(dimension.logs - dimension.logs[dimension.start] - np.log(2))
    if dimension.start == len(dimension) - 1:
        distance = np.abs(dimension.logs - dimension.logs[dimension.start] + np.log(2))
    distance[dimension.start] = np.inf
    return int(distance.argmin())


def promising(known: Knowledge, count: int) -> list[Point]:
    """Up to so many points to try at once. Each is chosen as if those before it had turned out as expected."""
    points: list[Point] = []
    expected = known
    while len(points) < count and (point := _most_promising(known, expected, points)):
        points.append(point)
        if len(points) < count:
            expected = _as_if_tried(expected, point)
    return points


def _as_if_tried(known: Knowledge, point: Point) -> Knowledge:
    gain = known.gains([point], known.space.start)[0][0]
    imagined = replace(known.good[0], point=point, value=known.scale.value(known.baseline - gain))
    return known.imagining(imagined)


def _most_promising(known: Knowledge, expected: Knowledge, taken: Sequence[Point]) -> Point | None:
    """Climb the expected gain from around the best point so far, and from the points that crashed."""
    space = known.space
    leader = expected.best([*known.eligible, *taken]) or space.start
    pairs = np.random.default_rng(len(known.trials)).permutation(space.two_away(leader, known.sizes))
    crashed = [trial.point for trial in known.trials if trial.fate == "failed"][-_MOST_FOOTHOLDS:]
    candidates = [
        space.rows(list(known.counts)),
        pairs[:_MOST_PAIRS],
        *map(space.one_away, [leader, *crashed]),
    ]
    points, scores = space.rows(taken), np.zeros(len(taken))
    for _ in range(_CLIMBS):
        fresh = np.vstack(candidates)
        codes, firsts = np.unique(space.codes(fresh), return_index=True)
        fresh = fresh[firsts[~np.isin(codes, space.codes(points))]]
        if not len(fresh):
            break
        points, scores = (
            np.vstack([points, fresh]),
            np.append(scores, _worth_trying(known, expected, fresh, leader)),
        )
        candidates = [space.one_away(each) for each in _footholds(space, points, scores)]
    if scores.max() < _NOT_WORTH_A_RUN:
        return None
    top = tuple(points[scores.argmax()].tolist())
    # A close call between two points that have run is settled by the one that is less well known.
    if known.counts[top] > known.counts[leader] > 0 and leader not in taken:
        return leader
    return top


def _footholds(space: Space, points: Ints, scores: Floats) -> list[Point]:
    """The best point, and the best with each word: a value may need other company than the leader's."""
    ranked = points[np.argsort(-scores, kind="stable")]
    words = [d for d, dimension in enumerate(space.dimensions) if not dimension.is_number]
    rows = sorted({0}.union(*(np.unique(ranked[:, d], return_index=True)[1].tolist() for d in words)))
    return [tuple(row) for row in ranked[rows[:_MOST_FOOTHOLDS]].tolist()]


def _worth_trying(known: Knowledge, expected: Knowledge, points: Ints, leader: Point) -> Floats:
    """The expected improvement on the leader, less the part of it that one noisy run could not show."""
    chance = known.chance_to_run(points) * known.chance_to_count(points)
    if not known.eligible:  # first find anything that keeps the limits
        return chance
    scores, likely = np.zeros(len(points)), chance >= _LONG_SHOT
    mean, sd = expected.gains(points[likely], leader)
    changes = (points[likely] != known.space.start).sum(axis=1) - len(known.space.changed(leader))
    mean, sd = mean - known.least_gain / 2 * changes, np.maximum(sd, 1e-9)
    improvement = (1 - _SURPRISES) * _above_zero(mean, sd) + _SURPRISES * _above_zero(
        mean, _SURPRISE_WIDTH * sd
    )
    noise = known.surface.regression.noise
    scores[likely] = improvement * (1 - noise / np.hypot(sd, noise)) * chance[likely] ** _CAUTION
    scores[likely] -= _PRICE_OF_FAILURE * (1 - chance[likely])
    return scores


def _above_zero(mean: Floats, sd: Floats) -> Floats:
    """The mean of a normal value, with all that is below zero taken as zero."""
    return mean * below(mean / sd) + sd * density(mean / sd)
