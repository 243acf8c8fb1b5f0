"""The runs of a bisection, and the figure that each gives."""

from collections.abc import Sequence
from dataclasses import dataclass

from stepwatch.analysis.stats.search import Unusable
from stepwatch.analysis.tuning.objective import Objective
from stepwatch.analysis.verdicts.comparison import describe, unlike
from stepwatch.errors import ServiceError
from stepwatch.flows.experiments.bisect_points import BisectPoint, BisectSpace
from stepwatch.flows.experiments.runner import Runner, RunRequest
from stepwatch.flows.plan.variants import varied
from stepwatch.model.metrics import RATE
from stepwatch.model.run import NOT_ITS_FAULT, Run
from stepwatch.suite.cases import Case

_TRIES = 3
_WORKS, _FAILS = 1.0, 2.0
"""The figures of a search by outcome."""


class OutOfTime(Exception):
    """The budget is spent."""


class RunFailed(Unusable):
    """A point that builds, and whose runs do not end well."""


@dataclass
class _Wanted:
    point: BisectPoint
    figure: float | Unusable
    is_final: bool = False


class Measurer:
    def __init__(self, space: BisectSpace, runner: Runner) -> None:
        self._space, self._runner = space, runner
        self._cases: dict[BisectPoint, Case | Unusable] = {}
        self._worked: set[BisectPoint] = set()
        self._first: Run | None = None
        self.objective: Objective | None = None
        """How the figure is taken, once a run has shown that."""

    def __call__(self, allocations: Sequence[Sequence[BisectPoint]]) -> list[list[float | Unusable]]:
        """A figure for each point. One that has worked before, or that fails by chance, is tried again."""
        wanted = [[self._wanted(point) for point in points] for points in allocations]
        for _ in range(_TRIES):
            left = [[each for each in turns if not each.is_final] for turns in wanted]
            if not (left := list(filter(None, left))):
                break
            results = self._runner.run([[self._request(each.point) for each in turns] for turns in left])
            if not all(map(all, results)):
                raise OutOfTime
            runs = [run for each in results for run in each if run]
            made = list(zip((each for turns in left for each in turns), runs, strict=True))
            self._worked.update(each.point for each, run in made if run.outcome == "ok")
            for each, run in made:
                each.figure = self._figure(each.point, run)
                may_be_chance = each.point in self._worked or run.outcome in NOT_ITS_FAULT
                each.is_final = not (isinstance(each.figure, RunFailed) and may_be_chance)
        return [[each.figure for each in turns] for turns in wanted]

    def _wanted(self, point: BisectPoint) -> _Wanted:
        if point not in self._cases:
            try:
                self._cases[point] = varied(self._space.case, self._space.selection, point.variant)
            except ServiceError as error:
                self._cases[point] = Unusable(point, f"it cannot be checked out: {error}")
        case = self._cases[point]
        return _Wanted(point, case, is_final=True) if isinstance(case, Unusable) else _Wanted(point, 0.0)

    def _request(self, point: BisectPoint) -> RunRequest:
        case = self._cases[point]
        assert isinstance(case, Case)
        return RunRequest(case, point.label)

    def _figure(self, point: BisectPoint, run: Run) -> float | Unusable:
        metric = self._space.metric
        if run.control.failed_build:
            return Unusable(point, f"it does not build (run {run.id})")
        if run.outcome in NOT_ITS_FAULT or (metric and run.outcome != "ok"):
            return RunFailed(point, f"it ended in {run.outcome} (run {run.id})")
        if metric is None:
            return _WORKS if run.outcome == "ok" else _FAILS
        self._first = self._first or run
        self.objective = self.objective or Objective.of(metric, run, self._space.policy)
        is_rate = metric.tells_speed and metric.better == "higher"
        if not is_rate and (different := unlike(run, self._first)):
            return Unusable(point, f"it is another workload ({describe(different)}); try --figure {RATE}")
        value = self.objective.value(run)
        return Unusable(point, f"it tells no {metric.name} (run {run.id})") if value is None else value
