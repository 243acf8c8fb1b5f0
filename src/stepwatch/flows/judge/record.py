"""Keeps the record of incidents up to date. Only a suite's own settings write to it, never one command's flags."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.judge.check import Checked, NothingToJudge, check
from stepwatch.flows.keep.events import append
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.incident import Culprit, Event
from stepwatch.model.record import incidents_in
from stepwatch.model.run import Note
from stepwatch.store import schema
from stepwatch.store.history import newest_time
from stepwatch.store.record import add_checkpoint, checkpoint_at, newest_checkpoint, read_events

_TRIES = 50
_ONLY_HERE = "The pull request's runs are judged from this machine's copy, and are not kept on the branch."
_SETTLED = 30 * 86400
"""A checkpoint lies so far behind the newest run, and so far after the checkpoint before it."""


def recorded(
    workspace: Workspace,
    suite: Path | None = None,
    words: Sequence[str] = (),
    *,
    decided_on: Collection[str] = (),
    judged: Checked | None = None,
) -> Checked:
    """Judge every branch, and add what is new to the record. `judged` saves the first try where it is at hand.

    Of the new events, the result has only those that were not this checkout's to record.
    """
    for _ in range(_TRIES):
        checked = judged or check(words, suite=suite, workspace=workspace, every_branch=True, of_today=True)
        if (kept := _keep(checked, workspace, decided_on)) is not None:
            return kept
        judged = None
    raise ServiceError("Other jobs keep adding to the record of incidents. Try again.")


def record_all(workspace: Workspace, suite: Path | None = None) -> list[Note]:
    """After runs have come or gone. That has worked, so a failure here is only a warning."""
    try:
        with workspace.open_store() as store:
            if store.has_runs_only_here:
                return [Note("only-here", f"{store.name} takes no write from this job. {_ONLY_HERE}")]
            settled = min(newest_time(store, None), rundir.now().timestamp()) - _SETTLED
            # Counted first: a run that arrives meanwhile must not pass for judged.
            last, due = (
                newest_checkpoint(store),
                checkpoint_at(store, int(settled)) if store.format > 1 else None,
            )
        checked = recorded(workspace, suite)
        if due and due.runs and not checked.events and (last is None or due.time > last.time + _SETTLED):
            with workspace.open_store(write=True) as store:
                add_checkpoint(store, due)
    except NothingToJudge:
        pass
    except StepwatchError as error:
        return [Note("not-recorded", f"the record of incidents is not up to date yet: {error}")]
    return []


def record_if_allowed(checked: Checked, workspace: Workspace) -> None:
    """What `check` has told stays told. Whoever may only read gets the same answer, and the next writer records it."""
    if checked.events and checked.is_usual and checked.store_format == schema.FORMAT:
        with suppress(StepwatchError):
            _keep(checked, workspace, ())


def record_culprit(incident: str, culprit: Culprit, workspace: Workspace) -> None:
    """A search that is repeated adds nothing."""
    named = [f"{each.key}={each.after}" if each.after else f"no {each.key}" for each in culprit.causes]
    named = [f"{each.id[:12]} {each.subject}, by {each.author}" for each in culprit.commits] or named
    with workspace.open_store(write=True) as store:
        while True:
            events = read_events(store)
            told = incidents_in(events)[incident]
            event = Event(
                about=told.events[0].about,
                number=len(told.events),
                time=rundir.now(),
                event="explained",
                reason=f"a bisection found {', '.join(named)}",
                culprit=culprit,
                owner=told.events[-1].owner,
            )
            if told.culprit == culprit or append(store, [event], len(events), workspace):
                return


def _keep(checked: Checked, workspace: Workspace, decided_on: Collection[str]) -> Checked | None:
    """None where another writer came first."""
    assert checked.is_usual
    events = [event for _, suite in checked.suites for event in _ours(suite, checked, workspace, decided_on)]
    if events:
        with workspace.open_store(write=True) as store:
            if not append(store, events, checked.known_events, workspace):
                return None
    ids = {event.id for event in events}
    left = [event for event in checked.events if event.id not in ids]
    return replace(checked, events=left, known_events=checked.known_events + len(events))


def _ours(
    suite: JudgedSuite, checked: Checked, workspace: Workspace, decided_on: Collection[str]
) -> Iterator[Event]:
    """A suite file speaks only for the branch that it is checked out on, and without one no check can have changed."""
    scope, here = suite.scope, workspace.context
    has_file = checked.suite_name is not None and scope.suite in (None, checked.suite_name)
    is_foreign = has_file and bool(
        here.base_branch or (here.branch and scope.branch not in ("", here.branch))
    )
    by_settings = {event.about.id for event in suite.events if event.by_settings}
    owners = {each.history.key: each.policy.owner for each in suite.subjects}
    hits = {each.id: each.hits for each in suite.incidents}
    for event in suite.events:
        if event.about.id in by_settings and (is_foreign or not has_file):
            continue
        if not is_foreign or event.about.id in decided_on:
            named = (owners.get(hit.series) for hit in hits[event.about.id])
            yield replace(event, owner=next(filter(None, named), None))
