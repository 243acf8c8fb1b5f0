"""Decisions live in the home as well as the store, so that a rebuilt store keeps them.

`$STEPWATCH_HOME/runs/decisions/ID.json` is written first. It lies among the runs so that it travels with them.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import Decision, decision_from_json, decision_to_json
from stepwatch.store.decisions import add_decisions, in_order, read_decisions
from stepwatch.store.store import Store


def keep(decisions: Sequence[Decision], workspace: Workspace) -> None:
    """Record decisions, along with any that a kill or an outage kept out of this store."""
    write_files(decisions, workspace)
    rundir.hide_from_git()
    with workspace.open_store(write=True) as store:
        add_decisions(store, [*decisions, *_made_for(workspace)])


def known(store: Store, workspace: Workspace) -> list[Decision]:
    """Those of a store, and those that were made here for it and have not reached it. Oldest first."""
    return in_order([*read_decisions(store), *_made_for(workspace)])


def exchange(store: Store, workspace: Workspace, problems: list[str]) -> None:
    """Give a store the decisions of the home, and the home those of the store."""
    add_decisions(store, found_in(rundir.decisions_folder(), problems))
    write_files(read_decisions(store), workspace)


def write_files(decisions: Iterable[Decision], workspace: Workspace) -> None:
    folder = rundir.decisions_folder()
    for decision in decisions:
        path = folder / f"{decision.id}.json"
        if not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            document = {"format": 1, "store": workspace.store_key, "decision": decision_to_json(decision)}
            rundir.write_atomically(path, json.dumps(document, indent=1).encode())


def found_in(folder: Path, problems: list[str]) -> list[Decision]:
    """The decisions in a folder of them, for whichever store they were made."""
    return [decision for _, decision in _read(folder, problems)]


def _made_for(workspace: Workspace) -> list[Decision]:
    """A damaged file is for `store sync` to name."""
    return [
        decision for store, decision in _read(rundir.decisions_folder(), []) if store == workspace.store_key
    ]


def _read(folder: Path, problems: list[str]) -> Iterator[tuple[str, Decision]]:
    for path in sorted(folder.glob("*.json")):
        try:
            document = json.loads(path.read_bytes())
            yield document["store"], decision_from_json(document["decision"])
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            problems.append(f"{path}: a damaged decision ({error}). Copy it again, or remove it.")
