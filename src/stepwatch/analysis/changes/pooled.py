"""Small changes, which take several nights or several cases to show.

For each night that a change may have begun on, each case's nights since then are held against its nights before.
The cases that moved most are then added up, one by one, and the best of these sums must beat the luck of having
been chosen from so many.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from stepwatch.analysis.changes.noise import Scatter
from stepwatch.analysis.stats.levels import level_of, medians
from stepwatch.model.steps import Floats, Ints

ALONE, ONE_CASE, SEVERAL = 8.2, 5.3, 10.0
"""The logarithm of the likelihood ratio that makes a change: in a series by itself; in one case of a suite, which is
divided by a power of the number of cases; and in several, which is divided by the ways to choose them."""
OF_CASES = 0.6
"""That power. It spares at most as much again as `SEVERAL`, or half of a large suite would always seem to move."""
AGREEMENT, JOINING = 6.0, 4.5
"""The same where the levels are given: for a case's nights to show one level, which one stray cannot; and to show
what other cases have."""
CLIP, NIGHT_CLIP = 3.2, 4.0
"""Standard deviations beyond which a value counts for no more, and nor does what its whole suite did that night."""
LEAST_VALUES = 3
"""Before a start, and in a suite after it too. Fewer may all have strayed."""
LONGEST_WAIT = 3
"""A change shows before it has lasted so many times as long as the level before it."""
OWN_EVIDENCE, OWN_SHARE = 1.5, 0.4
"""A case is part of a change only where it moved by so many standard errors, and by this share of what others did."""
RETURN_NIGHTS = 10


@dataclass(frozen=True)
class Window:
    """The newest nights of each case's present level: a row for each night, and NaN where there is no value."""

    residuals: Floats
    """From the level's median."""
    older: Floats
    older_nights: Floats
    """By case: the mean residual of the level's nights before the window, and how many those are."""
    risen_from: Floats
    """By case: the residual of the level before its last shift, where that was a rise."""
    company: Floats
    """By night: how far other cases are known to have moved then, or 0."""


@dataclass(frozen=True)
class Move:
    start: int
    """A row of the window."""
    sign: int
    cases: Ints


@dataclass(frozen=True)
class _Splits:
    """By start and case: the nights since the start against those before it."""

    z: Floats
    """In standard errors. NaN where a case cannot have changed then."""
    size: Floats
    nights: Floats


def returns_in(window: Window, scatter: Scatter) -> list[Move]:
    """The cases that are back at the level before their last rise."""
    found = []
    for case in np.flatnonzero(window.residuals[-1] < window.risen_from / 2 + scatter.sd).tolist():
        rows = np.flatnonzero(np.isfinite(window.residuals[:, case]))
        values, before, sd = window.residuals[rows, case], window.risen_from[case], scatter.sd[case]
        for nights in range(2, min(len(values), RETURN_NIGHTS + 1)):
            raised, recent = level_of(values[:-nights], sd), values[-nights:]
            if recent.max() < (raised + before) / 2 and _evidence(recent, raised, before, sd) > AGREEMENT:
                found.append(Move(int(rows[-nights]), -1, np.array([case])))
                break
    return found


def moves_in(window: Window, scatter: Scatter, pooled: bool) -> list[Move]:
    """In a pooled suite only one, since the others look different once it has been taken in."""
    splits = _splits(window, scatter)
    if not pooled:
        return [move for move in _each_alone(splits) if _agrees(move.start, move.cases[0], window, scatter)]
    for move in _joining(splits, window, scatter):
        return [move]
    while strongest := _strongest(splits, scatter):
        if len(strongest.cases) > 1 or _agrees(strongest.start, strongest.cases[0], window, scatter):
            return [strongest]
        splits.z[:, strongest.cases] = np.nan
    return []


def _splits(window: Window, scatter: Scatter) -> _Splits:
    known = np.isfinite(window.residuals)
    after = np.cumsum(known[::-1], axis=0)[::-1].astype(np.float64)
    before = after[0] - after + window.older_nights

    def difference(values: Floats, older: Floats) -> Floats:
        since = np.cumsum(np.where(known, values, 0)[::-1], axis=0)[::-1]
        return np.asarray(since / after - (since[0] - since + older * window.older_nights) / before)

    scores = _clipped(window.residuals / scatter.sd, scatter.shared)
    fresh = (1 - scatter.correlation) / (1 + scatter.correlation)
    variance = 1 / (1 + (after - 1) * fresh) + 1 / (1 + (before - 1) * fresh)
    t = difference(scores, np.clip(window.older / scatter.sd, -CLIP, CLIP)) / np.sqrt(variance)
    z = np.sign(t) * np.sqrt(
        scatter.dof * np.log1p(t**2 / scatter.dof)
    )  # from Student's t to the normal scale
    z[(before < np.maximum(LEAST_VALUES, after / LONGEST_WAIT)) | ~known | ~known[-1]] = np.nan
    z[(after == 1) & (z < 0)] = 0  # a fall needs a second night
    return _Splits(z, difference(window.residuals, window.older), after)


def _clipped(scores: Floats, shared: float) -> Floats:
    """What a night shares and what a case has besides are bounded apart, so that neither hides in the other."""
    if not shared:  # a series by itself has only its nights
        return np.clip(scores, -NIGHT_CLIP, NIGHT_CLIP)
    cases = np.isfinite(scores).sum(axis=1)
    night = medians(scores.T) * cases * shared / (1 - shared + cases * shared)
    night = np.clip(night * (cases > 2), -NIGHT_CLIP * shared**0.5, NIGHT_CLIP * shared**0.5)[:, None]
    own = CLIP * (1 - shared * (cases > 2))[:, None] ** 0.5
    return np.asarray(night + np.clip(scores - night, -own, own))


def _each_alone(splits: _Splits) -> Iterator[Move]:
    evidence = np.where(splits.nights > 1, np.nan_to_num(splits.z) ** 2 / 2, 0)
    for case in np.flatnonzero(evidence.max(axis=0) > ALONE).tolist():
        start = int(evidence[:, case].argmax())
        yield Move(start, int(np.sign(splits.z[start, case])), np.array([case]))


def _joining(splits: _Splits, window: Window, scatter: Scatter) -> Iterator[Move]:
    """A case needs no more than its own agreement to have done what others did, and when; more among hundreds."""
    for start in np.flatnonzero(window.company).tolist():
        share, sign = splits.size[start] / window.company[start], int(np.sign(window.company[start]))
        alike = np.flatnonzero((sign * splits.z[start] > 0) & (share > OWN_SHARE) & (share < 1 / OWN_SHARE))
        needed = max(JOINING, math.log(len(share)))
        if cases := [case for case in alike.tolist() if _agrees(start, case, window, scatter, needed)]:
            yield Move(start, sign, np.array(cases))


def _strongest(splits: _Splits, scatter: Scatter) -> Move | None:
    """The change with most evidence to spare, if any has enough."""
    best, most = None, 0.0
    for sign in (1, -1):
        order = np.argsort(-sign * splits.z, axis=1)
        ranked = sign * np.take_along_axis(splits.z, order, axis=1)
        spare = _spare_evidence(ranked, scatter.shared)
        nights = np.take_along_axis(splits.nights, order, axis=1)
        is_own = (ranked > OWN_EVIDENCE) & (np.cumsum(nights, axis=1) >= LEAST_VALUES)
        start, last = np.unravel_index(np.where(is_own, spare, -np.inf).argmax(), spare.shape)
        if is_own[start, last] and spare[start, last] > most:
            members = order[start, : last + 1]
            moved = np.abs(splits.size[start, members])
            members = members[moved >= OWN_SHARE * np.median(moved)]
            if splits.nights[start, members].sum() >= LEAST_VALUES:
                best, most = Move(int(start), sign, members), spare[start, last]
    return best


def _spare_evidence(ranked: Floats, shared: float) -> Floats:
    """By start, for a change in the first one, two and more cases. The rest tell what the nights were like."""
    cases, chosen = np.isfinite(ranked).sum(axis=1, keepdims=True), np.arange(1, ranked.shape[1] + 1)
    pull = shared / (1 - shared + cases * shared)
    excess = np.cumsum(ranked, axis=1) - chosen * pull * np.nansum(ranked, axis=1, keepdims=True)
    evidence = np.maximum(excess, 0) ** 2 / (2 * (1 - shared) * chosen * (1 - chosen * pull))
    logs = _log_factorials(ranked.shape[1])
    ways = logs[cases] - logs[chosen] - logs[np.maximum(cases - chosen, 0)]
    return np.asarray(
        evidence - np.where(chosen == 1, ONE_CASE, SEVERAL) - np.maximum(OF_CASES * ways, ways - SEVERAL)
    )


@cache
def _log_factorials(most: int) -> Floats:
    return np.cumsum(np.log(np.maximum(np.arange(most + 1), 1)))


def _agrees(start: int, case: int, window: Window, scatter: Scatter, needed: float = AGREEMENT) -> bool:
    """Whether a case's nights since a start show one new level, and not a few strays among usual nights."""
    earlier, since = (part[np.isfinite(part)] for part in np.split(window.residuals[:, case], [start]))
    sd = scatter.sd[case]
    before = level_of(earlier, sd) if len(earlier) else window.older[case]
    return _evidence(since, before, level_of(since, sd), sd) > needed


def _evidence(values: Floats, level: float, rival: float, sd: float) -> float:
    """The logarithm of the likelihood ratio for a rival level, where any value may have strayed."""
    old, new = (np.minimum(((values - each) / sd) ** 2, CLIP**2) / 2 for each in (level, rival))
    return float((old - new).sum())
