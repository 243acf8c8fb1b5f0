"""The record of incidents.

MySQL cannot roll a migration back, so every step may be taken again after a kill.
"""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from stepwatch.store.migrations.tables import create_table

revision = "3"
down_revision = "2"


def upgrade() -> None:
    create_table(
        "stepwatch_events",
        sa.Column("id", sa.String(64), primary_key=True),
        sa.Column("place", sa.BigInteger, nullable=False, unique=True),
        sa.Column("data", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
    )
    create_table(
        "stepwatch_checkpoints",
        sa.Column("time", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("runs", sa.BigInteger, primary_key=True, autoincrement=False),
    )
