"""What formats 1 and 2 stored of incidents, read with their own SQL. Nothing here follows today's schema."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import sqlalchemy as sa

from stepwatch.model.times import moment
from stepwatch.rundir import content_id

Json = dict[str, Any]

NOTICE = "notice"
"""The event of a post that format 1 made. Its channel is that format's hash, and its title the newest run's time."""


class PostRow(NamedTuple):
    channel: str
    incident: str
    event: str
    scope: str = ""
    """A hash of the incident's suite and branch."""
    title: str = ""


def post_of_notice(name: str, time: float) -> PostRow:
    return PostRow(name, "", NOTICE, title=repr(time))


def seconds(time: str) -> float:
    return datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()


class Earlier:
    """A store of some format. Each part is read when it is first wanted."""

    def __init__(self, connection: sa.Connection, version: int) -> None:
        self._connection, self._version = connection, version
        self._runs: dict[str, Sequence[Any]] = {}

    def _select(self, query: str, **values: object) -> Sequence[Any]:
        return self._connection.execute(sa.text(query), values).all()

    @cached_property
    def incidents(self) -> dict[str, Any]:
        """By id: the rows that format 2 kept for its SQL view."""
        rows = self._select("SELECT * FROM stepwatch_incidents") if self._version == 2 else ()
        return {row.id: row for row in rows}

    @cached_property
    def posts(self) -> list[PostRow]:
        """Those that do not yet name an event by its number."""
        if self._version > 2:
            return []
        notices = [post_of_notice(*row) for row in self._select("SELECT id, time FROM stepwatch_notices")]
        query = "SELECT channel, incident, event, scope, title FROM stepwatch_posts"
        return [*notices, *(PostRow(*row) for row in (self._select(query) if self._version == 2 else ()))]

    @cached_property
    def decisions(self) -> list[Json]:
        """Oldest first."""
        query = "SELECT data FROM stepwatch_decisions ORDER BY time, id"
        return (
            self._documents(query, "id", "time", "action", "incident", "marks") if self._version > 1 else []
        )

    @cached_property
    def events(self) -> list[Json]:
        query = "SELECT data FROM stepwatch_events ORDER BY place"
        return self._documents(query, "about", "hits") if self._version > 2 else []

    def _documents(self, query: str, *keys: str) -> list[Json]:
        """A damaged one must not keep a store in the old format. Reading it afterwards names it."""
        found = []
        for (text,) in self._select(query):
            with suppress(ValueError, TypeError):
                document = json.loads(text)
                found += [document] if all(key in document for key in keys) else []
        return found

    @cached_property
    def acceptances(self) -> list[Json]:
        """As decisions: those of format 1, which kept them in a table of their own and nowhere else."""
        if self._version > 2:
            return []
        marks = (mark for decision in self.decisions for mark in decision["marks"])
        known = {(mark["series"], mark["run"], mark["check"][:64]) for mark in marks}
        query = "SELECT a.*, r.time AS run_time FROM stepwatch_acceptances a JOIN stepwatch_runs r ON r.id = a.run"
        return [
            {
                "id": content_id(row.series, row.run, row.metric),
                "time": moment(row.time).isoformat(),
                "who": row.who,
                "action": "accept",
                "text": row.reason,
                "incident": None,
                "marks": [{"series": row.series, "check": row.metric, "run": row.run, "time": row.run_time}],
            }
            for row in self._select(query)
            if (row.series, row.run, row.metric) not in known
        ]

    @cached_property
    def set_aside(self) -> set[str]:
        aside: set[str] = set()
        for decision in self.decisions:
            runs = set(decision.get("runs", ()))
            aside = aside - runs if decision["action"] == "restore" else aside | runs
        return aside

    @cached_property
    def series(self) -> dict[str, Any]:
        return {
            row.id: row for row in self._select("SELECT id, suite, title FROM stepwatch_series ORDER BY id")
        }

    @cached_property
    def scopes(self) -> dict[str, tuple[str | None, str | None]]:
        """Each suite and branch, by the hash that a post has."""
        branches = {None, *(name for (name,) in self._select("SELECT DISTINCT branch FROM stepwatch_runs"))}
        suites = {None, *(each.suite for each in self.series.values())}
        return {content_id(suite, branch or ""): (suite, branch) for suite in suites for branch in branches}

    @cached_property
    def newest_time(self) -> float:
        query = "SELECT MAX(time) FROM stepwatch_runs WHERE trial IS NULL AND base_branch IS NULL"
        return float(self._select(query)[0][0] or 0)

    def runs_of(self, series: str) -> Sequence[Any]:
        """Its ordinary runs, oldest first."""
        if series not in self._runs:
            self._runs[series] = self._select(
                "SELECT r.id, r.series, r.time, r.outcome, r.branch, r.hosts, f.cause FROM stepwatch_runs r "
                "LEFT JOIN stepwatch_run_facts f ON f.run = r.id "
                "WHERE r.series = :series AND r.trial IS NULL AND r.base_branch IS NULL ORDER BY r.time, r.id",
                series=series,
            )
        return self._runs[series]
