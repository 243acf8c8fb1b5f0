"""Keeps the SQL view of incidents up to date. SQL cannot work them out, so the commands that write leave a copy."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError
from stepwatch.flows.judge.check import Checked, NothingToJudge, check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.incident import Incident
from stepwatch.model.run import Note
from stepwatch.reports.incidents import headline
from stepwatch.reports.terminal.verdicts import suspect_line
from stepwatch.store.incidents import replace_incidents
from stepwatch.store.rows import Row

_SUSPECTS = 10


def update(checked: Checked, workspace: Workspace) -> list[Note]:
    """For the suites and branches that were judged, unless that was as of an earlier date."""
    if checked.as_of:
        return []
    scopes = {rundir.content_id(loaded.name, loaded.branch) for loaded, _ in checked.suites}
    return _write(checked, scopes, workspace)


def refresh(workspace: Workspace, suite: Path | None = None) -> list[Note]:
    """Judge everything, and write all anew."""
    try:
        checked = check(suite=suite, workspace=workspace, every_branch=True)
    except NothingToJudge:
        checked = Checked({}, [], [], [], [], None)
    except UserError as error:
        return _stale(error)
    return _write(checked, None, workspace)


def _stale(error: StepwatchError) -> list[Note]:
    """A broken suite file, or a user who may not delete rows, must not fail a command that has done its work."""
    return [Note("view-stale", f"the SQL view of incidents was not brought up to date: {error}")]


def _write(checked: Checked, scopes: Collection[str] | None, workspace: Workspace) -> list[Note]:
    """A branch inherits the incidents of the one that it began from, which alone lists them."""
    rows: dict[str, Row] = {}
    for loaded, judged in checked.suites:
        own, base = loaded.branch
        for incident in () if base else judged.incidents:
            if loaded.is_trunk or incident.branch == own:
                rows.setdefault(incident.id, _row(incident, rundir.content_id(loaded.name, loaded.branch)))
    try:
        with workspace.open_store(write=True) as store:
            replace_incidents(store, list(rows.values()), scopes)
    except StepwatchError as error:
        return _stale(error)
    return []


def _row(incident: Incident, scope: str) -> Row:
    times = {name: getattr(incident, name) for name in ("began", "opened", "closed", "muted_until")}
    suspects = [suspect_line(replace(suspect, link=None)) for suspect in incident.suspects[:_SUSPECTS]]
    return {
        **{
            name: getattr(incident, name)
            for name in ("id", "suite", "branch", "kind", "state", "host", "owner", "ticket")
        },
        **{name: time and time.timestamp() for name, time in times.items()},
        "scope": scope,
        "title": headline(incident),
        "cases": "; ".join(incident.cases),
        "suspects": "; ".join(suspects) or None,
        "worse_by": incident.change,
        "fails": int(incident.fails),
        "as_of": rundir.now().timestamp(),
    }
