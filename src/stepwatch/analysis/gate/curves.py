"""One check's figure along the good runs of a series, as costs that the detector can follow."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import numpy as np

from stepwatch.analysis.changes.find import find_each
from stepwatch.analysis.changes.fit import ASSUMED_SHARE
from stepwatch.analysis.changes.traces import Levels, Trace
from stepwatch.analysis.gate.seams import seams_in, spliced
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.stats.estimates import last_digit
from stepwatch.analysis.stats.levels import level_of
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.analysis.stats.scales import Scale, spread_of_moves
from stepwatch.analysis.verdicts.checks import Check, other_checks, speed_checks
from stepwatch.model.history import History
from stepwatch.model.metrics import STEP_TIME, metrics_with
from stepwatch.model.steps import Floats, Ints, Mask

_FIRST_RUNS = 7
_STEADY_RUNS = 3
_SD_OF_DIGIT, _SD_OF_COUNT = 0.2, 0.6
"""The least noise of a figure, as a share of its last digit; and that of a count that can be zero."""


@dataclass(frozen=True, eq=False)
class Curve:
    subject: Subject
    check: Check
    """For speed: by the metric of the newest run."""
    scale: Scale
    runs: History
    """The good runs that have the figure."""
    trace: Trace
    """Costs measured by an earlier rule or metric are moved to meet the newest."""
    seams: tuple[int, ...]
    """The runs at which the measuring rule changed."""
    reruns: Ints
    """How many reruns each run has had."""
    levels: Levels
    """One level, until the detector has looked at it."""

    @property
    def is_flat(self) -> bool:
        """Whether no two levels that it can have had lie far enough apart to matter."""
        return bool(np.ptp(self.trace.costs) < self.trace.least)

    def level_began(self, before: int | None = None) -> int:
        """The first run of the present level, or of the one that held before some run."""
        begins = (shift.begin for shift in self.levels.shifts)
        return max((begin for begin in begins if before is None or begin < before), default=0)

    def level(self, begin: int, end: int | None = None) -> float:
        """Of some of its runs, as a cost."""
        return level_of(self.levels.costs[begin:end], self.levels.sd)


def each_by_itself(curves: Sequence[Curve]) -> dict[Curve, Curve]:
    """Those that may have changed, each with the levels that its own runs show."""
    curves = [curve for curve in curves if not curve.is_flat]
    found = find_each([curve.trace for curve in curves])
    return {curve: replace(curve, levels=levels) for curve, levels in zip(curves, found, strict=True)}


def curves_of(subject: Subject, archive: Archive) -> Iterator[Curve]:
    """Speed first. A check that no good run has a figure for has no curve."""
    good, policy = subject.history.good(), subject.policy
    metrics = metrics_with(policy.metrics, good.metrics)
    speed = _curve(subject, speed_checks(metrics, policy, good), good, archive)
    if speed:
        yield speed
    for check in other_checks(metrics, policy, speed.check if speed else None):
        if check.metric.name in good.metrics and (curve := _curve(subject, [check], good, archive)):
            yield curve


def _curve(subject: Subject, choices: Sequence[Check], good: History, archive: Archive) -> Curve | None:
    """Each run goes by the first of some checks that it has a figure for."""
    values, choice = np.full(len(good), np.nan), np.zeros(len(good), np.int64)
    for number, check in enumerate(choices):
        missing = np.isnan(values)
        if not missing.any():
            break
        values[missing], choice[missing] = check.values(good)[missing], number
    known = ~np.isnan(values)
    if not known.any():
        return None
    runs, values, choice = good.take(known), values[known], choice[known]
    check = choices[choice[-1]]
    higher = check.metric.better == "higher"
    first_runs = _runs_to_learn(values, check.noise) if check.is_own else 0
    scale = Scale.of_first(values, first_runs, higher) if check.is_own else check.scale(values)
    signs = np.array([1 if each.metric.better == check.metric.better else -1 for each in choices])
    costs, seams = scale.costs(values) * signs[choice], seams_in(runs, choice)
    costs, reruns = _with_reruns(costs, runs, subject.line.reruns.good(), check, scale)
    if len(seams):
        costs = spliced(costs, runs, choices, choice, archive)
    first = slice(_FIRST_RUNS)
    typical = median(values[first].tolist())
    least = scale.least(median(costs[first].tolist()), check.min_change)
    digit = last_digit(values[first]) if check.metric.name == STEP_TIME and not len(seams) else 0.0
    is_count = scale.unit is not None and bool((values == values.round()).all())
    trace = Trace(
        times=runs["time"],
        costs=costs,
        least=max(least, float(np.log1p(check.watch.least_rise / typical)) if check.watch.least_rise else 0),
        noise=max(check.noise, spread_of_moves(costs[:first_runs]) / ASSUMED_SHARE),
        first_runs=first_runs,
        least_noise=_SD_OF_COUNT / scale.unit if is_count and scale.unit else _SD_OF_DIGIT * digit,
        hosts=runs["hosts"].tolist() if check.is_main else (),
        confirmed=reruns > 0,
        fails_at_once=check.watch.least_runs == 1,
    )
    sd = max(spread_of_moves(costs), trace.least_noise, 1e-4)
    one_level = Levels((), (), costs, nights_of([trace.times])[0], sd, max(len(costs) - 1, 1), 0.0)
    return Curve(subject, check, scale, runs, trace, tuple(seams.tolist()), reruns, one_level)


def _runs_to_learn(values: Floats, noise: float) -> int:
    """Nothing is known of how a user's metric varies, so its first runs give its scale and its noise.

    Fewer are enough where they bear out the noise that is assumed of step times.
    """
    first = values[:_STEADY_RUNS]
    is_steady = first.max() / 2 - first.min() / 2 < noise * np.abs(first).min()
    return _STEADY_RUNS if is_steady else _FIRST_RUNS


def _with_reruns(
    costs: Floats, runs: History, reruns: History, check: Check, scale: Scale
) -> tuple[Floats, Ints]:
    """Of a run and its reruns, whichever lies nearer to the run before counts: either may have strayed."""
    counts = np.zeros(len(costs), np.int64)
    if not len(reruns):
        return costs, counts
    values = check.values(reruns)
    usable: Mask = scale.takes(values)
    owners = np.searchsorted(runs["time"], reruns["time"][usable], "right") - 1
    again, costs = scale.costs(values[usable]), costs.copy()
    for row in np.unique(owners[owners > 0]).tolist():
        rerun, usual = (
            float(np.median(again[owners == row])),
            np.median(costs[max(row - _FIRST_RUNS, 0) : row]),
        )
        counts[row] = (owners == row).sum()
        if abs(rerun - usual) < abs(costs[row] - usual):
            costs[row] = rerun
    return costs, counts


def levels_of(curve: Curve) -> list[tuple[int, int, float]]:
    """Each stretch between two shifts or seams: its first run, the one after its last, and its typical value."""
    values, levels = curve.check.values(curve.runs), []
    edges = sorted({0, *curve.seams, *(shift.begin for shift in curve.levels.shifts), len(curve.runs)})
    for begin, end in pairwise(edges):
        # An earlier stretch may have been measured by another metric.
        if len(known := values[begin:end][~np.isnan(values[begin:end])]):
            levels.append(
                (begin, end, curve.scale.value(level_of(curve.scale.costs(known), curve.levels.sd)))
            )
    return levels
