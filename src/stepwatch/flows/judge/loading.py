"""From a store and a selection to the suites that must be judged, each on a branch."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch import rundir
from stepwatch.analysis.gate.labels import continued
from stepwatch.analysis.gate.lines import (
    Line,
    Renames,
    branches_of,
    joined,
    line_of,
    newest_branch,
    trunk_of,
    with_set_aside,
    without_misdated,
)
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.suites import Scope
from stepwatch.analysis.verdicts.suspects import suspects_of
from stepwatch.errors import UserError
from stepwatch.model.history import History
from stepwatch.model.record import Checkpoint
from stepwatch.model.run import Context
from stepwatch.model.series import HARDWARE, Identity, case_of
from stepwatch.store.history import has_runs_on, is_base, read_histories
from stepwatch.store.selection import Selection
from stepwatch.store.store import Store
from stepwatch.suite.policies import Policies

Branch = tuple[str, str]
"""A branch, and for a pull request the one that it would merge into."""

_OF_THE_LINE = ("branch", "base_branch")
_REPEATS = 30
"""How many of a pull request's newest runs may be repeats of one commit."""
_ACTIVE = 3 * 86400
"""A branch is active for so long after a run."""


@dataclass(frozen=True)
class LoadedSuite:
    """All of a suite on one branch, since cases that were not selected are evidence too."""

    scope: Scope
    selected: list[Subject]
    asked: list[Subject]
    """Those of the selected that get their verdict on this branch."""


def asked_branch(store: Store, selection: Selection, here: Context) -> Branch | None:
    """The selected one, or else this checkout's if it has runs. With neither, each series goes by its newest run."""
    branch, base = (selection.wanted.get(key, (None,))[-1] for key in _OF_THE_LINE)
    if branch is not None:
        if branch and not (has_runs_on(store, branch, base or None) or (not base and is_base(store, branch))):
            hint = "" if base else " For a pull request, give base_branch=NAME too."
            raise UserError(f"{store.name} has no run of the branch {branch!r}.{hint}")
        return branch, base or ""
    if base:
        raise UserError("Name the pull request's own branch too, as in branch=faster,base_branch=main.")
    if here.branch and has_runs_on(store, here.branch, here.base_branch):
        return here.branch, here.base_branch or ""
    return None


@dataclass(frozen=True)
class Loader:
    store: Store
    archive: Archive
    selection: Selection
    policies: Policies
    set_aside: Collection[str]
    checkpoint: Checkpoint | None = None

    def _histories(self, since: Mapping[str, float]) -> dict[str | None, list[History]]:
        """By suite: every series of each suite that has a selected one. `since` may leave out each one's older runs."""
        series = self.store.series()
        _check_keys(series, self.selection)
        new_names = self._renames_in_suite()
        names = {
            identity["name"]
            for key, identity in series.items()
            for name in (identity["name"], new_names.get(identity["name"]))
            if name and self._is_selected(key, {**identity, "name": name})
        }
        suites = {identity["suite"] for identity in series.values() if identity["name"] in names}
        if None not in suites:  # results with no suite join whichever suite has their case
            series = {
                key: identity for key, identity in series.items() if identity["suite"] in (*suites, None)
            }
        until = self.selection.until.timestamp() if self.selection.until else None
        read, now = read_histories(self.store, series, until, since or None), rundir.now().timestamp()
        histories = [with_set_aside(without_misdated(each, now), self.set_aside) for each in read]
        by_suite: dict[str | None, list[History]] = {}
        for history in continued(joined(histories, self._renames(histories)), self._are_apart):
            by_suite.setdefault(history.identity["suite"], []).append(history)
        return by_suite

    def suites(
        self, since: Mapping[str, float], branch: Branch | None, here: Context, every_branch: bool
    ) -> Iterator[LoadedSuite]:
        """On its busiest branch, on each that is asked for, and without that on each that is active."""
        identities, in_ci = self.store.series(), bool(here.run_id or here.base_branch)
        for name, members in self._histories(since).items():
            selected = [
                each
                for each in members
                if any(
                    self._is_selected(key, self._as_known(each, key, identities[key])) for key in each.keys
                )
            ]
            if not selected:
                continue
            keys, trunk = {history.key for history in selected}, (trunk_of(members), "")
            asked = {branch: keys} if branch else _by_newest_branch(selected, members, trunk, in_ci)
            others: list[Branch] = []
            if every_branch:
                others = _branches(members, since=-np.inf)
            elif branch is None:
                others = _branches(selected, since=max(each["time"][-1] for each in members) - _ACTIVE)
            for each in dict.fromkeys([trunk, *asked, *others]):
                subjects = self._subjects(members, each)
                chosen = [subject for subject in subjects if subject.line.judged.key in keys]
                own_verdict = [
                    subject for subject in chosen if subject.line.judged.key in asked.get(each, ())
                ]
                if subjects:
                    recorded_until = self.checkpoint.time if self.checkpoint else -np.inf
                    yield LoadedSuite(
                        Scope(name, *each, each == trunk, subjects, recorded_until), chosen, own_verdict
                    )

    def _subjects(self, members: Sequence[History], branch: Branch) -> list[Subject]:
        """A pull request's suite has the series that only its base has run too."""
        lines = [
            line_of(history, *branch) or (line_of(history, branch[1]) if branch[1] else None)
            for history in members
        ]
        found = [self._of_newest_commit(line) for line in lines if line]
        newest = {run.id: run for run in self.archive.infos(line.judged["id"][-1] for line in found)}
        runs = ((line, newest.get(line.judged["id"][-1])) for line in found)
        return [Subject(line, run, self.policies.of_run(run)) for line, run in runs if run]

    def _of_newest_commit(self, line: Line) -> Line:
        """Of a pull request, only the runs of its newest commit count."""
        if line.proposed is None:
            return line
        recent = line.proposed.take(slice(-_REPEATS, None))
        commits = {run.id: run.context.commit for run in self.archive.infos(recent["id"])}
        newest = commits.get(recent["id"][-1])
        if newest:
            return replace(
                line, proposed=recent.take(np.array([commits.get(each) == newest for each in recent["id"]]))
            )
        return replace(
            line, proposed=recent.take(slice(max(np.flatnonzero(recent["trial"] == ""), default=0), None))
        )

    def _is_selected(self, key: str, identity: Identity) -> bool:
        selection = self.selection
        return (not selection.words or selection.names(identity)) and selection.may_hold(key, identity)

    def _as_known(self, history: History, key: str, stored: Identity) -> Identity:
        """A series that was joined to another has that one's identity, and answers to its own name and labels too."""
        known = {**history.identity, "labels": history.earlier_labels.get(key, history.identity["labels"])}
        return (
            {**known, "name": stored["name"]}
            if self.selection.words and not self.selection.names(known)
            else known
        )

    def _are_apart(self, *ids: str) -> bool:
        runs = self.archive.infos(ids)
        commits, jobs = {suspects_of(run).get("commit") for run in runs}, {run.context.run_id for run in runs}
        return len(commits - {None}) > 1 or len(jobs - {None}) > 1

    def _renames(self, histories: Sequence[History]) -> Renames:
        """From the suite file, and from what the newest run of each series was launched with."""
        runs = self.archive.infos(history["id"][-1] for history in histories)
        renames: dict[tuple[str | None, str], str] = {}
        for run in sorted(runs, key=lambda run: run.time):
            for old in run.control.earlier_names:
                renames = _with_rename(renames, run.suite, old, run.name)
        if suite := self.policies.suite:
            for benchmark in suite.benchmarks:
                renames.pop((suite.name, benchmark.name), None)
            for old, new in self._renames_in_suite().items():
                renames = _with_rename(renames, suite.name, old, new)
        return renames | {(None, old): new for (_, old), new in renames.items()}

    def _renames_in_suite(self) -> dict[str, str]:
        benchmarks = self.policies.suite.benchmarks if self.policies.suite else ()
        return {old: benchmark.name for benchmark in benchmarks for old in benchmark.was}


def _with_rename(
    renames: Renames, suite: str | None, old: str, new: str
) -> dict[tuple[str | None, str], str]:
    """What was renamed to the old name goes on to the new one."""
    moved = {key: new if (key[0], name) == (suite, old) else name for key, name in renames.items()}
    return moved | {(suite, old): new}


def _by_newest_branch(
    selected: Sequence[History], members: Sequence[History], trunk: Branch, in_ci: bool
) -> dict[Branch, set[str]]:
    """The keys of some series, by the branch of their case's newest run. No CI job goes by another pull request."""
    newest = {_setup(each): each for each in sorted(members, key=lambda each: each["time"][-1])}
    keys: dict[Branch, set[str]] = {}
    for history in selected:
        of_case = newest_branch(newest[_setup(history)], proposals=not in_ci)
        if branch := of_case or newest_branch(history, proposals=not in_ci):
            keys.setdefault(trunk if branch == ("", "") else branch, set()).add(history.key)
    return keys


def _branches(histories: Sequence[History], since: float) -> list[Branch]:
    """Those that have had an ordinary run since some time."""
    names = {name for each in histories for name in branches_of(each.take(each["time"] >= since))}
    return [(name, "") for name in sorted(names) if name]


def _setup(history: History) -> tuple[object, ...]:
    """A case on its hardware, whatever its workload."""
    return case_of(history.identity), *(history.identity[key] for key in HARDWARE)


def _check_keys(series: Mapping[str, Identity], selection: Selection) -> None:
    known = {"series", *_OF_THE_LINE}
    for identity in series.values():
        known |= {*identity, *identity["labels"], *(f"label.{label}" for label in identity["labels"])}
    if series and (unknown := sorted({*selection.wanted, *selection.unwanted} - known)):
        raise UserError(
            f"No series has the key {unknown[0]!r}. Select whole series by name, label, suite, workload, "
            "hardware or branch. To judge single runs, use `stepwatch compare`."
        )
