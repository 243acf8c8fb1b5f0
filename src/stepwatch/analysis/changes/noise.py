"""What a monitor learns of the noise: its size, how it lingers, what a suite shares, and how often a value strays."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.changes.panel import Groups
from stepwatch.analysis.changes.spread import SpreadFilter
from stepwatch.model.steps import Floats

CLIP = 2.5
"""Standard deviations beyond which a value, or a suite's night, counts for no more."""
_MOST_DOF = 30.0
"""However well the noise is known, its tails are taken to be those of Student's t with this many degrees."""
_MEMORY = 120
"""Steps from which the stray rate and the correlations are learned."""
_STRAY_PRIOR = 0.02, 8.0
_LINGER_PRIOR = 0.25, 12.0
_SHARED_PRIOR = 0.3, 3.0
"""The stray rate, and the correlations between steps and between cases: as expected, and the steps that is worth."""
_SUITE_WORTH = 100.0
"""The most steps that the rest of a suite is worth for one case's stray rate and correlation."""
_MOST_LINGER = 0.75
_MOVE_WORTH = 0.7
"""Two moves in a row share a value, so each teaches less than a free one."""
_CALM, _CALM_STEPS = 7.0, 4
"""The logarithm of the odds that say that a suite's noise has halved, and the fewest steps that can show it."""
_GUARD, _UNGUARDED = 2, 6
"""The newest steps are left out of what judges the next, so that a change cannot hide itself; but not at first."""


@dataclass(frozen=True)
class LearnedNoise:
    """By series, unless it says otherwise."""

    sd: Floats
    """Of one value around its level."""
    fresh_sd: Floats
    """Of what a step adds to that which lingers."""
    dof: Floats
    correlation: Floats
    """From one step to the next."""
    correlation_variance: Floats
    sharing: Floats
    """By suite: the share of the variance that its cases have in common."""
    stray_rate: Floats
    """With one further column for each suite's mean."""


class NoiseModel:
    """Learns the noise of each series, drawn towards its suite's."""

    def __init__(self, groups: Groups, assumed: Floats, floors: Floats) -> None:
        """`floors` has a row for each step."""
        self._groups, self._floors, self._step = groups, floors, 0
        steps, series = floors.shape
        self._spread = SpreadFilter(assumed, groups)
        self._strays, self._seen = np.zeros((2, steps, series + len(groups)), np.float32)
        self._lagged, self._lagged_squares = np.zeros((2, steps, series), np.float32)
        self._pair_products, self._pair_squares = np.zeros((2, steps, len(groups)))
        self._moves, self._known = np.full((2, steps, series), np.nan)
        self._residuals = np.zeros(series)
        self._estimates: deque[LearnedNoise] = deque(maxlen=_GUARD + 1)
        self._calm, self._calm_since = np.zeros(len(groups)), np.zeros(len(groups), np.int64)
        self._estimate()

    @property
    def now(self) -> LearnedNoise:
        """What the next step is judged by."""
        return self._estimates[-1 - min(max(self._step - _UNGUARDED, 0), _GUARD)]

    def learn_strays(self, chances: Floats) -> None:
        """From the chance that each score strayed; NaN for none. Many cases in one step count as a few."""
        groups, seen = self._groups, np.isfinite(chances)
        self._seen[self._step], self._strays[self._step] = seen, np.where(seen, chances, 0)
        of_series = self._strays[self._step, : len(groups.of_column)]
        together = groups.total(of_series) / np.maximum(groups.sizes / 10, 1)
        of_series /= groups.spread(np.maximum(together - 1, 1))

    def learn_lingering(self, residuals: Floats, ordinary: Floats) -> None:
        """From each value's distance to its level, and the chance that it did not stray."""
        scaled = np.nan_to_num(np.clip(residuals / self.now.sd, -3, 3)) * ordinary
        self._lagged[self._step] = self._residuals * scaled
        self._lagged_squares[self._step] = self._residuals**2 * ordinary * np.isfinite(residuals)
        self._residuals = scaled

    def learn_moves(self, moves: Floats, known_variance: Floats) -> None:
        """The size and the sharing come from the moves between steps, which neither a step nor a drift can feed.

        `known_variance` is what the two values of a move have besides, on average. This ends the step.
        """
        step, groups, noise = self._step, self._groups, self.now
        self._moves[step] = np.hypot(moves, self._floors[step]) / np.sqrt(2)
        self._known[step] = known_variance
        self._spread.learn(self._moves[step], known_variance, _MOVE_WORTH, noise.stray_rate[: len(moves)])
        self._notice_calm()
        if groups.pooled:
            scaled = moves / np.sqrt(2 * noise.fresh_sd**2 + 2 * known_variance)
            clipped = np.nan_to_num(np.clip(scaled, -CLIP, CLIP)) * (known_variance < noise.fresh_sd**2)
            squares, cases = groups.total(clipped**2), groups.total(clipped != 0)
            self._pair_products[step] = (groups.total(clipped) ** 2 - squares) / np.maximum(
                cases * (cases - 1), 1
            )
            self._pair_squares[step] = (cases > 1) * squares / np.maximum(cases, 1)
        self._step += 1
        self._estimate()

    def unlearn(self, column: int, start: int) -> None:
        """A series has had another level from a step on. What its values since then taught is taken back."""
        since, group = slice(start, self._step), self._groups.of_column[column]
        self._strays[since, column] = self._residuals[column] = 0
        self._lagged[since, column] = self._lagged_squares[since, column] = 0
        self._pair_products[since, group] = self._pair_squares[since, group] = 0
        self._spread.doubt(column)

    def _notice_calm(self) -> None:
        """Page's CUSUM for a suite's noise having halved. Then all that was learned before is dropped."""
        groups, step = self._groups, self._step
        squares = self._moves[step] ** 2 / (self._move_sd**2 + self._known[step])
        evidence = groups.total(np.nan_to_num(np.log(2) - 1.5 * np.minimum(squares, 2)))
        cases = groups.total(np.isfinite(squares))
        self._calm = np.maximum(
            self._calm + evidence / (1 + np.maximum(cases - 1, 0) * self.now.sharing**2), 0
        )
        self._calm_since[self._calm == 0] = step + 1
        calmed = (self._calm > _CALM) & (step + 1 - self._calm_since >= _CALM_STEPS)
        for group in np.flatnonzero(calmed).tolist():
            columns, since = groups.columns(group), int(self._calm_since[group])
            calm = slice(since, step + 1)
            self._spread.relearn(columns, self._moves[calm], self._known[calm], _MOVE_WORTH)
            self._lagged[:since, columns] = self._lagged_squares[:since, columns] = 0
            self._pair_products[:since, group] = self._pair_squares[:since, group] = 0
            self._calm[group], self._calm_since[group] = 0, step + 1

    def _estimate(self) -> None:
        groups, series = self._groups, len(self._groups.of_column)
        recent = slice(max(self._step - _MEMORY, 0), self._step)
        strays, seen = self._strays[recent].sum(axis=0), self._seen[recent].sum(axis=0)
        of_series, _ = _pooled_ratio(strays[:series], seen[:series], groups, _STRAY_PRIOR)
        of_means = _ratio(strays[series:], seen[series:], _STRAY_PRIOR)
        lagged, squares = self._lagged[recent].sum(axis=0), self._lagged_squares[recent].sum(axis=0)
        correlation, worth = _pooled_ratio(lagged, squares, groups, _LINGER_PRIOR)
        correlation = np.clip(correlation, 0, _MOST_LINGER)
        products, squares = self._pair_products[recent].sum(axis=0), self._pair_squares[recent].sum(axis=0)
        self._move_sd, dof = self._spread.estimate()
        floors = self._floors[min(self._step, len(self._floors) - 1)]
        fresh_sd = np.maximum(self._move_sd * np.sqrt(1 + correlation), floors)
        noise = LearnedNoise(
            sd=fresh_sd / np.sqrt(1 - correlation**2),
            fresh_sd=fresh_sd,
            dof=np.clip(dof, 2, _MOST_DOF),
            correlation=correlation,
            correlation_variance=1 / worth,
            sharing=np.clip(_ratio(products, squares, _SHARED_PRIOR), 0.03, 0.95),
            stray_rate=np.concatenate([of_series, of_means]),
        )
        self._estimates.append(noise)


def _ratio(top: Floats, bottom: Floats, prior: tuple[float, float]) -> Floats:
    expected, worth = prior
    return (top + expected * worth) / (bottom + worth)


def _pooled_ratio(
    top: Floats, bottom: Floats, groups: Groups, prior: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Each series' ratio, drawn towards that of the rest of its suite, and how many steps it is worth."""
    others_top, others_bottom = (groups.spread(groups.total(part)) - part for part in (top, bottom))
    pull = np.minimum(others_bottom + prior[1], _SUITE_WORTH)
    return (top + _ratio(others_top, others_bottom, prior) * pull) / (bottom + pull), bottom + pull
