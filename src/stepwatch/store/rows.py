"""A run as rows of the store's tables."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from zlib_ng import zlib_ng

from stepwatch.model.history import columns_of
from stepwatch.model.run import STATISTICS, Run, RunInfo
from stepwatch.model.series import Identity, identity, series_key, title
from stepwatch.model.steps import NO_STEPS, Steps
from stepwatch.model.wire import GZIP, run_from_json, run_to_bytes, steps_from_bytes, steps_to_bytes
from stepwatch.store import schema

SqlRow = dict[str, Any]

_LONGEST_NAME = 64
_PART_BYTES = 1 << 20
"""Escaped, this fits the 4 MB statements of the oldest servers."""
_VERSIONS = {name: column for column in schema.VERSIONS for name in (column, column.replace("_", "-"))}


def series_row(run: RunInfo) -> SqlRow:
    return {
        "id": series_key(run),
        "suite": run.suite,
        "name": run.name,
        "title": title(run.name, run.labels),
        "identity": json.dumps(identity(run)),
    }


def series_facts_row(key: str, series: Identity) -> SqlRow:
    texts = {name: None if series[name] is None else str(series[name]) for name in schema.SERIES_TEXTS}
    numbers = {
        name: series[name] if isinstance(series[name], int | float) else None
        for name in schema.SERIES_NUMBERS
    }
    return {"series": key, **texts, **numbers}


def run_rows(
    run: Run, series: str | None = None, document: bytes | None = None
) -> dict[sa.Table, list[SqlRow]]:
    """All rows of a run but its series'. Its `series_key` and its `run_to_bytes` may be given, if they are at hand."""
    return {
        schema.runs: [_figures(run, series or series_key(run))],
        schema.metrics: metric_rows(run),
        schema.run_facts: fact_rows(run),
        schema.documents: [{"run": run.id, "data": _gzipped(document or run_to_bytes(run))}],
        schema.steps: _step_rows(run),
    }


def metric_rows(run: RunInfo) -> list[SqlRow]:
    return [
        {"run": run.id, "name": name, "value": value}
        for name, value in run.all_metrics.items()
        if name not in schema.METRIC_COLUMNS and value is not None and len(name) <= _LONGEST_NAME
    ]


def fact_rows(run: RunInfo) -> list[SqlRow]:
    """A version is as the run showed it, or else as it was labelled."""
    suspects, labels = run.suspects, run.labels
    facts: SqlRow = {_VERSIONS[name]: labels[name] for name in _VERSIONS.keys() & labels.keys()}
    for name in _VERSIONS.keys() & suspects.keys():
        facts[_VERSIONS[name]] = suspects[name]
    facts["commit_sha"] = run.context.commit or suspects.get("commit")
    facts["ci_run"] = run.context.run_id
    facts["image"] = suspects.get("image")
    facts["cause"] = run.diagnosis.cause if run.diagnosis else None
    return [{"run": run.id, **facts}] if any(facts.values()) else []


def info_from_document(data: bytes) -> RunInfo:
    return run_from_json(json.loads(document_text(data)))


def document_text(data: bytes) -> bytes:
    """zlib-ng unpacks twice as fast as zlib, and a dashboard unpacks every run."""
    try:
        return zlib_ng.decompress(data, GZIP + zlib.MAX_WBITS)
    except zlib_ng.error as error:  # type: ignore[misc]  # its stubs take the class for an instance
        raise ValueError(str(error)) from error


def steps_from_parts(parts: list[bytes], run: RunInfo) -> Steps:
    if parts:
        return steps_from_bytes(b"".join(parts))
    if run.summary.last is not None:
        raise ValueError("its steps are missing")
    return NO_STEPS


def _step_rows(run: Run) -> list[SqlRow]:
    if run.steps is NO_STEPS:
        return []
    steps = steps_to_bytes(run.steps)
    return [
        {"run": run.id, "part": part, "data": steps[start : start + _PART_BYTES]}
        for part, start in enumerate(range(0, len(steps), _PART_BYTES))
    ]


def _gzipped(data: bytes) -> bytes:
    """With a window no larger than the data: clearing zlib's usual one takes longer than packing a short run."""
    bits = min(max(len(data).bit_length(), 10), zlib.MAX_WBITS)
    packer = zlib.compressobj(6, zlib.DEFLATED, GZIP + bits, min(bits - 5, zlib.DEF_MEM_LEVEL))
    return packer.compress(data) + packer.flush()


def _figures(run: Run, series: str) -> SqlRow:
    """A figure that the run does not tell may be left out."""
    summary, row = run.summary, columns_of(run)
    row["series"], row["outliers"] = series, len(summary.outliers)
    for name in summary.metrics.keys() & schema.METRIC_COLUMNS.keys():
        row[schema.METRIC_COLUMNS[name]] = summary.metrics[name]
    if summary.step_time:
        row["settled"] = summary.step_time.count
        for name in STATISTICS:
            row[name] = getattr(summary.step_time, name)
    return row


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[SqlRow]) -> None:
    """Many rows, column by column, and without the columns that all leave empty. Row by row takes thrice as long."""
    dialect, cells = connection.dialect, {}
    for name in set().union(*rows):
        values = [row.get(name) for row in rows]
        if values.count(None) < len(values):
            convert = table.c[name].type.dialect_impl(dialect).bind_processor(dialect)
            cells[name] = list(map(convert, values)) if convert else values
    statement = table.insert().compile(dialect=dialect, column_keys=list(cells))
    order = statement.positiontup or list(cells)
    records = list(zip(*(cells[name] for name in order), strict=True))
    if statement.positional:
        connection.exec_driver_sql(str(statement), records)
    else:
        connection.exec_driver_sql(str(statement), [dict(zip(order, each, strict=True)) for each in records])
