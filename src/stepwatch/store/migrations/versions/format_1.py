"""The first tables."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from stepwatch.store.migrations.tables import create_table

revision = "1"
down_revision = None

_FIGURES = """min q25 median mean q75 max tokens_per_second tokens_per_second_per_device tflops_per_device mfu
final_loss peak_memory_bytes time_to_first_step goodput flops_per_token"""


def upgrade() -> None:
    key, blob = sa.String(64), sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")
    create_table(
        "stepwatch_series",
        sa.Column("id", key, primary_key=True),
        sa.Column("suite", sa.Text),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("name", "title")),
        sa.Column("identity", sa.Text().with_variant(mysql.LONGTEXT(), "mysql"), nullable=False),
    )
    create_table(
        "stepwatch_runs",
        sa.Column("id", key, primary_key=True),
        sa.Column("series", key, nullable=False),
        sa.Column("time", sa.Double, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("outcome", "rule")),
        *(sa.Column(name, sa.Text) for name in ("branch", "base_branch", "trial", "hosts")),
        *(sa.Column(name, sa.BigInteger) for name in ("last_step", "settled")),
        sa.Column("outliers", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Double) for name in _FIGURES.split()),
        sa.Index("stepwatch_runs_by_time", "time", "id"),
        sa.Index("stepwatch_runs_by_series", "series", "time", "id"),
    )
    create_table(
        "stepwatch_documents",
        sa.Column("run", key, primary_key=True),
        sa.Column("data", blob, nullable=False),
    )
    create_table(
        "stepwatch_steps",
        sa.Column("run", key, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("data", blob, nullable=False),
    )
    create_table(
        "stepwatch_acceptances",
        *(sa.Column(name, key, primary_key=True) for name in ("series", "run", "metric")),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("who", sa.Text),
        sa.Column("time", sa.Double, nullable=False),
    )
    create_table(
        "stepwatch_notices",
        sa.Column("id", key, primary_key=True),
        sa.Column("time", sa.Double, nullable=False),
    )
