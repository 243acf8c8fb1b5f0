"""Run cases: plan, launch, read and store."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.execute import batches
from stepwatch.flows.execute.batches import Batch
from stepwatch.flows.execute.detach import require_scheduler, submit_all
from stepwatch.flows.execute.driver import drive
from stepwatch.flows.execute.recovery import clear_abandoned, reopened
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.delivery import Delivery
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import Launch, launch_of
from stepwatch.flows.plan.preflight import preflight, review
from stepwatch.flows.transfer.suite_exports import after_run
from stepwatch.launchers.registry import launcher_of
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Run
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.context import current_context
from stepwatch.services.interrupts import interrupts
from stepwatch.suite.cases import Case
from stepwatch.text import count

MANUAL = "manual"
"""The trial of runs that a person marks as an experiment."""


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How to run, as against what."""

    repeat: int = 1
    workspace: Workspace = field(default_factory=Workspace)
    keep_work: bool = False
    trial: str | None = None
    record: bool = False
    """Let the runs count in history although `--set` changed a setting or a variable."""
    suspects: Mapping[str, str] = field(default_factory=dict)
    """What the user states of every run. What a run shows outranks it."""
    detach: bool = False
    """Submit the jobs and return, leaving them to `resume`."""


@dataclass
class SuiteResult:
    """What came of running a suite. Whatever else went wrong, the runs are on disk."""

    runs: list[Run] = field(default_factory=list)
    interrupted: bool = False
    error: StepwatchError | None = None
    """Why the runs could not all be stored or exported."""


def launches_of(cases: Sequence[Case], options: RunOptions, builder: Builder) -> list[Launch]:
    """A launch for each run. Repeats go round the cases, so that a drift of the machine touches all alike."""
    contexts = {folder: current_context(folder) for folder in {case.folder for case in cases}}
    made = [builder.made_for(case) for case in cases]
    launches = [
        launch_of(
            case, contexts[case.folder], its, trial=_trial_of(case, options), keep_work=options.keep_work
        )
        for _ in range(options.repeat)
        for case, its in zip(cases, made, strict=True)
    ]
    stated = run_masker().suspects(options.suspects)
    return [
        replace(each, declared=replace(each.declared, suspects={**stated, **each.declared.suspects}))
        for each in launches
    ]


def _trial_of(case: Case, options: RunOptions) -> str | None:
    return options.trial or (MANUAL if case.is_by_hand and not options.record else None)


@dataclass(frozen=True)
class DryRun:
    """Exactly what would be started."""

    builds: list[tuple[str, str]]
    """The title and the shell lines of each source and build."""
    jobs: list[tuple[Launch, str]]
    warnings: list[str]


def dry_run(cases: Sequence[Case], options: RunOptions) -> DryRun:
    """Plan, and neither write nor start anything."""
    options.workspace.check_store_address()
    builder = Builder()
    launches = launches_of(cases, options, builder)
    jobs = [(each, launcher_of(each.job).describe(each.job)) for each in launches]
    return DryRun(builder.planned, jobs, review(launches))


def run_case(case: Case, *, trial: str | None = None, display: Display | None = None) -> Run:
    """Run one case and return its run, which is on disk but not in the store.

    On Ctrl-C or SIGTERM the job is ended and its steps are kept; then KeyboardInterrupt is raised.
    """
    runs: list[Run] = []
    with display or Display() as shown:
        launches = _ready([case], RunOptions(trial=trial), shown)
        batch = Batch(suite=case.suite.name, launches=tuple(launches), resumable=False)
        with interrupts() as interrupt:
            batch.save()
            drive(launches, shown, interrupt, runs.append)
            batch.close()
    if interrupt:
        raise KeyboardInterrupt
    return runs[0]


def run_cases(
    cases: Sequence[Case], options: RunOptions | None = None, display: Display | None = None
) -> SuiteResult:
    """Run cases of one suite and target, storing each run as it ends. A case that fails stops no other."""
    options, suite = options or RunOptions(), cases[0].suite
    with display or Display() as shown:
        launches = _ready(cases, options, shown, clear=suite.name)
        batch = Batch(
            suite=suite.name,
            launches=tuple(launches),
            exports=tuple(suite.exports),
        )
        batch.save()
        return _detach(batch, shown) if options.detach else _carry_out(batch, options.workspace, shown)


def resumable(suite: str | None) -> list[Batch]:
    """What earlier commands left of one suite, or of any."""
    return [batch for batch in batches.abandoned() if batch.resumable and suite in (None, batch.suite)]


def resume(suite: str | None, workspace: Workspace, display: Display) -> SuiteResult:
    """Carry on with what earlier commands left: take over live jobs, and start those that have no result."""
    if not rundir.home().is_dir():
        raise UserError(f"nothing to resume: {rundir.home()} does not exist. Set STEPWATCH_HOME as it was.")
    workspace.check_store_address()
    total = SuiteResult()
    with display:
        left = resumable(suite)
        if not left:
            display.say("nothing to resume: every run has finished, or another stepwatch is seeing to it")
        for found in left:
            with batches.claimed(found) as batch:
                result = _carry_out(reopened(batch, display), workspace, display) if batch else SuiteResult()
            total = SuiteResult(total.runs + result.runs, result.interrupted, total.error or result.error)
            if total.interrupted:
                break
    return total


def _ready(
    cases: Sequence[Case], options: RunOptions, display: Display, clear: str | None = None
) -> list[Launch]:
    """Check all that can be checked, and only then build."""
    options.workspace.check_store_address()
    planner = Builder()
    launches = launches_of(cases, options, planner)
    if options.detach:
        require_scheduler(launches[0].job)
    clear_abandoned(clear, options.workspace, display)
    for warning in preflight(launches, planner.secrets):
        display.say(warning)
    return launches_of(cases, options, Builder(display)) if planner.planned else launches


def _detach(batch: Batch, display: Display) -> SuiteResult:
    with interrupts() as interrupt:
        submit_all(batch.launches, display, interrupt)
        batch.let_go()
    display.say("`stepwatch run --resume` waits for these jobs and stores their results")
    return SuiteResult(batch.finished(), interrupted=bool(interrupt))


def _carry_out(batch: Batch, workspace: Workspace, display: Display) -> SuiteResult:
    result, ids = SuiteResult(), [launch.job.id for launch in batch.launches]
    outbox.promise(ids, workspace)
    display.expect(len(batch.unfinished))
    with interrupts() as interrupt:
        delivery = Delivery(workspace, warn=display.say)
        drive(batch.unfinished, display, interrupt, lambda _: delivery.request())
        result.runs = batch.finished()
        try:
            delivery.finish(interrupt)
        except StepwatchError as error:
            result.error = error
        result.interrupted = bool(interrupt)
    if earlier := set(delivery.added).difference(ids):
        display.say(f"stored {count(len(earlier), 'earlier run')} that had not reached the store")
    _tell_of_trials(result.runs, display)
    if interrupt:
        batch.let_go()
        display.say("interrupted. `stepwatch run --resume` runs the cases that have no result")
        return result
    batch.close()
    try:
        for note in after_run(batch.exports, result.runs):
            display.say(note.message)
    except StepwatchError as error:
        result.error = StepwatchError(f"{result.error}\n{error}") if result.error else error
    return result


def _tell_of_trials(runs: Sequence[Run], display: Display) -> None:
    by_hand = [run for run in runs if run.trial == MANUAL and run.control.overridden]
    if keys := dict.fromkeys(key for run in by_hand for key in run.control.overridden):
        these = "this run is a trial, and enters" if len(by_hand) == 1 else "these runs are trials, and enter"
        display.say(f"--set changed {', '.join(keys)}, so {these} no history; --record would let it count")
