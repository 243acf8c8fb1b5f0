"""Writes tidy CSV of runs or of steps."""

import fnmatch
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from stepwatch.errors import UserError, did_you_mean
from stepwatch.exchange.cells import csv_text
from stepwatch.exchange.summary_json import STATISTICS
from stepwatch.model.metrics import METRICS, summary_metrics
from stepwatch.model.run import Run, RunInfo, Summary
from stepwatch.model.series import HARDWARE, WORKLOAD, series_key, title
from stepwatch.readers.documents.tables import heading

R = TypeVar("R", bound=RunInfo)

CONTEXT = ("branch", "base_branch", "commit")
FACTS = (*WORKLOAD, *HARDWARE, "architecture")
ABOUT = (
    "id",
    "date",
    "suite",
    "name",
    "trainer",
    "outcome",
    "rule",
    "trial",
    *CONTEXT,
    *FACTS,
)
OF_RUNS = ("steps", "steps_counted", *STATISTICS)
OF_STEPS = ("unsettled", "attempt", "step", "weight", "seconds", "role", "event")
LABEL, LOGGED = "label.", "logged."


@dataclass(frozen=True)
class Choice:
    """Which columns to write, by names that may hold `*` and `?`. With none, the usual ones."""

    patterns: Sequence[str] = ()
    set_aside: Collection[str] = ()
    """The ids of the runs that are not `valid`."""

    def further(self, run: RunInfo) -> dict[str, object]:
        """What is chosen of all that has no usual column. What a run showed outranks its label."""
        if not self.patterns:
            return {}
        values = {
            **run.labels,
            **run.facts,
            **run.suspects,
            **{name: run.summary.value_of(name) for name in (*METRICS, *run.summary.metrics)},
            "title": title(run.name, run.labels),
            "series": series_key(run),
            "ci_run": run.context.run_id,
            "valid": int(run.id not in self.set_aside),
        }
        return {name: values[name] for name in self.among(values)}

    def among(self, names: Collection[str]) -> list[str]:
        """In the order of the patterns."""
        return list(dict.fromkeys(name for pattern in self.patterns for name in _fitting(pattern, names)))


def runs_csv(runs: Sequence[RunInfo], choice: Choice) -> str:
    """One row a run."""
    labels = sorted({key for run in runs for key in run.labels})
    built_in = [metric.name for metric in summary_metrics()]
    metrics = [
        *built_in,
        *sorted({name for run in runs for name in run.summary.metrics}.difference(built_in)),
    ]
    header = [*ABOUT, *(LABEL + key for key in labels), *OF_RUNS, *metrics]
    return _table(header, runs, lambda run: [[*_about(run, labels), *_figures(run.summary, metrics)]], choice)


def steps_csv(runs: Sequence[Run], choice: Choice) -> str:
    """One row a step, with all that was logged for it."""
    labels = sorted({key for run in runs for key in run.labels})
    logged = sorted({key for run in runs for key in run.steps.columns})
    taken = [heading(key) for key in (*ABOUT, *OF_STEPS)]
    plain = [key for key in logged if heading(key) not in taken and not key.startswith((LABEL, LOGGED))]
    header = [*ABOUT, *(LABEL + key for key in labels), *OF_STEPS]
    header += [key if key in plain else LOGGED + key for key in logged]
    return _table(header, runs, lambda run: _step_rows(run, labels, logged), choice)


def _table(
    header: list[str], runs: Sequence[R], rows_of: Callable[[R], Iterable[list[object]]], choice: Choice
) -> str:
    if not choice.patterns:
        return csv_text([header]) + "".join(csv_text(rows_of(run)) for run in runs)
    further = [choice.further(run) for run in runs]
    known = [*header, *sorted({name for values in further for name in values}.difference(header))]
    for pattern in choice.patterns:
        if not _fitting(pattern, known):
            hint = did_you_mean(pattern, [*header, *replace(choice, patterns=["*"]).further(runs[-1])])
            advice = hint or " `stepwatch show latest --all` lists those of a run."
            raise UserError(f"--columns {pattern}: no selected run has such a value.{advice}")
    names, lines = choice.among(known), []
    for run, values in zip(runs, further, strict=True):
        cells = (values | dict(zip(header, row, strict=True)) for row in rows_of(run))
        lines.append(csv_text([row.get(name) for name in names] for row in cells))
    return csv_text([names]) + "".join(lines)


def _fitting(pattern: str, names: Collection[str]) -> list[str]:
    if pattern in names:
        return [pattern]
    return fnmatch.filter(names, pattern) if set(pattern) & set("*?") else []


def _about(run: RunInfo, labels: Sequence[str]) -> list[object]:
    return [
        *(run.id, run.time.isoformat(timespec="microseconds"), run.suite, run.name, run.trainer, run.outcome),
        *(run.summary.rule, run.trial, *(getattr(run.context, key) for key in CONTEXT)),
        *map(run.facts.get, FACTS),
        *map(run.labels.get, labels),
    ]


def _figures(summary: Summary, metrics: Sequence[str]) -> list[object]:
    times = (getattr(summary.step_time, name, None) for name in ("count", *STATISTICS.values()))
    return [summary.count, *times, *map(summary.metrics.get, metrics)]


def _step_rows(run: Run, labels: Sequence[str], logged: Sequence[str]) -> Iterator[list[object]]:
    steps, summary = run.steps, run.summary
    about = [*_about(run, labels), steps.unsettled]
    roles = {outlier.step: "outlier" for outlier in summary.outliers}
    roles |= dict.fromkeys(summary.profiled, "profiled") | dict.fromkeys(summary.warmup, "warmup")
    columns = (steps.attempt, steps.number, steps.weight, steps.seconds, *map(steps.column, logged))
    for row, cells in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        yield [*about, *cells[:4], roles.get(cells[1], "settled"), steps.events.get(row), *cells[4:]]
