"""The store's tables. Their names have a prefix because they may share a database with a team's own."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from stepwatch.model.metrics import METRICS

FORMAT = 3
"""The revision of the newest migration. History: 1 is the first; 2 adds metrics, decisions and views; 3 events."""

VERSION_TABLE = "stepwatch_version"
_FORMAT_1_METRICS = (
    *("tokens_per_second", "tokens_per_second_per_device", "tflops_per_device", "mfu"),
    *("final_loss", "peak_memory_bytes", "time_to_first_step", "goodput"),
)
METRIC_COLUMNS = {
    **{name: metric.step_time_field for name, metric in METRICS.items() if metric.step_time_field},
    **{name: name for name in _FORMAT_1_METRICS},
}
"""The metrics that have a column in `runs`. Every other is a row of `metrics`, so a new one needs no migration."""


class PlainText(sa.TypeDecorator[str]):
    """Text as every database takes it: no NUL, no lone surrogate, and within MySQL's 64 kB."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and value[:16_000].replace("\0", "?").encode(errors="replace").decode()


_BYTES = sa.LargeBinary().with_variant(mysql.LONGBLOB(), "mysql")
_LONG_TEXT = sa.Text().with_variant(mysql.LONGTEXT(), "mysql")

metadata = sa.MetaData()


def _key(name: str) -> "sa.Column[Any]":
    return sa.Column(name, sa.String(64), primary_key=True)


def _number(name: str) -> "sa.Column[Any]":
    return sa.Column(name, sa.BigInteger, primary_key=True, autoincrement=False)


series = sa.Table(
    "stepwatch_series",
    metadata,
    _key("id"),  # `model.series.series_key`
    sa.Column("suite", PlainText),
    sa.Column("name", PlainText, nullable=False),
    sa.Column("title", PlainText, nullable=False),
    sa.Column("identity", _LONG_TEXT, nullable=False),  # `model.series.identity` as JSON
)

# Copies of what listings, verdicts and dashboards need, apart from the documents so that a scan is quick.
runs = sa.Table(
    "stepwatch_runs",
    metadata,
    _key("id"),
    sa.Column("series", sa.String(64), nullable=False),
    sa.Column("time", sa.Double, nullable=False),  # Unix seconds: the databases' date types all differ
    sa.Column("outcome", PlainText, nullable=False),
    sa.Column("branch", PlainText),
    sa.Column("base_branch", PlainText),
    sa.Column("trial", PlainText),
    sa.Column("rule", PlainText, nullable=False),
    sa.Column("hosts", PlainText),
    sa.Column("last_step", sa.BigInteger),
    sa.Column("settled", sa.BigInteger),
    sa.Column("outliers", sa.BigInteger, nullable=False),
    *(sa.Column(name, sa.Double) for name in (*METRIC_COLUMNS.values(), "flops_per_token")),
    sa.Index("stepwatch_runs_by_time", "time", "id"),
    sa.Index("stepwatch_runs_by_series", "series", "time", "id"),
)

# The metrics that have no column in `runs`.
metrics = sa.Table(
    "stepwatch_metrics",
    metadata,
    _key("run"),
    _key("name"),
    sa.Column("value", sa.Double, nullable=False),
)

SERIES_TEXTS = ("trainer", "model", "precision", "accelerator", "architecture")
SERIES_NUMBERS = ("global_batch_size", "sequence_length", "devices")
VERSIONS = ("jax", "jaxlib", "torch", "transformer_engine", "python", "rocm", "driver")

# This table and the next hold what the views show of identities and documents, which SQL cannot open.
series_facts = sa.Table(
    "stepwatch_series_facts",
    metadata,
    _key("series"),
    *(sa.Column(name, PlainText) for name in SERIES_TEXTS),
    *(sa.Column(name, sa.Double) for name in SERIES_NUMBERS),
)

# A run that tells none of these has no row.
run_facts = sa.Table(
    "stepwatch_run_facts",
    metadata,
    _key("run"),
    *(sa.Column(name, PlainText) for name in ("commit_sha", "ci_run", "image", "cause", *VERSIONS)),
)

documents = sa.Table(
    "stepwatch_documents",
    metadata,
    _key("run"),
    sa.Column("data", _BYTES, nullable=False),  # gzipped `model.wire.run_to_json`
)

# `model.wire.steps_to_bytes`, in parts, because MySQL limits the size of a statement.
# A run that was imported as figures alone may have no row.
steps = sa.Table(
    "stepwatch_steps",
    metadata,
    _key("run"),
    sa.Column("part", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("data", _BYTES, nullable=False),
)

decisions = sa.Table(
    "stepwatch_decisions",
    metadata,
    _key("id"),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("data", _LONG_TEXT, nullable=False),  # `model.decision.Decision` as JSON
)

# For the views: each decision that set a run aside or brought it back. The newest counts.
validity = sa.Table(
    "stepwatch_validity",
    metadata,
    _key("run"),
    _key("decision"),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("valid", sa.Integer, nullable=False),
    sa.Column("who", PlainText),
    sa.Column("reason", PlainText, nullable=False),
)

events = sa.Table(
    "stepwatch_events",
    metadata,
    _key("id"),
    sa.Column("place", sa.BigInteger, nullable=False, unique=True),  # counts from 0, in the order of adding
    sa.Column("data", _LONG_TEXT, nullable=False),  # `model.incident.Event` as JSON
)

# `model.record.Checkpoint`
checkpoints = sa.Table("stepwatch_checkpoints", metadata, _number("time"), _number("runs"))

# For the views: each event, with its incident as that then stood.
event_facts = sa.Table(
    "stepwatch_event_facts",
    metadata,
    _key("incident"),
    _number("number"),
    *(sa.Column(name, PlainText) for name in ("event", "reason", "suite", "branch", "kind", "host", "state")),
    *(sa.Column(name, PlainText) for name in ("title", "cases", "suspects", "owner")),
    *(sa.Column(name, sa.Double) for name in ("time", "began", "opened", "closed", "worse_by", "written")),
)

# For the views: each hit that an event added or changed. The newest counts.
hit_facts = sa.Table(
    "stepwatch_hit_facts",
    metadata,
    *map(_key, ("incident", "series", "metric")),
    _number("number"),
    sa.Column("is_open", sa.Integer, nullable=False),
)

# For the views: what a decision said of an incident or a series, which is its `subject`. The newest counts.
decision_facts = sa.Table(
    "stepwatch_decision_facts",
    metadata,
    *map(_key, ("action", "subject", "metric", "decision")),
    *(sa.Column(name, PlainText) for name in ("run", "who", "said")),
    *(sa.Column(name, sa.Double) for name in ("time", "until_time")),
)

posts = sa.Table(
    "stepwatch_posts",
    metadata,
    _key("channel"),
    _key("incident"),
    _key("event"),
    sa.Column("scope", sa.String(64), nullable=False),
    sa.Column("title", PlainText, nullable=False),
)
