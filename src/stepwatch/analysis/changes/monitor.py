"""Predicts each series' next value, and turns the errors into evidence of a change.

A value is its series' level, plus what the whole suite shares at that step, plus noise of its own that may linger
into the next step; or else it is a stray. One monitor follows nights, and another the runs within a night.
"""

from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.changes.evidence import Odds, RecentStarts, density, likelihood_ratios, stray_chance
from stepwatch.analysis.changes.noise import CLIP, LearnedNoise, NoiseModel
from stepwatch.analysis.changes.panel import Groups
from stepwatch.model.steps import Floats, Ints

_STRAY_LINGERS = 0.3
"""The share of a value that seems to have strayed which is expected again in the next step, as noise is."""


@dataclass(frozen=True)
class Look:
    """What one step's values say. NaN stands for no value, or nothing to predict it from."""

    values: Floats
    variance: Floats
    """Of the prediction."""
    excess_variance: Floats
    """The part of it that is particular to this step, such as doubt about a host."""
    errors: Floats
    """Of the prediction, in its standard deviations."""
    scores: Floats
    """Of each series without what its suite shares; then of each suite's mean."""
    ratios: Floats
    by_size: Floats
    odds: Floats
    """By direction, for each score's column."""
    pooled_odds: Floats | None
    """Logarithms, by direction and suite."""


class Monitor:
    """Columns are series; scores and odds have one further column for each suite."""

    def __init__(self, groups: Groups, assumed: Floats, floors: Floats) -> None:
        """`floors` has a row for each step."""
        self.groups, self.step, self._model = groups, 0, NoiseModel(groups, assumed, floors)
        steps, series = floors.shape
        columns = series + len(groups)
        self.level = np.full(series, np.nan)
        self.weight = np.zeros(series)
        """How many ordinary values the level is the mean of."""
        self.since = np.zeros(columns, np.int64)
        """The first step of each column's present level."""
        self.values, self.levels, self.weights = np.full((3, steps, series), np.nan)
        """By step: the value, and the level and its weight before it."""
        self.scores, self.stray_rates = np.full((2, steps, columns), np.nan)
        self._odds, self._recent = Odds(columns), RecentStarts(groups) if groups.pooled else None
        self._previous, self._previous_variance = np.full(series, np.nan), np.zeros(series)
        self._lingering = np.zeros(series)

    @property
    def noise(self) -> LearnedNoise:
        return self._model.now

    def prediction(self) -> Floats:
        return np.asarray(self.level + self.noise.correlation * self._lingering)

    def variance(self) -> Floats:
        """Of a prediction, with the doubt about the level."""
        of_level = self.noise.fresh_sd**2 / np.maximum(self.weight, 0.02)
        return np.asarray(
            self.noise.fresh_sd**2 + of_level + self.noise.correlation_variance * self._lingering**2
        )

    def score_of(self, errors: Floats) -> Floats:
        """From Student's t to the normal scale (Wallace's approximation). It also keeps huge errors within bounds."""
        dof = self.noise.dof
        return np.asarray(
            np.sign(errors) * np.sqrt(dof * np.log1p(errors**2 / dof)) * (8 * dof + 1) / (8 * dof + 3)
        )

    def density_of(self, errors: Floats, stray_rate: Floats) -> Floats:
        """On the scale of the errors, where far scores are stretched thin."""
        squares = np.maximum(errors**2 / self.noise.dof, 1e-9)
        slope = np.sqrt(squares / np.log1p(squares)) / (1 + squares)
        return np.asarray(density(self.score_of(errors), stray_rate) * slope)

    def look(
        self,
        values: Floats,
        own_variance: Floats,
        shared_variance: Floats,
        least_stray_rate: Floats | float = 0.0,
    ) -> Look:
        """Weigh the next step's values, and learn nothing. The variances are what this step adds to the usual."""
        usual, excess = self.variance(), own_variance + shared_variance
        errors = (values - self.prediction()) / np.sqrt(usual + excess)
        if self._recent:
            shared = (self.groups.spread(self.noise.sharing) * usual + shared_variance) / (usual + excess)
            scores = np.concatenate(
                [self.score_of(self._contrasts(errors, shared)), self._means(errors, shared)]
            )
        else:
            scores = np.concatenate([self.score_of(errors), np.full(len(self.groups), np.nan)])
        rate = np.maximum(self.noise.stray_rate, least_stray_rate)
        ratios = likelihood_ratios(scores, rate)
        by_size = self._odds.after(ratios, begins=np.isfinite(scores).astype(float))
        pooled_odds = self._recent.after(ratios) if self._recent else None
        self.values[self.step] = values
        self.levels[self.step], self.weights[self.step] = self.level, self.weight
        self.scores[self.step], self.stray_rates[self.step] = scores, rate
        return Look(
            values, usual + excess, excess, errors, scores, ratios, by_size, Odds.total(by_size), pooled_odds
        )

    def learn(self, look: Look, corrections: Floats | float = 0.0) -> None:
        """Take a look in, and go on to the next step. `corrections` are what its values taught about their hosts."""
        self._odds.keep(look.by_size)
        if self._recent:
            self._recent.keep(look.ratios)
        noise, values = self.noise, look.values - corrections
        ordinary = 1 - stray_chance(
            self.score_of(np.nan_to_num(look.errors)), noise.stray_rate[: len(values)]
        )
        self._model.learn_strays(stray_chance(look.scores, noise.stray_rate))
        self._model.learn_lingering(values - self.level, ordinary)
        self._learn_level(look, values, ordinary)
        self._learn_moves(look, values)
        self.values[self.step] = values
        self.step += 1

    def begin_level(self, column: int, start: int, level: float, weight: float) -> None:
        """A series has had another level from a step on."""
        self.level[column], self.weight[column], self._lingering[column] = level, weight, 0
        self._model.unlearn(column, start)
        self.forget(np.array([column]))

    def forget(self, columns: Ints) -> None:
        """Drop the evidence of a change in some series, and in their suites' means."""
        means = len(self.level) + np.unique(self.groups.of_column[columns])
        self._odds.forget(np.concatenate([columns, means]))
        self.since[columns] = self.since[means] = self.step
        if self._recent:
            self._recent.forget(columns)

    def restart(self) -> None:
        """Keep what is known of the noise, and nothing else."""
        self.level[:], self.weight[:], self._lingering[:], self._previous[:] = np.nan, 0, 0, np.nan
        self.forget(np.arange(len(self.level)))

    def _contrasts(self, errors: Floats, shared: Floats) -> Floats:
        """Each error without the part that the suite's other cases show too: a one-factor model, fitted robustly."""
        groups, present = self.groups, np.isfinite(errors)
        known = np.where(present, errors, 0)
        loading, own = np.sqrt(shared), 1 - shared
        weight, pulling = present * loading / own, np.clip(known, -CLIP, CLIP)
        for _ in range(3):
            total, precision = groups.total(weight * pulling), 1 + groups.total(weight * loading)
            night = groups.spread(total / precision)
            apart = (known - loading * night) ** 2 / own
            used, used_weight = pulling, weight
            weight, pulling = present * loading / own / (1 + (apart / CLIP**2) ** 2), known
        others = groups.spread(precision) - used_weight * loading
        night = np.clip((groups.spread(total) - used_weight * used) / others, -CLIP, CLIP)
        return np.asarray((errors - loading * night) / np.sqrt(own + shared / others))

    def _means(self, errors: Floats, shared: Floats) -> Floats:
        """The score of each suite's mean error; NaN where under two of its cases ran."""
        groups, present = self.groups, np.isfinite(errors)
        clipped = np.clip(self.score_of(np.where(present, errors, 0)), -CLIP, CLIP)
        cases = groups.total(present)
        variance = groups.total(present * (1 - shared)) + groups.total(present * np.sqrt(shared)) ** 2
        return np.where(cases > 1, groups.total(clipped) / np.sqrt(np.maximum(variance, 1)), np.nan)

    def _learn_level(self, look: Look, values: Floats, ordinary: Floats) -> None:
        present, noise = np.isfinite(values), self.noise
        worth = np.where(
            present, ordinary * noise.fresh_sd**2 / (noise.fresh_sd**2 + look.excess_variance), 0
        )
        self.level = np.where(np.isnan(self.level), values, self.level)
        self.weight += worth
        self.level += np.where(present, values - self.level, 0) * worth / np.maximum(self.weight, 1e-12)
        lingering = np.clip(values - self.level, -CLIP * noise.sd, CLIP * noise.sd)
        lingering *= _STRAY_LINGERS + (1 - _STRAY_LINGERS) * ordinary
        self._lingering = np.where(present, lingering, self._lingering)

    def _learn_moves(self, look: Look, values: Floats) -> None:
        present, doubt = np.isfinite(values), np.minimum(look.excess_variance, self.noise.sd**2)
        self._model.learn_moves(
            look.values - self._previous, (look.excess_variance + self._previous_variance) / 2
        )
        self._previous = np.where(present, values, self._previous)
        self._previous_variance = np.where(present, doubt, self._previous_variance)
