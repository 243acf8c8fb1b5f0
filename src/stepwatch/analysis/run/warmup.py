"""Which leading steps have not settled."""

import numpy as np

from stepwatch.model.steps import Floats, Mask, Steps

NEAR_ZERO = 1 / 3
"""Below this share of the usual time, a step was dispatched but not waited for."""
_SIGMAS, _LEAST, _MOST = 3.0, 0.03, 0.4
"""A step is off when it is 3 deviations from the usual log time: never under 3%, always over a factor of 1.5."""
_DISPATCH_DEPTH = 4
"""So many steps after the first may look fast only because the host runs ahead of the device."""
_FAST = 0.25
"""An early step this far below the next few, in log time, is falsely fast however noisy the run is."""
_TOO_FEW, _AGREE = 3, 0.2
"""Three steps cannot outvote one another; there the last two must agree within a fifth."""


def log_deviation(seconds: Floats) -> tuple[Floats, float]:
    """Each time's log ratio to the median, and a standard deviation of those that outliers do not move."""
    logs = np.log(np.maximum(seconds, 1e-9))
    deviation = logs - np.median(logs)
    return deviation, 1.4826 * float(np.median(np.abs(deviation)))


def find_warmup(steps: Steps) -> Mask:
    """The rows of each attempt that come before it has settled."""
    warm = np.zeros(len(steps), bool)
    profiled = profiled_rows(steps)
    telling = np.isfinite(steps.seconds) & ~profiled
    for rows in _attempts(steps):
        first = rows[0]
        # A log that holds only the tail of a run begins with an ordinary step.
        cold = bool(steps.attempt[first] > 0 or steps.number[first] <= steps.weight[first])
        warm[first] = cold
        timed = rows[cold:][telling[rows[cold:]]]
        distrusted = steps.unsettled - 1 if cold else 0
        if unsettled := _count_unsettled(steps.seconds[timed], distrusted, int(profiled[rows].sum())):
            warm[first : timed[unsettled - 1] + 1] = True
    return warm


def profiled_rows(steps: Steps) -> Mask:
    """The rows that a profiler slowed. They tell nothing of whether the run had settled."""
    profiled = np.zeros(len(steps), bool)
    profiled[[row for row, event in steps.events.items() if event == "profile"]] = True
    return profiled


def fixed_warmup(steps: Steps, count: int) -> Mask:
    """The rows that hold any of the first `count` steps of each attempt."""
    warm = np.zeros(len(steps), bool)
    for rows in _attempts(steps):
        begins = steps.number[rows] - steps.weight[rows]
        warm[rows] = begins - begins[0] < count
    return warm


def _attempts(steps: Steps) -> list[np.typing.NDArray[np.intp]]:
    return np.split(np.arange(len(steps)), np.flatnonzero(np.diff(steps.attempt)) + 1) if len(steps) else []


def _count_unsettled(seconds: Floats, distrusted: int, profiled: int = 0) -> int:
    """`profiled` is the number of further steps that the run has."""
    if len(seconds) <= _TOO_FEW:
        return _count_among_few(seconds, distrusted)
    # In a short run, a falling start can be the majority: NeMo's rolling mean holds the first step five times.
    falling = _count_among_few(seconds, distrusted)
    if (
        len(seconds) / 2 <= falling < len(seconds)
        and (seconds[1 : falling + 1] < (1 - _LEAST) * seconds[:falling]).all()
    ):
        return falling
    deviation, sigma = log_deviation(seconds)
    fence = float(np.clip(_SIGMAS * sigma, _LEAST, _MOST))
    near_zero = deviation < np.log(NEAR_ZERO)
    off = (deviation > fence) | near_zero
    # Early steps are fast only beside the next few. A long stretch faster than the rest is a run that slowed down.
    early = min(_DISPATCH_DEPTH, len(seconds) // 2)
    following = np.quantile(deviation[early : early + 5], 0.5, method="lower")
    off[:early] |= deviation[:early] < following - min(fence, _FAST)
    # The step that absorbed the compilation can look ordinary; the near-zero one after it gives it away.
    off[0] |= near_zero[1]
    # A trainer that runs two steps ahead and waited in the second has not waited for the third.
    off[1] |= distrusted >= 2 and deviation[0] > fence
    count = len(off) if off.all() else int(np.argmin(off))
    if count > max(_DISPATCH_DEPTH, (len(seconds) + profiled) // 3) and not off.all():
        # So long a start is a level of its own, unless it is still falling: cut only what differs from it.
        return min(count, _count_unsettled(seconds[:count], 0))
    return count


def _count_among_few(seconds: Floats, distrusted: int) -> int:
    agrees = np.abs(seconds - seconds[-1:]) <= _AGREE * seconds[-1:]
    agreeing = len(seconds) if agrees.all() else int(np.argmin(agrees[::-1]))
    if agreeing >= 2 or (len(seconds) == 1 and not distrusted):
        return len(seconds) - agreeing
    return len(seconds)
