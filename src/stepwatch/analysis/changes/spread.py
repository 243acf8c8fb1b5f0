"""Learns standard deviations that may change: a Bayesian filter over a grid of values."""

import math

import numpy as np

from stepwatch.analysis.changes.panel import Groups
from stepwatch.model.steps import Floats, Ints

_LOG_SD = np.arange(np.log(2e-4), np.log(30), 0.25)
_VARIANCES = np.exp(2 * _LOG_SD)[:, None].astype(np.float32)
_PRIOR_WIDTH = 1.2
"""Of the logarithm: an assumed standard deviation may well be off by a factor of ten."""
_CHANGE_RATE, _WITH_LEVEL = 0.005, 0.3
"""The chance that the noise itself changes: on any night, and with the level. It lets a turbulent time be forgotten."""
_WILD_SHARE, _WILD_SCALE = 0.1, 4.0
"""So many errors come from a step and not from noise, strays aside. They are Cauchy-distributed, this much wider."""
_SUITE_SPREAD = 0.4
"""By how much the logarithms of the cases' noises are expected to differ within a suite."""
_ASSUMED_CASES = 4
"""When a case's noise changes, it is expected to be like the others', and what is assumed counts as so many of them."""


class SpreadFilter:
    """One standard deviation for each column. With `groups`, the columns of a suite inform each other."""

    def __init__(self, assumed: Floats, groups: Groups | None = None) -> None:
        prior = np.exp(-0.5 * ((_LOG_SD[:, None] - np.log(np.maximum(assumed, 1e-4))) / _PRIOR_WIDTH) ** 2)
        self._prior = self._after_change = prior / prior.sum(axis=0)
        self._belief = self._prior.copy()
        self._groups = groups if groups and groups.pooled else None

    def learn(
        self, errors: Floats, known_variance: Floats, worth: float = 1.0, stray_rate: Floats | float = 0.0
    ) -> None:
        """Each error has the learned variance plus a known one. NaN teaches nothing."""
        if groups := self._groups:
            others = groups.spread(groups.total(self._belief)) - self._belief
            self._after_change = others + _ASSUMED_CASES * self._prior
            self._after_change /= self._after_change.sum(axis=0)
        share = _WILD_SHARE + np.minimum(stray_rate, 0.3)
        _update(self._belief, self._after_change, errors, known_variance, worth, share)

    def doubt(self, column: int) -> None:
        """A series has changed its level, and may have changed its noise with it."""
        self._belief[:, column] += _WITH_LEVEL * (self._after_change[:, column] - self._belief[:, column])

    def relearn(self, columns: Ints, errors: Floats, known_variances: Floats, worth: float) -> None:
        """Forget what some columns have taught, and learn from some rows alone."""
        belief, after_change = self._prior[:, columns], self._after_change[:, columns]
        for row, known in zip(errors[:, columns], known_variances[:, columns], strict=True):
            _update(belief, after_change, row, known, worth, _WILD_SHARE)
        self._belief[:, columns] = belief

    def estimate(self) -> tuple[Floats, Floats]:
        """Each standard deviation and its degrees of freedom, drawn towards its suite's (empirical Bayes)."""
        peak = self._belief**2  # squared, so that a faint second peak does not pull the mean
        peak /= peak.sum(axis=0)
        # A matrix product would wake threads that spin for longer than it takes.
        mean, mean_square = (np.einsum("s,sc->c", powers, peak) for powers in (_LOG_SD, _LOG_SD**2))
        variance = 2 * (mean_square - mean**2) + 0.003
        if self._groups:
            mean, variance = _shrunk(mean, variance, self._groups)
        return np.exp(mean), 0.5 / variance


def _update(
    belief: Floats,
    after_change: Floats,
    errors: Floats,
    known: Floats,
    worth: float,
    wild_share: Floats | float,
) -> None:
    """Bayes' rule, in place. Single precision halves the time."""
    seen = ~np.isnan(errors)
    if not seen.any():
        return
    variance = _VARIANCES + np.where(seen, known, 0).astype(np.float32)
    square = np.where(seen, errors**2, 0).astype(np.float32) / variance
    share = np.asarray(wild_share, np.float32)
    usual = (1 - share) / math.sqrt(2 * math.pi) * np.exp(-0.5 * np.minimum(square, 100))
    wild = share * (_WILD_SCALE / math.pi) / (_WILD_SCALE**2 + square)
    updated = (1 - _CHANGE_RATE) * belief + _CHANGE_RATE * after_change
    updated *= np.exp(worth * np.log((usual + wild) / np.sqrt(variance)))
    np.divide(updated, updated.sum(axis=0), out=belief, where=seen)


def _shrunk(mean: Floats, variance: Floats, groups: Groups) -> tuple[Floats, Floats]:
    weight = 1 / (variance + _SUITE_SPREAD**2)
    total = groups.spread(groups.total(weight))
    centre = groups.spread(groups.total(weight * mean)) / total
    excess = groups.spread(groups.total(weight * ((mean - centre) ** 2 - variance))) / total
    cases = groups.spread(groups.sizes.astype(float)) - 1
    between = (cases * np.maximum(excess, 0) + 2 * _SUITE_SPREAD**2) / (cases + 2)
    others = np.maximum(total - weight, 1e-9)
    centre = (centre * total - weight * mean) / others
    pull = variance / (variance + between + 1 / others)
    return mean + pull * (centre - mean), variance * (1 - pull)
