"""Find the best sound settings of one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch import rundir
from stepwatch.analysis.stats.pacing import Pace
from stepwatch.analysis.tuning import search
from stepwatch.analysis.tuning.lab import Order, Refusal
from stepwatch.analysis.tuning.objective import find_metric
from stepwatch.analysis.tuning.search import FEWEST_RUNS, BaselineError, Goal
from stepwatch.analysis.tuning.space import same_value
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.experiments.preview import Preview, preview
from stepwatch.flows.experiments.questions import Question, only_case
from stepwatch.flows.experiments.runner import Controls, Runner, RunRequest, experiment, pace_of
from stepwatch.flows.experiments.tune_space import (
    accelerator_of,
    as_yaml,
    check_size,
    current_value,
    default_space,
    outranked,
)
from stepwatch.flows.keep.tunings import keep_tuning
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.plan.variants import cases_of, policy_of, spelled, varied
from stepwatch.model.run import Note, Run
from stepwatch.model.tuning import Settings, Stage, Tuned, Tuning, TuningTrial
from stepwatch.reports.terminal.tuning import Scoreboard, space_text
from stepwatch.suite.cases import Case, CaseFilter

_TIME_IN_HAND = 1.15
"""Later runs may take longer than those so far, and the confirmation must still fit into `--budget`."""


@dataclass(frozen=True, kw_only=True)
class TuneQuestion(Question):
    trial, command, carries_on = "tune", "tune", True

    over: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Empty for the trainer's usual keys."""
    metric: str | None = None
    min_change: float | None = None
    loss_tolerance: float | None = None


def preview_tuning(asked: TuneQuestion, controls: Controls) -> Preview:
    """Its job is that of the suite as it is."""
    case, goal = _plan(asked)
    controls.display.say(f"{case.title}: {space_text(goal.over)}")
    return preview([case], (FEWEST_RUNS, controls.budget.most_runs), controls.workspace)


def tune(asked: TuneQuestion, controls: Controls) -> Tuning:
    """The answer is also kept in the home folder."""
    case, goal = _plan(asked)
    selection = asked.subject.selection
    with experiment(asked, controls) as runner:
        runner.display.say(f"{case.title}: {space_text(goal.over)}")
        try:
            tuned = search.tune(goal, _Lab(case, selection, runner))
        except (BaselineError, search.GoalError):
            runner.finish()
            raise
        tuning = _of_case(tuned, case, selection)
        keep_tuning(tuning)
        runner.finish()
    return tuning


def _plan(asked: TuneQuestion) -> tuple[Case, Goal]:
    """It raises what is wrong with the question, before anything runs."""
    selection = asked.subject.selection
    case = _case(cases_of(asked.subject.load(), selection), asked.over)
    check_case(case)
    over = asked.over or default_space(case)
    check_size(over)
    current = {key: current_value(case, key) for key in over}
    others = {key: [v for v in values if not same_value(v, current[key])] for key, values in over.items()}
    if not any(others.values()):
        raise UserError("--over gives no value that the suite does not have already.")
    for key, values in others.items():
        _check_key(case, selection, key, values)
    policy = policy_of(case, asked.min_change)
    metric = find_metric(asked.metric, policy, "--metric") if asked.metric else None
    return case, Goal(
        over=over, current=current, policy=policy, metric=metric, loss_tolerance=asked.loss_tolerance
    )


def _case(cases: Sequence[Case], over: Mapping[str, Sequence[str]]) -> Case:
    """Of cases that differ only in keys of the matrix that are tuned, the first is the suite as it is."""
    tuned = {key.removeprefix("matrix.") for key in over}
    firsts: dict[object, Case] = {}
    for case in cases:
        firsts.setdefault((case.place, *(item for item in case.labels.items() if item[0] not in tuned)), case)
    return only_case(list(firsts.values()), "tune")


def _check_key(case: Case, selection: CaseFilter, key: str, values: Sequence[str]) -> None:
    """A value that cannot work is one more thing learnt. A key with none that can is a mistake."""
    errors = []
    for value in values[:100]:
        try:
            check_case(varied(case, selection, {key: value}))
        except UserError as error:
            errors.append(error)
        else:
            return
    if errors:
        raise UserError(f"--over {key}={values[0]} cannot run. {errors[0]}")


def _of_case(tuned: Tuned, case: Case, selection: CaseFilter) -> Tuning:
    """The YAML goes into the suite's file, so it also has each tuned key whose starting value came from `--set`."""
    others = {key: value for key, value in selection.overrides.items() if key not in tuned.best}
    changes = {
        key: value
        for key, value in tuned.best.items()
        if value != tuned.baseline[key] or key in selection.overrides
    }
    selection = replace(selection, overrides=others)
    in_file = varied(case, selection, {})
    if keys := ", ".join(outranked(in_file, selection, changes)):
        note = Note(
            "target-outranks", f"the target {case.target_name} sets {keys} too, and wins: change it there"
        )
        tuned = replace(tuned, warnings=(*tuned.warnings, note))
    return Tuning(
        **vars(tuned),
        id=tuned.runs[0],
        name=case.title,
        suite=case.suite.name,
        target=case.target_name,
        accelerator=accelerator_of(case),
        finished=rundir.now(),
        yaml=as_yaml(in_file, selection, changes) if tuned.changes else "",
    )


class _Lab:
    """Makes the runs that the search orders."""

    def __init__(self, case: Case, selection: CaseFilter, runner: Runner) -> None:
        self._case, self._selection, self._runner = case, selection, runner
        self._cases: dict[str, Case | Refusal] = {}
        self._scoreboard = Scoreboard(runner.budget.most_runs)
        self._pace = pace_of(case)

    @property
    def pace(self) -> Pace:
        return self._pace

    def run(self, allocations: Sequence[Sequence[Order]]) -> list[list[Run | Refusal | None]]:
        planned = [[self._request(order) for order in orders] for orders in allocations]
        results = self._runner.run(
            [[each for each in turns if isinstance(each, RunRequest)] for turns in planned]
        )
        runs = (run for each in results for run in each)
        return [[next(runs) if isinstance(each, RunRequest) else each for each in turns] for turns in planned]

    def runs_left(self) -> int:
        budget, used, spent = self._runner.budget, len(self._runner.used), self._runner.seconds_spent
        left = budget.most_runs - used
        if budget.seconds and spent and used:
            left = min(left, int((budget.seconds - spent) / (_TIME_IN_HAND * spent / used)))
        return max(left, 0)

    def begin(self, stage: Stage) -> None:
        self._runner.display.headline(self._scoreboard.headline(stage))

    def report(self, trial: TuningTrial) -> None:
        self._runner.display.say(self._scoreboard.add(trial))

    def _request(self, order: Order) -> RunRequest | Refusal:
        label = spelled(order.changes) or "as it is"
        if label not in self._cases:
            self._cases[label] = self._varied(order.changes)
        case = self._cases[label]
        return (
            case if isinstance(case, Refusal) else RunRequest(case, label, order.early_stop, order.patience)
        )

    def _varied(self, changes: Settings) -> Case | Refusal:
        if not changes:
            return self._case
        try:
            case = varied(self._case, self._selection, changes)
        except (UserError, ServiceError) as error:
            return Refusal(str(error))
        try:
            self._runner.check(case)
        except UserError as error:
            return Refusal(str(error))
        return case
