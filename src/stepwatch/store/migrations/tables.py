"""What migrations share."""

import sqlalchemy as sa
from alembic import op


def create_table(name: str, *parts: sa.schema.SchemaItem) -> sa.Table:
    """MySQL cannot roll DDL back, so each statement is skipped if an interrupted migration already ran it."""
    table = sa.Table(
        name,
        sa.MetaData(),
        *parts,
        mysql_engine="InnoDB",
        mysql_charset="utf8mb4",
        mysql_collate="utf8mb4_bin",
    )
    table.create(op.get_bind(), checkfirst=True)
    for index in table.indexes:
        index.create(op.get_bind(), checkfirst=True)
    return table
