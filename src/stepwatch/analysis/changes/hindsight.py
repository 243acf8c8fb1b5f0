"""With a whole series in view: keep the changes that held, and place them well. No alarm rests on this."""

import math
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
_EVIDENCE = 4.4
"""Standard errors between two levels. Any row could have been chosen, so it takes more than the usual two."""
_BENEFIT_OF_DOUBT = 10
"""Rows for which the newest change needs no further evidence."""
_SLACK = 0.8
"""A change of just the smallest size of interest is as often measured below it as above."""


def settled_starts(costs: Floats, followed: Followed, least: float) -> list[int]:
    """The first rows of the levels after the first."""
    noise = followed.standing

    @cache
    def level(begin: int, end: int) -> float:
        return robust_mean(costs[begin:end], noise.sd)[0]

    noticed = sorted({0, *(shift.begin for shift in followed.shifts), len(costs)})
    edges = sorted(
        {*noticed, *(begin + _best_split(costs[begin:end], noise) for begin, end in pairwise(noticed))}
    )
    young = noticed[-2] if len(costs) - noticed[-2] <= _BENEFIT_OF_DOUBT else None
    while len(edges) > 2:
        levels = [level(*span) for span in pairwise(edges)]
        weakest = _weakest(edges, levels, noise, least, young)
        if weakest is None:
            for i in range(1, len(edges) - 1):
                span, guess = costs[edges[i - 1] : edges[i + 1]], edges[i] - edges[i - 1]
                edges[i] = edges[i - 1] + _place(span, levels[i - 1], levels[i], noise, guess)
            break
        del edges[weakest]
    return edges[1:-1]


def _standard_error(noise: Standing, *lengths: int) -> float:
    """Of the difference between levels over so many rows."""
    lingering = (1 - noise.correlation) / (1 + noise.correlation)
    return noise.sd * math.sqrt(sum(1 / (1 + (length - 1) * lingering) for length in lengths))


def _best_split(costs: Floats, noise: Standing) -> int:
    """Where a stretch in which nothing was noticed comes nearest to a change; 0 if it is too short."""
    if len(costs) < 2 * _SHORTEST:
        return 0
    middle = np.median(costs)
    clipped = np.clip(costs - middle, -3 * noise.sd, 3 * noise.sd)
    lengths = np.arange(1, len(costs))
    scores = np.abs(np.cumsum(clipped - clipped.mean())[:-1]) / np.sqrt(lengths * lengths[::-1])
    return _SHORTEST + int(scores[_SHORTEST - 1 : len(costs) - _SHORTEST].argmax())


def _weakest(
    edges: list[int], levels: list[float], noise: Standing, least: float, young: int | None
) -> int | None:
    """Which edge to give up next, if any."""
    lengths = [end - begin for begin, end in pairwise(edges)]
    steps = [after - before for before, after in pairwise(levels)]
    held = [*lengths[:-1], _SHORTEST] if edges[-2] == young else lengths
    if brief := [i for i in range(len(steps)) if min(held[i : i + 2]) < _SHORTEST]:
        return min(brief, key=lambda i: abs(steps[i])) + 1

    def evidence(i: int) -> float:
        if abs(steps[i]) <= max(_SLACK * least, _SLACK * LEAST_SD * noise.sd):
            return abs(steps[i]) - 1
        return (
            math.inf if edges[i + 1] == young else abs(steps[i]) / _standard_error(noise, *lengths[i : i + 2])
        )

    weakest = min(range(len(steps)), key=evidence)
    return weakest + 1 if evidence(weakest) <= _EVIDENCE else None


def _place(costs: Floats, before: float, after: float, noise: Standing, guess: int) -> int:
    """The median of the belief about where one level gave way to the other."""
    if min(guess, len(costs) - guess) < _SHORTEST:
        return guess
    fresh_sd = noise.sd * math.sqrt(1 - noise.correlation**2)
    old, new = (costs - before) / fresh_sd, (costs - after) / fresh_sd

    def fit(rows: Floats, previous: Floats) -> Floats:
        errors = rows[1:] - noise.correlation * np.clip(previous[:-1], -3, 3)
        return np.log(density(errors, np.array(noise.stray_rate)))

    staying = fit(old, old)
    scores = np.cumsum(staying - fit(new, new)) - staying + fit(new, old)
    belief = np.cumsum(np.exp(scores - scores.max()))
    return 1 + int(np.searchsorted(belief, belief[-1] / 2))
