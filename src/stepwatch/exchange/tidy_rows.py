"""What a row of tidy CSV says of its run, besides its figures."""

from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property, lru_cache
from typing import NamedTuple, cast, get_args

from stepwatch.errors import UserError
from stepwatch.exchange.results import (
    ForeignResult,
    known,
    texts,
)
from stepwatch.exchange.tidy_csv import ABOUT, FACTS, LABEL
from stepwatch.model.facts import WHOLE_NUMBERS
from stepwatch.model.run import Context, Declared, Outcome, Summary
from stepwatch.model.steps import Steps
from stepwatch.readers.documents.tables import Row, Table, heading

_COUNTS = tuple(name for name in FACTS if name in WHOLE_NUMBERS)
_REMEMBERED = 10_000
_OUTCOMES = {
    **dict.fromkeys(("", "success", "succeeded", "pass", "passed"), "ok"),
    **dict.fromkeys(("failure", "fail", "error"), "failed"),
}


def outcome_of(table: Table, row: Row) -> Outcome:
    column = "outcome" if table.has("outcome") else "status"
    word = table.text(row, column).lower()
    if (outcome := _OUTCOMES.get(word, word)) not in get_args(Outcome):
        raise table.error(row, column, f"is none of {', '.join(get_args(Outcome))}")
    return cast(Outcome, outcome)


class _Case(NamedTuple):
    """What many rows say alike."""

    name: str
    labels: dict[str, str]
    facts: dict[str, object]
    outcome: Outcome
    cells: dict[str, str]


@dataclass(frozen=True, slots=True)
class _CaseCells:
    """Equal for all rows that say the same of their case."""

    cells: tuple[str, ...]
    row: Row = field(compare=False)


class Describer:
    """Reads all of a row but its figures."""

    def __init__(self, table: Table) -> None:
        self.table, self.labels = table, prefixed(table, LABEL)
        self.shared = [key for key in ABOUT if key not in ("id", "date", "commit")]
        columns = table.header.columns
        self.places = [
            columns[key] for key in (*self.shared, "status", *self.labels.values()) if key in columns
        ]
        self._case_like = lru_cache(_REMEMBERED)(self._read_case)

    def result(self, row: Row, measured: Steps | Summary, suspects: dict[str, str]) -> ForeignResult:
        table = self.table
        time, case = table.time(row, "date"), self._case(row)
        if time is None:
            raise table.error(row, "date", "is not a date")
        cells, commit, run_id = case.cells, table.optional(row, "commit"), table.optional(row, "id") or ""
        declared = Declared(
            name=case.name,
            time=time,
            suite=cells.get("suite"),
            labels=case.labels,
            facts=case.facts,
            suspects=suspects | {"commit": commit} if commit else suspects,
            context=_context(cells.get("branch"), cells.get("base_branch"), commit),
            trial=cells.get("trial"),
        )
        is_ours = "rule" in cells and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64
        return ForeignResult(
            content=content_of(declared, figures_of(measured) if isinstance(measured, Summary) else run_id),
            place=table.place(row),
            declared=declared,
            measured=measured,
            trainer=cells.get("trainer"),
            outcome=case.outcome,
            id=run_id if is_ours else None,
            turn=0 if is_ours or isinstance(measured, Steps) else self._turns.get(row.line, 0),
        )

    @cached_property
    def _turns(self) -> dict[int, int]:
        """By line, for the rows that share their case and date. They count from the table's older end."""
        columns = self.table.header.columns
        outcomes = (columns.get("outcome"), columns.get("status"))
        places = [columns["date"], *(place for place in self.places if place not in outcomes)]
        firsts: dict[tuple[str, ...], Row] = {}
        latest: dict[tuple[str, ...], tuple[str, Row, list[int]]] = {}
        shared = []
        for row in self.table.rows:
            cells = tuple(row.cells[place] if place < len(row.cells) else "" for place in places)
            date, case = cells[0], cells[1:]
            firsts.setdefault(case, row)
            if case in latest and latest[case][0] == date:
                lines = latest[case][2]
                lines.append(row.line)
                if len(lines) == 2:
                    shared.append(lines)
            else:
                latest[case] = date, row, [row.line]
        rising = sum(self._direction(first, latest[case][1]) for case, first in firsts.items()) >= 0
        return {line: turn for lines in shared for turn, line in enumerate(lines if rising else lines[::-1])}

    def _direction(self, upper: Row, lower: Row) -> int:
        """1 where the lower row has the later date, -1 where the upper one has, and otherwise 0."""
        with suppress(UserError):
            first, last = self.table.time(upper, "date"), self.table.time(lower, "date")
            if first and last:
                return (last > first) - (last < first)
        return 0

    def _case(self, row: Row) -> _Case:
        key = tuple(row.cells[place] if place < len(row.cells) else "" for place in self.places)
        return self._case_like(_CaseCells(key, row))

    def _read_case(self, example: _CaseCells) -> _Case:
        table, row = self.table, example.row
        name, cells = table.required(row, "name"), texts(table, row, **{key: key for key in self.shared})
        named_by_model = table.header.columns.get("model") == table.header.columns["name"]
        facts = known(
            model=None if named_by_model else cells.get("model"),
            precision=cells.get("precision"),
            accelerator=cells.get("accelerator"),
            architecture=cells.get("architecture"),
            **{key: table.integer(row, key) for key in _COUNTS},
        )
        labels = {key: text for key, column in self.labels.items() if (text := table.text(row, column))}
        return _Case(name, labels, facts, outcome_of(table, row), cells)


def content_of(declared: Declared, figures: object) -> object:
    """What a row's id is made from."""
    return _spelled(declared.time), declared.facts, figures


def figures_of(summary: Summary) -> object:
    return summary.step_time and repr(summary.step_time), summary.metrics


@lru_cache(1024)
def _spelled(time: datetime | None) -> str:
    return str(time)


@lru_cache(1024)
def _context(branch: str | None, base_branch: str | None, commit: str | None) -> Context:
    return Context(branch=branch, base_branch=base_branch, commit=commit)


def prefixed(table: Table, prefix: str) -> dict[str, str]:
    """The columns whose heading has a prefix, by the rest of it: as written, unless it was plainly retyped."""
    cells = [cell for cell in table.header.row.cells if heading(cell).startswith(f"{heading(prefix)}_")]
    return {
        (cell if cell.startswith(prefix) else heading(cell))[len(prefix) :]: heading(cell) for cell in cells
    }
