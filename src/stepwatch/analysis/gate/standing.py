"""Where a curve stands tonight, in figures and words."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.changes.shifts import Shift, Standing
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.subjects import day
from stepwatch.analysis.stats.estimates import LEVEL, Estimate, Noise
from stepwatch.analysis.stats.student import critical
from stepwatch.analysis.verdicts.comparison import noise_note
from stepwatch.model.run import Note
from stepwatch.model.verdict import Finding, Kind, Side
from stepwatch.text import count

LEARNING = 7
"""Runs that a series needs before it can be called unchanged."""
_ODD = 3.0
"""Standard deviations that make the newest night a first sign."""


def standing_of(curve: Curve) -> Standing:
    assert curve.followed
    return curve.followed.standing


def noise_of(curve: Curve) -> Noise:
    """Between nights; or between runs, while a series has had only one night."""
    now = standing_of(curve)
    if len(curve.runs) < LEARNING:
        return Noise(max(curve.check.noise, now.sd), math.inf, "assumed")
    return Noise(now.sd, now.dof, "history") if now.nights > 1 else Noise(now.run_sd, now.run_dof, "history")


def present_level(curve: Curve) -> float:
    """With the newest night in it, unless that lies apart."""
    now = standing_of(curve)
    if math.isnan(now.level):
        return now.newest
    return now.level if newest_apart(curve) else (now.level * now.weight + now.newest) / (now.weight + 1)


def newest_apart(curve: Curve) -> float:
    """How far the newest night lies from its level, as a cost; 0 within the noise."""
    now = standing_of(curve)
    apart = now.newest - now.level
    sd = math.hypot(now.sd * math.sqrt(1 + 1 / max(now.weight, 0.5)), now.extra_sd)
    return apart if abs(apart) > max(_ODD * (1 + 2 / now.dof) * sd, curve.trace.least) else 0.0


def level_began(curve: Curve, before: int | None = None) -> int:
    """The first run of the present level, or of the one that held before some run."""
    shifts = curve.followed.shifts if curve.followed else []
    return max((shift.begin for shift in shifts if before is None or shift.begin < before), default=0)


def between(curve: Curve, kind: Kind, shift: Shift, before: float, after: float, runs: int) -> Finding:
    """A finding on the levels before a shift and over so many runs since."""
    now, noise = standing_of(curve), noise_of(curve)
    nights = max(runs * now.nights / len(curve.runs), 1)
    lingering = (1 + now.correlation) / (1 - now.correlation)
    error = noise.sd * math.sqrt(sum(min(lingering / max(n, 1), 1) for n in (shift.before_weight, nights)))
    earlier = shift.begin - level_began(curve, shift.begin)
    reruns = int(curve.reruns[shift.begin : shift.begin + runs].sum())
    return _finding(curve, kind, (before, earlier), (after, runs + reruns), error)


def tonight(curve: Curve) -> tuple[Finding, bool]:
    """The finding of a curve that has no open regression, and whether running its case again is worth the cost."""
    assert curve.followed
    now, runs, shifts = standing_of(curve), len(curve.runs), curve.followed.shifts
    if shifts and _is_recent_gain(curve, shifts[-1]):
        return _improved(curve, shifts[-1]), False
    noise, began = noise_of(curve), level_began(curve)
    if math.isnan(now.level):  # all of its runs are of one night
        before, after = (now.earlier_tonight, runs - 1), (float(curve.trace.costs[-1]), 1)
        weight = float(runs - 1)
    else:
        before, after = (now.level, max(runs - now.newest_runs - began, 1)), (now.newest, now.newest_runs)
        weight = now.weight
    error = math.hypot(noise.sd * math.sqrt(1 + 1 / max(weight, 0.5)), now.extra_sd)
    rise = after[0] - before[0]
    sign = rise > curve.trace.least and (
        now.first_sign or newest_apart(curve) > 0 or (runs < LEARNING and rise > 2 * error)
    )
    is_odd = sign or newest_apart(curve) < 0
    settled = runs >= LEARNING and not is_odd and runs - 1 not in curve.seams
    finding = _finding(curve, "unchanged" if settled else "inconclusive", before, after, error)
    notes = [*_explained(curve, finding, is_odd)]
    if noise.source == "assumed":
        notes.append(noise_note(noise))
    return replace(finding, reasons=tuple(notes)), bool(sign and curve.reruns[-1] < 2)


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


def _is_recent_gain(curve: Curve, shift: Shift) -> bool:
    """The end of one bad night is no gain."""
    now, runs = standing_of(curve), len(curve.runs)
    nights = (runs - shift.begin) * now.nights / runs
    lasted = shift.begin - level_began(curve, shift.begin) > 1
    return (
        shift.before - shift.after > curve.trace.least
        and nights < HOLD
        and lasted
        and newest_apart(curve) <= 0
    )


def _improved(curve: Curve, shift: Shift) -> Finding:
    assert curve.followed
    times, runs = curve.runs["time"], len(curve.runs) - shift.begin
    finding = between(curve, "improved", shift, shift.before, present_level(curve), runs)
    assert finding.before and finding.after
    moved = curve.check.moved(finding.before.value, finding.after.value)
    message = f"{moved} since {day(times[shift.begin])} ({count(runs, 'run')})"
    for episode in curve.followed.episodes:
        if episode.fall is shift and abs(shift.after - episode.reference) < max(
            2 * shift.error, curve.trace.least
        ):
            message += f", back where it was before {day(times[episode.rise.begin])}"
    return replace(finding, reasons=(Note(curve.check.name, message),))


def _explained(curve: Curve, finding: Finding, is_odd: bool) -> Iterator[Note]:
    assert finding.before and finding.after
    now, runs = standing_of(curve), len(curve.runs)
    moved = f"{curve.check.moved(finding.before.value, finding.after.value)} in the newest run"
    if runs - 1 in curve.seams:
        yield Note(
            "rule-seam",
            f"the first run measured by the rule {curve.runs['rule'][-1]}; the next is judged against it",
        )
    elif runs < LEARNING:
        needs = f"the baseline needs {count(LEARNING - runs, 'more run')}"
        yield Note("short-history", f"{moved}, but {needs}" if is_odd else needs)
    elif is_odd and now.suspect_host:
        yield Note(
            "slow-host", f"{moved}, which points at the host {now.suspect_host} and not at the software"
        )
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
        yield Note("within-noise", f"{curve.check.title} is within the series' noise{noise}")
