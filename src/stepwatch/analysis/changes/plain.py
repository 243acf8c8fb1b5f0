"""Changes that anyone can see in the chart of one series. No other case and no model of hosts has a say."""

from collections.abc import Sequence
from statistics import median

from stepwatch.analysis.changes.traces import Shift, Trace
from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.model.steps import Floats

FAR, LARGE, SMALLEST = 0.14, 0.06, 0.025
"""How far from their level one run, two runs, and three or more must all lie."""
FAR_SDS, PLAIN_SDS = 10.0, 4.0
"""And by how many standard deviations: one run, and more."""
AGREE, AGREED_SDS, AGREED_LEAST = 2.5, 5.0, 0.015
STILL_SDS = 40.0
BEYOND_STRAYS = 2.0
"""One run must also lie so many times further out than any before it has strayed."""
OF_A_HOST = 0.035
"""A smaller change may be how two hosts differ. It is not plain where the hosts changed too."""
MOST_RUNS, MEMORY = 6, 40
"""How many runs a change may have taken to become plain, and how many runs before them show the level and the noise."""
_SD_OF_WIDE_MOVE = 0.55
"""A fifth of the moves between normal values is larger than their standard deviation divided by this."""


def plain_shift(
    trace: Trace, costs: Floats, shifts: Sequence[Shift], sd: float, strayed: float
) -> Shift | None:
    """Whether the last of some costs, with those just before it, has left the level that the last shift began.

    `sd` is the noise between nights. A series whose runs move by more is held to that.
    """
    run, level_begin = len(costs) - 1, shifts[-1].begin if shifts else 0
    for begin in range(max(run + 1 - MOST_RUNS, level_begin + 1), run + 1):
        first = max(level_begin, begin - MEMORY)
        before, after = median(costs[first:begin]), median(costs[begin:])
        sign = 1 if after > before else -1
        gap = min(sign * (cost - before) for cost in costs[begin:])
        if gap < max(AGREED_LEAST, trace.least, abs(after - before) / 2):
            continue
        moves = _moves(costs, shifts, begin)
        own_sd = max(sd, _SD_OF_WIDE_MOVE * moves[(len(moves) - 1) * 4 // 5]) if moves else sd
        runs = run + 1 - begin + 2 * bool(trace.confirmed is not None and trace.confirmed[run])
        if runs == 1:
            needed = max(
                min(FAR, max(LARGE, STILL_SDS * own_sd)),
                FAR_SDS * own_sd,
                BEYOND_STRAYS * max(moves, default=0),
                strayed,
            )
            may_count = sign > 0 and trace.fails_at_once and begin > 1
        else:
            needed = max(LARGE if runs == 2 else SMALLEST, PLAIN_SDS * own_sd)
            agree = abs(costs[run] - costs[begin]) < AGREE * own_sd
            if agree and trace.times[run] - trace.times[begin] > NIGHT_GAP and sign > 0:
                needed = min(needed, max(AGREED_SDS * own_sd, *moves))
            may_count = begin - level_begin > 1 or bool(shifts) or (gap > FAR and runs > 2)
        if len(set(trace.hosts[first : run + 1])) > 1:
            needed = max(needed, OF_A_HOST)
        if may_count and gap > needed:
            return Shift(
                begin=begin,
                earliest=begin,
                latest=begin + (sign * (costs[run] - costs[begin]) > PLAIN_SDS * own_sd),
                noticed=run,
                before=before,
                after=after,
                sd=own_sd,
            )
    return None


def is_taken_back(shift: Shift, cost: float) -> bool:
    """Whether the run after a rise is as good as back at the level before it."""
    return shift.size > 0 and cost - shift.before < min(shift.size / 4, max(LARGE, PLAIN_SDS * shift.sd))


def _moves(costs: Floats, shifts: Sequence[Shift], begin: int) -> list[float]:
    """How far each recent run lies from the one before, smallest first. A change of level is no noise."""
    edges = {begin, *(shift.begin for shift in shifts[-MEMORY:])}
    runs = range(max(begin - MEMORY, 1), len(costs))
    return sorted(abs(costs[run] - costs[run - 1]) for run in runs if run not in edges)
