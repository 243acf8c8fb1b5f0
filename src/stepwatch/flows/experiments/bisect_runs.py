"""The runs of a bisection. A search that is started again is given the same answers, and so goes the same way."""

import json
from collections import Counter
from dataclasses import dataclass

from stepwatch import rundir
from stepwatch.analysis.stats.search import Unusable
from stepwatch.analysis.verdicts.comparison import describe, unlike
from stepwatch.analysis.verdicts.findings import NOT_ITS_FAULT
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.experiments.trials import Trials
from stepwatch.flows.plan.variants import Variant, varied
from stepwatch.model.metrics import RATE
from stepwatch.model.run import Run
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.text import count

OUTCOME = "outcome"
_TRIES = 3


@dataclass(frozen=True)
class Point:
    label: str
    variant: Variant


class OutOfTime(Exception):
    """The budget is spent."""


class Measurer:
    """Keeps the ids of its runs in `$STEPWATCH_HOME/bisections`, in a file named by the question."""

    def __init__(
        self, case: Case, selection: CaseFilter, name: str, trials: Trials, question: object
    ) -> None:
        self.case, self.selection, self.figure, self.trials = case, selection, name, trials
        parts = (case.benchmark, case.target, *case.sources.values(), *case.suite.builds.values())
        key = rundir.content_id(
            [part.model_dump() for part in parts], case.labels, case.folder, name, question
        )
        self.path = rundir.home() / "bisections" / f"{key}.json"
        self.used: list[str] = []
        self._known: dict[str, list[str]] = {}
        self._taken: Counter[str] = Counter()
        self._worked: set[str] = set()
        self._first: Run | None = None

    def resume(self) -> None:
        if not self.path.exists():
            return
        try:
            known = json.loads(self.path.read_bytes())["runs"]
            self._known = {
                key: [run for run in ids if rundir.is_finished(rundir.path_of(run))]
                for key, ids in known.items()
            }
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{self.path}: damaged record of a bisection. Give --restart.") from None
        runs = count(sum(map(len, self._known.values())), "run")
        self.trials.display.say(f"carrying on from {runs} made earlier; --restart would begin afresh")

    def forget(self) -> None:
        self.path.unlink(missing_ok=True)

    def __call__(self, point: Point) -> float:
        """The cost of one more run. A point that has worked, or that fails by chance, is tried again."""
        key = rundir.content_id(point.variant)
        for _ in range(_TRIES):
            run = self._next(key, point)
            judged = not run.control.failed_build and run.outcome not in NOT_ITS_FAULT
            if self.figure == OUTCOME and judged:
                return 1.0 if run.outcome == "ok" else 2.0
            if run.outcome == "ok":
                self._worked.add(key)
                return self._cost(point, run)
            if key not in self._worked and run.outcome not in NOT_ITS_FAULT:
                break
        what = "does not build" if run.control.failed_build else f"ended in {run.outcome}"
        raise Unusable(point, f"it {what} (run {run.id})")

    def _cost(self, point: Point, run: Run) -> float:
        self._first = self._first or run
        if self.figure != RATE and (different := unlike(run, self._first)):
            raise Unusable(point, f"it is another workload ({describe(different)}); try --figure {RATE}")
        value = run.summary.value_of(self.figure)
        if not value or value < 0:
            raise Unusable(point, f"it tells no {self.figure} (run {run.id})")
        return 1 / value if self.figure == RATE else value

    def _next(self, key: str, point: Point) -> Run:
        ids = self._known.setdefault(key, [])
        if self._taken[key] < len(ids):
            run = rundir.read(rundir.path_of(ids[self._taken[key]]))
        else:
            run = self._launch(point)
            ids.append(run.id)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            rundir.write_atomically(self.path, json.dumps({"format": 1, "runs": self._known}).encode())
            self.trials.keep(run)
        self._taken[key] += 1
        self.used.append(run.id)
        return run

    def _launch(self, point: Point) -> Run:
        if self.trials.out_of_time:
            raise OutOfTime
        self.trials.display.say(f"run {len(self.used) + 1}: {point.label}")
        try:
            case = varied(self.case, self.selection, point.variant)
        except ServiceError as error:
            raise Unusable(point, f"it cannot be checked out: {error}") from None
        return self.trials.run(case)
