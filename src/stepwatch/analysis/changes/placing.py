"""At which of its own runs a case changed."""

import numpy as np

from stepwatch.analysis.changes.traces import Shift
from stepwatch.analysis.stats.levels import CLIP, level_of
from stepwatch.model.steps import Floats, Ints

SUITES_SAY = 20.0
"""The odds by which the night that the evidence pointed at is preferred."""
DOUBT = 0.003
"""The belief that is left out on either side of the runs that may have been the first."""


def belief_in_starts(costs: Floats, guess: int, sd: float) -> Floats:
    """For each run but the first, the chance that the second of two levels began with it."""
    before, after = level_of(costs[:guess], sd), level_of(costs[guess:], sd)
    width = max(sd, abs(after - before) / 4)
    old, new = (np.minimum(((costs - level) / width) ** 2, CLIP**2) / 2 for level in (before, after))
    fit = np.cumsum(new - old)[:-1]
    fit[: int(guess > 1)] = -np.inf  # one run is no level
    belief = np.exp(fit - fit.max())
    return np.asarray(belief / belief.sum())


def placed(costs: Floats, nights: Ints, first: int, night: int, sd: float) -> Shift:
    """The shift that began on about some night. The costs are of a level's runs, from its `first` to the newest."""
    guess = min(max(int(np.searchsorted(nights, night)), 1), len(costs) - 1)
    belief = belief_in_starts(costs, guess, sd)
    earliest, latest = (1 + np.searchsorted(belief.cumsum(), [DOUBT, 1 - DOUBT])).tolist()
    belief[guess - 1] *= SUITES_SAY
    begin = 1 + int(belief.argmax())
    return Shift(
        begin=first + begin,
        earliest=first + min(earliest, begin),
        latest=first + max(latest, begin),
        noticed=first + len(costs) - 1,
        before=level_of(costs[:begin], sd),
        after=level_of(costs[begin:], sd),
        sd=sd,
    )
