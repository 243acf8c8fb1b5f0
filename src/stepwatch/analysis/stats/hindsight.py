"""The detector's second half: with a whole series in view, keep the changes that held and place them well."""

import math
from functools import cache
from itertools import pairwise

import numpy as np

from stepwatch.analysis.stats.tracking import LEAST_DEVIATIONS, Track, stray_density
from stepwatch.model.steps import Floats

_SHORTEST = 3
"""Fewer rows than this are stray nights and not a level, unless they are the last and were noticed."""
_EVIDENCE = 4.4
"""Standard errors between two levels. Any row could have been chosen, so it takes more than the usual two."""
_BENEFIT_OF_DOUBT = 20
"""Rows for which a change that was noticed, and is still believed, needs no further evidence."""
_SLACK = 0.8
"""A change of just the smallest size of interest is as often measured below it as above."""
_NEAR = 3.5
"""Rows within so many standard deviations of their median make a level."""


def level_of(values: Floats, sd: float) -> float:
    """The mean of the rows that did not stray."""
    middle = np.sort(values)[(len(values) - 1) // 2]
    return float(values[np.abs(values - middle) <= _NEAR * sd].mean())


def whole_sd(track: Track) -> float:
    """The standard deviation of one row around its level."""
    return track.sd / math.sqrt(1 - track.correlation**2)


def standard_error(sd: float, correlation: float, *lengths: int) -> float:
    """Of a level over so many rows, or of the difference between two. `sd` is that of one row."""
    worth = (1 + (length - 1) * (1 - correlation) / (1 + correlation) for length in lengths)
    return sd * math.sqrt(sum(1 / rows for rows in worth))


def settle(values: Floats, track: Track, least: float) -> list[int]:
    """The first rows of the levels after the first."""

    @cache
    def level(begin: int, end: int) -> float:
        return level_of(values[begin:end], whole_sd(track))

    edges = [0, *track.starts, len(values)]
    kept = track.starts[-1] if track.fresh else None
    while len(edges) > 2:
        levels = [level(*span) for span in pairwise(edges)]
        weakest = _weakest(edges, levels, track, least, kept)
        if weakest is None:
            for i in range(1, len(edges) - 1):
                span = values[edges[i - 1] : edges[i + 1]]
                edges[i] = edges[i - 1] + _place(
                    span, levels[i - 1], levels[i], track, edges[i] - edges[i - 1]
                )
            break
        del edges[weakest]
    return edges[1:-1]


def _weakest(
    edges: list[int], levels: list[float], track: Track, least: float, kept: int | None
) -> int | None:
    """Which edge to give up next, if any."""
    lengths = [end - begin for begin, end in pairwise(edges)]
    steps = [after - before for before, after in pairwise(levels)]
    free = [i for i in range(len(steps)) if edges[i + 1] != kept or lengths[-1] > _BENEFIT_OF_DOUBT]
    mended = len(steps) > 1 and steps[-1] < 0 < steps[-2] and lengths[-2] >= _SHORTEST
    young = mended or edges[-2] == kept  # a fix shows on its first night
    lengths_held = [*lengths[:-1], _SHORTEST] if young else lengths
    if brief := [i for i in free if min(lengths_held[i : i + 2]) < _SHORTEST]:
        return min(brief, key=lambda i: abs(steps[i])) + 1

    def evidence(i: int) -> float:
        error = standard_error(whole_sd(track), track.correlation, *lengths[i : i + 2])
        smallest = max(_SLACK * least, 0 if edges[i + 1] == kept else LEAST_DEVIATIONS * whole_sd(track))
        return abs(steps[i]) / error if abs(steps[i]) > smallest else abs(steps[i]) - 1

    weakest = min(free, key=evidence, default=None)
    return weakest + 1 if weakest is not None and evidence(weakest) <= _EVIDENCE else None


def _place(values: Floats, before: float, after: float, track: Track, guess: int) -> int:
    """The median of the belief about where one level gave way to the other."""
    if min(guess, len(values) - guess) < _SHORTEST:
        return guess
    old, new = (values - before) / track.sd, (values - after) / track.sd

    def fit(rows: Floats, previous: Floats) -> Floats:
        z = rows[1:] - track.correlation * np.clip(previous[:-1], -3, 3)
        return np.log(0.39 * (1 + z * z / 12) ** -6.5 + track.stray_rate * stray_density(z))  # Student's t

    staying = fit(old, old)
    scores = np.cumsum(staying - fit(new, new)) - staying + fit(new, old)
    belief = np.cumsum(np.exp(scores - scores.max()))
    return 1 + int(np.searchsorted(belief, belief[-1] / 2))
