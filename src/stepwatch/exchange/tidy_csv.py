"""Writes tidy CSV of runs or of steps."""

from collections.abc import Iterator, Sequence

from stepwatch.exchange.cells import csv_text
from stepwatch.exchange.summary_json import STATISTICS
from stepwatch.model.metrics import (
    summary_metrics,
)
from stepwatch.model.run import Run, RunInfo, Summary
from stepwatch.model.series import HARDWARE, WORKLOAD
from stepwatch.readers.documents.tables import heading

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


def runs_csv(runs: Sequence[RunInfo]) -> str:
    """One row a run."""
    labels = sorted({key for run in runs for key in run.labels})
    built_in = [metric.name for metric in summary_metrics()]
    metrics = [
        *built_in,
        *sorted({name for run in runs for name in run.summary.metrics}.difference(built_in)),
    ]
    rows = ([*_about(run, labels), *_figures(run.summary, metrics)] for run in runs)
    return csv_text([[*ABOUT, *(LABEL + key for key in labels), *OF_RUNS, *metrics], *rows])


def steps_csv(runs: Sequence[Run]) -> str:
    """One row a step, with all that was logged for it."""
    labels = sorted({key for run in runs for key in run.labels})
    logged = sorted({key for run in runs for key in run.steps.columns})
    taken = [heading(key) for key in (*ABOUT, *OF_STEPS)]
    plain = [key for key in logged if heading(key) not in taken and not key.startswith((LABEL, LOGGED))]
    header = [*ABOUT, *(LABEL + key for key in labels), *OF_STEPS]
    header += [key if key in plain else LOGGED + key for key in logged]
    return csv_text([header]) + "".join(csv_text(_step_rows(run, labels, logged)) for run in runs)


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
