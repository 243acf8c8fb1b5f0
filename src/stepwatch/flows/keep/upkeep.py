"""Looking after a store and the run directories: deliver, copy, prune, remove."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.keep import (
    corrections,
    decisions,
    event_files,
    events,
    outbox,
    packs,
    post_files,
    removals,
)
from stepwatch.flows.keep.workspace import Workspace, require
from stepwatch.model.decision import removed
from stepwatch.model.job import SCRIPTS
from stepwatch.model.record import incidents_in
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.store.decisions import add_decisions, claim, read_decisions, read_posts
from stepwatch.store.record import read_events
from stepwatch.store.selection import Selection
from stepwatch.store.store import batches
from stepwatch.store.views import create_views


@dataclass
class Moved:
    """What became of the runs that were offered to a store."""

    store: str
    added: int = 0
    present: int = 0
    problems: list[str] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)


def sync(workspace: Workspace) -> Moved:
    """Give a store all that the home has and it lacks: decisions, finished runs, events and posts."""
    folders = {folder.name: folder for folder in rundir.finished(rundir.home() / "runs")}
    with workspace.open_store(write=True) as store:
        moved = Moved(store.name)
        decisions.exchange(store, workspace, moved.problems)
        gone = removed(read_decisions(store))
        wanted = [name for name in folders if name not in gone]
        missing = store.missing(wanted)
        moved.present = len(wanted) - len(missing)
        moved.added = len(store.add(_readable([folders[name] for name in missing], moved.problems)))
        for pack in packs.each_in(packs.own_folder(), moved.problems):
            runs = [run for run in pack if run.id not in gone]
            added = len(store.add_together(runs))
            moved.added += added
            moved.present += len(runs) - added
        moved.added += len(corrections.settle(store, workspace, of_any_store=True).added)
        incidents = event_files.found_in(rundir.events_folder(), moved.problems, workspace.store_key)
        events.take_in(store, incidents, [post_files.path_of(workspace.store_key)], workspace, moved.problems)
        if denied := store.write(create_views):
            message = (
                f"{store.name} lacks some of its views, since it refused {'; '.join(denied)}. "
                "Run this once as a user who may do that."
            )
            moved.warnings.append(Note("no-views", message))
    outbox.withdraw(filter(folders.__contains__, outbox.owed(workspace)))
    return moved


def copy(workspace: Workspace, target_url: str, words: Sequence[str] = ()) -> Moved:
    """Add one store's selected runs, and its decisions, events and posts, to another. It may be repeated."""
    selection = workspace.selection(*words)
    with workspace.open_store() as source:
        require(source, selection, limit=1)
        decided = decisions.known(source, workspace)
        with Workspace(target_url).open_store(write=True) as target:
            add_decisions(target, decided)
            moved, copied, gone = Moved(target.name), set(), removed(read_decisions(target))
            for infos in batches(info for info in source.newest_first(selection) if info.id not in gone):
                missing = set(target.missing(info.id for info in infos))
                moved.added += len(
                    target.add(source.with_steps(info for info in infos if info.id in missing))
                )
                copied |= {info.id for info in infos}
            moved.present = len(copied) - moved.added
            events.merge(target, (each.events for each in incidents_in(read_events(source)).values()))
            claim(target, read_posts(source))
    return moved


def prune(workspace: Workspace, words: Sequence[str], dry_run: bool) -> dict[Path, int]:
    """Delete logs, profiles and outputs from the directories of the selected runs. Figures and steps stay.

    Only stored runs can be selected, so one that is running or undelivered is never touched. Returns the
    bytes of each path.
    """
    sizes: dict[Path, int] = {}
    with workspace.open_store() as store:
        for info in store.newest_first(_narrowed(words, workspace)):
            folder = rundir.path_of(info.id)
            if rundir.is_finished(folder):
                kept = (rundir.RUN_FILE, rundir.STEPS_FILE, *([SCRIPTS] if _needs_scripts(info) else []))
                sizes |= {path: _size(path) for path in sorted(folder.iterdir()) if path.name not in kept}
    for path in () if dry_run else sizes:
        _delete(path)
    return sizes


def _needs_scripts(run: RunInfo) -> bool:
    """Whether the command that repeats a run starts a file of its directory."""
    return f"{run.id}/{SCRIPTS}" in (run.command or "")


def remove(workspace: Workspace, words: Sequence[str], dry_run: bool) -> list[RunInfo]:
    """Delete the selected runs from the store and from the home. They stay out if they are imported again."""
    with workspace.open_store() as store:
        infos = require(store, _narrowed(words, workspace))
    if dry_run:
        return infos
    removals.take_out(infos, workspace)
    packs.remove({info.id for info in infos if info.summary.last is None and not info.command})
    for info in infos:
        _delete(rundir.path_of(info.id))
    return infos


def _narrowed(words: Sequence[str], workspace: Workspace) -> Selection:
    """An unset shell variable must not delete everything."""
    if not "".join(words).strip(", "):
        raise UserError("An empty selection selects every run. If you mean that, write '*'.")
    return workspace.selection(*words)


def _readable(folders: Sequence[Path], problems: list[str]) -> Iterator[Run]:
    for folder in folders:
        try:
            yield rundir.read(folder)
        except UserError as error:
            problems.append(str(error))


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _size(path: Path) -> int:
    return sum(map(_size, path.iterdir())) if _is_folder(path) else path.lstat().st_size


def _delete(path: Path) -> None:
    if _is_folder(path):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
