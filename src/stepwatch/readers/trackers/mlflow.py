"""MLflow's runs: in its SQLite database, in a folder `mlruns`, or on a server.

MLflow's client upgrades a database that it opens, and writes into a folder that it reads. So it serves only servers.
"""

import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from math import nan
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from stepwatch.errors import ServiceError, UserError, missing_extra
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.tensorboard.events import Events, RunState
from stepwatch.readers.trackers.tracked import (
    TrackedRun,
    add_settings,
    add_value,
    summed,
    tracked_run,
    yaml_scalars,
)

MAX_RUNS = 10_000
_STATES: dict[str, RunState] = {
    **dict.fromkeys(("FINISHED", "3"), "finished"),
    **dict.fromkeys(("FAILED", "4"), "failed"),
    **dict.fromkeys(("KILLED", "5"), "killed"),
}
_IN_A_FOLDER = re.compile(r"(.*?(?:^|/)[0-9a-f]{32})/(meta\.yaml|(?:metrics|params)/.+)")
_IN_AN_ADDRESS = re.compile(r"/experiments/(\w+)(?:/runs/([0-9a-f]{32}))?")
_SMALL_FILE = 1 << 20
_PATIENCE = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2", "MLFLOW_HTTP_REQUEST_TIMEOUT": "60"}
"""By default the client tries a server that is down for several minutes."""


class _Head(NamedTuple):
    """What MLflow keeps of a run beside its numbers."""

    id: str
    name: str | None
    status: str
    start_ms: float | None


def _run(place: str, head: _Head, written: float, content: Any) -> TrackedRun:
    """`content` gives the run's parameters, and its metrics as key, step, milliseconds and value."""

    def events() -> Events:
        parameters, metrics = content()
        began = head.start_ms / 1000 if isinstance(head.start_ms, int | float) else None
        found = Events(began=began, tool="mlflow", state=_STATES.get(head.status, "running"))
        add_settings(found, parameters)
        for key, step, milliseconds, value in metrics:
            with suppress(TypeError, ValueError, OverflowError):
                if not key.startswith("system/"):
                    add_value(found, key, float(step), float(milliseconds) / 1000, float(value))
        return summed(found, head.id)

    return tracked_run(f"{place}/{str(head.name or head.id).replace('/', '-')}", written, events)


def runs_in_database(file: InputFile, stack: ExitStack) -> list[TrackedRun]:
    """It is opened read-only. One that is packed or far away is copied first."""
    with file.open() as stored:
        in_place = file.path if stored.read(6) == b"SQLite" else None
    path = in_place or Path(stack.enter_context(TemporaryDirectory(prefix="stepwatch-")), "mlflow.db")
    if not in_place:
        with path.open("wb") as copy:
            copy.writelines(file.blocks([]))
    # Even a reader makes a write-ahead log, for a database in that mode which nobody else has open.
    with path.open("rb") as database:
        at_rest = database.read(19)[18:] == b"\2" and not Path(f"{path}-wal").exists()
    address = f"{path.absolute().as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"

    def query(statement: str, *values: object) -> list[Any]:
        try:
            with closing(sqlite3.connect(address, uri=True)) as database:
                return database.execute(statement, values).fetchall()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise UserError(f"{file.name}: not MLflow's database, or damaged ({error}).") from error

    def content(run_id: str) -> tuple[dict[str, str], list[Any]]:
        metrics = "SELECT CAST(key AS TEXT), step, timestamp, CASE WHEN is_nan THEN 'nan' ELSE value END"
        return (
            dict(query("SELECT key, value FROM params WHERE run_uuid = ?", run_id)),
            query(
                f"{metrics} FROM metrics WHERE run_uuid = ? AND key NOT NULL ORDER BY timestamp, step", run_id
            ),
        )

    listed = "SELECT run_uuid, name, status, start_time FROM runs WHERE lifecycle_stage = 'active'"
    heads = [
        _Head(str(row[0]), *row[1:]) for row in query(f"{listed} ORDER BY start_time LIMIT {MAX_RUNS + 1}")
    ]
    _refuse_too_many(file.name, heads)
    return [_run(f"{file.name}/{head.id}", head, file.written, partial(content, head.id)) for head in heads]


def runs_in_folders(files: Sequence[InputFile]) -> tuple[list[TrackedRun], list[InputFile]]:
    """The runs of `mlruns`, and the files that are part of none."""
    folders: dict[str, dict[str, InputFile]] = defaultdict(dict)
    for file in files:
        if part := _IN_A_FOLDER.fullmatch(file.name):
            folders[part[1]][part[2]] = file
    folders = {folder: parts for folder, parts in folders.items() if "meta.yaml" in parts}
    runs = []
    for folder, parts in folders.items():
        meta = yaml_scalars(_content(parts["meta.yaml"]))
        if meta.get("lifecycle_stage") != "deleted":
            start = meta.get("start_time", "")
            head = _Head(folder[-32:], meta.get("run_name"), meta.get("status", ""), _milliseconds(start))
            runs.append(_run(folder, head, parts["meta.yaml"].written, partial(_folder_content, parts)))
    own = {file.name for parts in folders.values() for file in parts.values()}
    return runs, [file for file in files if file.name not in own]


def _milliseconds(text: str) -> float | None:
    return float(text) if text.isascii() and text.isdigit() else None


def _content(file: InputFile) -> bytes:
    with file.open() as stored:
        return stored.read(_SMALL_FILE)


def _folder_content(parts: Mapping[str, InputFile]) -> tuple[dict[str, str], Iterator[tuple[str, ...]]]:
    def below(folder: str) -> dict[str, InputFile]:
        return {name.removeprefix(folder): file for name, file in parts.items() if name.startswith(folder)}

    def metrics() -> Iterator[tuple[str, ...]]:
        for key, file in below("metrics/").items():
            for line in b"".join(file.blocks([])).decode(errors="replace").splitlines():
                if len(fields := line.split()) >= 3:
                    yield key, fields[2], fields[0], fields[1]

    return {key: _content(file).decode(errors="replace") for key, file in below("params/").items()}, metrics()


def runs_on_server(address: str) -> list[TrackedRun]:
    """All the runs of a server, or those that the address of one of its pages shows."""
    parts = urlsplit(address)
    if "@" in parts.netloc:
        raise UserError(
            "Give MLflow's credentials as $MLFLOW_TRACKING_USERNAME and $MLFLOW_TRACKING_PASSWORD."
        )
    server = f"{parts.scheme}://{parts.netloc}{parts.path}".rstrip("/")
    page = _IN_AN_ADDRESS.search(parts.fragment)
    with _asking(server) as client:
        if page and page[2]:
            runs = [client.get_run(page[2])]
        else:
            experiments = (
                [page[1]] if page else [each.experiment_id for each in _pages(client.search_experiments)]
            )
            runs = list(_pages(partial(client.search_runs, experiments, order_by=["start_time ASC"])))
    _refuse_too_many(server, runs)

    def content(run: Any) -> tuple[dict[str, str], list[tuple[str, int, int, float]]]:
        with _asking(server) as client:
            values = [
                each for key in run.data.metrics for each in client.get_metric_history(run.info.run_id, key)
            ]
        values.sort(key=lambda each: (each.timestamp, each.step))
        return run.data.params, [
            (v.key, v.step, v.timestamp, nan if v.value is None else v.value) for v in values
        ]

    heads = [_Head(run.info.run_id, run.info.run_name, run.info.status, run.info.start_time) for run in runs]
    return [
        _run(f"{server}/{head.id}", head, (head.start_ms or 0) / 1000, partial(content, run))
        for head, run in zip(heads, runs, strict=True)
    ]


def _pages(search: Any) -> Iterator[Any]:
    token, count = None, 0
    while count <= MAX_RUNS:
        page = search(page_token=token)
        yield from page
        count += max(len(page), 1)
        if not (token := page.token):
            return


def _refuse_too_many(place: str, runs: Iterable[object]) -> None:
    if len(list(runs)) > MAX_RUNS:
        raise UserError(
            f"{place}: holds over {MAX_RUNS:,} runs. Give a server's address of one experiment or run."
        )


@contextmanager
def _asking(server: str) -> Iterator[Any]:
    """The client reads its settings from the environment, and would report its own use to its makers."""
    added = {name: value for name, value in _PATIENCE.items() if name not in os.environ}
    os.environ.update(added, MLFLOW_DISABLE_TELEMETRY="true")
    try:
        from mlflow import MlflowClient, MlflowException
    except ImportError as error:
        raise missing_extra(f"Reading {server}", "mlflow") from error
    try:
        yield MlflowClient(server)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            raise UserError(f"{server}: it has no such run or experiment. Check the address.") from error
        cause = " ".join(str(error.message).split())[:200]
        raise ServiceError(
            f"{server}: no answer as from MLflow ({cause}). Check the address and credentials."
        ) from error
    finally:
        for name in added:
            del os.environ[name]
