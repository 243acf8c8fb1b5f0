"""Whether a GPU's clock is lower than another, or only read at unlucky moments."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

_JITTER = 0.05
"""The relative spread of single readings. A healthy H100 at its power cap read 1,650, 1,560 and 1,485 MHz in a row."""
_MEDIAN_ERROR = math.sqrt(math.pi / 2)
"""The standard error of a median, in units of that of a mean."""
_STANDARD_ERRORS = 3


@dataclass(frozen=True)
class Clock:
    """The median of some readings of a busy GPU's clock."""

    mhz: float
    readings: int

    @staticmethod
    def typical(clocks: Sequence["Clock"]) -> "Clock":
        """Of several GPUs, or of several runs."""
        return Clock(median(clock.mhz for clock in clocks), sum(clock.readings for clock in clocks))

    def doubt(self, by: float) -> float:
        """Its part of the least drop between two clocks that counts. The parts add up as errors do."""
        error = _JITTER * _MEDIAN_ERROR / math.sqrt(self.readings)
        return math.hypot(by / math.sqrt(2), _STANDARD_ERRORS * error)


def is_lower(clock: Clock, usual: Clock, by: float) -> bool:
    """Whether a clock is below the usual one by more than the share `by`, beyond what jitter can explain."""
    return 1 - clock.mhz / usual.mhz > math.hypot(clock.doubt(by), usual.doubt(by))
