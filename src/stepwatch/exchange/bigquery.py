"""BigQuery through Google's client. Import this module only where the `bigquery` extra is wanted.

Rows go in by load jobs: unlike streaming, those are atomic, free, and have no small limit of size. A job's id
comes from how many rows the table had, so of two exports that overlap, or a try and its retry, BigQuery takes one.
The other waits for that job, and then looks again what is missing.
"""

import hashlib
import io
import json
import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent import futures
from contextlib import contextmanager, suppress
from datetime import timezone
from typing import Any

from google.api_core import exceptions
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from requests.adapters import HTTPAdapter

from stepwatch.errors import ServiceError, UserError
from stepwatch.exchange.bigquery_jobs import (
    METADATA_KEYS,
    SETTING_SUFFIX,
    FactsOfSettings,
    HistoryJob,
    read_jobs,
)
from stepwatch.exchange.bigquery_rows import (
    JOB_HISTORY,
    RUN_HISTORY,
    RUN_HISTORY_COLUMNS,
    SCHEMAS,
    read_run_history,
)
from stepwatch.exchange.results import ParsedResults
from stepwatch.model.run import Note
from stepwatch.readers.documents.tables import table_of

Rows = Sequence[Mapping[str, Any]]

RUNS_A_JOB = 5000
"""A table takes 1,500 load jobs a day, and the ids of a job's runs must fit one query."""
_EARLIER_JOBS = 50
"""How many jobs of others, and failed ones, are stepped over."""
_JOB_SECONDS = 900
_SILENT_SECONDS = 60
_RETRY = bigquery.DEFAULT_RETRY.with_timeout(60)
_FITS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("TIMESTAMP", "DATETIME"), (str,)),
    **dict.fromkeys(("INTEGER", "INT64"), (int,)),
    **dict.fromkeys(("FLOAT", "FLOAT64"), (int, float)),
}


class MayNotCreate(ServiceError):
    """A table is not there, or cannot be seen, and the credentials may not create it."""


class _TimedAdapter(HTTPAdapter):
    """Google's client waits for an answer for ever, unless each of its calls is told otherwise."""

    def send(self, *arguments: Any, **options: Any) -> Any:
        options["timeout"] = options.get("timeout") or _SILENT_SECONDS
        return super().send(*arguments, **options)


@contextmanager
def connected(project: str | None) -> Iterator[bigquery.Client]:
    """A client with the application default credentials, or with none for $BIGQUERY_EMULATOR_HOST."""
    anonymous = AnonymousCredentials() if os.environ.get("BIGQUERY_EMULATOR_HOST") else None  # type: ignore[no-untyped-call]
    try:
        with bigquery.Client(project, anonymous) as client:
            for scheme in ("http://", "https://"):
                client._http.mount(scheme, _TimedAdapter())
            yield client
    except GoogleAuthError as error:
        raise ServiceError(
            f"BigQuery: {_first_line(error)} Set GOOGLE_APPLICATION_CREDENTIALS, or run "
            "`gcloud auth application-default login`."
        ) from error
    except (exceptions.GoogleAPIError, OSError, futures.TimeoutError) as error:
        raise ServiceError(
            f"BigQuery: {_first_line(error)} Trying again is safe: it duplicates nothing."
        ) from error


def deliver(client: bigquery.Client, dataset: str, name: str, rows: Rows) -> tuple[int, list[str]]:
    """Add to a table the rows of the runs that it lacks. Returns how many, and why any were rejected."""
    table, key = _table(client, dataset, name), next(iter(SCHEMAS[name]))
    by_run: dict[str, list[Mapping[str, Any]]] = {}
    for row in rows:
        by_run.setdefault(row[key], []).append(row)
    faults = {uuid: fault for uuid, own in by_run.items() if (fault := next(_faults(table, own), None))}
    uuids = sorted(by_run.keys() - faults.keys())
    parts = (uuids[start : start + RUNS_A_JOB] for start in range(0, len(uuids), RUNS_A_JOB))
    added = sum(_load(client, table, key, {uuid: by_run[uuid] for uuid in part}) for part in parts)
    return added, [f"{dataset}.{name} rejects run {uuid[:16]}: {fault}." for uuid, fault in faults.items()]


def read(client: bigquery.Client, dataset: str, name: str | None, facts_of: FactsOfSettings) -> ParsedResults:
    """The results in a table. With none named, those in `run_history` or else in `job_history`."""
    place = f"{client.project}.{dataset}"
    names = [name] if name else [RUN_HISTORY, JOB_HISTORY]
    tables = [table for each in names if (table := _existing(client, f"{place}.{each}"))]
    if not tables:
        wanted = " or ".join(f"{place}.{each}" for each in names)
        raise UserError(f"BigQuery has no table {wanted}. Check the project and the dataset.")
    if tables[0].table_id == JOB_HISTORY:
        return read_jobs(f"{place}.{JOB_HISTORY}", _jobs(client, tables[0]), facts_of)
    reading = _read_run_history(client, tables[0])
    if tables[1:]:
        message = f"{place} also has {JOB_HISTORY}. To import that, add /{JOB_HISTORY} to the address."
        reading.notes.append(Note("other-table", message))
    return reading


def _read_run_history(client: bigquery.Client, table: bigquery.Table) -> ParsedResults:
    place = str(table.reference)
    if missing := RUN_HISTORY_COLUMNS.keys() - {field.name for field in table.schema}:
        raise UserError(
            f"{place} is no run_history table: it lacks {', '.join(sorted(missing))}. "
            f"The metrics and metadata of jobs are read with /{JOB_HISTORY}."
        )
    rows = client.list_rows(table, retry=_RETRY)
    return read_run_history(table_of(place, [(n, dict(row.items())) for n, row in enumerate(rows, 1)]))


def _jobs(client: bigquery.Client, table: bigquery.Table) -> list[HistoryJob]:
    """The original uploader repeats rows when it retries, so each job and key counts once."""
    place = f"{table.project}.{table.dataset_id}"

    def select(name: str, where: str = "TRUE") -> Iterator[Any]:
        if _existing(client, f"{place}.{name}") is None:
            raise UserError(f"BigQuery has no table {place}.{name}, which belongs beside {JOB_HISTORY}.")
        query = f"SELECT {', '.join(SCHEMAS[name])} FROM `{place}.{name}` WHERE {where}"
        yield from client.query(query, location=table.location, retry=_RETRY).result(timeout=_JOB_SECONDS)

    jobs = {
        uuid: HistoryJob(uuid, time.replace(tzinfo=timezone.utc), name, status)
        for uuid, time, _, name, status in select(JOB_HISTORY, "timestamp IS NOT NULL")
    }
    for uuid, key, number in select("metric_history", "metric_value IS NOT NULL"):
        if uuid in jobs and math.isfinite(number):
            jobs[uuid].metrics[key] = number
    listed = ", ".join(f"'{key}'" for key in METADATA_KEYS)
    wanted = f"metadata_key IN ({listed}) OR metadata_key LIKE '%parallelism{SETTING_SUFFIX}'"
    for uuid, key, text in select("metadata_history", wanted):
        if uuid in jobs and text is not None:
            jobs[uuid].metadata[key] = text
    return sorted(jobs.values(), key=lambda job: job.time)


def _existing(client: bigquery.Client, place: str) -> bigquery.Table | None:
    try:
        return client.get_table(place, retry=_RETRY)
    except exceptions.NotFound:
        return None


def _table(client: bigquery.Client, dataset: str, name: str) -> bigquery.Table:
    """The table, created if need be. One that exists takes no right to create anything."""
    place = f"{client.project}.{dataset}"
    try:
        return _existing(client, f"{place}.{name}") or _created(client, place, name)
    except exceptions.Forbidden as error:
        raise MayNotCreate(
            f"BigQuery: {place}.{name} cannot be found or created. {_first_line(error)}"
        ) from error


def _created(client: bigquery.Client, place: str, name: str) -> bigquery.Table:
    try:
        client.get_dataset(place, retry=_RETRY)
    except exceptions.NotFound:
        client.create_dataset(place, exists_ok=True, retry=_RETRY)
    mode = "NULLABLE" if name == RUN_HISTORY else "REQUIRED"
    schema = [bigquery.SchemaField(column, kind, mode) for column, kind in SCHEMAS[name].items()]
    return client.create_table(bigquery.Table(f"{place}.{name}", schema), exists_ok=True, retry=_RETRY)


def _faults(table: bigquery.Table, rows: Rows) -> Iterator[str]:
    """What the table would refuse. One bad row would fail the job of every run."""
    fields = {field.name.lower(): field for field in table.schema}
    for row in rows:
        for name, value in row.items():
            if name not in fields:
                yield f"the table has no column {name}"
            elif value is not None and not isinstance(value, _FITS.get(fields[name].field_type, object)):
                yield f"{name} is {fields[name].field_type}, and {value!r} is not"
        for name, field in fields.items():
            if field.mode == "REQUIRED" and row.get(name) is None and not field.default_value_expression:
                yield f"{name} is required, and the run does not tell it"


def _load(client: bigquery.Client, table: bigquery.Table, key: str, runs: Mapping[str, Rows]) -> int:
    config = bigquery.LoadJobConfig(
        source_format="NEWLINE_DELIMITED_JSON",
        write_disposition="WRITE_APPEND",
        create_disposition="CREATE_NEVER",
    )
    attempts = Counter[int]()
    for _ in range(_EARLIER_JOBS):
        size = _size(client, table)  # first, so that rows which arrive after it take its job id
        present = _present(client, table, key, list(runs))
        rows = [row for uuid, own in runs.items() if uuid not in present for row in own]
        if not rows:
            return 0
        data = "".join(json.dumps(row, allow_nan=False) + "\n" for row in rows).encode()
        digest = hashlib.sha256(f"{table.reference} {table.created}".encode()).hexdigest()
        job_id = f"stepwatch_{digest[:32]}_{size}_{attempts[size]}"
        attempts[size] += 1
        try:
            job = client.load_table_from_file(
                io.BytesIO(data), table, job_id=job_id, job_config=config, location=table.location
            )
        except (
            exceptions.Conflict
        ):  # another export or an earlier try was first: see how it ends, then look again
            earlier = client.get_job(job_id, location=table.location, retry=_RETRY)
            with suppress(exceptions.GoogleAPICallError):
                earlier.result(timeout=_JOB_SECONDS)
            if earlier.state != "DONE":
                raise ServiceError(
                    f"BigQuery: the earlier job {job_id} has not ended. Try again later."
                ) from None
            continue
        _await(job, table)
        return len(rows)
    raise ServiceError(
        f"BigQuery: {_EARLIER_JOBS} jobs have failed to load these rows into {table.reference}."
    )


def _await(job: bigquery.LoadJob, table: bigquery.Table) -> None:
    try:
        job.result(timeout=_JOB_SECONDS)
    except exceptions.BadRequest as error:
        reasons = "; ".join(each.get("message", "") for each in job.errors or ()) or _first_line(error)
        raise ServiceError(
            f"BigQuery rejected the rows for {table.reference}, and took none: {reasons}"
        ) from error


def _size(client: bigquery.Client, table: bigquery.Table) -> int:
    job = client.query(f"SELECT COUNT(*) FROM `{table.reference}`", location=table.location, retry=_RETRY)
    return int(next(iter(job.result(timeout=_JOB_SECONDS)))[0])


def _present(client: bigquery.Client, table: bigquery.Table, key: str, uuids: list[str]) -> set[str]:
    config = bigquery.QueryJobConfig(
        query_parameters=[bigquery.ArrayQueryParameter("uuids", "STRING", uuids)]
    )
    query = f"SELECT DISTINCT {key} FROM `{table.reference}` WHERE {key} IN UNNEST(@uuids)"
    job = client.query(query, config, location=table.location, retry=_RETRY)
    return {row[0] for row in job.result(timeout=_JOB_SECONDS)}


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(". ") + "."
