"""The value of a night so far: the median of each series' runs in it."""

import numpy as np

from stepwatch.analysis.changes.machines import Machines
from stepwatch.analysis.changes.monitor import Look, Monitor
from stepwatch.model.steps import Floats


class Tonight:
    def __init__(self, nights: Monitor, rounds: Monitor | None, machines: Machines) -> None:
        self._nights, self._rounds, self._machines = nights, rounds, machines
        series = len(nights.level)
        self.first_rows = np.zeros(series, np.int64)
        """Runs before these came before a change within the night, and are left out."""
        self.shifted = np.zeros(series, bool)
        """The series whose level has changed in this night."""
        self.counts, self._usual_counts = np.zeros(series), np.ones(series)
        self._first_row = 0

    def begin(self, row: int) -> None:
        self._usual_counts = np.where(self.counts > 0, self.counts, self._usual_counts)
        self._first_row = self.first_rows[:] = row
        self.shifted[:] = False
        if self._rounds:
            self._rounds.restart()

    def look(self, row: int) -> Look:
        """A night with fewer runs than the last is less sure, and one run alone may be a stray run."""
        machines, rounds, medians = self._machines, self._rounds, self._medians(row)
        if not rounds:
            return self._nights.look(medians, machines.own_doubt, machines.shared_doubt)
        fewer = rounds.noise.sd**2 * np.maximum(1 / np.maximum(self.counts, 1) - 1 / self._usual_counts, 0)
        alone = np.concatenate([self.counts == 1, np.zeros(len(rounds.groups), bool)])
        return self._nights.look(
            medians, machines.own_doubt + fewer, machines.shared_doubt, rounds.noise.stray_rate * alone
        )

    def _medians(self, row: int) -> Floats:
        """Between two middle runs it is the value nearest to the prediction, since one of the two may be a stray."""
        costs = self._machines.costs[self._first_row : row + 1]
        if len(costs) == 1:
            self.counts = np.isfinite(costs[0]).astype(float)
            return np.asarray(costs[0])
        counted = np.arange(self._first_row, row + 1)[:, None] >= self.first_rows
        ordered = np.sort(np.where(counted, costs, np.nan), axis=0)
        counts, columns = np.isfinite(ordered).sum(axis=0), np.arange(costs.shape[1])
        low, high = ordered[np.maximum(counts - 1, 0) // 2, columns], ordered[counts // 2, columns]
        self.counts = counts.astype(float)
        prediction = self._nights.prediction()
        return np.asarray(np.clip(np.where(np.isnan(prediction), (low + high) / 2, prediction), low, high))
