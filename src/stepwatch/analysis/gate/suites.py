"""Takes the gate's four steps for whole suites, each on one branch: their cases are evidence about each other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from stepwatch.analysis.changes.find import find
from stepwatch.analysis.changes.plain import SMALL
from stepwatch.analysis.gate.absences import absence_of
from stepwatch.analysis.gate.branches import Borrowed, as_on_the_branch, share_out
from stepwatch.analysis.gate.curves import Curve, curves_of, each_by_itself
from stepwatch.analysis.gate.decided import Decided, mute_of
from stepwatch.analysis.gate.describe import regressions_of, slow_machines
from stepwatch.analysis.gate.episodes import Episode, without_overlaps
from stepwatch.analysis.gate.group import changes_in
from stepwatch.analysis.gate.loss_curves import loss_departures
from stepwatch.analysis.gate.outcomes import broken_limits, failures, missing_metrics
from stepwatch.analysis.gate.reconcile import matched, reconcile
from stepwatch.analysis.gate.silences import silences
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.succession import link, went_back
from stepwatch.model.decision import Decision, muted, set_aside
from stepwatch.model.incident import KINDS, Event, Hit, Incident
from stepwatch.model.policy import SPEED
from stepwatch.model.record import in_order, with_decisions
from stepwatch.model.times import moment


@dataclass(frozen=True)
class Scope:
    """A suite on one branch, or as one pull request has it."""

    suite: str | None
    branch: str
    base_branch: str
    is_trunk: bool
    subjects: Sequence[Subject]
    recorded_until: float = -np.inf
    """The record already holds all that was noticed up to this time."""

    def holds(self, incident: Incident) -> bool:
        return not self.base_branch and (
            incident.branch == self.branch or (self.is_trunk and not incident.branch)
        )


@dataclass(frozen=True)
class CaseHit:
    """A hit of one case, with its incident, and as the runs show it today where they do."""

    incident: Incident
    hit: Hit
    today: Hit


@dataclass(eq=False)
class JudgedSuite:
    scope: Scope
    curves: dict[Subject, list[Curve]]
    """Speed first."""
    offsets: Mapping[str, float] = field(default_factory=dict)
    """By list of hosts: how much longer a step takes there than is usual, as a difference of logarithms."""
    incidents: list[Incident] = field(default_factory=list)
    """Its own, and those that its branch has inherited. Oldest first."""
    hits: dict[str, list[CaseHit]] = field(default_factory=dict)
    """By series, oldest first."""
    events: Sequence[Event] = ()
    """Those that the record lacks."""

    @property
    def subjects(self) -> Sequence[Subject]:
        return self.scope.subjects

    def hits_of(self, subject: Subject) -> list[CaseHit]:
        """Those that a series answers for: a slow machine is not its fault."""
        return [each for each in self.hits.get(subject.history.key, []) if KINDS[each.incident.kind].fails]


class Gate:
    """Holds what all suites of one call share. The record grows in memory as they are judged."""

    def __init__(
        self, record: Mapping[str, Incident], decisions: Sequence[Decision], archive: Archive, now: float
    ) -> None:
        self._record, self._decisions, self._archive, self._now = dict(record), decisions, archive, now
        self.decided = Decided(decisions, archive)
        self._aside, self._mutes = set_aside(decisions), muted(decisions, moment(now))

    def judge(self, scopes: Sequence[Scope]) -> list[JudgedSuite]:
        """A branch must come after the one that it was cut from."""
        suites = [
            JudgedSuite(scope, {each: list(curves_of(each, self._archive)) for each in scope.subjects})
            for scope in scopes
        ]
        for suite, machines in zip(suites, find_levels(suites), strict=True):
            link(suite.subjects)
            if not suite.scope.base_branch:
                self._reconcile(suite, machines)
        return suites

    def _reconcile(self, suite: JudgedSuite, machines: Sequence[Episode]) -> None:
        scope = suite.scope
        subjects = {key: subject for subject in scope.subjects for key in subject.history.keys}
        of_suite = [
            each
            for each in self._record.values()
            if each.suite == scope.suite or any(hit.series in subjects for hit in each.hits)
        ]
        own = [each for each in of_suite if scope.holds(each)]
        others = [each for each in of_suite if not scope.holds(each)]
        episodes = [
            *map(_unless_given_up, self._episodes(suite, own if scope.is_trunk else of_suite)),
            *machines,
        ]
        if scope.recorded_until > -np.inf:
            told = matched(of_suite, episodes)
            episodes = [each for each in episodes if each in told or _is_new(each, scope.recorded_until)]
        borrowed: Borrowed = {}
        if not scope.is_trunk:
            episodes, borrowed = share_out(episodes, own, others)
        result = reconcile(
            own,
            changes_in(episodes),
            self.decided,
            lambda incident, hit: absence_of(
                incident, hit, subjects.get(hit.series), self._aside, self._archive, moment(self._now)
            ),
            self._record,
        )
        self._record |= {each.id: each for each in result.incidents}
        suite.events = result.events
        shown = [
            (
                each,
                {hit.key: found for hit in each.hits if (found := result.episodes.get((each.id, hit.key)))},
            )
            for each in result.incidents
        ]
        for incident, today in sorted(
            [*shown, *as_on_the_branch(borrowed, self.decided)], key=lambda pair: pair[0].opened
        ):
            self._show(suite, incident, today, subjects)

    def _episodes(self, suite: JudgedSuite, recorded: Sequence[Incident]) -> Iterator[Episode]:
        archive = self._archive
        times = np.sort(np.concatenate([each.history["time"] for each in suite.subjects]))
        told: dict[tuple[str, str], list[Hit]] = {}
        for hit in (hit for each in recorded if each.kind == "regression" for hit in each.hits):
            told.setdefault(hit.key, []).append(hit)
        for subject, curves in suite.curves.items():
            stalls: list[Episode] = []
            for curve in curves:
                hits = [hit for key in subject.history.keys for hit in told.get((key, curve.check.name), ())]
                found = regressions_of(curve, sorted(hits, key=lambda hit: hit.began), archive)
                if curve.check.watch.over_median:
                    stalls += found
                else:
                    yield from found
            yield from without_overlaps(stalls)
            yield from failures(subject, archive)
            yield from broken_limits(subject, archive)
            yield from missing_metrics(subject, archive)
            yield from silences(subject, times, self._now)
        yield from loss_departures(suite.subjects, archive, self.decided)

    def _show(
        self,
        suite: JudgedSuite,
        incident: Incident,
        today: Mapping[tuple[str, str], Episode],
        subjects: Mapping[str, Subject],
    ) -> None:
        """Add an incident with what is no part of the record: its owner, its cases' present names, and mutes."""
        pairs = []
        for hit in incident.hits:
            subject, seen = subjects.get(hit.series), today[hit.key].hit if hit.key in today else hit
            if subject:
                mute = mute_of(subject, self._mutes) if hit.state == "open" else None
                runs, last_bad = subject.history, hit.last_bad if hit.state == "fixed" else seen.last_bad
                hit = replace(
                    hit,
                    case=runs.title,
                    series=runs.key,
                    last_bad=last_bad,
                    muted_until=mute.until if mute else None,
                )
            pairs.append((hit, seen))
        owners = (subjects[hit.series].policy.owner for hit in incident.hits if hit.series in subjects)
        incident = replace(incident, hits=in_order(hit for hit, _ in pairs))
        incident = with_decisions(incident, self._decisions, next(filter(None, owners), None))
        suite.incidents.append(incident)
        for hit, seen in pairs:
            suite.hits.setdefault(hit.series, []).append(CaseHit(incident, hit, seen))


def find_levels(suites: Sequence[JudgedSuite]) -> list[list[Episode]]:
    """Give every curve its levels, and return each suite's slow machines.

    Speed is pooled over a suite, and so is each of the user's metrics. All else goes series by series.
    """
    followed: dict[Curve, Curve] = {}
    alone: list[Curve] = []
    machines: list[list[Episode]] = []
    for suite in suites:
        machines.append([])
        by_check: dict[str, list[Curve]] = {}
        for curve in chain.from_iterable(suite.curves.values()):
            (by_check.setdefault(curve.check.name, []) if curve.check.is_main else alone).append(curve)
        for name, curves in by_check.items():
            if len(curves) == 1 and len(set(curves[0].trace.hosts)) == 1:
                alone += curves
                continue
            found = find([curve.trace for curve in curves])
            followed |= {
                curve: replace(curve, levels=own) for curve, own in zip(curves, found.series, strict=True)
            }
            if name == SPEED:
                suite.offsets, machines[-1] = found.offsets, list(slow_machines(curves, found.spells))
    followed |= each_by_itself(alone)
    for suite in suites:
        suite.curves = {
            subject: [followed.get(each, each) for each in own] for subject, own in suite.curves.items()
        }
    return machines


def _is_new(episode: Episode, recorded_until: float) -> bool:
    """An old one is, if it plainly fails today: the suite's checks have changed since the record was made."""
    hit = episode.hit
    fails = episode.kind == "regression" and not hit.closed and (hit.finding.change or np.inf) > SMALL
    return fails or hit.opened.timestamp() > recorded_until


def _unless_given_up(episode: Episode) -> Episode:
    """Going back to the workload that a case had before undoes whatever was wrong with the one between."""
    back = None if episode.hit.closed else went_back(episode.subject)
    return (
        episode
        if back is None
        else replace(episode, hit=replace(episode.hit, state="fixed", closed=moment(back)))
    )
