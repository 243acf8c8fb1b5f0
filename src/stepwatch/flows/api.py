"""The Python API: what the commands do, for notebooks and scheduled tasks."""

import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from stepwatch.analysis.gate.lines import joined
from stepwatch.errors import StepwatchError as StepwatchError
from stepwatch.errors import UserError
from stepwatch.flows.judge.check import check as _check
from stepwatch.flows.judge.compare import compare as _compare
from stepwatch.flows.judge.decide import Triage, end_of_mute, said
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.read.analyze import analyze as _analyze
from stepwatch.flows.read.own_metrics import with_own_metrics
from stepwatch.model.incident import Incident
from stepwatch.model.run import Declared, Run, RunInfo
from stepwatch.model.series import identity, series_key
from stepwatch.model.verdict import Verdict
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.store.history import read_histories
from stepwatch.suite.policies import Policies

AnyPath = str | os.PathLike[str]


def analyze(
    *paths: AnyPath, warmup: int | None = None, accelerator: str | None = None, pattern: str | None = None
) -> list[Run]:
    """The runs in logs, event files, folders or archives. Nothing is stored."""
    facts = {"accelerator": require_accelerator(accelerator).name} if accelerator else {}
    return _analyze(
        [os.fspath(path) for path in paths],
        with_own_metrics(Declared(facts=facts, warmup=warmup, pattern=pattern)),
    )


def compare(
    a: AnyPath,
    b: AnyPath,
    *,
    min_change: float | None = None,
    per_token: bool = False,
    suite: AnyPath | None = None,
    store: AnyPath | None = None,
) -> list[Verdict]:
    """Judge `b` against `a`, worst first. Each is a path, a run id or a selection of stored runs."""
    policies = Policies.at(Path(suite) if suite else None, min_change)
    return _compare(
        os.fspath(a), os.fspath(b), policies, per_token=per_token, workspace=_workspace(store, suite)
    )


def check(
    *selection: str,
    suite: AnyPath | None = None,
    min_change: float | None = None,
    store: AnyPath | None = None,
) -> list[Verdict]:
    """Judge the newest runs of the selected series against their history, worst first."""
    found = _check(
        selection,
        suite=Path(suite) if suite else None,
        min_change=min_change,
        workspace=_workspace(store, suite),
    )
    return list(found.verdicts)


def incidents(
    *selection: str, closed: bool = False, suite: AnyPath | None = None, store: AnyPath | None = None
) -> list[Incident]:
    """The open incidents of the selected series, oldest first; with `closed`, all that there have been."""
    return [
        each for each in _triage(suite, store).judged(selection).incidents if closed or each.state == "open"
    ]


def decide(
    *which: str,
    owner: str | None = None,
    ticket: str | None = None,
    note: str | None = None,
    accept: str | None = None,
    invalid: str | None = None,
    reopen: bool = False,
    suite: AnyPath | None = None,
    store: AnyPath | None = None,
) -> list[Incident]:
    """Record what is said of some incidents, named by their ids or by a selection, and return them."""
    texts = said(owner=owner, ticket=ticket, note=note, accept=accept, invalid=invalid, reopen=reopen)
    return _triage(suite, store).incidents(which, texts)


def invalidate(
    *selection: str, reason: str = "", undo: bool = False, store: AnyPath | None = None
) -> list[RunInfo]:
    """Set the selected runs aside, or with `undo` bring them back. Returns those for which that changed anything."""
    return _triage(None, store).invalidate(selection, reason, undo=undo)


def mute(
    *selection: str,
    until: str | datetime | None = None,
    reason: str = "",
    undo: bool = False,
    suite: AnyPath | None = None,
    store: AnyPath | None = None,
) -> list[str]:
    """Mute the selected cases until a time, or for a length such as `14d`; `undo` ends that. Returns their names."""
    if undo == (until is not None):
        raise UserError("Give `until`, such as '14d', or else undo=True.")
    end = None if until is None else end_of_mute(until.isoformat() if isinstance(until, datetime) else until)
    return [verdict.name for verdict in _triage(suite, store).mute(selection, end, reason)]


def open_store(url: AnyPath | None = None) -> "Results":
    """The store at a URL or path; by default the one that the command line would use."""
    _workspace(url).open_store().close()
    return Results(_workspace(url))


@dataclass(frozen=True, repr=False)
class Results:
    """A store, for reading. It connects for each call, so there is nothing to close."""

    _workspace: Workspace

    def runs(self, *selection: str) -> list[RunInfo]:
        """The selected runs, oldest first and without their steps."""
        return self._workspace.find(selection)

    def with_steps(self, *selection: str) -> list[Run]:
        """The selected runs with every step. Selecting none is an error."""
        return self._workspace.load(selection)

    def series(self, *selection: str) -> list[list[RunInfo]]:
        """The selected runs, grouped into those that may be compared."""
        runs = {run.id: run for run in self.runs(*selection)}
        with self._workspace.open_store() as store:
            histories = read_histories(store, {series_key(run): identity(run) for run in runs.values()})
        renames = {(run.suite, old): run.name for run in runs.values() for old in run.control.earlier_names}
        series = ([runs[each] for each in line["id"] if each in runs] for line in joined(histories, renames))
        return list(filter(None, series))


def _triage(suite: AnyPath | None, store: AnyPath | None) -> Triage:
    return Triage(_workspace(store, suite), Path(suite) if suite else None)


def _workspace(url: AnyPath | None, suite: AnyPath | None = None) -> Workspace:
    given = os.fspath(url) if url else os.environ.get("STEPWATCH_STORE")
    return Workspace.named(given, Path(suite) if suite else None)
