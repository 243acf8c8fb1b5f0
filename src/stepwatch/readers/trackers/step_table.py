"""A table with a row for each step, as the lines that a trainer would print for it."""

import json
from collections.abc import Iterator, Mapping

from stepwatch.errors import UserError
from stepwatch.readers.documents.tables import Row, Table, find_header, heading, parse_table

COLUMNS = {
    "step": [
        *("global_step", "trainer/global_step", "train/global_step", "train/step", "_step", "steps"),
        *("num_updates", "update", "iteration", "iter", "it", "batch"),
    ]
}
_DATES = ("timestamp", "date", "datetime", "date_time", "time", "wall_time")
_TELLING = ("time", "elapsed", "phase", "split", "mode", "stage")
"""In the names of the columns of words that are kept: durations, and what tells an evaluation's rows."""
_NOT_FINITE = ("nan", "inf", "-inf")
_MOST_COLUMNS = 150
_SPREADSHEET_DAYS = 40_000, 60_000
"""The years 2009 to 2064, as a spreadsheet counts days."""
_LONGEST_ROW = 0.01
"""In days. As seconds it would be too short for a step."""


def has_steps(text: str) -> bool:
    """Whether the beginning of a text has the header of such a table."""
    return find_header(text, COLUMNS) is not None


def as_lines(file: str, text: str, settings: Mapping[str, str]) -> str:
    """Each row stays on its line. `settings` become suspects."""
    if not has_steps(text):
        raise UserError(f"{file}: no header row with a column such as `step` or `iteration`. Add one.")
    table = parse_table(file, text, COLUMNS)
    names = list(dict.fromkeys(filter(None, map(heading, table.header.row.cells))))[:_MOST_COLUMNS]
    worded = [name for name in names if table.holds_words(name)]
    dates = (name for name in names if name in _DATES)
    dated = next((name for name in dates if name in worded or _counts_days(table, name)), None)
    texts = [name for name in worded if name != dated and any(word in name for word in _TELLING)]
    numeric = [name for name in names if name not in worded and name != dated]
    suspects = {f"setting.{key}": value for key, value in settings.items()}
    lines = [f"stepwatch: {json.dumps({'suspects': suspects})}"]
    for row in table.rows:
        stamp = dated and table.time(row, dated)
        cells = [*_cells(table, row, numeric), *(f"{name}={table.text(row, name)}" for name in texts)]
        lines += [""] * (row.line - len(lines) - 1)
        lines.append(
            " ".join(" | ".join([f"{stamp:%Y-%m-%d %H:%M:%S.%f}", *cells] if stamp else cells).split())
        )
    return "\n".join([*lines, ""])


def _counts_days(table: Table, name: str) -> bool:
    """Whether a column of numbers holds a spreadsheet's dates, and not seconds."""
    values = [value for row in table.rows if (value := table.number(row, name)) is not None]
    first, last = _SPREADSHEET_DAYS
    if not values or not first < min(values) <= max(values) < last:
        return False
    return max(values) - min(values) < _LONGEST_ROW * (len(values) - 1)


def _cells(table: Table, row: Row, names: list[str]) -> Iterator[str]:
    for name in names:
        if (text := table.text(row, name).lower()) in _NOT_FINITE:
            yield f"{name}={text}"
        elif (value := table.number(row, name)) is not None:
            yield f"{name}={value!r}"
