"""Any metric, and decisions. The tables of format 1 stay as they are.

MySQL cannot roll a migration back, so every step may be taken again after a kill.
"""

import gzip
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from stepwatch.rundir import DAMAGE
from stepwatch.store.grants import extend_grants
from stepwatch.store.migrations.tables import create_table, keys, numbers, texts

revision = "2"
down_revision = "1"

Row = dict[str, Any]

_PAGE = 500
_KEY = sa.String(64)
_SERIES_TEXTS = "trainer model precision accelerator architecture"
_SERIES_NUMBERS = "global_batch_size sequence_length devices"
_VERSIONS = "jax jaxlib torch transformer_engine python rocm driver"
_IN_COLUMNS = """step_time mean_step_time min_step_time q25_step_time q75_step_time max_step_time tokens_per_second
tokens_per_second_per_device tflops_per_device mfu final_loss peak_memory_bytes time_to_first_step goodput"""


def upgrade() -> None:
    connection = op.get_bind()
    metrics = create_table(
        "stepwatch_metrics", *keys("run", "name"), sa.Column("value", sa.Double, nullable=False)
    )
    series_facts = create_table(
        "stepwatch_series_facts", *keys("series"), *texts(_SERIES_TEXTS), *numbers(_SERIES_NUMBERS)
    )
    run_facts = create_table(
        "stepwatch_run_facts", *keys("run"), *texts(f"commit_sha ci_run image cause {_VERSIONS}")
    )
    others = _create_tables_of_incidents()
    series = connection.exec_driver_sql("SELECT id, identity FROM stepwatch_series").all()
    _insert(connection, series_facts, [_series_facts(key, json.loads(text)) for key, text in series])
    for metric_rows, fact_rows in _pages_of_rows(connection):
        _insert(connection, metrics, metric_rows)
        _insert(connection, run_facts, fact_rows)
    extend_grants(connection, [table.name for table in (metrics, series_facts, run_facts, *others)])


def _create_tables_of_incidents() -> list[sa.Table]:
    return [
        create_table(
            "stepwatch_validity",
            *keys("run", "decision"),
            sa.Column("time", sa.Double, nullable=False),
            sa.Column("valid", sa.Integer, nullable=False),
            sa.Column("who", sa.Text),
            sa.Column("reason", sa.Text, nullable=False),
        ),
        create_table(
            "stepwatch_decisions",
            *keys("id"),
            sa.Column("time", sa.Double, nullable=False),
            sa.Column("data", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
        ),
        create_table(
            "stepwatch_posts",
            *keys("channel", "incident", "event"),
            sa.Column("scope", _KEY, nullable=False),
            sa.Column("title", sa.Text, nullable=False),
        ),
        create_table(
            "stepwatch_incidents",
            *keys("id"),
            sa.Column("scope", _KEY, nullable=False),
            *texts("suite branch kind state title cases suspects host owner ticket"),
            *numbers("began opened closed muted_until worse_by as_of"),
            sa.Column("fails", sa.Integer, nullable=False),
        ),
    ]


def _insert(connection: sa.Connection, table: sa.Table, rows: list[Row]) -> None:
    """Without what an interrupted migration left. Deleting that would take a right that writers may lack."""
    key = table.c[0]
    for some in (rows[start : start + _PAGE] for start in range(0, len(rows), _PAGE)):
        stored = sa.select(*table.primary_key).where(key.in_([row[key.name] for row in some]))
        present = set(map(tuple, connection.execute(stored)))
        absent = [
            row for row in some if tuple(row[column.name] for column in table.primary_key) not in present
        ]
        if absent:
            connection.execute(table.insert(), absent)


def _pages_of_rows(connection: sa.Connection) -> Iterator[tuple[list[Row], list[Row]]]:
    """Of metrics and of facts. A damaged run is passed over: it must not keep the rest in the old format."""
    query = sa.text(f"SELECT run, data FROM stepwatch_documents WHERE run > :last ORDER BY run LIMIT {_PAGE}")
    last = ""
    while page := connection.execute(query, {"last": last}).all():
        metric_rows, fact_rows = list[Row](), list[Row]()
        for _, data in page:
            with suppress(*DAMAGE):
                run = json.loads(gzip.decompress(data))
                metric_rows += _metrics(run)
                fact_rows += _run_facts(run)
        yield metric_rows, fact_rows
        last = page[-1].run


def _text(value: object) -> str | None:
    """As every database takes it: no NUL, no lone surrogate, and within MySQL's 64 kB."""
    return None if value is None else str(value)[:16_000].replace("\0", "?").encode(errors="replace").decode()


def _series_facts(key: str, series: Row) -> Row:
    row: Row = {name: _text(series[name]) for name in _SERIES_TEXTS.split()}
    for name in _SERIES_NUMBERS.split():
        row[name] = series[name] if isinstance(series[name], int | float) else None
    return {"series": key, **row}


def _metrics(run: Row) -> list[Row]:
    return [
        {"run": run["id"], "name": name, "value": float(value)}
        for name, value in run["metrics"].items()
        if name not in _IN_COLUMNS.split() and value is not None and len(name) <= 64
    ]


def _run_facts(run: Row) -> list[Row]:
    """A version is as the run showed it, or else as it was labelled."""
    shown = {
        key.replace("-", "_"): value for key, value in (*run["labels"].items(), *run["suspects"].items())
    }
    facts = {name: shown.get(name) for name in _VERSIONS.split()} | {
        "commit_sha": run["context"].get("commit") or run["suspects"].get("commit"),
        "ci_run": run["context"].get("run_id"),
        "image": run["suspects"].get("image"),
        "cause": run["diagnosis"] and run["diagnosis"]["cause"],
    }
    return (
        [{"run": run["id"], **{name: _text(value) for name, value in facts.items()}}]
        if any(facts.values())
        else []
    )
