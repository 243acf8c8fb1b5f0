"""The model of a suite's newest nights: a night's value is its case's level, plus its host's offset, plus noise."""

from statistics import median

import numpy as np

from stepwatch.analysis.changes.hosts import offsets_of
from stepwatch.analysis.changes.noise import scatter_of, unsettled
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.plain import LARGE
from stepwatch.analysis.changes.pooled import Window
from stepwatch.analysis.changes.traces import Shift, Spike
from stepwatch.analysis.stats.levels import CLIP, medians
from stepwatch.model.steps import Floats, Ints, Mask

WINDOW = 60
"""The nights that are looked at together."""
GUARD, _UNGUARDED = 2, 6
"""The newest nights do not teach the noise that judges them, so that a change cannot hide itself. At first one."""
ASSUMED_SHARE = 0.5
"""The assumed noise is a cautious figure, and this share of it is the likeliest."""
FLOOR = 0.5
"""The noise is never taken below this share of the smallest change of interest, which counts as 0.1% to 0.5%."""
JOIN_NIGHTS = 3
"""For so long after a change in several cases, others may turn out to be part of it."""
_ROUNDS = 2
"""Levels and offsets are each estimated from the other, so many times."""


class Fit:
    """Arrays are by case, unless they say otherwise."""

    def __init__(self, panel: Panel) -> None:
        self._panel, self._night, cases = panel, 0, len(panel.traces)
        self._assumed = ASSUMED_SHARE * panel.of_traces("noise")
        least = np.clip(panel.of_traces("least"), 0.001, 0.005)
        self._floors = np.maximum(FLOOR * least, panel.of_traces("least_noise"))
        self._centres = np.full(panel.values.shape, np.nan)
        self._offsets, self._spikes = np.zeros((2, *panel.values.shape))
        """By night and case: the median of its level, what its host adds, and the size of a spike."""
        self._shown = np.zeros(panel.host.max(initial=0) + 1)
        """By list of hosts: what it adds, as far as other hosts have shown that."""
        self._older_sum, self._older_nights = np.zeros((2, cases))
        self._risen_from = np.full(cases, np.nan)
        self._begun: dict[int, list[float]] = {}
        """By night, the sizes of the shifts that began on it."""
        self.is_unsettled = np.zeros(panel.values.shape, bool)
        """By night and case. Such a night teaches neither the noise nor the level that small changes leave."""
        self.level = np.full(cases, np.nan)
        self.strayed = np.zeros(cases)
        """How far a night has strayed: of any case, in a pooled suite."""
        self.scatter = scatter_of(self._centres[:1], self._assumed, self._floors, panel.is_pooled)
        self.last_noise = np.zeros((3, cases))
        """The standard deviation, its degrees of freedom and the correlation, as of each case's own last night."""

    @property
    def _rows(self) -> slice:
        return slice(max(self._night + 1 - WINDOW, 0), self._night + 1)

    def without_hosts(self, runs: Ints | slice) -> Floats:
        """The costs of some runs, less only what other hosts have shown their hosts to add."""
        panel = self._panel
        return panel.costs[runs] - self._shown[panel.host[runs]] if panel.has_hosts else panel.costs[runs]

    def adjusted(self, runs: slice) -> Floats:
        """The costs of some runs, less all that the model puts down to their hosts."""
        panel = self._panel
        return np.asarray(panel.costs[runs] - self._offsets[panel.night[runs], panel.case[runs]])

    def add_night(self, night: int) -> None:
        """The night that leaves the window still counts towards its level, so that a slow drift adds up."""
        panel, self._night, gone = self._panel, night, night - WINDOW
        panel.summarise(night)
        if gone >= 0:
            value, bound = panel.values[gone] - self._offsets[gone], CLIP * self.scatter.sd
            counts = np.isfinite(value) & ~self.is_unsettled[gone] & (gone >= panel.night[panel.level_begins])
            self._older_sum += np.where(counts, np.clip(value, self.level - bound, self.level + bound), 0)
            self._older_nights += counts

    def refit(self) -> Window:
        """Estimate the levels, the hosts' offsets and the noise anew."""
        panel, rows = self._panel, self._rows
        is_present = np.arange(rows.start, rows.stop)[:, None] >= panel.night[panel.level_begins]
        values, is_unsure = panel.values[rows], self._fit_levels(is_present)
        self._centres[rows] = np.where(is_present, self.level, self._centres[rows])
        residuals = np.where(is_unsure, np.nan, values - self._offsets[rows] - self._centres[rows])
        taught = residuals[: max(len(residuals) - min(max(self._night - _UNGUARDED, 1), GUARD), 1)]
        self.is_unsettled[rows][: len(taught)] = unsettled(taught, self._floors, panel.is_pooled)
        residuals[self.is_unsettled[rows]] = np.nan  # and so in `taught`, which is a view
        self.scatter = scatter_of(taught, self._assumed, self._floors, panel.is_pooled)
        strayed = np.fmax(np.fmax.reduce(taught), self._spikes[rows].max(axis=0))
        self.strayed[:] = strayed.max() if panel.is_pooled else strayed
        # A night that has had fewer runs than usual, as tonight may have so far, is less sure.
        repeats = np.where(np.isfinite(values), panel.repeats[rows], np.nan)
        residuals[-1] *= np.sqrt(np.minimum(repeats[-1] / medians(repeats), 1))
        return Window(
            residuals=np.where(is_present, residuals, np.nan),
            older=np.nan_to_num(self._older_sum / self._older_nights - self.level),
            older_nights=self._older_nights,
            risen_from=self._risen_from - self.level,
            company=self._company(),
        )

    def end_night(self) -> None:
        """A host's offset is shown once a case has left it for another."""
        panel, rows, scatter = self._panel, self._rows, self.scatter
        runs = panel.runs_of_night[self._night]
        ran = panel.case[runs]
        self.last_noise[:, ran] = scatter.sd[ran], scatter.dof[ran], scatter.correlation[ran]
        if panel.has_hosts:
            later = runs[runs > panel.firsts[ran]]
            left = panel.host[later - 1][panel.host[later - 1] != panel.host[later]]
            known = np.isfinite(panel.values[rows])
            hosts, which = np.unique(panel.host[panel.median_runs[rows][known]], return_inverse=True)
            usual, was_left = (
                np.bincount(which, self._offsets[rows][known]) / np.bincount(which),
                np.isin(hosts, left),
            )
            self._shown[hosts[was_left]] = usual[was_left]

    def begin_level(self, case: int, shift: Shift) -> None:
        panel = self._panel
        night = int(panel.night[panel.firsts[case] + shift.begin])
        self._centres[panel.night[panel.level_begins[case]] : night, case] = shift.before
        self._begun.setdefault(night, []).append(shift.size)
        self._go_to(case, shift, shift.after)
        panel.summarise(night)

    def forget(self, case: int, rise: Shift, last: Shift | None) -> int:
        """Go back to the level that an earlier shift began. Returns the night of the rise."""
        night = int(self._panel.night[self._panel.firsts[case] + rise.begin])
        self._begun[night].remove(rise.size)
        self._go_to(case, last, rise.before)
        return night

    def take_back(self, case: int, spike: Spike, last: Shift | None) -> None:
        """A large spike is evidence of nothing that follows."""
        panel, rise = self._panel, spike.rise
        runs = slice(panel.firsts[case] + rise.begin, panel.firsts[case] + spike.back)
        night = self.forget(case, rise, last)
        self._spikes[night, case] = rise.size
        if rise.size > LARGE:
            panel.costs[runs] -= rise.size
            panel.values[night, case] = np.nan

    def host_offsets(self) -> dict[str, float]:
        """Of the lists of hosts that the newest nights ran on."""
        panel = self._panel
        recent = np.flatnonzero(panel.night >= self._rows.start).tolist() if panel.has_hosts else []
        return {panel.hosts[run]: float(self._shown[panel.host[run]]) for run in recent if panel.hosts[run]}

    def _go_to(self, case: int, shift: Shift | None, level: float) -> None:
        self._panel.level_begins[case] = self._panel.firsts[case] + (shift.begin if shift else 0)
        self.level[case], self._older_sum[case], self._older_nights[case] = level, 0, 0
        self._risen_from[case] = shift.before if shift and shift.size > 0 else np.nan

    def _fit_levels(self, is_present: Mask) -> Mask:
        """Returns the values whose hosts are not known yet."""
        panel, rows = self._panel, self._rows
        values = panel.values[rows]
        present, is_unsure = np.where(is_present, values, np.nan), np.zeros(values.shape, bool)
        if not panel.has_hosts:
            self.level = medians(present)
            return is_unsure
        hosts = panel.host[panel.median_runs[rows]]
        shown = self._shown[hosts]
        self.level = medians(present - shown)
        for _ in range(_ROUNDS):
            more, is_unsure = offsets_of(
                values - shown - np.where(is_present, self.level, self._centres[rows]), hosts
            )
            self._offsets[rows] = shown + more
            self.level = medians(present - self._offsets[rows])
        return is_unsure

    def _company(self) -> Floats:
        rows = self._rows
        company = np.zeros(rows.stop - rows.start)
        for night in range(max(self._night - JOIN_NIGHTS, 0), self._night + 1):
            if len(sizes := self._begun.get(night, ())) > 1:
                company[night - rows.start] = median(sizes)
        return company
