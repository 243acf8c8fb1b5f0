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


def keys(*names: str) -> "list[sa.Column[str]]":
    return [sa.Column(name, sa.String(64), primary_key=True) for name in names]


def texts(names: str) -> "list[sa.Column[str]]":
    return [sa.Column(name, sa.Text) for name in names.split()]


def numbers(names: str) -> "list[sa.Column[float]]":
    return [sa.Column(name, sa.Double) for name in names.split()]
