"""The gate: judge the newest runs of each series against their history."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.verdicts.findings import Finding, day, of_disuse, of_silence
from stepwatch.analysis.verdicts.incidents import number_incidents
from stepwatch.analysis.verdicts.lines import Lineage, join, line_of
from stepwatch.errors import UserError
from stepwatch.flows.judge.check_series import Conclusion, Judge, Judged, Subject
from stepwatch.flows.judge.profiles import explained, sides_of
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace, why_none
from stepwatch.model.history import History
from stepwatch.model.run import Context, Note
from stepwatch.model.series import HARDWARE, Identity, case_of, differences
from stepwatch.model.verdict import Acceptance, Verdict, rank
from stepwatch.services.context import current_context
from stepwatch.store.history import has_runs_on, is_base, newest_time, read_histories
from stepwatch.store.selection import Selection, parse
from stepwatch.store.store import Store, batches
from stepwatch.suite.policies import Policies
from stepwatch.text import count

_CASES_AT_ONCE = 500
_STALE, _AHEAD = 7 * 86400, 86400
_OF_THE_LINE = ("branch", "base_branch")


@dataclass(frozen=True)
class Checked:
    """What the gate found. The mappings are keyed by `Verdict.series`."""

    verdicts: Sequence[Verdict]
    """Worst first."""
    warnings: Sequence[Note]
    to_confirm: Mapping[str, Identity]
    """The series whose verdict rests on a single run or a first sign. Reruns stored with the trial `confirm`
    and the same branch count towards the next verdict."""
    series: Mapping[str, Judged]
    """Empty unless the history was asked for."""


def check(
    words: Sequence[str] = (),
    *,
    suite: Path | None = None,
    min_change: float | None = None,
    workspace: Workspace,
    with_history: bool = False,
) -> Checked:
    """Judge the selected series. Nothing is written."""
    with workspace.open_store() as store:
        gate = _Gate(store, parse(*words), Policies.at(suite, min_change))
        conclusions, details = [], {}
        for conclusion, judged in gate.judge(with_history):
            verdict = conclusion.verdict
            if verdict.first_bad and "outcome" not in verdict.failed:
                verdict = explained(verdict, *sides_of(verdict, store))
            conclusions.append(replace(conclusion, verdict=verdict))
            if with_history:
                details[judged.line.judged.key] = judged
        owed = store.missing(outbox.owed(workspace))
    onsets = {i: conclusion.onset for i, conclusion in enumerate(conclusions) if conclusion.onset}
    verdicts = sorted(number_incidents(_told_apart(conclusions), onsets), key=rank)
    return Checked(
        verdicts,
        [*gate.warnings(), *_undelivered(len(owed)), *_unfinished()],
        {str(o.verdict.series): o.identity for o in conclusions if o.first_sign},
        {str(v.series): replace(details[v.series], verdict=v) for v in verdicts if v.series in details},
    )


def accept(
    reason: str,
    words: Sequence[str] = (),
    *,
    suite: Path | None = None,
    min_change: float | None = None,
    workspace: Workspace,
) -> list[Verdict]:
    """Make the present state of the selected regressed series their reference, and return those verdicts.

    A limit cannot be accepted: it is changed in the suite.
    """
    if not reason.strip():
        raise UserError('--accept needs a reason, as in --accept "larger vocabulary".')
    with workspace.open_store() as store:
        gate = _Gate(store, parse(*words), Policies.at(suite, min_change))
        conclusions = [conclusion for conclusion, _ in gate.judge() if conclusion.accept_at]
    who = current_context(Path()).actor
    with workspace.open_store(write=bool(conclusions)) as store:
        for conclusion in conclusions:
            for name, run in conclusion.accept_at.items():
                store.accept(Acceptance(str(conclusion.verdict.series), run, name, reason, who, rundir.now()))
    return _told_apart(conclusions)


class _Gate:
    """Finds the lines that a selection asks for, a batch of cases at a time."""

    def __init__(self, store: Store, selection: Selection, policies: Policies) -> None:
        self.store, self.selection, self.policies = store, selection, policies
        self.until = selection.until.timestamp() if selection.until else None
        self.now = self.until or rundir.now().timestamp()
        self.series = store.series()
        self.suite_times: dict[str | None, float] = {}
        self.here = current_context(Path())
        self.branch = _branch(store, selection, self.here)
        self.notes: list[Note] = []

    @cached_property
    def store_time(self) -> float:
        """When the newest ordinary run of any suite began."""
        suites = {identity["suite"] for identity in self.series.values()}
        return min(max(newest_time(self.store, suite, self.until) for suite in suites), self.now)

    def judge(self, with_history: bool = False) -> Iterator[tuple[Conclusion, Judged]]:
        cases = _cases(self.series, self.selection)
        judge, found = Judge(self.store, len(cases)), False
        in_ci = bool(self.here.run_id or self.here.base_branch)
        own_line = partial(line_of, branch=self.branch[0], base_branch=self.branch[1], proposals=not in_ci)
        for batch in batches(cases, _CASES_AT_ONCE):
            series = {key: identity for case in batch for key, identity in case.items()}
            histories = {history.key: history for history in read_histories(self.store, series, self.until)}
            joined = [join([histories[key] for key in case if key in histories]) for case in batch]
            lines = [list(filter(None, map(own_line, case))) for case in joined]
            subjects = list(self._subjects(lines, joined))
            found |= bool(subjects)
            retired = judge.accepted.get("silence", ())
            yield from judge.judge([s for s in subjects if not _is_retired(s, retired)], with_history)
        if not found and cases and not self.selection.text:
            raise UserError(
                f"{self.store.name} holds only trials and other pull requests' runs, which are not judged. "
                "Add runs with `stepwatch run`."
            )
        if not found:
            raise UserError(why_none(self.store, self.selection))

    def warnings(self) -> Iterator[Note]:
        yield from dict.fromkeys(self.notes)
        if self.here.base_branch and self.branch[0] is None:
            message = "this pull request has no stored run, so the verdicts say nothing about it"
            yield Note("no-own-runs", message)
        newest = max(self.suite_times.values()) or self.now
        if newest - self.now > _AHEAD:
            message = (
                f"a run is dated {day(newest)}, in the future, and hides those made before then; "
                "`stepwatch runs` lists it and `stepwatch store remove` removes it"
            )
            yield Note("future", message)
        if self.now - newest > _STALE:
            message = f"the newest run is from {day(newest)}; `silence` in the suite's checks makes that fail"
            yield Note("stale", message)

    def _subjects(
        self, cases: Sequence[Sequence[Lineage]], series: Sequence[Sequence[History]]
    ) -> Iterator[Subject]:
        newest = {run.id: run for run in self.store.infos(line.judged["id"][-1] for c in cases for line in c)}
        for lines, histories in zip(cases, series, strict=True):
            for line in lines:
                history, run = line.judged, newest[line.judged["id"][-1]]
                policy = self.policies.of_run(run)
                watched = line.proposed is None and "silence" not in policy.ignore
                if run.suite not in self.suite_times:
                    self.suite_times[run.suite] = newest_time(self.store, run.suite, self.until)
                suite_time = self.suite_times[run.suite]
                silence = of_silence(history, policy.silence, self.now, suite_time) if watched else None
                if not _superseded(line, lines, silence) and self._selected(line):
                    if watched and not silence and policy.silence is None:
                        silence = of_disuse(history, self.store_time)
                    if line.proposed is not None and self.branch[0] is None:
                        self.notes.append(_unasked_proposal(run.context))
                    earlier = [other for other in histories if other["time"][-1] < history["time"][0]]
                    before = max(earlier, key=lambda other: other["time"][-1], default=None)
                    yield Subject(line, run, policy, silence, before.identity if before else None)

    def _selected(self, line: Lineage) -> bool:
        since = self.selection.since
        recent = since is None or line.judged["time"][-1] >= since.timestamp()
        return recent and self.selection.may_hold(line.judged.key, line.judged.identity)


def _undelivered(runs: int) -> Iterator[Note]:
    if runs:
        message = (
            f"the store lacks {count(runs, 'run')} of this machine; `stepwatch store sync` delivers them"
        )
        yield Note("undelivered", message)


def _unfinished() -> Iterator[Note]:
    """The verdicts on the cases that a killed `run` did not reach are those of the night before."""
    if not any(rundir.batches_folder().glob("*.json")):
        return
    from stepwatch.flows.execute.batches import abandoned  # it brings in the launchers and trainers

    with suppress(UserError):  # a damaged record is for `run` to name
        for batch in abandoned():
            if batch.resumable and (left := len(batch.unfinished)):
                message = (
                    f"`stepwatch run` ended with {count(left, 'run')} of {batch.suite} unfinished, so some "
                    "verdicts rest on older runs; `stepwatch run --resume` carries on"
                )
                yield Note("unfinished", message)


def _is_retired(subject: Subject, accepted: Collection[str]) -> bool:
    runs = subject.line.judged
    return subject.silence is not None and runs["id"][runs["trial"] == ""][-1] in accepted


def _unasked_proposal(context: Context) -> Note:
    message = (
        f"the newest runs are of the pull request from {context.branch}, so that is judged; "
        f"for its base, give branch={context.base_branch}"
    )
    return Note("pull-request", message)


def _cases(series: Mapping[str, Identity], selection: Selection) -> list[dict[str, Identity]]:
    """All series of each case that has a selected one."""
    known = {"series", *_OF_THE_LINE}
    cases: dict[str, dict[str, Identity]] = {}
    for key, identity in series.items():
        cases.setdefault(case_of(identity), {})[key] = identity
        known |= {*identity, *identity["labels"], *(f"label.{label}" for label in identity["labels"])}
    if series and (unknown := sorted({*selection.wanted, *selection.unwanted} - known)):
        raise UserError(
            f"No series has the key {unknown[0]!r}. Select whole series by name, label, suite, workload, "
            "hardware or branch. To judge single runs, use `stepwatch compare`."
        )

    def selected(key: str, identity: Identity) -> bool:
        return (not selection.words or selection.names(identity)) and selection.may_hold(key, identity)

    return [case for case in cases.values() if any(selected(*item) for item in case.items())]


def _branch(store: Store, selection: Selection, here: Context) -> tuple[str | None, str | None]:
    """The branch and base branch that are asked for, or else this checkout's if it has runs.

    With neither, each series goes by its newest run.
    """
    branch, base = (selection.wanted.get(key, (None,))[-1] for key in _OF_THE_LINE)
    if branch is not None:
        if branch and not (has_runs_on(store, branch, base or None) or (not base and is_base(store, branch))):
            hint = "" if base else " For a pull request, give base_branch=NAME too."
            raise UserError(f"{store.name} has no run of the branch {branch!r}.{hint}")
        return branch, base
    if base:
        raise UserError("Name the pull request's own branch too, as in branch=faster,base_branch=main.")
    if here.branch and has_runs_on(store, here.branch, here.base_branch):
        return here.branch, here.base_branch
    return None, None


def _superseded(line: Lineage, lines: Sequence[Lineage], silence: Finding | None) -> bool:
    """Whether its case has gone on or back to another workload, or has moved to other hardware."""
    own = line.judged

    def follows(other: History) -> bool:
        since = other["time"][other["time"] >= own["time"][0]]
        return len(since) > 0 and bool(since[0] > own["time"][-1])

    later = [other.judged.identity for other in lines if other is not line and follows(other.judged)]
    changes = [differences(own.identity, other).keys() for other in later]
    return any(
        "suite" not in keys and (silence or keys.isdisjoint((*HARDWARE, "architecture"))) for keys in changes
    )


def _told_apart(conclusions: Sequence[Conclusion]) -> list[Verdict]:
    """Where series share a name, add to it what they differ in."""
    namesakes: dict[str, list[Identity]] = {}
    for conclusion in conclusions:
        namesakes.setdefault(conclusion.verdict.name, []).append(conclusion.identity)
    verdicts = []
    for conclusion in conclusions:
        verdict, own = conclusion.verdict, conclusion.identity
        keys = dict.fromkeys(key for other in namesakes[verdict.name] for key in differences(own, other))
        suffix = ", ".join(f"{key}={own[key]}" for key in keys)
        verdicts.append(replace(verdict, name=f"{verdict.name} ({suffix})") if keys else verdict)
    return verdicts
