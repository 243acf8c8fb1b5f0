"""The events that carry the incidents of format 2 into the record, and the decisions and posts that go with them.

They follow from what was stored, and never from the detector. The same store always gives the same ones.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from stepwatch.model.times import moment
from stepwatch.rundir import content_id
from stepwatch.store.migrations.earlier import Earlier, Json, PostRow, seconds
from stepwatch.store.migrations.sketches import Sketch, bare_hit, sketch_of

_STATES = {"accept": "accepted", "invalid": "invalid", "reopen": "open"}
_TOLD = ("open", "closed", "gone")
"""How format 2 began the name of a post of an incident's state. The number of times that it had reopened follows."""
_TAKEN_OVER = "taken over from an earlier release"


@dataclass
class Seeds:
    decisions: list[Json] = field(default_factory=list)
    events: list[Json] = field(default_factory=list)
    posts: list[PostRow] = field(default_factory=list)


def seeds_of(store: Earlier, posts: Sequence[PostRow], without: Collection[str] = ()) -> Seeds:
    """For each incident that is named anywhere and is not on record, `without` some. `posts` are of format 2."""
    seeds = Seeds(decisions=list(store.acceptances), posts=list(posts))
    record: dict[str, list[Json]] = {}
    for event in store.events:
        record.setdefault(event["about"]["id"], []).append(event)
    posts_of: dict[str, list[PostRow]] = {}
    for post in (post for post in posts if post.scope):
        posts_of.setdefault(post.incident, []).append(post)
    named = [*(each["incident"] for each in reversed(store.decisions)), *sorted(posts_of)]
    named.sort(key=lambda name: "gone" in _last_told(posts_of.get(name, ())).values())
    sketches: dict[str, Sketch] = {}
    heirs: dict[str, str] = {}
    hits = {name: _hits_in(events) for name, events in record.items()}
    for name in dict.fromkeys([*sorted(store.incidents), *filter(None, named)]):
        if name not in record and name not in without:
            sketch = sketches[name] = sketch_of(
                name, store, posts_of.get(name, ()), _judged_until(name, store)
            )
            heir = None if name in store.incidents else _heir(sketch, hits)
            if heir:
                heirs[name] = heir
            else:
                hits[name] = sketch.hits
    seeds.decisions += [
        each | {"id": content_id(each["id"], heirs[each["incident"]]), "incident": heirs[each["incident"]]}
        for each in store.decisions
        if each["incident"] in heirs
    ]
    decided = sorted([*store.decisions, *seeds.decisions], key=lambda each: seconds(each["time"]))
    decided = [each for each in decided if each["action"] in _STATES]
    for name, sketch in sketches.items():
        told = set(_last_told(posts_of.get(name, ())).values())
        if sketch.hits or name in store.incidents or "gone" in told or store.incidents:
            if _is_over(name, told, store):
                seeds.decisions += _for_later_cases(sketch, decided, store)
            record[name] = list(_events(sketch, decided, told, heirs.get(name), store))
            seeds.events += record[name]
    for name, own in posts_of.items():
        for each in filter(record.__contains__, (name, heirs.get(name, ""))):
            if each == name or each not in posts_of:
                seeds.posts += _numbered(own, record[each])
    return seeds


def sow(seeds: Seeds, connection: sa.Connection) -> None:
    """Add those that the tables of format 3 lack."""

    def insert(table: str, key: str, rows: Sequence[Json]) -> None:
        stored = set(map(tuple, connection.exec_driver_sql(f"SELECT {key} FROM {table}"))) if rows else set()
        keyed = {tuple(row[name] for name in key.split(", ")): row for row in rows}
        if new := [row for name, row in keyed.items() if name not in stored]:
            connection.execute(sa.table(table, *map(sa.column, new[0])).insert(), new)

    known = connection.exec_driver_sql("SELECT COUNT(*) FROM stepwatch_events").scalar_one()
    decisions = [
        {"id": each["id"], "time": seconds(each["time"]), "data": json.dumps(each)}
        for each in seeds.decisions
    ]
    events = [
        {"id": f"{each['about']['id']}-{each['number']}", "place": place, "data": json.dumps(each)}
        for place, each in enumerate(seeds.events, known)
    ]
    insert("stepwatch_decisions", "id", decisions)
    insert("stepwatch_events", "id", events)
    insert("stepwatch_posts", "channel, incident, event", [post._asdict() for post in seeds.posts])


def _judged_until(name: str, store: Earlier) -> float:
    row = store.incidents.get(name)
    return min(row.as_of, store.newest_time) if row else store.newest_time


def _is_over(name: str, told: Collection[str], store: Earlier) -> bool:
    row = store.incidents.get(name)
    return bool(row.state != "open") if row else "closed" in told


def _key(hit: Json) -> tuple[str, str]:
    return hit["series"], hit["finding"]["check"]


def _hits_in(events: Sequence[Json]) -> list[Json]:
    hits = {_key(hit): hit for event in events for hit in event["hits"]}
    return [hit for hit in hits.values() if hit.get("state") != "withdrawn"]


def _heir(sketch: Sketch, hits: dict[str, list[Json]]) -> str | None:
    """Format 2 gave an incident a new id where its first runs changed, and what was said of it still held."""
    own = {_key(hit): hit for hit in sketch.hits}
    for name, theirs in hits.items():
        for a, b in ((hit, own[_key(hit)]) for hit in theirs if _key(hit) in own):
            if seconds(a["since"]) < seconds(b["opened"]) and seconds(b["since"]) < seconds(a["opened"]):
                return name
    return None


def _last_told(posts: Sequence[PostRow]) -> dict[str, str]:
    """By channel: whether it was last told that the incident is open, closed or gone."""
    told = [(post.channel, *post.event.split()) for post in posts if post.event.split()[0] in _TOLD]
    return {channel: word for channel, word, _ in sorted(told, key=lambda x: (int(x[2]), _TOLD.index(x[1])))}


def _last_word(sketch: Sketch, hit: Json, decided: Sequence[Json]) -> Json | None:
    """The newest decision on the state of a hit. One that names no incident is of what was failing when it was made."""
    key = hit["series"], sketch.about["host"] or hit["finding"]["check"]
    for decision in reversed(decided):
        for mark in (mark for mark in decision["marks"] if (mark["series"], mark["check"]) == key):
            was_failing = seconds(hit["began"]) <= mark["time"] and (mark.get("opened") or 0) <= seconds(
                hit["opened"]
            )
            if decision["incident"] == sketch.about["id"] or (decision["incident"] is None and was_failing):
                return decision
    return None


def _closing(sketch: Sketch, decided: Sequence[Json]) -> Json | None:
    """The decision that closed the whole incident."""
    last = [each for each in decided if each["incident"] == sketch.about["id"]][-1:]
    return next((each for each in last if each["action"] != "reopen"), None)


def _for_later_cases(sketch: Sketch, decided: list[Json], store: Earlier) -> Iterator[Json]:
    """In format 2, a decision also closed cases that it did not name. They stay closed, as large as they are now."""
    if (closing := _closing(sketch, decided)) is None:
        return
    unnamed = [hit for hit in sketch.hits if sketch.about["host"] or not _last_word(sketch, hit, decided)]
    marks = [
        {"series": hit["series"], "check": hit["finding"]["check"], "run": run.id, "time": run.time}
        for hit in unnamed
        for run in store.runs_of(hit["series"])[-1:]
    ]
    if marks:
        decided.append(closing | {"id": content_id(closing["id"], "later cases"), "marks": marks})
        yield decided[-1]


def _events(
    sketch: Sketch, decided: Sequence[Json], told: Collection[str], heir: str | None, store: Earlier
) -> Iterator[Json]:
    row, until = store.incidents.get(sketch.about["id"]), _judged_until(sketch.about["id"], store)
    hits = sketch.hits or [
        bare_hit(sketch.headline.subject, "", sketch.headline.check, row.opened if row else until)
    ]
    is_gone = heir or not sketch.hits or (not row and "gone" in told)
    is_over = _is_over(sketch.about["id"], told, store)
    ended = []
    for hit in hits:
        word = _last_word(sketch, hit, decided) if hit["finding"]["check"] != "limits" else None
        if is_gone:
            ended.append(_ended(hit, "withdrawn", until))
        elif (
            word and word["action"] != "reopen" and (row or is_over)
        ):  # else it may have cases that are unknown
            ended.append(_ended(hit, _STATES[word["action"]], seconds(word["time"])))
        elif is_over:
            ended.append(_ended(hit, "fixed", row.closed if row else until))

    def event(number: int, kind: str, time: str, reason: str, changed: Sequence[Json], is_news: bool) -> Json:
        said = {"time": time, "event": kind, "reason": reason, "is_news": is_news, "hits": changed}
        return {"about": sketch.about, "number": number, **said}

    yield event(0, "opened", min(hit["opened"] for hit in hits), _TAKEN_OVER, hits, True)
    time = max((hit["closed"] for hit in ended), default=moment(until).isoformat())
    if is_gone:
        reason = f"it goes on as incident {heir}" if heir else "its runs no longer showed it"
        yield event(1, "withdrawn", time, reason, ended, not heir)
    elif len(ended) == len(hits):
        yield event(1, "closed", time, _TAKEN_OVER, ended, True)
    elif not {"closed", "gone"}.isdisjoint(told):
        yield event(1, "reopened", time, _TAKEN_OVER, ended, True)
    elif ended:
        yield event(1, "explained", time, _TAKEN_OVER, ended, False)


def _ended(hit: Json, state: str, time: float) -> Json:
    closed = moment(max(time, seconds(hit["opened"]))).isoformat()
    return hit | {"state": state, "closed": closed} | ({"sketched": closed} if state == "fixed" else {})


def _numbered(posts: Sequence[PostRow], events: Sequence[Json]) -> Iterator[PostRow]:
    """A channel has had every event, unless the incident has closed or reopened since its last post."""
    turn = [each for each in events if each["event"] in ("opened", "reopened", "closed", "withdrawn")][-1]
    for channel, word in _last_told(posts).items():
        is_current = (word == "open") == (turn["event"] in ("opened", "reopened"))
        for event in events if is_current else events[: max(turn["number"], 1)]:
            yield PostRow(channel, event["about"]["id"], str(event["number"]))
