"""Run the suspect cases again before the gate raises an alarm."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.verdicts.comparison import unlike
from stepwatch.analysis.verdicts.suspects import suspects_of
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.build.commits import COMMIT
from stepwatch.flows.experiments.trials import Trials
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.profiles import profiled, sides_of
from stepwatch.flows.plan.selecting import suite_at
from stepwatch.flows.plan.variants import case_of_run, settable, varied
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.verdict import Verdict
from stepwatch.services.context import current_context
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite

_RERUNS = 3


def confirm(
    check: Callable[[], Checked],
    suite: Path | None,
    selection: CaseFilter,
    trials: Trials,
    profile: str | None = None,
) -> Checked:
    """Check, rerun each case whose verdict rests on one run or a first sign, and check again.

    With `profile`, each case that is then regressed is profiled. A case that cannot be run here as it ran
    keeps its verdict, with a warning.
    """
    found, reruns = check(), _Reruns(suite, selection, trials)
    suspect = {verdict.series: verdict for verdict in found.verdicts if verdict.series in found.to_confirm}
    for _ in range(_RERUNS):
        suspect = {key: v for key, v in suspect.items() if key in found.to_confirm and reruns.repeat(v)}
        if not suspect:
            break
        found = check()
    slower = [v for v in found.verdicts if v.failed and v.first_bad and "outcome" not in v.failed]
    if profile and slower:
        for verdict in slower:
            reruns.profile(verdict, profile)
        found = check()
    return replace(found, warnings=[*found.warnings, *dict.fromkeys(reruns.notes)])


class _Reruns:
    def __init__(self, path: Path | None, selection: CaseFilter, trials: Trials) -> None:
        self.path, self.selection, self.trials = path, selection, trials
        self.notes: list[Note] = []

    def suite(self, run: RunInfo) -> Suite:
        return suite_at(str(self.path) if self.path else None, or_catalogue=run.suite == catalogue.NAME)

    def repeat(self, verdict: Verdict) -> bool:
        """Whether one more run now counts towards the verdict."""
        self.trials.display.say(f"running {verdict.name} again")
        good, newest = self._ends(verdict)
        return self._again(verdict, newest, good, None)

    def profile(self, verdict: Verdict, profiler: str) -> None:
        """Make each side's profile where it is missing, and where that side's state can be brought back."""
        with self.trials.workspace.open_store() as store:
            before, after = sides_of(verdict, store)
        good, newest = self._ends(verdict)
        if not profiled(before):
            causes = [suspect for suspect in verdict.suspects if suspect.key != "hosts"]
            try:
                case, _ = case_of_run(self.suite(good), self.selection, good)
                possible = 0 < len(causes) == len(settable(case, causes)[0])
            except UserError:
                possible = False
            if possible:
                self.trials.display.say(f"profiling {verdict.name} as it was before")
                self._again(verdict, good, newest, profiler)
            else:
                message = (
                    f"{verdict.name} has no profile from before, and that state cannot be run again here"
                )
                self.notes.append(
                    Note("no-profile", f"{message}; keep one with `run --profile` now and then")
                )
        if not profiled(after):
            self.trials.display.say(f"profiling {verdict.name}")
            self._again(verdict, newest, good, profiler)

    def _ends(self, verdict: Verdict) -> tuple[RunInfo, RunInfo]:
        with self.trials.workspace.open_store() as store:
            [newest] = store.infos([str(verdict.run)])
            return [*store.infos([str(verdict.last_good)]), newest][0], newest

    def _again(self, verdict: Verdict, model: RunInfo, other: RunInfo, profiler: str | None) -> bool:
        suite = self.suite(model)
        try:
            case = _Likeness(verdict, model, other).case(suite, self.selection)
            run = self.trials.run(case.changed(profile=profiler) if profiler else case)
        except (UserError, ServiceError) as error:
            self.notes.append(Note("not-confirmed", f"{verdict.name} could not be run again: {error}"))
            return False
        if run.outcome != "ok":
            problem = f"ended in {run.outcome}; see `stepwatch show {run.id}`"
        elif not profiler and (keys := ", ".join(_Likeness(verdict, model, other).differences(run))):
            problem = f"differs from the suspect run in {keys}; give --set as that run had it"
        else:
            problem = None
        context = replace(run.context, branch=model.context.branch, base_branch=model.context.base_branch)
        run = replace(run, context=context, trial="ab" if problem and not profiler else run.trial)
        rundir.write(run)
        self.trials.workspace.save([run])
        if problem:
            self.notes.append(
                Note("not-confirmed", f"a rerun of {verdict.name} does not count: it {problem}")
            )
        return not problem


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
        """Hosts may differ, and so may what varies from run to run without being a suspect."""
        had, beside, has = (suspects_of(each) for each in (self.model, self.other, run))
        named: Sequence[str] = [suspect.key for suspect in self.verdict.suspects]
        yield from unlike(self.model, run)
        for key in sorted((had.keys() | has.keys()) - {"hosts"}):
            steady = key in named or had.get(key) == beside.get(key)
            if (
                steady
                and had.get(key) != has.get(key)
                and (key in had or key.startswith(("setting.", "xla.")))
            ):
                yield key
