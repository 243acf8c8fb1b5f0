"""What hosts add to a cost. A host is to blame only where other hosts show it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from stepwatch.analysis.changes.plain import OF_A_HOST
from stepwatch.analysis.changes.traces import Spell
from stepwatch.model.history import host_names
from stepwatch.model.steps import Floats, Ints, Mask

ODD, ODD_SDS = 0.03, 4.0
SPREAD = 0.015
"""How far a run must lie from its level to count against its hosts."""
STREAK, RECOVERY = 3, 2
"""The odd runs in a row that begin a host's spell, and the usual ones that end it."""


def offsets_of(residuals: Floats, hosts: Ints) -> tuple[Floats, Mask]:
    """The usual, small differences between hosts: what each adds to every case, and then what it adds to each.

    Both tables have a row for each night and a column for each case. A night's offset comes from the host's other
    nights, so a name that never returns explains nothing.
    """
    known = np.isfinite(residuals)
    nights, cases = np.nonzero(known)
    values = np.clip(residuals[known], -OF_A_HOST, OF_A_HOST)
    _, host = np.unique(hosts[known], return_inverse=True)
    visits, visit = np.unique(host * len(residuals) + nights, return_inverse=True)
    runs = np.bincount(visit)
    of_all = _from_the_others(np.bincount(visit, values) / runs, visits // len(residuals), SPREAD)[visit]
    _, pair = np.unique(host * residuals.shape[1] + cases, return_inverse=True)
    offsets = np.zeros(residuals.shape)
    offsets[known] = of_all + _from_the_others(values - of_all, pair, 1e-6)
    is_new = np.zeros(residuals.shape, bool)
    is_new[known] = np.bincount(visits // len(residuals))[host] == 1
    return offsets, is_new & (2 * is_new.sum() < known.sum())


def _from_the_others(values: Floats, keys: Ints, least_spread: float) -> Floats:
    """Each value as the others of its key predict it: their mean, shrunk by how well values of one key agree."""
    others, their_sum = np.bincount(keys)[keys] - 1, np.bincount(keys, values)[keys] - values
    repeated = others > 0
    if not repeated.any():
        return np.zeros(len(values))
    between = float(np.mean((values * their_sum)[repeated] / others[repeated]))
    within = max(float(np.mean(values[repeated] ** 2)) - between, 1e-12)
    return np.asarray(their_sum / (others + within / max(between, least_spread**2)))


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

    @property
    def is_watching(self) -> bool:
        return bool(self._open or self._streaks)

    def size_on(self, hosts: str) -> float:
        """What the present spells add on some hosts, which wait for their slowest."""
        return max(
            (self.spells[self._open[name]].size for name in host_names(hosts) if name in self._open),
            default=0.0,
        )

    def blamed(self, visits: Sequence[Visit]) -> dict[int, float]:
        """Take in a night's runs. Returns, by run, what a spell accounts for: of these runs, and of earlier ones."""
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
                self.begin(hosts, size, streak[0].time, visits[-1].time, [visit.series for visit in streak])
                found |= {visit.run: size for visit in streak}
        return found

    def begin(
        self, hosts: Sequence[str], size: float, began: float, now: float, series: Sequence[int]
    ) -> None:
        if self._open.keys().isdisjoint(hosts):
            self._open |= dict.fromkeys(hosts, len(self.spells))
            showed = tuple(sorted(set(series)))
            self.spells.append(Spell(hosts=tuple(hosts), size=size, began=began, noticed=now, series=showed))
            for name in hosts:
                self._streaks.pop(name, None)

    def forget(self, series: int) -> None:
        """A series has another level, which accounts for its odd runs."""
        streaks = {
            name: [each for each in own if each.series != series] for name, own in self._streaks.items()
        }
        self._streaks = {name: own for name, own in streaks.items() if own}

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
        return 2 * len(well_since) >= len(streak) or (len(came) >= STREAK and len(elsewhere) >= len(came))

    def _was_well_after(self, visit: Visit, name: str) -> bool:
        usual = self._usual.get(visit.series)
        return usual is not None and usual.time > visit.time and name not in host_names(usual.hosts)
