"""From the lines of some series to their verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.stats.detection import Level
from stepwatch.analysis.verdicts import findings
from stepwatch.analysis.verdicts.comparison import describe, noise_note
from stepwatch.analysis.verdicts.figures import SIDE_FIGURES, Curve, curve_of, judged, speed_figure
from stepwatch.analysis.verdicts.findings import Finding, good_runs
from stepwatch.analysis.verdicts.gating import Standing, is_calm, proposal, standing
from stepwatch.analysis.verdicts.lines import Lineage
from stepwatch.analysis.verdicts.suspects import find_suspects, lagging_rank
from stepwatch.flows.judge.check_losses import loss_findings
from stepwatch.model.history import History
from stepwatch.model.policy import Policy
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.series import Identity, differences
from stepwatch.model.verdict import WORST_FIRST, Acceptance, Side, Verdict, worst
from stepwatch.reports.terminal.verdicts import suspect_line
from stepwatch.store.store import Store

_PROPOSAL_LEVEL = 0.01
"""The chance that a pull request which changes nothing fails on speed, over all of its cases."""
_REPEATS = 30
"""How many of a pull request's newest runs may be repeats of one commit."""
_SAME_NIGHT, _WORTH_TELLING = 12 * 3600, 7 * 86400
"""For how long a failure that has passed is a reason of the verdict, and for how long it may be posted."""
_NAMED_SUSPECTS = 3
AGAIN = "{} again"
"""The topic of a further rise in a check that had failed already."""


@dataclass(frozen=True)
class Subject:
    """A series that is to be judged."""

    line: Lineage
    newest: RunInfo
    policy: Policy
    silence: Finding | None = None
    predecessor: Identity | None = None
    """The series that its case had before, with another workload or hardware."""


@dataclass(frozen=True)
class Judged:
    """A verdict with all that it rests on."""

    verdict: Verdict
    line: Lineage
    curves: Sequence[Curve]
    """Speed first, then the other figures. Each has its runs, levels, noise, changes and alarms."""
    acceptances: Sequence[Acceptance]
    further: Mapping[str, Verdict]
    """What the first failed check hides, as regressions of their own: the other checks, and any `AGAIN`."""
    passed: Verdict | None
    """A recent failure after which the case has run well."""


@dataclass(frozen=True)
class Conclusion:
    """What is kept of every series."""

    verdict: Verdict
    identity: Identity
    first_sign: bool
    onset: tuple[float, float] | None
    """The times of the last good and the first bad run of a regression."""
    accept_at: Mapping[str, str]
    """By check that can be accepted: the run that accepting it would make the reference."""


class Judge:
    """Judges series a batch at a time, so that their curves go through the detector together."""

    def __init__(self, store: Store, cases: int) -> None:
        self.store, self.level = store, _PROPOSAL_LEVEL / max(cases, 1)
        self.acceptances: dict[str, list[Acceptance]] = {}
        self.accepted: dict[str, set[str]] = {}
        for acceptance in store.acceptances():
            self.acceptances.setdefault(acceptance.run, []).append(acceptance)
            self.accepted.setdefault(acceptance.metric, set()).add(acceptance.run)

    def judge(self, subjects: Sequence[Subject], with_history: bool) -> Iterator[tuple[Conclusion, Judged]]:
        subjects = [replace(subject, line=self._same_commit(subject)) for subject in subjects]
        plain = [list(_curves(subject, with_history)) for subject in subjects]
        done = iter(judged([curve for curves in plain for curve in curves]))
        watched = [subject.line for subject in subjects if "loss" not in subject.policy.ignore]
        losses = iter(loss_findings(self.store, watched, self.accepted.get("loss", ())))
        for subject, curves in zip(subjects, plain, strict=True):
            loss = None if "loss" in subject.policy.ignore else next(losses)
            passed = self._passed_failure(subject, _WORTH_TELLING if with_history else _SAME_NIGHT)
            yield self._judge(subject, [next(done) for _ in curves], loss, passed)

    def _same_commit(self, subject: Subject) -> Lineage:
        """Of a pull request, only the runs of its newest commit count."""
        line, context = subject.line, subject.newest.context
        if line.proposed is None:
            return line
        recent = line.proposed.take(slice(-_REPEATS, None))
        same = [run.context.commit == context.commit for run in self.store.infos(recent["id"])]
        newest = np.flatnonzero(recent["trial"] == "")[-1:]
        rows = np.flatnonzero(same) if context.commit else np.arange(max(newest, default=0), len(recent))
        return replace(line, proposed=recent.take(rows))

    def _passed_failure(self, subject: Subject, seconds: float) -> Finding | None:
        failed = subject.newest.outcome == "ok" and findings.last_failure(subject.line.judged, seconds)
        for run in self.store.infos([failed] if failed else []):
            return findings.of_passed_failure(subject.line, run, self.accepted.get("outcome", ()))
        return None

    def _judge(
        self, subject: Subject, curves: list[Curve], loss: Finding | None, passed: Finding | None
    ) -> tuple[Conclusion, Judged]:
        line = subject.line
        proposed = None if line.proposed is None else good_runs(line.proposed)
        standings = [self._standing(curve, proposed, subject.policy) for curve in curves]
        if subject.newest.outcome != "ok":  # figures of an earlier run would be read as this one's
            standings = [each if each and each.kind == "regressed" else None for each in standings]
        candidates = (
            findings.of_outcome(line, subject.newest, self.accepted.get("outcome", ())),
            loss,
            *(s and findings.of_figure(c, s, proposed) for c, s in zip(curves, standings, strict=True)),
            None if standings[0] or subject.newest.outcome != "ok" else _no_baseline(subject, curves[0]),
            *findings.of_limits(subject.newest, subject.policy.limits),
            subject.silence,
        )
        found = _one_a_check([finding for finding in candidates if finding])
        marked = filter(self.acceptances.__contains__, line.judged["id"])
        acceptances = [acceptance for run in marked for acceptance in self.acceptances[run]]
        verdict = Verdict(
            name=line.judged.title,
            verdict=worst(finding.kind for finding in found),
            reasons=(*dict.fromkeys(note for f in found for note in f.notes), *findings.formula_notes(line)),
            failed=tuple(dict.fromkeys(f.check for f in found if f.kind == "regressed")),
            series=line.judged.key,
            run=subject.newest.id,
        )
        verdict = _with_acceptance(verdict, acceptances, line.judged)
        cause = next((f for f in found if f.good and f.bad and f.kind == verdict.verdict), None)
        verdict = self._with_cause(verdict, cause)
        if speed := standings[0]:
            verdict = _with_speed(
                verdict, curves[0], speed, cause if cause and cause.check == "speed" else None
            )
        further = self._further(verdict, found)
        remarks = [_with_suspects(further[AGAIN.format(f.check)]) for f in found if f.again]
        if passed and findings.last_failure(line.judged, _SAME_NIGHT):
            remarks += passed.notes
        verdict = replace(verdict, reasons=(*verdict.reasons, *remarks))
        onset = None
        if verdict.failed and cause and cause.good and cause.bad:
            onset = float(cause.good["time"][-1]), float(cause.bad["time"][0])
        checks = (
            *verdict.failed,
            *(["silence"] if subject.silence and "limits" not in verdict.failed else []),
        )
        accept_at = {check: _anchor(check, line) for check in checks if check != "limits"}
        conclusion = Conclusion(
            verdict, line.judged.identity, any(f.first_sign for f in found), onset, accept_at
        )
        lately = self._alone(verdict, passed) if passed else None
        return conclusion, Judged(verdict, line, curves, acceptances, further, lately)

    def _further(self, verdict: Verdict, found: Sequence[Finding]) -> dict[str, Verdict]:
        others = [f for f in found if f.kind == "regressed" and f.check != verdict.failed[0]]
        rises = {AGAIN.format(f.check): self._alone(verdict, f.again, *f.notes) for f in found if f.again}
        return {f.check: self._alone(verdict, f) for f in others} | rises

    def _alone(self, verdict: Verdict, finding: Finding, *more: Note) -> Verdict:
        """The regression that one finding would be by itself."""
        own = replace(verdict, verdict="regressed", failed=(finding.check,), reasons=finding.notes + more)
        return self._with_cause(replace(own, suspects=(), last_good=None, first_bad=None), finding)

    def _standing(self, curve: Curve, proposed: History | None, policy: Policy) -> Standing | None:
        accepted = self.accepted.get(curve.figure.check, ())
        if proposed is None:
            idle = len(curve.values) < 2 or (curve.figure.check != "speed" and is_calm(curve))
            return None if idle else standing(curve, accepted, policy.noise)
        own = curve_of(curve.figure, proposed)
        if not (len(curve.values) and len(own.values)) or own.source != curve.source:
            return None
        found = proposal(curve, own.values, policy.noise, self.level)
        if any(run in accepted for run in proposed["id"]):
            return replace(found, kind="unchanged", first_bad=None, first_sign=False)
        if own.runs["rule"][-1] != curve.runs["rule"][-1]:
            return None
        return found

    def _with_cause(self, verdict: Verdict, cause: Finding | None) -> Verdict:
        if not (cause and cause.good and cause.bad):
            return verdict
        good, bad = self.store.infos(cause.good["id"]), self.store.infos(cause.bad["id"][:1])
        verdict = replace(verdict, last_good=cause.good["id"][-1], first_bad=cause.bad["id"][0])
        if not (good and bad):  # pruned meanwhile
            return verdict
        reasons = (*verdict.reasons, *lagging_rank(good, bad))
        return replace(verdict, suspects=find_suspects(good, bad), reasons=reasons)


def _curves(subject: Subject, with_history: bool) -> Iterator[Curve]:
    good = good_runs(subject.line.history)
    yield curve_of(speed_figure(subject.policy.min_change), good)
    for figure in SIDE_FIGURES:
        if figure.check not in subject.policy.ignore:
            least = (
                max(figure.min_change, subject.policy.min_change) if figure.over_median else figure.min_change
            )
            curve = curve_of(replace(figure, min_change=least), good)
            if len(curve.values) and (with_history or subject.line.proposed or not is_calm(curve)):
                yield curve


def _one_a_check(found: list[Finding]) -> list[Finding]:
    """Worst first. The three figures for stalls tell one story, so one of them is enough."""
    found = sorted(found, key=lambda finding: WORST_FIRST.index(finding.kind))
    stalls = [finding for finding in found if finding.check == "stalls"]
    return [finding for finding in found if finding.check != "stalls" or finding is stalls[0]]


def _with_suspects(rise: Verdict) -> Note:
    """The verdict's own suspects are those of its first rise, so a later one names its own in words."""
    note, named = rise.reasons[0], [suspect_line(suspect) for suspect in rise.suspects[:_NAMED_SUSPECTS]]
    named += ["…"] * (len(rise.suspects) > _NAMED_SUSPECTS)
    return replace(note, message=f"{note.message}; what changed then: {', '.join(named)}") if named else note


def _no_baseline(subject: Subject, speed: Curve) -> Finding:
    line = subject.line
    if subject.predecessor and (different := differences(subject.predecessor, line.judged.identity)):
        note = Note("different", f"a new series begins: {describe(different)}")
        return Finding("speed", "incomparable", (note,))
    if not len(curve_of(speed.figure, good_runs(line.judged)).values):
        note = Note("no-timing", "no run of it tells a step time or a rate")
    elif line.proposed is not None:
        note = Note("no-baseline", "the base branch has no good run of it that was measured in the same way")
    else:
        note = Note("short-history", "its first good run: there is nothing to judge it against yet")
    return Finding("speed", "inconclusive", (note,))


def _with_speed(verdict: Verdict, curve: Curve, found: Standing, cause: Finding | None) -> Verdict:
    def side(level: Level, spread: float | None) -> Side:
        return Side(level.value if curve.source == "step_time" else 1 / level.value, len(level), spread)

    noise, notes = found.estimate.noise, verdict.reasons
    if cause and cause.bad and found.estimate.difference > 0:
        others = any(suspect.key != "hosts" for suspect in verdict.suspects)
        notes += findings.slow_host(curve, found, cause.bad, others)
    return replace(
        verdict,
        change=found.estimate.change,
        interval=found.estimate.interval,
        reasons=notes if noise.source == "history" else (*notes, noise_note(noise)),
        figure="step_time" if curve.source == "step_time" else curve.source,
        before=side(found.before, noise.sd if noise.source == "history" else None),
        after=side(found.after, None),
    )


def _with_acceptance(verdict: Verdict, acceptances: Sequence[Acceptance], history: History) -> Verdict:
    """Name the reason for as long as the accepted run is the newest."""
    newest = set(history["id"][history["trial"] == ""][-1:]) if acceptances else ()
    reasons = dict.fromkeys(a.reason for a in acceptances if a.run in newest)
    return replace(
        verdict, reasons=(*verdict.reasons, *(Note("accepted", f"accepted: {r}") for r in reasons))
    )


def _anchor(check: str, line: Lineage) -> str:
    """The newest run that shows a failure and will stay in its line."""
    runs = line.judged if check in ("outcome", "silence") else good_runs(line.judged)
    lasting = runs["id"][runs["trial"] == ""]
    return str(lasting[-1] if len(lasting) else runs["id"][-1])
