"""Where a curve stands tonight, in figures and words."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.changes.traces import Shift
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.stats.estimates import LEVEL, Estimate, Noise
from stepwatch.analysis.stats.levels import CLIP
from stepwatch.analysis.stats.scales import spread_of_moves
from stepwatch.analysis.stats.student import critical
from stepwatch.analysis.verdicts.comparison import noise_note
from stepwatch.model.policy import LEARNING
from stepwatch.model.run import Note
from stepwatch.model.times import day
from stepwatch.model.verdict import Finding, Kind, Routine, Side
from stepwatch.text import count

RECENT = 7
"""For so many nights a gain, or another workload, is still worth telling."""
_SIGN_NIGHTS = 3
"""So many of the newest nights can be a first sign together."""


@dataclass(frozen=True)
class Standing:
    """The newest runs of a curve against the rest of their level, as costs."""

    level: float
    newest: float
    rows: slice
    """The runs that `newest` is of: its newest night, or only the last run where that stands out in it."""
    error: float
    """Of their difference."""
    apart: float
    """That difference, where it is beyond the noise and matters; else 0."""


def noise_of(curve: Curve) -> Noise:
    """Between nights; or between runs, while a series has had only one night."""
    levels = curve.levels
    if len(curve.runs) < LEARNING:
        return Noise(max(curve.check.noise, levels.sd), math.inf, "assumed")
    if levels.nights[-1] > levels.nights[0]:
        return Noise(levels.sd, levels.dof, "history")
    sd = max(spread_of_moves(levels.costs), curve.trace.least_noise, curve.trace.least / 4, 1e-4)
    return Noise(sd, len(levels.costs) - 1, "history")


def standing_of(curve: Curve) -> Standing:
    costs, nights, began, last = (
        curve.levels.costs,
        curve.levels.nights,
        curve.level_began(),
        len(curve.runs) - 1,
    )
    noise, first = noise_of(curve), int(np.searchsorted(nights, nights[-1]))
    if first <= began or abs(costs[last] - curve.level(first)) > CLIP * noise.sd:
        first = last
    newest = curve.level(first)
    level = curve.level(began, first) if first > began else newest
    error = noise.sd * math.sqrt(1 + 1 / max(_nights(curve, slice(began, first)), 1))
    is_apart = abs(newest - level) > max(CLIP * (1 + 2 / noise.dof) * error, curve.trace.least)
    return Standing(level, newest, slice(first, None), error, newest - level if is_apart else 0.0)


def present_level(curve: Curve) -> float:
    """With the newest runs in it, unless they lie apart."""
    now = standing_of(curve)
    return now.level if now.apart else curve.level(curve.level_began())


def between(curve: Curve, kind: Kind, before: float, after: float, rows: slice) -> Finding:
    """A finding on the level before some runs and the level of those."""
    earlier = slice(curve.level_began(rows.start), rows.start)
    lingering = (1 + curve.levels.correlation) / (1 - curve.levels.correlation)
    shares = (min(lingering / max(_nights(curve, side), 1), 1) for side in (earlier, rows))
    runs = len(curve.reruns[rows]) + int(curve.reruns[rows].sum())
    sides = (before, earlier.stop - earlier.start), (after, runs)
    return _finding(curve, kind, *sides, noise_of(curve).sd * math.sqrt(sum(shares)))


def tonight(curve: Curve) -> tuple[Finding, bool]:
    """The finding of a curve that has no open regression, and whether running its case again is worth the cost."""
    now, noise, runs = standing_of(curve), noise_of(curve), len(curve.runs)
    if gain := recent_gain(curve):
        return _improved(curve, gain), False
    sign = now.apart > 0 or _hints_at_a_rise(curve, now)
    is_odd = sign or now.apart < 0
    settled = runs >= LEARNING and not is_odd and runs - 1 not in curve.seams
    before, after = (
        (now.level, max(now.rows.start - curve.level_began(), 1)),
        (now.newest, runs - now.rows.start),
    )
    finding = _finding(curve, "unchanged" if settled else "inconclusive", before, after, now.error)
    notes = [*_explained(curve, finding, is_odd), *([noise_note(noise)] if noise.source == "assumed" else [])]
    return replace(finding, reasons=tuple(notes)), bool(sign and curve.reruns[-1] < 2)


def recent_gain(curve: Curve) -> Shift | None:
    for shift in curve.levels.shifts[-1:]:
        is_recent = _nights(curve, slice(shift.begin, None)) < RECENT and standing_of(curve).apart <= 0
        if is_recent and -shift.size > curve.trace.least:
            return shift
    return None


def _nights(curve: Curve, rows: slice) -> int:
    return len(np.unique(curve.levels.nights[rows]))


def _hints_at_a_rise(curve: Curve, now: Standing) -> bool:
    """A short history needs less, and a few nights that are all somewhat slow add up."""
    rise, nights, began = now.newest - now.level, curve.levels.nights, curve.level_began()
    if rise <= max(curve.trace.least, now.error):
        return False
    if len(curve.runs) < LEARNING:
        return rise > 2 * now.error
    for recent in range(2, _SIGN_NIGHTS + 1):
        first = int(np.searchsorted(nights, nights[-1] + 1 - recent))
        least = curve.levels.costs[first:].min() - curve.level(began, first) if first > began + 1 else 0
        if least * math.sqrt(_nights(curve, slice(first, None))) > CLIP * now.error:
            return True
    return False


def _finding(
    curve: Curve, kind: Kind, before: tuple[float, int], after: tuple[float, int], error: float
) -> Finding:
    """Each side is a cost and a number of runs."""
    noise, scale = noise_of(curve), curve.scale
    found = Estimate(
        after[0] - before[0], critical(LEVEL, max(round(min(noise.dof, 1000)), 2)) * error, noise
    )
    spread = noise.sd if scale.unit is None else scale.change(before[0], noise.sd)
    old = Side(scale.value(before[0]), before[1], spread if noise.source == "history" else None)
    return curve.check.finding(kind, found, scale, old, Side(scale.value(after[0]), after[1]))


def _improved(curve: Curve, shift: Shift) -> Finding:
    times, level = curve.runs["time"], present_level(curve)
    finding = between(curve, "improved", shift.before, level, slice(shift.begin, None))
    assert finding.before and finding.after
    moved = curve.check.moved(finding.before.value, finding.after.value)
    message = f"{moved} since {day(times[shift.begin])} ({count(finding.after.runs, 'run')})"
    for rise in curve.levels.shifts[-2:-1]:
        if rise.size > 0 and abs(level - rise.before) < max(2 * shift.sd, curve.trace.least):
            message += f", back where it was before {day(times[rise.begin])}"
    return replace(finding, reasons=(Note(curve.check.name, message),))


def _explained(curve: Curve, finding: Finding, is_odd: bool) -> Iterator[Note]:
    assert finding.before and finding.after
    runs = len(curve.runs)
    moved = f"{curve.check.moved(finding.before.value, finding.after.value)} in the newest run"
    if runs - 1 in curve.seams and not is_odd:
        rule = curve.runs["rule"][-1]
        yield Note("rule-seam", f"the first run measured by the rule {rule}; the next is judged against it")
    elif runs < LEARNING:
        needs = f"the baseline needs {count(LEARNING - runs, 'more run')}"
        yield Note("short-history", f"{moved}, but {needs}" if is_odd else needs)
    elif is_odd:
        settles = (
            "the next night would settle; its reruns agree"
            if curve.reruns[-1]
            else "another run would settle"
        )
        yield Note("first-sign", f"{moved}: a first sign, which {settles}")
    else:
        spread = finding.before.spread
        noise = f" of {spread:.2%}" if spread is not None and np.isfinite(spread) else ""
        yield Routine("within-noise", f"{curve.check.title} is within the series' noise{noise}")
