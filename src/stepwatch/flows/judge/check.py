"""The gate: the verdicts and the incidents of the selected series."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.analysis.gate.proposals import LEVEL
from stepwatch.analysis.gate.silences import stopped_at
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import Gate, JudgedSuite
from stepwatch.analysis.gate.verdicts import VerdictMaker
from stepwatch.errors import UserError
from stepwatch.flows.judge import warnings
from stepwatch.flows.judge.archive import StoreArchive
from stepwatch.flows.judge.loading import LoadedSuite, Loader, asked_branch
from stepwatch.flows.judge.profiles import explained, sides_of
from stepwatch.flows.judge.recent import first_times, series_to_read_whole
from stepwatch.flows.keep import decisions as kept
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace, why_none
from stepwatch.model.decision import Decision, muted, set_aside
from stepwatch.model.incident import KINDS, Event, Hit, Incident
from stepwatch.model.record import incidents_in
from stepwatch.model.run import Context, Note
from stepwatch.model.series import Identity, differences
from stepwatch.model.times import moment
from stepwatch.model.verdict import Verdict, rank
from stepwatch.store.history import newest_time, series_run_by
from stepwatch.store.record import newest_checkpoint, read_events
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
    first_sign: bool
    """Whether its verdict rests on a single run or a first sign."""
    is_missing: bool
    """Whether it has stopped running, and no incident says so."""
    stopped: float | None
    """The time of its suite's last run, if that is long ago."""
    distinctions: Mapping[str, Any] = field(default_factory=dict)
    """What tells it from the other series of its name."""


@dataclass(frozen=True, kw_only=True)
class Checked:
    """What the gate found."""

    series: Mapping[str, JudgedSeries] = field(default_factory=dict)
    """By `Verdict.series`, worst first."""
    incidents: Sequence[Incident] = ()
    """All that the selected series have had on the branches that were judged, oldest first."""
    warnings: Sequence[Note] = ()
    suites: Sequence[tuple[LoadedSuite, JudgedSuite]] = ()
    decisions: Sequence[Decision] = ()
    as_of: datetime | None = None
    """The time up to which runs and decisions count, if one was selected."""
    events: Sequence[Event] = ()
    """Those that the record lacks."""
    known_events: int = 0
    """How many it had."""
    is_usual: bool = True
    """Whether it was judged as of today, and by the suite's own settings."""
    suite_name: str | None = None
    """Of the suite file, if there was one."""
    store_format: int = 0

    @property
    def on_record(self) -> list[Incident]:
        """Its incidents as the branch that raised each has them, without any that has an event yet to be recorded."""
        unrecorded = {event.about.id for event in self.events}
        wanted = {each.id: each for each in self.incidents if each.id not in unrecorded}
        own = (each for _, suite in self.suites for each in suite.incidents if suite.scope.holds(each))
        found = (with_causes_of(each, wanted[each.id]) for each in own if each.id in wanted)
        return sorted(found, key=lambda each: (each.opened, each.id))

    def home_of(self, incident: Incident) -> JudgedSuite:
        """The suite on the branch that raised it, if that was judged; or else one that has inherited it."""
        having = [
            suite for _, suite in self.suites if any(each.id == incident.id for each in suite.incidents)
        ]
        return next((suite for suite in having if suite.scope.holds(incident)), having[0])

    @property
    def has_stopped(self) -> bool:
        """Whether a whole suite has had no run for so long that its verdicts say nothing of today."""
        return any(each.stopped and each.is_missing for each in self.series.values())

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
    every_run: bool = False,
    of_this_commit: bool = False,
    of_today: bool = False,
) -> Checked:
    """Judge the selected series, with this machine's runs that an outage kept from the store. No event is written.

    `every_run` reads the older runs too, and `with_history` also the profiles of closed incidents, as the dashboard
    needs. With `of_today`, a selected date does not count.
    With `every_branch`, the incidents are those of all branches, unless one is selected.
    With `of_this_commit`, it is an error if this CI job's commit has no run.
    """
    outbox.deliver_if_allowed(workspace)
    selection, here = workspace.selection(*words), workspace.context
    selection = replace(selection, until=None) if of_today else selection
    now = min(selection.until or rundir.now(), _LAST_TIME).timestamp()
    every_branch = every_branch and "branch" not in selection.wanted
    with workspace.open_store_to_judge() as store:
        # The record is read first, so that the runs and decisions hold all that it rests on.
        events, checkpoint = read_events(store), None if selection.until else newest_checkpoint(store)
        record = incidents_in(_up_to(events, selection.until))
        archive, decisions = StoreArchive(store), kept.known(store, workspace)
        policies = Policies.at(suite, min_change)
        loader = Loader(store, archive, selection, policies, set_aside(decisions), checkpoint)
        decisions = [
            each for each in decisions if selection.until is None or each.counts_from <= now or each.runs
        ]
        branch = asked_branch(store, selection, here)
        is_short = not (with_history or every_run or "branch" in selection.wanted)
        since = (
            first_times(store, checkpoint, record.values(), here.branch) if checkpoint and is_short else {}
        )
        while True:
            loaded = list(loader.suites(since, branch, here, every_branch))
            gate = Gate(record, decisions, archive, now)
            suites = list(zip(loaded, gate.judge([each.scope for each in loaded]), strict=True))
            if not (cut_short := series_to_read_whole([judged for _, judged in suites], since)):
                break
            since |= dict.fromkeys(cut_short, 0.0)
        has_verdict = any(_is_recent(subject, selection) for each in loaded for subject in each.asked)
        if not (has_verdict or (every_branch and any(each.selected for each in loaded))):
            raise NothingToJudge(_why_nothing(store, selection))
        is_of_this_job = not (selection.until or "branch" in selection.wanted)
        not_run = _not_run(store, here, loaded, must_have_run=of_this_commit) if is_of_this_job else set()
        suites = suites if branch or every_branch else _where_they_fail(suites)
        level = LEVEL / max(sum(len(each.asked) for each, _ in suites), 1)
        store_time = min(newest_time(store, selection.until), now)
        maker = VerdictMaker(archive, gate.decided, muted(decisions, moment(now)), store_time, level, not_run)
        series = [each for pair in suites for each in _verdicts(*pair, maker, selection, now)]
        incidents = [
            _with_profiles(each, store) if with_history or each.state == "open" else each
            for each in _incidents(suites, selection, every_branch)
        ]
        series = sorted(
            _told_apart(_with_incidents(series, incidents, store)), key=lambda each: rank(each.verdict)
        )
        stopped = {
            each.suite.scope.suite: each.stopped for each in series if each.stopped and each.is_missing
        }
        notes = warnings.of_check(loaded, stopped, bool(branch or every_branch), now, store, workspace)
    return Checked(
        series={str(each.verdict.series): each for each in series},
        incidents=incidents,
        warnings=[*(policies.suite.document.notes if policies.suite else ()), *notes],
        suites=suites,
        decisions=decisions,
        as_of=selection.until,
        events=[event for _, judged in suites for event in judged.events],
        known_events=len(events),
        is_usual=selection.until is None and min_change is None,
        suite_name=policies.suite.name if policies.suite else None,
        store_format=store.format,
    )


def _up_to(events: Sequence[Event], until: datetime | None) -> list[Event]:
    """Of each incident, its events before the first that came later."""
    later = [event for event in events if until and event.time > until]
    ends = {event.about.id: event.number for event in sorted(later, key=lambda event: -event.number)}
    return [event for event in events if event.number < ends.get(event.about.id, len(events))]


def _not_run(store: Store, here: Context, loaded: Sequence[LoadedSuite], must_have_run: bool) -> set[Subject]:
    """Those with no run of this CI job's commit. A store that CI fills must not pass one on the commit before."""
    asked, lacking = {subject for each in loaded for subject in each.asked}, set[Subject]()
    if here.run_id and any(subject.newest.context.run_id for subject in asked):
        own = series_run_by(store, here.commit, here.run_id)
        lacking = {subject for subject in asked if own.isdisjoint(subject.line.judged.keys)}
    is_due = here.base_branch and not any(each.scope.base_branch for each in loaded)
    if must_have_run and (is_due or lacking == asked):
        which = "pull request" if here.base_branch else f"commit ({(here.commit or 'unknown')[:12]})"
        raise NothingToJudge(
            f"{store.name} has no run of this {which} for these cases, so nothing can be said of it. Run or import "
            "them first. To judge the newest stored runs, give branch=NAME."
        )
    return set() if lacking == asked else lacking  # a job that ran nothing reports on the store


def _where_they_fail(
    suites: Sequence[tuple[LoadedSuite, JudgedSuite]],
) -> list[tuple[LoadedSuite, JudgedSuite]]:
    """With no branch to go by, a case is judged on an active branch where it fails, the busiest first."""
    if any(loaded.scope.base_branch for loaded, _ in suites):
        return list(suites)
    failing: dict[str, Subject] = {}
    for loaded, judged in suites:
        for subject in loaded.selected:
            if any(each.hit.fails for each in judged.hits_of(subject)):
                failing.setdefault(subject.history.key, subject)

    def asked(loaded: LoadedSuite) -> list[Subject]:
        usual = [each for each in loaded.asked if each.history.key not in failing]
        return [*usual, *(each for each in loaded.selected if failing.get(each.history.key) is each)]

    return [(replace(loaded, asked=asked(loaded)), judged) for loaded, judged in suites]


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
    loaded: LoadedSuite, suite: JudgedSuite, maker: VerdictMaker, selection: Selection, now: float
) -> Iterator[JudgedSeries]:
    stopped = stopped_at(suite.subjects, now) if loaded.asked else None
    for subject in loaded.asked:
        is_base_only = suite.scope.base_branch and subject.line.proposed is None
        if _is_recent(subject, selection) and not is_base_only and maker.is_current(subject, suite):
            made = maker.verdict(subject, suite, stopped)
            yield JudgedSeries(made.verdict, subject, suite, made.first_sign, made.is_missing, stopped)


def _incidents(
    suites: Sequence[tuple[LoadedSuite, JudgedSuite]], selection: Selection, every_branch: bool
) -> list[Incident]:
    """Each is listed once. One that a branch has inherited is shown as it stands there only where that is asked for."""
    found: dict[str, Incident] = {}
    for loaded, judged in suites:
        keys = {subject.history.key for subject in (loaded.selected if every_branch else loaded.asked)}
        is_whole = keys and len(keys) == len(judged.subjects)
        for incident in judged.incidents:
            is_recent = (
                selection.since is None or incident.closed is None or incident.closed >= selection.since
            )
            is_selected = is_whole or any(hit.series in keys for hit in incident.hits)
            if is_recent and is_selected and (not every_branch or judged.scope.holds(incident)):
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


def with_causes_of(incident: Incident, source: Incident) -> Incident:
    """With the profiles and slowdowns that another view of it has. The record keeps neither."""
    known = {(hit.series, hit.first_bad, hit.finding.check): hit for hit in source.hits}
    pairs = ((hit, known.get((hit.series, hit.first_bad, hit.finding.check), hit)) for hit in incident.hits)
    hits = tuple(replace(hit, profile=same.profile, slowdown=same.slowdown) for hit, same in pairs)
    return replace(incident, hits=hits)


def _with_incidents(
    series: Sequence[JudgedSeries], incidents: Sequence[Incident], store: Store
) -> Iterator[JudgedSeries]:
    """With the number of its first open incident, and the profiles of its change."""
    still_open = sorted(
        (each for each in incidents if each.state == "open" and KINDS[each.kind].fails),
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
