"""Runs that were removed or superseded. A decision records it, so that no import or sync brings them back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from stepwatch import rundir
from stepwatch.flows.keep import decision_files, decisions
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import Action, Decision, removed
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import RunInfo
from stepwatch.model.series import series_key
from stepwatch.store.decisions import in_order
from stepwatch.store.store import batches

_RUNS_A_DECISION = 20_000
"""So many fit in one statement of any database."""
_DIGEST_LENGTH = 8


def take_out(
    runs: Sequence[RunInfo], workspace: Workspace, successors: Mapping[str, str] | None = None
) -> None:
    """Remove runs, or supersede each with the one that `successors` has for its id.

    The decision comes first, and sets the runs aside if a kill leaves them in the store.
    """
    action: Action = "supersede" if successors else "remove"
    reason = "a fuller or corrected version was imported" if successors else "removed with `store remove`"
    new = []
    for some in batches(runs, _RUNS_A_DECISION):
        decision = decisions.made(action, reason, workspace, runs=tuple(run.id for run in some))
        following = tuple(successors[run.id] for run in some) if successors else ()
        new.append(replace(decision, digests=tuple(map(_digest, some)), successors=following))
    decisions.record(new, workspace)
    with workspace.open_store(write=True) as store:
        store.remove(run.id for run in runs)


def bring_back(ids: Iterable[str], workspace: Workspace) -> None:
    some = batches(ids, _RUNS_A_DECISION)
    decisions.record(
        [decisions.made("restore", "imported again", workspace, runs=tuple(each)) for each in some], workspace
    )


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
        return run.id in self.by_run and self._digests.get(run.id) in (None, _digest(run))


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
