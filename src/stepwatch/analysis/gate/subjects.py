"""What the gate is given, and what its checks hand on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Protocol

from stepwatch.analysis.gate.lines import Line
from stepwatch.model.history import History
from stepwatch.model.incident import Hit, IncidentKind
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
    """The series that its case had before: with another workload or hardware, or with a label that it replaced."""
    successor: "Subject | None" = None
    """The series that its case has gone on to, or back to."""
    detours: "list[Subject]" = field(default_factory=list)
    """The series whose successor it is."""

    @property
    def history(self) -> History:
        return self.line.history


@dataclass(frozen=True, kw_only=True, eq=False)
class Occurrence:
    """A hit before it is grouped and decided on. Times are Unix seconds."""

    subject: Subject
    kind: IncidentKind
    hit: Hit
    raised_by: str
    """The id of the run that raised it. An incident is named after its first."""
    window: tuple[float, float]
    """The change came after the first of these times, and not after the second."""
    is_exact: bool = True
    """Whether its first bad run is beyond doubt."""
    event: tuple[str, int] | None = None
    """Shared by those that the detector noticed together."""
    host: str | None = None


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, timezone.utc)


def day(time: float) -> str:
    return f"{moment(time):%Y-%m-%d}"
