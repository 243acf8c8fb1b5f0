"""A suite's runs as a table: a row for each night, a column for each case, and in each cell its median run."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from stepwatch.analysis.changes.traces import Trace
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.model.steps import Floats, Ints


class Panel:
    """Runs are numbered through, case after case. Cases that are not `pooled` count their nights apart."""

    def __init__(self, traces: Sequence[Trace], pooled: bool) -> None:
        times = [trace.times for trace in traces]
        sizes = [len(own) for own in times]
        self.traces = traces
        self.firsts = np.cumsum([0, *sizes])
        """The number of each case's first run, and then the number of runs."""
        self.level_begins = self.firsts[:-1].copy()
        """The first run of each case's present level."""
        self.is_pooled = pooled and len(traces) > 1
        self.case = np.repeat(np.arange(len(traces)), sizes)
        self.time = np.concatenate(times)
        self.night = np.concatenate(nights_of(times) if pooled else [nights_of([own])[0] for own in times])
        self.costs = np.concatenate([trace.costs for trace in traces])
        """Without what the spells of slow hosts account for."""
        self.hosts = (
            list(chain.from_iterable(t.hosts or [""] * len(t.times) for t in traces)) if pooled else []
        )
        numbers = {hosts: number for number, hosts in enumerate(dict.fromkeys(self.hosts))}
        self.has_hosts = len(numbers) > 1
        self.host = np.array([numbers[hosts] for hosts in self.hosts], np.int64)
        by_night = np.argsort(self.night, kind="stable")
        self.runs_of_night: list[Ints] = np.split(by_night, np.flatnonzero(np.diff(self.night[by_night])) + 1)
        shape = len(self.runs_of_night), len(traces)
        self.values = np.full(shape, np.nan)
        self.median_runs, self.repeats = np.zeros(shape, np.int64), np.zeros(shape, np.int64)

    def of_traces(self, field: str) -> Floats:
        return np.array([getattr(trace, field) for trace in self.traces], np.float64)

    def summarise(self, night: int) -> None:
        """Fill in a night's row from the runs of each case's present level. Of two middle runs the faster counts."""
        runs = self.runs_of_night[night]
        runs = runs[runs >= self.level_begins[self.case[runs]]]
        runs = runs[np.lexsort((self.costs[runs], self.case[runs]))]
        cases, firsts, repeats = np.unique(self.case[runs], return_index=True, return_counts=True)
        middles = runs[firsts + (repeats - 1) // 2]
        self.values[night, cases] = self.costs[middles]
        self.median_runs[night, cases], self.repeats[night, cases] = middles, repeats
