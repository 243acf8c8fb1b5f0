"""Each host of a suite against the others, day by day. A run counts by how far it lies from its case's level."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.model.history import host_names
from stepwatch.model.policy import SPEED
from stepwatch.model.steps import Floats

_DAY = 86400
_LEAST_RUNS = 3
"""A level of fewer runs is those runs themselves, and tells nothing of their hosts."""


@dataclass(frozen=True)
class Host:
    """Shares are of step time: 0.05 is 5% slower."""

    name: str
    runs: int
    failures: int
    last_seen: float
    offset: float | None
    """Against the suite's other hosts now, as the gate allows for it."""
    days: Floats
    """The noon of each day on which it had a good run, in Unix seconds."""
    own: Floats
    """The mean of its runs on each of those days, against their cases' levels."""
    others: Floats
    """The same of the runs that it had no part in; NaN where there were none."""


def hosts_of(suite: JudgedSuite) -> list[Host]:
    """Slowest first. A run on several hosts counts for each of them."""
    if not suite.subjects:
        return []
    histories = [subject.history for subject in suite.subjects]
    times, lists, outcomes = (
        np.concatenate([each[name] for each in histories]) for name in ("time", "hosts", "outcome")
    )
    residual_of = {
        run: residual
        for curves in suite.curves.values()
        for curve in curves
        if curve.check.name == SPEED
        for run, residual in _residuals(curve)
    }
    residuals = np.array([residual_of.get(run, math.nan) for each in histories for run in each["id"]])
    rows_of: dict[str, list[int]] = {}
    for row, names in enumerate(lists.tolist()):
        for name in host_names(names):
            rows_of.setdefault(name, []).append(row)
    counts = np.isfinite(residuals) & (lists != "")
    days, day_of = np.unique(times // _DAY, return_inverse=True)
    residuals = np.where(counts, residuals, 0)
    all_runs, all_sums = np.bincount(day_of, counts), np.bincount(day_of, residuals)
    offsets = _against_the_others(suite)
    hosts = []
    for name, rows in rows_of.items():
        runs, sums = (np.bincount(day_of[rows], values[rows], len(days)) for values in (counts, residuals))
        ran = runs > 0
        with np.errstate(all="ignore"):
            others = np.where(all_runs > runs, (all_sums - sums) / (all_runs - runs), np.nan)
        host = Host(
            name=name,
            runs=len(rows),
            failures=int((outcomes[rows] != "ok").sum()),
            last_seen=float(times[rows].max()),
            offset=offsets.get(name),
            days=(days[ran] + 0.5) * _DAY,
            own=np.expm1(sums[ran] / runs[ran]),
            others=np.expm1(others[ran]),
        )
        hosts.append(host)
    return sorted(hosts, key=lambda host: (-(host.offset or 0), host.name))


def _residuals(curve: Curve) -> Iterator[tuple[str, float]]:
    """By run id, as differences of logarithms. The level changes where the software did, and not with a host."""
    costs, ids = curve.trace.costs, curve.runs["id"]
    begins = (shift.begin for shift in curve.levels.shifts)
    for begin, end in pairwise(sorted({0, *begins, len(costs)})):
        if end - begin >= _LEAST_RUNS:
            level = np.median(costs[begin:end])
            yield from zip(ids[begin:end], (costs[begin:end] - level).tolist(), strict=True)


def _against_the_others(suite: JudgedSuite) -> dict[str, float]:
    """The gate's offsets have no fixed zero, so each is taken against the median of the rest."""
    by_host: dict[str, list[float]] = {}
    for hosts, offset in suite.offsets.items():
        for name in host_names(hosts):
            by_host.setdefault(name, []).append(offset)
    offsets = np.array([np.mean(own) for own in by_host.values()])
    if len(offsets) < 2:
        return {}
    return {
        name: math.expm1(min(offsets[place] - float(np.median(np.delete(offsets, place))), 100))
        for place, name in enumerate(by_host)
    }
