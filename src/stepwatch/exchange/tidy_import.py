"""Reads tidy CSV of runs or of steps. A plain table of date, name and value is the least table of runs."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast, get_args

import numpy as np

from stepwatch.errors import UserError
from stepwatch.exchange.results import (
    ForeignResult,
    ParsedResults,
    StreamedResults,
    with_own_metrics,
)
from stepwatch.exchange.summary_json import STATISTICS
from stepwatch.exchange.tidy_csv import ABOUT, LABEL, LOGGED, OF_RUNS, OF_STEPS
from stepwatch.exchange.tidy_rows import Describer, content_of, figures_of, outcome_of, prefixed
from stepwatch.model.metrics import (
    METRICS,
    STEP_TIME,
    DeclaredMetric,
    Metric,
    metric_named,
    metrics_with,
    summary_metrics,
)
from stepwatch.model.run import Control, Note, StepTime, Summary
from stepwatch.model.steps import Event, Steps
from stepwatch.readers.documents.tables import LARGEST, Columns, Row, Table, heading

RUN_COLUMNS: Columns = {
    "date": ["timestamp", "datetime", "time", "day", "night"],
    "name": ["series", "benchmark", "case", "model", "model_name"],
    "value": ["median_step_time", "step_time", "seconds", "step_time_s", "step_time_seconds", "median"],
}
STEP_COLUMNS: Columns = {"id": [], "date": [], "name": [], "step": [], "seconds": []}

_ANY_METRIC = "any_metric"
PLAIN_RULE = "csv"
"""The rule of a figure whose table names none."""
_WORK = ("tokens", "flops", "device_tokens", "device_flops")
_KNOWN_TO_ANALYSIS = ("loss", "time", "memory_bytes", *_WORK)
_KINDS_OF_SUSPECT = ("setting", "env", "xla", "source")
_SECONDS = {"": 1, "s": 1, "sec": 1, "seconds": 1, "ms": 1000, "milliseconds": 1000}


def columns_without_value(own: Sequence[DeclaredMetric]) -> Columns:
    """Of a table of runs that heads its figures by their metrics."""
    headings = [
        metric.name for metric in summary_metrics(metrics_with(own)) if metric.tells_speed or metric.watch
    ]
    headings += [metric.column for metric in own if metric.column]
    return {"date": RUN_COLUMNS["date"], "name": RUN_COLUMNS["name"], _ANY_METRIC: headings}


def read_runs(table: Table, metric: str | None = None, own: Sequence[DeclaredMetric] = ()) -> ParsedResults:
    """A result a row. Its value is a step time in seconds, unless a metric is named."""
    metrics = metrics_with(own, [metric_named(metric)] if metric else ())
    by_heading = {heading(each.name): each for each in summary_metrics(metrics)}
    by_heading |= {heading(each.column): metrics[each.name] for each in own if each.column}
    given = metrics[STEP_TIME] if metric in (None, STEP_TIME) else by_heading.get(metric_named(str(metric)))
    if given is None:
        raise UserError(f"--metric {metric}: {_unknown_metric(by_heading)}")
    reader = _RunReader(table, by_heading, given, metric is not None, own)
    if table.has("metric") and len({heading(table.text(row, "metric")) for row in table.rows}) > 1:
        return _read_long_form(reader)
    return StreamedResults(notes=table.notes, table=table, read=reader.result)


def read_steps(table: Table) -> ParsedResults:
    """A result for each id. One bad row leaves its whole run out."""
    reading, logged, describer = ParsedResults(notes=table.notes), _logged(table), Describer(table)
    groups: dict[str, list[Row]] = {}
    for row in table.rows:
        with reading.reporting():
            groups.setdefault(table.required(row, "id"), []).append(row)
    for rows in groups.values():
        with reading.reporting():
            result = describer.result(rows[0], _steps(table, rows, logged), {})
            rule, _, fixed = table.text(rows[0], "rule").partition("/")
            warmup = int(fixed) if rule == "fixed" and fixed.isdecimal() else None
            reading.results.append(replace(result, declared=replace(result.declared, warmup=warmup)))
    return reading


class _RunReader:
    """Knows which columns of a table of runs are metrics. Any other that it does not know is a suspect."""

    def __init__(
        self,
        table: Table,
        metrics: Mapping[str, Metric],
        of_value: Metric,
        named: bool,
        own: Sequence[DeclaredMetric],
    ) -> None:
        self.table, self.metrics, self.of_value, self.named, self.own = table, metrics, of_value, named, own
        self.metric_columns = {column: metric for column, metric in metrics.items() if table.has(column)}
        known = (
            *ABOUT,
            *OF_RUNS,
            *metrics,
            *prefixed(table, LABEL).values(),
            "value",
            "metric",
            "unit",
            "status",
        )
        used = {table.header.columns.get(key) for key in known}
        cells = table.header.row.cells
        self.suspects = {
            _suspect_key(cells[index]): column
            for column, index in table.header.columns.items()
            if index not in used
        }
        self.statistics = {key: name for key, name in STATISTICS.items() if table.has(key)}
        self.describer = Describer(table)

    def result(self, row: Row) -> ForeignResult:
        table, metric = self.table, self._metric_of_value(row)
        is_own = bool(self.own) and any(metric.name == each.name for each in self.own)
        value = table.number(row, "value") if is_own else table.positive(row, "value")
        figures = ((each.name, table.number(row, column)) for column, each in self.metric_columns.items())
        metrics = {name: figure for name, figure in figures if figure is not None}
        rule = table.text(row, "rule")
        if value is None and not metrics and not rule and outcome_of(table, row) == "ok":
            raise table.error(row, "value" if table.has("value") else _ANY_METRIC, "is no figure")
        times: dict[str, Any] = dict.fromkeys(STATISTICS.values())
        for key, name in self.statistics.items():
            times[name] = table.number(row, key)
        if value is not None and metric.name == STEP_TIME:
            times["median"] = value / self._units_a_second(row)
        elif value is not None:
            metrics[metric.name] = value
        summary = Summary(
            rule=rule or PLAIN_RULE,
            count=table.integer(row, "steps") or 0,
            step_time=StepTime(table.integer(row, "steps_counted"), **times) if times["median"] else None,
            metrics=metrics,
        )
        suspects = {
            key: text for key, column in self.suspects.items() if (text := table.optional(row, column))
        }
        result = self.describer.result(row, summary, suspects)
        return with_own_metrics(result, self.own) if self.own else result

    def _metric_of_value(self, row: Row) -> Metric:
        """The row's own metric. The user's names the one metric of a table that spells it some other way."""
        table = self.table
        if not table.has("metric"):
            return self.of_value
        name = heading(table.text(row, "metric"))
        if name == STEP_TIME:
            return METRICS[STEP_TIME]
        if name in self.metrics:
            return self.metrics[name]
        if name and not (self.named and name == heading(table.text(next(iter(table.rows)), "metric"))):
            raise table.error(
                row, "metric", f"{_unknown_metric(self.metrics)} Or name the file's one metric with --metric"
            )
        return self.of_value

    def _units_a_second(self, row: Row) -> int:
        unit = self.table.text(row, "unit").lower()
        if unit not in _SECONDS:
            raise self.table.error(
                row, "unit", "is not s or ms. If the value is no step time, say so with --metric"
            )
        return _SECONDS[unit]


def _suspect_key(cell: str) -> str:
    """`setting.remat` and `env.XLA_FLAGS` are spelled as a launched run spells them."""
    kind, dot, name = cell.strip().partition(".")
    return f"{kind.lower()}.{name}" if dot and name and kind.lower() in _KINDS_OF_SUSPECT else heading(cell)


def _unknown_metric(known: Iterable[str]) -> str:
    return f"is none of step_time, {', '.join(known)}. Declare a metric of your own under `metrics` in suite.yaml."


def _read_long_form(reader: _RunReader) -> ParsedResults:
    """A row for each metric: rows that are alike in all else are one run. A metric that comes again begins another."""
    table = reader.table
    reading, turns = ParsedResults(notes=table.notes), Counter[object]()
    runs: dict[object, ForeignResult] = {}
    for row in table.rows:
        with reading.reporting():
            result = reader.result(row)
            about = (repr(replace(result.declared, control=Control())), result.outcome, result.id)
            figure = (about, heading(table.text(row, "metric")))
            turns[figure] += 1
            key = (about, turns[figure])
            runs[key] = with_own_metrics(_as_one(runs[key], result), reader.own) if key in runs else result
    reading.results += runs.values()
    return reading


def _as_one(a: ForeignResult, b: ForeignResult) -> ForeignResult:
    first, second = cast(Summary, a.measured), cast(Summary, b.measured)
    summary = replace(
        first, step_time=first.step_time or second.step_time, metrics={**first.metrics, **second.metrics}
    )
    return replace(a, content=content_of(a.declared, figures_of(summary)), measured=summary)


def _logged(table: Table) -> dict[str, str]:
    """The columns of numbers that were logged for each step, by their name in the run."""
    own = {"", *ABOUT, *OF_STEPS, *prefixed(table, LABEL).values()}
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
            logged[column if column in _KNOWN_TO_ANALYSIS else cell.removeprefix(LOGGED)] = column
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
    if ((seconds > 0) & (seconds < 1 / LARGEST)).any():
        raise UserError(f"{table.place(rows[0])}: this run has a step time too small to be a measurement.")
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
