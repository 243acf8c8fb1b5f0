"""Small changes, which take several nights or several cases to show.

For each night that a change may have begun on, each case's nights since then are held against its nights before.
The cases that moved most are then added up, one by one, and the best of these sums must beat the luck of having
been chosen from so many.
"""

from dataclasses import dataclass
from math import lgamma

import numpy as np

from stepwatch.analysis.changes.noise import Scatter
from stepwatch.analysis.stats.levels import level_of, means
from stepwatch.model.steps import Floats, Ints

EVIDENCE, WIDE_EVIDENCE = 7.5, 9.0
"""The logarithm of the likelihood ratio that makes a change in one case, and in several."""
RETURN_EVIDENCE, _RETURN_NIGHTS = 6.0, 10
JOINING, JOIN_SHARE = 2.5, 0.5
CHOICE = 0.6
"""The power of the number of ways to choose those cases, by which that ratio is divided."""
CLIP, NIGHT_CLIP = 3.2, 2.5
"""Standard deviations beyond which a value counts for no more, and nor does what its whole suite did that night."""
LEAST_VALUES = 3
"""Fewer may all have strayed."""
OWN_EVIDENCE, OWN_SHARE = 1.5, 1 / 3
"""A case is part of a change only where it moved by so many standard errors, and by this share of what others did."""
INDEPENDENT_CASES = 30
"""However many cases a suite has, they count as fewer than this: some always share more than the night."""


@dataclass(frozen=True)
class Window:
    """The newest nights of each case's present level: a row for each night, and NaN where there is no value."""

    residuals: Floats
    """From the level's median."""
    older: Floats
    older_nights: Floats
    """By case: the mean residual of the level's nights before the window, and how many those are."""
    company: Floats
    """By night: how far other cases are known to have moved then, or 0."""


@dataclass(frozen=True)
class Move:
    start: int
    """A row of the window."""
    sign: int
    cases: Ints


def moves_in(window: Window, scatter: Scatter, pooled: bool) -> list[Move]:
    """In a pooled suite only the strongest, since the others look different once it has been taken in."""
    scores = _clipped(window.residuals / scatter.sd, scatter.shared)
    z, size, nights = _splits(scores, window, scatter)
    if pooled:
        if joining := _joining(z, size, nights, window.company):
            return [joining]
        best = max(
            (_strongest(z, size, nights, window, scatter, sign) for sign in (1, -1)), key=lambda f: f[0]
        )
        return [best[1]] if best[0] > 0 else []
    evidence = np.where(nights >= LEAST_VALUES, np.nan_to_num(z) ** 2 / 2, 0)
    starts = evidence.argmax(axis=0)
    return [
        Move(int(starts[case]), 1 if z[starts[case], case] > 0 else -1, np.array([case]))
        for case in np.flatnonzero(evidence.max(axis=0) > EVIDENCE)
    ]


def nights_back(values: Floats, before: float, sd: float) -> int:
    """For how many of its newest nights a case has been back at the level before its last rise; or 0.

    Both levels are known, so this takes less evidence than a change to any level would.
    """
    for nights in range(2, min(len(values), _RETURN_NIGHTS + 1)):
        raised, recent = level_of(values[:-nights], sd), values[-nights:]
        old, new = (np.minimum(((recent - level) / sd) ** 2, CLIP**2) / 2 for level in (raised, before))
        if (old - new).sum() > RETURN_EVIDENCE and recent.max() < (raised + before) / 2:
            return nights
    return 0


def _clipped(scores: Floats, shared: float) -> Floats:
    """What a night shares and what a case has besides are bounded apart, so that neither hides in the other."""
    if not shared:
        return np.clip(scores, -CLIP, CLIP)
    cases = np.isfinite(scores).sum(axis=1)
    night = means(np.clip(scores, -CLIP, CLIP), axis=1) * cases * shared / (1 - shared + cases * shared)
    night = np.clip(night, -NIGHT_CLIP * shared**0.5, NIGHT_CLIP * shared**0.5)[:, None]
    own = CLIP * (1 - shared) ** 0.5
    return np.asarray(night + np.clip(scores - night, -own, own))


def _splits(scores: Floats, window: Window, scatter: Scatter) -> tuple[Floats, Floats, Floats]:
    """By start and case: the difference in standard errors, the same as a cost, and the nights since the start."""
    known = np.isfinite(scores)
    after = np.cumsum(known[::-1], axis=0)[::-1].astype(np.float64)
    before = after[0] - after + window.older_nights

    def difference(values: Floats, older: Floats) -> Floats:
        since = np.cumsum(np.where(known, values, 0)[::-1], axis=0)[::-1]
        return np.asarray(since / after - (since[0] - since + older * window.older_nights) / before)

    fresh = (1 - scatter.correlation) / (1 + scatter.correlation)
    variance = 1 / (1 + (after - 1) * fresh) + 1 / (1 + (before - 1) * fresh)
    t = difference(scores, np.clip(window.older / scatter.sd, -CLIP, CLIP)) / np.sqrt(variance)
    z = np.sign(t) * np.sqrt(
        scatter.dof * np.log1p(t**2 / scatter.dof)
    )  # from Student's t to the normal scale
    z[(before < 2) | ~known | ~known[-1]] = np.nan
    return z, difference(window.residuals, window.older), after


def _joining(z: Floats, size: Floats, nights: Floats, company: Floats) -> Move | None:
    """A case needs little evidence to have done what others did, and when they did."""
    for start in np.flatnonzero(company).tolist():
        sign = 1 if company[start] > 0 else -1
        joins = (
            (sign * z[start] > JOINING)
            & (size[start] / company[start] > JOIN_SHARE)
            & (nights[start] > (sign < 0))
        )
        if joins.any():
            return Move(start, sign, np.flatnonzero(joins))
    return None


def _strongest(
    z: Floats, size: Floats, nights: Floats, window: Window, scatter: Scatter, sign: int
) -> tuple[float, Move]:
    """The change in one direction with most evidence to spare, and how much that is."""
    z = np.where((nights == 1) & (sign < 0), np.nan, sign * z)  # one fast night ends no regression
    order = np.argsort(-z, axis=1)
    ranked = np.take_along_axis(z, order, axis=1)
    cases, chosen = np.isfinite(z).sum(axis=1, keepdims=True), np.arange(1, z.shape[1] + 1)
    # What the other cases did tells what the nights were like.
    pull = scatter.shared / (1 - scatter.shared + cases * scatter.shared)
    excess = np.cumsum(ranked, axis=1) - chosen * pull * np.nansum(z, axis=1, keepdims=True)
    evidence = np.maximum(excess, 0) ** 2 / (2 * (1 - scatter.shared) * chosen * (1 - chosen * pull))
    log_factorials = np.array([lgamma(each + 1) for each in range(z.shape[1] + 1)])
    ways = log_factorials[cases] - log_factorials[chosen] - log_factorials[np.maximum(cases - chosen, 0)]
    spare = (evidence - np.where(chosen == 1, CHOICE, 1) * ways) / np.hypot(1, chosen / INDEPENDENT_CASES)
    spare -= np.where(chosen == 1, EVIDENCE, WIDE_EVIDENCE)
    values = np.cumsum(np.take_along_axis(nights, order, axis=1), axis=1)
    spare[~(ranked > OWN_EVIDENCE) | (values < LEAST_VALUES)] = -np.inf
    start, last = np.unravel_index(spare.argmax(), spare.shape)
    members = order[start, : last + 1]
    moved = sign * size[start, members]
    return float(spare[start, last]), Move(int(start), sign, members[moved >= OWN_SHARE * np.median(moved)])
