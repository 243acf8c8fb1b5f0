"""How a figure depends on the settings: a Bayesian linear model whose effects have heavy-tailed priors.

Most settings do little and a few do much, and so it is with their interactions. Each effect and each run's noise
is therefore Student-t, which is fitted by reweighting Gaussian priors (variational EM).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from stepwatch.analysis.tuning.space import Dimension, Space
from stepwatch.model.steps import Floats, Ints

# The usual size of each kind of effect, as a difference in cost: 0.01 is 1%.
_OF_A_VALUE = 0.04
_OF_A_TREND = 0.2
_OF_A_BEND = 0.08
_OF_A_BUMP = 0.01
_OF_A_NUMBER = 0.012
_OF_ALIGNMENT = 0.012
_OF_A_PAIR = 0.012
_OF_A_PRODUCT, _LEAST_STRENGTH = 0.5, 0.02
_OF_A_POINT = 0.004
"""What one choice of settings has all to itself: its interactions of three values and more."""

_EFFECT_DOF, _NOISE_DOF = 2.0, 5.0
_ASSUMED_NOISE, _ASSUMED_RUNS = 0.005, 1
_LEAST_NOISE = 0.001
_ITERATIONS = 8
_KNOTS = 8
_FEW_VALUES = 12


@dataclass(frozen=True)
class Features:
    """Turns points into rows of numbers, each scaled by the usual size of its effect. The suite's row is zero."""

    alone: tuple[Floats, ...]
    """For each dimension, a row for each of its values."""
    in_pairs: tuple[Floats, ...]
    strengths: Floats
    """For each column of `in_pairs`, the size of the effect that it has by itself."""

    def of(self, points: Ints) -> Floats:
        alone = [rows[points[:, d]] for d, rows in enumerate(self.alone)]
        paired = np.hstack([rows[points[:, d]] for d, rows in enumerate(self.in_pairs)])
        first, second, sizes = self._pairs
        return np.hstack([*alone, sizes * paired[:, first] * paired[:, second]])

    @cached_property
    def _pairs(self) -> tuple[Ints, Ints, Floats]:
        """The parts of a step add up, so two changes of it by large shares interact by about their product."""
        owner = np.repeat(np.arange(len(self.in_pairs)), [rows.shape[1] for rows in self.in_pairs])
        first, second = np.nonzero(owner[:, None] < owner)
        return (
            first,
            second,
            np.hypot(_OF_A_PAIR, _OF_A_PRODUCT * self.strengths[first] * self.strengths[second]),
        )

    def informed(self, effects: Floats) -> "Features":
        """With the strengths that some effects show, which begin with those of the values alone."""
        strengths = []
        ends = np.cumsum([rows.shape[1] for rows in self.alone])
        for rows, shared, end in zip(self.alone, self.in_pairs, ends, strict=True):
            by_value = rows @ effects[end - rows.shape[1] : end]
            strengths.append(np.abs(np.linalg.lstsq(shared, by_value, rcond=None)[0]))
        return replace(self, strengths=np.minimum(np.concatenate(strengths), 1) + _LEAST_STRENGTH)


@lru_cache(maxsize=1)
def features_of(space: Space) -> Features:
    alone, in_pairs = [], []
    for dimension in space.dimensions:
        if dimension.is_number:
            position = _position(dimension)
            own, shared = (
                np.hstack([*_of_a_number(dimension)]),
                np.hstack([2 * position, (2 * position - 1) ** 2]),
            )
        else:
            shared = np.delete(np.eye(len(dimension)), dimension.start, axis=1)
            own = _OF_A_VALUE * shared
        alone.append(own - own[dimension.start])
        in_pairs.append(shared - shared[dimension.start])
    return Features(tuple(alone), tuple(in_pairs), np.zeros(sum(rows.shape[1] for rows in in_pairs)))


def _position(dimension: Dimension) -> Floats:
    """From 0 to 1 on a logarithmic axis, as a column."""
    logs = dimension.logs[:, None]
    return np.asarray((logs - logs.min()) / max(float(np.ptp(logs)), 1e-12))


def _of_a_number(dimension: Dimension) -> Iterator[Floats]:
    position, knots = _position(dimension), np.linspace(0, 1, _KNOTS + 2)[1:-1]
    yield _OF_A_TREND * position
    yield _OF_A_TREND * np.exp(dimension.logs.min() - dimension.logs)[:, None]  # a fixed cost, spread thinner
    yield _OF_A_BEND * np.where(knots < 0.5, np.maximum(knots - position, 0), np.maximum(position - knots, 0))
    yield _OF_A_BUMP * np.exp(-0.5 * ((position - knots) * _KNOTS) ** 2)
    yield _OF_ALIGNMENT * (dimension.numbers[:, None] % np.array([2, 4, 8, 64]) == 0)  # kernels work in tiles
    yield _OF_A_VALUE * np.isnan(dimension.numbers)[:, None]
    if len(dimension) <= _FEW_VALUES:
        yield _OF_A_NUMBER * np.eye(len(dimension))


@dataclass(frozen=True)
class Regression:
    """The posterior, held in terms of the runs, of which there are fewer than effects."""

    rows: Floats
    variances: Floats
    """The prior of each effect, as reweighted."""
    precision: Floats
    """The inverse of the runs' covariance."""
    effects: Floats
    noise: float
    """The standard deviation between repeats."""

    @classmethod
    def fit(cls, rows: Floats, costs: Floats) -> "Regression":
        count = len(costs)
        variances, widths, noise = np.ones(rows.shape[1]), np.ones(count), _ASSUMED_NOISE
        for _ in range(_ITERATIONS):
            errors = noise**2 * widths
            precision = np.asarray(np.linalg.inv((rows * variances) @ rows.T + np.diag(errors)), np.float64)
            pull = precision @ costs
            fitted = cls(rows, variances, precision, variances * (rows.T @ pull), noise)
            unknown = variances - variances**2 * (rows * (precision @ rows)).sum(axis=0)
            variances = (_EFFECT_DOF + fitted.effects**2 + unknown) / (_EFFECT_DOF + 1)
            residuals, spare = errors * pull, errors * np.diag(precision)
            widths = (_NOISE_DOF + (residuals**2 + errors * (1 - spare)) / noise**2) / (_NOISE_DOF + 1)
            squares = (residuals**2 / widths).sum() + _ASSUMED_RUNS * _ASSUMED_NOISE**2
            noise = max(float(np.sqrt(squares / (spare.sum() + _ASSUMED_RUNS))), _LEAST_NOISE)
        return fitted

    def mean(self, rows: Floats) -> Floats:
        return rows @ self.effects

    def variance(self, rows: Floats) -> Floats:
        shared = rows @ (self.rows * self.variances).T
        explained = ((shared @ self.precision) * shared).sum(axis=1)
        return np.asarray(np.maximum(rows**2 @ self.variances - explained, 0))


class Surface:
    """A regression of costs on settings, which also allows for a machine that drifts and for hosts that differ."""

    def __init__(self, space: Space, points: Ints, costs: Floats, further: Floats, nuisance: Floats) -> None:
        """`further` are features of the points that do not follow from the space. `nuisance` are those of the runs."""
        self._space, self._tried = space, np.unique(space.codes(points))
        self._level, self._nuisances = float(costs[0]), nuisance.shape[1]

        def fit() -> Regression:
            rows = self._rows(points, further)
            rows[:, rows.shape[1] - self._nuisances :] = nuisance
            return Regression.fit(rows, costs - self._level)

        self._features = features_of(space)
        self._features = self._features.informed(fit().effects[1:])
        self.regression = fit()

    def predict(self, points: Ints, further: Floats) -> tuple[Floats, Floats]:
        """The mean and standard deviation of each point's cost."""
        rows = self._rows(points, further)
        return self.regression.mean(rows) + self._level, self._spread(rows, points)

    def against_first(self, points: Ints, further: Floats) -> tuple[Floats, Floats]:
        """The same for each point's cost less that of the first."""
        rows = self._rows(points, further)
        return self.regression.mean(rows - rows[0]), self._spread(rows - rows[0], points)

    def _rows(self, points: Ints, further: Floats) -> Floats:
        level, nuisance = np.ones((len(points), 1)), np.zeros((len(points), self._nuisances))
        return np.hstack(
            [level, self._features.of(points), further, _OF_A_POINT * self._is(points), nuisance]
        )

    def _is(self, points: Ints) -> Floats:
        """Which of the tried points each one is."""
        return np.asarray(self._space.codes(points)[:, None] == self._tried, np.float64)

    def _spread(self, rows: Floats, points: Ints) -> Floats:
        is_new = 1 - self._is(points).sum(axis=1)
        return np.asarray(np.sqrt(self.regression.variance(rows) + is_new * _OF_A_POINT**2))
