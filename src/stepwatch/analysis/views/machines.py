"""Each host of a suite against the others, night by night. A run counts by how far it lies from its case's level."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.stats.levels import level_of
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.model.history import History, host_names
from stepwatch.model.incident import Incident
from stepwatch.model.policy import SPEED
from stepwatch.model.steps import Floats

_LEAST_RUNS = 3
"""A level of fewer runs is those runs themselves, and tells nothing of their hosts."""


@dataclass(frozen=True)
class SlowSpell:
    incident: Incident
    until: float | None
    """When its last slow run began. None while the host is slow, whether or not that was accepted."""


@dataclass(frozen=True)
class Host:
    """Shares are of step time: 0.05 is 5% slower."""

    name: str
    runs: int
    failures: int
    last_seen: float
    offset: float | None
    """Against the other hosts of its cases now, as the gate allows for it."""
    spells: Sequence[SlowSpell]
    """Newest first."""
    nights: Floats
    """When each night began on which it had a good run, in Unix seconds."""
    own: Floats
    """The mean of its runs on each of those nights, against their cases' levels."""
    others: Floats
    """The same of the runs that it had no part in; NaN where there were none."""


def hosts_of(suite: JudgedSuite) -> list[Host]:
    """Those that are slow, those that were, and the rest, each slowest first. A run counts for each of its hosts."""
    histories = [subject.history for subject in suite.subjects if len(subject.history)]
    if not histories:
        return []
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
    night_of = np.concatenate(nights_of([each["time"] for each in histories]))
    nights = np.full(night_of.max() + 1, np.inf)
    np.minimum.at(nights, night_of, times)
    residuals = np.where(counts, residuals, 0)
    all_runs, all_sums = np.bincount(night_of, counts), np.bincount(night_of, residuals)
    offsets = _against_the_others(suite, histories)
    hosts = []
    for name, rows in rows_of.items():
        runs, sums = (
            np.bincount(night_of[rows], values[rows], len(nights)) for values in (counts, residuals)
        )
        ran = runs > 0
        with np.errstate(all="ignore"):
            others = np.where(all_runs > runs, (all_sums - sums) / (all_runs - runs), np.nan)
        host = Host(
            name=name,
            runs=len(rows),
            failures=int((outcomes[rows] != "ok").sum()),
            last_seen=float(times[rows].max()),
            offset=offsets.get(name),
            spells=list(_spells(name, suite, times[rows])),
            nights=nights[ran],
            own=np.expm1(sums[ran] / runs[ran]),
            others=np.expm1(others[ran]),
        )
        hosts.append(host)
    return sorted(hosts, key=_urgency)


def _urgency(host: Host) -> tuple[bool, bool, float, str]:
    speed = math.inf if host.offset is None else -host.offset
    return all(spell.until for spell in host.spells), not host.spells, speed, host.name


def _spells(name: str, suite: JudgedSuite, times: Floats) -> Iterator[SlowSpell]:
    """`times` are those of the host's runs."""
    for incident in reversed(suite.incidents):
        if name in host_names(incident.host or "") and incident.state not in ("invalid", "withdrawn"):
            until = None
            if incident.state == "fixed" and incident.closed:
                before = times[times < incident.closed.timestamp()]
                until = float(before.max(initial=incident.began.timestamp()))
            yield SlowSpell(incident, until)


def _residuals(curve: Curve) -> Iterator[tuple[str, float]]:
    """By run id, as differences of logarithms. The level changes where the software did, and not with a host."""
    costs, ids = curve.trace.costs, curve.runs["id"]
    begins = (shift.begin for shift in curve.levels.shifts)
    for begin, end in pairwise(sorted({0, *begins, len(costs)})):
        if end - begin >= _LEAST_RUNS:
            level = level_of(costs[begin:end], curve.levels.sd)
            yield from zip(ids[begin:end], (costs[begin:end] - level).tolist(), strict=True)


def _against_the_others(suite: JudgedSuite, histories: Sequence[History]) -> dict[str, float]:
    """The gate's offsets compare only among the hosts of one case. Each is taken against their median, or the other."""
    by_host: dict[str, list[float]] = {}
    for hosts, offset in suite.offsets.items():
        for name in host_names(hosts):
            by_host.setdefault(name, []).append(offset)
    offsets = {name: fmean(own) for name, own in by_host.items()}
    leads: dict[str, list[float]] = {}
    for history in histories:
        pool = {name for hosts in set(history["hosts"]) for name in host_names(hosts)} & offsets.keys()
        if len(pool) > 1:
            usual = median(offsets[name] for name in pool)
            for name in pool:
                leads.setdefault(name, []).append((offsets[name] - usual) * (2 if len(pool) == 2 else 1))
    return {name: math.expm1(min(fmean(own), 100)) for name, own in leads.items()}
