"""The runs that are owed to a store, so that neither an outage nor a kill keeps one out of it.

A run is owed from before it starts: `$STEPWATCH_HOME/outbox/ID` then holds a hash of the store's address.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError
from stepwatch.flows.keep import corrections
from stepwatch.flows.keep.workspace import Workspace


def promise(ids: Iterable[str], workspace: Workspace) -> None:
    """Owe runs to a store, and to no other."""
    _folder().mkdir(parents=True, exist_ok=True)
    for run_id in ids:
        rundir.write_atomically(_folder() / run_id, workspace.store_key.encode())


def withdraw(ids: Iterable[str]) -> None:
    for run_id in ids:
        (_folder() / run_id).unlink(missing_ok=True)


def owed(workspace: Workspace) -> list[str]:
    """The ids of the finished runs that are owed to a store."""
    found = []
    for path in sorted(_folder().glob("*")):
        with suppress(FileNotFoundError):  # another stepwatch has just delivered it
            if (
                rundir.is_finished(rundir.path_of(path.name))
                and path.read_bytes() == workspace.store_key.encode()
            ):
                found.append(path.name)
    return found


def deliver(workspace: Workspace) -> list[str]:
    """Store the runs that are owed, and return the ids that were new to the store."""
    ids, runs = owed(workspace), []
    for run_id in ids:
        with suppress(UserError):  # a damaged one must not fail every night; `store sync` names it
            runs.append(rundir.read(rundir.path_of(run_id)))
    added = workspace.save(runs) if runs else []
    withdraw(ids)
    return added


def deliver_if_allowed(workspace: Workspace) -> None:
    """For commands that read. Whoever may not write must still get their answer."""
    with suppress(StepwatchError):
        deliver(workspace)
        if corrections.waiting_for(workspace):
            with workspace.delivering() as store:
                corrections.settle(store, workspace)


def undelivered(workspace: Workspace) -> list[str]:
    """The ids of the runs that are owed to a store, and of those in the imports that wait for it."""
    return list({*owed(workspace), *corrections.waiting_for(workspace)})


def _folder() -> Path:
    return rundir.home() / "outbox"
