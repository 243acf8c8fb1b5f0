"""A pull request is judged against the present level of its base branch, so it answers for its own change only."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stepwatch.analysis.changes.plain import OF_A_HOST
from stepwatch.analysis.gate import loss_curves
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.decided import Decided
from stepwatch.analysis.gate.draft import Draft, Explanation, excused_failure, unjudged
from stepwatch.analysis.gate.findings import last_level
from stepwatch.analysis.gate.outcomes import ending, good_before
from stepwatch.analysis.gate.standing import noise_of, present_level
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.gate.succession import against_predecessor
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.stats.estimates import Estimate, Noise, estimate
from stepwatch.analysis.stats.student import critical
from stepwatch.analysis.verdicts.checks import only_median_fell
from stepwatch.analysis.verdicts.comparison import noise_note
from stepwatch.model.history import History, measurers
from stepwatch.model.policy import LEARNING, SPEED
from stepwatch.model.run import NOT_ITS_FAULT, Note
from stepwatch.model.steps import Floats
from stepwatch.model.times import day
from stepwatch.model.verdict import Finding, Routine, Side
from stepwatch.text import count

LEVEL = 0.01
"""The chance that a pull request which changes nothing fails on speed, over all of its cases."""
_SLOW_NIGHT = 4.0
"""Standard deviations above its level that make a run a slow night."""
_RECENT = 90
"""Runs of a base branch that tell whether it has slow nights."""


def as_proposed(
    subject: Subject, suite: JudgedSuite, decided: Decided, archive: Archive, level: float
) -> Draft:
    """The findings of one series of a pull request. `level` is its share of `LEVEL`."""
    if subject.newest.outcome != "ok":
        return _of_failure(subject, decided, archive)
    draft, good, has_base = Draft(), subject.line.judged.good(), False
    for curve in suite.curves[subject]:
        if found := _against_base(curve, good, suite.offsets, level):
            finding, first_sign = found
            draft.findings.append(finding)
            draft.first_sign |= first_sign and not decided.at_newest_run(subject, finding.check)
            has_base |= curve.check.is_main
    if "loss" not in subject.policy.ignore and (
        loss := loss_curves.of_proposal(subject.history, good, archive)
    ):
        draft.findings.append(loss)
    if not has_base:
        _add_without_base(draft, subject, suite, archive)
    elif any(finding.kind != "unchanged" for finding in draft.findings):
        draft.explain_between(good_before(subject, np.inf), good["id"][0], archive)
    draft.findings = [
        replace(finding, kind="unchanged") if decided.at_newest_run(subject, finding.check) else finding
        for finding in draft.findings
    ]
    return draft


def as_a_push(draft: Draft, subject: Subject, suite: JudgedSuite, decided: Decided, level: float) -> None:
    """A new branch may never get another run, so a first sign there is held to what a pull request is."""
    runs = subject.history
    if (runs["branch"] == runs["branch"][-1]).sum() >= LEARNING or not draft.first_sign:
        return
    curves = {curve.check.metric.name: curve for curve in suite.curves[subject]}
    for place, finding in enumerate(draft.findings):
        if finding.kind == "inconclusive" and finding.before and finding.figure in curves:
            found = _against_base(curves[finding.figure], runs.take(slice(-1, None)), suite.offsets, level)
            if found and found[0].kind == "regressed":
                is_accepted = decided.at_newest_run(subject, finding.check)
                draft.findings[place] = replace(found[0], kind="unchanged") if is_accepted else found[0]


def _of_failure(subject: Subject, decided: Decided, archive: Archive) -> Draft:
    newest, base, good = subject.newest, subject.history, good_before(subject, np.inf)
    if len(base) and base["outcome"][-1] not in ("ok", *NOT_ITS_FAULT):
        return Draft([excused_failure(subject, "the base branch fails too")])
    if newest.outcome in NOT_ITS_FAULT or not len(good) or decided.at_newest_run(subject, "outcome"):
        return Draft([excused_failure(subject)])
    message = f"the newest run {ending(newest)}; the last good run was on {day(good['time'][-1])}"
    draft = Draft([Finding(check="outcome", kind="regressed", reasons=(Note("outcome", message),))])
    draft.explain_between(good, newest.id, archive)
    return draft


def _add_without_base(draft: Draft, subject: Subject, suite: JudgedSuite, archive: Archive) -> None:
    """A pull request that changes the workload is told against the one that its base runs."""
    if subject.predecessor and not len(subject.history):
        own, earlier = subject.line.judged, last_level(subject.predecessor, suite)
        across, suspects = against_predecessor(own, earlier, subject, archive)
        draft.findings.append(across)
        draft.explanations.append(Explanation(suspects))
    else:
        why = "the base branch has no good run of it that was measured in the same way"
        draft.findings.append(unjudged(SPEED, "no-baseline", why))


def _against_base(
    curve: Curve, proposed: History, offsets: Mapping[str, float], level: float
) -> tuple[Finding, bool] | None:
    """The finding of one check, and whether another run is worth its cost. None where the sides do not compare."""
    check, scale = curve.check, curve.scale
    values = check.values(proposed)
    known = scale.takes(values)
    if not known.any() or measurers(proposed["rule"][-1:]) != measurers(curve.runs["rule"][-1:]):
        return None
    on_hosts, doubt = _host_offsets(proposed["hosts"][known], offsets if check.is_main else {})
    costs, base = scale.costs(values[known]) - on_hosts, present_level(curve)
    found, error = _estimate(curve, costs, doubt, level)
    min_change, size = math.expm1(curve.trace.least), abs(found.difference)
    kind = found.kind(min_change)
    if kind == "regressed" and not _beyond_slow_nights(curve, costs - base):
        kind = "inconclusive"
    elif kind == "inconclusive" and found.noise.source == "history" and size < max(2 * error, min_change):
        kind = "unchanged"
    spread = found.noise.sd if found.noise.source == "history" and scale.unit is None else None
    before = Side(scale.value(base), len(curve.runs) - curve.level_began(), spread)
    after = Side(scale.value(base + found.difference), len(costs))
    rests_on_one_run = kind == "regressed" and len(costs) == 1
    looks_worse = kind == "inconclusive" and found.difference > 2 * error
    sign = rests_on_one_run or looks_worse
    if not check.is_main:
        worse = (kind == "regressed" or sign) and check.matters(before.value, after.value, len(costs))
        if not worse or only_median_fell(check, curve.runs.take(slice(-GOOD_RUNS, None)), proposed):
            return None
    finding = check.finding(kind, found, scale, before, after)
    return replace(finding, reasons=tuple(_reasons(curve, finding, found.noise, sign))), sign


def _host_offsets(lists: np.ndarray, offsets: Mapping[str, float]) -> tuple[Floats, float]:
    """Each run's, and the doubt that a host adds which a suite that keeps to a few has never run on."""
    is_unseen = any(offsets.values()) and all(hosts and hosts not in offsets for hosts in lists)
    return np.array([offsets.get(hosts, 0.0) for hosts in lists]), OF_A_HOST / 2 if is_unseen else 0.0


def _estimate(curve: Curve, costs: Floats, doubt: float, level: float) -> tuple[Estimate, float]:
    """With its standard error. Repeats of a pull request share a night, so they count as one."""
    noise = noise_of(curve)
    if noise.source != "history":
        found = estimate(curve.trace.costs, costs, Noise(curve.check.noise, math.inf, "assumed"), level)
        return found, found.radius / critical(level, found.noise.dof)
    nights = len(set(curve.levels.nights[curve.level_began() :]))
    error = math.hypot(noise.sd * math.sqrt(1 + 1 / nights), doubt)
    difference = float(np.median(costs)) - present_level(curve)
    return Estimate(difference, critical(level, max(round(noise.dof), LEARNING - 1)) * error, noise), error


def _beyond_slow_nights(curve: Curve, excess: Floats) -> bool:
    """Whether one slow run, such as the base has had, could not explain these."""
    sd = noise_of(curve).sd
    if len(excess) > 1:
        return bool(np.sort(excess)[(len(excess) - 1) // 2] > sd)
    recent = curve.trace.costs[-_RECENT:]
    spikes = np.minimum(recent[1:-1] - recent[:-2], recent[1:-1] - recent[2:])
    slowest = float(spikes.max(initial=0))
    return slowest < _SLOW_NIGHT * sd or bool(excess[0] > 2 * slowest)


def _reasons(curve: Curve, finding: Finding, noise: Noise, sign: bool) -> list[Note]:
    assert finding.before and finding.after
    moved = f"{curve.check.moved(finding.before.value, finding.after.value)} than on the base branch"
    if finding.kind in ("regressed", "improved"):
        note = Note(curve.check.name, moved)
    elif noise.source != "history":
        needs = f"the baseline needs {count(max(LEARNING - len(curve.runs), 1), 'more run')}"
        note = Note("short-history", f"{moved}, but {needs}" if sign else needs)
    elif finding.kind == "inconclusive":
        note = Note("first-sign", f"{moved}: a first sign, which another run would settle")
    else:
        note = Routine("within-noise", f"{curve.check.title} is within the series' noise of {noise.sd:.2%}")
    return [note] if noise.source == "history" else [note, noise_note(noise)]
