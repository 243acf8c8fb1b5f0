"""The record of incidents, which is only added to."""

import json
from collections.abc import Sequence
from dataclasses import asdict

import sqlalchemy as sa

from stepwatch.model.incident import Event
from stepwatch.model.record import Checkpoint, event_from_json, event_to_json
from stepwatch.store import rows, schema
from stepwatch.store.database import DamagedStore
from stepwatch.store.store import Store


def read_events(store: Store) -> list[Event]:
    events = []
    for row in store.query(sa.select(schema.events.c.id, schema.events.c.data)) if store.format > 2 else ():
        try:
            events.append(event_from_json(json.loads(row.data)))
        except ValueError as error:
            raise DamagedStore(
                f"{store.name}: event {row.id} is damaged ({error}). {store.repair_advice}"
            ) from None
    return events


def append_events(store: Store, events: Sequence[Event], known: int) -> bool:
    """Add events that were worked out from a record of so many. False, and none is added, if it has grown since."""

    def append(connection: sa.Connection) -> bool:
        if connection.scalar(sa.select(sa.func.count()).select_from(schema.events)) != known:
            return False
        # Two writers that counted the same collide on a place, and the second counts again.
        new = [
            {"id": event.id, "place": place, "data": json.dumps(event_to_json(event))}
            for place, event in enumerate(events, known)
        ]
        rows.insert(connection, schema.events, new)
        return True

    return not events or store.write(append)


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
    [(runs,)] = store.query(sa.select(sa.func.count()).where(schema.runs.c.time <= time))
    return Checkpoint(int(time), runs)


def add_checkpoint(store: Store, checkpoint: Checkpoint) -> None:
    def add(connection: sa.Connection) -> None:
        if not connection.execute(sa.select(schema.checkpoints).filter_by(**asdict(checkpoint))).first():
            connection.execute(schema.checkpoints.insert(), asdict(checkpoint))

    store.write(add)
