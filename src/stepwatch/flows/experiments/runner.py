"""The one runner of experiments. A strategy asks for a round of runs and is told their results.

The runner launches them, writes them in the journal and stores them. An experiment is resumed by running its
strategy again from the start: each run that the journal has is then answered at once.
"""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.stats.pacing import Pace
from stepwatch.errors import StepwatchError
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.execute import batches
from stepwatch.flows.execute.batches import Batch
from stepwatch.flows.execute.collect import has_profile
from stepwatch.flows.execute.detach import require_scheduler, submit_all
from stepwatch.flows.execute.driver import drive
from stepwatch.flows.execute.flight import was_interrupted
from stepwatch.flows.execute.recovery import cancel, clear_abandoned
from stepwatch.flows.experiments.code import Code
from stepwatch.flows.experiments.journal import Journal, as_kept, claim
from stepwatch.flows.experiments.keeping import Keeper
from stepwatch.flows.experiments.questions import Budget, Question
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import Launch, launch_of
from stepwatch.flows.plan.preflight import preflight
from stepwatch.launchers.registry import launcher_of, parallel_of
from stepwatch.model.run import Context, Run
from stepwatch.model.stopping import EarlyStop
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.context import current_context
from stepwatch.services.interrupts import interrupts
from stepwatch.suite.cases import Case
from stepwatch.text import count

_LOOKS_IN = 3.0
"""For so many seconds `--resume --detach` looks for jobs that have ended."""


@dataclass(frozen=True, kw_only=True)
class Controls:
    """How to run an experiment, as against what it asks."""

    workspace: Workspace = field(default_factory=Workspace)
    display: Display = field(default_factory=Display)
    budget: Budget = field(default_factory=Budget)
    detach: bool = False
    """Submit the next round and leave."""
    resume: bool = False
    restart: bool = False


@dataclass(frozen=True)
class RunRequest:
    """One run."""

    case: Case
    label: str = ""
    """What sets it apart, for someone who is watching."""
    early_stop: EarlyStop | None = None
    hang_timeout: float | None = None
    """Where the case has none."""


class Detached(Exception):
    """A round has been left to the scheduler."""


@contextmanager
def experiment(question: Question, controls: Controls, stores: bool = True) -> Iterator["Runner"]:
    """A runner for one question. Its journal stays for `--resume` unless the strategy calls `finish`.

    Unless it `stores` each run as it ends, the strategy hands them to `keep`.
    """
    controls.workspace.check_store_address()
    with controls.display as display:
        runner = Runner(question, _journal(question, controls), controls, stores)
        try:
            runner.take_over()
            yield runner
        except KeyboardInterrupt:
            display.say(runner.how_to_resume)
            raise
        except Detached:
            display.say(f"`stepwatch {question.command} --resume` waits for these jobs and carries on")
            raise
        finally:
            runner.leave()


def _journal(question: Question, controls: Controls) -> Journal:
    earlier = claim(question, controls.resume)
    if earlier and (controls.resume or question.carries_on) and not controls.restart:
        made = sum(rundir.is_finished(rundir.path_of(run_id)) for run_id in earlier.run_ids)
        afresh = "" if controls.resume else "; --restart would begin afresh"
        controls.display.say(f"carrying on from {count(made, 'run')} made earlier{afresh}")
        earlier.budget = controls.budget.over(earlier.budget) if controls.resume else controls.budget
        return earlier
    if earlier:
        for batch in _open_rounds(earlier):
            cancel(batch)
            batch.close()
        earlier.close()
    return Journal(command=question.command, question=as_kept(question), budget=controls.budget)


def _open_rounds(journal: Journal) -> Iterator[Batch]:
    for found in batches.abandoned():
        if found.experiment == journal.id:
            with batches.claimed(found) as batch:
                yield from filter(None, [batch])


class Runner:
    def __init__(self, question: Question, journal: Journal, controls: Controls, stores: bool) -> None:
        self.display, self.workspace, self.budget = controls.display, controls.workspace, journal.budget
        self.used: list[str] = []
        """The ids of the runs that the strategy has been told."""
        self._question, self._journal, self._detach, self._stores = question, journal, controls.detach, stores
        self._builder, self._context_of = Builder(self.display), cache(current_context)
        self._code = Code(self._builder)
        self._asked: Counter[str] = Counter()
        self._checked: set[str] = set()
        self._said: set[str] = set()
        self._keeper = Keeper(self.workspace, warn=self.display.say)
        self._rounds = 0
        self._round_began = time.monotonic()
        self._deadline = self._round_began + (self.budget.seconds or math.inf)

    @property
    def how_to_resume(self) -> str:
        return f"`stepwatch {self._question.command} --resume` carries on from here"

    @property
    def out_of_time(self) -> bool:
        """Whether this command has used up `--budget`."""
        return time.monotonic() >= self._deadline

    @property
    def seconds_spent(self) -> float:
        """On the rounds so far, also those of earlier commands. It is the same when they are answered again."""
        return sum(self._journal.seconds[: self._rounds])

    def check(self, case: Case) -> None:
        """Raise what is known to stop a case, before anything is built for it."""
        if (key := _key(case)) not in self._checked:
            planner = Builder()
            launch = launch_of(case, Context(), planner.made_for(case))
            if self._detach:
                require_scheduler(launch.job)
            if not self._checked:
                clear_abandoned(None, self.workspace, self.display)
            for warning in preflight([launch], planner.secrets):
                self._say_once(warning)
            self._checked.add(key)

    def run(self, allocations: Sequence[Sequence[RunRequest]]) -> list[list[Run | None]]:
        """One round on one target. The runs of an allocation are made in turn, on the same nodes.

        None is a run that `--budget` left no time for. Raises KeyboardInterrupt or Detached.
        """
        places = [[self._place(request) for request in requests] for requests in allocations]
        wanted = [
            [(request, place) for request, place in zip(*each, strict=True) if not self._has_result(place)]
            for each in zip(allocations, places, strict=True)
        ]
        if any(wanted) and not self.out_of_time:
            self._launch(wanted)
        results = [[self._result(place) for place in each] for each in places]
        self.used += [run.id for runs in results for run in runs if run]
        if self._rounds == len(self._journal.seconds) and not self.out_of_time:
            self._journal.seconds.append(time.monotonic() - self._round_began)
            self._round_began = time.monotonic()
        self._rounds += 1
        return results

    def take_over(self) -> None:
        """See to the round that an earlier command left under way."""
        for batch in _open_rounds(self._journal):
            self._carry_out(batch)
        finished = [run_id for run_id in self._journal.run_ids if rundir.is_finished(rundir.path_of(run_id))]
        if self._stores and finished:
            self._keeper.promise(finished)
            self._keeper.deliver()

    def keep(self, run: Run) -> None:
        """Store a run as the strategy has amended it, and wait until it is there. Raises the store's error."""
        rundir.write(run)
        self._keeper.promise([run.id])
        self._keeper.deliver()
        self._keeper.wait()

    def finish(self) -> None:
        """Say that the question has its answer, so that there is nothing to resume."""
        self._journal.close()

    def leave(self) -> None:
        """A store that is down must not cost the answer."""
        try:
            with suppress(KeyboardInterrupt):
                self._keeper.wait()
        except StepwatchError as error:
            self.display.say(str(error))
        finally:
            self._journal.let_go()

    def _place(self, request: RunRequest) -> tuple[str, int]:
        """Where the journal has the run: under its case and code, and at how often that has been asked for before."""
        case = _key(request.case)
        key = f"{case} {self._code.of(request.case)}"
        if outdated := [each for each in self._journal.runs if each.startswith(case) and each != key]:
            self._say_once("the code has changed since the earlier runs, so they are made again")
            del self._journal.seconds[self._rounds :]
            for each in outdated:
                del self._journal.runs[each]
        self._asked[key] += 1
        ids = self._journal.runs.setdefault(key, [])
        ids += [None] * (self._asked[key] - len(ids))
        return key, self._asked[key] - 1

    def _folder(self, place: tuple[str, int]) -> Path | None:
        run_id = self._journal.runs[place[0]][place[1]]
        return rundir.path_of(run_id) if run_id else None

    def _has_result(self, place: tuple[str, int]) -> bool:
        folder = self._folder(place)
        return folder is not None and rundir.is_finished(folder) and not was_interrupted(folder)

    def _result(self, place: tuple[str, int]) -> Run | None:
        folder = self._folder(place)
        return rundir.read(folder) if folder and self._has_result(place) else None

    def _launch(self, allocations: Sequence[Sequence[tuple[RunRequest, tuple[str, int]]]]) -> None:
        requests = [request for each in allocations for request, _ in each]
        for request in requests:
            self.check(request.case)
        launches = []
        for each in allocations:
            allocation = rundir.new_id()
            for request, (key, turn) in each:
                launches.append(self._launch_of(request, allocation))
                self._journal.runs[key][turn] = launches[-1].job.id
        suite = requests[0].case.suite.name
        batch = Batch(suite=suite, launches=tuple(launches), resumable=False, experiment=self._journal.id)
        self._journal.save()
        batch.save()
        if not self._detach:
            self._carry_out(batch)
            return
        with interrupts() as interrupt:
            submit_all(launches, self.display, interrupt)
            batch.let_go()
        raise KeyboardInterrupt if interrupt else Detached

    def _launch_of(self, request: RunRequest, allocation: str) -> Launch:
        case = request.case
        launch = launch_of(
            case, self._context_of(case.folder), self._builder.made_for(case), trial=self._question.trial
        )
        name = f"{launch.job.name} ({request.label})" if request.label else launch.job.name
        has_limit = case.benchmark.hang_timeout is not None
        return replace(
            launch,
            job=replace(launch.job, name=name),
            allocation=allocation,
            early_stop=request.early_stop,
            hang_timeout=launch.hang_timeout if has_limit else request.hang_timeout,
        )

    def _carry_out(self, batch: Batch) -> None:
        patience = _LOOKS_IN if self._detach else math.inf
        if self._stores:
            self._keeper.promise(launch.job.id for launch in batch.launches)
        with interrupts() as interrupt:
            try:
                drive(
                    batch.unfinished,
                    self.display,
                    interrupt,
                    self._ended,
                    deadline=self._deadline,
                    patience=patience,
                )
            except BaseException:
                batch.let_go()
                raise
            if self._detach and batch.unfinished and not interrupt:
                batch.let_go()
                raise Detached
            batch.close()
        if interrupt:
            raise KeyboardInterrupt

    def _ended(self, run: Run) -> None:
        if "profiler" in run.facts and not has_profile(rundir.path_of(run.id)):
            for note in run.warnings:
                self._say_once(f"{run.name}: {note.message}")
        if self._stores:
            self._keeper.deliver()

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.display.say(message)


def pace_of(case: Case) -> Pace:
    """How the target of a case takes runs."""
    job = launch_of(case, Context(), Builder().made_for(case)).job
    return Pace(parallel_of(job), launcher_of(job).holds(job))


def _key(case: Case) -> str:
    """The same for cases whose runs can stand in for each other."""
    parts = (case.benchmark, case.target, *case.sources.values(), *case.suite.builds.values())
    launched = [part.model_dump(exclude={"checks"}) for part in parts]
    return rundir.content_id(launched, case.labels, case.folder)
