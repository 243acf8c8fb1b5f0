"""Runs that were removed or superseded. A decision records it, so that no import or sync brings them back."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from stepwatch import rundir
from stepwatch.flows.keep import decision_files, decisions
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import Decision, removed, set_aside
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import RunInfo
from stepwatch.model.series import series_key
from stepwatch.store.decisions import in_order
from stepwatch.store.store import batches

_RUNS_A_DECISION = 20_000
"""So many fit in one statement of any database."""
_DIGEST_LENGTH = 8


def take_out(runs: Sequence[RunInfo], workspace: Workspace) -> None:
    """The decision comes first, and sets the runs aside if a kill leaves them in the store."""
    removing = [
        decisions.made(
            "remove",
            "removed with `store remove`",
            workspace,
            runs=tuple(run.id for run in some),
            digests=tuple(map(_digest, some)),
        )
        for some in batches(runs, _RUNS_A_DECISION)
    ]
    decisions.record(removing, workspace)
    with workspace.open_store(write=True) as store:
        store.remove(run.id for run in runs)


def supersessions(
    replacements: Sequence[tuple[RunInfo, RunInfo]], known: Sequence[Decision], workspace: Workspace
) -> list[Decision]:
    """What replaces each old run with its new one. A run that was set aside stays so in its new version."""
    superseding = [
        decisions.made(
            "supersede",
            "a fuller or corrected version was imported",
            workspace,
            runs=tuple(old.id for old, _ in some),
            digests=tuple(_digest(old) + _digest_of_suspects(old) for old, _ in some),
            successors=tuple(new.id for _, new in some),
        )
        for some in batches({old.id: (old, new) for old, new in replacements}.values(), _RUNS_A_DECISION)
    ]
    aside, heirs = set_aside(known), dict[str, list[str]]()
    for old, new in replacements:
        if old.id in aside and aside[old.id].action == "invalidate":
            heirs.setdefault(aside[old.id].id, []).append(new.id)
    inherited = [
        replace(each, id=rundir.new_id(), runs=tuple(heirs[each.id])) for each in known if each.id in heirs
    ]
    return [*superseding, *inherited]


def restorations(ids: Iterable[str], workspace: Workspace) -> list[Decision]:
    some = batches(ids, _RUNS_A_DECISION)
    return [decisions.made("restore", "imported again", workspace, runs=tuple(each)) for each in some]


def removed_from_any_store() -> set[str]:
    """By the decisions of the home. `store sync` hands those to every store, so an import must take them back."""
    decided = in_order(decision_files.found_in(rundir.decisions_folder(), []))
    return {run for run, decision in removed(decided).items() if decision.action == "remove"}


class Removals:
    """What some decisions, oldest first, keep out of a store."""

    def __init__(self, decided: Sequence[Decision]) -> None:
        self.by_run = removed(decided)
        self._digests = {
            run: digest for each in decided for run, digest in zip(each.runs, each.digests, strict=False)
        }

    def keeps_out(self, run: RunInfo) -> bool:
        """A mistaken import is undone by removing its runs, so one that is read with other options comes back."""
        if run.id not in self.by_run:
            return False
        return (_digest(run) + _digest_of_suspects(run)).startswith(self._digests.get(run.id, ""))

    def has_superseded(self, run_id: str) -> bool:
        return run_id in self.by_run and self.by_run[run_id].action == "supersede"


def _digest_of_suspects(run: RunInfo) -> str:
    """Only a row can be edited in those."""
    return "" if run.summary.last is not None else rundir.content_id(run.suspects)[:_DIGEST_LENGTH]


def _digest(run: RunInfo) -> str:
    summary, context = run.summary, run.context
    how = (
        series_key(run),
        context.branch,
        context.base_branch,
        run.outcome,
        summary.rule,
        summary.value_of(STEP_TIME),
    )
    return rundir.content_id(*how)[:_DIGEST_LENGTH]
