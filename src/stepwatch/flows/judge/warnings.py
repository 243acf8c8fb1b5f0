"""What a reader of the verdicts must know besides. A warning changes no verdict and no exit status."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from stepwatch import rundir
from stepwatch.analysis.gate.silences import stale_after
from stepwatch.analysis.gate.subjects import day, moment
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.errors import UserError
from stepwatch.flows.judge.loading import Branch, LoadedSuite
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.incident import Incident
from stepwatch.model.run import Note
from stepwatch.model.verdict import Stale
from stepwatch.reports.incidents import headline
from stepwatch.store.store import Store
from stepwatch.text import count, natural_order, some

if TYPE_CHECKING:
    from stepwatch.flows.execute.batches import Batch

_AHEAD = 86400
_Suites = Sequence[tuple[LoadedSuite, JudgedSuite]]


def of_check(
    suites: _Suites,
    incidents: Sequence[Incident],
    branch: Branch | None,
    now: float,
    store: Store,
    workspace: Workspace,
) -> list[Note]:
    notes = [*_of_branches(suites, incidents, branch, workspace), *_of_dates(suites, now)]
    if owed := store.missing(outbox.owed(workspace)):
        message = (
            f"the store lacks {count(len(owed), 'run')} of this machine; `stepwatch store sync` delivers them"
        )
        notes.append(Note("undelivered", message))
    for batch in unfinished_batches():
        message = (
            f"`stepwatch run` ended with {count(len(batch.unfinished), 'run')} of {batch.suite} unfinished, so some "
            "verdicts rest on older runs; `stepwatch run --resume` carries on"
        )
        notes.append(Note("unfinished", message))
    return list(dict.fromkeys(notes))


def unfinished_batches() -> "list[Batch]":
    """What a `run` on this machine left that was killed, interrupted or detached."""
    if any(rundir.batches_folder().glob("*.json")):
        from stepwatch.flows.execute.batches import abandoned  # it brings in the launchers and trainers

        with suppress(UserError):  # a damaged record is for `run` to name
            return [batch for batch in abandoned() if batch.resumable and batch.unfinished]
    return []


def _of_branches(
    suites: _Suites, incidents: Sequence[Incident], branch: Branch | None, workspace: Workspace
) -> Iterator[Note]:
    told = {incident.id for incident in incidents if incident.state == "open"}
    for loaded, judged in suites:
        own, base = loaded.branch
        if base and branch is None and loaded.asked:
            message = (
                f"the newest runs are of the pull request from {own}, so that is judged; "
                f"for its base, give branch={base}"
            )
            yield Note("pull-request", message)
        elsewhere = {subject.history.key for subject in loaded.selected} - {
            each.history.key for each in loaded.asked
        }
        for incident in judged.incidents if own and not base else ():
            is_own = loaded.is_trunk or incident.branch == own
            is_hidden = incident.id not in told and any(hit.series in elsewhere for hit in incident.hits)
            if incident.fails and is_own and is_hidden:
                told.add(incident.id)
                message = (
                    f"the branch {own} is not judged here, and has the open incident {incident.id}: "
                    f"{headline(incident)}; give branch={own}"
                )
                yield Note("other-branch", message)
    if workspace.context.base_branch and branch is None:
        yield Note("no-own-runs", "this pull request has no stored run, so the verdicts say nothing about it")


def _of_dates(suites: _Suites, now: float) -> Iterator[Note]:
    """One warning of each kind, however many suites it is about."""
    ahead, stopped = [], []
    for loaded, _ in suites:
        if not loaded.asked:
            continue
        times = max((subject.line.judged["time"] for subject in loaded.subjects), key=lambda each: each[-1])
        if times[-1] - now > _AHEAD:
            ahead.append(times[-1])
        if now - times[-1] > stale_after(times):
            stopped.append((loaded.name, float(times[-1])))
    if ahead:
        message = (
            f"a run is dated {day(max(ahead))}, in the future, and hides those made before then; "
            "`stepwatch runs` lists it and `stepwatch store remove` removes it"
        )
        yield Note("future", message)
    if stopped:
        yield _stale(sorted(stopped, key=lambda each: natural_order(each[0] or "")), now)


def _stale(stopped: Sequence[tuple[str | None, float]], now: float) -> Stale:
    """Of suites with the time of their newest run."""
    name, newest = stopped[0]
    if len(stopped) == 1:
        which = f"of {name} " if name else ""
        message = (
            f"the newest run {which}is from {day(newest)}; `silence` in the suite's checks makes that fail"
        )
    else:
        names = some(suite or "(no suite)" for suite, _ in stopped)
        last = day(max(time for _, time in stopped))
        message = (
            f"{count(len(stopped), 'suite')} have had no run since {last} or earlier: {names}; "
            "`silence` in a suite's checks makes that fail"
        )
    return Stale("stale", message, name, moment(newest), moment(now) - moment(newest), len(stopped) - 1)
