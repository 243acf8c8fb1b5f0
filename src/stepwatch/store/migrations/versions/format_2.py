"""Any metric, decisions, and views. The tables of format 1 stay as they are.

MySQL cannot roll a migration back, so every step may be taken again after a kill.
"""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from stepwatch.model.run import RunInfo
from stepwatch.store import rows, schema
from stepwatch.store.migrations.tables import create_table
from stepwatch.store.store import batches
from stepwatch.store.views import create_views

revision = "2"
down_revision = "1"

_PAGE = 500
_KEY = sa.String(64)


def upgrade() -> None:
    connection = op.get_bind()
    _create_tables_of_runs()
    _create_tables_of_incidents()
    _fill(connection)
    create_views(connection)
    if connection.dialect.name == "postgresql":
        _extend_grants(connection)


def _keys(*names: str) -> "list[sa.Column[str]]":
    return [sa.Column(name, _KEY, primary_key=True) for name in names]


def _texts(names: str) -> "list[sa.Column[str]]":
    return [sa.Column(name, sa.Text) for name in names.split()]


def _numbers(names: str) -> "list[sa.Column[float]]":
    return [sa.Column(name, sa.Double) for name in names.split()]


def _create_tables_of_runs() -> None:
    create_table("stepwatch_metrics", *_keys("run", "name"), sa.Column("value", sa.Double, nullable=False))
    create_table(
        "stepwatch_series_facts",
        *_keys("series"),
        *_texts("trainer model precision accelerator architecture"),
        *_numbers("global_batch_size sequence_length devices"),
    )
    create_table(
        "stepwatch_run_facts",
        *_keys("run"),
        *_texts("commit_sha ci_run image cause jax jaxlib torch transformer_engine python rocm driver"),
    )
    create_table(
        "stepwatch_validity",
        *_keys("run", "decision"),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("valid", sa.Integer, nullable=False),
        sa.Column("who", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
    )


def _create_tables_of_incidents() -> None:
    create_table(
        "stepwatch_decisions",
        *_keys("id"),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("data", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
    )
    create_table(
        "stepwatch_posts",
        *_keys("channel", "incident", "event"),
        sa.Column("scope", _KEY, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
    )
    create_table(
        "stepwatch_incidents",
        *_keys("id"),
        sa.Column("scope", _KEY, nullable=False),
        *_texts("suite branch kind state title cases suspects host owner ticket"),
        *_numbers("began opened closed muted_until worse_by as_of"),
        sa.Column("fails", sa.Integer, nullable=False),
    )


def _fill(connection: sa.Connection) -> None:
    def insert(table: sa.Table, new: list[rows.Row]) -> None:
        """Without what an interrupted migration left. Deleting that would take a right that writers may lack."""
        key = table.c[0]
        for some in batches(new, _PAGE):
            stored = sa.select(*table.primary_key).where(key.in_([row[key.name] for row in some]))
            present = set(map(tuple, connection.execute(stored)))
            absent = [
                row for row in some if tuple(row[column.name] for column in table.primary_key) not in present
            ]
            if absent:
                rows.insert(connection, table, absent)

    series = connection.execute(sa.select(schema.series.c.id, schema.series.c.identity)).all()
    insert(schema.series_facts, [rows.series_facts_row(key, json.loads(text)) for key, text in series])
    for runs in _pages_of_runs(connection):
        insert(schema.metrics, [row for run in runs for row in rows.metric_rows(run)])
        insert(schema.run_facts, [row for run in runs for row in rows.fact_rows(run)])


def _pages_of_runs(connection: sa.Connection) -> Iterator[list[RunInfo]]:
    """A damaged one is passed over: it must not keep the rest of a store in the old format."""
    table, last = schema.documents, ""
    while page := connection.execute(
        table.select().where(table.c.run > last).order_by(table.c.run).limit(_PAGE)
    ).all():
        runs = []
        for _, data in page:
            with suppress(zlib.error, ValueError):
                runs.append(rows.info_from_document(data))
        yield runs
        last = page[-1].run


def _extend_grants(connection: sa.Connection) -> None:
    """PostgreSQL grants rights table by table. Whoever has one on the runs gets it on what is new."""
    grants = sa.text(
        "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END "
        "FROM pg_class, aclexplode(relacl) WHERE oid = CAST('stepwatch_runs' AS regclass)"
    )
    new = """metrics series_facts run_facts validity decisions posts incidents
    view_runs view_metrics view_incidents"""
    names = ", ".join(f"stepwatch_{name}" for name in new.split())
    for right, role in connection.execute(grants).all():
        connection.exec_driver_sql(f"GRANT {right} ON {names} TO {role}".replace("%", "%%"))
