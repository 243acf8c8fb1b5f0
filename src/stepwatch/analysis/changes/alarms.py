"""How much evidence makes a change."""

import math
from collections.abc import Iterator

import numpy as np

from stepwatch.analysis.changes.evidence import DOWN, UP
from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.changes.monitor import Look, Monitor
from stepwatch.analysis.changes.panel import Panel
from stepwatch.analysis.changes.placing import (
    UPGRADE_ODDS,
    Candidate,
    Move,
    Upgraded,
    company,
    in_one_case,
    in_several_cases,
    is_overtaken,
    move_of,
)
from stepwatch.analysis.changes.young import YoungSeries
from stepwatch.model.steps import Floats, Mask

ALARM, _OF_SUITE_SIZE = 430.0, 0.42
"""The odds that make a change of one case. They grow with this power of the number of cases in its suite."""
_YOUNG = 10
"""They are twice as high after so many steps, and higher before: little is known yet of how the noise behaves."""
_LINGERING = 3.0
"""Where noise lingers they grow at least with this power of its memory: a long swing looks like a change."""
ALARM_WIDE = 1300.0
"""Those that make a change of several cases."""
_OWN_MOVE = 2.0
"""Standard errors by which a case that changes alone must have moved."""
_COMPANY = 2.0
"""The logarithm of the odds at which a case that has changed is taken not to be alone."""
_FAR = 13.0, 0.155
_STILL = 40.0, 0.05
"""One value is a change by itself at so many standard deviations and so much: for any series, and for a still one."""
_FAR_YOUNG = 9.0
"""The same before the noise is known."""
_BEYOND = 4.0
"""It must also be this many times further out than any value that came back the next night: more, where that was
a stray and no noise."""
_CONFIRMED = 3.5
"""Reruns rule out a stray run, but not a slow night. So they settle only a rise of so many standard deviations."""
_FADE = 0.997
"""What is left of that distance after a night."""


class Alarms:
    """Shiryaev-Roberts thresholds, and a Shewhart limit for a value that needs no second one."""

    def __init__(self, panel: Panel, nights: Monitor, least: Floats, knows_upgrades: bool) -> None:
        self._groups, self._nights, self._least = panel.groups, nights, least
        self._needed = ALARM * panel.groups.spread(panel.groups.sizes.astype(float)) ** _OF_SUITE_SIZE
        self._boost = UPGRADE_ODDS if knows_upgrades else 1.0
        self._at_once = panel.of_traces("fails_at_once") > 0
        self._furthest, self._last_excess = np.zeros((2, len(least)))
        self._young = YoungSeries(nights)
        self._stormy = np.zeros(len(panel.groups), bool)
        """The suites that have had a bad night which passed. One more is no change, unless it follows an upgrade."""

    def raised(
        self, monitor: Monitor, look: Look, ran: Mask, confirmed: Mask, upgraded: Upgraded
    ) -> Iterator[Candidate]:
        """The changes that a look shows. After one has been taken in, the rest of its suite needs a new look."""
        series = len(ran)
        far = self._far(monitor, look, confirmed) & ran
        single = far | ((look.odds[:, :series] * self._boost > self._odds_needed(monitor)) & ran)
        wide = np.zeros((2, len(self._groups)), bool)
        if look.pooled_odds is not None:
            odds = np.exp(np.minimum(look.pooled_odds, 60)) + look.odds[:, series:]
            wide = (
                (odds * self._boost > ALARM_WIDE) & (self._groups.total(ran) > 0) & (self._groups.sizes > 1)
            )
        for direction in (UP, DOWN):
            for group in np.flatnonzero(wide[direction]).tolist():
                found = in_several_cases(monitor, group, direction, upgraded)
                if found.log_odds > math.log(ALARM_WIDE) and self._is_wide(monitor, found):
                    yield found
            for column in np.flatnonzero(single[direction]).tolist():
                yield from self._in_one_case(
                    monitor, column, direction, bool(far[direction, column]), upgraded
                )
        for column, start in self._young.rises(look, ran) if monitor is self._nights else ():
            if move := move_of(monitor, column, start):
                yield Candidate(UP, math.inf, start, start, start, upgraded(column, start), [move])

    def learn(self, look: Look) -> None:
        """Remember how far a value has strayed and come back."""
        self._young.learn(look)
        excess = look.values - self._nights.level
        came_back = excess < self._last_excess / 2
        self._furthest = np.maximum(self._furthest * _FADE, np.where(came_back, self._last_excess, 0))
        self._last_excess = np.where(np.isnan(excess), self._last_excess, excess)

    def passed(self, columns: list[int], sizes: Floats) -> None:
        """Some series of one suite rose together, and were back the next night."""
        self._furthest[columns] = np.maximum(self._furthest[columns], sizes)
        if len(columns) > 1:
            self._stormy[self._groups.of_column[columns[0]]] = True

    def _odds_needed(self, monitor: Monitor) -> Floats:
        """By series, for a change in it alone."""
        lingering = ALARM / (1 - monitor.noise.correlation) ** _LINGERING
        return np.asarray(np.maximum(self._needed, lingering) * (1 + _YOUNG / (monitor.step + 1)))

    def _is_wide(self, monitor: Monitor, found: Candidate) -> bool:
        if len(found.moves) < 2 or company(monitor, found, max(found.moves, key=_clearness).column) < 0:
            return False
        stormy = self._stormy[self._groups.of_column[found.moves[0].column]]
        return found.upgraded or not stormy or bool(np.median([move.steps for move in found.moves]) > 1)

    def _in_one_case(
        self, monitor: Monitor, column: int, direction: int, far: bool, upgraded: Upgraded
    ) -> Iterator[Candidate]:
        found = in_one_case(monitor, column, direction, upgraded)
        agreed = any(_holds(monitor, move) for move in found.moves)
        if not (agreed and found.log_odds > math.log(self._odds_needed(monitor)[column])):
            move = move_of(monitor, column, monitor.step)
            if not (far and move):
                return
            step = monitor.step
            found = Candidate(direction, found.log_odds, step, step, step, upgraded(column, step), [move])
        if company(monitor, found, column) > _COMPANY:
            several = in_several_cases(monitor, int(self._groups.of_column[column]), direction, upgraded)
            if any(move.column == column for move in several.moves) and len(several.moves) > 1:
                if self._is_wide(monitor, several):
                    yield several
                return
        yield found

    def _far(self, monitor: Monitor, look: Look, confirmed: Mask) -> Mask:
        """By direction and column."""
        size, errors = np.abs(look.values - monitor.level), np.abs(look.errors)
        far = (errors > (_FAR_YOUNG if monitor.step < HOLD else _FAR[0])) & (size > _FAR[1])
        far |= (np.minimum(errors, size / self._nights.noise.sd) > _STILL[0]) & (size > _STILL[1])
        has_strayed = np.maximum(self._furthest / (3 * self._nights.noise.sd), 1)
        has_level = (monitor.weight > 1.5) | (self._nights.weight > 1.5)
        far &= (size > _BEYOND * self._furthest * has_strayed) & has_level & self._at_once
        if confirmed.any():
            far |= confirmed & (monitor.score_of(errors) > _CONFIRMED)
        far &= size > self._least
        return np.stack([far & (look.errors > 0), far & (look.errors < 0)])


def _holds(monitor: Monitor, move: Move) -> bool:
    """Its values agree on a new level. A case that stays put while its suite moves has evidence, and no such level."""
    return move.steps > 1 and _clearness(move) > _OWN_MOVE and not is_overtaken(monitor, move)


def _clearness(move: Move) -> float:
    return abs(move.after - move.before) / move.error
