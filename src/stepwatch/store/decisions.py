"""What people decided, and what was posted of each incident."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from functools import partial

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.model.decision import Decision, Mark, decision_from_json, decision_to_json
from stepwatch.model.run import Run
from stepwatch.store import schema
from stepwatch.store.database import DamagedStore
from stepwatch.store.store import Store, batches, delete_runs, insert_runs


@dataclass(frozen=True, order=True)
class Post:
    """That one channel was told of one event of an incident."""

    channel: str
    """A hash of its address."""
    incident: str
    event: str
    scope: str = ""
    """A hash of the incident's suite and branch."""
    title: str = ""


def read_decisions(store: Store) -> list[Decision]:
    """Oldest first. Format 1 knew only acceptances, which count as decisions too."""
    decisions = []
    for row in store.query(sa.select(schema.decisions)) if store.format > 1 else ():
        try:
            decisions.append(decision_from_json(json.loads(row.data)))
        except ValueError as error:
            raise DamagedStore(
                f"{store.name}: decision {row.id} is damaged ({error}). {store.repair_advice}"
            ) from None
    marked = {(mark.series, mark.run, mark.check[:64]) for decision in decisions for mark in decision.marks}
    table, runs = schema.acceptances.c, schema.runs.c
    for row in store.query(
        sa.select(schema.acceptances, runs.time.label("run_time")).where(table.run == runs.id)
    ):
        if (row.series, row.run, row.metric) not in marked:
            decisions.append(
                Decision(
                    id=rundir.content_id(row.series, row.run, row.metric),
                    time=datetime.fromtimestamp(row.time, timezone.utc),
                    who=row.who,
                    action="accept",
                    text=row.reason,
                    marks=(Mark(row.series, row.metric, row.run, row.run_time),),
                )
            )
    return in_order(decisions)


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
    return [Post(**row._asdict()) for row in store.query(sa.select(schema.posts))] if store.format > 1 else []


def claim(store: Store, posts: Iterable[Post]) -> list[Post]:
    """Record and return those that are new. Of several callers with the same posts, one gets them all."""
    return store.write(partial(_claim, sorted(posts)))


def release(store: Store, posts: Iterable[Post]) -> None:
    """Forget posts that are known not to have arrived."""

    def forget(connection: sa.Connection) -> None:
        for post in sorted(posts):
            connection.execute(schema.posts.delete().filter_by(**_key(post)))

    store.write(forget)


def read_notices(store: Store) -> dict[str, float]:
    """What format 1 recorded of its posts: by a hash of webhook, branch, series and check, the newest run's time."""
    return {row.id: row.time for row in store.query(sa.select(schema.notices))}


def add_notices(store: Store, notices: dict[str, float]) -> None:
    def insert(connection: sa.Connection) -> None:
        for key in sorted(notices.keys() - set(connection.scalars(sa.select(schema.notices.c.id)))):
            connection.execute(schema.notices.insert(), {"id": key, "time": notices[key]})

    store.write(insert)


def _key(post: Post) -> dict[str, str]:
    return {"channel": post.channel, "incident": post.incident, "event": post.event}


def _claim(posts: list[Post], connection: sa.Connection) -> list[Post]:
    new = []
    for post in posts:
        if connection.scalar(sa.select(schema.posts.c.event).filter_by(**_key(post))) is None:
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
            _keep_acceptances(decision, connection)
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


def _keep_acceptances(decision: Decision, connection: sa.Connection) -> None:
    """Dashboards that were built on format 1 read this table."""
    table = schema.acceptances
    for mark in decision.marks if decision.action == "accept" else ():
        key = {"series": mark.series, "run": mark.run, "metric": mark.check[:64]}
        connection.execute(table.delete().filter_by(**key))
        said = {"reason": decision.text, "who": decision.who, "time": decision.time.timestamp()}
        connection.execute(table.insert(), key | said)
