"""The findings of a series on its branch: its open incidents, and where its other figures stand tonight."""

from collections.abc import Sequence
from dataclasses import replace

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.gate.causes import causes_of
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.draft import Draft, Explanation, excused_failure, unjudged
from stepwatch.analysis.gate.standing import LEARNING, level_began, newest_apart, standing_of, tonight
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.gate.succession import against_predecessor
from stepwatch.analysis.verdicts.checks import BY_TOTAL_TIME, MEAN_STEP_TIME, only_median_fell
from stepwatch.model.incident import Hit
from stepwatch.model.policy import SPEED
from stepwatch.model.run import Note
from stepwatch.model.verdict import Finding
from stepwatch.text import shortened

_NAMED_SUSPECTS, _LONGEST_VALUE = 3, 60


def on_its_branch(subject: Subject, curves: Sequence[Curve], hits: Sequence[Hit], archive: Archive) -> Draft:
    """`hits` are its open ones, oldest first. A failure is told before all else."""
    draft, ran_well = Draft(), subject.newest.outcome == "ok"
    by_check: dict[str, list[Hit]] = {}
    for hit in hits:
        by_check.setdefault(hit.finding.check, []).append(hit)
    failures = by_check.pop("outcome", [])
    if hits:
        first = (failures or hits)[0]
        draft.explanations.append(Explanation(first.suspects, first.last_good, first.first_bad))
    if failures:
        draft.findings.append(failures[-1].finding)
    elif not ran_well:
        draft.findings.append(excused_failure(subject))
    for curve in curves:
        of_check = by_check.get(curve.check.name, [])
        if of_curve := [hit for hit in of_check if curve.is_of(hit.finding)]:
            _add_open_regression(draft, curve, of_curve)
        # After a failed run, the figures of an earlier one would pass for its own.
        elif ran_well and curve.followed and not of_check:
            _add_standing(draft, curve, archive)
    with_curves = {curve.check.name for curve in curves}
    draft.findings += [found[-1].finding for check, found in by_check.items() if check not in with_curves]
    if ran_well and not any(curve.check.is_main for curve in curves):
        draft.findings.append(unjudged(SPEED, "no-timing", "no run of it tells a step time or a rate"))
    return draft


def _add_open_regression(draft: Draft, curve: Curve, hits: Sequence[Hit]) -> None:
    finding = hits[0].finding if len(hits) == 1 else _added_up(curve, hits)
    notes = [*finding.reasons]
    if apart := newest_apart(curve):
        share = abs(curve.scale.change(standing_of(curve).level, apart) or 0)
        direction = "worse" if apart > 0 else "better"
        notes.append(Note("newest-apart", f"the newest run alone is {share:.1%} {direction} than that"))
    assert finding.after
    rests_on_one_run = finding.after.runs == 1 or apart > 0
    draft.first_sign |= rests_on_one_run and not curve.reruns[-1]
    draft.findings.append(replace(finding, reasons=(*notes, *_how_timed(curve))))


def _added_up(curve: Curve, hits: Sequence[Hit]) -> Finding:
    """Regressions on top of each other, from the level before the first to the level after the last."""
    first, last = hits[0].finding, hits[-1].finding
    assert first.before and last.after
    start, end = (float(curve.scale.costs(side.value)) for side in (first.before, last.after))
    change = curve.scale.change(start, end - start)
    earlier = (change or 0) - (last.change or 0)
    interval = last.interval and (last.interval[0] + earlier, last.interval[1] + earlier)
    moved = curve.check.moved(first.before.value, last.after.value)
    total = Note(curve.check.name, f"{moved} since {hits[0].began:%Y-%m-%d}")
    reasons = (total, *first.reasons[1:], *map(_rose_again, hits[1:]))
    return replace(first, change=change, interval=interval, after=last.after, reasons=reasons)


def _rose_again(hit: Hit) -> Note:
    named = []
    for suspect in hit.suspects[:_NAMED_SUSPECTS]:
        before, after = (shortened(str(value), _LONGEST_VALUE) for value in (suspect.before, suspect.after))
        named.append(f"{suspect.key}: {before} → {after}")
    size = "" if hit.finding.change is None else f", by {hit.finding.change:.1%}"
    then = f"; what changed then: {', '.join(named)}" if named else ""
    return Note("rose-again", f"it got worse again on {hit.began:%Y-%m-%d}{size}{then}")


def _add_standing(draft: Draft, curve: Curve, archive: Archive) -> None:
    """Of a curve that has no open regression. Stalls, memory and compilation are told only at a first sign."""
    subject, nights, runs = curve.subject, standing_of(curve).nights, len(curve.runs)
    if subject.predecessor and curve.check.name == SPEED and nights <= HOLD:
        across, suspects = against_predecessor(subject.history, subject.predecessor.history, subject, archive)
        if nights == 1 and runs < LEARNING:
            draft.explanations.append(Explanation(suspects))
            draft.findings.append(across)
            return
        draft.notes += across.reasons
    if runs == 1:
        if curve.check.is_main:
            why = "its first good run: there is nothing to judge it against yet"
            draft.findings.append(unjudged(curve.check.name, "short-history", why))
        return
    finding, first_sign = tonight(curve)
    if curve.check.is_main or (first_sign and runs >= LEARNING and _got_worse(curve)):
        draft.first_sign |= first_sign
        draft.findings.append(replace(finding, reasons=(*finding.reasons, *_how_timed(curve))))
        _add_what_changed(draft, curve, finding.kind == "improved", first_sign, archive)


def _add_what_changed(draft: Draft, curve: Curve, improved: bool, first_sign: bool, archive: Archive) -> None:
    """At a gain, at tonight's return from one, or at a first sign."""
    assert curve.followed
    ids, shifts = curve.runs["id"], curve.followed.shifts
    returned_tonight = bool(shifts) and shifts[-1].is_return and shifts[-1].noticed == len(ids) - 1
    if improved or returned_tonight:
        shift = shifts[-1]
        suspects, notes = causes_of(curve, shift, archive)
        draft.notes += notes
        if improved or notes:
            draft.explanations.append(Explanation(suspects, ids[shift.begin - 1], ids[shift.begin]))
    elif first_sign:
        standing = standing_of(curve)
        suspect_runs = max(standing.newest_runs, 1) if standing.nights > 1 else 1
        first = len(ids) - suspect_runs
        draft.explain_between(curve.runs.take(slice(max(first - GOOD_RUNS, 0), first)), ids[first], archive)


def _got_worse(curve: Curve) -> bool:
    earlier, newest = curve.runs.take(slice(level_began(curve), -1)), curve.runs.take(slice(-1, None))
    return not only_median_fell(curve.check, earlier, newest)


def _how_timed(curve: Curve) -> list[Note]:
    return [BY_TOTAL_TIME] if curve.check.name == SPEED and curve.check.metric.name == MEAN_STEP_TIME else []
