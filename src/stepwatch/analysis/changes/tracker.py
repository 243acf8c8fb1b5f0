"""Follows a panel round by round, and decides: a change of some cases, a change of a host, or nothing yet."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from stepwatch.analysis.changes.alarms import Alarms
from stepwatch.analysis.changes.evidence import SIGNS, UP
from stepwatch.analysis.changes.ledger import Ledger
from stepwatch.analysis.changes.machines import Machines
from stepwatch.analysis.changes.monitor import Look, Monitor
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.placing import Candidate, Move
from stepwatch.analysis.changes.returns import Returns
from stepwatch.analysis.changes.shifts import Followed, FollowedSuite, Shift, Standing
from stepwatch.analysis.changes.tonight import Tonight

_FIRST_SIGN = 15.0
"""The odds of a rise at which it is worth running a case again."""
_LARGE = 3.0
"""Standard deviations between nights that a change within a night must have. A smaller one waits for more nights."""
_APART = 4.0
"""Standard deviations between runs above which the newest one is shown by itself, and not in its night's median."""
NIGHT_PRIOR, RUN_PRIOR = 0.5, 0.2
"""The noise that is expected between nights and between the runs of a night, as shares of what is assumed."""


class Tracker:
    """`upgraded` says whether the software or settings of a series changed at a run, both by number."""

    def __init__(self, panel: Panel, upgraded: Callable[[int, int], bool] | None = None) -> None:
        self._panel, self._groups, self._upgraded = panel, panel.groups, upgraded
        least, assumed, floors = panel.of_traces("least"), panel.of_traces("noise"), panel.noise_floors()
        first_rows = [rows[0] for rows in panel.rounds]
        self._nights = Monitor(panel.groups, NIGHT_PRIOR * assumed, floors[first_rows])
        has_repeats = len(panel.runs) > len(panel.rounds)
        self._rounds = Monitor(panel.groups, RUN_PRIOR * assumed, floors) if has_repeats else None
        self._machines = Machines(panel, self._nights)
        self._tonight = Tonight(self._nights, self._rounds, self._machines)
        self._alarms = Alarms(panel, self._nights, least, upgraded is not None)
        self._returns = Returns(self._nights, least)
        self._ledgers = [Ledger(each) for each in least.tolist()]
        self._standings: dict[int, Standing] = {}
        self._last_rows = np.array([rows[-1] for rows in panel.rows])
        self._first_judged = [
            rows[trace.first_runs] if trace.first_runs < len(rows) else len(panel.runs)
            for rows, trace in zip(panel.rows, panel.traces, strict=True)
        ]
        """By column, the first row at which a change may be noticed."""
        self._row = self._event = 0

    def follow(self) -> list[FollowedSuite]:
        for rows in self._panel.rounds:
            self._night(rows)
        series = [
            Followed(each.shifts, each.episodes, self._standings[i]) for i, each in enumerate(self._ledgers)
        ]
        return [
            FollowedSuite(
                series[first : first + size], self._machines.shifts[group], self._machines.offsets(group)
            )
            for group, (first, size) in enumerate(zip(self._groups.firsts, self._groups.sizes, strict=True))
        ]

    def _night(self, rows: range) -> None:
        tonight, rounds = self._tonight, self._rounds
        tonight.begin(rows[0])
        for self._row in rows:
            doubts = self._machines.place(self._row, rounds.noise.sd**2 if rounds else 0.0)
            earlier = rounds.level.copy() if rounds else None
            costs = self._machines.costs[self._row]
            within = self._settled(rounds, partial(rounds.look, costs, *doubts)) if rounds else None
            look = self._settled(self._nights, lambda: tonight.look(self._row))
            self._keep_standings(look, within, earlier)
            if rounds and within:
                rounds.learn(within)
        self._returns.learn(look, ~tonight.shifted)
        self._alarms.learn(look)
        self._nights.learn(look, self._machines.end_night())

    def _settled(self, monitor: Monitor, look_at: Callable[[], Look]) -> Look:
        """Take in what a round shows, until a new look shows no more."""
        while True:
            look = look_at()
            if monitor is self._nights:
                if not (self._take_returns(look) or self._take_alarms(monitor, look) or self._take_hosts()):
                    return look
            elif not self._take_alarms(monitor, look):
                return look

    def _take_alarms(self, monitor: Monitor, look: Look) -> bool:
        ran = self._panel.runs[self._row] >= 0
        confirmed = self._panel.confirmed[self._row] & (monitor is self._nights)
        moved = monitor.since[: len(ran)] == monitor.step
        fresh = ran & ~(self._tonight.shifted if monitor is self._nights else moved)
        changed_suites = set()
        for found in self._alarms.raised(
            monitor, look, fresh, confirmed, partial(self._upgraded_at, monitor)
        ):
            sign = SIGNS[found.direction]
            moves = [move for move in found.moves if sign * (move.after - move.before) > 0]
            moves = [move for move in moves if self._row >= self._first_judged[move.column]]
            moves = [move for move in moves if fresh[move.column] or not ran[move.column]]
            found = replace(found, moves=moves)
            group = int(self._groups.of_column[moves[0].column]) if moves else None
            if group is None or group in changed_suites:
                continue
            if not self._machines.explains(found, self._row_of(monitor, found.start), self._row):
                self._take(monitor, found)
                self._machines.excuse(group, self._row)
                changed_suites.add(group)
        return bool(changed_suites)

    def _take(self, monitor: Monitor, found: Candidate) -> None:
        self._event += 1
        rows = [self._row_of(monitor, step) for step in (found.start, found.earliest, found.latest)]
        for move in found.moves:
            if monitor is self._nights:
                self._shift(move, found.start, rows, found.upgraded)
                continue
            monitor.begin_level(move.column, found.start, move.after, move.steps - 1)
            self._tonight.first_rows[move.column] = rows[0]
            if of_night := self._as_nights_move(move, SIGNS[found.direction]):
                self._shift(of_night, self._nights.step, rows, found.upgraded)

    def _as_nights_move(self, move: Move, sign: int) -> Move | None:
        """A change within a night counts at once where it is large, also against the nights before."""
        nights, column = self._nights, move.column
        before = move.before if np.isnan(nights.level[column]) else float(nights.level[column])
        size = min(sign * (move.after - before), sign * (move.after - move.before))
        if size < _LARGE * nights.noise.sd[column]:
            return None
        return Move(column, before, float(nights.weight[column]) or 1.0, move.after, 1, move.error)

    def _take_returns(self, look: Look) -> bool:
        nights, returns = self._nights, self._returns
        columns = returns.returned(look, (self._panel.runs[self._row] >= 0) & ~self._tonight.shifted)
        passed: dict[int, list[int]] = {}
        for column in columns:
            ledger = self._ledgers[column]
            if (
                ledger.open
                and returns.since[column] <= self._panel.nights[column][ledger.open[-1].rise.begin] + 1
            ):
                passed.setdefault(int(returns.events[column]), []).append(column)
        for together in passed.values():
            self._alarms.passed(together, (nights.level - returns.level)[together])
        self._event += 1
        for column in columns:
            night = min(int(returns.since[column]), nights.step)
            before, level, weight = nights.level[column], returns.level[column], returns.weight[column]
            move = Move(
                column, before, nights.weight[column], level, int(weight) + 1, nights.noise.sd[column]
            )
            self._shift(move, night, [self._panel.rounds[night][0]] * 3, is_return=True)
        return bool(columns)

    def _take_hosts(self) -> bool:
        columns = self._machines.changed(self._row)
        for monitor in filter(None, (self._nights, self._rounds) if len(columns) else ()):
            monitor.forget(columns)
        return bool(len(columns))

    def _shift(
        self, move: Move, night: int, rows: list[int], upgraded: bool = False, is_return: bool = False
    ) -> None:
        """Begin a level in a night. `rows` are its likeliest first one, its earliest and its latest."""
        column, panel, nights = move.column, self._panel, self._nights
        ledger, noticed = self._ledgers[column], panel.last_run(column, self._row)
        lowest = ledger.shifts[-1].begin + 1 if ledger.shifts else 1
        begin, earliest, latest = (min(max(panel.first_run(column, row), lowest), noticed) for row in rows)
        if self._rounds and not upgraded:
            begin = min(max(self._best_split(move, night, lowest, noticed), lowest), noticed)
        shift = Shift(
            begin=begin,
            earliest=min(earliest, begin),
            latest=max(latest, begin),
            noticed=noticed,
            before=float(move.before),
            before_weight=float(move.before_weight),
            after=float(move.after),
            error=float(move.error),
            event=self._event,
            upgraded=upgraded,
            is_return=is_return,
        )
        ledger.add(shift, night, nights.step, float(nights.noise.sd[column]))
        nights.begin_level(column, night, move.after, max(move.steps - 1, 0.5))
        self._returns.expect(column, ledger)
        self._tonight.shifted[column] = True

    def _best_split(self, move: Move, night: int, lowest: int, noticed: int) -> int:
        """Of the runs of a night and the night before, the first that belongs to a new level."""
        panel, column = self._panel, move.column
        first = max(panel.first_run(column, panel.rounds[max(night - 1, 0)][0]), lowest)
        last = min(
            max(
                panel.last_run(column, panel.rounds[night][-1]),
                panel.first_run(column, panel.rounds[night][0]),
            ),
            noticed,
        )
        if first >= last or move.after == move.before:
            return last
        costs = self._machines.costs[panel.rows[column][first : last + 1], column]
        gains = np.clip((costs - move.before) / (move.after - move.before), 0, 1) - 0.5
        fits = np.cumsum(gains[::-1])[::-1]
        begins_a_night = np.diff(panel.nights[column][first - 1 : last + 1]) > 0
        fits[begins_a_night] += 0.3  # most changes come between nights
        return first + int(fits.argmax())

    def _row_of(self, monitor: Monitor, step: int) -> int:
        return self._panel.rounds[step][0] if monitor is self._nights else step

    def _upgraded_at(self, monitor: Monitor, column: int, step: int) -> bool:
        run = self._panel.first_run(column, self._row_of(monitor, step))
        return bool(
            self._upgraded
            and 0 < run <= self._panel.last_run(column, self._row)
            and self._upgraded(column, run)
        )

    def _keep_standings(self, look: Look, within: Look | None, earlier: np.ndarray | None) -> None:
        """Of the series whose newest run is in this round."""
        nights, rounds = self._nights, self._rounds
        for column in np.flatnonzero(self._last_rows == self._row).tolist():
            odds = max(each.odds[UP, column] for each in (look, within) if each)
            leaves_its_night = within if within and within.errors[column] > _APART else None
            self._standings[column] = Standing(
                level=float(nights.level[column]),
                weight=float(nights.weight[column]),
                newest=float((leaves_its_night or look).values[column]),
                newest_runs=1 if leaves_its_night else int(self._tonight.counts[column]),
                sd=float(nights.noise.sd[column]),
                dof=float(nights.noise.dof[column]),
                correlation=float(nights.noise.correlation[column]),
                stray_rate=float(nights.noise.stray_rate[column]),
                extra_sd=float(np.sqrt(look.excess_variance[column])),
                nights=len(np.unique(self._panel.nights[column])),
                earlier_tonight=np.nan if earlier is None else float(earlier[column]),
                run_sd=float(rounds.noise.sd[column]) if rounds else np.nan,
                run_dof=float(rounds.noise.dof[column]) if rounds else 0.0,
                first_sign=bool(odds > _FIRST_SIGN),
                suspect_host=self._machines.suspects.get(column),
            )
