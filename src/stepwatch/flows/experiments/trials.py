"""Runs that answer one question. They are stored, and marked so that they enter no baseline."""

import time
from dataclasses import dataclass, field

from stepwatch.errors import StepwatchError
from stepwatch.flows.execute.run import run_case
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Run
from stepwatch.reports.terminal.progress import Display
from stepwatch.suite.cases import Case


@dataclass(frozen=True, kw_only=True)
class Budget:
    pairs: int = 30
    """Of any one comparison."""
    seconds: float | None = None
    """No run starts after so long."""


@dataclass
class Trials:
    """Runs one case at a time, within a budget."""

    trial: str
    workspace: Workspace
    display: Display
    budget: Budget = field(default_factory=Budget)
    _began: float = field(default_factory=time.monotonic)
    _store_failed: bool = False

    def __post_init__(self) -> None:
        self.workspace.check_store_address()

    @property
    def out_of_time(self) -> bool:
        return bool(self.budget.seconds and time.monotonic() - self._began >= self.budget.seconds)

    def run(self, case: Case) -> Run:
        """The run is on disk, and not yet in the store."""
        run = run_case(case, trial=self.trial, display=self.display)
        for note in run.warnings:
            if note.code == "no-profile":
                self.display.say(f"{case.title}: {note.message}")
        return run

    def keep(self, run: Run) -> Run:
        """A store that is down must not cost the answer."""
        try:
            if not self._store_failed:
                self.workspace.save([run])
        except StepwatchError as error:
            self._store_failed = True
            self.display.say(str(error))
        return run
