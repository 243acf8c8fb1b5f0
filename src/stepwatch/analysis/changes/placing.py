"""Once the odds say that something has changed: when it began, which cases it hit, and their new levels."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.changes.evidence import SIGNS, factors_by_start, pooled
from stepwatch.analysis.changes.monitor import Monitor
from stepwatch.analysis.changes.panel import Groups
from stepwatch.model.steps import Floats, Ints

UPGRADE_ODDS = 8.0
"""How much likelier a change is on the night of an upgrade than on another."""
_LONGEST, _LONGEST_POOLED = 200, 12
"""Steps back within which a start is looked for."""
_LIKELY_STARTS = 3
_PLAUSIBLE = 0.01
"""The belief that is left on either side of the plausible starts."""
_NEAR = 3.8
"""Values within so many standard deviations of their median make a level."""
_ERRATIC = 0.12
"""What makes runs slow often makes them erratic. From its third value on, a new level may have this share of
its step as its noise. Two values must agree closely, since they may be two strays."""
_CLEAR = 3.0
"""Standard errors by which a case has moved, whatever the others did."""
_MEAN_DISCOUNT = 3.0
"""A suite's mean holds the case in question too, so the logarithm of its factor counts for this much less."""

Upgraded = Callable[[int, int], bool]
"""Whether the software or settings of a series, by column, changed at a step."""


@dataclass(frozen=True)
class Move:
    """The levels of one series before and since a start."""

    column: int
    before: float
    before_weight: float
    after: float
    steps: int
    """How many of its values since the start make the new level."""
    error: float
    """The standard error of the difference."""


@dataclass(frozen=True)
class Candidate:
    """A change of one or more cases. Steps are the monitor's."""

    direction: int
    log_odds: float
    start: int
    earliest: int
    latest: int
    upgraded: bool
    moves: list[Move]


def robust_mean(values: Floats, sd: float) -> tuple[float, int]:
    """The mean of the values that did not stray, and their number. Of two medians, the newer one leads."""
    values = values[~np.isnan(values)]
    middles = np.argsort(values, kind="stable")[(len(values) - 1) // 2 : len(values) // 2 + 1]
    near = values[np.abs(values - values[middles.max()]) <= _NEAR * sd]
    return float(near.mean()), len(near)


def move_of(monitor: Monitor, column: int, start: int) -> Move | None:
    """None where the series has no value since the start, or no level before it."""
    start = max(start, int(monitor.since[column]))
    values = monitor.values[start : monitor.step + 1, column]
    before, weight = monitor.levels[start, column], monitor.weights[start, column]
    if np.isnan(values).all() or np.isnan(before):
        return None
    sd = float(monitor.noise.sd[column])
    erratic = _ERRATIC * abs(float(np.nanmedian(values)) - before) if np.isfinite(values).sum() > 2 else 0.0
    after, steps = robust_mean(values, max(sd, erratic))
    return Move(
        column, float(before), float(weight), after, steps, sd * math.sqrt(1 / steps + 1 / max(weight, 0.02))
    )


def is_overtaken(monitor: Monitor, move: Move) -> bool:
    """Whether the newest value is far beyond the new level. It is then evidence of another start, not of this one."""
    beyond = np.sign(move.after - move.before) * (monitor.values[monitor.step, move.column] - move.after)
    return bool(beyond > max(_NEAR * monitor.noise.sd[move.column], abs(move.after - move.before)))


def in_one_case(monitor: Monitor, column: int, direction: int, upgraded: Upgraded) -> Candidate:
    """The best account of the evidence in one series."""
    first, factors = _factors(monitor, np.array([column]), direction, _LONGEST)
    ran = np.isfinite(monitor.scores[first : monitor.step + 1, column])
    found = _with_start(
        first, np.where(ran, factors[:, 0], -np.inf), direction, lambda step: upgraded(column, step)
    )
    found.moves.extend(filter(None, [move_of(monitor, column, found.start)]))
    return found


def in_several_cases(monitor: Monitor, group: int, direction: int, upgraded: Upgraded) -> Candidate:
    """The same for a suite, from its cases together and from its mean."""
    columns = monitor.groups.columns(group)
    first, of_mean = _factors(monitor, np.array([len(monitor.level) + group]), direction, _LONGEST)
    recent, of_cases = _factors(monitor, columns, direction, _LONGEST_POOLED)
    together = pooled(np.exp(np.minimum(of_cases, 60)), Groups([len(columns)]))[:, 0]
    begin = min(first, recent)
    by_start = np.full(monitor.step + 1 - begin, -np.inf)
    by_start[first - begin :] = of_mean[:, 0]
    by_start[recent - begin :] = np.logaddexp(by_start[recent - begin :], together)

    def strongest_upgraded(step: int) -> bool:
        ran = np.isfinite(monitor.scores[step, columns])
        return ran.any() and upgraded(int(columns[ran][of_cases[max(step - recent, 0), ran].argmax()]), step)

    found = _with_start(begin, by_start, direction, strongest_upgraded)
    found.moves.extend(_those_hit(monitor, columns, found.start, direction))
    return found


def company(monitor: Monitor, found: Candidate, column: int) -> float:
    """The logarithm of the Bayes factor for the rest of a suite having changed along with one of its cases."""
    group = int(monitor.groups.of_column[column])
    others = monitor.groups.columns(group)
    others = others[others != column]
    if not len(others):
        return -np.inf
    steps = monitor.step + 1 - found.start
    factors = _factors(monitor, others, found.direction, steps)[1][0]
    of_mean = _factors(monitor, np.array([len(monitor.level) + group]), found.direction, steps)[1][0, 0]
    of_cases = pooled(np.exp(np.minimum(factors, 60)), Groups([len(others)]))[0]
    return float(max(of_cases, of_mean - _MEAN_DISCOUNT))


def _factors(monitor: Monitor, columns: Ints, direction: int, longest: int) -> tuple[int, Floats]:
    """The first step that is looked at, and from there the factors by start and column."""
    first = max(monitor.step + 1 - longest, int(monitor.since[columns].min()))
    steps = slice(first, monitor.step + 1)
    factors = factors_by_start(
        monitor.scores[steps][:, columns], monitor.stray_rates[steps][:, columns], direction
    )
    before_its_level = np.arange(first, monitor.step + 1)[:, None] < monitor.since[columns]
    return first, np.where(before_its_level, -np.inf, factors)


def _with_start(first: int, by_start: Floats, direction: int, upgraded: Callable[[int], bool]) -> Candidate:
    """Upgrades are looked up only for the likeliest starts, since that means reading runs."""
    by_start = by_start.copy()
    likely = [int(i) for i in np.argsort(-by_start)[:_LIKELY_STARTS] if by_start[i] > by_start.max() - 4]
    upgrades = [i for i in likely if upgraded(first + i)]
    by_start[upgrades] += np.log(UPGRADE_ODDS)
    log_odds = float(np.logaddexp.reduce(by_start))
    belief = np.cumsum(np.exp(by_start - log_odds)) if np.isfinite(log_odds) else np.ones(len(by_start))
    earliest, start, latest = np.searchsorted(belief, [_PLAUSIBLE, 0.5, 1 - _PLAUSIBLE]).tolist()
    return Candidate(
        direction, log_odds, first + start, first + earliest, first + latest, start in upgrades, []
    )


def _those_hit(monitor: Monitor, columns: Ints, start: int, direction: int) -> list[Move]:
    """The cases that are nearer to the typical move than to none, and any that clearly moved."""
    moves = [move for column in columns.tolist() if (move := move_of(monitor, column, start))]
    sizes = SIGNS[direction] * np.array([move.after - move.before for move in moves])
    errors = np.array([move.error for move in moves])
    clear = sizes > _CLEAR * errors
    hit = clear if clear.sum() > 1 else sizes > errors
    for _ in range(4):
        if hit.any():
            hit = (sizes > np.median(sizes[hit]) / 2) & (sizes > errors)
    return [move for move, chosen in zip(moves, hit | clear, strict=True) if chosen]
