"""Suites as the detector reads them: a column for each series, and a row for each round of each night."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stepwatch.model.steps import Floats, Ints, Mask

NIGHT_GAP, LONGEST_NIGHT = 10 * 3600, 23 * 3600
"""A new night begins when a case runs again after so long a pause, or so long after the last one began.

Three runs a day are then one night, and a nightly run that came late is apart from the next.
"""
_FLOOR_OF_CHANGE, _FLOOR_OF_DIGIT = 0.25, 0.2
"""The noise is never taken below these shares of the smallest change of interest and of the last logged digit."""
_COARSEST_DIGIT = 0.0101


@dataclass(frozen=True, eq=False)
class Trace:
    """One figure of one series, oldest first."""

    times: Floats
    costs: Floats
    least: float
    """The smallest change of interest, as a cost."""
    noise: float
    """The standard deviation between nights that is assumed until the series shows its own."""
    resolution: float = 0.0
    """The step between two values that can be logged, if it is known."""
    hosts: Sequence[str] = ()
    """For each run, the names of its hosts with commas between them."""
    confirmed: Mask | None = None
    """The runs whose value reruns have borne out."""
    fails_at_once: bool = True
    """Whether one run that is far out may raise an alarm."""
    first_runs: int = 0
    """So many only teach the noise. No change is noticed at them."""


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


class Groups:
    """Which columns belong to which suite. A suite's columns lie side by side."""

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes, np.int64)
        self.firsts = np.cumsum(self.sizes) - self.sizes
        self.of_column = np.repeat(np.arange(len(sizes)), self.sizes)
        self.pooled = bool((self.sizes > 1).any())
        """Whether any suite has cases that can be evidence about each other."""

    def __len__(self) -> int:
        return len(self.sizes)

    def total(self, values: Floats | Mask) -> Floats:
        """The sum over each suite, along the last axis."""
        return np.asarray(np.add.reduceat(values, self.firsts, axis=-1, dtype=np.float64))

    def spread(self, values: Floats) -> Floats:
        """Each suite's value, for each of its columns."""
        return values[..., self.of_column]

    def columns(self, group: int) -> Ints:
        return np.arange(self.firsts[group], self.firsts[group] + self.sizes[group])


class Panel:
    """Several suites side by side. The n-th run of a series in a night is in that night's n-th round."""

    def __init__(self, suites: Sequence[Sequence[Trace]], nights: Sequence[Sequence[Ints]]) -> None:
        self.traces = [trace for suite in suites for trace in suite]
        self.groups = Groups([len(suite) for suite in suites])
        self.nights = [own for suite in nights for own in suite]
        """By column, the night of each run."""
        turns = [turns_of(own) for own in self.nights]
        rounds = np.ones(max(int(own[-1]) for own in self.nights) + 1, np.int64)
        for own, turn in zip(self.nights, turns, strict=True):
            if turn.any():
                np.maximum.at(rounds, own, turn + 1)
        edges = np.concatenate([[0], np.cumsum(rounds)])
        self.rounds = [range(begin, end) for begin, end in pairwise(edges.tolist())]
        """For each night, its rows."""
        self.runs = np.full((edges[-1], len(self.traces)), -1, np.int32)
        """Which run of its series each cell is; -1 where there is none."""
        self.costs = np.full(self.runs.shape, np.nan)
        self.confirmed = np.zeros(self.runs.shape, bool)
        self.rows = [edges[own] + turn for own, turn in zip(self.nights, turns, strict=True)]
        """By column, the row of each run."""
        for column, (trace, rows) in enumerate(zip(self.traces, self.rows, strict=True)):
            self.runs[rows, column] = np.arange(len(rows))
            self.costs[rows, column] = trace.costs
            if trace.confirmed is not None:
                self.confirmed[rows, column] = trace.confirmed

    def of_traces(self, field: str) -> Floats:
        return np.array([getattr(trace, field) for trace in self.traces], np.float64)

    def noise_floors(self) -> Floats:
        """By row and column. Where the resolution is not known, the smallest move so far is the last logged digit."""
        digits = np.full(self.costs.shape, np.inf)
        for column, (trace, rows) in enumerate(zip(self.traces, self.rows, strict=True)):
            moves = np.abs(np.diff(trace.costs))
            digits[rows[1:], column] = np.where(moves > 1e-9, moves, np.inf)
        digits = np.minimum.accumulate(digits, axis=0)
        digits = np.maximum(np.where(digits > _COARSEST_DIGIT, 0, digits), self.of_traces("resolution"))
        of_interest = np.clip(self.of_traces("least"), 1e-3, 0.005)
        return np.asarray(np.maximum(_FLOOR_OF_DIGIT * digits, _FLOOR_OF_CHANGE * of_interest))

    def first_run(self, column: int, row: int) -> int:
        """The first run of a series in or after a row."""
        return int(np.searchsorted(self.rows[column], row))

    def last_run(self, column: int, row: int) -> int:
        """The last run of a series in or before a row."""
        return self.first_run(column, row + 1) - 1


def turns_of(nights: Ints) -> Ints:
    """For each run, how many of its series came before it in its night."""
    return np.arange(len(nights)) - np.searchsorted(nights, nights)
