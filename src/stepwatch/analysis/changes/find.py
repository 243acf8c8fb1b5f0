"""Follows a suite night by night. Each night it asks three things: is a host to blame, has a case plainly changed,
and do the nights so far add up to a smaller change?
"""

from collections.abc import Sequence
from statistics import median

import numpy as np

from stepwatch.analysis.changes import hosts, plain
from stepwatch.analysis.changes.noise import scatter_of
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.placing import placed
from stepwatch.analysis.changes.pooled import Window, moves_in, nights_back
from stepwatch.analysis.changes.traces import Found, Levels, Shift, Spike, Trace
from stepwatch.analysis.stats.levels import CLIP, medians
from stepwatch.model.history import host_names
from stepwatch.model.steps import Ints

WINDOW = 60
"""The nights that are looked at together."""
GUARD, _UNGUARDED = 2, 6
"""The newest nights do not teach the noise that judges them, so that a change cannot hide itself; but not at first."""
ASSUMED_SHARE = 0.5
"""The assumed noise is a cautious figure, and this share of it is the likeliest."""
FLOOR = 0.3
"""The noise is never taken below this share of the smallest change of interest."""
JOIN_NIGHTS = 3
STRAY_MEMORY, ROUNDS, DROP = 60, 2, 0.05
_AT_ONCE = 1000
"""Series that advance together: few enough for the processor's cache."""


@np.errstate(all="ignore")  # NaN stands for "no run"
def find(suite: Sequence[Trace]) -> Found:
    """The levels of cases that are evidence about each other. No trace may be empty."""
    return _Search(suite, pooled=True).run()


@np.errstate(all="ignore")
def find_each(traces: Sequence[Trace]) -> list[Levels]:
    """The levels of series that have nothing to do with each other. Many in one call are far quicker."""
    batches = (traces[first : first + _AT_ONCE] for first in range(0, len(traces), _AT_ONCE))
    return [levels for batch in batches for levels in _Search(batch, pooled=False).run().series]


class _Search:
    def __init__(self, traces: Sequence[Trace], pooled: bool) -> None:
        self._panel = panel = Panel(traces, pooled)
        self._pooled, cases = pooled and len(traces) > 1, len(traces)
        self._least, self._assumed = panel.of_traces("least"), ASSUMED_SHARE * panel.of_traces("noise")
        self._floors = np.maximum(FLOOR * np.clip(self._least, 0.001, 0.005), panel.of_traces("least_noise"))
        self._shifts: list[list[Shift]] = [[] for _ in traces]
        self._spikes: list[list[Spike]] = [[] for _ in traces]
        self._spells = hosts.Spells()
        self._begins = panel.firsts[:-1].copy()
        """The first run of each case's present level."""
        self._level = np.full(cases, np.nan)
        self._centres, self._offsets = np.full(panel.values.shape, np.nan), np.zeros(panel.values.shape)
        """By night and case: the median of its level, and what its host adds."""
        self._older_sum, self._older_nights = np.zeros(cases), np.zeros(cases)
        self._scatter = scatter_of(self._centres[:1], self._assumed, self._floors, self._pooled)
        self._final = np.array([self._scatter.sd, self._scatter.dof, self._scatter.correlation])
        """The noise of each case as of its own last night."""
        self._shown = np.zeros(panel.host.max(initial=0) + 1)
        """By list of hosts: what it adds, as far as other hosts have shown that."""
        self._strayed, self._strayed_on = np.zeros(cases), np.zeros(cases, np.int64)
        self._begun: dict[int, list[float]] = {}
        self._risen_from = np.full(cases, np.nan)
        self._night = 0

    def run(self) -> Found:
        panel = self._panel
        for self._night, runs in enumerate(panel.runs_of_night):
            if panel.has_hosts:
                self._blame_hosts(runs)
            self._take_plain_shifts(runs)
            panel.summarise(self._night, self._begins)
            self._age()
            while self._take_small_shifts(runs):
                pass
            if panel.has_hosts:
                self._learn_hosts(runs)
            scatter, ran = self._scatter, panel.case[runs]
            self._final[:, ran] = scatter.sd[ran], scatter.dof[ran], scatter.correlation[ran]
        return Found(
            [self._levels(case) for case in range(len(panel.traces))],
            self._spells.spells,
            self._host_offsets(),
        )

    def _blame_hosts(self, runs: Ints) -> None:
        panel = self._panel
        runs = runs[np.argsort(panel.time[runs], kind="stable")]
        residuals = panel.costs[runs] - self._shown[panel.host[runs]] - self._level[panel.case[runs]]
        is_odd = np.abs(residuals) > np.maximum(hosts.ODD, hosts.ODD_SDS * self._scatter.sd[panel.case[runs]])
        if not (is_odd.any() or self._spells.is_watching):
            return
        visits = [
            hosts.Visit(
                run,
                int(panel.case[run]),
                panel.time[run],
                panel.hosts[run],
                residual,
                odd,
                has_moved=panel.hosts[run] != panel.hosts[run - 1],
            )
            for run, residual, odd in zip(runs.tolist(), residuals.tolist(), is_odd.tolist(), strict=True)
            if np.isfinite(residual)
        ]
        blamed = self._spells.blamed(visits)
        for run, size in blamed.items():
            panel.costs[run] -= size
        for night in set(panel.night[list(blamed)].tolist()):
            panel.summarise(night, self._begins)

    def _take_plain_shifts(self, runs: Ints) -> None:
        panel, cases = self._panel, self._panel.case[runs]
        near = np.maximum(np.maximum(plain.AGREED_LEAST, self._least), CLIP * self._scatter.sd)
        is_near = np.abs(panel.costs[runs] - self._level[cases]) < near[cases]
        is_settled = runs - self._begins[cases] > plain.MOST_RUNS
        for run in runs[np.isin(cases, cases[~(is_near & is_settled)])].tolist():
            case = int(panel.case[run])
            first, shifts, trace = int(panel.firsts[case]), self._shifts[case], panel.traces[case]
            if shifts and self._is_spike(case, shifts[-1], run):
                self._take_back(case, run)
            elif run - first >= max(trace.first_runs, 1):
                costs = panel.costs[first : run + 1]
                if panel.has_hosts:
                    costs = costs - self._shown[panel.host[first : run + 1]]
                strayed = self._strayed[case] if self._night - self._strayed_on[case] < STRAY_MEMORY else 0.0
                if shift := plain.plain_shift(trace, costs, shifts, float(self._scatter.sd[case]), strayed):
                    self._add(case, shift)

    def _take_back(self, case: int, run: int) -> None:
        panel, rise = self._panel, self._shifts[case].pop()
        first = int(panel.firsts[case])
        self._spikes[case].append(Spike(rise, run - first))
        self._begin_level(case)
        self._level[case] = rise.before
        self._begun[int(panel.night[first + rise.begin])].remove(rise.size)
        if rise.size > DROP:
            panel.costs[first + rise.begin : run] -= rise.size
            panel.values[panel.night[first + rise.begin], case] = np.nan
        cases = np.full(len(self._strayed), self._pooled)
        cases[case] = True
        cases &= (rise.size > self._strayed) | (self._night - self._strayed_on >= STRAY_MEMORY)
        self._strayed[cases], self._strayed_on[cases] = rise.size, self._night

    def _learn_hosts(self, runs: Ints) -> None:
        """A host's offset is believed once a case has left it for another."""
        panel, rows = self._panel, slice(max(self._night + 1 - WINDOW, 0), self._night + 1)
        later = runs[runs > panel.firsts[panel.case[runs]]]
        left = np.unique(panel.host[later - 1][panel.host[later - 1] != panel.host[later]])
        ran = np.isfinite(panel.values[rows])
        on, which = np.unique(panel.host[panel.median_runs[rows][ran]], return_inverse=True)
        usual = np.bincount(which, self._offsets[rows][ran]) / np.bincount(which)
        self._shown[on[np.isin(on, left)]] = usual[np.isin(on, left)]

    def _is_spike(self, case: int, shift: Shift, run: int) -> bool:
        """Whether a rise that was noticed on its first night is gone with the very next run."""
        panel, first = self._panel, self._panel.firsts[case]
        is_next = (
            run == first + shift.noticed + 1 and panel.night[first + shift.begin] == panel.night[run - 1]
        )
        return is_next and plain.is_taken_back(shift, panel.costs[run])

    def _take_small_shifts(self, runs: Ints) -> bool:
        """Returns whether there were any, so that the rest needs another look."""
        window = self._fit()
        first_night, taken = self._night + 1 - len(window.residuals), False
        tonight = window.residuals[-1] + self._level
        for case in np.flatnonzero(
            tonight < (self._risen_from + self._level) / 2 + self._scatter.sd
        ).tolist():
            nights = np.flatnonzero(np.isfinite(window.residuals[:, case]))
            values = window.residuals[nights, case] + self._level[case]
            if back := nights_back(values, self._risen_from[case], self._scatter.sd[case]):
                taken |= self._place(case, first_night + nights[-back], -1, runs)
        if taken:
            return True
        for move in moves_in(window, self._scatter, self._pooled):
            for case in move.cases.tolist():
                taken |= self._place(case, first_night + move.start, move.sign, runs)
        return taken and self._pooled

    def _place(self, case: int, night: int, sign: int, runs: Ints) -> bool:
        """Add the shift that began on about some night, if the case's own runs show it."""
        panel = self._panel
        own = slice(self._begins[case], runs[panel.case[runs] == case][-1] + 1)
        costs, first = (
            panel.costs[own] - self._offsets[panel.night[own], case],
            int(own.start - panel.firsts[case]),
        )
        shift = placed(costs, panel.night[own], first, night, float(self._scatter.sd[case]))
        if is_shown := sign * shift.size > 0 and shift.noticed >= panel.traces[case].first_runs:
            self._add(case, shift)
        return is_shown

    def _fit(self) -> Window:
        """Estimate the levels, the hosts' offsets and the noise from the newest nights."""
        panel, rows = self._panel, slice(max(self._night + 1 - WINDOW, 0), self._night + 1)
        values, centres, offsets = panel.values[rows], self._centres[rows], self._offsets[rows]
        is_present = np.arange(rows.start, rows.stop)[:, None] >= panel.night[self._begins]
        present = np.where(is_present, values, np.nan)
        is_unsure = np.zeros(values.shape, bool)
        self._level = medians(present)
        if panel.has_hosts:
            on = panel.host[panel.median_runs[rows]]
            self._level = medians(present - self._shown[on])
            for _ in range(ROUNDS):
                left = values - self._shown[on] - np.where(is_present, self._level, centres)
                more, is_unsure = hosts.offsets_of(left, on)
                offsets[:] = self._shown[on] + more
                self._level = medians(present - offsets)
        centres[:] = np.where(is_present, self._level, centres)
        residuals = np.where(is_unsure, np.nan, values - offsets - centres)
        taught = len(residuals) - min(max(self._night - _UNGUARDED, 1), GUARD)
        self._scatter = scatter_of(residuals[: max(taught, 1)], self._assumed, self._floors, self._pooled)
        # A night that has had fewer runs than usual, as tonight may have so far, is less sure.
        repeats = np.where(np.isfinite(values), panel.repeats[rows], np.nan)
        residuals[-1] *= np.sqrt(np.minimum(repeats[-1] / medians(repeats), 1))
        older = np.nan_to_num(self._older_sum / self._older_nights - self._level)
        company = np.zeros(len(values))
        for night in range(max(self._night - JOIN_NIGHTS, 0), self._night + 1):
            if len(sizes := self._begun.get(night, ())) > 1:
                company[night - rows.start] = median(sizes)
        return Window(np.where(is_present, residuals, np.nan), older, self._older_nights, company)

    def _age(self) -> None:
        """The night that leaves the window still counts towards its level, so that a slow drift adds up."""
        night = self._night - WINDOW
        if night >= 0:
            value, bound = self._panel.values[night] - self._offsets[night], CLIP * self._scatter.sd
            counts = np.isfinite(value) & (night >= self._panel.night[self._begins])
            centre = self._centres[night]
            self._older_sum += np.where(counts, np.clip(value, centre - bound, centre + bound), 0)
            self._older_nights += counts

    def _add(self, case: int, shift: Shift) -> None:
        panel, shifts = self._panel, self._shifts[case]
        old_nights = slice(panel.night[self._begins[case]], panel.night[panel.firsts[case] + shift.begin])
        self._centres[old_nights, case] = shift.before
        if shifts and panel.has_hosts:
            self._blame_a_stay(case, shifts[-1], shift)
        shifts.append(shift)
        self._spells.forget(case)
        self._begun.setdefault(old_nights.stop, []).append(shift.size)
        self._begin_level(case)
        panel.summarise(int(panel.night[self._begins[case]]), self._begins)
        self._level[case] = shift.after

    def _begin_level(self, case: int) -> None:
        shifts = self._shifts[case]
        self._begins[case] = self._panel.firsts[case] + (shifts[-1].begin if shifts else 0)
        self._risen_from[case] = shifts[-1].before if shifts and shifts[-1].size > 0 else np.nan
        self._older_sum[case] = self._older_nights[case] = 0

    def _blame_a_stay(self, case: int, came: Shift, went: Shift) -> None:
        """A level that began on coming to a host, and ended on leaving it, was that host's."""
        trace = self._panel.traces[case]
        stay = set(trace.hosts[came.begin : went.begin])
        is_return = abs(went.after - came.before) < abs(came.size) / 4 and abs(came.size) > hosts.ODD
        if is_return and len(stay) == 1 and not stay & {trace.hosts[came.begin - 1], trace.hosts[went.begin]}:
            began, now = trace.times[came.begin], trace.times[went.noticed]
            self._spells.begin(host_names(stay.pop()), went.before - came.before, began, now, [case])

    def _levels(self, case: int) -> Levels:
        panel = self._panel
        own = slice(panel.firsts[case], panel.firsts[case + 1])
        costs = panel.costs[own] - self._offsets[panel.night[own], case]
        sd, dof, correlation = self._final[:, case].tolist()
        return Levels(self._shifts[case], self._spikes[case], costs, panel.night[own], sd, dof, correlation)

    def _host_offsets(self) -> dict[str, float]:
        panel = self._panel
        if not panel.has_hosts:
            return {}
        recent = np.flatnonzero(panel.night > self._night - WINDOW).tolist()
        lists = {panel.hosts[run]: panel.host[run] for run in recent if panel.hosts[run]}
        return {
            each: float(self._shown[number]) + self._spells.size_on(each) for each, number in lists.items()
        }
