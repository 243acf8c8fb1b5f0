"""What the gate is given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from stepwatch.analysis.gate.lines import Line
from stepwatch.model.history import History
from stepwatch.model.policy import Policy
from stepwatch.model.run import Run, RunInfo

GOOD_RUNS = 8
"""How many good runs show what varies anyway."""


class Archive(Protocol):
    """Whole runs by id. A history has every run's figures; settings and steps are asked for only where they matter."""

    def infos(self, ids: Iterable[str]) -> list[RunInfo]:
        """In the order asked for, without those that are gone."""

    def runs(self, ids: Iterable[str]) -> Iterator[Run]:
        """The same with their steps."""


@dataclass(eq=False)
class Subject:
    """A series that is to be judged."""

    line: Line
    newest: RunInfo
    policy: Policy
    predecessor: "Subject | None" = None
    """The series that its case had before, with another workload or hardware."""
    successor: "Subject | None" = None
    """The series that its case has gone on to, or back to."""
    detours: "list[Subject]" = field(default_factory=list)
    """The series whose successor it is."""

    @property
    def history(self) -> History:
        return self.line.history

    @property
    def keys_so_far(self) -> tuple[str, ...]:
        """Of its series, and then of those that its case had before."""
        keys, each = self.line.judged.keys, self
        while each.predecessor:
            each = each.predecessor
            keys += each.line.judged.keys
        return keys
