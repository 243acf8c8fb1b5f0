"""Where a figure stands: against the best level that it has held, or for a pull request against its base."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.stats.detection import Level
from stepwatch.analysis.stats.estimates import LEVEL, Estimate, Noise, estimate, last_digit
from stepwatch.analysis.stats.hindsight import standard_error
from stepwatch.analysis.stats.student import critical
from stepwatch.analysis.stats.tracking import HOLD, LEARNING
from stepwatch.analysis.verdicts.figures import Curve, held_levels, rough_noise
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Kind

_STILL_OPEN = 3.0
"""Standard errors above its reference that keep a regression open once the level has come down again."""
_STRAY = 4.0
"""Standard deviations above its level that make a run a slow night."""
_BACK = 2.0, 3.0
"""A run within so many standard deviations of the reference, and so many below the bad level, may be the fix."""
_DIGIT_RUNS = 3
"""Runs that must show a rise which is no more than the last logged digit."""
_RECENT = 90
"""Runs of a base branch that tell whether it has slow nights."""
_MOST_DOF = 60


@dataclass(frozen=True)
class Standing:
    """`before` and `after` count rows of the curve; for a pull request, `after` counts on from its end."""

    kind: Kind
    before: Level
    after: Level
    estimate: Estimate
    first_bad: int | None = None
    """Where a regression that is still open began."""
    first_sign: bool = False
    """Whether a few more runs, now, would be worth their cost."""
    again: "Standing | None" = None
    """The newest further rise of a regression that was open already."""


def history_noise(curve: Curve) -> Noise | None:
    """The noise between runs that a curve shows, if it is long enough to."""
    found, rows = curve.detection, len(curve.values)
    return (
        Noise(found.noise, min(rows - len(found.levels), _MOST_DOF), "history") if rows > LEARNING else None
    )


def is_calm(curve: Curve) -> bool:
    """Whether the newest value is so near the best that was ever held that the detector need not be asked."""
    best = min(held_levels(curve).min(), curve.values[: LEARNING // 2].mean())
    return bool(curve.values[-2:].max() < best * (1 + 0.8 * curve.figure.min_change))


def standing(curve: Curve, accepted: Collection[str], assumed: float) -> Standing:
    """Judge the newest of at least two rows. `accepted` holds the ids of runs whose level was accepted."""
    found, levels, rows = curve.detection, curve.detection.levels, len(curve.values)
    noise = history_noise(curve) or _early_noise(curve, assumed)

    def between(kind: Kind, before: Level, after: Level) -> Standing:
        error = standard_error(noise.sd, found.correlation, len(before), len(after))
        difference = math.log(after.value) - math.log(before.value)
        return Standing(kind, before, after, Estimate(difference, critical(LEVEL, noise.dof) * error, noise))

    reference = reference_level(curve, accepted)
    overall = between("regressed", levels[reference], levels[-1])
    first_bad = _open_since(curve, reference, overall.estimate)
    tonight = Level(rows - 1, rows, float(curve.values[-1]))
    if first_bad is not None:
        if _only_a_digit(curve, first_bad):
            return replace(overall, kind="inconclusive", first_sign=True)
        if _looks_fixed(overall, tonight):
            return replace(
                between("inconclusive", replace(levels[-1], end=rows - 1), tonight), first_sign=True
            )
        i = _further_rise(curve, first_bad)
        again = (
            replace(between("regressed", *levels[i - 1 : i + 1]), first_bad=levels[i].begin) if i else None
        )
        unsure = len(levels[-1]) == 1 or (found.first_sign and newest_apart(curve, overall) > 0)
        return replace(overall, first_bad=first_bad, first_sign=unsure, again=again)
    if len(levels) > 1 and len(levels[-1]) < HOLD and found.changes[-1].change < -curve.figure.min_change:
        return between("improved", levels[-2], levels[-1])
    usual = levels[-1] if len(levels[-1]) == 1 else replace(levels[-1], end=rows - 1)
    if rows <= LEARNING:
        usual = Level(0, rows - 1, float(np.median(curve.values[:-1])))
    settled = rows > LEARNING and not found.first_sign and rows - 1 not in curve.seams
    result = between("unchanged" if settled else "inconclusive", usual, tonight)
    # The detector may still doubt a young level that someone has accepted.
    as_accepted = 0 < usual.begin <= accepted_row(curve, accepted) and len(usual) < HOLD
    if curve.runs["id"][-1] in accepted or (
        as_accepted and abs(result.estimate.difference) < result.estimate.radius
    ):
        return replace(result, kind="unchanged")
    rise = result.estimate.difference
    return replace(
        result, first_sign=rise > 0 and (found.first_sign if rows > LEARNING else rise > 2 * noise.sd)
    )


def newest_apart(curve: Curve, found: Standing) -> float:
    """How far the newest row lies from the level that it is counted to, as a share; 0 within the noise."""
    apart = math.log(curve.values[-1] / found.after.value)
    least = max(_STRAY * found.estimate.noise.sd, curve.figure.min_change)
    return math.expm1(apart) if abs(apart) > least else 0.0


def reference_level(curve: Curve, accepted: Collection[str]) -> int:
    """Which level to keep to: the best that has held since the last acceptance. Age changes nothing."""
    levels, anchor = curve.detection.levels, accepted_row(curve, accepted)
    reference = next(i for i, level in enumerate(levels) if anchor < level.end)
    for i in range(reference + 1, len(levels)):
        if levels[i].value < levels[reference].value and len(levels[i]) >= HOLD:
            reference = i
    return reference


def accepted_row(curve: Curve, accepted: Collection[str]) -> int:
    """The row of the newest accepted run; 0 where there is none."""
    return (
        max((row for row, run in enumerate(curve.runs["id"]) if run in accepted), default=0)
        if accepted
        else 0
    )


def proposal(curve: Curve, values: Floats, assumed: float, level: float) -> Standing:
    """Judge a pull request's values against its base's present level, so that it is blamed for no more."""
    base, noise, rows = curve.detection.levels[-1], history_noise(curve), len(curve.values)
    own = Level(rows, rows + len(values), float(np.median(values)))
    if noise:
        error = standard_error(noise.sd, curve.detection.correlation, len(base), len(own))
        found = Estimate(math.log(own.value / base.value), critical(level, noise.dof) * error, noise)
    else:
        found = estimate(np.log(curve.values), np.log(values), Noise(assumed, math.inf, "assumed"), level)
        error = found.radius / critical(level, found.noise.dof)
    kind, size = found.kind(curve.figure.min_change), abs(found.difference)
    if kind == "regressed" and not _beyond_slow_nights(curve, values / base.value):
        kind = "inconclusive"
    elif kind == "inconclusive" and noise and size < max(2 * error, curve.figure.min_change):
        kind = "unchanged"
    first_sign = (
        len(values) == 1 if kind == "regressed" else kind == "inconclusive" and found.difference > 2 * error
    )
    return Standing(kind, base, own, found, rows if kind == "regressed" else None, first_sign)


def _early_noise(curve: Curve, assumed: float) -> Noise:
    """The assumed noise, unless the runs before the newest level or run refute it."""
    earlier = np.log(curve.values[: curve.detection.levels[-1].begin or -1])
    return Noise(max(assumed, rough_noise(earlier) if len(earlier) > 2 else 0), math.inf, "assumed")


def _only_a_digit(curve: Curve, first_bad: int) -> bool:
    """A level near the edge between two printed values tips over without having moved."""
    if curve.source != "step_time" or len(curve.values) - first_bad >= _DIGIT_RUNS:
        return False
    values = curve.values[first_bad - 1 :]
    return bool(values.max() / values[0] - 1 <= last_digit(values))


def _looks_fixed(overall: Standing, tonight: Level) -> bool:
    near, far = (math.exp(deviations * overall.estimate.noise.sd) for deviations in _BACK)
    return len(overall.after) > 1 and tonight.value < min(
        overall.before.value * near, overall.after.value / far
    )


def _open_since(curve: Curve, reference: int, overall: Estimate) -> int | None:
    """The first row of the rise that the series has not come back from, provided that it raised an alarm."""
    found, least = curve.detection, curve.figure.min_change
    kept = found.levels[reference]

    def above(level: Level) -> bool:
        error = standard_error(found.noise, found.correlation, len(kept), len(level))
        return math.log(level.value) - math.log(kept.value) > max(_STILL_OPEN * error, math.log1p(least))

    if reference == len(found.changes) or overall.change < 0.8 * least:
        return None
    first, last = len(found.levels) - 1, found.changes[-1]
    if not (above(found.levels[-1]) or (last.change > 0 and last.first_flagged is not None)):
        return None
    while first > reference + 1 and above(found.levels[first - 1]):
        first -= 1
    begin = found.levels[first].begin
    alarmed = any(row >= found.levels[first - 1].begin for row in found.alarms)
    return begin if alarmed and len(curve.values) - begin >= curve.figure.least_runs else None


def _further_rise(curve: Curve, first_bad: int) -> int | None:
    """The newest level after a regression's first that raised an alarm of its own, and has not been undone."""
    levels, least = curve.detection.levels, curve.figure.min_change
    for i, change in reversed(list(enumerate(curve.detection.changes, 1))):
        alarmed = change.index > first_bad and change.change > least and change.first_flagged is not None
        shown = len(curve.values) - change.index >= curve.figure.least_runs
        lasts = levels[-1].value > levels[i - 1].value * (1 + change.change / 2)
        if alarmed and shown and lasts and not _only_a_digit(curve, change.index):
            return i
    return None


def _beyond_slow_nights(curve: Curve, ratios: Floats) -> bool:
    """Whether one slow night, such as the base has had, could not explain these runs."""
    if len(ratios) < curve.figure.least_runs:
        return False
    if len(ratios) > 1:
        return bool(np.sort(ratios)[(len(ratios) - 1) // 2] > 1 + curve.detection.noise)
    levels = curve.detection.levels
    usual = np.repeat([level.value for level in levels], [len(level) for level in levels])
    slowest = float(np.log(curve.values / usual)[-_RECENT:].max())
    return slowest < _STRAY * curve.detection.noise or math.log(ratios[0]) > 2 * slowest
