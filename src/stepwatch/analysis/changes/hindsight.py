"""With a whole series in view: keep the changes that held, and place them well. No alarm rests on this."""

import math
from functools import cache

import numpy as np

from stepwatch.analysis.changes.placing import belief_in_starts
from stepwatch.analysis.changes.traces import Levels
from stepwatch.analysis.stats.levels import level_of

SHORTEST = 3
"""Fewer rows than this are stray nights and not a level, unless they are the last."""
EVIDENCE = 5.0
"""Standard errors between two levels. Any row could have been chosen, so it takes more than the usual two."""
LEAST_SDS = 1.2
_SLACK = 0.8
"""A change of just the smallest size of interest is as often measured below it as above."""


def settled_starts(levels: Levels, least: float) -> list[int]:
    """The first rows of the levels after the first."""
    costs, sd = levels.costs, levels.sd
    noticed = sorted({0, *(shift.begin for shift in levels.shifts), len(costs)})
    fresh = (1 - levels.correlation) / (1 + levels.correlation)

    @cache
    def evidence(begin: int, edge: int, end: int) -> float:
        """In standard errors, and below zero for a change that is too brief or too small."""
        before, after = level_of(costs[begin:edge], sd), level_of(costs[edge:end], sd)
        step = abs(after - before)
        is_newest = end == len(costs) and end - edge < 2 * SHORTEST and edge == noticed[-2]
        if edge - begin < SHORTEST or (end - edge < SHORTEST and not is_newest):
            return -2 - 1 / (1 + step)
        if step <= max(_SLACK * least, LEAST_SDS * sd):
            return -1 / (1 + step)
        worths = (1 + (length - 1) * fresh for length in (edge - begin, end - edge))
        # Where these rows scatter more than the series does at its end, their own spread counts.
        residuals = np.concatenate([costs[begin:edge] - before, costs[edge:end] - after])
        spread = max(sd, math.sqrt(np.minimum(residuals**2, step**2).mean()))
        return math.inf if is_newest else step / spread / math.sqrt(sum(1 / worth for worth in worths))

    def pruned(edges: list[int]) -> list[int]:
        """Without the weakest change, again and again, until all have the evidence."""
        while len(edges) > 2:
            weakest, place = min((evidence(*edges[i - 1 : i + 2]), i) for i in range(1, len(edges) - 1))
            if weakest > EVIDENCE:
                break
            edges = [*edges[:place], *edges[place + 1 :]]
        return edges

    edges = pruned(noticed)
    for place in range(1, len(edges) - 1):
        begin, edge, end = edges[place - 1 : place + 2]
        if end - edge >= SHORTEST:
            belief = belief_in_starts(costs[begin:end], edge - begin, sd).cumsum()
            edges[place] = begin + 1 + int(np.searchsorted(belief, 0.5))
    return pruned(edges)[1:-1]
