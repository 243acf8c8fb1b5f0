"""With a whole series in view: keep the changes that held, and place them well. No alarm rests on this."""

import math
from enum import IntEnum
from functools import cache
from itertools import pairwise

import numpy as np

from stepwatch.analysis.changes.evidence import density
from stepwatch.analysis.changes.ledger import LEAST_SD
from stepwatch.analysis.changes.placing import robust_mean
from stepwatch.analysis.changes.shifts import Followed, Standing
from stepwatch.model.steps import Floats

_SHORTEST = 3
"""Fewer rows than this are stray nights and not a level, unless they are the last."""
_EVIDENCE = 4.6
"""Standard errors between two levels. Any row could have been chosen, so it takes more than the usual two."""
_BENEFIT_OF_DOUBT = 10
"""Rows for which the newest change needs no further evidence."""
_SLACK = 0.8
"""A change of just the smallest size of interest is as often measured below it as above."""


class _Kind(IntEnum):
    """Of a change between two levels, weakest first."""

    TOO_BRIEF = 0
    TOO_SMALL = 1
    MEASURED = 2
    YOUNG = 3


def settled_starts(costs: Floats, followed: Followed, least: float) -> list[int]:
    """The first rows of the levels after the first."""
    noticed = sorted({0, *(shift.begin for shift in followed.shifts), len(costs)})
    levels = _Levels(costs, followed.standing, least, noticed[-2])
    missed = (begin + _best_split(costs[begin:end], followed.standing) for begin, end in pairwise(noticed))
    edges = levels.placed(levels.pruned(sorted({*noticed, *missed})))
    while (kept := levels.pruned(edges)) != edges:
        edges = levels.placed(kept)
    return edges[1:-1]


class _Levels:
    """Edges are the first rows of levels, and then the number of rows."""

    def __init__(self, costs: Floats, noise: Standing, least: float, newest_noticed: int) -> None:
        self._costs, self._noise = costs, noise
        self._least = _SLACK * max(least, LEAST_SD * noise.sd)
        is_young = len(costs) - newest_noticed <= _BENEFIT_OF_DOUBT
        self._young_from = newest_noticed - 1 if is_young else len(costs)
        self._level, self._evidence = cache(self._level_of), cache(self._evidence_of)

    def pruned(self, edges: list[int]) -> list[int]:
        """Without the weakest change, again and again, until all have the evidence."""
        edges = list(edges)
        while len(edges) > 2:
            evidence, i = min((self._evidence(*edges[i - 1 : i + 2]), i) for i in range(1, len(edges) - 1))
            if evidence > (_Kind.MEASURED, _EVIDENCE):
                break
            del edges[i]
        return edges

    def placed(self, edges: list[int]) -> list[int]:
        edges, levels = list(edges), [self._level(*span) for span in pairwise(edges)]
        for i in range(1, len(edges) - 1):
            span, guess = self._costs[edges[i - 1] : edges[i + 1]], edges[i] - edges[i - 1]
            edges[i] = edges[i - 1] + _place(span, levels[i - 1], levels[i], self._noise, guess)
        return edges

    def _level_of(self, begin: int, end: int) -> float:
        return robust_mean(self._costs[begin:end], self._noise.sd)[0]

    def _evidence_of(self, begin: int, edge: int, end: int) -> tuple[_Kind, float]:
        """Within its kind, a measured change goes by its standard errors, and any other by its size."""
        before, after = self._level(begin, edge), self._level(edge, end)
        step, is_young = abs(after - before), end == len(self._costs) and edge >= self._young_from
        if edge - begin < _SHORTEST or (end - edge < _SHORTEST and not is_young):
            return _Kind.TOO_BRIEF, step
        if step <= self._least:
            return _Kind.TOO_SMALL, step
        if is_young:
            return _Kind.YOUNG, step
        # Where the rows scatter more than the series does at its end, their own spread counts.
        residuals = np.concatenate([self._costs[begin:edge] - before, self._costs[edge:end] - after])
        variance = max(self._noise.sd**2, float(np.minimum(residuals**2, step**2).mean()))
        lingering = (1 - self._noise.correlation) / (1 + self._noise.correlation)
        worths = (1 + (length - 1) * lingering for length in (edge - begin, end - edge))
        return _Kind.MEASURED, step / math.sqrt(variance * sum(1 / worth for worth in worths))


def _best_split(costs: Floats, noise: Standing) -> int:
    """Where a stretch in which nothing was noticed comes nearest to a change; 0 if it is too short."""
    if len(costs) < 2 * _SHORTEST:
        return 0
    middle = np.median(costs)
    clipped = np.clip(costs - middle, -3 * noise.sd, 3 * noise.sd)
    lengths = np.arange(1, len(costs))
    scores = np.abs(np.cumsum(clipped - clipped.mean())[:-1]) / np.sqrt(lengths * lengths[::-1])
    return _SHORTEST + int(scores[_SHORTEST - 1 : len(costs) - _SHORTEST].argmax())


def _place(costs: Floats, before: float, after: float, noise: Standing, guess: int) -> int:
    """The median of the belief about where one level gave way to the other."""
    if min(guess, len(costs) - guess) < _SHORTEST:
        return guess
    fresh_sd = max(noise.sd * math.sqrt(1 - noise.correlation**2), abs(after - before) / 4)
    old, new = (costs - before) / fresh_sd, (costs - after) / fresh_sd

    def fit(rows: Floats, previous: Floats) -> Floats:
        errors = rows[1:] - noise.correlation * np.clip(previous[:-1], -3, 3)
        return np.log(density(errors, np.array(noise.stray_rate)))

    staying = fit(old, old)
    scores = np.cumsum(staying - fit(new, new)) - staying + fit(new, old)
    belief = np.cumsum(np.exp(scores - scores.max()))
    return 1 + int(np.searchsorted(belief, belief[-1] / 2))
