"""The findings of a series on its branch: its open incidents, and where its other figures stand tonight."""

from collections.abc import Sequence
from dataclasses import replace

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.describe import suspects_at
from stepwatch.analysis.gate.draft import Draft, Explanation, excused_failure, unjudged
from stepwatch.analysis.gate.standing import RECENT, between, present_level, recent_gain, standing_of, tonight
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.gate.succession import against_predecessor
from stepwatch.analysis.gate.suites import CaseHit, JudgedSuite
from stepwatch.analysis.verdicts.checks import BY_TOTAL_TIME, MEAN_STEP_TIME, only_median_fell
from stepwatch.model.history import History
from stepwatch.model.incident import Hit
from stepwatch.model.policy import LEARNING, SPEED
from stepwatch.model.run import Note
from stepwatch.text import percent, shortened

_NAMED_SUSPECTS, _LONGEST_VALUE = 3, 60


def on_its_branch(
    subject: Subject, suite: JudgedSuite, still_open: Sequence[CaseHit], archive: Archive
) -> Draft:
    """`still_open` is oldest first. A failure is told before all else."""
    draft, ran_well, curves = Draft(), subject.newest.outcome == "ok", suite.curves[subject]
    still_open = sorted(still_open, key=lambda each: each.hit.finding.check != "outcome")
    for first in still_open[:1]:
        suspects = first.incident.culprit.causes if first.incident.culprit else first.hit.suspects
        draft.explanations.append(Explanation(suspects, first.hit.last_good, first.hit.first_bad))
    hits = [each.today for each in still_open]
    accepted = [each.hit for each in suite.hits_of(subject) if each.hit.state == "accepted"]
    if not ran_well and all(hit.finding.check != "outcome" for hit in hits):
        draft.findings.append(excused_failure(subject))
    draft.findings += [hit.finding for hit in hits if hit.finding.before is None]
    for curve in curves:
        of_check = [hit for hit in hits if hit.finding.check == curve.check.name]
        if of_curve := [hit for hit in of_check if hit.finding.figure == curve.check.metric.name]:
            _add_open_regression(draft, curve, of_curve, accepted)
        elif of_check or not ran_well:
            continue
        elif curve.runs["id"][-1] == subject.newest.id:
            _add_standing(draft, curve, suite, archive)
        elif curve.check.is_main:  # the figures of an earlier run would pass for its own
            draft.findings.append(
                unjudged(curve.check.name, "not-told", f"the newest run tells no {curve.check.title}")
            )
    if ran_well and not any(curve.check.is_main for curve in curves):
        draft.findings.append(unjudged(SPEED, "no-timing", "no run of it tells a step time or a rate"))
    return draft


def last_level(subject: Subject, suite: JudgedSuite) -> History:
    """The runs since the last change in a series' speed."""
    speed = [curve for curve in suite.curves[subject] if curve.check.name == SPEED]
    return speed[0].runs.take(slice(speed[0].level_began(), None)) if speed else subject.history


def _add_open_regression(draft: Draft, curve: Curve, hits: Sequence[Hit], accepted: Sequence[Hit]) -> None:
    """Its figures are from the level before the first of its open rises to the level now."""
    now, first = standing_of(curve), hits[0]
    assert first.finding.before
    before = float(curve.scale.costs(first.finding.before.value))
    begin = int(curve.runs["time"].searchsorted(first.began.timestamp() - 1e-3))
    finding = between(curve, "regressed", before, present_level(curve), slice(begin, None))
    on_top = [
        hit for hit in accepted if hit.finding.figure == first.finding.figure and hit.began > first.began
    ]
    notes = [*first.finding.reasons, *map(_rose_again, [*hits[1:], *on_top])]
    if now.apart:
        share = abs(curve.scale.change(now.level, now.apart) or 0)
        direction = (
            "worse than that" if now.apart > 0 else "better than that; another such run would bear it out"
        )
        notes.append(Note("newest-apart", f"the newest run alone is {share:.1%} {direction}"))
    rests_on_one_run = len(curve.runs) - curve.level_began() == 1 or now.apart
    draft.first_sign |= bool(rests_on_one_run and not curve.reruns[-1])
    draft.findings.append(replace(finding, before=first.finding.before, reasons=(*notes, *_how_timed(curve))))


def _rose_again(hit: Hit) -> Note:
    named = []
    for suspect in hit.suspects[:_NAMED_SUSPECTS]:
        before, after = (shortened(str(value), _LONGEST_VALUE) for value in (suspect.before, suspect.after))
        named.append(f"{suspect.key}: {before} → {after}")
    size = "" if hit.finding.change is None else f", by {percent(hit.finding.change).lstrip('+')}"
    then = f"; what changed then: {', '.join(named)}" if named else ""
    said = ", which was accepted" if hit.state == "accepted" else ""
    return Note("rose-again", f"it got worse again on {hit.began:%Y-%m-%d}{size}{said}{then}")


def _add_standing(draft: Draft, curve: Curve, suite: JudgedSuite, archive: Archive) -> None:
    """Of a curve that has no open regression. Stalls, memory and compilation are told only at a first sign."""
    subject, nights, runs = curve.subject, len(set(curve.levels.nights)), len(curve.runs)
    if subject.predecessor and curve.check.name == SPEED and nights <= RECENT:
        across, suspects = against_predecessor(
            subject.history, last_level(subject.predecessor, suite), subject, archive
        )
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
    if not curve.check.is_main and (runs < LEARNING or curve.is_flat):
        return
    finding, first_sign = tonight(curve)
    if curve.check.is_main or (first_sign and _got_worse(curve)):
        draft.first_sign |= first_sign
        draft.findings.append(replace(finding, reasons=(*finding.reasons, *_how_timed(curve))))
        if (gain := recent_gain(curve)) or first_sign:
            begin, ids = gain.begin if gain else standing_of(curve).rows.start, curve.runs["id"]
            draft.explanations.append(
                Explanation(suspects_at(curve, begin, archive), ids[begin - 1], ids[begin])
            )


def _got_worse(curve: Curve) -> bool:
    earlier, newest = curve.runs.take(slice(-GOOD_RUNS, -1)), curve.runs.take(slice(-1, None))
    return not only_median_fell(curve.check, earlier, newest)


def _how_timed(curve: Curve) -> list[Note]:
    return [BY_TOTAL_TIME] if curve.check.name == SPEED and curve.check.metric.name == MEAN_STEP_TIME else []
