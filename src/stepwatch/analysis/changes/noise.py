"""The noise of a suite's nights: how large it is in each case, how it lingers, and how much of it the cases share.

All of it is learned from the moves between nearby nights, which neither a step nor a drift can inflate.
"""

from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.stats.levels import CLIP, means, medians
from stepwatch.model.steps import Floats, Mask

BOUND = 2.7
"""Standard deviations beyond which a move teaches no more: it is a stray's or a step's."""
HALF_LIFE = 15.0
"""In a suite, a night so long ago teaches half as much as the newest. A series by itself needs all of its nights."""
ASSUMED_WORTH, ALIKE, UNLIKE = 1.0, 0.2, 1.5
"""How many moves the assumed noise is worth. Then, in logarithms: the least by which the noises of a suite's cases
differ, and how far from the others a case is taken to be of another kind."""
LINGER_PRIOR, SHARED_PRIOR = (0.3, 20.0), (0.3, 3.0)
"""The correlation between nights and that between cases: as expected, and how many moves that is worth."""
MOST_LINGER, MOST_SHARED = 0.7, 0.9
NOISIER, NOISIER_ERRORS, _WEEK = 1.6, 3.5, 7
"""By what factor, and by how many standard errors, unsettled nights are noisier than the newest week."""
_FAR_LAG = 3
"""So many nights apart, little of the noise lingers."""
_MOVE_WORTH = 0.7
"""Two moves in a row share a value, so each teaches less than a free one."""
_SD_OF_MEDIAN = 1.483


@dataclass(frozen=True)
class Scatter:
    """By case, but for `shared`."""

    sd: Floats
    dof: Floats
    correlation: Floats
    """From one night to the next."""
    shared: float
    """The share of the variance that the cases have in common."""


def scatter_of(residuals: Floats, assumed: Floats, floors: Floats, pooled: bool) -> Scatter:
    """From a row for each night and a column for each case, with NaN where a case did not run."""
    own_order = np.argsort(np.isfinite(residuals), axis=0, kind="stable")
    packed = np.take_along_axis(residuals, own_order, axis=0)
    weights = 0.5 ** (np.arange(len(packed))[::-1, None] / (HALF_LIFE if pooled else np.inf))
    near = _moves(packed, 1)
    bound = BOUND * np.fmax(_SD_OF_MEDIAN * medians(np.abs(near)), floors)

    def variance(lag: int) -> tuple[Floats, Floats]:
        """With how many moves it is worth."""
        squares = np.minimum(_moves(packed, lag) ** 2, bound**2)
        worth = np.where(np.isnan(squares), 0, weights).sum(axis=0)
        return np.fmax(np.nansum(squares * weights, axis=0) / worth, floors**2), worth

    (near_variance, moves), (far_variance, far_moves) = variance(1), variance(_FAR_LAG)
    correlation = _correlation(1 - near_variance / far_variance, far_moves, pooled)
    log_sd, dof = _drawn_together(0.5 * np.log(near_variance), _MOVE_WORTH * moves, np.log(assumed), pooled)
    move_sd = np.exp(log_sd)
    shared = _shared(np.clip(_moves(residuals, 1) / move_sd, -CLIP, CLIP)) if pooled else 0.0
    return Scatter(np.maximum(move_sd / np.sqrt(1 - correlation), floors), dof, correlation, shared)


def unsettled(residuals: Floats, floors: Floats, pooled: bool) -> Mask:
    """The stretch of nights that was far noisier than the newest week, as when a suite was being set up."""
    logs = np.log(np.maximum(np.abs(_moves(residuals, 1)), floors / 2))
    nightly = means(logs - means(logs), axis=1)[:, None] if pooled else logs
    sums = np.nancumsum(nightly - means(nightly[-_WEEK:]) - np.log(NOISIER), axis=0)
    gains, rows = sums - np.minimum.accumulate(sums), np.arange(len(sums))[:, None]
    end = gains.argmax(axis=0)
    begin = np.where(rows <= end, sums, np.inf).argmin(axis=0)
    excess = gains.max(axis=0) / (end - begin) + np.log(NOISIER)
    error = _SD_OF_MEDIAN * medians(np.abs(_moves(nightly, 2))) * np.sqrt(1 / (end - begin) + 1 / _WEEK)
    is_sure = (end - begin > _WEEK / 2) & (excess > NOISIER_ERRORS * error)
    return np.asarray(is_sure & (begin <= rows) & (rows < end))


def _moves(table: Floats, lag: int) -> Floats:
    """Scaled to have the variance of one value."""
    padded = np.concatenate([np.full((lag, table.shape[1]), np.nan), table])
    return np.asarray((table - padded[:-lag]) / np.sqrt(2))


def _correlation(measured: Floats, worth: Floats, pooled: bool) -> Floats:
    expected, prior_worth = LINGER_PRIOR
    measured = np.maximum(measured, -1)
    if pooled:
        expected = (expected * prior_worth + float(measured @ worth)) / (prior_worth + worth.sum())
        prior_worth *= 3
    return np.asarray(
        np.clip((expected * prior_worth + measured * worth) / (prior_worth + worth), 0, MOST_LINGER)
    )


def _drawn_together(log_sd: Floats, dof: Floats, assumed: Floats, pooled: bool) -> tuple[Floats, Floats]:
    """Each case's noise is drawn towards its suite's, the more so the more alike the cases are (empirical Bayes)."""
    prior, prior_dof = assumed, ASSUMED_WORTH
    if pooled and dof.any():
        apart = log_sd - assumed
        centre = float(apart @ dof) / (dof.sum() + ASSUMED_WORTH)
        cases = int((dof > 0).sum())
        between = (float((apart - centre) ** 2 @ dof) - cases / 2) / dof.sum()
        prior = assumed + centre
        prior_dof += min(0.5 / max(between, ALIKE**2), float(dof.sum() - dof.max()))
    worth = prior_dof / (1 + ((log_sd - prior) / UNLIKE) ** 2 * (dof > 1))
    return (log_sd * dof + prior * worth) / (dof + worth), dof + worth


def _shared(scores: Floats) -> float:
    known = np.isfinite(scores)
    cases, values = known.sum(axis=1), np.where(known, scores, 0)
    squares, pairs = (values**2).sum(axis=1), np.maximum(cases * (cases - 1), 1)
    products = ((values.sum(axis=1) ** 2 - squares) / pairs).sum()
    variances = ((cases > 1) * squares / np.maximum(cases, 1)).sum()
    expected, worth = SHARED_PRIOR
    return float(np.clip((products + expected * worth) / (variances + worth), 0, MOST_SHARED))
