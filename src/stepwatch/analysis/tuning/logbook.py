"""The trials of one tuning: it has them made, and keeps what is known up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stepwatch.analysis.stats.pacing import spread
from stepwatch.analysis.tuning.knowledge import Knowledge, TuningRules
from stepwatch.analysis.tuning.lab import Lab, Order, Refusal
from stepwatch.analysis.tuning.space import Point, differing
from stepwatch.analysis.tuning.standing import described
from stepwatch.analysis.tuning.stopping import is_told_early
from stepwatch.analysis.tuning.trials import Trial, trial_of
from stepwatch.model.run import Run
from stepwatch.model.stopping import STOPPED_EARLY, EarlyStop
from stepwatch.model.tuning import Stage

_HOPELESS = 1.25
"""A step that takes so many times as long as the fastest of its workload."""
_LEAST_PATIENCE, _TIMES_THE_LONGEST = 1200.0, 5
"""A batch that is far too large can compile for hours before it fails. Other settings can take minutes."""
_MOST_REFUSALS = 500


@dataclass
class Logbook:
    lab: Lab
    rules: TuningRules
    settled_at: int | None
    """The step at which a trial may stop."""
    stages: list[Stage] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)
    _longest_run: float = 0.0
    _known: Knowledge | None = None
    _is_cut_short: bool = False

    @property
    def known(self) -> Knowledge:
        self._known = self._known or Knowledge(self.rules, self.trials)
        return self._known

    @property
    def runs_left(self) -> int:
        refusals = sum(trial.run is None for trial in self.trials)
        return 0 if self._is_cut_short or refusals >= _MOST_REFUSALS else self.lab.runs_left()

    def try_out(self, stage: Stage, points: Sequence[Point], whole: bool = False) -> None:
        """Run points, as far as the budget goes, in as few allocations as keep the target busy."""
        points = points[: self.runs_left]
        each = self.lab.pace.parallel if self.lab.pace.queued else max(len(points), 1)
        self.run(stage, spread(points, each), whole)

    def run(self, stage: Stage, allocations: Sequence[Sequence[Point]], whole: bool) -> list[Trial | None]:
        """The trials, in the order of the points. Unless they are to be `whole`, they may stop early."""
        if not allocations:
            return []
        self.lab.begin(stage)
        results = self.lab.run([[self._order(point, whole) for point in points] for points in allocations])
        points = [point for points in allocations for point in points]
        made = zip(points, (result for each in results for result in each), strict=True)
        trials = [self.add(stage, point, result) if result else None for point, result in made]
        self._is_cut_short |= None in trials
        for trial in filter(None, trials):
            self.lab.report(described(self.known, stage, trial))
        return trials

    def add(self, stage: Stage, point: Point, result: Run | Refusal) -> Trial:
        if isinstance(result, Refusal):
            trial = Trial(point=point, fate="failed", reason=result.reason)
        else:
            trial = trial_of(point, result, self.rules.objective, STOPPED_EARLY not in result.facts)
        if isinstance(result, Run) and result.outcome == "ok":
            self._longest_run = max(self._longest_run, result.facts.get("wall_seconds", 0))
        self.stages.append(stage)
        self.trials.append(trial)
        self._known = None
        return trial

    def _order(self, point: Point, whole: bool) -> Order:
        changes = self.rules.space.changes(point)
        patience = max(_LEAST_PATIENCE, _TIMES_THE_LONGEST * self._longest_run) if changes else None
        if whole or not self._may_stop_early():
            return Order(changes, None, patience)
        return Order(changes, EarlyStop(self.settled_at, self._hopeless_above(point)), patience)

    def _may_stop_early(self) -> bool:
        """Not for a figure that later steps could move, nor once a loss has departed only in those."""
        known = self.known
        by_steps = self.rules.objective.is_speed and all(map(is_told_early, self.rules.limits))
        if len(known.audits) < 2:
            return by_steps
        whole, early = ({each.point for each in audit.contrasts if each.differs} for audit in known.audits)
        return by_steps and whole <= early

    def _hopeless_above(self, point: Point) -> float | None:
        """Only runs of the same workload tell that, since a larger batch takes longer."""
        known = self.known
        is_new_number = any(
            known.space.dimensions[d].is_number and all(point[d] != other[d] for other in known.counts)
            for d in range(len(point))
        )
        alike = [
            trial.step_time
            for trial in known.good
            if trial.step_time
            and trial.point in known.eligible
            and not set(differing(point, trial.point)).intersection(known.sizes)
        ]
        return _HOPELESS * float(np.min(alike)) if alike and not is_new_number else None
