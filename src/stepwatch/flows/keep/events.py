"""Adding to the record of incidents, and carrying it from one store or home to another."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from stepwatch.flows.keep import decision_files, event_files, post_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import set_aside
from stepwatch.model.incident import Event, Incident
from stepwatch.model.record import incident_of, incidents_in
from stepwatch.store.decisions import read_decisions
from stepwatch.store.record import adopt_earlier, append_events, read_events
from stepwatch.store.store import Store


def append(store: Store, events: Sequence[Event], known: int, workspace: Workspace) -> bool:
    """As `append_events`. The home gets its copy afterwards, when it is sure that no other writer came first."""
    if not append_events(store, events, known):
        return False
    event_files.write(read_events(store, {event.about.id for event in events}), workspace.store_key)
    return True


def take_in(
    store: Store,
    incidents: Iterable[Sequence[Event]],
    posts: Iterable[Path],
    workspace: Workspace,
    problems: list[str],
) -> None:
    """Give a store, which has the runs and decisions by now, a home's incidents and its files of posts.

    The home of an earlier release has no events. The incidents that its decisions and posts name keep their ids too.
    """
    waiting = merge(store, incidents)
    adopt_earlier(store, post_files.restore(store, posts, problems), waiting)
    decision_files.write(read_decisions(store), workspace.store_key)
    event_files.write(read_events(store), workspace.store_key)


def merge(store: Store, incidents: Iterable[Sequence[Event]]) -> set[str]:
    """Add what another record has beyond this one. Returns the ids that were left out because their runs are."""
    offered = [incident_of(events) for events in incidents]
    present = _with_runs_in(store, offered)
    while True:
        recorded = read_events(store)
        new = list(_beyond(incidents_in(recorded), [each for each in offered if each.id in present]))
        if append_events(store, new, len(recorded)):
            return {each.id for each in offered} - present


def _with_runs_in(store: Store, incidents: Sequence[Incident]) -> set[str]:
    """Without its runs, the gate would withdraw an incident that is true."""
    runs = {
        each.id: {hit.first_bad or hit.last_good for event in each.events for hit in event.hits} - {None}
        for each in incidents
    }
    absent = set(store.missing({str(run) for own in runs.values() for run in own}))
    absent -= set_aside(read_decisions(store)).keys()
    series = {*store.series(), ""}
    return {
        each.id
        for each in incidents
        if (runs[each.id] - absent if runs[each.id] else any(hit.series in series for hit in each.hits))
    }


def _beyond(record: dict[str, Incident], offered: Sequence[Incident]) -> Iterator[Event]:
    """Where two stores have told one change in different ways, this one keeps to its own."""
    told = [record[name] for name in record.keys() - {each.id for each in offered}]
    for incident in offered:
        own = record[incident.id].events if incident.id in record else ()
        is_told_otherwise = not own and any(_tell_one_change(incident, each) for each in told)
        if incident.events[: len(own)] == own and not is_told_otherwise:
            record[incident.id] = incident
            yield from incident.events[len(own) :]


def _tell_one_change(a: Incident, b: Incident) -> bool:
    if (a.kind, a.branch, a.host) != (b.kind, b.branch, b.host):
        return False
    hits = {hit.key: hit for hit in a.hits if hit.state != "withdrawn"}
    pairs = ((hits[hit.key], hit) for hit in b.hits if hit.key in hits and hit.state != "withdrawn")
    return any(one.since < other.opened and other.since < one.opened for one, other in pairs)
