"""Flat views for dashboards, alike on every database. No column's name needs quotes."""

import sqlalchemy as sa

from stepwatch.store import schema

_TIMESTAMP = {
    "sqlite": "strftime('%Y-%m-%dT%H:%M:%SZ', {}, 'unixepoch')",
    "postgresql": "to_timestamp(floor({}))",
    "mysql": "TIMESTAMPADD(SECOND, FLOOR({}), CAST('1970-01-01' AS DATETIME))",
}
"""From Unix seconds to a time in UTC, whatever the zone of the session."""
_MYSQL_DENIED = 1142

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
_INCIDENTS = """
SELECT id, opened AS time, {began} AS began, {opened} AS opened, {closed} AS closed, closed AS closed_time,
  suite, branch, kind, state, fails, title, cases, worse_by, suspects, host, owner, ticket,
  {muted_until} AS muted_until, {as_of} AS as_of
FROM stepwatch_incidents
"""


def create_views(connection: sa.Connection) -> list[str]:
    """Create those that are missing, and return the names of those that the user may not create.

    MySQL has a right of its own for that, whose lack must not keep runs out of the store.
    """
    existing, denied = sa.inspect(connection).get_view_names(), []
    for name, query in _queries(connection.dialect.name).items():
        if name in existing:
            continue
        try:
            connection.exec_driver_sql(f"CREATE VIEW {name} AS {query}")
        except sa.exc.DBAPIError as error:
            if error.orig is None or error.orig.args[:1] != (_MYSQL_DENIED,):
                raise
            denied.append(name)
    return denied


def _queries(dialect: str) -> dict[str, str]:
    timestamp = _TIMESTAMP[dialect].format
    runs = _RUNS.format(
        started=timestamp("r.time"),
        versions=", ".join(f"f.{name}" for name in schema.VERSIONS),
        figures=", ".join(f"r.{column} AS {name}" for name, column in schema.METRIC_COLUMNS.items()),
    )
    times = {name: timestamp(name) for name in ("began", "opened", "closed", "muted_until", "as_of")}
    return {
        "stepwatch_view_runs": runs,
        "stepwatch_view_metrics": _METRICS,
        "stepwatch_view_incidents": _INCIDENTS.format(**times),
    }
