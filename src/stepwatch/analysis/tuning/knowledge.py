"""All that the trials so far say about every point, tried or not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from stepwatch.analysis.stats.normal import below
from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.tuning.causes import Cause, Contrast, chance_of_none, find_causes
from stepwatch.analysis.tuning.loss import Audit, audit
from stepwatch.analysis.tuning.memory import Memory
from stepwatch.analysis.tuning.objective import Objective
from stepwatch.analysis.tuning.regression import Surface
from stepwatch.analysis.tuning.space import Point, Points, Space, differing
from stepwatch.analysis.tuning.trials import MEMORY, Trial
from stepwatch.model.policy import Limit
from stepwatch.model.steps import Floats, Ints, Mask

_OF_TIGHT_MEMORY, _OF_DRIFT, _OF_A_HOST = 0.03, 0.004, 0.005
"""The usual size of these effects."""
_CRASH_OVER_OOM = 0.15
"""The odds of a failure with no known cause where the run fits, against where it does not."""
_FLAKY, _MISJUDGED = 0.02, 0.003
"""The chance that a run crashes, and that a loss seems to depart, with no cause among the settings."""
_UNTRIED_VALUE = 0.85
"""The chance that a value which has not run yet works, and leaves the loss alone."""


@dataclass(frozen=True, kw_only=True)
class TuningRules:
    """What a tuning is after."""

    space: Space
    objective: Objective
    limits: Sequence[Limit] = ()
    loss_tolerance: float | None
    """The gap between loss curves that is always tolerated. None leaves the loss unchecked."""
    early_losses: int | None = None
    """How many losses a run has logged when it is stopped as settled."""


class Knowledge:
    """The first of the trials that are `ok` is one of the suite as it is."""

    def __init__(self, rules: TuningRules, trials: Sequence[Trial]) -> None:
        self.rules, self.space = rules, rules.space
        self.trials = [trial for trial in trials if trial.fate != "lost"]
        self.good = [trial for trial in trials if trial.fate == "ok"]
        self.counts = Counter(trial.point for trial in self.good)
        self.failures = Counter(trial.point for trial in self.trials if trial.fate != "ok")
        values = np.array([trial.value for trial in self.good])
        self.scale = rules.objective.scale(values)
        self.costs = self.scale.costs(values)

    @cached_property
    def baseline(self) -> float:
        """The cost of the suite as it is."""
        return float(np.median(self.costs[[trial.point == self.space.start for trial in self.good]]))

    @cached_property
    def least_gain(self) -> float:
        """The difference in cost that a change must make to be worth having."""
        return self.scale.least(self.baseline, self.rules.objective.check.min_change)

    @cached_property
    def sizes(self) -> list[int]:
        """The dimensions that set the workload: the fewest that account for every difference in it."""
        workloads = {trial.point: trial.workload for trial in self.good}
        unlike = [differing(a, b) for a, b in combinations(workloads, 2) if workloads[a] != workloads[b]]
        found: list[int] = []
        for dimensions in sorted(unlike, key=len):
            if not set(found).intersection(dimensions):
                found += [d for d in dimensions if self.space.dimensions[d].is_number] or dimensions
        return sorted(found)

    def gains(self, points: Points, over: Point) -> tuple[Floats, Floats]:
        """By how much each point's cost is below that of another: the mean and the standard deviation."""
        rows = np.vstack([over, self.space.rows(points)])
        mean, sd = self.surface.against_first(rows, self._tightness(rows))
        return -mean[1:], sd[1:]

    @cached_property
    def surface(self) -> Surface:
        rows = self.space.rows([trial.point for trial in self.good])
        return Surface(self.space, rows, self.costs, self._tightness(rows), self._nuisance())

    def imagining(self, trial: Trial) -> "Knowledge":
        """With one more trial in the model of the objective. All else that is known stays as it is."""
        other = copy(self)
        other.good = [*self.good, trial]
        other.costs = np.append(self.costs, self.scale.costs(trial.value))
        del other.surface
        return other

    def chance_to_fit(self, points: Points) -> Floats:
        rows = self.space.rows(points)
        return self._memory.outlook(rows, self._readings(rows))[0]

    def chance_to_run(self, points: Points) -> Floats:
        """That each point fits and does not crash."""
        chance = self.chance_to_fit(points) * chance_of_none(self.crashes, self.space.rows(points))
        chance[self.space.among(points, (point for point, n in self.failures.items() if n >= 2))] = 0
        chance[self.space.among(points, filter(self._has_run, self.counts))] = 1
        return chance

    def chance_to_count(self, points: Points) -> Floats:
        """That each point, if it runs, leaves the loss alone and keeps the limits."""
        rows = self.space.rows(points)
        chance = chance_of_none(self.loss_causes, rows) * _UNTRIED_VALUE ** self._untried_values(rows)
        for limit, surface, scale in self._limit_surfaces:
            mean, sd = surface.predict(rows, np.empty((len(rows), 0)))
            chance *= below((scale.costs(limit.bound) - mean) / np.hypot(sd, surface.regression.noise))
        return np.where(self.space.among(points, self.over_limit) | self._is_spoiled(rows), 0, chance)

    def keeps_the_loss(self, points: Points) -> Mask:
        """As far as the runs so far show."""
        rows = self.space.rows(points)
        return (chance_of_none(self.loss_causes, rows) > 0.5) & ~self._is_spoiled(rows)

    def was_tried(self, point: Point) -> bool:
        return point in self.counts or point in self.failures

    @cached_property
    def eligible(self) -> list[Point]:
        """The points that have run, and that nothing speaks against."""
        points = [point for point in self.counts if self._has_run(point) and point not in self.over_limit]
        return [
            point for point, is_sound in zip(points, self.keeps_the_loss(points), strict=True) if is_sound
        ]

    def best(self, among: Sequence[Point]) -> Point | None:
        """By the model, which a lucky run sways less than it does a maximum. Each change has to pay for itself."""
        if not among:
            return None
        mean, _ = self.gains(among, self.space.start)
        changes = np.array([len(self.space.changed(point)) for point in among])
        return among[int((mean - self.least_gain * changes).argmax())]

    @cached_property
    def crashes(self) -> list[Cause]:
        told = [trial for trial in self.trials if trial.fate != "oom" and trial.point != self.space.start]
        if all(trial.fate != "oom" for trial in self.trials):
            fits = self.chance_to_fit([trial.point for trial in told]) > 0.25
            told = [
                trial
                for trial, fit in zip(told, fits, strict=True)
                if fit or trial.fate == "ok" or not trial.run
            ]
        return find_causes(
            self.space, [Contrast(t.point, self.space.start, t.fate != "ok") for t in told], _FLAKY
        )

    @cached_property
    def audits(self) -> list[Audit]:
        """That of whole runs, and then that of the first steps of all runs if some were stopped early."""
        if self.rules.loss_tolerance is None:
            return []
        lengths = [None] if all(trial.is_whole for trial in self.good) else [None, self.rules.early_losses]
        return [
            audit(self.space, self.good, self.rules.loss_tolerance, first) for first in dict.fromkeys(lengths)
        ]

    @cached_property
    def loss_causes(self) -> list[Cause]:
        return [
            cause for each in self.audits for cause in find_causes(self.space, each.contrasts, _MISJUDGED)
        ]

    @cached_property
    def spoiled(self) -> set[Point]:
        """The points whose loss left that of the suite's own settings on the same workload."""
        gaps = (gap for each in self.audits for gap in each.gaps if each.departs(gap))
        return {gap.point for gap in gaps if self.only_resized(gap.reference)}

    def _is_spoiled(self, points: Ints) -> Mask:
        """Settings that changed the loss at one workload are not trusted at any."""
        resized = points.copy()
        resized[:, self.sizes] = self.space.rows([self.space.start])[:, self.sizes]
        spoiled = (
            self.space.reverted(point, self.sizes) for point in self.spoiled if not self.only_resized(point)
        )
        return self.space.among(resized, spoiled) | self.space.among(points, self.spoiled)

    def only_resized(self, point: Point) -> bool:
        """Whether a point is the suite as it is, but for the workload."""
        return set(self.space.changed(point)) <= set(self.sizes)

    @cached_property
    def over_limit(self) -> dict[Point, tuple[Limit, float]]:
        """With the limit that each broke, and its figure."""
        return {
            trial.point: (limit, value)
            for trial in self.good
            for limit in self.rules.limits
            if (value := trial.metrics.get(limit.metric)) is not None and not limit.holds(value)
        }

    def _has_run(self, point: Point) -> bool:
        return self.counts[point] > self.failures[point] or point == self.space.start

    def _untried_values(self, points: Ints) -> Ints:
        tried = self.space.rows(list(self.counts))
        words = [d for d, dimension in enumerate(self.space.dimensions) if not dimension.is_number]
        untried = np.zeros(len(points), np.int64)
        for d in words:
            untried += ~np.isin(points[:, d], tried[:, d])
        return untried

    def _nuisance(self) -> Floats:
        """A drift over the runs, as a random walk, and the hosts."""
        order = np.arange(len(self.good))[:, None]
        drift = _OF_DRIFT * np.clip(order / 10 - np.arange(len(self.good) // 10 + 1), 0, 1)
        hosts = np.array([trial.hosts for trial in self.good])
        return np.hstack([drift, _OF_A_HOST * (hosts[:, None] == np.unique(hosts)[1:])])

    @cached_property
    def _memory(self) -> Memory:
        """A trainer that has never said that it ran out of memory may just fail when it does."""
        odds = {trial.point: 0.0 for trial in self.trials if trial.fate == "oom"}
        odds = odds or {trial.point: _CRASH_OVER_OOM for trial in self.trials if trial.run}
        odds |= dict.fromkeys(self.counts, np.inf)
        rows = self.space.rows(list(odds))
        return Memory(self.space, self.sizes, rows, np.array(list(odds.values())), self._readings(rows))

    def _tightness(self, points: Ints) -> Floats:
        return _OF_TIGHT_MEMORY * self._memory.outlook(points, self._readings(points))[1][:, None]

    def _readings(self, points: Ints) -> Floats | None:
        if self._memory_surface is None:
            return None
        rows = np.vstack([self.space.start, points])
        return self._memory_surface.against_first(rows, np.empty((len(rows), 0)))[0][1:]

    @cached_property
    def _memory_surface(self) -> Surface | None:
        """None where runs tell no memory, or always the same, as with an allocator that takes all at once."""
        found = self._surface_of(MEMORY, higher_is_better=False)
        told = [trial.metrics.get(MEMORY) or np.nan for trial in self.good]
        return found[0] if found and np.nanmax(told) > 1.05 * np.nanmin(told) else None

    @cached_property
    def _limit_surfaces(self) -> list[tuple[Limit, Surface, Scale]]:
        return list(self._of_limits())

    def _of_limits(self) -> Iterator[tuple[Limit, Surface, Scale]]:
        for limit in self.rules.limits:
            if found := self._surface_of(limit.metric, limit.relation == ">=", limit.bound):
                yield limit, *found

    def _surface_of(
        self, metric: str, higher_is_better: bool, *others: float
    ) -> tuple[Surface, Scale] | None:
        """A model of another figure, on a scale that also holds some other values."""
        told = [trial for trial in self.good if trial.metrics.get(metric) is not None]
        if not told:
            return None
        values = np.array([trial.metrics[metric] for trial in told])
        scale, none = Scale.fitting(np.append(values, others), higher_is_better), np.empty((len(told), 0))
        return Surface(
            self.space, self.space.rows([t.point for t in told]), scale.costs(values), none, none
        ), scale
