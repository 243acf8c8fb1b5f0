"""What a night is. Runs of one night share their weather, so they count as one trial."""

from collections.abc import Sequence

import numpy as np

from stepwatch.model.steps import Floats, Ints

NIGHT_GAP, LONGEST_NIGHT = 10 * 3600, 23 * 3600
"""A new night begins when a case runs again after so long a pause, or so long after the last one began.

Three runs a day are then one night, and a nightly run that came late is apart from the next.
"""


def nights_of(series: Sequence[Floats]) -> list[Ints]:
    """The night of each run of a suite, counted from 0, from the times of each series' runs."""
    if len(series) == 1 and (np.diff(series[0]) > NIGHT_GAP).all():  # as most are, and far quicker
        return [np.arange(len(series[0]))]
    times = np.concatenate(series)
    pauses = np.concatenate([np.diff(own, prepend=-np.inf) for own in series])
    order = np.argsort(times, kind="stable")
    times, pauses = times[order], pauses[order]
    # For each run: where the next night would begin, if one began with it.
    returns = pauses > NIGHT_GAP
    ran_before = np.maximum.accumulate((times - pauses)[returns])
    first_repeat = np.append(times[returns], np.inf)[np.searchsorted(ran_before, times)]
    next_begin = np.searchsorted(times, np.minimum(first_repeat, times + LONGEST_NIGHT)).tolist()
    begins, begin = np.zeros(len(times), np.int64), next_begin[0]
    while begin < len(times):
        begins[begin] = 1
        begin = next_begin[begin]
    nights = np.empty(len(times), np.int64)
    nights[order] = np.cumsum(begins)
    return np.split(nights, np.cumsum([len(own) for own in series])[:-1])
