"""What a tuning asks of whoever makes its runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from stepwatch.analysis.stats.pacing import Pace
from stepwatch.model.run import Run
from stepwatch.model.stopping import EarlyStop
from stepwatch.model.tuning import Settings, Stage, TuningTrial


@dataclass(frozen=True)
class Order:
    """A run to make."""

    changes: Settings
    early_stop: EarlyStop | None = None
    patience: float | None = None
    """Seconds without a step after which it has hung, unless the suite has a limit of its own."""


@dataclass(frozen=True)
class Refusal:
    """Settings that are known not to start. They cost no run."""

    reason: str


class Lab(Protocol):
    @property
    def pace(self) -> Pace: ...

    def run(self, allocations: Sequence[Sequence[Order]]) -> list[list[Run | Refusal | None]]:
        """Make the runs of each allocation in turn on the same nodes. None is a run that there was no time for."""

    def runs_left(self) -> int:
        """How many more runs the budget is expected to allow."""

    def begin(self, stage: Stage) -> None:
        """For the sake of someone who is watching."""

    def report(self, trial: TuningTrial) -> None:
        """The same."""
