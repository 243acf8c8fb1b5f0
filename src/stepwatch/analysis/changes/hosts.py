"""Each host's offset, learned from all the cases that ran on it, and the odds that it has changed."""

from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.changes.evidence import Odds, likelihood_ratios
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.spread import SpreadFilter
from stepwatch.model.history import host_names
from stepwatch.model.steps import Floats, Ints, Mask

ASSUMED_SPREAD = 0.02
"""By how much a new host differs from those before it, until a suite has met some."""
_WANDER = 1e-4
"""By how much a host's offset may move in a night."""


@dataclass(frozen=True)
class Placement:
    """Where the runs of one round ran: a pair of a column and a host for each node of each run."""

    columns: Ints
    hosts: Ints


class Hosts:
    """A run's offset is the sum of its hosts'. Suites learn their hosts apart."""

    def __init__(self, panel: Panel) -> None:
        self.groups = panel.groups
        hosts: dict[tuple[int, str], int] = {}
        lists: dict[tuple[int, str], int] = {}
        self.members: list[Ints] = [np.empty(0, np.int64)]
        """The hosts in each list of hosts. List 0 is that of a run that names none."""
        self.lists = np.zeros(panel.runs.shape, np.int64)
        """By row and column."""
        for column, trace in enumerate(panel.traces):
            group = int(self.groups.of_column[column])
            for text in dict.fromkeys(trace.hosts):
                if text and (group, text) not in lists:
                    lists[group, text] = len(self.members)
                    numbers = [hosts.setdefault((group, name), len(hosts)) for name in host_names(text)]
                    self.members.append(np.array(sorted(numbers), np.int64))
            if any(trace.hosts):
                self.lists[panel.rows[column], column] = [lists.get((group, text), 0) for text in trace.hosts]
        self.names = [name for _, name in hosts]
        self.group_of = np.array([group for group, _ in hosts], np.int64)
        self.offset = np.zeros(len(hosts))
        """Replaced and never changed in place, so that those of earlier rows can be kept."""
        self.since = np.zeros(len(hosts), np.int64)
        """The first row of each host's present offset."""
        self._doubt = np.full(len(hosts), np.nan)
        self._runs, self._suite_runs = np.zeros(len(hosts)), np.zeros(len(self.groups))
        self._sizes = np.array([len(members) for members in self.members])
        self._firsts, self._flat = np.cumsum(self._sizes) - self._sizes, np.concatenate(self.members)
        self._spread = SpreadFilter(np.full(len(self.groups), ASSUMED_SPREAD))
        self._odds = Odds(len(hosts))
        self._tonight: list[tuple[Ints, Floats, Floats, Floats, Floats]] = []

    def placement(self, lists: Ints) -> Placement:
        sizes = self._sizes[lists]
        columns = np.repeat(np.arange(len(lists)), sizes)
        within = np.arange(len(columns)) - (np.cumsum(sizes) - sizes)[columns]
        return Placement(columns, self._flat[self._firsts[lists][columns] + within])

    def offsets(self, placed: Placement) -> Floats:
        return self._by_column(placed, self.offset[placed.hosts])

    def doubts(self, placed: Placement) -> tuple[Floats, Floats]:
        """The variance of each run's offset: the part that is its own, and the part that its suite's runs share."""
        hosts, which, runs = np.unique(placed.hosts, return_inverse=True, return_counts=True)
        groups = self.group_of[placed.hosts]
        nodes = np.bincount(placed.columns)[placed.columns]
        in_round = np.bincount(groups, 1 / nodes, len(self.groups))[groups]
        doubt = self._doubt[placed.hosts]
        doubt = np.where(np.isnan(doubt), self._spread.estimate()[0][groups] ** 2 / nodes, doubt)
        # The offset of a host that has had all of a suite's runs is part of the levels.
        usual = (self._runs[hosts] + runs)[which] / (self._suite_runs[groups] + in_round)
        doubt *= (1 - usual) ** 2
        together = (runs[which] - 1) / np.maximum(in_round - 1, 1)
        return self._by_column(placed, doubt * (1 - together)), self._by_column(placed, doubt * together)

    def weigh(self, placed: Placement, scores: Floats, stray_rate: Floats) -> tuple[Ints, Floats]:
        """Add a round's scores to the odds that its hosts have changed. Returns them, and those odds by direction."""
        hosts, which = np.unique(placed.hosts, return_inverse=True)
        order = np.argsort(which, kind="stable")
        columns = placed.columns[order]
        logs = np.log(likelihood_ratios(scores[columns], stray_rate[columns]))
        totals = np.add.reduceat(logs, np.searchsorted(which[order], np.arange(len(hosts))), axis=-1)
        ratios = np.exp(np.minimum(totals, 60))
        by_size = self._odds.after(ratios, hosts)
        self._odds.keep(by_size, hosts)
        return hosts, Odds.total(by_size)

    def note(self, placed: Placement, errors: Floats, weights: Floats, variance: Floats) -> None:
        """Keep a round's errors for the end of the night. `variance` is theirs, the hosts aside."""
        nodes = np.bincount(placed.columns)[placed.columns]
        columns = placed.columns
        self._tonight.append(
            (
                placed.hosts,
                nodes.astype(float),
                np.nan_to_num(errors[columns]),
                weights[columns],
                variance[columns],
            )
        )

    def learn(self, sharing: Floats) -> None:
        """At the end of a night, move each offset towards the mean error of its runs (a Kalman filter)."""
        if not self._tonight:
            return
        every, nodes, errors, weights, variance = (
            np.concatenate(part) for part in zip(*self._tonight, strict=True)
        )
        self._tonight = []
        hosts, which, runs = np.unique(every, return_inverse=True, return_counts=True)
        groups = self.group_of[hosts]
        self._runs[hosts] += runs
        self._suite_runs += np.bincount(self.group_of[every], 1 / nodes, len(self.groups))
        nodes, variance = (np.bincount(which, part) / runs for part in (nodes, variance))
        weight = np.maximum(np.bincount(which, weights), 1e-9)
        error = np.bincount(which, weights * errors) / weight
        variance *= sharing[groups] + (1 - sharing[groups]) / weight
        unusual = 1 - self._runs[hosts] / self._suite_runs[groups]
        new = np.isnan(self._doubt[hosts])
        doubt = (
            np.where(new, self._spread.estimate()[0][groups] ** 2 / nodes, self._doubt[hosts]) + _WANDER**2
        )
        gain = doubt * unusual**2 / (nodes * doubt * unusual**2 + variance)
        self.offset = self.offset + np.bincount(hosts, gain * error, len(self.offset))
        self._doubt[hosts] = np.minimum(doubt * (1 - gain), np.where(unusual > 0, np.inf, variance))
        first_errors, known = np.full(len(self.groups), np.nan), np.zeros(len(self.groups))
        met = new & (weight > 0.5) & (unusual > 0.5)
        first_errors[groups[met]], known[groups[met]] = error[met], variance[met]
        self._spread.learn(first_errors, known)

    def begin_offset(self, host: int, row: int, offset: float, doubt: float) -> None:
        self.offset = self.offset.copy()
        self.offset[host] = offset
        self._doubt[host] = doubt
        self.forget(np.array([host]), row)

    def forget(self, hosts: Ints, row: int) -> None:
        """Drop the evidence up to a row, and tonight's errors."""
        self._odds.forget(hosts)
        self.since[hosts] = row + 1
        for every, _, _, weights, _ in self._tonight:
            weights[np.isin(every, hosts)] = 0

    def includes(self, lists: Ints, host: int) -> Mask:
        known = np.unique(lists)
        return np.isin(lists, [each for each in known.tolist() if host in self.members[each]])

    def _by_column(self, placed: Placement, values: Floats) -> Floats:
        return np.asarray(np.bincount(placed.columns, values, len(self.groups.of_column)), np.float64)
