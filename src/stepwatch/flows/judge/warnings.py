"""What a reader of the verdicts must know besides."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from stepwatch import rundir
from stepwatch.analysis.gate.lines import AHEAD
from stepwatch.errors import UserError
from stepwatch.flows.judge.loading import LoadedSuite
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Note
from stepwatch.model.times import day, moment
from stepwatch.model.verdict import Stale
from stepwatch.store.history import newest_time
from stepwatch.store.store import Store
from stepwatch.text import count, natural_order, some

if TYPE_CHECKING:
    from stepwatch.flows.execute.batches import Batch


def of_check(
    suites: Sequence[LoadedSuite],
    stopped: Mapping[str | None, float],
    is_chosen: bool,
    now: float,
    store: Store,
    workspace: Workspace,
) -> list[Note]:
    """`stopped` has the time of the last run of each suite that has had none for long.

    `is_chosen` says that the branches were asked for, so that a pull request among them is no surprise.
    """
    notes = [*(() if is_chosen else _of_pull_requests(suites)), *_of_the_future(newest_time(store, None))]
    proposed = (subject for each in suites if each.scope.base_branch for subject in each.selected)
    if left_out := [each.history.title for each in proposed if each.line.proposed is None]:
        notes.append(
            Note("not-run", f"not judged, since the pull request has no run of them: {some(left_out)}")
        )
    if stopped:
        notes.append(_stale(sorted(stopped.items(), key=lambda each: natural_order(each[0] or "")), now))
    if owed := store.missing(outbox.undelivered(workspace)):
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


def _of_pull_requests(suites: Sequence[LoadedSuite]) -> Iterator[Note]:
    for scope in (each.scope for each in suites if each.scope.base_branch and each.asked):
        message = (
            f"the newest runs are of the pull request from {scope.branch}, so that is judged; "
            f"for its base, give branch={scope.base_branch}"
        )
        yield Note("pull-request", message)


def _of_the_future(newest: float) -> Iterator[Note]:
    if newest - rundir.now().timestamp() > AHEAD:
        message = f"a run is dated {day(newest)}, in the future; `stepwatch runs` lists it"
        yield Note("future", message)


def _stale(stopped: Sequence[tuple[str | None, float]], now: float) -> Stale:
    """Of suites with the time of their newest run."""
    name, newest = stopped[0]
    advice = "to judge as of then, give until=DATE; what was retired can be accepted"
    if len(stopped) == 1:
        which = f"of {name} " if name else ""
        message = f"the newest run {which}is from {day(newest)}"
    else:
        names = some(suite or "(no suite)" for suite, _ in stopped)
        last = day(max(time for _, time in stopped))
        message = f"{count(len(stopped), 'suite')} have had no run since {last} or earlier: {names}"
    return Stale(
        "stale", f"{message}; {advice}", name, moment(newest), moment(now) - moment(newest), len(stopped) - 1
    )
