"""The noise that a comparison assumes where neither repeats nor history show it."""

import math
from collections.abc import Sequence

import numpy as np

from stepwatch.analysis.run.summary import settle
from stepwatch.analysis.stats.estimates import Noise
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.analysis.verdicts.checks import MEAN_STEP_TIME, Check
from stepwatch.model.policy import SPEED, Policy
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.steps import Floats, Ints, Mask

_HOUR = 3600
_STRETCHES, _STRETCH_STEPS = 4, 3
"""Runs are held against each other in so many stretches, each of at least so many steps."""
_LIKE_LENGTHS = 1.25
_STALL = 0.5
"""A step that takes so much longer than the usual one has stalled."""
_FEW_GAPS = 40


def assumed_noise(check: Check, a: Sequence[RunInfo], b: Sequence[RunInfo], policy: Policy) -> Noise:
    """Runs that share a host and an hour agree more closely than those that may not.

    Where the stretches of two runs disagree by more than whole runs were said to, whole runs disagree by more still.
    """
    runs, stated = [*a, *b], check.noise
    if check.name == SPEED and _hosts(runs) is not None and _span(runs) <= _HOUR:
        stated = policy.repeat_noise
    if check.name != SPEED and not check.watch.over_median:
        return Noise(stated, math.inf, "assumed")
    by_total, steps = check.metric.name == MEAN_STEP_TIME, [_settled_seconds(run) for run in runs]

    def sd_of(steps: Sequence[Floats]) -> float:
        unsteadiness = _unsteadiness(steps, by_total)
        between = stated + 2 * max(0, unsteadiness - stated)
        within = unsteadiness / math.sqrt(_STRETCHES) if by_total else _median_error(runs)
        return math.hypot(between, within)

    # Stretches also disagree because one has a stall more than another, which says little of whole runs.
    stalls = [_stalls_in(seconds) for seconds in steps]
    calm = [seconds[~stalled] for seconds, stalled in zip(steps, stalls, strict=True)]
    warmups = [len(run.summary.warmup) for run in runs]
    of_stalls = math.hypot(*map(_stall_error, steps, stalls, warmups)) / math.sqrt(len(runs))
    return Noise(min(sd_of(steps), math.hypot(sd_of(calm), of_stalls)), math.inf, "assumed")


def sat_apart(a: Sequence[RunInfo], b: Sequence[RunInfo]) -> bool:
    """Whether each side's repeats share one night and host, and the other side's another.

    Their agreement then says nothing of how far two nights or two hosts differ.
    """
    if max(len(a), len(b)) < 2 or any(nights_in(side) > 1 or len(_host_lists(side)) > 1 for side in (a, b)):
        return False
    old, new = _hosts(a), _hosts(b)
    return nights_in([*a, *b]) > 1 or (old is not None and new is not None and old != new)


def nights_in(runs: Sequence[RunInfo]) -> int:
    """On how many nights some runs of one case were made."""
    return int(nights_of([np.sort([run.time.timestamp() for run in runs])])[0][-1]) + 1 if runs else 0


def _stalls_in(seconds: Floats) -> Mask:
    """The steps that are far too long, and of one order with the longest."""
    if not len(seconds):
        return np.zeros(0, bool)
    usual = np.quantile(seconds, 0.25)
    return np.asarray(seconds - usual > max(_STALL * usual, (seconds.max() - usual) / 3))


def _stall_error(seconds: Floats, stalled: Mask, warmup: int) -> float:
    """By what share a run's total time varies through the number of its stalls.

    That number has the variance of a renewal process: as large as itself where stalls come at random, and none where
    they keep a rhythm, but for the half stall that depends on where the run ends.
    """
    begins = np.flatnonzero(stalled & ~np.append(False, stalled[:-1]))
    if not len(begins):
        return 0.0
    one = (seconds[stalled] - np.quantile(seconds, 0.25)).sum() / len(begins)
    variance = len(begins) * _irregularity(begins + warmup, len(seconds) + warmup) + 0.25
    return float(one / seconds.sum()) * math.sqrt(variance)


def _irregularity(begins: Ints, length: int) -> float:
    """0 for stalls that keep a rhythm from one end of a run to the other, and 1 unless they show that they do.

    Two stalls show it only if the first came as long after the start as the second after the first.
    """
    if len(begins) < 2:
        return 1.0
    gaps, ends = np.diff(begins), np.array([begins[0], length - 1 - begins[-1]])
    longer = ends[ends > gaps.mean()]
    gaps = np.concatenate([gaps, longer, ends[:1] if len(gaps) == 1 else []])
    # Few gaps are often alike by chance. This is near the upper end of a 90% interval for their variance.
    by_chance = 1 + _FEW_GAPS / (len(gaps) - 1) ** 2
    return min(float(gaps.var(ddof=1) / gaps.mean() ** 2) * by_chance, 1.0)


def _host_lists(runs: Sequence[RunInfo]) -> set[str | None]:
    return {run.suspects.get("hosts") for run in runs}


def _hosts(runs: Sequence[RunInfo]) -> str | None:
    """The hosts that all of some runs name, if they do."""
    named = _host_lists(runs)
    return named.pop() if len(named) == 1 else None


def _span(runs: Sequence[RunInfo]) -> float:
    times = [run.time.timestamp() for run in runs]
    return max(times) - min(times)


def _unsteadiness(steps: Sequence[Floats], by_total: bool) -> float:
    """The most that a run's stretches vary. A schedule that runs of one length share is not noise."""
    steps = [seconds for seconds in steps if len(seconds) >= 2 * _STRETCH_STEPS]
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
