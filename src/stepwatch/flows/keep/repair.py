"""Rebuilds a damaged SQLite store from the home, and from whatever can still be read of it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError
from stepwatch.flows.keep import decision_files, event_files, events, upkeep
from stepwatch.flows.keep.workspace import STORE_FILE, Workspace
from stepwatch.model.decision import removed
from stepwatch.model.run import Run
from stepwatch.store import salvage
from stepwatch.store.database import parse_url
from stepwatch.store.decisions import add_decisions, claim, read_decisions, read_posts
from stepwatch.store.git.address import is_git
from stepwatch.store.record import read_events
from stepwatch.store.store import Store, batches


@dataclass(frozen=True)
class Repaired:
    store: str
    kept: str
    """Where the damaged file is now."""
    from_home: int
    from_file: int
    """The runs that the home does not have."""
    lost: list[str]
    """Ids that the damaged file lists, of runs that neither it nor the home can give."""
    listed_all: bool
    """Whether the damaged file could still tell every run that it had."""
    problems: list[str]


def repair(workspace: Workspace) -> Repaired:
    """Nothing is deleted. After a kill it may be run again, and then reads every file that it has moved aside."""
    path = _path(workspace)
    if path.exists():
        _move_aside(path)
    damaged = sorted(each for each in path.parent.glob("*") if _is_moved(each, path))
    if not damaged:
        raise UserError(f"{path}: there is no such store. `stepwatch store sync` makes one from the home.")
    with workspace.open_store(write=True) as store:
        for file in damaged:
            _salvage_record(file, store, workspace)
        synced = upkeep.sync(workspace)
        listings = [salvage.listed_runs(file) for file in damaged]
        gone = removed(read_decisions(store))
        wanted = sorted({run for ids, _ in listings for run in ids if run not in gone})
        saved = sum(len(store.add(_readable(file, store.missing(wanted)))) for file in reversed(damaged))
        lost = store.missing(wanted)
        events.merge(store, event_files.found_in(rundir.events_folder(), [], workspace.store_key))
    return Repaired(
        synced.store, str(damaged[-1]), synced.added, saved, lost, listings[-1][1], synced.problems
    )


def _path(workspace: Workspace) -> Path:
    if is_git(workspace.store_url or ""):
        raise UserError(
            "`store repair` is for an SQLite file. To fetch a branch anew, "
            f"delete this machine's copy of it in {workspace.home / 'branches'}."
        )
    url = parse_url(workspace.store_url or str(workspace.home / STORE_FILE))
    if url.drivername != "sqlite":
        raise UserError(
            "`store repair` is for an SQLite file. Restore the server's backup, "
            "or fill a new database with `stepwatch store sync`."
        )
    return Path(url.database or "").resolve()


def _move_aside(path: Path) -> None:
    """Its journal goes with it: SQLite would play that back into the new file."""
    if not path.is_file():
        raise UserError(f"{path}: not a file. Name an SQLite store.")
    target = path.with_name(f"{path.name}.damaged-{rundir.now():%Y%m%dT%H%M%S%f}")
    with suppress(FileNotFoundError):
        Path(f"{path}-journal").rename(f"{target}-journal")
    path.rename(target)


def _is_moved(file: Path, store: Path) -> bool:
    return file.name.startswith(f"{store.name}.damaged-") and not file.name.endswith("-journal")


def _salvage_record(file: Path, store: Store, workspace: Workspace) -> None:
    with suppress(StepwatchError), Store(str(file)) as old:
        with suppress(StepwatchError):
            decisions = read_decisions(old)
            decision_files.write(decisions, workspace.store_key)
            add_decisions(store, decisions)
        with suppress(StepwatchError):
            event_files.write(read_events(old), workspace.store_key)
        claim(store, read_posts(old))


def _readable(file: Path, ids: list[str]) -> Iterator[Run]:
    """Where some runs cannot be read together, each is tried alone."""
    with suppress(StepwatchError), Store(str(file)) as old:
        for some in batches(ids):
            try:
                yield from list(old.with_steps(old.infos(some)))
            except StepwatchError:
                for run_id in some:
                    with suppress(StepwatchError):
                        yield from old.with_steps(old.infos([run_id]))
