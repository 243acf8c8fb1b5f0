"""How much two sets of runs differ, and how sure that is.

Each run is one trial, whatever its number of steps. Values are the logarithms of costs, so that differences
are relative; noise between runs is taken to be normal there.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.analysis.stats.student import critical
from stepwatch.model.verdict import Kind

LEVEL = 0.05
"""The chance that a comparison of like with like says `regressed` or `improved`, over all of its cases."""

MAX_REPEATS = 1000
_LEAST_MARGIN = 0.01
"""`unchanged` rules out a change this large, or the smallest change of interest where that is larger."""
_LEAST_NOISE = 1e-4
"""Repeats that agree to the last logged digit do not prove that there is no noise."""
_OWN_NOISE_FROM = 3
"""With this many repeats a side, each side's spread speaks for itself."""
_EFFECT_PRIOR = 0.1
"""1 / (effect / noise)² that the sequential test expects. It sets its sharpness, not its level."""


@dataclass(frozen=True)
class Noise:
    """A standard deviation between runs, and where it comes from."""

    sd: float
    dof: float
    source: Literal["assumed", "history", "repeats"]


@dataclass(frozen=True)
class Estimate:
    """A difference of logarithms, give or take `radius`, which is infinite while nothing can be said."""

    difference: float
    radius: float
    noise: Noise
    is_too_coarse: bool = False
    """Whether rounding, and not noise, sets the radius, so that more runs do not narrow it."""

    def no_finer_than(self, resolution: float) -> "Estimate":
        """`resolution` is how far rounding alone can part its figures."""
        return replace(self, radius=resolution, is_too_coarse=True) if resolution > self.radius else self

    @property
    def change(self) -> float:
        return math.expm1(self.difference)

    @property
    def interval(self) -> tuple[float, float] | None:
        if not self.radius < 100:
            return None
        return math.expm1(self.difference - self.radius), math.expm1(self.difference + self.radius)

    def kind(self, min_change: float) -> Kind:
        size = abs(self.difference)
        if size > self.radius and size >= math.log1p(min_change):
            return "regressed" if self.difference > 0 else "improved"
        return "unchanged" if size + self.radius <= _margin(min_change) else "inconclusive"


def estimate(
    before: ArrayLike, after: ArrayLike, known: Noise, level: float = LEVEL, shared_sd: float = 0.0
) -> Estimate:
    """A t interval for the difference in means. `known` fills in where there are too few repeats.

    `shared_sd` is that of an error which all runs of a side have in common, so that no repeat averages it away.
    """
    a, b = np.asarray(before, np.float64), np.asarray(after, np.float64)
    weight = 1 / len(a) + 1 / len(b)
    if min(len(a), len(b)) >= _OWN_NOISE_FROM:  # Welch
        parts = [(max(float(x.var(ddof=1)), _LEAST_NOISE**2) / len(x), len(x) - 1) for x in (a, b)]
        variance = sum(part for part, _ in parts)
        dof = variance**2 / sum(part**2 / degrees for part, degrees in parts)
        noise = Noise(math.sqrt(variance / weight), dof, "repeats")
    else:
        noise = _pooled(float(a.var() * len(a) + b.var() * len(b)), len(a) + len(b) - 2, known)
    own = critical(level, noise.dof) * noise.sd * weight**0.5
    shared = critical(level, math.inf) * shared_sd * math.sqrt(2)
    radius = math.hypot(own, shared) if noise.source == "repeats" else max(own, shared)
    return Estimate(float(b.mean() - a.mean()), radius, noise)


def repeats_to_settle(found: Estimate, have: int, min_change: float, level: float = LEVEL) -> int:
    """How many more runs a side would settle a comparison, if its difference and its noise held."""
    size = abs(found.difference)
    radius = max(size if size >= math.log1p(min_change) else 0, _margin(min_change) - size)
    unknown = found.noise.source != "history"
    for total in range(have + 1, have + MAX_REPEATS):
        dof = min(2 * total - 2 + (0 if unknown else int(found.noise.dof)), 100)
        if critical(level, dof) * found.noise.sd * math.sqrt(2 / total) < radius:
            return total - have
    return MAX_REPEATS


def from_pairs(before: ArrayLike, after: ArrayLike, level: float = LEVEL) -> Estimate:
    """An estimate from the costs of runs that were made in pairs, which may be looked at after every pair.

    The intervals hold all at once (a confidence sequence: the
    scale-free normal-mixture martingale of Lai, 1976), so stopping as soon as `kind` is not `inconclusive`
    keeps the level. The price is an interval up to twice as wide as one for a fixed number of pairs, and none
    before the third pair.
    """
    differences = np.subtract(after, before, dtype=np.float64)
    n = len(differences)
    sd = max(float(differences.std()), _LEAST_NOISE)
    total = n + _EFFECT_PRIOR
    a = (level**2 * _EFFECT_PRIOR / total) ** (1 / n)
    room = a * total - _EFFECT_PRIOR
    radius = sd * math.sqrt(total * (1 - a) / room) if room > 0 else math.inf
    noise = Noise(sd * math.sqrt(n / max(n - 1, 1) / 2), n - 1, "repeats")
    return Estimate(float(differences.mean()), radius, noise)


def last_digit(seconds: ArrayLike) -> float:
    """The share by which rounding alone can part some step times. Logs commonly have whole milliseconds."""
    milliseconds = np.asarray(seconds, np.float64) * 1000
    halves = 2 * milliseconds  # a median may lie between two steps
    return 1.001 / float(milliseconds.min()) if np.abs(halves - halves.round()).max() < 1e-6 else 0.0


def _margin(min_change: float) -> float:
    return math.log1p(max(min_change, _LEAST_MARGIN))


def _pooled(squares: float, dof: int, known: Noise) -> Noise:
    if known.source == "history":
        variance = (squares + known.dof * known.sd**2) / (dof + known.dof)
        return Noise(max(math.sqrt(variance), _LEAST_NOISE), dof + known.dof, "history")
    if dof == 0 or (dof == 1 and squares <= (2 * known.sd) ** 2):  # one degree can only refute the assumption
        return known
    return Noise(max(math.sqrt(squares / dof), _LEAST_NOISE), dof, "repeats")
