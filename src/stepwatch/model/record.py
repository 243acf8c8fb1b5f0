"""The record: every event of every incident, and the incidents that they add up to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from stepwatch.model.decision import Decision
from stepwatch.model.incident import Event, Hit, Incident, by_size


@dataclass(frozen=True)
class Checkpoint:
    """That the record holds all that the runs showed up to some time, so they need not be judged again."""

    time: int
    """In Unix seconds."""
    runs: int
    """A tally of those that had begun by then, and of decisions on them. A back-fill or a correction changes it."""


def incidents_in(events: Iterable[Event]) -> dict[str, Incident]:
    """By id."""
    by_incident: dict[str, list[Event]] = {}
    for event in sorted(events, key=lambda event: event.number):
        by_incident.setdefault(event.about.id, []).append(event)
    return {name: incident_of(own) for name, own in by_incident.items()}


def incident_of(events: Sequence[Event]) -> Incident:
    """From its events, in their order."""
    hits = {hit.key: hit for event in events for hit in event.hits}
    return Incident(**vars(events[0].about), hits=in_order(hits.values()), events=tuple(events))


def in_order(hits: Iterable[Hit]) -> tuple[Hit, ...]:
    return tuple(sorted(hits, key=lambda hit: (not hit.fails, hit.state == "withdrawn", by_size(hit))))


def with_decisions(incident: Incident, decisions: Iterable[Decision], owner: str | None = None) -> Incident:
    """With what was said of it, oldest first. An empty note takes back the one before it, and neither is shown."""
    said: list[Decision] = []
    for decision in (each for each in decisions if each.incident == incident.id):
        if decision.action != "note" or decision.text:
            said.append(decision)
        elif notes := [each for each in said if each.action == "note"]:
            said.remove(notes[-1])
    texts = {each.action: each.text for each in said}
    return replace(
        incident, decisions=tuple(said), owner=texts.get("owner") or owner, ticket=texts.get("ticket") or None
    )


def event_to_json(event: Event) -> dict[str, Any]:
    import msgspec  # few commands need it

    document: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(event, enc_hook=float))
    return document


def event_from_json(data: object) -> Event:
    """A damaged document raises ValueError."""
    import msgspec

    event = msgspec.convert(data, Event)
    times = [
        event.time,
        *(time for hit in event.hits for time in (hit.since, hit.began, hit.opened, hit.closed)),
    ]
    if any(time and time.tzinfo is None for time in times):
        raise ValueError("a time has no zone")
    return event
