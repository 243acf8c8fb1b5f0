"""What an import replaces is replaced all or not at all, whenever it is killed and whether or not the store answers.

Rows that may correct stored ones wait in `$STEPWATCH_HOME/imports/ID/`, where no sync takes them for new runs. Once
the import has read everything, its record there says so. From then on that import, the next one or `store sync` settles
them: the new rows enter the store in the same transaction in which the old ones leave.
"""

import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stepwatch import rundir
from stepwatch.flows.keep import decision_files, decisions, packs, records, removals, superseding
from stepwatch.flows.keep.superseding import Replacement
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Run
from stepwatch.store.decisions import read_decisions, replace_runs
from stepwatch.store.store import Store

_RECORD = "import.json"
_ABANDONED_SECONDS = 86400


@dataclass(kw_only=True)
class PendingImport:
    store: str
    """The key of the store that it was meant for."""
    restore: bool
    rows: list[str] = field(default_factory=list)
    """The id of each row of the import, also of those that need not wait."""
    repeats_rows: bool = False
    """Whether the store was found to have some of them."""
    logs: list[str] = field(default_factory=list)
    """The ids of its logs, which may be fuller or shorter copies of stored ones."""
    dated_by_user: bool = False
    id: str = field(default_factory=lambda: f"{rundir.now():%Y%m%dT%H%M%S%f}-{rundir.new_id()}")
    format: Literal[1] = 1

    @property
    def folder(self) -> Path:
        return _folder() / self.id

    def hold(self, rows: Sequence[Run]) -> None:
        packs.write(rows, self.folder / rundir.PACKS)

    def commit(self) -> None:
        records.write(self.folder / _RECORD, records.as_data(self))


@dataclass
class Corrected:
    added: list[str] = field(default_factory=list)
    replaced: list[Replacement] = field(default_factory=list)
    doubtful: list[Replacement] = field(default_factory=list)


def is_any_pending() -> bool:
    return any(_folder().glob("*/"))


def waiting_for(workspace: Workspace) -> list[str]:
    """The ids of the rows and logs in the imports that wait for its store."""
    found = (records.read(path, PendingImport) for path in _folder().glob(f"*/{_RECORD}"))
    own = (pending for pending in found if pending and pending.store == workspace.store_key)
    return [run_id for pending in own for run_id in (*pending.rows, *pending.logs)]


def settle(store: Store, workspace: Workspace, of_any_store: bool = False) -> Corrected:
    """Finish the imports that wait, oldest first."""
    settled = Corrected()
    if not is_any_pending():
        return settled
    with rundir.locked(_folder()):
        for folder in sorted(_folder().glob("*/")):
            pending = records.read(folder / _RECORD, PendingImport)
            if pending and (of_any_store or pending.store == workspace.store_key):
                _settle_rows(pending, store, workspace, settled)
                _settle_logs(pending, store, workspace, settled)
                decision_files.write(read_decisions(store), workspace.store_key)
                (folder / _RECORD).unlink()
                shutil.rmtree(folder)
            elif not pending and time.time() - folder.stat().st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
    return settled


def _settle_rows(pending: PendingImport, store: Store, workspace: Workspace, settled: Corrected) -> None:
    offered = set(pending.rows)
    waiting = packs.found_in(pending.folder / rundir.PACKS)
    for path in reversed(waiting):
        kept_out = removals.Removals(decisions.known(store, workspace))
        held = packs.read(path)
        rows = superseding.under_own_ids(held, store, kept_out)
        offered.difference_update(run.id for run in held)
        offered.update(run.id for run in rows)
        rows = [run for run in rows if pending.restore or not kept_out.keeps_out(run)]
        missing = set(store.missing(run.id for run in rows))
        new = [run for run in rows if run.id in missing]
        pending.repeats_rows |= len(new) < len(rows)
        found = superseding.of_rows(new, offered, pending.repeats_rows, store)
        _replace(new, found.certain, store, workspace)
        _keep_in_home(rows, is_long=len(waiting) > 1)
        settled.added += [run.id for run in new]
        settled.replaced += found.certain
        settled.doubtful += found.doubtful


def _settle_logs(pending: PendingImport, store: Store, workspace: Workspace, settled: Corrected) -> None:
    kept_out = removals.Removals(decisions.known(store, workspace))
    folders = filter(rundir.is_finished, map(rundir.path_of, pending.logs))
    logs = [run for run in map(rundir.read, folders) if not kept_out.keeps_out(run)]
    cut_short = list(superseding.of_logs(logs, store, pending.dated_by_user))
    missing = set(store.missing(run.id for run in logs))
    _replace([run for run in logs if run.id in missing], cut_short, store, workspace)
    settled.replaced += cut_short


def _replace(
    new: Sequence[Run], replacements: Sequence[Replacement], store: Store, workspace: Workspace
) -> None:
    known = decisions.known(store, workspace)
    once_removed = removals.removed_from_any_store() | removals.Removals(known).by_run.keys()
    decided = [
        *removals.restorations([run.id for run in new if run.id in once_removed], workspace),
        *removals.supersessions(replacements, known, workspace),
    ]
    replace_runs(store, new, [old.id for old, _ in replacements], decisions.after(known, decided))


def _keep_in_home(rows: Sequence[Run], is_long: bool) -> None:
    if is_long or len(rows) > packs.FEW:
        packs.write(rows)
        return
    for run in rows:
        if not rundir.is_finished(rundir.path_of(run.id)):
            rundir.write(run)


def _folder() -> Path:
    return rundir.home() / "imports"
