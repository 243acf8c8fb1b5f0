"""The odds that a level has changed: Shiryaev-Roberts for one series, and Xie and Siegmund's mixture for a suite.

A score is an error of prediction, scaled so that it is standard normal while nothing changes and no run strays.
The first axis of all odds is the direction: `UP`, then `DOWN`.
"""

import math
from typing import Any

import numpy as np

from stepwatch.analysis.changes.panel import Groups
from stepwatch.model.steps import Floats, Ints

UP, DOWN = 0, 1
SIGNS = (1, -1)

_SIZES = np.array([1.2, 1.8, 2.5, 3.3, 4.2, 5.2, 6.4, 7.7, 9.0, 10.5])
"""By how much a change may shift the scores."""
_SIZE_PRIOR = (1 / np.sqrt(_SIZES)) / (1 / np.sqrt(_SIZES)).sum()
_SHIFTS = np.array([_SIZES, -_SIZES], np.float32)[..., None]
_STRAY_RANGE, _STRAY_SLOW = 8.0, 0.8
"""A stray run's score is anywhere within this range, and this share of them is slow and not fast."""
_SHARES = np.array([0.6, 0.15])[:, None]
"""The shares of a suite's cases that a change may hit."""
_INDEPENDENT_CASES = 50
"""However many cases a suite has, they count as fewer than this: some always share more than the night."""
_RECENT = 6
"""Evidence is pooled over a suite for starts so many steps back. Older ones show in its mean, or case by case."""
_LARGEST = 1e30


def density(scores: Floats, stray_rate: Floats) -> Floats:
    usual = np.exp(-0.5 * np.minimum(scores * scores, 150))
    usual *= (1 - stray_rate) / math.sqrt(2 * math.pi)
    usual += _stray_density(scores, stray_rate)
    return np.asarray(usual)


def stray_chance(scores: Floats, stray_rate: Floats) -> Floats:
    """How likely it is that the value behind each score strayed."""
    return _stray_density(scores, stray_rate) / density(scores, stray_rate)


def _stray_density(scores: Floats, stray_rate: Floats) -> Floats:
    fast, slow = stray_rate * ((1 - _STRAY_SLOW) / _STRAY_RANGE), stray_rate * (_STRAY_SLOW / _STRAY_RANGE)
    return fast + (slow - fast) * (scores > 0)


def likelihood_ratios(scores: Floats, stray_rate: Floats) -> Floats:
    """By direction, size and column: how much likelier a score is after a change than with none."""
    missing = np.isnan(scores)
    # Single precision halves the time of the detector's largest arrays.
    known: Any = np.where(missing, 0, scores).astype(np.float32)
    rate: Any = stray_rate.astype(np.float32)
    ratios = density(known - _SHIFTS, rate) / density(known, rate)
    ratios[..., missing] = 1
    return ratios


def factors_by_start(scores: Floats, stray_rates: Floats, direction: int) -> Floats:
    """By step and column: the logarithm of the Bayes factor for a change that began at that step."""
    ratios = likelihood_ratios(scores.ravel(), stray_rates.ravel())[direction]
    logs = np.log(ratios).reshape(-1, *scores.shape)
    since = np.cumsum(logs[:, ::-1], axis=1)[:, ::-1]
    return np.asarray(np.logaddexp.reduce(since + np.log(_SIZE_PRIOR)[:, None, None], axis=0))


def pooled(factors: Floats, groups: Groups) -> Floats:
    """From each case's Bayes factor, along the last axis, the logarithm of that for a change in several."""
    logs = groups.total(np.log(1 - _SHARES + _SHARES * factors[..., None, :]))
    tempered = logs / np.hypot(1, groups.sizes / _INDEPENDENT_CASES)
    return np.asarray(np.logaddexp.reduce(tempered, axis=-2) - np.log(len(_SHARES)))


class Odds:
    """The Shiryaev-Roberts statistic of each column: the sum of the Bayes factors of all possible starts."""

    def __init__(self, columns: int) -> None:
        self._by_size = np.zeros((2, len(_SIZES), columns))

    def after(
        self, ratios: Floats, columns: Ints | slice = slice(None), begins: Floats | float = 1.0
    ) -> Floats:
        """By direction, size and column, if a step with these ratios came next. `begins` is 0 where it has no run."""
        return np.minimum((self._by_size[..., columns] + begins) * ratios, _LARGEST)

    def keep(self, by_size: Floats, columns: Ints | slice = slice(None)) -> None:
        self._by_size[..., columns] = by_size

    def forget(self, columns: Ints | slice | int) -> None:
        self._by_size[..., columns] = 0

    @staticmethod
    def total(by_size: Floats) -> Floats:
        return np.asarray(np.einsum("s,dsc->dc", _SIZE_PRIOR, by_size))


class RecentStarts:
    """The same odds start by start, for the last few steps, so that cases can be pooled."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups
        self._products = np.zeros((_RECENT - 1, 2, len(_SIZES), len(groups.of_column)))
        self._next = 0

    def after(self, ratios: Floats) -> Floats:
        """By direction and suite: the logarithm of the odds, if a step with these ratios came next."""
        weighted = ratios[..., : self._products.shape[-1]] * _SIZE_PRIOR[:, None]
        earlier = np.einsum("kdsc,dsc->kdc", self._products, weighted)
        factors = np.concatenate([earlier, weighted.sum(axis=1)[None]])
        return np.asarray(np.logaddexp.reduce(pooled(factors, self._groups), axis=0))

    def keep(self, ratios: Floats) -> None:
        self._products[self._next] = 1
        self._products *= ratios[..., : self._products.shape[-1]]
        self._next = (self._next + 1) % len(self._products)

    def forget(self, columns: Ints | slice | int) -> None:
        self._products[..., columns] = 0
