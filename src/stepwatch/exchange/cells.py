"""Writing CSV in which no cell can become a formula."""

import csv
import io
import math
from collections.abc import Iterable

from stepwatch.readers.documents.tables import guarded


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    """Rows as CSV. What is unknown is an empty cell, and numbers keep every digit."""
    return "".join(_line(row, separator) for row in rows)


def _line(row: Iterable[object], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerow(map(_cell, row))  # CRLF, so that a CR in a cell is quoted
    return text.getvalue().removesuffix("\r\n") + "\n"


def _cell(value: object) -> object:
    if isinstance(value, float) and math.isnan(value):
        return None
    if value is None or isinstance(value, int | float):
        return value
    return guarded(str(value).replace("\0", "?").encode(errors="replace").decode())
