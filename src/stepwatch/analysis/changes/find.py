"""Follows a suite night by night. Each night it asks three things: is a host to blame, has a case plainly changed,
and do the nights so far add up to a smaller change?
"""

from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.changes import plain
from stepwatch.analysis.changes.fit import Fit
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.placing import placed
from stepwatch.analysis.changes.pooled import OWN_EVIDENCE, moves_in, returns_in
from stepwatch.analysis.changes.spells import Spells
from stepwatch.analysis.changes.traces import Found, Levels, Shift, Spell, Spike, Trace
from stepwatch.analysis.stats.levels import CLIP
from stepwatch.model.history import host_names
from stepwatch.model.steps import Floats, Ints

_AT_ONCE = 1000
"""Series that advance together: few enough for the processor's cache."""


@np.errstate(all="ignore")  # NaN stands for "no run"
def find(suite: Sequence[Trace]) -> Found:
    """The levels of cases that are evidence about each other. No trace may be empty."""
    return _Search(Panel(suite, pooled=True)).run()


@np.errstate(all="ignore")
def find_each(traces: Sequence[Trace]) -> list[Levels]:
    """The levels of series that have nothing to do with each other. Many in one call are far quicker."""
    batches = (traces[first : first + _AT_ONCE] for first in range(0, len(traces), _AT_ONCE))
    return [levels for batch in batches for levels in _Search(Panel(batch, pooled=False)).run().series]


class _Search:
    def __init__(self, panel: Panel) -> None:
        self._panel, self._fit, self._spells = panel, Fit(panel), Spells()
        self._shifts: list[list[Shift]] = [[] for _ in panel.traces]
        self._spikes: list[list[Spike]] = [[] for _ in panel.traces]
        self._sds = np.zeros(len(panel.costs))
        """The noise of each run's case, as it was known before that run."""
        self._near = np.maximum(plain.SLIGHT, panel.of_traces("least"))

    def run(self) -> Found:
        panel, fit = self._panel, self._fit
        for night, runs in enumerate(panel.runs_of_night):
            self._sds[runs] = fit.scatter.sd[panel.case[runs]]
            if panel.has_hosts:
                self._blame_hosts(runs)
            self._take_plain_shifts(runs)
            fit.add_night(night)
            while self._take_small_shifts(night, runs):
                pass
            fit.end_night()
        series = [self._levels(case) for case in range(len(panel.traces))]
        offsets = {hosts: usual + self._spells.size_on(hosts) for hosts, usual in fit.host_offsets().items()}
        return Found(series, self._spells.spells, offsets)

    def _blame_hosts(self, runs: Ints) -> None:
        panel, known = self._panel, len(self._spells.spells)
        residuals = self._fit.without_hosts(runs) - self._fit.level[panel.case[runs]]
        blamed = self._spells.blamed(panel, runs, residuals, self._sds[runs])
        for spell in self._spells.spells[known:]:
            blamed |= dict.fromkeys(self._hand_over_rises(spell, panel.night[runs[0]]), spell.size)
        for run, size in blamed.items():
            panel.costs[run] -= size
        for night in set(panel.night[list(blamed)].tolist()):
            panel.summarise(night)

    def _hand_over_rises(self, spell: Spell, night: int) -> Iterator[int]:
        """A recent rise that only a host's runs showed was the start of its spell. Yields those runs."""
        panel = self._panel
        for case, shifts in enumerate(self._shifts):
            if not (shifts and 0 < shifts[-1].size < 2 * spell.size):
                continue
            rise = shifts[-1]
            since = np.arange(panel.firsts[case] + rise.begin, panel.firsts[case + 1])
            since = since[panel.night[since] <= night]
            on_it = np.array([not set(spell.hosts).isdisjoint(host_names(panel.hosts[run])) for run in since])
            if len(since) <= plain.MOST_RUNS and on_it[: rise.noticed + 1 - rise.begin].all():
                shifts.pop()
                self._fit.forget(case, rise, shifts[-1] if shifts else None)
                yield from since[on_it].tolist()

    def _take_plain_shifts(self, runs: Ints) -> None:
        panel, fit, cases = self._panel, self._fit, self._panel.case[runs]
        apart = np.abs(fit.without_hosts(runs) - fit.level[cases])
        is_usual = apart < np.maximum(self._near[cases], CLIP * self._sds[runs])
        is_settled = runs - panel.level_begins[cases] > plain.MOST_RUNS
        for run in runs[np.isin(cases, cases[~(is_usual & is_settled)])].tolist():
            case = int(panel.case[run])
            own, trace = slice(panel.firsts[case], run + 1), panel.traces[case]
            if self._ends_a_spike(case, run):
                self._take_back(case, run)
            elif run - own.start >= trace.first_runs:
                costs, is_unsettled = fit.without_hosts(own), fit.is_unsettled[panel.night[own], case]
                chart = plain.Chart(
                    trace, costs, self._sds[own], is_unsettled, self._shifts[case], fit.strayed[case]
                )
                if shift := plain.plain_shift(chart):
                    self._add(case, shift)

    def _ends_a_spike(self, case: int, run: int) -> bool:
        """Whether a rise that was noticed on its first night is gone with the very next run."""
        panel, first = self._panel, self._panel.firsts[case]
        return any(
            run == first + shift.noticed + 1
            and panel.night[first + shift.begin] == panel.night[run - 1]
            and plain.is_taken_back(shift, panel.costs[run])
            for shift in self._shifts[case][-1:]
        )

    def _take_small_shifts(self, night: int, runs: Ints) -> bool:
        """Returns whether there were any, so that the rest needs another look."""
        panel, window, taken = self._panel, self._fit.refit(), False
        returns = returns_in(window, self._fit.scatter)
        for move in returns or moves_in(window, self._fit.scatter, panel.is_pooled):
            start = night + 1 - len(window.residuals) + move.start
            for case in move.cases.tolist():
                level = np.arange(panel.level_begins[case], runs[panel.case[runs] == case][-1] + 1)
                own = slice(level[self._fit.is_unsettled[panel.night[level], case].argmin()], level[-1] + 1)
                first, sd = int(own.start - panel.firsts[case]), float(self._fit.scatter.sd[case])
                costs = self._fit.adjusted(own)
                shift = placed(costs, panel.night[own], first, start, sd)
                is_due = shift.noticed >= panel.traces[case].first_runs
                if is_due and _is_borne_out(shift, costs, move.sign):
                    self._add(case, shift)
                    taken = True
        return taken and (panel.is_pooled or bool(returns))

    def _add(self, case: int, shift: Shift) -> None:
        shifts = self._shifts[case]
        if self._panel.has_hosts:
            self._spells.take_in(self._panel.traces[case], case, [*shifts[-1:], shift])
        shifts.append(shift)
        self._fit.begin_level(case, shift)

    def _take_back(self, case: int, run: int) -> None:
        shifts = self._shifts[case]
        spike = Spike(shifts.pop(), run - int(self._panel.firsts[case]))
        self._spikes[case].append(spike)
        self._fit.take_back(case, spike, shifts[-1] if shifts else None)

    def _levels(self, case: int) -> Levels:
        own = slice(*self._panel.firsts[case : case + 2])
        sd, dof, correlation = self._fit.last_noise[:, case].tolist()
        costs, nights = self._fit.adjusted(own), self._panel.night[own]
        return Levels(self._shifts[case], self._spikes[case], costs, nights, sd, dof, correlation)


def _is_borne_out(shift: Shift, costs: Floats, sign: int) -> bool:
    """The new level itself must have moved, whatever a stray did. One fast run ends no regression: a fall needs two."""
    since = costs[shift.begin - shift.noticed - 1 :]
    has_moved = sign * shift.size > OWN_EVIDENCE * shift.sd / np.sqrt(len(since))
    return bool(has_moved and (sign > 0 or (since < shift.before + shift.size / 2).sum() > 1))
