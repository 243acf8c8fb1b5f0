"""Changes that anyone can see in the chart of one series. No model of a suite has a say in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from stepwatch.analysis.changes.traces import Shift, Trace
from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.model.steps import Floats, Mask

FAR, LARGE, SMALL, SLIGHT = 0.14, 0.06, 0.025, 0.015
"""How far from their level runs must all lie: one run; two; three or more; and two nights that agree."""
FAR_SDS, PLAIN_SDS = 13.0, 4.0
"""And by how many standard deviations: one run, and more."""
STILL_SDS = 30.0
"""In a series so still, such as peak memory, one run need only be a large change."""
BEYOND_STRAYS, BEYOND_MODES = 4.0, 1.25
"""One run must lie so many times further out than any stray before it, and two runs than its second largest."""
AGREE_SDS = 3.5
OF_A_HOST = 0.035
"""A smaller change may be how two hosts differ. It is not plain where the hosts changed too."""
MOST_RUNS, LEVEL_RUNS, NOISE_RUNS = 6, 40, 120
"""How many runs a change may take to become plain, and how many before them show the level and the noise."""
_SD_OF_WIDE_MOVE = 0.55
"""A fifth of the moves between normal values is larger than their standard deviation divided by this."""


@dataclass(frozen=True)
class Chart:
    """One series up to its newest run."""

    trace: Trace
    costs: Floats
    sds: Floats
    """The noise between nights, as it was known before each run."""
    is_unsettled: Mask
    shifts: Sequence[Shift]
    strayed: float
    """How far a recent run of its suite has strayed."""


def plain_shift(chart: Chart) -> Shift | None:
    """Whether the newest run, with those just before it, has left the level that the last shift began."""
    trace, costs = chart.trace, chart.costs[-MOST_RUNS - LEVEL_RUNS :].tolist()
    run, level_begin = len(chart.costs) - 1, chart.shifts[-1].begin if chart.shifts else 0
    for runs in range(min(MOST_RUNS, run - level_begin), 0, -1):
        begin = run + 1 - runs
        level = costs[-runs - min(begin - level_begin, LEVEL_RUNS) : -runs]
        before, after = median(level), median(costs[-runs:])
        sign = 1 if after > before else -1
        gap = min(sign * (cost - before) for cost in costs[-runs:])
        if gap < max(SLIGHT, trace.least, abs(after - before) / 2):
            continue
        sd, needed = _needed(chart, begin, sign)
        if len(set(trace.hosts[begin - len(level) : run + 1])) > 1:
            needed = max(needed, OF_A_HOST if runs > 1 else FAR)
        if begin == 1:  # a first run is no level
            needed = max(needed, FAR) if runs > 2 else np.inf
        if gap > needed:
            may_have_strayed = sign * (costs[-1] - costs[-runs]) > max(PLAIN_SDS * sd, gap / 3)
            return replace(Shift.at(begin, run, before, after, sd), latest=begin + may_have_strayed)
    return None


def is_taken_back(shift: Shift, cost: float) -> bool:
    """Whether the run after a rise is as good as back at the level before it."""
    return shift.size > 0 and cost - shift.before < min(shift.size / 4, max(LARGE, PLAIN_SDS * shift.sd))


def _needed(chart: Chart, begin: int, sign: int) -> tuple[float, float]:
    """The noise of a run, and how far the runs from one on must lie from the level before them."""
    trace, costs, run = chart.trace, chart.costs, len(chart.costs) - 1
    into = np.arange(max(begin - NOISE_RUNS, 1), run + 1)
    into = into[(into != begin) & ~chart.is_unsettled[into]]
    moves = np.abs(costs[into] - costs[into - 1])
    wide = np.sort(moves)[max((len(moves) - 1) * 4 // 5, min(len(moves), 3) - 1)] if len(moves) else 0.0
    sd = float(max(chart.sds[begin], _SD_OF_WIDE_MOVE * wide))
    # A run that strays makes two moves, and a change of level makes none.
    strays = np.sort([0, 0, 0, *moves[~np.isin(into, [shift.begin for shift in chart.shifts[-NOISE_RUNS:]])]])
    if run - begin > 1 or (trace.confirmed is not None and trace.confirmed[run]):
        return sd, max(SMALL, PLAIN_SDS * sd)
    if run == begin:
        far = max(
            min(FAR, max(LARGE, STILL_SDS * sd)),
            FAR_SDS * sd,
            BEYOND_STRAYS * strays[-1],
            BEYOND_MODES * chart.strayed,
        )
        return sd, far if sign > 0 and trace.fails_at_once else np.inf  # one fast run ends no regression
    agree = (
        abs(costs[run] - costs[begin]) < AGREE_SDS * sd and trace.times[run] - trace.times[begin] > NIGHT_GAP
    )
    size = min(LARGE, max(chart.strayed, strays[-1])) if agree else LARGE
    return sd, max(size, PLAIN_SDS * sd, BEYOND_MODES * strays[-3] if sign > 0 else 0)
