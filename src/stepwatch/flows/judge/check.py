"""The gate: the verdicts and the incidents of the selected series."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.analysis.gate.proposals import LEVEL
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import JudgedSuite, judge_suites
from stepwatch.analysis.gate.verdicts import VerdictMaker
from stepwatch.errors import UserError
from stepwatch.flows.judge import warnings
from stepwatch.flows.judge.archive import StoreArchive
from stepwatch.flows.judge.loading import LoadedSuite, Loader, asked_branch
from stepwatch.flows.judge.profiles import explained, sides_of
from stepwatch.flows.keep import decisions as kept
from stepwatch.flows.keep.workspace import Workspace, why_none
from stepwatch.model.decision import Decision, set_aside
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.run import Note
from stepwatch.model.series import Identity, differences
from stepwatch.model.verdict import Verdict, rank
from stepwatch.store.history import newest_time
from stepwatch.store.selection import Selection
from stepwatch.store.store import Store
from stepwatch.suite.policies import Policies

_PROFILED_HITS = 3
"""Of one incident: reading a profile takes seconds."""
_LAST_TIME = datetime(9999, 1, 1, tzinfo=timezone.utc)
"""A later one may be no date in UTC."""


class NothingToJudge(UserError):
    """No ordinary run is selected."""


@dataclass(frozen=True)
class JudgedSeries:
    """A verdict with all that it rests on."""

    verdict: Verdict
    subject: Subject
    suite: JudgedSuite
    distinctions: Mapping[str, Any]
    """What tells it from the other series of its name."""
    first_sign: bool
    """Whether its verdict rests on a single run or a first sign."""


@dataclass(frozen=True)
class Checked:
    """What the gate found."""

    series: Mapping[str, JudgedSeries]
    """By `Verdict.series`, worst first."""
    incidents: Sequence[Incident]
    """All that the selected series have had on the branches that were judged, oldest first."""
    warnings: Sequence[Note]
    suites: Sequence[tuple[LoadedSuite, JudgedSuite]]
    decisions: Sequence[Decision]
    as_of: datetime | None
    """The time up to which runs and decisions count, if one was selected."""

    @property
    def verdicts(self) -> list[Verdict]:
        return [each.verdict for each in self.series.values()]

    @property
    def open_incidents(self) -> list[Incident]:
        """Those that fail the gate first, and the largest first."""
        still_open = [incident for incident in self.incidents if incident.state == "open"]
        return sorted(still_open, key=lambda incident: (not incident.fails, -(incident.change or 0)))

    @property
    def to_confirm(self) -> dict[str, Identity]:
        """The series that are worth running again. Reruns with the trial `confirm` count towards the next verdict."""
        return {
            key: each.subject.line.judged.identity for key, each in self.series.items() if each.first_sign
        }


def check(
    words: Sequence[str] = (),
    *,
    suite: Path | None = None,
    min_change: float | None = None,
    workspace: Workspace,
    with_history: bool = False,
    every_branch: bool = False,
) -> Checked:
    """Judge the selected series. Nothing is written.

    `with_history` follows every figure, and reads the profiles of closed incidents too, as the dashboard needs.
    With `every_branch`, the incidents are those of all branches, unless one is selected.
    """
    selection, here = workspace.selection(*words), workspace.context
    now = min(selection.until or rundir.now(), _LAST_TIME).timestamp()
    every_branch = every_branch and "branch" not in selection.wanted
    with workspace.open_store() as store:
        archive, decisions = StoreArchive(store), kept.known(store, workspace)
        policies = Policies.at(suite, min_change)
        loader = Loader(store, archive, selection, policies, set_aside(decisions))
        decisions = [each for each in decisions if selection.until is None or each.counts_from <= now]
        branch, histories = asked_branch(store, selection, here), loader.histories()
        in_ci = bool(here.run_id or here.base_branch)
        loaded = list(loader.suites(histories, branch, in_ci=in_ci, every_branch=every_branch))
        has_verdict = any(_is_recent(subject, selection) for each in loaded for subject in each.asked)
        if not (has_verdict or (every_branch and any(each.selected for each in loaded))):
            raise NothingToJudge(_why_nothing(store, selection))
        judged = judge_suites([each.subjects for each in loaded], archive, decisions, now, with_history)
        suites = list(zip(loaded, judged, strict=True))
        cases = sum(len(each.asked) for each in loaded)
        store_time = min(newest_time(store, selection.until), now)
        maker = VerdictMaker(archive, decisions, now, store_time, proposal_level=LEVEL / max(cases, 1))
        series = [each for pair in suites for each in _verdicts(*pair, maker, selection)]
        incidents = _incidents(suites, selection, every_branch)
        incidents = [
            _with_profiles(each, store) if with_history or each.state == "open" else each
            for each in incidents
        ]
        series = sorted(
            _told_apart(_with_incidents(series, incidents, store)), key=lambda each: rank(each.verdict)
        )
        notes = warnings.of_check(suites, incidents, branch, now, store, workspace)
        if policies.suite:
            notes = [*policies.suite.document.notes, *notes]
    return Checked(
        {str(each.verdict.series): each for each in series},
        incidents,
        notes,
        suites,
        decisions,
        selection.until,
    )


def _why_nothing(store: Store, selection: Selection) -> str:
    if store.series() and not selection.text:
        return (
            f"{store.name} holds only trials, other pull requests' runs and runs that were set aside, which are not "
            "judged. Add runs with `stepwatch run`."
        )
    return why_none(store, selection)


def _is_recent(subject: Subject, selection: Selection) -> bool:
    return selection.since is None or subject.line.judged["time"][-1] >= selection.since.timestamp()


def _verdicts(
    loaded: LoadedSuite, suite: JudgedSuite, maker: VerdictMaker, selection: Selection
) -> Iterator[JudgedSeries]:
    for subject in loaded.asked:
        is_base_only = loaded.branch[1] and subject.line.proposed is None
        if _is_recent(subject, selection) and not is_base_only and maker.is_current(subject, suite):
            verdict, first_sign = maker.verdict(subject, suite)
            yield JudgedSeries(verdict, subject, suite, {}, first_sign)


def _incidents(
    suites: Sequence[tuple[LoadedSuite, JudgedSuite]], selection: Selection, every_branch: bool
) -> list[Incident]:
    """A branch inherits the incidents of the one that it began from. Each is listed once, as the first shows it."""
    found: dict[str, Incident] = {}
    for loaded, judged in suites:
        if loaded.branch[1]:  # a pull request has no history, and so no incident
            continue
        keys = {subject.history.key for subject in (loaded.selected if every_branch else loaded.asked)}
        for incident in judged.incidents:
            is_recent = (
                selection.since is None or incident.closed is None or incident.closed >= selection.since
            )
            is_own = not every_branch or loaded.is_trunk or incident.branch == loaded.branch[0]
            if is_recent and is_own and any(hit.series in keys for hit in incident.hits):
                found.setdefault(incident.id, incident)
    return sorted(found.values(), key=lambda incident: (incident.opened, incident.id))


def with_profile(hit: Hit, store: Store) -> Hit:
    """With the difference between the profiles of its two sides, where this machine has them."""
    if not hit.first_bad or hit.finding.check == "outcome":
        return hit
    sides = Verdict(
        name=hit.case,
        verdict="regressed",
        failed=(hit.finding.check,),
        figure=str(hit.finding.figure),
        change=hit.finding.change,
        suspects=hit.suspects,
        last_good=hit.last_good,
        first_bad=hit.first_bad,
        run=hit.last_bad,
    )
    found = explained(sides, *sides_of(sides, store, until=hit.closed if hit.state == "fixed" else None))
    finding = replace(hit.finding, reasons=(*hit.finding.reasons, *found.reasons))
    return replace(hit, profile=found.profile, slowdown=found.slowdown, finding=finding)


def _with_profiles(incident: Incident, store: Store) -> Incident:
    hits: list[Hit] = []
    for hit in incident.hits:
        has_room = sum(each.profile is not None for each in hits) < _PROFILED_HITS
        hits.append(with_profile(hit, store) if has_room and incident.kind == "regression" else hit)
    return replace(incident, hits=tuple(hits))


def _with_incidents(
    series: Sequence[JudgedSeries], incidents: Sequence[Incident], store: Store
) -> Iterator[JudgedSeries]:
    """With the number of its first open incident, and the profiles of its change."""
    still_open = sorted(
        (each for each in incidents if each.state == "open" and each.kind != "machine"),
        key=lambda each: each.began,
    )
    numbers = {incident.id: number for number, incident in enumerate(still_open, 1)}
    hits = {(hit.series, hit.first_bad): hit for each in still_open for hit in reversed(each.hits)}
    for each in series:
        verdict = each.verdict
        if (hit := hits.get((str(verdict.series), verdict.first_bad))) and hit.profile:
            verdict = replace(verdict, profile=hit.profile, slowdown=hit.slowdown)
        elif verdict.first_bad and "outcome" not in verdict.failed:
            verdict = explained(verdict, *sides_of(verdict, store))
        number = min((numbers[name] for name in verdict.incidents if name in numbers), default=None)
        yield replace(each, verdict=replace(verdict, incident=number if verdict.failed else None))


def _told_apart(series: Iterator[JudgedSeries]) -> Iterator[JudgedSeries]:
    """Where series share a name, add to it what they differ in."""
    namesakes: dict[str, list[JudgedSeries]] = {}
    for each in series:
        namesakes.setdefault(each.verdict.name, []).append(each)
    for name, group in namesakes.items():
        identities = [each.subject.line.judged.identity for each in group]
        for each, own in zip(group, identities, strict=True):
            distinctions = {key: own[key] for other in identities for key in differences(own, other)}
            suffix = ", ".join(f"{key}={value}" for key, value in distinctions.items())
            verdict = replace(each.verdict, name=f"{name} ({suffix})" if suffix else name)
            yield replace(each, verdict=verdict, distinctions=distinctions)
