"""What every importer makes of another tool's records."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime

from stepwatch.errors import UserError
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.run import Control, Declared, Note, Outcome, RunInfo, StepTime, Summary
from stepwatch.model.steps import Steps
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.readers.documents.tables import Row, Table


@dataclass(frozen=True, kw_only=True)
class ForeignResult:
    """One run as another tool recorded it: its steps, or only the figures that the tool made of them."""

    content: object
    """What tells it from every other result, however the file was spelled. Its id is made from this."""
    place: str
    declared: Declared
    measured: Steps | Summary
    trainer: str | None = None
    outcome: Outcome = "ok"
    warnings: tuple[Note, ...] = ()
    id: str | None = None
    """Known where stepwatch itself exported it."""
    turn: int = 0
    """How many rows of its case and its date are older, by their order in the table."""


@dataclass
class ParsedResults:
    """The results of one source, and everything in it that did not become one."""

    results: list[ForeignResult] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    source: str = ""
    time: datetime | None = None
    """When the source last changed: the date of the results that have none."""
    grows: bool = False
    """Whether the source is a file to which its tool appends."""

    def __iter__(self) -> Iterator[ForeignResult]:
        return iter(self.results)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Keep the error of one bad record, and go on to the next."""
        try:
            yield
        except UserError as error:
            self.problems.append(str(error))


@dataclass(kw_only=True)
class StreamedResults(ParsedResults):
    """Of a table that may be too long to hold: each pass reads its rows again, and finds its problems again."""

    table: Table
    read: Callable[[Row], ForeignResult]

    def __iter__(self) -> Iterator[ForeignResult]:
        self.problems.clear()
        for row in self.table.rows:
            try:
                yield self.read(row)
            except UserError as error:
                self.problems.append(str(error))


def read_rows(table: Table, read: Callable[[Table, Row], ForeignResult]) -> ParsedResults:
    """The reading of a table that has one result a row."""
    reading = ParsedResults(notes=table.notes)
    for row in table.rows:
        with reading.reporting():
            reading.results.append(read(table, row))
    return reading


def with_own_metrics(result: ForeignResult, own: Iterable[DeclaredMetric]) -> ForeignResult:
    """With the declarations of those of the user's metrics that it has."""
    has = result.measured.metrics if isinstance(result.measured, Summary) else {}
    metrics = tuple(metric for metric in own if metric.name in has)
    return (
        replace(result, declared=replace(result.declared, control=Control(metrics=metrics)))
        if metrics
        else result
    )


def median_only(seconds: float | None) -> StepTime | None:
    return None if seconds is None else StepTime(None, None, None, seconds, None, None, None)


def known(**values: object) -> dict[str, object]:
    """Facts, without those that are unknown."""
    return {key: value for key, value in values.items() if value not in (None, "")}


def texts(table: Table, row: Row, **columns: str) -> dict[str, str]:
    """Cells under new names, without those that are empty."""
    return {key: text for key, column in columns.items() if (text := table.optional(row, column))}


def architecture(run: RunInfo) -> str | None:
    """As the ROCm tools name hardware: `gfx942`. An accelerator that has no such name keeps its own."""
    name = run.facts.get("accelerator")
    accelerator = find_accelerator(name or "")
    return (
        accelerator.arch
        if accelerator and accelerator.vendor == "amd"
        else name or run.facts.get("architecture")
    )
