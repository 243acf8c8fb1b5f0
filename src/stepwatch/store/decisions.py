"""What people decided, and what was posted of each incident."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import sqlalchemy as sa

from stepwatch.model.decision import Decision, decision_from_json, decision_to_json
from stepwatch.model.run import Run
from stepwatch.store import schema
from stepwatch.store.database import DamagedStore
from stepwatch.store.facts import add_decision_facts
from stepwatch.store.store import Store, batches, delete_runs, insert_runs

LEASE = "telling "
"""How the event of a lease begins. The event that it is for follows, and then its turn. Its title is its time."""
_LEASE_SECONDS = 900
"""Longer than all tries to tell something take."""


@dataclass(frozen=True, order=True)
class Post:
    """That one channel was told of one event of an incident."""

    channel: str
    """A hash of its address."""
    incident: str
    event: str
    """Its number, or a word for what is no event of the record."""
    scope: str = ""
    """Only format 2 gave one: a hash of the incident's suite and branch."""
    title: str = ""


def read_decisions(store: Store) -> list[Decision]:
    """Oldest first."""
    decisions = []
    for row in store.query(sa.select(schema.decisions)) if store.format > 1 else ():
        try:
            decisions.append(decision_from_json(json.loads(row.data)))
        except ValueError as error:
            raise DamagedStore(
                f"{store.name}: decision {row.id} is damaged ({error}). {store.repair_advice}"
            ) from None
    return in_order([*decisions, *map(decision_from_json, store.seeds.decisions)])


def in_order(decisions: Iterable[Decision]) -> list[Decision]:
    """Each once, oldest first."""
    return sorted({each.id: each for each in decisions}.values(), key=lambda each: (each.time, each.id))


def add_decisions(store: Store, decisions: Iterable[Decision]) -> None:
    """All or none. They are only ever added, so two people who decide at once lose nothing."""
    store.write(partial(_insert, in_order(decisions)))


def replace_runs(store: Store, new: Sequence[Run], old: Sequence[str], decisions: Sequence[Decision]) -> None:
    """Add runs, delete others and record why, in one transaction."""

    def work(connection: sa.Connection) -> None:
        insert_runs({run.id: run for run in new}, {}, connection)
        _insert(in_order(decisions), connection)
        for batch in batches(old):
            delete_runs(batch, connection)

    if new or old:
        store.write(work)


def read_posts(store: Store) -> list[Post]:
    rows = store.query(sa.select(schema.posts)) if store.format == schema.FORMAT else store.seeds.posts
    return [Post(**row._asdict()) for row in rows]


def claim(store: Store, posts: Iterable[Post]) -> list[Post]:
    """Record and return those that are new. Of several callers with the same posts, one gets them all."""
    return store.write(partial(_claim, sorted(posts)))


def lease(store: Store, post: Post, now: float) -> Post | None:
    """The sole right to make a post that is not on record. That of a job which was killed lapses after a while."""

    def take(connection: sa.Connection) -> Post | None:
        if _title_of(post, connection) is not None:
            return None
        for turn in count():
            right = replace(post, event=f"{LEASE}{post.event} {turn}", title=str(now))
            if (since := _title_of(right, connection)) is None:
                connection.execute(schema.posts.insert(), vars(right))
                return right
            if now - float(since) <= _LEASE_SECONDS:
                break
        return None

    return store.write(take)


def release(store: Store, right: Post) -> None:
    """Give a lease back, since its post is known not to have arrived."""
    store.write(lambda connection: connection.execute(schema.posts.delete().filter_by(**_key(right))))


def _title_of(post: Post, connection: sa.Connection) -> str | None:
    """None where it is not on record."""
    title: str | None = connection.scalar(sa.select(schema.posts.c.title).filter_by(**_key(post)))
    return title


def _key(post: Post) -> dict[str, str]:
    return {"channel": post.channel, "incident": post.incident, "event": post.event}


def _claim(posts: list[Post], connection: sa.Connection) -> list[Post]:
    new = []
    for post in posts:
        if _title_of(post, connection) is None:
            connection.execute(schema.posts.insert(), vars(post))
            new.append(post)
    return new


def _insert(decisions: list[Decision], connection: sa.Connection) -> None:
    table = schema.decisions
    for batch in batches(decisions):
        stored = set(
            connection.scalars(sa.select(table.c.id).where(table.c.id.in_([each.id for each in batch])))
        )
        for decision in (each for each in batch if each.id not in stored):
            time = decision.time.timestamp()
            connection.execute(
                table.insert(),
                {"id": decision.id, "time": time, "data": json.dumps(decision_to_json(decision))},
            )
            add_decision_facts(connection, [decision])
            _keep_validity(decision, connection)


def _keep_validity(decision: Decision, connection: sa.Connection) -> None:
    said = {
        "decision": decision.id,
        "time": decision.time.timestamp(),
        "valid": int(decision.action == "restore"),
        "who": decision.who,
        "reason": decision.text,
    }
    if decision.runs:
        connection.execute(
            schema.validity.insert(), [said | {"run": run} for run in sorted(set(decision.runs))]
        )
