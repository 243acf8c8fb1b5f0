"""The record of incidents, which is only added to."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from stepwatch.model.incident import ID_LENGTH, Event
from stepwatch.model.record import Checkpoint, event_from_json, event_to_json, incidents_in
from stepwatch.store import rows, schema
from stepwatch.store.database import DamagedStore
from stepwatch.store.facts import add_event_facts, fill_facts
from stepwatch.store.migrations.earlier import Earlier, PostRow
from stepwatch.store.migrations.seeds import Seeds, seeds_of, sow
from stepwatch.store.store import Store, batches


def read_events(store: Store, incidents: Collection[str] | None = None) -> list[Event]:
    """All, or those of some incidents. Each incident's are in order."""
    if store.format < schema.FORMAT:
        seeded = map(event_from_json, store.seeds.events)
        return [event for event in seeded if incidents is None or event.about.id in incidents]
    return [_decoded(row, store) for query in _queries(incidents) for row in store.query(query)]


def append_events(store: Store, events: Sequence[Event], known: int) -> bool:
    """Add events that were worked out from a record of so many. False, and none is added, if it has grown since."""

    def append(connection: sa.Connection) -> bool:
        if connection.scalar(sa.select(sa.func.count()).select_from(schema.events)) != known:
            return False
        queries = _queries({event.about.id for event in events if event.number})
        earlier = [_decoded(row, store) for query in queries for row in connection.execute(query)]
        # Two writers that counted the same collide on a place, and the second counts again.
        new = [
            {"id": event.id, "place": place, "data": json.dumps(event_to_json(event))}
            for place, event in enumerate(events, known)
        ]
        rows.insert(connection, schema.events, new)
        incidents = incidents_in([*earlier, *events]).values()
        add_event_facts(connection, (each.events for each in incidents), {event.id for event in events})
        return True

    return not events or store.write(append)


def adopt_earlier(store: Store, posts: Sequence[PostRow], without: Collection[str]) -> None:
    """Record the incidents that are known only by their decisions or by posts of format 2, `without` some."""

    def adopt(connection: sa.Connection) -> None:
        seeds = seeds_of(Earlier(connection, schema.FORMAT), posts, without)
        if seeds != Seeds():
            sow(seeds, connection)
            fill_facts(connection)

    store.write(adopt)


def _queries(incidents: Collection[str] | None) -> list[sa.Executable]:
    table = schema.events.c
    every = sa.select(table.id, table.data).order_by(table.place)
    if incidents is None:
        return [every]
    name = sa.func.substr(table.id, 1, ID_LENGTH)
    return [every.where(name.in_(some)) for some in batches(sorted(incidents))]


def _decoded(row: Any, store: Store) -> Event:
    try:
        return event_from_json(json.loads(row.data))
    except ValueError as error:
        raise DamagedStore(
            f"{store.name}: event {row.id} is damaged ({error}). {store.repair_advice}"
        ) from None


def newest_checkpoint(store: Store) -> Checkpoint | None:
    """The newest one, if it still holds."""
    table = schema.checkpoints
    newest = store.query(sa.select(table).order_by(table.c.time.desc()).limit(1)) if store.format > 2 else ()
    for time in (row.time for row in newest):
        now = checkpoint_at(store, time)
        if store.query(sa.select(table.c.time).filter_by(**asdict(now))):
            return now
    return None


def checkpoint_at(store: Store, time: float) -> Checkpoint:
    later = sa.select(schema.runs.c.id).where(schema.runs.c.time > time)
    [(runs,)] = store.query(sa.select(sa.func.count()).where(schema.runs.c.time <= time))
    [(decided,)] = store.query(sa.select(sa.func.count()).where(schema.validity.c.run.not_in(later)))
    return Checkpoint(int(time), runs + 2 * decided)  # twice, or a run's removal would cancel out


def add_checkpoint(store: Store, checkpoint: Checkpoint) -> None:
    def add(connection: sa.Connection) -> None:
        if not connection.execute(sa.select(schema.checkpoints).filter_by(**asdict(checkpoint))).first():
            connection.execute(schema.checkpoints.insert(), asdict(checkpoint))

    store.write(add)
