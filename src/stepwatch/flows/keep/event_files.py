"""The home's copy of each incident's events, so that a rebuilt store keeps its ids and posts nothing again.

`$STEPWATCH_HOME/runs/events/INCIDENT-STORE.json` lies among the runs so that it travels with them.
"""

import json
import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path, PurePath

from stepwatch import rundir
from stepwatch.model.incident import Event
from stepwatch.model.record import event_from_json, event_to_json, incidents_in

_WRITERS = 32
"""Each write waits for the disk, and those that wait together share one flush."""


def write(events: Iterable[Event], store_key: str) -> None:
    """They are all the events of some incidents. The store has them, so a home that cannot be written is no error."""

    def write_one(own: Sequence[Event]) -> None:
        path = rundir.events_folder() / f"{own[0].about.id}-{store_key}.json"
        with suppress(*rundir.DAMAGE):
            if len(_read(path)) >= len(own):
                return
        path.parent.mkdir(parents=True, exist_ok=True)
        document = {"format": 1, "events": list(map(event_to_json, own))}
        rundir.write_atomically(path, json.dumps(document).encode())

    with suppress(OSError), ThreadPoolExecutor(_WRITERS) as pool:
        if list(pool.map(write_one, (each.events for each in incidents_in(events).values()))):
            rundir.hide_from_git()


def is_incident(file: PurePath) -> bool:
    return file.parent.name == rundir.EVENTS and bool(
        re.fullmatch(r"[0-9a-f]{7}-[0-9a-f]{16}\.json", file.name)
    )


def found_in(folder: Path, problems: list[str], store_key: str = "") -> list[Sequence[Event]]:
    """The events of each incident in a folder of them. Those that were recorded in some store come first."""
    found: list[Sequence[Event]] = []
    for path in sorted(
        filter(is_incident, folder.glob("*")), key=lambda path: (store_key not in path.name, path)
    ):
        try:
            found.append(_read(path))
        except rundir.DAMAGE as error:
            problems.append(f"{path}: a damaged incident ({error}). Copy it again, or remove it.")
    return found


def _read(path: Path) -> list[Event]:
    events = list(map(event_from_json, json.loads(path.read_bytes())["events"]))
    name = path.name.partition("-")[0]
    if not (events and events[0].hits) or any(each.id != f"{name}-{n}" for n, each in enumerate(events)):
        raise ValueError("its events are not all there")
    return events
