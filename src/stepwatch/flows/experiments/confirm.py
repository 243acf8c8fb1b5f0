"""Run the suspect cases again before the gate raises an alarm."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

from stepwatch.analysis.verdicts.comparison import unlike
from stepwatch.analysis.verdicts.suspects import is_of_machine, suspects_of
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.build.commits import COMMIT
from stepwatch.flows.experiments.preview import Preview, preview
from stepwatch.flows.experiments.questions import Question
from stepwatch.flows.experiments.runner import Controls, Detached, Runner, RunRequest, experiment
from stepwatch.flows.judge.check import Checked, check
from stepwatch.flows.judge.profiles import profiled, sides_of
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.selecting import suite_at
from stepwatch.flows.plan.variants import case_of_run, settable, varied
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.verdict import Verdict
from stepwatch.services.context import current_context
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite

_RERUNS = 3


@dataclass(frozen=True, kw_only=True)
class ConfirmQuestion(Question):
    """Its runs are launched as an A/B run's, which count for nothing, and become `confirm` once they prove alike."""

    trial, command = "ab", "check --confirm"

    selection: tuple[str, ...] = ()
    min_change: float | None = None
    profile: str | None = None

    def check(self, workspace: Workspace) -> Checked:
        suite = Path(self.subject.suite) if self.subject.suite else None
        return check(self.selection, suite=suite, min_change=self.min_change, workspace=workspace)


def preview_confirm(asked: ConfirmQuestion, controls: Controls) -> Preview:
    found, planner = asked.check(controls.workspace), _Planner(asked, controls.workspace)
    reruns = [planner.repeat(verdict) for verdict in found.verdicts if verdict.series in found.to_confirm]
    cases = [rerun.case for rerun in reruns if rerun]
    for note in planner.notes:
        controls.display.say(note.message)
    profiles = 2 * len(_slower(found)) if asked.profile else 0
    return preview(cases, (len(cases), _RERUNS * len(cases) + profiles), controls.workspace)


def confirm(asked: ConfirmQuestion, controls: Controls) -> Checked:
    """Check, rerun each case whose verdict rests on one run or a first sign, and check again.

    With a profiler, each case that is then regressed is profiled. A case that cannot be run here as it ran
    keeps its verdict, with a warning, and so does one whose rerun is still under way.
    """
    workspace = controls.workspace
    found, planner = asked.check(workspace), _Planner(asked, workspace)
    try:
        with experiment(asked, controls, stores=False) as runner:
            suspect = list(found.verdicts)
            for _ in range(_RERUNS):
                reruns = [
                    planner.repeat(verdict) for verdict in suspect if verdict.series in found.to_confirm
                ]
                suspect = [rerun.likeness.verdict for rerun in _carry_out(reruns, runner, planner.notes)]
                if not suspect:
                    break
                found = asked.check(workspace)
            if asked.profile and (slower := _slower(found)):
                profiles = [each for verdict in slower for each in planner.profiles(verdict, asked.profile)]
                _carry_out(profiles, runner, planner.notes)
                found = asked.check(workspace)
            runner.finish()
    except Detached:
        planner.notes.append(
            Note("not-confirmed", "the reruns are under way, and these verdicts are without them")
        )
    return replace(found, warnings=[*found.warnings, *dict.fromkeys(planner.notes)])


def _slower(found: Checked) -> list[Verdict]:
    return [
        each for each in found.verdicts if each.failed and each.first_bad and "outcome" not in each.failed
    ]


@dataclass(frozen=True)
class _Rerun:
    likeness: "_Likeness"
    case: Case
    label: str
    is_profile: bool


def _carry_out(planned: Iterable[_Rerun | None], runner: Runner, notes: list[Note]) -> list[_Rerun]:
    """Run and store reruns, a round for each target. Returns those that count."""
    by_target: dict[tuple[str, str], list[_Rerun]] = {}
    for rerun in filter(None, planned):
        try:
            runner.check(rerun.case)
        except (UserError, ServiceError) as error:
            notes.append(_could_not_run(rerun.likeness.verdict, error))
        else:
            by_target.setdefault((rerun.case.suite.name, rerun.case.target_name), []).append(rerun)
    counted = []
    for reruns in by_target.values():
        results = runner.run([[RunRequest(rerun.case, rerun.label)] for rerun in reruns])
        for rerun, [run] in zip(reruns, results, strict=True):
            if run is None:
                notes.append(_could_not_run(rerun.likeness.verdict, "--budget is spent"))
            elif problem := _keep(rerun, run, runner):
                name = rerun.likeness.verdict.name
                notes.append(Note("not-confirmed", f"a rerun of {name} does not count: it {problem}"))
            else:
                counted.append(rerun)
    return counted


def _keep(rerun: _Rerun, run: Run, runner: Runner) -> str | None:
    """Store a rerun on the branch of the run that it repeats. Returns why it does not count, if it does not."""
    problem, model = None, rerun.likeness.model
    if run.outcome != "ok":
        problem = f"ended in {run.outcome}; see `stepwatch show {run.id}`"
    elif not rerun.is_profile and (keys := ", ".join(rerun.likeness.differences(run))):
        problem = f"differs from the suspect run in {keys}; give --set as that run had it"
    context = replace(run.context, branch=model.context.branch, base_branch=model.context.base_branch)
    counts = not problem and run.trial != "profile"
    runner.keep(replace(run, context=context, trial="confirm" if counts else run.trial))
    return problem


def _could_not_run(verdict: Verdict, why: object) -> Note:
    return Note("not-confirmed", f"{verdict.name} could not be run again: {why}")


@dataclass(frozen=True)
class _Planner:
    """Makes the cases that repeat stored runs, and notes why where it cannot."""

    asked: ConfirmQuestion
    workspace: Workspace
    notes: list[Note] = field(default_factory=list)

    def repeat(self, verdict: Verdict) -> _Rerun | None:
        good, newest = self._ends(verdict)
        return self._rerun(_Likeness(verdict, newest, good), "again")

    def profiles(self, verdict: Verdict, profiler: str) -> Iterator[_Rerun | None]:
        """Each side's profile where it is missing, and where that side's state can be brought back."""
        with self.workspace.open_store() as store:
            before, after = sides_of(verdict, store)
        good, newest = self._ends(verdict)
        if not profiled(before) and self._can_set_back(verdict, good):
            yield self._rerun(_Likeness(verdict, good, newest), "profile, as it was before", profiler)
        elif not profiled(before):
            message = f"{verdict.name} has no profile from before, and that state cannot be run again here"
            self.notes.append(Note("no-profile", f"{message}; keep one with `run --profile` now and then"))
        if not profiled(after):
            yield self._rerun(_Likeness(verdict, newest, good), "profile", profiler)

    def _can_set_back(self, verdict: Verdict, good: RunInfo) -> bool:
        causes = [suspect for suspect in verdict.suspects if not is_of_machine(suspect.key)]
        try:
            case, _ = case_of_run(self._suite(good), self.asked.subject.selection, good)
        except UserError:
            return False
        return 0 < len(causes) == len(settable(case, causes)[0])

    def _suite(self, run: RunInfo) -> Suite:
        return suite_at(self.asked.subject.suite, or_catalogue=run.suite == catalogue.NAME)

    def _ends(self, verdict: Verdict) -> tuple[RunInfo, RunInfo]:
        with self.workspace.open_store() as store:
            [newest] = store.infos([str(verdict.run)])
            return [*store.infos([str(verdict.last_good)]), newest][0], newest

    def _rerun(self, likeness: "_Likeness", label: str, profiler: str | None = None) -> _Rerun | None:
        suite = self._suite(likeness.model)
        try:
            case = likeness.case(suite, self.asked.subject.selection)
        except (UserError, ServiceError) as error:
            self.notes.append(_could_not_run(likeness.verdict, error))
            return None
        return _Rerun(likeness, case.changed(profile=profiler) if profiler else case, label, bool(profiler))


@dataclass(frozen=True)
class _Likeness:
    """What it takes to repeat the run `model`. `other` is the run on the other side of the verdict's change."""

    verdict: Verdict
    model: RunInfo
    other: RunInfo

    def case(self, suite: Suite, selection: CaseFilter) -> Case:
        """With the model's value of every suspect, and its commits, since branches move on."""
        case, selection = case_of_run(suite, selection, self.model)
        had = suspects_of(self.model)
        named = [replace(suspect, after=had.get(suspect.key)) for suspect in self.verdict.suspects]
        variant = settable(case, named)[1]
        variant |= {key: had[key] for name in case.sources if (key := f"source.{name}") in had}
        here = current_context(case.folder).commit
        variant[COMMIT] = had.get(COMMIT) if here and here != had.get(COMMIT) else None
        return varied(case, selection, variant)

    def differences(self, run: RunInfo) -> Iterator[str]:
        """The machine may differ, and so may what varies from run to run without being a suspect."""
        had, beside, has = (suspects_of(each) for each in (self.model, self.other, run))
        named: Sequence[str] = [suspect.key for suspect in self.verdict.suspects]
        yield from unlike(self.model, run)
        for key in sorted(filterfalse(is_of_machine, had.keys() | has.keys())):
            steady = key in named or had.get(key) == beside.get(key)
            if (
                steady
                and had.get(key) != has.get(key)
                and (key in had or key.startswith(("setting.", "xla.")))
            ):
                yield key
