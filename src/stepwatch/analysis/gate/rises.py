"""From the levels of one case to its rises: what each is measured from, how far it went, and which fall ended it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stepwatch.analysis.changes.plain import FAR, SMALL
from stepwatch.analysis.changes.traces import Levels, Shift
from stepwatch.analysis.stats.levels import level_of
from stepwatch.model.steps import Floats

STAIRS = 14
"""A small rise within so many nights of the one before is one more step of the same staircase."""
LEAST_SDS = 1.2
"""Standard deviations that a rise must have. Noise that lingers can hold a smaller one."""
DIP_NIGHTS, LEAST_RUNS = 30, 3
"""The end of a small fall that held for fewer nights is no regression, and nor is that of one with fewer runs."""
SAME_LEVEL = 2.5
"""Standard errors within which two levels cannot be told apart."""
_SMALL_SDS = 2.5
_LEVEL_RUNS = 7, 28
"""How many runs the level before a rise is taken to rest on, and how many the level after a fall may need."""


@dataclass
class Rise:
    """Levels are costs, and runs are counted from 0."""

    shift: Shift
    reference: float
    """The level that it must come back to. That falls where an earlier rise is undone beneath it."""
    before: float
    size: float = 0.0
    """At its worst level."""
    is_borne_out: bool = False
    """Whether that level was more than one run."""
    left: float = 0.0
    further: list[Shift] = field(default_factory=list)
    """Later steps of the same staircase."""
    end: int | None = None
    closed: int | None = None
    """The first run that was back, and the run that showed it."""


@dataclass(frozen=True)
class Causes:
    """What the versions and settings of a case's runs say of its shifts."""

    came_with_one: Callable[[Shift], bool] = lambda shift: False
    """Whether a version or a setting changed at a shift."""
    undoes: Callable[[Shift, Shift], bool] = lambda fall, rise: False
    """Whether a fall sets back a version or a setting that a rise came with."""


def rises_in(
    levels: Levels, least: float, causes: Causes = Causes(), told: Sequence[Shift] = ()
) -> list[Rise]:
    """Oldest first. `told` are those of the shifts that the record has as regressions."""
    shifts, rises = levels.shifts, list[Rise]()
    standing: list[Rise] = []
    owed = 0.0  # how far the present level lies above the one that the next rise is measured from
    for place, shift in enumerate(shifts):
        end = shifts[place + 1].begin if place + 1 < len(shifts) else len(levels.costs)
        if shift.size > 0:
            owed = _owed_before(levels, place, owed, rises) + shift.size
            if shift in told or owed > max(least, LEAST_SDS * shift.sd):
                if standing and shift not in told and _is_more_of(standing[-1], shift, levels, causes):
                    standing[-1].further.append(shift)
                else:
                    before = shift.before if shift in told else shift.after - owed
                    standing.append(Rise(shift, before, before))
                    rises.append(standing[-1])
                owed = 0.0
        else:
            owed = owed + shift.size if not standing and _is_small(shift.size, shift.sd) else 0.0
            _undo_beneath(standing, shift, causes)
        _measure(standing, levels, shift, end, least)
        standing = [rise for rise in standing if rise.end is None]
    return sorted([*rises, *_spikes(levels, rises, least)], key=lambda rise: rise.shift.begin)


def _is_small(size: float, sd: float) -> bool:
    return abs(size) < max(SMALL, _SMALL_SDS * sd)


def _owed_before(levels: Levels, place: int, owed: float, rises: Sequence[Rise]) -> float:
    """Rises that are too small to matter add up, and the end of a mere dip is no rise."""
    last, rise = levels.shifts[place - 1], levels.shifts[place]
    is_brief = place and last.size < 0 and rise.begin - last.begin < LEAST_RUNS and rise.size < FAR
    if is_brief and not any(each.end == last.begin for each in rises):
        return last.size
    was_dip = _is_small(owed, rise.sd) and _nights(levels, last, rise) < DIP_NIGHTS
    return owed if owed > 0 or was_dip else 0.0


def _nights(levels: Levels, first: Shift, second: Shift) -> int:
    return int(levels.nights[second.begin] - levels.nights[first.begin])


def _is_more_of(rise: Rise, shift: Shift, levels: Levels, causes: Causes) -> bool:
    last = rise.further[-1] if rise.further else rise.shift
    is_a_stair = _is_small(shift.size, shift.sd) and _nights(levels, last, shift) <= STAIRS
    return is_a_stair and not causes.came_with_one(shift)


def _undo_beneath(standing: list[Rise], fall: Shift, causes: Causes) -> None:
    """Of rises on top of each other, a fall ends the one whose cause it undoes, or else the only one of its size."""
    drop = -fall.size
    undone = [rise for rise in standing[:-1] if drop > rise.left / 2 and causes.undoes(fall, rise.shift)]
    alike = [rise for rise in standing if abs(drop - rise.left) < rise.left / 4]
    if len(standing) < 2 or (not undone and (len(alike) != 1 or causes.undoes(fall, standing[-1].shift))):
        return
    if (rise := (undone or alike)[0]) is not standing[-1]:
        rise.end, rise.closed = fall.begin, fall.noticed
        for later in standing[standing.index(rise) + 1 :]:
            later.reference -= min(drop, rise.left)
        standing.remove(rise)


def _measure(standing: Sequence[Rise], levels: Levels, shift: Shift, end: int, least: float) -> None:
    """Hold each rise against the level that a shift began."""
    costs = levels.costs[max(shift.begin, 0) : end]
    level = level_of(costs, shift.sd) if len(costs) > 1 else shift.after
    for rise in standing:
        above = level - rise.reference
        if shift.size < 0 and (back := _back(rise, costs, shift, least)) is not None:
            rise.end, rise.closed = shift.begin, back
        elif shift.size > 0 and above < least / 2 and len(costs) > 2:  # it was not borne out
            rise.end = rise.closed = shift.begin + len(costs) - 1
            rise.size = rise.size or shift.size
        else:
            rise.left = above if rise is standing[-1] else min(rise.left, above)
            rise.size = max(rise.size, rise.left) if rise.is_borne_out else rise.left
            rise.is_borne_out |= len(costs) != 1


def _back(rise: Rise, costs: Floats, fall: Shift, least: float) -> int | None:
    """The first run at which the runs since a fall could not be told from the level before a rise."""
    for runs in range(fall.noticed + 1 - fall.begin, min(len(costs), _LEVEL_RUNS[1]) + 1):
        error = fall.sd * math.sqrt(1 / runs + 1 / _LEVEL_RUNS[0])
        if level_of(costs[:runs], fall.sd) - rise.reference < min(
            max(least, SAME_LEVEL * error), rise.size / 2
        ):
            return fall.begin + runs - 1
    return None


def _spikes(levels: Levels, rises: Sequence[Rise], least: float) -> list[Rise]:
    """One that turned out to be the start of a lasting rise is part of that."""
    lasting = [rise.shift for rise in rises]
    return [
        Rise(each.rise, each.rise.before, each.rise.before, each.rise.size, end=each.back, closed=each.back)
        for each in levels.spikes
        if each.rise.size > least
        and not any(shift.begin <= each.rise.begin <= shift.noticed for shift in lasting)
    ]
