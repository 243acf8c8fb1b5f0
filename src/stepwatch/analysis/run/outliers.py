"""Steps far from the others, and the pairs that only look so."""

import numpy as np

from stepwatch.analysis.run.warmup import NEAR_ZERO, log_deviation
from stepwatch.model.steps import Floats, Mask

_SIGMAS, _LEAST, _ALWAYS = 5.0, 0.03, np.log(2.5)
"""An outlier is 5 deviations from the usual log time: never under 3%, always over a factor of 2.5."""
_LONG = 1.25
"""A neighbour this many times the usual time holds some of a near-zero step's work."""
_ENOUGH = 4
_DISPATCH, _BURST, _OFTEN = 0.05, 20, 0.15
"""Steps of under 50 ms were only dispatched if, all through the run, about one in six takes 20 times as long."""


def share_dispatch_time(seconds: Floats) -> Floats:
    """Give near-zero steps their time back from the long step beside them. The total is unchanged.

    They get the usual time where there is that much, so what remains of the long step is the real stall.
    """
    shared = seconds.copy()
    usual = float(np.median(seconds))
    edges = np.flatnonzero(np.diff(seconds < NEAR_ZERO * usual, prepend=False, append=False))
    for start, end in edges.reshape(-1, 2).tolist():
        neighbours = [row for row in (start - 1, end) if 0 <= row < len(seconds)]
        lender = max(neighbours, key=lambda row: shared[row])
        if shared[lender] > _LONG * usual:
            total = shared[start:end].sum() + shared[lender]
            shared[start:end] = min(usual, total / (end - start + 1))
            shared[lender] = total - shared[start:end].sum()
    return shared


def even_out_bursts(seconds: Floats) -> Floats:
    """Spread each long step over the near-zero ones after it, where those are the majority.

    A host that keeps running ahead waits only now and then, so no single step shows the usual time.
    """
    later = np.sort(seconds[1:])
    if len(later) < _ENOUGH or not np.isfinite(seconds).all():
        return seconds
    middle = later[(len(later) - 1) // 2]
    long = seconds > _BURST * middle
    throughout = all(third.any() for third in np.array_split(long[1:], 3))
    if middle > _DISPATCH or not throughout or long[1:].mean() < _OFTEN:
        return seconds
    burst = np.cumsum(np.append(False, long[1:]))
    evened: Floats = (np.bincount(burst, seconds) / np.bincount(burst))[burst]
    return evened


def find_outliers(seconds: Floats) -> Mask:
    """The steps that are far from the median, by the run's own spread."""
    if len(seconds) < _ENOUGH:
        return np.zeros(len(seconds), bool)
    deviation, sigma = log_deviation(seconds)
    # Times rounded to milliseconds mostly tie, which hides their spread: one tick is no outlier.
    tick = 0.001 if np.allclose(seconds, seconds.round(3), rtol=0, atol=1e-9) else 0.0
    beyond_rounding = np.abs(seconds - np.median(seconds)) > 1.5 * tick
    far: Mask = np.abs(deviation) > np.clip(_SIGMAS * sigma, _LEAST, _ALWAYS)
    return np.logical_and(far, beyond_rounding)
