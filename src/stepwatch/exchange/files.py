"""Which tool's results a file holds, told from its content."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError
from stepwatch.exchange import (
    benchmark_action,
    bigquery_rows,
    perf_csv,
    rocm_jax_rows,
    summary_json,
    tidy_import,
)
from stepwatch.exchange.results import ParsedResults
from stepwatch.model.masked import quoted
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.readers.bytes import saved
from stepwatch.readers.bytes.encoding import decode, whole_characters
from stepwatch.readers.bytes.unpacking import unpacked_name
from stepwatch.readers.documents.json_document import parse_documents
from stepwatch.readers.documents.spelling import DateOrder, Decimal
from stepwatch.readers.documents.tables import Columns, Table, find_header, parse_table, table_of
from stepwatch.readers.trackers.step_table import has_steps


@dataclass(frozen=True)
class Hints:
    """What a table cannot always say for itself."""

    decimal: Decimal | None = None
    dates: DateOrder | None = None
    metric: str | None = None
    """What the value of a plain table is, if not the step time."""
    own_metrics: tuple[DeclaredMetric, ...] = ()


_TABLES: list[tuple[Columns, Callable[[Table, Hints], ParsedResults]]] = [
    (rocm_jax_rows.MODEL_RUN_COLUMNS, lambda table, _: rocm_jax_rows.read_model_runs(table)),
    (bigquery_rows.RUN_HISTORY_COLUMNS, lambda table, _: bigquery_rows.read_run_history(table)),
    (perf_csv.COLUMNS, lambda table, hints: perf_csv.read(table, hints.own_metrics)),
    (tidy_import.STEP_COLUMNS, lambda table, _: tidy_import.read_steps(table)),
    (
        tidy_import.RUN_COLUMNS,
        lambda table, hints: tidy_import.read_runs(table, hints.metric, hints.own_metrics),
    ),
]
"""The columns that tell each kind of table, the most telling first."""

_TABLE_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx", ".ods")
_HEAD_BYTES = 1 << 18
_RESULTS_IN_JSON = re.compile(
    r'\s*(\{\s*\}\s*$|\{\s*"[^"]*"\s*:\s*\{.*?"(steps"\s*:\s*\[|median.?step.?time")|[\[{].*?"(uuid|step0)")',
    re.IGNORECASE | re.DOTALL,
)


def _kinds(hints: Hints) -> list[tuple[Columns, Callable[[Table, Hints], ParsedResults]]]:
    """Last of all, a table of runs whose only figures are a rate or the user's own metrics."""
    return [*_TABLES, (tidy_import.columns_without_value(hints.own_metrics), _TABLES[-1][1])]


def read(path: Path, hints: Hints) -> list[ParsedResults] | None:
    """The results in a file, or in a folder of nothing but such files. None for a log, or anything else."""
    if path.is_file():
        return [reading] if (reading := _read_file(path, hints)) else None
    found = sorted(each for each in path.rglob("[!.]*") if each.is_file()) if path.is_dir() else []
    if any(each.suffix.lower() not in (".json", *_TABLE_SUFFIXES) for each in found):
        return None
    readings = [_read_or_report(each, hints) for each in found]
    return readings if any(next(iter(reading), None) for reading in readings) else None


def _read_or_report(path: Path, hints: Hints) -> ParsedResults:
    failure = ParsedResults()
    with failure.reporting():
        return _read_file(path, hints) or ParsedResults(
            problems=[f"{path}: it holds no results that stepwatch knows."]
        )
    return failure


def _read_file(path: Path, hints: Hints) -> ParsedResults | None:
    with path.open("rb") as file:
        start = file.read(_HEAD_BYTES)
    start = whole_characters(start) if len(start) == _HEAD_BYTES else start
    head = saved.unfenced(decode(str(path), start).text)
    is_summary = path.suffix.lower() == ".json" and (not head.strip() or "median_step_time" in head)
    reading: ParsedResults | None
    if benchmark_action.recognises(head):
        text, notes = saved.read_text(path)
        reading = benchmark_action.read(str(path), text)
    elif is_summary or (_RESULTS_IN_JSON.match(head) and "\0" not in head):
        text, notes = saved.read_text(path)
        reading = _read_json(str(path), text, hints)
    elif kind := next((kind for kind in _kinds(hints) if find_header(head, kind[0])), None):
        text, notes = saved.read_text(path)
        table = parse_table(str(path), text, kind[0], decimal=hints.decimal, dates=hints.dates)
        reading = kind[1](table, hints)
    elif Path(unpacked_name(path.name.lower())).suffix in _TABLE_SUFFIXES and not has_steps(head):
        first = saved.read_text(path).text.strip().partition("\n")[0]
        raise UserError(
            f"{path}: no header row with the columns date, name and value, or step, nor one of perf.csv, "
            f"ci_model_runs or run_history. The file begins {quoted(first)}."
        )
    else:
        return None
    if reading:
        reading.source = str(path)
        reading.time = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        reading.notes[:0] = notes  # a table adds to this very list as its cells are read
    return reading


def _read_json(path: str, text: str, hints: Hints) -> ParsedResults | None:
    documents = list(parse_documents(path, text))
    if documents[0][1] == {}:
        raise UserError(f"{path}: it names no model. The script that wrote it found no steps in its logs.")
    if summary_json.recognises(documents[0][1]):
        if len(documents) > 1:
            raise UserError(
                f"{path}:{documents[1][0]}: a second JSON document. Give each summary its own file."
            )
        return summary_json.read(path, documents[0][1])
    records = list(_records(path, documents))
    for columns, read_table in _kinds(hints):
        if all(map((table := table_of(path, records, columns)).has, columns)):
            return read_table(replace(table, decimal=hints.decimal, dates=hints.dates), hints)
    return None


def _records(path: str, documents: list[tuple[int, Any]]) -> Iterator[tuple[int, dict[str, Any]]]:
    """The objects of JSON Lines by line, or those of one array by position."""
    is_array = len(documents) == 1 and isinstance(documents[0][1], list)
    for number, record in enumerate(documents[0][1], 1) if is_array else documents:
        if not isinstance(record, dict):
            raise UserError(f"{path}:{number}: this record is not a JSON object.")
        yield number, record
