"""Which settings fit in memory, learnt from the runs that did and those that did not.

A point has a load: the logarithm of the memory that it needs over the memory that there is. It fits where that is
below zero. The load grows with the size of a step, and some other settings add to it or take from it. Runs tell only
its sign, so the effects are sampled: many guesses at them are moved until they agree with every run.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwatch.analysis.tuning.space import Space
from stepwatch.model.steps import Floats, Ints, Mask


class _Prior(NamedTuple):
    """An effect is `mean`, plus `spread` times the part of a standard normal draw that lies beyond `idle`."""

    mean: float
    spread: float
    idle: float = 0.0


_AT_THE_START = _Prior(-1.4, 1.0)
"""A suite that has not been tuned uses about a quarter of the memory."""
_SLOPE_OF_A_SIZE = _Prior(1.0, 0.15)
_SLOPE_OF_A_NUMBER = _Prior(0.0, 0.8, idle=1.0)
_OF_A_SWITCH = _Prior(0.0, 0.6, idle=0.9)
"""Two in three leave memory alone."""
_OF_A_CHOICE = _Prior(0.0, 0.9, idle=0.2)
_OF_A_READING = _Prior(1.0, 0.7)

_GUESSES, _MOVES = 300, 6
_BLURS = np.geomspace(1.0, 0.012, 16)
"""The edge of the memory is soft at first, so that the guesses can find their way, and ends sharp."""
_TIGHT = 0.08
"""With less than this share to spare, compilers recompute and allocators thrash."""


class Memory:
    def __init__(
        self, space: Space, sizes: Sequence[int], points: Ints, odds: Floats, readings: Floats | None
    ) -> None:
        """`sizes` are the dimensions that set how much a step trains on.

        `odds` say how much likelier what became of each point is if it fits than if it does not.
        `readings` is the logarithm of each point's memory over the suite's, as far as trainers' own figures tell.
        """
        self._ordered = [d for d in sizes if space.dimensions[d].is_number]
        self._too_large = points[odds == 0]
        self._columns, priors = _columns(space, sizes)
        if readings is not None:  # they account for most of what the settings do
            priors[1:] = [_Prior(each.mean / 4, each.spread / 3, each.idle) for each in priors[1:]]
            priors.append(_OF_A_READING)
        self._effects = _sample(self._rows(points, readings), odds, np.array(priors).T)

    def outlook(self, points: Ints, readings: Floats | None) -> tuple[Floats, Floats]:
        """The chance that each point fits, and the chance that it only just does if so."""
        loads = self._rows(points, readings) @ self._effects.T
        fit, easily = (loads < 0).mean(axis=1), (loads < -_TIGHT).mean(axis=1)
        tight = 1 - easily / np.maximum(fit, 1 / _GUESSES)
        return np.where(self._is_too_large(points), 0, fit), tight

    def _rows(self, points: Ints, readings: Floats | None) -> Floats:
        own = [columns[points[:, d]] for d, columns in enumerate(self._columns)]
        read = [] if readings is None else [readings[:, None]]
        return np.hstack([np.ones((len(points), 1)), *own, *read])

    def _is_too_large(self, points: Ints) -> Mask:
        """Whether each point is one that did not fit, but for sizes that are no smaller."""
        steps = points[:, None, :] - self._too_large
        steps[:, :, self._ordered] = np.minimum(steps[:, :, self._ordered], 0)
        return np.asarray((steps == 0).all(axis=2).any(axis=1))


def _columns(space: Space, sizes: Sequence[int]) -> tuple[list[Floats], list[_Prior]]:
    """Each dimension's features by value, and the prior of every feature, the constant first."""
    columns, priors = [], [_AT_THE_START]
    for d, dimension in enumerate(space.dimensions):
        if dimension.is_number:
            columns.append((dimension.logs - dimension.logs[dimension.start])[:, None])
            priors.append(_SLOPE_OF_A_SIZE if d in sizes else _SLOPE_OF_A_NUMBER)
        else:
            columns.append(np.delete(np.eye(len(dimension)), dimension.start, axis=1))
            priors += [_OF_A_SWITCH if len(dimension) == 2 else _OF_A_CHOICE] * (len(dimension) - 1)
    return columns, priors


def _sample(rows: Floats, odds: Floats, priors: Floats) -> Floats:
    """Guesses at the effects, by sequential Monte Carlo with Metropolis moves. The seed is fixed."""
    rng = np.random.default_rng(0)
    means, spreads, idles = priors
    against_fitting = (1 / (1 + odds) - 0.5).astype(np.float32)

    def effects(draws: Floats) -> Floats:
        return np.asarray(means + spreads * (draws - np.clip(draws, -idles, idles)))

    def agreement(draws: Floats, blur: float) -> Floats:
        lean = np.tanh(effects(draws) @ rows.T / (2 * blur), dtype=np.float32)
        return np.asarray(np.log(0.50001 + lean * against_fitting).sum(axis=1))

    draws, fits = rng.standard_normal((_GUESSES, len(means))), np.zeros(_GUESSES)
    for blur in _BLURS:
        earlier, fits = fits, agreement(draws, blur)
        weights = np.cumsum(np.exp(fits - earlier - (fits - earlier).max()))
        kept = np.searchsorted(weights, (np.arange(_GUESSES) + 0.5) / _GUESSES * weights[-1])
        draws, fits = draws[kept], fits[kept]
        for move in range(_MOVES):
            if move % 2:  # along the line between two other guesses, which follows the shape of them all
                steps = (rng.permutation(draws) - rng.permutation(draws)) * rng.uniform(0, 0.6, (_GUESSES, 1))
            else:  # a few effects by themselves, which keeps the guesses varied
                steps = rng.standard_normal(draws.shape) * (rng.random(draws.shape) < 2 / len(means))
            proposed = agreement(draws + steps, blur)
            gain = proposed - fits - (steps * (draws + steps / 2)).sum(axis=1)
            taken = np.log(rng.random(_GUESSES)) < gain
            draws[taken], fits[taken] = (draws + steps)[taken], proposed[taken]
    return effects(draws)
