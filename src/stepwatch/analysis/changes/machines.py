"""Takes the hosts' offsets out of each round's runs, and notices a host that has changed."""

import numpy as np

from stepwatch.analysis.changes import blame
from stepwatch.analysis.changes.evidence import stray_chance
from stepwatch.analysis.changes.hosts import Hosts
from stepwatch.analysis.changes.monitor import Monitor
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.placing import Candidate
from stepwatch.analysis.changes.shifts import HostShift
from stepwatch.model.steps import Floats, Ints

ALARM_HOST = 3000.0
"""The odds that make a change of a host."""


class Machines:
    """Where no suite has two hosts, there is nothing to learn, and every offset is zero."""

    def __init__(self, panel: Panel, nights: Monitor) -> None:
        self._panel, self._nights, self._hosts = panel, nights, Hosts(panel)
        self._in_use = bool((np.bincount(self._hosts.group_of, minlength=1) > 1).any())
        self._runs = blame.Runs(
            self._hosts, *np.full((2, len(panel.runs) * self._in_use, len(panel.traces)), np.nan)
        )
        self.costs = panel.costs.copy()
        """By row and column, without the offsets."""
        self.shifts: list[list[HostShift]] = [[] for _ in range(len(panel.groups))]
        self.suspects: dict[int, str] = {}
        """By column: a host because of which an alarm is held back tonight."""
        self.own_doubt, self.shared_doubt = np.zeros((2, len(panel.traces)))
        """The variance of the offset of each series' newest run tonight."""
        self._lists = np.zeros(len(panel.traces), np.int64)
        self._suspicious: list[tuple[int, int]] = []

    def offsets(self, group: int) -> dict[str, float]:
        hosts = self._hosts
        return {
            hosts.names[host]: float(hosts.offset[host]) for host in np.flatnonzero(hosts.group_of == group)
        }

    def place(self, row: int, run_variance: Floats | float) -> tuple[Floats, Floats]:
        """Take in a round. Returns the doubt, own and shared, between each run and the one before it tonight."""
        if not self._in_use:
            return self.own_doubt, self.shared_doubt
        hosts, present = self._hosts, self._panel.runs[row] >= 0
        lists = hosts.lists[row]
        placed = hosts.placement(lists)
        self._runs.offsets.append(hosts.offset)
        self.costs[row] = self._panel.costs[row] - hosts.offsets(placed)
        own, shared = hosts.doubts(placed)
        moved = present & (lists != self._lists)
        again = moved & (self._lists > 0)
        between = (own + self.own_doubt) * again, (shared + self.shared_doubt) * again
        self.own_doubt = np.where(present, own, self.own_doubt)
        self.shared_doubt = np.where(present, shared, self.shared_doubt)
        self._lists = np.where(present, lists, self._lists)
        self._weigh(row, lists * moved, self._nights.variance() + run_variance, own + shared)
        return between

    def explains(self, found: Candidate, first_row: int, row: int) -> bool:
        """Whether a host accounts for a change as well as the software does. A near tie goes to the host."""
        if not self._in_use:
            return False
        columns = np.array([move.column for move in found.moves])
        size = float(np.median([move.after - move.before for move in found.moves]))
        rows = slice(first_row, row + 1)
        host = blame.suspect_host(self._runs, columns, rows, size)
        if host is None:
            return False
        untried = not found.upgraded and blame.is_newcomer(self._runs, host, first_row)
        if not (untried or blame.is_alone(self._runs, host, rows, size)):
            return False
        self.suspects |= dict.fromkeys(columns.tolist(), self._hosts.names[host])
        return True

    def excuse(self, group: int, row: int) -> None:
        """The cases of a suite have changed, so what looked like a change of its hosts was none."""
        self._hosts.forget(np.flatnonzero(self._hosts.group_of == group), row)
        self._suspicious = [each for each in self._suspicious if self._hosts.group_of[each[0]] != group]

    def changed(self, row: int) -> Ints:
        """Notice the hosts that have changed. Returns the columns whose runs showed it."""
        columns: list[int] = []
        suspicious, self._suspicious = self._suspicious, []
        for host, direction in suspicious:
            suite = self._panel.groups.columns(int(self._hosts.group_of[host]))
            move = blame.move_of_host(
                self._runs, host, row, direction, float(self._nights.noise.stray_rate[suite].mean())
            )
            if move and self._is_the_hosts(move, row):
                self._shift(move, suite, row)
                columns += move.columns
        return np.array(columns, np.int64)

    def end_night(self) -> Floats | float:
        """Learn from tonight's runs. Returns by how much that moved the offset of each series' newest run."""
        if not self._in_use:
            return 0.0
        placed = self._hosts.placement(self._lists)
        before = self._hosts.offsets(placed)
        self._hosts.learn(self._nights.noise.sharing)
        self.own_doubt, self.shared_doubt = np.zeros((2, len(before)))
        self._lists, self.suspects = np.zeros_like(self._lists), {}
        return self._hosts.offsets(placed) - before

    def _weigh(self, row: int, lists: Ints, variance: Floats, doubt: Floats) -> None:
        """A run is evidence about its hosts, unless its series has just run there too."""
        nights = self._nights
        self._runs.errors[row] = errors = self.costs[row] - nights.prediction()
        scores = np.where(lists > 0, nights.score_of(errors / np.sqrt(variance + doubt)), np.nan)
        self._runs.scores[row] = scores
        placed, rate = self._hosts.placement(lists), nights.noise.stray_rate[: len(errors)]
        if len(placed.hosts):
            self._hosts.note(placed, errors, np.nan_to_num(1 - stray_chance(scores, rate)), variance)
            hosts, odds = self._hosts.weigh(placed, scores, rate)
            directions, places = np.nonzero(odds > ALARM_HOST)
            self._suspicious = list(zip(hosts[places].tolist(), directions.tolist(), strict=True))

    def _is_the_hosts(self, move: blame.HostMove, row: int) -> bool:
        """Other hosts are as usual, or a suite has moved to a new host and stayed for a third night."""
        lasted = move.start < self._panel.rounds[max(self._nights.step - 1, 0)][0]
        alone = blame.is_alone(self._runs, move.host, slice(move.start, row + 1), move.size)
        return alone or (lasted and blame.is_newcomer(self._runs, move.host, move.start))

    def _shift(self, move: blame.HostMove, suite: Ints, row: int) -> None:
        hosts, panel = self._hosts, self._panel
        doubt = float(self._nights.noise.sd[list(move.columns)].mean() ** 2 / move.runs)
        offset = float(self._runs.offsets[move.start][move.host]) + move.size
        hosts.begin_offset(move.host, row, offset, doubt)
        rows, places = np.nonzero(hosts.includes(hosts.lists[move.start : row + 1][:, suite], move.host))
        rows, columns = rows + move.start, suite[places]
        self.costs[rows, columns] -= offset - self._runs.offsets_of(move.host, rows)
        times = [float(panel.traces[c].times[panel.runs[r, c]]) for r, c in zip(rows, columns, strict=True)]
        series = tuple(column - int(suite[0]) for column in move.columns)
        shift = HostShift(hosts.names[move.host], min(times), max(times), move.size, series)
        self.shifts[hosts.group_of[move.host]].append(shift)
