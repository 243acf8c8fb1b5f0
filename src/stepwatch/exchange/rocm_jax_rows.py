"""Runs as rows of the ROCm JAX MySQL tables, and those rows as results."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any, NamedTuple

import numpy as np

from stepwatch.errors import UserError
from stepwatch.exchange import summary_json
from stepwatch.exchange.results import ForeignResult, ParsedResults, architecture, known, read_rows, texts
from stepwatch.model.run import Context, Declared, Note, Run
from stepwatch.model.steps import Steps
from stepwatch.readers.documents.tables import Columns, Row, Table

MODEL_RUNS, PERF_RUNS, PERF_STEPS = "ci_model_runs", "perf_runs", "perf_metrics_step"
STEP_COLUMNS = tuple(f"step{n}" for n in range(20))
MODEL_RUN_COLUMNS: Columns = {"model_name": [], "start_time": [], "step0": [], "median_step_time": []}

FLAGS = {
    PERF_RUNS: {
        "github_run_id": "github_run_id",
        "run_tag": "tag",
        "model_name": "model_name",
        "te_commit": "te_commit",
        "jax_version": "jax_version",
        "rocm_version": "rocm_version",
        "python_version": "python_version",
        "runner_label": "architecture",
        "github_ref": "github_ref",
        "trig_event": "trig_event",
        "actor_name": "actor_name",
    },
    MODEL_RUNS: {
        key: key for key in ("github_run_id", "jax_version", "rocm_version", "gfx_version", "python_version")
    },
}
"""The flags of the workflows' two uploaders, with the column that each fills."""

VERSIONS = {"jax": "jax_version", "rocm": "rocm_version", "python": "python_version"}
_CUT = Note("first-steps-only", "The table keeps only the first 20 steps, so the figures are of those.")


class Upload(NamedTuple):
    """A row of `ci_model_runs`, or one of `perf_runs` with its rows of `perf_metrics_step`."""

    table: str
    row: dict[str, Any]
    steps: Sequence[dict[str, Any]] = ()


def flags_from_context(context: Context) -> dict[str, Any]:
    run_id = int(context.run_id) if context.run_id and context.run_id.isdecimal() else None
    return known(
        github_run_id=run_id, github_ref=context.ref, trig_event=context.event, actor_name=context.actor
    )


def flags_from_run(run: Run, table: str) -> dict[str, Any]:
    """What a run knows of the flags, spelled as the table's dashboards expect it."""
    versions = {flag: run.suspects.get(key) or run.labels.get(key, "") for key, flag in VERSIONS.items()}
    versions["python_version"] = ".".join(versions["python_version"].split(".")[:2])
    for flag in ("rocm_version", "python_version") if table == PERF_RUNS else ():
        versions[flag] = versions[flag].replace(".", "")
    accelerator = str(run.facts.get("accelerator") or "")
    return flags_from_context(run.context) | known(
        **versions,
        model_name=run.name,
        run_tag=run.suite,
        te_commit=run.suspects.get("source.transformer_engine")
        or run.suspects.get("source.TransformerEngine"),
        runner_label=re.sub(r"^(MI\d+)X$", r"\1", accelerator),
        gfx_version=architecture(run),
    )


def perf_run(flags: Mapping[str, Any], steps: Sequence[dict[str, Any]]) -> Upload:
    return Upload(PERF_RUNS, {column: flags.get(flag) for flag, column in FLAGS[PERF_RUNS].items()}, steps)


def model_run(
    flags: Mapping[str, Any], name: str, time: datetime, times: Sequence[float], figures: Mapping[str, Any]
) -> Upload:
    row = {
        **{column: flags.get(flag) for flag, column in FLAGS[MODEL_RUNS].items()},
        "model_name": name,
        "start_time": time.replace(microsecond=0, tzinfo=None),
        **dict.fromkeys(STEP_COLUMNS),
        **dict(zip(STEP_COLUMNS, times, strict=False)),
        **{key: figures[key] for key in summary_json.STATISTICS},
        "steps_counted": figures["steps_counted"] and int(figures["steps_counted"]),
    }
    return Upload(MODEL_RUNS, row)


def step_rows(run: Run) -> list[dict[str, Any]]:
    """A run's steps. Dashboards take speed from `ts`, so where the log has no clock it adds up step times."""
    steps = run.steps
    clock = steps.column("time")
    if not np.isfinite(clock).all():
        clock = run.time.timestamp() + np.nancumsum(steps.seconds * steps.weight)
    columns = {
        "seconds": steps.seconds.tolist(),
        **{key: values.tolist() for key, values in steps.columns.items()},
    }
    rows = []
    for index, step in enumerate(steps.number.tolist()):
        logged = {key: values[index] for key, values in columns.items() if math.isfinite(values[index])}
        rates = (value for key, value in logged.items() if key.endswith("learning_rate") or key == "lr")
        rows.append(
            {
                "ts": datetime.fromtimestamp(round(clock[index], 3), timezone.utc).replace(tzinfo=None),
                "step": step,
                "loss_text": logged.get("loss_text"),
                "loss_token": logged.get("loss_token"),
                "total_loss": logged.get("loss"),
                "accuracy_top_1": logged.get("accuracy_top_1", 0.0),
                "learning_rate": next(rates, 0.0),
                "raw_json": json.dumps(logged),
            }
        )
    return rows


def read_model_runs(table: Table) -> ParsedResults:
    """A result for each row of `ci_model_runs`."""
    return read_rows(table, _model_run)


def read_perf_runs(runs: Table, key: str, steps: Table) -> ParsedResults:
    """A result for each row of `perf_runs`, whose key column is `key`."""
    groups: dict[str, list[Row]] = {}
    for row in steps.rows:
        groups.setdefault(steps.text(row, "run_id"), []).append(row)
    reading = read_rows(runs, lambda _, row: _perf_run(runs, row, steps, groups.pop(runs.text(row, key), [])))
    for run_id, rows in groups.items():
        reading.problems.append(f"{steps.place(rows[0])}: run_id {run_id!r} is not in {PERF_RUNS}.")
    return reading


def _declared(table: Table, row: Row, time: datetime, hardware: str) -> Declared:
    context = texts(
        table, row, run_id="github_run_id", ref="github_ref", event="trig_event", actor="actor_name"
    )
    pull_request = context.get("event", "").startswith("pull_request")
    return Declared(
        name=table.required(row, "model_name"),
        time=time,
        facts=texts(table, row, accelerator=hardware),
        suspects=texts(table, row, **VERSIONS),
        context=Context(
            **context, branch=context.get("ref"), base_branch="unknown" if pull_request else None
        ),
    )


def _model_run(table: Table, row: Row) -> ForeignResult:
    time = table.time(row, "start_time")
    if time is None:
        raise table.error(row, "start_time", "is not a date")
    cells = [table.number(row, column) for column in STEP_COLUMNS]
    times = [seconds for seconds in cells if seconds is not None]
    if cells[: len(times)] != times or any(seconds < 0 for seconds in times):
        raise UserError(f"{table.place(row)}: step0 to step19 have a gap or a negative time.")
    figures = {key: table.number(row, key) for key in (*summary_json.STATISTICS, "steps_counted")}
    declared = _declared(table, row, time, "gfx_version")
    return ForeignResult(
        content=(declared.context.run_id, declared.suspects, declared.facts, time, times or figures),
        place=table.place(row),
        declared=declared,
        measured=Steps.of(range(len(times)), times)
        if times
        else summary_json.figures_only(table.place(row), figures, "rocm-jax-db"),
        trainer="maxtext",
        warnings=(_CUT,) if times and (figures["steps_counted"] or 0) > len(STEP_COLUMNS) else (),
    )


def _perf_run(runs: Table, row: Row, table: Table, rows: Sequence[Row]) -> ForeignResult:
    if not rows:
        raise UserError(f"{runs.place(row)}: it has no rows in {PERF_STEPS}, so neither a date nor a step.")
    steps = _timed_steps(table, rows)
    clock = steps.column("time")
    declared = _declared(runs, row, datetime.fromtimestamp(clock[0], timezone.utc), "architecture")
    suspects = {
        **{key: _dotted(key, version) for key, version in declared.suspects.items()},
        **texts(runs, row, **{"source.transformer_engine": "te_commit", "tag": "tag"}),
    }
    return ForeignResult(
        content=(declared.context.run_id, suspects, declared.facts, steps.number.tolist(), clock.tolist()),
        place=runs.place(row),
        # The workflow trains with each JAX version every night: it is a label of the matrix.
        declared=replace(declared, suspects=suspects, labels=texts(runs, row, jax="jax_version")),
        measured=steps,
        trainer="rocm-llama",
    )


def _timed_steps(table: Table, rows: Sequence[Row]) -> Steps:
    """Each row's time is that since the row before. The first has none."""
    by_step: dict[int, tuple[datetime, Row]] = {}
    for row in rows:
        step, moment = table.integer(row, "step"), table.time(row, "ts")
        if step is None or moment is None:
            raise UserError(f"{table.place(row)}: it has no step or no ts, so its run is left out.")
        by_step.setdefault(step, (moment, row))
    numbers = np.array(sorted(by_step))
    moments, kept = zip(*(by_step[step] for step in numbers), strict=True)
    last = moments[-1]  # the uploader gave December's lines the year of an upload in January
    clock = np.array(
        [(m.replace(year=m.year - 1) if (m - last).days > 300 else m).timestamp() for m in moments]
    )
    if (np.diff(clock) < 0).any():
        raise UserError(f"{table.place(rows[0])}: the ts of this run go backwards, so it has no step times.")
    weight = np.diff(numbers, prepend=numbers[0] - 1)
    columns = {"loss": "total_loss"} | {key: key for key in ("loss_text", "loss_token", "learning_rate")}
    logged = {
        name: np.array([table.number(row, key) for row in kept], float) for name, key in columns.items()
    }
    return Steps(
        numbers,
        np.round(np.diff(clock, prepend=np.nan), 6) / weight,
        weight,
        np.zeros_like(numbers),
        {"time": clock} | {name: values for name, values in logged.items() if not np.isnan(values).all()},
    )


def _dotted(package: str, version: str) -> str:
    """`perf_runs` spells ROCm 7.2.0 as 720, and Python 3.12 as 312."""
    if not version.isdecimal() or len(version) < 2:
        return version
    if package == "python":
        return f"{version[0]}.{version[1:]}"
    return ".".join(version) if len(version) == 3 else version
