"""Judges whole suites, each on one branch: their cases are evidence about each other."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from stepwatch.analysis.changes.follow import follow
from stepwatch.analysis.changes.shifts import FollowedSuite, HostShift
from stepwatch.analysis.gate import loss_curves
from stepwatch.analysis.gate.causes import Upgrades
from stepwatch.analysis.gate.curves import Curve, curves_of
from stepwatch.analysis.gate.hand_runs import seeming_fixes, seeming_repairs
from stepwatch.analysis.gate.incidents import accepted_times, incidents_of
from stepwatch.analysis.gate.outcomes import broken_limits, failures
from stepwatch.analysis.gate.rises import rises, slow_machines
from stepwatch.analysis.gate.silences import silences
from stepwatch.analysis.gate.subjects import Archive, Occurrence, Subject, moment
from stepwatch.analysis.gate.succession import link, went_back
from stepwatch.model.decision import Decision, muted
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.policy import SPEED

_SERIES_AT_ONCE = 100
"""Whose loss curves are in memory together."""

_SlowHosts = tuple[list[Curve], list[HostShift]]


@dataclass(eq=False)
class JudgedSuite:
    subjects: Sequence[Subject]
    curves: dict[Subject, list[Curve]]
    """Speed first."""
    incidents: list[Incident] = field(default_factory=list)
    """All that there have been, oldest first."""
    offsets: Mapping[str, float] = field(default_factory=dict)
    """By host: how much longer a step takes there than on the suite's others, as a difference of logarithms."""
    hits: dict[str, list[tuple[Incident, Hit]]] = field(default_factory=dict)
    """By series, oldest first."""
    hand_runs: set[str] = field(default_factory=set)
    """The ids of those that are left out where they would pass for a fix."""

    def hits_of(self, subject: Subject) -> list[tuple[Incident, Hit]]:
        """Those that a series answers for: a slow machine is not its fault, nor is its base a pull request's."""
        if subject.line.proposed is not None:
            return []
        found = self.hits.get(subject.history.key, [])
        return [(incident, hit) for incident, hit in found if incident.kind != "machine"]


def judge_suites(
    suites: Sequence[Sequence[Subject]],
    archive: Archive,
    decisions: Sequence[Decision],
    now: float,
    every_curve: bool = False,
) -> list[JudgedSuite]:
    """With `every_curve`, those too flat to have had a regression are followed too, as for a chart."""
    judged = [
        JudgedSuite(suite, {subject: list(curves_of(subject)) for subject in suite}) for suite in suites
    ]
    machines: dict[JudgedSuite, _SlowHosts] = {}
    unsettled = judged
    while unsettled:
        machines |= _follow_suites(unsettled, archive, every_curve)
        unsettled = [suite for suite in unsettled if _leave_out_seeming_fixes(suite, archive)]
    mutes = muted(decisions, moment(now))
    for suite in judged:
        link(suite.subjects)
        for subject in suite.subjects:
            suite.hand_runs |= seeming_repairs(subject, archive)
        occurrences = chain(
            _occurrences(suite, archive, decisions, now), slow_machines(*machines.get(suite, ((), ())))
        )
        suite.incidents = incidents_of(
            (_unless_given_up(each, suite.hand_runs) for each in occurrences), decisions, mutes
        )
        for incident in suite.incidents:
            for hit in incident.hits:
                suite.hits.setdefault(hit.series, []).append((incident, hit))
    return judged


def _follow_suites(
    suites: Sequence[JudgedSuite], archive: Archive, every_curve: bool
) -> dict[JudgedSuite, _SlowHosts]:
    groups = [(suite, group) for suite in suites for group in _pooled(suite)]
    upgrades = Upgrades([curve for _, group in groups for curve in group], archive)
    results = _follow([group for _, group in groups], upgrades)
    machines = {}
    for (suite, group), followed in zip(groups, results, strict=True):
        if group[0].check.name == SPEED:
            suite.offsets, machines[suite] = followed.offsets, (group, followed.host_shifts)
    _follow([[curve] for suite in suites for curve in _lesser(suite, every_curve)])
    return machines


def _leave_out_seeming_fixes(suite: JudgedSuite, archive: Archive) -> bool:
    """Returns whether there were any more, so that the suite must be followed again."""
    known = len(suite.hand_runs)
    for subject in suite.subjects:
        if found := seeming_fixes(subject, suite.curves[subject], archive) - suite.hand_runs:
            suite.hand_runs |= found
            suite.curves[subject] = list(curves_of(subject, without=suite.hand_runs))
    return len(suite.hand_runs) > known


def _pooled(suite: JudgedSuite) -> Iterable[list[Curve]]:
    """Speed is pooled over a suite, and so is each of the user's metrics."""
    by_check: dict[str, list[Curve]] = {}
    for curve in chain.from_iterable(suite.curves.values()):
        if curve.check.is_main:
            by_check.setdefault(curve.check.name, []).append(curve)
    return by_check.values()


def _lesser(suite: JudgedSuite, every_curve: bool) -> Iterator[Curve]:
    """Stalls, memory and compilation go series by series."""
    for subject, curves in suite.curves.items():
        with_flat = every_curve or subject.line.proposed is not None
        yield from (each for each in curves if not each.check.is_main and (with_flat or not each.is_flat))


def _follow(groups: Sequence[Sequence[Curve]], upgrades: Upgrades | None = None) -> list[FollowedSuite]:
    """Run the detector, and give each curve its result."""
    found = follow([[curve.trace for curve in group] for group in groups], upgrades)
    for group, followed in zip(groups, found, strict=True):
        for curve, series in zip(group, followed.series, strict=True):
            curve.followed = series
    return found


def _occurrences(
    suite: JudgedSuite, archive: Archive, decisions: Sequence[Decision], now: float
) -> Iterator[Occurrence]:
    histories = [subject.history for subject in suite.subjects]
    times = np.sort(np.concatenate([each["time"] for each in histories]))
    for subject, curves in suite.curves.items():
        keys, stalls = subject.history.keys, list[Hit]()
        for curve in curves:
            for found in rises(curve, accepted_times(decisions, keys, curve.check.name), archive):
                # The three figures for stalls tell one story, so the first to tell it is enough.
                if curve.check.name != "stalls":
                    yield found
                elif not any(_overlap(found.hit, other) for other in stalls):
                    stalls.append(found.hit)
                    yield found
        yield from failures(subject, archive, suite.hand_runs)
        yield from broken_limits(subject, archive, suite.hand_runs)
        yield from silences(subject, times, now)
    yield from _loss_departures(
        [each for each in suite.subjects if "loss" not in each.policy.ignore], archive, decisions
    )


def _loss_departures(
    subjects: Sequence[Subject], archive: Archive, decisions: Sequence[Decision]
) -> Iterator[Occurrence]:
    for begin in range(0, len(subjects), _SERIES_AT_ONCE):
        some = {
            each: loss_curves.comparable_runs(each.history, each.history)
            for each in subjects[begin : begin + _SERIES_AT_ONCE]
        }
        loaded = {
            run.id: run for run in archive.runs(chain.from_iterable(map(loss_curves.ends_of, some.values())))
        }
        for subject, runs in some.items():
            own = {each: loaded[each] for each in loss_curves.ends_of(runs) if each in loaded}
            accepted = accepted_times(decisions, subject.history.keys, "loss")
            yield from loss_curves.LossHistory(subject, runs, archive, own).departures(accepted)


def _overlap(a: Hit, b: Hit) -> bool:
    return (a.closed is None or b.began < a.closed) and (b.closed is None or a.began < b.closed)


def _unless_given_up(found: Occurrence, hand_runs: Collection[str]) -> Occurrence:
    """Going back to the workload that a case had before undoes whatever was wrong with the one between."""
    is_open = found.hit.closed is None and found.kind != "machine"
    back = went_back(found.subject, hand_runs) if is_open else None
    return (
        found if back is None else replace(found, hit=replace(found.hit, state="fixed", closed=moment(back)))
    )
