"""Runs out to other tools. Each export returns what its user should be told."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError, missing_extra
from stepwatch.exchange import bigquery_rows, perf_csv, tidy_csv
from stepwatch.exchange.bigquery_rows import RUN_HISTORY, SCHEMAS, Choices
from stepwatch.exchange.summary_json import logged_samples, summary_json
from stepwatch.model.run import Declared, Note, Run
from stepwatch.reports.text import count

if TYPE_CHECKING:
    from stepwatch.suite.exports import Export

_LONGEST_NAME = 255
LATEST = ("latest=1", "trial=")
"""The selection of an export that names none: the newest ordinary run of each case."""
LATEST_FOR_BIGQUERY = (*LATEST, "trial=profile")
"""`run_history` has a column for a run's profile."""


def are_paths(words: Sequence[str]) -> bool:
    """Whether some words name logs and not stored runs: each is a file, or a folder written with a slash."""
    named = (
        Path(word) for word in words if len(word) < _LONGEST_NAME and ("/" in word or Path(word).is_file())
    )
    return 0 < len(words) == sum(path.exists() for path in named)


def select(words: Sequence[str], store_url: str | None, default: Sequence[str] = LATEST) -> list[Run]:
    """Stored runs, or the runs in some logs."""
    if are_paths(words):
        from stepwatch.flows.analyze import analyze

        return analyze(words, Declared())
    from stepwatch.flows.storing import load

    return load(words or default, store_url)


def summary_of_logs(runs: Sequence[Run], warmup: int | None) -> tuple[str, list[Note]]:
    """`summary.json` for runs that were just read from logs.

    With `warmup` 0 it is the workflow script's to the byte. That counts a step as often as it was printed,
    which only the logs can tell, so they are read again.
    """
    samples = {}
    for run in runs if warmup == 0 else ():
        logs = [Path(source) for source in run.sources if source.endswith(".log")]
        if len(logs) == 1 and logs[0].is_file():
            with logs[0].open("rb") as lines:
                samples[run.id] = logged_samples(lines)
    return summary_json(runs, warmup, samples)


def write(path: str, text: str) -> None:
    """Replace a file, whole or not at all. A device or a pipe is simply written to."""
    target = output_file(path)
    if target.exists() and not target.is_file():
        target.write_text(text, encoding="utf-8")
    else:
        rundir.write_atomically(target.resolve(), text.encode())


def csv_of(words: Sequence[str], store_url: str | None, per_step: bool) -> tuple[str, list[Note]]:
    """Tidy CSV of a selection, by default of every run. A table of runs keeps little of each in memory."""
    if per_step or are_paths(words):
        return _csv(select(words, store_url, default=()), per_step)
    from stepwatch.flows.storing import open_store, require
    from stepwatch.store.selection import parse

    with open_store(store_url) as store:
        require(store, selection := parse(*words), limit=1)
        infos = [replace(info, suspects={}) for info in store.newest_first(selection)]
    return tidy_csv.runs_csv(infos[::-1]), []


def _csv(runs: Sequence[Run], per_step: bool) -> tuple[str, list[Note]]:
    if not per_step:
        return tidy_csv.runs_csv(runs), []
    bare = sum(not len(run.steps) for run in runs)
    return tidy_csv.steps_csv(runs), [
        Note("no-steps", f"Left out: {count(bare, 'run')} with no steps.")
    ] * bool(bare)


def append_perf_csv(runs: Sequence[Run], path: str) -> list[Note]:
    """Add runs to MAD's `perf.csv`."""
    added = len(perf_csv.append(output_file(path), runs))
    return [Note("exported", f"Added {count(added, 'run')} to {path}; {len(runs) - added:,} already there.")]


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
            added, faults = bigquery.deliver(client, where, name, rows)
            notes.append(Note("exported", f"Added {count(added, 'row')} to {project}.{where}.{name}."))
            rejected += faults
    if rejected:
        raise StepwatchError("\n".join([*rejected, *(note.message for note in notes)]))
    return notes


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


def after_run(exports: Sequence["Export"], runs: Sequence[Run]) -> list[Note]:
    """Carry out a suite's exports. One that fails does not stop the others, and is raised at the end."""
    notes, failures = [], []
    for export in exports:
        wanted = [
            run for run in runs if run.trial is None or (run.trial, export.format) == ("profile", "bigquery")
        ]
        try:
            notes += _EXPORTERS[export.format](export, wanted) if wanted else []
        except (StepwatchError, OSError) as error:
            failures.append(f"The {export.format} export failed: {error}")
    if failures:
        raise StepwatchError(
            "\n".join([*failures, "The runs are kept. `stepwatch export` can send them again."])
        )
    return notes


def output_file(path: str) -> Path:
    """Where to write a file that the user named. Its folder is made if need be."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target


def _to_file(export: "Export", text: str, notes: list[Note]) -> list[Note]:
    write(str(export.output), text)
    return [*notes, Note("exported", f"Wrote {export.output}.")]


def _to_rocm_jax(export: "Export", runs: Sequence[Run]) -> list[Note]:
    from stepwatch.flows import rocm_jax

    flags = {"run_tag": export.run_tag} if export.run_tag else {}
    uploads, notes = rocm_jax.uploads_of_runs(
        runs, rocm_jax.table_for(export.table, flags), flags, export.warmup
    )
    return notes + rocm_jax.upload(uploads)


def _to_bigquery(export: "Export", runs: Sequence[Run]) -> list[Note]:
    choices = Choices(**export.model_dump(include={"aggregation", "warmup", "owner", "project"}))
    return to_bigquery(bigquery_tables(runs, choices), export.project, export.dataset)


_EXPORTERS: dict[str, Callable[["Export", Sequence[Run]], list[Note]]] = {
    "summary-json": lambda export, runs: _to_file(export, *summary_json(runs, export.warmup)),
    "csv": lambda export, runs: _to_file(export, *_csv(runs, export.per_step)),
    "perf-csv": lambda export, runs: append_perf_csv(runs, str(export.output)),
    "rocm-jax-db": _to_rocm_jax,
    "bigquery": _to_bigquery,
}
