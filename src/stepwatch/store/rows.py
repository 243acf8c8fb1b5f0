"""A run as rows of the store's tables."""

import gzip
import json
import zlib
from typing import Any

import sqlalchemy as sa

from stepwatch.model.history import columns_of
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.series import identity, series_key, title
from stepwatch.model.wire import run_from_json, run_to_json, steps_to_bytes
from stepwatch.store import schema

Row = dict[str, Any]

_LONGEST_NAME = 64
_PART_BYTES = 1 << 20
"""Escaped, this fits the 4 MB statements of the oldest servers."""


def series_row(run: RunInfo) -> Row:
    return {
        "id": series_key(run),
        "suite": run.suite,
        "name": run.name,
        "title": title(run.name, run.labels),
        "identity": json.dumps(identity(run)),
    }


def run_rows(run: Run) -> dict[sa.Table, list[Row]]:
    """All rows of a run but its series'."""
    document = json.dumps(run_to_json(run), separators=(",", ":"), allow_nan=False).encode()
    steps = steps_to_bytes(run.steps)
    return {
        schema.runs: [_figures(run)],
        schema.metrics: [
            {"run": run.id, "name": name, "value": value}
            for name, value in run.summary.metrics.items()
            if name not in schema.METRIC_COLUMNS and value is not None and len(name) <= _LONGEST_NAME
        ],
        schema.documents: [{"run": run.id, "data": gzip.compress(document, compresslevel=6, mtime=0)}],
        schema.steps: [
            {"run": run.id, "part": part, "data": steps[start : start + _PART_BYTES]}
            for part, start in enumerate(range(0, len(steps), _PART_BYTES))
        ],
    }


def info_from_document(data: bytes) -> RunInfo:
    text = zlib.decompress(data, 16 + zlib.MAX_WBITS)  # gzip, with its header read in C
    return run_from_json(json.loads(text))


def _figures(run: Run) -> Row:
    summary = run.summary
    return {
        **columns_of(run),
        "series": series_key(run),
        "settled": summary.step_time and summary.step_time.count,
        "outliers": len(summary.outliers),
        **{column: summary.value_of(name) for name, column in schema.METRIC_COLUMNS.items()},
    }
