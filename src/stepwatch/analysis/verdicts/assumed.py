"""The noise that a comparison assumes where neither repeats nor history show it."""

import math
from collections.abc import Sequence

import numpy as np

from stepwatch.analysis.run.summary import settle
from stepwatch.analysis.stats.estimates import Noise
from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.analysis.verdicts.checks import MEAN_STEP_TIME, Check
from stepwatch.model.policy import SPEED, Policy
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.steps import Floats

_HOUR = 3600
_STRETCHES, _STRETCH_STEPS = 4, 3
"""Runs are held against each other in so many stretches, each of at least so many steps."""
_LIKE_LENGTHS = 1.25


def assumed_noise(check: Check, a: Sequence[RunInfo], b: Sequence[RunInfo], policy: Policy) -> Noise:
    """Runs that share a host and an hour agree more closely than those that may not.

    Where the stretches of two runs disagree by more than whole runs were said to, whole runs disagree by more still.
    """
    runs, stated = [*a, *b], check.noise
    if check.name == SPEED and _hosts(runs) is not None and _span(runs) <= _HOUR:
        stated = policy.repeat_noise
    if check.name != SPEED and not check.watch.over_median:
        return Noise(stated, math.inf, "assumed")
    by_total = check.metric.name == MEAN_STEP_TIME
    unsteadiness = _unsteadiness(runs, by_total)
    between = stated + 2 * max(0, unsteadiness - stated)
    within = unsteadiness / math.sqrt(_STRETCHES) if by_total else _median_error(runs)
    return Noise(math.hypot(between, within), math.inf, "assumed")


def sat_apart(a: Sequence[RunInfo], b: Sequence[RunInfo]) -> bool:
    """Whether each side's repeats share one night and host, and the other side's another.

    Their agreement then says nothing of how far two nights or two hosts differ.
    """
    if max(len(a), len(b)) < 2 or any(
        _span(side) > NIGHT_GAP or len(_host_lists(side)) > 1 for side in (a, b)
    ):
        return False
    gap = min(abs((old.time - new.time).total_seconds()) for old in (a[0], a[-1]) for new in (b[0], b[-1]))
    old, new = _hosts(a), _hosts(b)
    return gap > NIGHT_GAP or (old is not None and new is not None and old != new)


def _host_lists(runs: Sequence[RunInfo]) -> set[str | None]:
    return {run.suspects.get("hosts") for run in runs}


def _hosts(runs: Sequence[RunInfo]) -> str | None:
    """The hosts that all of some runs name, if they do."""
    named = _host_lists(runs)
    return named.pop() if len(named) == 1 else None


def _span(runs: Sequence[RunInfo]) -> float:
    times = [run.time.timestamp() for run in runs]
    return max(times) - min(times)


def _unsteadiness(runs: Sequence[RunInfo], by_total: bool) -> float:
    """The most that a run's stretches vary. A schedule that runs of one length share is not noise."""
    steps = [seconds for seconds in map(_settled_seconds, runs) if len(seconds) >= 2 * _STRETCH_STEPS]
    lengths = [len(seconds) for seconds in steps]
    if len(steps) > 1 and max(lengths) <= _LIKE_LENGTHS * min(lengths):
        first, *others = (_shape(seconds, min(lengths), by_total) for seconds in steps)
        shapes = [shape - first for shape in others]
    else:
        shapes = [_shape(seconds, len(seconds), by_total) for seconds in steps]
    return max((float(shape.std(ddof=1)) for shape in shapes), default=0.0)


def _shape(seconds: Floats, length: int, by_total: bool) -> Floats:
    """The logarithm of the step time in each of the stretches that a run of some length has."""
    stretches = np.array_split(seconds, min(_STRETCHES, length // _STRETCH_STEPS))
    return np.asarray(np.log([part.mean() if by_total else np.median(part) for part in stretches]))


def _settled_seconds(run: RunInfo) -> Floats:
    seconds = settle(run.steps).seconds if isinstance(run, Run) and len(run.steps) else np.empty(0)
    return seconds[seconds > 0]


def _median_error(runs: Sequence[RunInfo]) -> float:
    """How unsure a run's median is from the noise of its steps alone, as a share."""
    errors = [
        (0.93 * (time.q75 - time.q25) / time.median) ** 2 / time.count
        for time in (run.summary.step_time for run in runs)
        if time and time.count and time.median and time.q75 is not None and time.q25 is not None
    ]
    return math.sqrt(sum(errors) / len(errors)) if errors else 0.0
