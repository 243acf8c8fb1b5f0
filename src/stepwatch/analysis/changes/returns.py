"""A change is often undone, so a return to the level before it takes less evidence: Page's CUSUM of the two levels."""

import numpy as np

from stepwatch.analysis.changes.ledger import Ledger
from stepwatch.analysis.changes.monitor import Look, Monitor
from stepwatch.model.steps import Floats, Mask

_RETURN = 6.3
"""The logarithm of the odds that make a return."""
_FADED = 0.6
"""A level has come back by itself once it is within this share of the smallest change of interest."""


class Returns:
    def __init__(self, nights: Monitor, least: Floats) -> None:
        self._nights, self._least = nights, least
        self.level, self.weight = np.full(len(least), np.nan), np.zeros(len(least))
        self.since = np.zeros(len(least), np.int64)
        """The night on which the evidence for a return began."""
        self.events = np.zeros(len(least), np.int64)
        """That of the shift which would be undone."""
        self._evidence, self._until = np.zeros(len(least)), np.full(len(least), np.inf)

    def expect(self, column: int, ledger: Ledger) -> None:
        self.level[column], self.weight[column], self._until[column] = ledger.expected()
        self.events[column] = (ledger.open[-1].rise if ledger.open else ledger.shifts[-1]).event
        self._evidence[column], self.since[column] = 0, self._nights.step

    def returned(self, look: Look, eligible: Mask) -> list[int]:
        """The columns that are back. Cases that left together are evidence of each other's return."""
        eligible = eligible & ~np.isnan(self.level)
        if not eligible.any():
            return []
        evidence = self._after(look)
        faded = np.abs(self._nights.level - self.level) < _FADED * self._least
        back = eligible & ((evidence > _RETURN) | faded)
        for event in np.unique(self.events[eligible & (evidence > _RETURN / 2)]).tolist():
            peers = eligible & (self.events == event)
            if np.median(evidence[peers]) * np.sqrt(peers.sum()) > 1.3 * _RETURN:
                back |= peers & (evidence > 0)
        return [int(column) for column in np.flatnonzero(back)]

    def learn(self, look: Look, eligible: Mask) -> None:
        tomorrow = self._nights.step + 1
        self.level[self._until <= tomorrow] = np.nan
        if not np.isnan(self.level).all():
            self._evidence = np.where(eligible, self._after(look), self._evidence)
            self.since[self._evidence == 0] = tomorrow

    def _after(self, look: Look) -> Floats:
        nights, sd = self._nights, np.sqrt(look.variance)
        rate = nights.noise.stray_rate[: len(sd)]
        there, here = (
            nights.density_of((look.values - level) / sd, rate) for level in (self.level, nights.level)
        )
        return np.asarray(np.maximum(self._evidence + np.nan_to_num(np.log(there / here)), 0))
