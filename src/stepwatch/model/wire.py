"""Runs and steps as they are printed and kept. Run directories and the store hold the same two documents."""

import gzip
import io
import json
import math
from dataclasses import asdict
from datetime import datetime
from typing import Any

import numpy as np

from stepwatch.model.run import Context, Diagnosis, Note, Outlier, RunInfo, StepTime, Summary
from stepwatch.model.steps import Floats, Steps

JSON_FORMAT = 1
"""The version of what `--json` prints. Keys may be added within a version, never changed."""
MAX_RATIO, FREE_BYTES = 500, 256 << 20
"""Past its first 256 MiB, a file may unpack to 500 times its size. Logs reach about 100."""
_GZIP_RATIO = 1032
"""The most that its format allows: 258 bytes for two bits."""


def run_to_json(run: RunInfo) -> dict[str, Any]:
    """A run as `--json` prints it."""
    summary = run.summary
    return {
        "id": run.id,
        "name": run.name,
        "suite": run.suite,
        "time": run.time.isoformat(),
        "trainer": run.trainer,
        "outcome": run.outcome,
        "labels": dict(run.labels),
        "rule": summary.rule,
        "steps": {
            "count": summary.count,
            "first": summary.first,
            "last": summary.last,
            "warmup": list(summary.warmup),
            "profiled": list(summary.profiled),
            "outliers": [outlier.step for outlier in summary.outliers],
        },
        "outliers": [asdict(outlier) for outlier in summary.outliers],
        "step_time": summary.step_time and asdict(summary.step_time),
        "metrics": dict(summary.metrics),
        "facts": dict(run.facts),
        "diagnosis": run.diagnosis and asdict(run.diagnosis),
        "warnings": [asdict(note) for note in run.warnings],
        "context": asdict(run.context),
        "trial": run.trial,
        "command": run.command,
        "sources": list(run.sources),
        "suspects": dict(run.suspects),
    }


def run_from_json(data: dict[str, Any]) -> RunInfo:
    """The inverse of `run_to_json`. A damaged document raises KeyError, TypeError or ValueError."""
    steps = data["steps"]
    summary = Summary(
        rule=data["rule"],
        count=steps["count"],
        first=steps["first"],
        last=steps["last"],
        warmup=tuple(steps["warmup"]),
        profiled=tuple(steps["profiled"]),
        outliers=tuple(Outlier(**outlier) for outlier in data["outliers"]),
        step_time=data["step_time"] and StepTime(**data["step_time"]),
        metrics=data["metrics"],
    )
    plain = ("id", "name", "suite", "trainer", "outcome", "labels", "facts", "suspects", "trial", "command")
    return RunInfo(
        **{key: data[key] for key in plain},
        time=datetime.fromisoformat(data["time"]),
        summary=summary,
        diagnosis=data["diagnosis"] and Diagnosis(**data["diagnosis"]),
        warnings=tuple(Note(**note) for note in data["warnings"]),
        context=Context(**data["context"]),
        sources=tuple(data["sources"]),
    )


def steps_to_json(steps: Steps) -> dict[str, Any]:
    """Steps by column. What was not logged is null, and infinity is the text `inf`."""
    return {
        "number": steps.number.tolist(),
        "seconds": _strict(steps.seconds),
        "weight": steps.weight.tolist(),
        "attempt": steps.attempt.tolist(),
        "columns": {name: _strict(values) for name, values in steps.columns.items()},
        "events": sorted(steps.events.items()),
        "unsettled": steps.unsettled,
    }


def steps_to_bytes(steps: Steps) -> bytes:
    """Gzipped `steps_to_json`. The same steps always give the same bytes."""
    text = json.dumps(steps_to_json(steps), separators=(",", ":"), allow_nan=False)
    return gzip.compress(text.encode(), compresslevel=3, mtime=0)


def steps_from_bytes(packed: bytes) -> Steps:
    """The inverse of `steps_to_bytes`."""
    most = FREE_BYTES + MAX_RATIO * len(packed)
    if _GZIP_RATIO * len(packed) >= most:  # others cannot reach it, and are unpacked only once
        with gzip.open(io.BytesIO(packed)) as file:
            if file.seek(most) == most:
                raise ValueError(f"the steps unpack to over {MAX_RATIO} times their size")
    data = json.loads(gzip.decompress(packed))
    steps = Steps(
        np.array(data["number"], np.int64),
        np.array(data["seconds"], np.float64),
        np.array(data["weight"], np.int64),
        np.array(data["attempt"], np.int64),
        {name: np.array(values, np.float64) for name, values in data["columns"].items()},
        dict(data["events"]),
        data["unsettled"],
    )
    columns = (steps.number, steps.seconds, steps.weight, steps.attempt, *steps.columns.values())
    if any(column.shape != (len(steps),) for column in columns):
        raise ValueError("the steps' columns differ in length")
    return steps


def _strict(values: Floats) -> list[float | str | None]:
    return [x if math.isfinite(x) else None if math.isnan(x) else str(x) for x in values.tolist()]
