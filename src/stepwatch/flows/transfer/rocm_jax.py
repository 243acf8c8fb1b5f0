"""Uploading to the ROCm JAX MySQL tables, and reading them."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.exchange import rocm_jax_db, summary_json, training_summary
from stepwatch.exchange import rocm_jax_rows as rows
from stepwatch.exchange.results import ParsedResults
from stepwatch.exchange.rocm_jax_rows import FLAGS, MODEL_RUNS, PERF_RUNS, Upload
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer import export
from stepwatch.model.run import Note, Run
from stepwatch.model.series import title
from stepwatch.readers.bytes.saved import read_text
from stepwatch.readers.documents.json_document import parse_documents
from stepwatch.store.database import Database, parse_url
from stepwatch.text import count

Flags = Mapping[str, Any]
"""The uploaders' flags that were given, as `run_tag` for `--run-tag`."""

_FILES = {PERF_RUNS: "training_summary.txt", MODEL_RUNS: "summary.json"}
_PREFIX = "ROCM_JAX_DB_"


def table_for(table: str | None, flags: Flags) -> str:
    """The table that was asked for, or else the one whose uploader has these flags."""
    table = table or (PERF_RUNS if flags.keys() - FLAGS[MODEL_RUNS].keys() else MODEL_RUNS)
    if foreign := sorted(flags.keys() - FLAGS[table].keys()):
        raise UserError(
            f"{table} has no column for {_spelled(foreign)}. It takes {_spelled(list(FLAGS[table]))}."
        )
    return table


def prepare(
    words: Sequence[str],
    workspace: Workspace,
    table: str,
    flags: Flags,
    path: str | None,
    warmup: int | None,
) -> tuple[list[Upload], list[Note]]:
    """The uploads of the selected runs; or, with flags and no selection, of the workflow's file."""
    if words and path:
        raise UserError(f"Give either a selection of runs or the file {path}, not both.")
    if words or not (path or flags):
        return uploads_of_runs(export.select(words, workspace), table, flags, warmup)
    path, flags = path or _FILES[table], rows.flags_from_context(workspace.context) | dict(flags)
    if missing := [flag for flag in FLAGS[table] if flag not in flags]:
        raise UserError(
            f"Uploading {path} needs {_spelled(missing)}. For stored runs, add a selection: latest."
        )
    text, warnings = read_text(path)
    now = rundir.now()
    if table == PERF_RUNS:
        steps, notes = training_summary.step_rows(path, text, now)
        return [rows.perf_run(flags, steps)], [*warnings, *notes]
    documents = [document for _, document in parse_documents(path, text)]
    if len(documents) != 1 or not summary_json.recognises(documents[0]):
        raise UserError(f"{path}: no model with steps to upload. Check that the trainings ran.")
    entries = {
        name: summary_json.read_entry(f"{path}: model {name!r}", data) for name, data in documents[0].items()
    }
    return [rows.model_run(flags, name, now, *entry) for name, entry in entries.items()], warnings


def uploads_of_runs(
    runs: Sequence[Run], table: str, flags: Flags, warmup: int | None
) -> tuple[list[Upload], list[Note]]:
    """The uploads of the good runs. The tables cannot say that a run failed, so the others are left out."""
    uploads, notes = [], []
    for run in runs:
        own = rows.flags_from_run(run, table) | dict(flags)
        entry = summary_json.entry(run, warmup)
        if run.outcome != "ok" or not (len(run.steps) if table == PERF_RUNS else entry):
            why = "it has no steps to count" if run.outcome == "ok" else f"it ended as {run.outcome}"
            notes.append(Note("left-out", f"{title(run.name, run.labels)} is left out of {table}: {why}."))
        elif table == PERF_RUNS:
            uploads.append(rows.perf_run(own, rows.step_rows(run)))
        elif entry:
            name = title(
                run.name, {key: value for key, value in run.labels.items() if key not in rows.VERSIONS}
            )
            uploads.append(
                rows.model_run(own, name, run.time, [step["time"] for step in entry["steps"]], entry)
            )
    return uploads, notes


def shown(uploads: Sequence[Upload]) -> dict[str, list[dict[str, Any]]]:
    """The rows of some uploads by table, as JSON values."""
    tables: dict[str, list[dict[str, Any]]] = {}
    for each in uploads:
        for name, row in [(each.table, each.row), *((rows.PERF_STEPS, step) for step in each.steps)]:
            texts = {key: str(row[key]) for key in ("ts", "start_time") if key in row}
            tables.setdefault(name, []).append(row | texts)
    return tables


def upload(uploads: Sequence[Upload]) -> list[Note]:
    """Deliver uploads to the database of the environment."""
    with closing(Database(_configured())) as database, database.reading() as connection:
        added = len(rocm_jax_db.upload(connection, uploads))
    return [
        Note(
            "exported",
            f"Added {count(added, 'run')} to {database.name}; {len(uploads) - added} already there.",
        )
    ]


def read(url: str | None) -> list[ParsedResults]:
    """The results in the tables at a URL, or in those of the environment."""
    address = parse_url(url, f"{_PREFIX}PASSWORD") if url else _configured()
    with closing(Database(address)) as database, database.reading() as connection:
        return rocm_jax_db.read(connection, database.name)


def _configured() -> sa.URL:
    """The workflows' four variables, and ours for what they cannot say: a port and TLS."""
    given = {key.removeprefix(_PREFIX): value for key, value in os.environ.items() if key.startswith(_PREFIX)}
    if missing := [_PREFIX + key for key in ("HOSTNAME", "USERNAME", "NAME") if not given.get(key)]:
        raise UserError(f"The ROCm JAX database is not configured. Set {', '.join(missing)}.")
    host, port = given["HOSTNAME"].strip(), given.get("PORT")
    if host.count(":") == 1:
        host, port = host.split(":")
    if port and not (port.isdecimal() and 0 < int(port) < 65536):
        raise UserError(f"The ROCm JAX database's port {port!r} is not a port number. Check {_PREFIX}PORT.")
    options = {
        key.lower(): given[key] for key in ("SSLMODE", "SSLROOTCERT", "SSLCERT", "SSLKEY") if given.get(key)
    }
    user, password = given["USERNAME"], given.get("PASSWORD")
    return sa.URL.create("mysql+pymysql", user, password, host, int(port or 3306), given["NAME"], options)


def _spelled(flags: Sequence[str]) -> str:
    return ", ".join(f"--{flag.replace('_', '-')}" for flag in flags)
