"""Making decisions and finding them again. Each is written to the home first, and then to the store."""

import getpass
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.keep import decision_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import Action, Decision, with_successors
from stepwatch.model.masked import run_masker
from stepwatch.services.git import ask
from stepwatch.store.decisions import add_decisions, in_order, read_decisions
from stepwatch.store.store import Store


def made(action: Action, text: str, workspace: Workspace, **about: Any) -> Decision:
    """A decision of this moment, by whoever runs this command."""
    return Decision(
        id=rundir.new_id(),
        time=rundir.now(),
        who=_who(workspace),
        action=action,
        text=run_masker().text(text.strip()),
        **about,
    )


def record(new: Sequence[Decision], workspace: Workspace) -> None:
    if new:
        with workspace.open_store() as store:
            dated = after(known(store, workspace), new)
        keep(dated, workspace)


def after(earlier: Sequence[Decision], new: Sequence[Decision]) -> list[Decision]:
    """New decisions come after all that are known, whatever the clock of the machine that made those said."""
    first = max([rundir.now(), *(each.time for each in earlier[-1:])])
    return [replace(each, time=first + timedelta(microseconds=n)) for n, each in enumerate(new, 1)]


def keep(decisions: Sequence[Decision], workspace: Workspace) -> None:
    """Store decisions as they are, along with any that a kill or an outage kept out of this store."""
    decision_files.write(decisions, workspace.store_key)
    rundir.hide_from_git()
    try:
        with workspace.open_store(write=True) as store:
            add_decisions(store, [*decisions, *decision_files.made_for(workspace.store_key)])
    except ServiceError as error:
        raise type(error)(
            f"{error} The decision is kept in {rundir.decisions_folder()}, and counts on this machine. "
            "`stepwatch store sync` gives it to the store."
        ) from error


def known(store: Store, workspace: Workspace) -> list[Decision]:
    """Those of a store, and those that were made here for it and have not reached it. Oldest first."""
    return with_successors(in_order([*read_decisions(store), *decision_files.made_for(workspace.store_key)]))


def exchange(store: Store, workspace: Workspace, problems: list[str]) -> None:
    """Give a store the decisions of the home, and the home those of the store."""
    add_decisions(store, decision_files.found_in(rundir.decisions_folder(), problems))
    decision_files.write(read_decisions(store), workspace.store_key)


def _who(workspace: Workspace) -> str | None:
    """The actor of a CI job, or else git's user, or else the system's."""
    if who := workspace.context.actor or ask(Path.cwd(), "config", "--get", "user.name"):
        return who
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return None
