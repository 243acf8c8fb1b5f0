"""Runs to and from BigQuery's tables. Google's client is imported only when rows are sent or read."""

import re
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

from stepwatch.errors import StepwatchError, UserError, missing_extra
from stepwatch.exchange import bigquery_rows
from stepwatch.exchange.bigquery_rows import RUN_HISTORY, SCHEMAS, STEP_TIME_TAG, Choices
from stepwatch.exchange.results import ParsedResults
from stepwatch.flows.transfer import export
from stepwatch.model.run import Note, Run
from stepwatch.text import count
from stepwatch.trainers.registry import DIALECTS

LATEST = (*export.LATEST, "trial=profile")
"""`run_history` has a column for a run's profile."""


def bigquery_tables(
    runs: Sequence[Run], choices: Choices, tables: Iterable[str] = ()
) -> dict[str, list[dict[str, Any]]]:
    """The rows of some runs for the named tables, or for all four."""
    each = [bigquery_rows.rows_of(run, choices) for run in runs]
    return {
        name: [row for rows in each for row in rows[name]] for name in SCHEMAS if name in (tables or SCHEMAS)
    }


def to_bigquery(
    tables: dict[str, list[dict[str, Any]]], project: str | None, dataset: str | None
) -> list[Note]:
    """Deliver rows. Those that a table rejects are an error, once all the others are in."""
    notes, rejected = [], []
    bigquery = bigquery_module(project, dataset)
    with bigquery.connected(project) as client:
        for name, rows in tables.items():
            where = dataset or ("mlperf_dataset" if name == RUN_HISTORY else "benchmark_dataset")
            try:
                added, faults = bigquery.deliver(client, where, name, rows)
            except bigquery.MayNotCreate as error:
                # ml-auto-solutions itself keeps only the other three.
                if name != RUN_HISTORY or tables.keys() != SCHEMAS.keys():
                    raise
                notes.append(Note("table-skipped", f"Skipped {RUN_HISTORY}. {error}"))
                continue
            notes.append(Note("exported", f"Added {count(added, 'row')} to {project}.{where}.{name}."))
            rejected += faults
    if rejected:
        raise StepwatchError("\n".join([*rejected, *(note.message for note in notes)]))
    return notes


def from_bigquery(project: str, dataset: str, table: str | None = None) -> ParsedResults:
    """The results in a dataset. Its jobs' settings are read as the trainer whose tags they have reads them."""
    bigquery = bigquery_module(project, dataset, table)
    trainer = next(each for each in DIALECTS if each.tags.get("seconds") == STEP_TIME_TAG)
    with bigquery.connected(project) as client:
        reading: ParsedResults = bigquery.read(client, dataset, table, trainer.facts)
    return reading


def bigquery_module(project: str | None, *names: str | None) -> ModuleType:
    """`exchange.bigquery`, once the names that will stand in its SQL are known to be names."""
    if not project:
        raise UserError("BigQuery needs a project. Give --project, or set GOOGLE_CLOUD_PROJECT.")
    if not re.fullmatch(r"([a-z0-9.-]+:)?[a-z0-9-]+", project):
        raise UserError(f"{project!r} is not a Google Cloud project id, such as my-project-123.")
    for name in names:
        if name and not re.fullmatch(r"\w+", name, re.ASCII):
            raise UserError(
                f"{name!r} is not a BigQuery dataset or table: use letters, digits and underscores."
            )
    try:
        from stepwatch.exchange import bigquery
    except ImportError:
        raise missing_extra("BigQuery", "bigquery") from None
    return bigquery
