"""Flat views for dashboards, alike on every database. No column's name needs quotes."""

from contextlib import nullcontext

import sqlalchemy as sa

from stepwatch.model.incident import KINDS
from stepwatch.store import schema
from stepwatch.store.grants import extend_grants

_TIMESTAMP = {
    "sqlite": "strftime('%Y-%m-%dT%H:%M:%SZ', {}, 'unixepoch')",
    "postgresql": "to_timestamp(floor({}))",
    "mysql": "TIMESTAMPADD(SECOND, FLOOR({}), CAST('1970-01-01' AS DATETIME))",
}
"""From Unix seconds to a time in UTC, whatever the zone of the session."""
_NOW = {
    "sqlite": "CAST(strftime('%s', 'now') AS REAL)",
    "postgresql": "EXTRACT(EPOCH FROM now())",
    "mysql": "UNIX_TIMESTAMP()",
}
_DENIED = {1142, "42501", "2BP01"}
"""MySQL's code for a missing right; PostgreSQL's; and its code for a table that someone's own view reads."""

_RUNS = """
SELECT r.id, r.time, {started} AS started, r.series, s.suite, s.name, s.title, r.outcome, f.cause,
  r.branch, r.base_branch, r.trial, r.rule,
  COALESCE(v.valid, 1) AS valid,
  CASE WHEN v.valid = 0 THEN v.reason END AS invalid_reason,
  CASE WHEN v.valid = 0 THEN v.who END AS invalidated_by,
  CASE WHEN COALESCE(v.valid, 1) = 1 AND r.outcome = 'ok' AND r.trial IS NULL AND r.base_branch IS NULL
    THEN 1 ELSE 0 END AS in_history,
  w.trainer, w.model, w.global_batch_size, w.sequence_length, w.precision AS training_precision,
  w.accelerator, w.architecture, w.devices, r.hosts, f.commit_sha, f.ci_run, f.image, {versions},
  {figures},
  (SELECT m.value FROM stepwatch_metrics m WHERE m.run = r.id AND m.name = 'samples_per_second')
    AS samples_per_second
FROM stepwatch_runs r
JOIN stepwatch_series s ON s.id = r.series
LEFT JOIN stepwatch_series_facts w ON w.series = r.series
LEFT JOIN stepwatch_run_facts f ON f.run = r.id
LEFT JOIN stepwatch_validity v ON v.run = r.id AND NOT EXISTS (
  SELECT 1 FROM stepwatch_validity later
  WHERE later.run = v.run AND (later.time > v.time OR (later.time = v.time AND later.decision > v.decision))
)
"""
_METRICS = """
SELECT r.id, r.time, r.started, r.series, r.suite, r.name, r.title, r.branch, r.accelerator, r.in_history,
  m.name AS metric, m.value
FROM stepwatch_metrics m JOIN stepwatch_view_runs r ON r.id = m.run
"""
_NEWEST_SAID = """NOT EXISTS (
  SELECT 1 FROM stepwatch_decision_facts later
  WHERE later.action = d.action AND later.subject = d.subject AND later.metric = d.metric
    AND (later.time > d.time OR (later.time = d.time AND later.decision > d.decision))
)"""
_SAID = f"""(
  SELECT NULLIF(d.said, '') FROM stepwatch_decision_facts d
  WHERE d.action = '{{}}' AND d.subject = e.incident AND {_NEWEST_SAID}
)"""
_INCIDENTS = """
SELECT e.incident AS id, e.opened AS time, {began} AS began, {opened} AS opened, {closed} AS closed,
  e.closed AS closed_time, e.suite, e.branch, e.kind, e.state,
  CASE WHEN o.heard > 0 AND e.kind IN ({failing}) THEN 1 ELSE 0 END AS fails,
  e.title, e.cases, e.worse_by, e.suspects, e.host, COALESCE({owner}, e.owner) AS owner, {ticket} AS ticket,
  CASE WHEN o.heard = 0 THEN {muted_until} END AS muted_until, {written} AS as_of
FROM stepwatch_event_facts e
LEFT JOIN (
  SELECT h.incident, COUNT(*) - COUNT(d.until_time) AS heard, MIN(d.until_time) AS muted_until
  FROM stepwatch_hit_facts h
  LEFT JOIN stepwatch_decision_facts d
    ON d.action = 'mute' AND d.subject = h.series AND d.until_time > {now} AND {newest_said}
  WHERE h.is_open = 1 AND NOT EXISTS (
    SELECT 1 FROM stepwatch_hit_facts later
    WHERE later.incident = h.incident AND later.series = h.series AND later.metric = h.metric
      AND later.number > h.number
  )
  GROUP BY h.incident
) o ON o.incident = e.incident
WHERE NOT EXISTS (
  SELECT 1 FROM stepwatch_event_facts later WHERE later.incident = e.incident AND later.number > e.number
)
"""
_EVENTS = """
SELECT incident, number, time, {happened} AS happened, event, reason, suite, branch, kind, state, title, worse_by
FROM stepwatch_event_facts
"""
_ACCEPTANCES = """
SELECT subject AS series, run, metric, said AS reason, who, time FROM stepwatch_decision_facts WHERE action = 'accept'
"""
LAST_REPLACED = "stepwatch_notices"
"""Of the tables that format 3 replaces, this is dropped last. While a store has it, its views are not all today's."""


def create_views(connection: sa.Connection) -> list[str]:
    """Create those that are missing, and drop the tables that they replace. Returns what the user may not do.

    That takes rights of its own, whose lack must not keep runs out of the store.
    """
    tables, denied = sa.inspect(connection).get_table_names(), list[str]()
    if "stepwatch_incidents" in tables and _may(
        connection, "DROP VIEW IF EXISTS stepwatch_view_incidents", denied
    ):
        _may(connection, "DROP TABLE stepwatch_incidents", denied)
    if "stepwatch_acceptances" in tables:
        _may(connection, "DROP TABLE stepwatch_acceptances", denied)
    inspector = sa.inspect(connection)
    existing = {*inspector.get_view_names(), *inspector.get_table_names()}
    for name, query in _queries(connection.dialect.name).items():
        if name not in existing and _may(connection, f"CREATE VIEW {name} AS {query}", denied):
            extend_grants(connection, [name])
    if LAST_REPLACED in tables and not denied:
        _may(connection, f"DROP TABLE {LAST_REPLACED}", denied)
    return denied


def _may(connection: sa.Connection, statement: str, denied: list[str]) -> bool:
    """Carry a statement out, or add its beginning to those that were denied."""
    try:
        with connection.begin_nested() if connection.dialect.name == "postgresql" else nullcontext():
            connection.exec_driver_sql(statement)
    except sa.exc.DBAPIError as error:
        if error.orig is None or _DENIED.isdisjoint(
            [getattr(error.orig, "sqlstate", None), *error.orig.args[:1]]
        ):
            raise
        denied.append(statement.partition(" AS ")[0])
        return False
    return True


def _queries(dialect: str) -> dict[str, str]:
    timestamp = _TIMESTAMP[dialect].format
    runs = _RUNS.format(
        started=timestamp("r.time"),
        versions=", ".join(f"f.{name}" for name in schema.VERSIONS),
        figures=", ".join(f"r.{column} AS {name}" for name, column in schema.METRIC_COLUMNS.items()),
    )
    incidents = _INCIDENTS.format(
        **{name: timestamp(f"e.{name}") for name in ("began", "opened", "closed", "written")},
        **{action: _SAID.format(action) for action in ("owner", "ticket")},
        muted_until=timestamp("o.muted_until"),
        failing=", ".join(f"'{name}'" for name, kind in KINDS.items() if kind.fails),
        now=_NOW[dialect],
        newest_said=_NEWEST_SAID,
    )
    return {
        "stepwatch_view_runs": runs,
        "stepwatch_view_metrics": _METRICS,
        "stepwatch_view_incidents": incidents,
        "stepwatch_view_events": _EVENTS.format(happened=timestamp("time")),
        "stepwatch_acceptances": _ACCEPTANCES,
    }
