"""Hosts that are far from the others for a time. A host is to blame only where other hosts show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.plain import PLAIN_SDS
from stepwatch.analysis.changes.traces import Shift, Spell, Trace
from stepwatch.model.history import host_names
from stepwatch.model.steps import Floats, Ints

ODD = 0.03
"""How far a run must lie from its level to count against its hosts."""
STREAK, RECOVERY = 3, 2
"""The odd runs in a row that begin a host's spell, and the usual ones that end it."""


@dataclass(frozen=True)
class Visit:
    """One run, as evidence about its hosts."""

    run: int
    series: int
    time: float
    hosts: str
    residual: float
    is_odd: bool
    has_moved: bool
    """Whether its case was on other hosts the time before."""


class Spells:
    """Follows the hosts that are far from the others, run by run."""

    def __init__(self) -> None:
        self.spells: list[Spell] = []
        self._open: dict[str, int] = {}
        """By host, the place of its present spell."""
        self._streaks: dict[str, list[Visit]] = {}
        """By host: its odd runs since its last usual one. In a spell, its usual runs since its last odd one."""
        self._usual: dict[int, Visit] = {}
        """By series, its newest usual run."""

    def size_on(self, hosts: str) -> float:
        """What the present spells add on some hosts, which wait for their slowest."""
        return max(
            (self.spells[self._open[name]].size for name in host_names(hosts) if name in self._open),
            default=0.0,
        )

    def blamed(self, panel: Panel, runs: Ints, residuals: Floats, sds: Floats) -> dict[int, float]:
        """Take in a night's runs. Returns, by run, what a spell accounts for: of these runs, and of earlier ones."""
        is_odd = np.abs(residuals) > np.maximum(ODD, PLAIN_SDS * sds)
        if not (is_odd.any() or self._open or self._streaks):
            return {}
        hosts = panel.hosts
        visits = [
            Visit(
                run,
                int(panel.case[run]),
                panel.time[run],
                hosts[run],
                residual,
                odd,
                hosts[run] != hosts[run - 1],
            )
            for run, residual, odd in zip(runs.tolist(), residuals.tolist(), is_odd.tolist(), strict=True)
            if np.isfinite(residual)
        ]
        visits.sort(key=lambda visit: visit.time)
        found: dict[int, float] = {}
        for visit in visits:
            if size := self.size_on(visit.hosts):
                found |= self._in_spell(visit, size)
            else:
                self._outside_spells(visit)
        for name in list(self._streaks):
            streak = self._streaks.get(name, [])
            if name not in self._open and len(streak) >= STREAK and self._others_show_it(name, visits):
                size = median(visit.residual for visit in streak)
                hosts = [each for each, own in self._streaks.items() if own == streak]
                self._begin(hosts, size, streak[0].time, visits[-1].time, [visit.series for visit in streak])
                found |= {visit.run: size for visit in streak}
        return found

    def _begin(
        self, hosts: Sequence[str], size: float, began: float, now: float, series: Sequence[int]
    ) -> None:
        if self._open.keys().isdisjoint(hosts):
            self._open |= dict.fromkeys(hosts, len(self.spells))
            showed = tuple(sorted(set(series)))
            self.spells.append(Spell(hosts=tuple(hosts), size=size, began=began, noticed=now, series=showed))
            for name in hosts:
                self._streaks.pop(name, None)

    def take_in(self, trace: Trace, series: int, shifts: Sequence[Shift]) -> None:
        """A series' last two shifts, of which the newest accounts for its odd runs.

        A level that began on coming to a host, and ended on leaving it, was that host's.
        """
        streaks = {
            name: [each for each in own if each.series != series] for name, own in self._streaks.items()
        }
        self._streaks = {name: own for name, own in streaks.items() if own}
        came, went = shifts[0], shifts[-1]
        stay = set(trace.hosts[came.begin : went.begin])
        is_return = abs(went.after - came.before) < abs(came.size) / 4 and abs(came.size) > ODD
        if is_return and len(stay) == 1 and not stay & {trace.hosts[came.begin - 1], trace.hosts[went.begin]}:
            began, now = trace.times[came.begin], trace.times[went.noticed]
            self._begin(host_names(stay.pop()), went.before - came.before, began, now, [series])

    def _outside_spells(self, visit: Visit) -> None:
        if not visit.is_odd:
            self._usual[visit.series] = visit
        for name in host_names(visit.hosts):
            streak = self._streaks.pop(name, [])
            if visit.is_odd:
                agrees = streak and streak[-1].residual * visit.residual > 0
                self._streaks[name] = [*streak[-2 * STREAK :], visit] if agrees else [visit]

    def _in_spell(self, visit: Visit, size: float) -> dict[int, float]:
        is_back = visit.residual / size < 0.5
        for place in {self._open[name] for name in host_names(visit.hosts) if name in self._open}:
            spell = self.spells[place]
            usual = self._streaks.pop(spell.hosts[0], [])
            if is_back and len(usual) + 1 >= RECOVERY:
                self.spells[place] = replace(spell, ended=visit.time)
                self._open = {name: own for name, own in self._open.items() if own != place}
            elif is_back:
                self._streaks[spell.hosts[0]] = [*usual, visit]
        return {} if is_back else {visit.run: size}

    def _others_show_it(self, name: str, tonight: Sequence[Visit]) -> bool:
        """Its cases have been well elsewhere since; or several came to it from elsewhere, where all is well tonight."""
        streak = self._streaks[name]
        elsewhere = [visit for visit in tonight if name not in host_names(visit.hosts)]
        if 2 * sum(visit.is_odd for visit in elsewhere) > len(elsewhere):
            return False
        well_since = [visit for visit in streak if self._was_well_after(visit, name)]
        came = {visit.series for visit in streak if visit.has_moved}
        return 2 * len(well_since) >= len(streak) or min(len(came), len(elsewhere)) >= STREAK

    def _was_well_after(self, visit: Visit, name: str) -> bool:
        usual = self._usual.get(visit.series)
        return usual is not None and usual.time > visit.time and name not in host_names(usual.hosts)
