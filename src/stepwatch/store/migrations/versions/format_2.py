"""Any metric, and decisions. The tables of format 1 stay as they are.

MySQL cannot roll a migration back, so every step may be taken again after a kill.
"""

import json
import zlib
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from stepwatch.store.migrations.tables import create_table

revision = "2"
down_revision = "1"

_PAGE = 500
_IN_COLUMNS = frozenset(
    """tokens_per_second tokens_per_second_per_device tflops_per_device mfu final_loss peak_memory_bytes
    time_to_first_step goodput""".split()  # noqa: SIM905
)


def upgrade() -> None:
    key, long_text = sa.String(64), sa.Text().with_variant(mysql.LONGTEXT(), "mysql")
    metrics = create_table(
        "stepwatch_metrics",
        sa.Column("run", key, primary_key=True),
        sa.Column("name", key, primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
    )
    create_table(
        "stepwatch_decisions",
        sa.Column("id", key, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
        sa.Column("data", long_text, nullable=False),
    )
    create_table(
        "stepwatch_posts",
        *(sa.Column(name, key, primary_key=True) for name in ("channel", "incident", "event")),
        sa.Column("scope", key, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
    )
    connection = op.get_bind()
    connection.execute(metrics.delete())
    for documents in _pages_of_documents(connection):
        rows = [
            {"run": document["id"], "name": name, "value": value}
            for document in documents
            for name, value in document["metrics"].items()
            if name not in _IN_COLUMNS and value is not None and len(name) <= 64
        ]
        if rows:
            connection.execute(metrics.insert(), rows)


def _pages_of_documents(connection: sa.Connection) -> Iterator[list[Any]]:
    """A damaged one is passed over: it must not keep the rest of a store in the old format."""
    table = sa.table("stepwatch_documents", sa.column("run"), sa.column("data", sa.LargeBinary))
    last = ""
    while rows := connection.execute(
        table.select().where(table.c.run > last).order_by(table.c.run).limit(_PAGE)
    ).all():
        documents = []
        for _, data in rows:
            try:
                documents.append(json.loads(zlib.decompress(data, 16 + zlib.MAX_WBITS)))
            except (zlib.error, ValueError):
                continue
        yield documents
        last = rows[-1].run
