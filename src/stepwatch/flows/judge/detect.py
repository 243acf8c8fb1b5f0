"""Change detection on any table of series."""

import math
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from stepwatch.analysis.gate.detection import detect
from stepwatch.errors import UserError
from stepwatch.model.detection import Detection
from stepwatch.model.policy import LEARNING, Policy
from stepwatch.model.run import Note
from stepwatch.readers.documents.spelling import Decimal
from stepwatch.readers.documents.tables import Table, heading, read_table


@dataclass(frozen=True)
class Detected:
    series: dict[str, Detection]
    """In the order in which the table first names them."""
    warnings: tuple[Note, ...]


def detect_table(
    path: str | Path,
    min_change: float = Policy.min_change,
    *,
    higher_is_better: bool = False,
    decimal: Decimal | None = None,
) -> Detected:
    """Judge each series of a `series,value` table. Rates are judged, and reported, as their reciprocals."""
    table = read_table(path, {"series": ["name", "benchmark"], "value": []}, decimal=decimal)
    series, left_out = _series_of(table)
    if len(left_out) == sum(1 for _ in table.rows):
        raise UserError(f"{path}: no row has a value above zero. Give times or other costs, one a row.")
    if left_out:
        message = (
            f"{path}:{left_out[0]}: the value is missing or not above zero. "
            f"Such rows ({len(left_out):,} in all) keep their numbers and are not judged."
        )
        table.notes.append(Note("rows-left-out", message))
    table.notes.extend((*_doubts(path, series), *_disorder(table)))
    costs = [[1 / x for x in values] if higher_is_better else values for values in series.values()]
    return Detected(dict(zip(series, detect(costs, min_change), strict=True)), tuple(table.notes))


def _doubts(path: str | Path, series: Mapping[str, Sequence[float]]) -> Iterator[Note]:
    """A mistyped name or a row of totals makes a series of its own, which should not pass unseen."""
    spellings: dict[str, str] = {}
    for name in series:
        if (first := spellings.setdefault(heading(name), name)) != name:
            yield Note("similar-names", f"{path}: {first!r} and {name!r} are judged as two series.")
    if short := [name for name, values in series.items() if len(values) < LEARNING]:
        which = f"{short[0]!r}" + (f" and {len(short) - 1:,} more series have" if short[1:] else " has")
        yield Note("short-history", f"{path}: {which} too few rows to show the noise; it takes {LEARNING}.")


def _disorder(table: Table) -> Iterator[Note]:
    """A table that is sorted newest first turns every slowdown into a gain."""
    column = next(filter(table.has, ("date", "timestamp")), None)
    newest: dict[str, datetime] = {}
    with suppress(UserError):  # the dates are not needed, so they may be of any form
        for row in table.rows if column else ():
            name, time = table.text(row, "series"), table.time(row, str(column))
            if time and time < newest.get(name, time):
                message = f"{table.path}:{row.line}: the dates go backwards. Sort each series oldest first."
                yield Note("not-in-order", message)
                return
            if time:
                newest[name] = time


def _series_of(table: Table) -> tuple[dict[str, list[float]], list[int]]:
    """The values by series, and the lines that have none."""
    series: dict[str, list[float]] = {}
    left_out = []
    for row in table.rows:
        name, value = unicodedata.normalize("NFC", table.text(row, "series")), table.number(row, "value")
        if not name:
            raise table.error(row, "series", "is empty. Name the series on every row.")
        if value is None or value <= 0:
            value = math.nan
            left_out.append(row.line)
        series.setdefault(name, []).append(value)
    return series, left_out
