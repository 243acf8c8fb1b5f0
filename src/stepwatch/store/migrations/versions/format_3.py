"""The record of incidents, seeded from what format 2 stored.

MySQL cannot roll a migration back, so every step may be taken again after a kill. The tables that the record replaces
are dropped afterwards, by `store.views`, since that takes a right which a writer may lack.
"""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import mysql

from stepwatch.store.grants import extend_grants
from stepwatch.store.migrations.earlier import Earlier
from stepwatch.store.migrations.seeds import seeds_of, sow
from stepwatch.store.migrations.tables import create_table, keys, numbers, texts

revision = "3"
down_revision = "2"


def upgrade() -> None:
    connection = op.get_bind()
    extend_grants(connection, [table.name for table in _create_tables()])
    store = Earlier(connection, 2)
    sow(seeds_of(store, store.posts), connection)


def _create_tables() -> list[sa.Table]:
    def number(name: str = "number") -> "sa.Column[int]":
        return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)

    return [
        create_table(
            "stepwatch_events",
            *keys("id"),
            sa.Column("place", sa.BigInteger, nullable=False, unique=True),
            sa.Column("data", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
        ),
        create_table("stepwatch_checkpoints", number("time"), number("runs")),
        create_table(
            "stepwatch_event_facts",
            *keys("incident"),
            number(),
            *texts("event reason suite branch kind host state title cases suspects owner"),
            *numbers("time began opened closed worse_by written"),
        ),
        create_table(
            "stepwatch_hit_facts",
            *keys("incident", "series", "metric"),
            number(),
            sa.Column("is_open", sa.Integer, nullable=False),
        ),
        create_table(
            "stepwatch_decision_facts",
            *keys("action", "subject", "metric", "decision"),
            *texts("run who said"),
            *numbers("time until_time"),
        ),
    ]
