"""Says when a run that is being followed may stop early."""

import time

from stepwatch.model.stopping import EarlyStop
from stepwatch.trainers.live import Progress

_SLOW_IN_A_ROW = 10
"""More than any warm-up, evaluation or checkpoint accounts for."""
_WORTH_STOPPING = 3.0
"""Seconds. A run that has been slow for less than that may as well finish."""


class Referee:
    def __init__(self, rule: EarlyStop) -> None:
        self._rule = rule
        self._slow_steps = 0
        self._slow_since = 0.0

    def call(self, progress: Progress) -> str | None:
        """`settled` or `hopeless`, or None where it is to go on."""
        settled_at, hopeless_above = self._rule.settled_at, self._rule.hopeless_above
        if progress.remaining == 0:
            return None
        if settled_at is not None and progress.step >= settled_at:
            return "settled"
        if not (hopeless_above and progress.seconds and progress.seconds > hopeless_above):
            self._slow_steps = 0
            return None
        if not self._slow_steps:
            self._slow_since = time.monotonic()
        self._slow_steps += 1
        for_long = time.monotonic() - self._slow_since >= _WORTH_STOPPING
        return "hopeless" if for_long and self._slow_steps >= _SLOW_IN_A_ROW else None
