"""Tables as people save them: any usual separator and encoding, title rows, and local numbers and dates.

table = read_table(path, {"series": ["name"], "value": []})
for row in table.rows:
    name, value = table.text(row, "series"), table.number(row, "value")
"""

import csv
import io
import re
import unicodedata
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from stepwatch.errors import UserError
from stepwatch.model.masked import quoted
from stepwatch.model.run import Note
from stepwatch.readers.bytes.saved import read_text
from stepwatch.readers.documents import spelling
from stepwatch.readers.documents.spelling import DateOrder, Decimal

Columns = Mapping[str, Sequence[str]]
"""The key of each column, with the other headings that it may have, best first."""

MAX_COLUMNS = 2000
LARGEST = 1e30
"""Of a time, a rate or an amount of work: products of several are still finite."""
_SEPARATORS = ",;\t|"
_HEAD_LINES = 50
"""How far down the header may be."""
_HEAD_CHARACTERS = 1 << 18
_CELLS_AT_ONCE = 20_000
_LONG_TEXT = 8 << 20
"""The rows of a longer text are not kept: they would take ten times its memory."""
_BLOCK = 1 << 20
_FORMULA = re.compile(r"'*[\s=+\-@\uff1d\uff0b\uff0d\uff20]")


class Row(NamedTuple):
    line: int
    cells: Sequence[str]


class Header(NamedTuple):
    row: Row
    separator: str
    columns: dict[str, int]
    """Where each column is, by `heading` and by the key that was asked for."""


@dataclass
class Table:
    """Rows below a header. A cell that cannot be read raises a UserError with its file, line and column."""

    path: str
    header: Header
    rows: Iterable[Row]
    """They may be gone through more than once."""
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    notes: list[Note] = field(default_factory=list)
    """What was assumed in order to read the cells so far. Show these to the user."""
    _decimals: dict[str, Decimal | None] = field(default_factory=dict)
    _orders: dict[str, DateOrder | None] = field(default_factory=dict)

    def has(self, column: str) -> bool:
        return column in self.header.columns

    def text(self, row: Row, column: str) -> str:
        """A cell without the space around it; empty where the table has no such column."""
        cells, width = row.cells, len(self.header.row.cells)
        if len(cells) > width and any(cells[width:]):
            raise UserError(
                f"{self.path}:{row.line}: {len(row.cells)} cells under {width} headings. "
                f"Put quotes around a cell that holds {self.header.separator!r}."
            )
        index = self.header.columns.get(column, len(cells))
        cell = cells[index] if index < len(cells) else ""
        return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell  # see `guarded`

    def optional(self, row: Row, column: str) -> str | None:
        """A cell, or None if it is empty or a database's NULL."""
        text = self.text(row, column)
        return None if text in ("", "NULL", "\\N") else text

    def required(self, row: Row, column: str) -> str:
        """A cell that is not empty."""
        if text := self.optional(row, column):
            return text
        raise UserError(f"{self.place(row)}: the {column} is missing.")

    def number(self, row: Row, column: str) -> float | None:
        """A finite number, or None for an empty cell, `NaN`, `n/a` and the like."""
        text = self.text(row, column)
        if text.lower() in spelling.MISSING:
            return None
        try:
            return spelling.parse_number(text, self._decimal(column))
        except ValueError as error:
            raise self.error(row, column, str(error)) from None

    def positive(self, row: Row, column: str) -> float | None:
        """As `number`, but above zero."""
        value = self.number(row, column)
        if value is not None and value <= 0:
            raise self.error(row, column, "is not above zero")
        if value is not None and not 1 / LARGEST < value < LARGEST:
            raise self.error(row, column, "is too large or too small to be a measurement")
        return value

    def integer(self, row: Row, column: str) -> int | None:
        """A count. Being whole, 4,096 and 4.096 can only be 4096; 8.000 is as doubtful as any number."""
        if not self.has(column):
            return None
        grouped = re.fullmatch(r"[1-9][0-9]{0,2}(?![.,]000$)([.,][0-9]{3}){1,5}", self.text(row, column))
        value = float(re.sub("[.,]", "", grouped[0])) if grouped else self.number(row, column)
        if value is not None and not (value.is_integer() and 0 <= value < 2**62):
            raise self.error(row, column, "is not a whole number of zero or more")
        return None if value is None else int(value)

    def holds_words(self, column: str) -> bool:
        """Whether a column has text in it and not one number."""
        cells = [
            cell for cell in self._column(column) if cell.lower() not in (*spelling.MISSING, "inf", "-inf")
        ]
        return bool(cells) and not any(map(spelling.marks_that_fit, cells))

    def place(self, row: Row) -> str:
        return f"{self.path}:{row.line}"

    def time(self, row: Row, column: str) -> datetime | None:
        """A date or a time in UTC, or None for an empty cell."""
        text = self.text(row, column)
        if text.lower() in spelling.MISSING:
            return None
        if column not in self._orders:
            self._orders[column] = self.dates or spelling.order_shown(self._column(column))
        try:
            return spelling.parse_time(text, self._orders[column])
        except ValueError as error:
            raise self.error(row, column, str(error)) from None

    def error(self, row: Row, column: str, problem: str) -> UserError:
        """An error about a cell: `FILE:LINE: COLUMN 'TEXT' problem`."""
        return UserError(
            f"{self.path}:{row.line}: {column} {quoted(self._cell(row, column), column)} {problem}"
        )

    def _cell(self, row: Row, column: str) -> str:
        index = self.header.columns.get(column, len(row.cells))
        return row.cells[index] if index < len(row.cells) else ""

    def _column(self, column: str) -> Iterator[str]:
        """Its cells, without most of those that repeat."""
        cells = (self._cell(row, column) for row in self.rows)
        while some := dict.fromkeys(islice(cells, _CELLS_AT_ONCE)):
            yield from some

    def _decimal(self, column: str) -> Decimal | None:
        if column not in self._decimals:
            shown = {self.decimal} if self.decimal else spelling.decimals_shown(self._column(column))
            mark = shown.pop() if shown else self._assumed_decimal(column)
            self._decimals[column] = None if shown else mark  # a column with both marks settles nothing
        return self._decimals[column]

    def _assumed_decimal(self, column: str) -> Decimal | None:
        """For a column in which every number could be read in two ways, such as 5.668 or 5,668."""
        marked = (text for text in self._column(column) if "." in text or "," in text)
        doubtful = [text for text in marked if spelling.marks_that_fit(text)]
        commas = any("," in text for text in doubtful)
        if not doubtful or (not commas and self.header.separator == ","):
            return "."
        cells = (cell for row in self.rows for cell in row.cells)
        if spelling.decimals_shown(cell for cell in cells if "," in cell) == {","}:
            return ","  # only a comma is evidence: other columns hold versions such as 3.12
        if commas and (self.header.separator != ";" or any("." in text for text in doubtful)):
            return None
        mark: Decimal = "," if commas else "."
        if self.header.separator == ";":
            message = (
                f"{self.path}: read the {mark!r} of {doubtful[0]} as a decimal mark. If not, use --decimal."
            )
            self.notes.append(Note("decimal-mark", message))
        return mark


@lru_cache(4096)
def heading(text: str) -> str:
    """A heading as columns are keyed: `Step Time` and `step-time` are `step_time`."""
    return re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")


def guarded(text: str) -> str:
    """Text for a cell, after an apostrophe if a spreadsheet would run it. `Table.text` takes that off."""
    return f"'{text}" if _FORMULA.match(text) else text


def table_of(
    path: str, records: Sequence[tuple[int, Mapping[str, object]]], wanted: Columns | None = None
) -> Table:
    """The table of some numbered records, from a database or from JSON."""
    names = list(dict.fromkeys(name for _, record in records for name in record))
    if len(names) > MAX_COLUMNS:
        raise UserError(
            f"{path}: its records have over {MAX_COLUMNS:,} different keys. Keep only the results."
        )
    rows = [Row(number, [_as_cell(record.get(name)) for name in names]) for number, record in records]
    return Table(path, Header(Row(0, names), ",", _locate(names, wanted or {})), rows)


def _as_cell(value: object) -> str:
    """JSON can spell half a character, which no encoding takes."""
    return "" if value is None else str(value).strip().encode(errors="replace").decode()


def read_table(
    path: str | Path,
    required: Columns,
    optional: Columns | None = None,
    *,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
) -> Table:
    """The table in a file, or in standard input for `-`, below the first row with the required columns."""
    text, notes = read_text(path)
    table = parse_table(str(path), text, required, optional, decimal=decimal, dates=dates)
    table.notes += notes
    return table


def parse_table(
    path: str,
    text: str,
    required: Columns,
    optional: Columns | None = None,
    *,
    decimal: Decimal | None = None,
    dates: DateOrder | None = None,
) -> Table:
    """As `read_table`, for text that is already read."""
    header = find_header(text, required, optional)
    if header is None:
        first = text.strip().partition("\n")[0]
        raise UserError(
            f"{path}: no header row with the columns {', '.join(required)}. The file begins {quoted(first)}."
        )
    headings = [heading(cell) for cell in header.row.cells]
    for key in (*required, *(optional or ())):
        if key in header.columns and headings.count(headings[header.columns[key]]) > 1:
            raise UserError(
                f"{path}:{header.row.line}: two columns are headed {key!r}. Rename or remove one."
            )
    rows = _RowsOfText(path, text, header)
    if len(text) <= _LONG_TEXT:
        return Table(path, header, list(rows), decimal, dates)
    deque(rows, maxlen=0)  # a quote that is never closed must be refused before any row is used
    return Table(path, header, rows, decimal, dates)


@dataclass(frozen=True)
class _RowsOfText:
    path: str
    text: str
    header: Header

    def __iter__(self) -> Iterator[Row]:
        first, headings = self.header.row
        for row in _rows(self.path, self.text, self.header.separator):
            if row.line > first and row.cells != headings and not _is_remark(row):
                yield row


def find_header(text: str, required: Columns, optional: Columns | None = None) -> Header | None:
    """The first row near the top that has all of the required columns, by any separator."""
    lines = enumerate(io.StringIO(text[:_HEAD_CHARACTERS]), 1)
    for number, line in islice(((n, line) for n, line in lines if line.strip()), _HEAD_LINES):
        for separator in _SEPARATORS:
            try:
                cells = [
                    cell.strip()
                    for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                ]
            except csv.Error:
                continue
            columns = _locate(cells[:MAX_COLUMNS], {**required, **(optional or {})})
            if required.keys() <= columns.keys():
                return Header(Row(number, cells), separator, columns)
    return None


def _locate(cells: Sequence[str], wanted: Columns) -> dict[str, int]:
    columns = {heading(cell): index for index, cell in reversed(list(enumerate(cells))) if heading(cell)}
    squeezed = {key.replace("_", ""): index for key, index in columns.items()}
    for key, others in wanted.items():
        names = [heading(name).replace("_", "") for name in (key, *others)]
        if found := [squeezed[name] for name in names if name in squeezed]:
            columns[key] = found[0]
    return columns


def _rows(path: str, text: str, separator: str) -> Iterator[Row]:
    """Every row that is not empty, with the line on which it begins."""
    reader = csv.reader(chain(_lines(text), "\n\n"), delimiter=separator, skipinitialspace=True)
    line, end = 1, text.count("\n") + 2 + (not text.endswith("\n"))
    try:
        for cells in reader:
            if cells and reader.line_num >= end:
                raise csv.Error("unexpected end of data")
            if any(stripped := list(map(str.strip, cells))):
                yield Row(line, stripped)
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}:{line}: a quote is never closed, or a cell is too long ({error})."
        ) from error


def _lines(text: str) -> Iterator[str]:
    """A block at a time, since `StringIO` takes four bytes for each character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _BLOCK) + 1 or len(text)
        yield from io.StringIO(text[start:end])
        start = end


def _is_remark(row: Row) -> bool:
    """A comment, or the rule below the header of a Markdown table."""
    if row.cells[0].startswith("#"):
        return not any(row.cells[1:])
    return (
        row.cells[0][:1] in "-:+" and "---" in "".join(row.cells[:2]) and not "".join(row.cells).strip("-:+")
    )
