"""Tidy CSV of runs or of steps. A plain table of date, name and value is the least table of runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np

from stepwatch.errors import UserError
from stepwatch.exchange.cells import csv_text
from stepwatch.exchange.results import ForeignResult, ParsedResults, known, read_rows, texts
from stepwatch.exchange.summary_json import STATISTICS
from stepwatch.model.metrics import METRICS
from stepwatch.model.run import Context, Declared, Note, Outcome, Run, RunInfo, StepTime, Summary
from stepwatch.model.series import HARDWARE, WORKLOAD
from stepwatch.model.steps import Event, Steps
from stepwatch.readers.documents.tables import LARGEST, Columns, Row, Table, heading

RUN_COLUMNS: Columns = {
    "date": ["timestamp", "datetime", "time", "day", "night"],
    "name": ["series", "benchmark", "case", "model", "model_name"],
    "value": ["median_step_time", "step_time", "seconds", "step_time_s", "step_time_seconds", "median"],
}
STEP_COLUMNS: Columns = {"id": [], "date": [], "name": [], "step": [], "seconds": []}

_CONTEXT = ("branch", "base_branch", "commit")
_FACTS = (*WORKLOAD, *HARDWARE, "architecture")
_COUNTS = ("global_batch_size", "sequence_length", "devices")
_ABOUT = (
    "id",
    "date",
    "suite",
    "name",
    "trainer",
    "outcome",
    "rule",
    "trial",
    *_CONTEXT,
    *_FACTS,
)
_OF_RUNS = ("steps", "steps_counted", *STATISTICS, *METRICS)
_OF_STEPS = ("unsettled", "attempt", "step", "weight", "seconds", "role", "event")
_LABEL, _LOGGED = "label.", "logged."
_WORK = ("tokens", "flops", "device_tokens", "device_flops")
_KNOWN_TO_ANALYSIS = ("loss", "time", "memory_bytes", *_WORK)
_OUTCOMES = {
    **dict.fromkeys(("", "success", "succeeded", "pass", "passed"), "ok"),
    **dict.fromkeys(("failure", "fail", "error"), "failed"),
}
_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "ms": 1000, "milliseconds": 1000}


def runs_csv(runs: Sequence[RunInfo]) -> str:
    """One row a run."""
    labels = sorted({key for run in runs for key in run.labels})
    rows = ([*_about(run, labels), *_figures(run.summary)] for run in runs)
    return csv_text([[*_ABOUT, *(_LABEL + key for key in labels), *_OF_RUNS], *rows])


def steps_csv(runs: Sequence[Run]) -> str:
    """One row a step, with all that was logged for it."""
    labels = sorted({key for run in runs for key in run.labels})
    logged = sorted({key for run in runs for key in run.steps.columns})
    taken = [heading(key) for key in (*_ABOUT, *_OF_STEPS)]
    plain = [key for key in logged if heading(key) not in taken and not key.startswith((_LABEL, _LOGGED))]
    header = [*_ABOUT, *(_LABEL + key for key in labels), *_OF_STEPS]
    header += [key if key in plain else _LOGGED + key for key in logged]
    return csv_text([header]) + "".join(csv_text(_step_rows(run, labels, logged)) for run in runs)


def read_runs(table: Table, metric: str | None = None) -> ParsedResults:
    """A result a row. Its value is a step time in seconds, unless a metric is named."""
    return read_rows(table, lambda table, row: _run(table, row, metric))


def read_steps(table: Table) -> ParsedResults:
    """A result for each id. One bad row leaves its whole run out."""
    reading, logged = ParsedResults(notes=table.notes), _logged(table)
    groups: dict[str, list[Row]] = {}
    for row in table.rows:
        with reading.reporting():
            groups.setdefault(table.required(row, "id"), []).append(row)
    for rows in groups.values():
        with reading.reporting():
            result = _result(table, rows[0], _steps(table, rows, logged), {})
            rule, _, fixed = table.text(rows[0], "rule").partition("/")
            warmup = int(fixed) if rule == "fixed" and fixed.isdecimal() else None
            reading.results.append(replace(result, declared=replace(result.declared, warmup=warmup)))
    return reading


def _about(run: RunInfo, labels: Sequence[str]) -> list[object]:
    return [
        *(run.id, run.time.isoformat(timespec="microseconds"), run.suite, run.name, run.trainer, run.outcome),
        *(run.summary.rule, run.trial, *(getattr(run.context, key) for key in _CONTEXT)),
        *map(run.facts.get, _FACTS),
        *map(run.labels.get, labels),
    ]


def _figures(summary: Summary) -> list[object]:
    times = (getattr(summary.step_time, name, None) for name in ("count", *STATISTICS.values()))
    return [summary.count, *times, *map(summary.metrics.get, METRICS)]


def _step_rows(run: Run, labels: Sequence[str], logged: Sequence[str]) -> Iterator[list[object]]:
    steps, summary = run.steps, run.summary
    about = [*_about(run, labels), steps.unsettled]
    roles = {outlier.step: "outlier" for outlier in summary.outliers}
    roles |= dict.fromkeys(summary.profiled, "profiled") | dict.fromkeys(summary.warmup, "warmup")
    columns = (steps.attempt, steps.number, steps.weight, steps.seconds, *map(steps.column, logged))
    for row, cells in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        yield [*about, *cells[:4], roles.get(cells[1], "settled"), steps.events.get(row), *cells[4:]]


def _run(table: Table, row: Row, metric: str | None) -> ForeignResult:
    value = table.positive(row, "value")
    metrics = {key: figure for key in METRICS if (figure := table.number(row, key)) is not None}
    excused = table.text(row, "rule") or _outcome(table, row) != "ok"
    if value is None and not metrics and not excused:
        raise table.error(row, "value", "is no figure")
    metric = _metric(table, row, metric)
    times: dict[str, Any] = {name: table.number(row, key) for key, name in STATISTICS.items()}
    if metric != "step_time":
        metrics |= {} if value is None else {metric: value}
    elif value is not None:
        if (unit := table.text(row, "unit").lower()) not in _SECONDS:
            raise table.error(
                row, "unit", "is not s or ms. If the value is no step time, say so with --metric"
            )
        times["median"] = value / _SECONDS[unit]
    summary = Summary(
        rule=table.text(row, "rule") or "csv",
        count=table.integer(row, "steps") or 0,
        step_time=StepTime(table.integer(row, "steps_counted"), **times) if times["median"] else None,
        metrics=metrics,
    )
    used = {
        table.header.columns.get(key) for key in (*_ABOUT, *_OF_RUNS, "value", "metric", "unit", "status")
    }
    others = {key: key for key, index in table.header.columns.items() if index not in used}
    suspects = texts(
        table, row, **{key: key for key in others if key not in _prefixed(table, _LABEL).values()}
    )
    return _result(table, row, summary, suspects)


def _metric(table: Table, row: Row, given: str | None) -> str:
    """The row's own metric. The user's names the one metric of a table that spells it some other way."""
    metric = heading(table.text(row, "metric"))
    if metric == "step_time" or metric in METRICS:
        return metric
    if metric and not (given and metric == heading(table.text(table.rows[0], "metric"))):
        advice = "Keep one metric a file, and name it with --metric"
        raise table.error(row, "metric", f"is none of step_time, {', '.join(METRICS)}. {advice}")
    return given or "step_time"


def _outcome(table: Table, row: Row) -> Outcome:
    column = "outcome" if table.has("outcome") else "status"
    word = table.text(row, column).lower()
    if (outcome := _OUTCOMES.get(word, word)) not in get_args(Outcome):
        raise table.error(row, column, f"is none of {', '.join(get_args(Outcome))}")
    return cast(Outcome, outcome)


def _result(table: Table, row: Row, measured: Steps | Summary, suspects: dict[str, str]) -> ForeignResult:
    time, name = table.time(row, "date"), table.required(row, "name")
    if time is None:
        raise table.error(row, "date", "is not a date")
    cells = texts(table, row, **{key: key for key in _ABOUT})
    named_by_model = table.header.columns.get("model") == table.header.columns["name"]
    facts = known(
        model=None if named_by_model else cells.get("model"),
        precision=cells.get("precision"),
        accelerator=cells.get("accelerator"),
        architecture=cells.get("architecture"),
        **{key: table.integer(row, key) for key in _COUNTS},
    )
    declared = Declared(
        name=name,
        time=time,
        suite=cells.get("suite"),
        labels={
            key: text for key, column in _prefixed(table, _LABEL).items() if (text := table.text(row, column))
        },
        facts=facts,
        suspects=suspects | texts(table, row, commit="commit"),
        context=Context(**{key: cells.get(key) for key in _CONTEXT}),
        trial=cells.get("trial"),
    )
    run_id = cells.get("id", "")
    figures = (measured.step_time, measured.metrics) if isinstance(measured, Summary) else run_id
    return ForeignResult(
        content=(time, facts, figures),
        place=table.place(row),
        declared=declared,
        measured=measured,
        trainer=cells.get("trainer"),
        outcome=_outcome(table, row),
        id=run_id
        if "rule" in cells and run_id.isascii() and run_id.isalnum() and len(run_id) <= 64
        else None,
    )


def _prefixed(table: Table, prefix: str) -> dict[str, str]:
    """The columns whose heading has a prefix, by the rest of it: as written, unless it was plainly retyped."""
    cells = [cell for cell in table.header.row.cells if heading(cell).startswith(f"{heading(prefix)}_")]
    return {
        (cell if cell.startswith(prefix) else heading(cell))[len(prefix) :]: heading(cell) for cell in cells
    }


def _logged(table: Table) -> dict[str, str]:
    """The columns of numbers that were logged for each step, by their name in the run."""
    own = {"", *_ABOUT, *_OF_STEPS, *_prefixed(table, _LABEL).values()}
    logged = {}
    for cell in table.header.row.cells:
        column = heading(cell)
        if column in own:
            continue
        if table.holds_words(column):
            table.notes.append(
                Note("column-left-out", f"{table.path}: {cell!r} holds no numbers, and is left out.")
            )
        else:
            logged[column if column in _KNOWN_TO_ANALYSIS else cell.removeprefix(_LOGGED)] = column
    return logged


def _steps(table: Table, rows: Sequence[Row], logged: dict[str, str]) -> Steps:
    def floats(column: str) -> Any:
        cells = (table.text(row, column).lower() for row in rows)
        values = (
            float(cell) if cell in ("inf", "-inf") else table.number(row, column)
            for row, cell in zip(rows, cells, strict=True)
        )
        return np.array([math.nan if value is None else value for value in values])

    def integers(column: str, least: int) -> Any:
        return np.array([max(table.integer(row, column) or 0, least) for row in rows], np.int64)

    for row in rows:
        table.required(row, "step")
    rows = sorted(rows, key=lambda row: (table.integer(row, "attempt") or 0, table.integer(row, "step") or 0))
    seconds = floats("seconds")
    if (seconds < 0).any() or (seconds > LARGEST).any():
        raise UserError(f"{table.place(rows[0])}: this run has a negative or infinite step time.")
    columns = {name: floats(column) for name, column in logged.items()}
    for name in (name for name in _WORK if name in columns and (abs(columns[name]) > LARGEST).any()):
        raise UserError(f"{table.place(rows[0])}: this run has {name} too large to be a measurement.")
    events = {index: table.text(row, "event").lower() for index, row in enumerate(rows)}
    unsettled = table.integer(rows[0], "unsettled")
    return Steps(
        integers("step", 0),
        seconds,
        integers("weight", 1),
        integers("attempt", 0),
        {name: values for name, values in columns.items() if not np.isnan(values).all()},
        {index: cast(Event, event) for index, event in events.items() if event in get_args(Event)},
        1 if unsettled is None else unsettled,
    )
