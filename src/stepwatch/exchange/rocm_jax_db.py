"""The ROCm JAX MySQL tables. Rows go in by column name; a missing table is created, and none is altered."""

import math
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from stepwatch.errors import ServiceError, UserError
from stepwatch.exchange import rocm_jax_rows as rows
from stepwatch.exchange.results import ParsedResults
from stepwatch.exchange.rocm_jax_rows import MODEL_RUNS, PERF_RUNS, PERF_STEPS, Upload
from stepwatch.exchange.summary_json import STATISTICS
from stepwatch.readers.documents.tables import Table, table_of

_LOCK, _LOCK_SECONDS = "stepwatch_rocm_jax", 120


def upload(connection: sa.Connection, uploads: Sequence[Upload]) -> list[Upload]:
    """Insert and commit, in one transaction, the uploads that are not there yet. Returns those.

    The tables have no unique key, so uploaders take turns, by a lock that ends with the connection.
    """
    if not connection.scalar(sa.select(sa.func.get_lock(_LOCK, _LOCK_SECONDS))):
        raise ServiceError("Another upload to the ROCm JAX tables has not ended. Try again later.")
    names = {each.table for each in uploads}
    for name in sorted(names | ({PERF_STEPS} if PERF_RUNS in names else set())):
        _proposed(name).create(connection, checkfirst=True)
    new = [each for each in uploads if not _is_there(connection, each)]
    for each in new:
        key = connection.execute(_table(each.table, each.row).insert(), each.row).lastrowid
        if steps := [{"run_id": key, **step} for step in each.steps]:
            connection.execute(_table(PERF_STEPS, steps[0]).insert(), steps)
    connection.commit()
    return new


def read(connection: sa.Connection, name: str) -> list[ParsedResults]:
    """The results in whichever of the tables the database has. A row's place is its key."""
    present = sa.inspect(connection).get_table_names()
    readings = []
    if MODEL_RUNS in present:
        readings.append(rows.read_model_runs(_fetch(connection, name, MODEL_RUNS)))
    if PERF_RUNS in present and PERF_STEPS in present:
        runs, steps = (_fetch(connection, name, table) for table in (PERF_RUNS, PERF_STEPS))
        readings.append(rows.read_perf_runs(runs, _run_key(connection).lower(), steps))
    if not readings:
        raise UserError(
            f"{name}: it has neither {MODEL_RUNS} nor {PERF_RUNS} with {PERF_STEPS}. "
            "To read a stepwatch store, use `stepwatch store copy`."
        )
    return readings


def _proposed(name: str) -> sa.Table:
    """The workflows publish no DDL: the names are theirs and the types are ours."""
    columns: list[sa.Column[Any]] = [sa.Column("id", sa.BigInteger, primary_key=True)]
    if name == PERF_STEPS:
        figures = ["loss_text", "loss_token", "total_loss", "accuracy_top_1", "learning_rate"]
        columns += [sa.Column("run_id", sa.BigInteger, index=True), sa.Column("ts", mysql.DATETIME(fsp=3))]
        columns += [sa.Column("step", sa.Integer), sa.Column("raw_json", sa.JSON)]
    else:
        figures = []
        words = dict.fromkeys(["model_name", *rows.FLAGS[name].values()])
        columns.append(sa.Column("github_run_id", sa.BigInteger, index=True))
        columns += [sa.Column(word, sa.String(255)) for word in words if word != "github_run_id"]
    if name == MODEL_RUNS:
        figures = [*rows.STEP_COLUMNS, *STATISTICS]
        columns += [sa.Column("start_time", sa.DateTime), sa.Column("steps_counted", sa.Integer)]
    columns += [sa.Column(figure, sa.Double) for figure in figures]
    return sa.Table(name, sa.MetaData(), *columns, mysql_engine="InnoDB", mysql_charset="utf8mb4")


def _table(name: str, columns: Any) -> sa.TableClause:
    return sa.table(name, *map(sa.column, columns))


def _run_key(connection: sa.Connection) -> str:
    columns = sa.inspect(connection).get_columns(PERF_RUNS)
    for column in columns:
        if column.get("autoincrement") is True:
            return column["name"]
    raise UserError(f"{PERF_RUNS} has no auto-increment column for {PERF_STEPS}.run_id to refer to.")


def _is_there(connection: sa.Connection, upload: Upload) -> bool:
    """Whether these very measurements were uploaded. A workflow that is run again keeps its run id."""
    words = dict.fromkeys(["model_name", *rows.FLAGS[upload.table].values()])
    same = [sa.column(word).is_not_distinct_from(upload.row[word]) for word in words]
    if upload.table == PERF_RUNS:
        keys = sa.select(_table(PERF_RUNS, [_run_key(connection)])).where(*same)
        last, steps = upload.steps[-1], _table(PERF_STEPS, ["run_id", "step", "ts"])
        moments = connection.scalars(
            sa.select(steps.c.ts).where(steps.c.run_id.in_(keys), steps.c.step == last["step"])
        )
        return any(ts and abs((ts - last["ts"]).total_seconds()) < 1 for ts in moments)
    if upload.row["github_run_id"] is None:
        same.append(sa.column("start_time") == upload.row["start_time"])
    figures = rows.STEP_COLUMNS if upload.row["step0"] is not None else tuple(STATISTICS)
    found = connection.execute(sa.select(_table(MODEL_RUNS, figures)).where(*same))
    return any(
        all(_close(upload.row[key], value) for key, value in zip(figures, row, strict=True)) for row in found
    )


def _close(ours: float | None, theirs: float | None) -> bool:
    """Equal but for the rounding of a FLOAT or DECIMAL column."""
    if ours is None or theirs is None:
        return ours is theirs
    return math.isclose(ours, theirs, rel_tol=1e-5, abs_tol=5.1e-4)


def _fetch(connection: sa.Connection, database: str, name: str) -> Table:
    columns = sa.inspect(connection).get_columns(name)
    names = [column["name"] for column in columns if column["name"] != "raw_json"]
    key = next((column["name"] for column in columns if column.get("autoincrement") is True), None)
    found = connection.execute(
        sa.select(_table(name, names)).order_by(sa.column(key) if key else None)
    ).mappings()
    return table_of(
        f"{database}/{name}", [(row[key] if key else n, dict(row)) for n, row in enumerate(found, 1)]
    )
