"""What the views show of events and decisions, whose JSON the databases cannot open alike. Rows are only added."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TypeVar

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.model.decision import Decision, decision_from_json
from stepwatch.model.headlines import headline
from stepwatch.model.incident import Event, Incident
from stepwatch.model.record import event_from_json, incident_of
from stepwatch.store import rows, schema

T = TypeVar("T")

_SUSPECTS = 10
_LONGEST_KEY = 64


def add_event_facts(connection: sa.Connection, incidents: Iterable[Sequence[Event]], new: set[str]) -> None:
    """Each incident is all of its events, in order. `new` are the ids of those that have no rows yet."""
    of_events, of_hits = list[rows.SqlRow](), dict[tuple[object, ...], rows.SqlRow]()
    for events in incidents:
        for event in (event for event in events if event.id in new):
            key = {"incident": event.about.id, "number": event.number}
            said = {"time": event.time.timestamp(), "event": event.event, "reason": event.reason}
            of_events.append(key | said | _as_it_stood(incident_of(events[: event.number + 1])))
            for hit in event.hits:
                row = key | {"series": hit.series, "metric": hit.finding.check[:_LONGEST_KEY]}
                of_hits[tuple(row.values())] = row | {"is_open": int(hit.state == "open")}
    _insert(connection, schema.event_facts, of_events)
    _insert(connection, schema.hit_facts, list(of_hits.values()))


def add_decision_facts(connection: sa.Connection, decisions: Iterable[Decision]) -> None:
    _insert(
        connection, schema.decision_facts, [row for decision in decisions for row in _of_decision(decision)]
    )


def fill_facts(connection: sa.Connection) -> None:
    """For the events and decisions that a migration wrote, or found."""
    table = schema.event_facts.c
    shown = {
        f"{name}-{number}" for name, number in connection.execute(sa.select(table.incident, table.number))
    }
    incidents: dict[str, list[Event]] = {}
    in_order = sa.select(schema.events.c.data).order_by(schema.events.c.place)
    for event in _readable(connection.scalars(in_order), event_from_json):
        incidents.setdefault(event.about.id, []).append(event)
    add_event_facts(
        connection, incidents.values(), {each.id for own in incidents.values() for each in own} - shown
    )
    unshown = schema.decisions.c.id.not_in(sa.select(schema.decision_facts.c.decision))
    texts = connection.scalars(sa.select(schema.decisions.c.data).where(unshown))
    add_decision_facts(connection, _readable(texts, decision_from_json))


def _readable(texts: Iterable[str], decode: Callable[[object], T]) -> list[T]:
    """A damaged one must not stop an upgrade. Reading the store afterwards names it."""
    found = []
    for text in texts:
        with suppress(ValueError):
            found.append(decode(json.loads(text)))
    return found


def _insert(connection: sa.Connection, table: sa.Table, new: Sequence[rows.SqlRow]) -> None:
    if new:
        rows.insert(connection, table, new)


def _as_it_stood(incident: Incident) -> rows.SqlRow:
    times = {name: getattr(incident, name) for name in ("began", "opened", "closed")}
    suspects = [
        f"{each.key}: {each.before or '(not set)'} → {each.after or '(not set)'}"
        for each in incident.suspects[:_SUSPECTS]
    ]
    return {
        **{name: getattr(incident, name) for name in ("suite", "branch", "kind", "host", "state")},
        **{name: time and time.timestamp() for name, time in times.items()},
        "title": headline(incident),
        "cases": "; ".join(incident.cases),
        "suspects": "; ".join(suspects) or None,
        "owner": incident.events[-1].owner,
        "worse_by": incident.change,
        "written": rundir.now().timestamp(),
    }


def _of_decision(decision: Decision) -> list[rows.SqlRow]:
    """A row for each series that was accepted or muted, or for the incident that got an owner or a ticket."""
    action, subjects = decision.action, dict[tuple[str, str], str | None]()
    if action == "accept":
        subjects |= {(mark.series, mark.check[:_LONGEST_KEY]): mark.run for mark in decision.marks}
    elif action in ("owner", "ticket") and decision.incident:
        subjects[decision.incident, ""] = None
    elif action in ("mute", "unmute"):
        action, subjects = "mute", {(series, ""): None for series in decision.series}
    said = {
        "action": action,
        "decision": decision.id,
        "time": decision.time.timestamp(),
        "who": decision.who,
        "said": decision.text,
        "until_time": decision.until and decision.until.timestamp(),
    }
    return [
        said | {"subject": name, "metric": metric, "run": run} for (name, metric), run in subjects.items()
    ]
