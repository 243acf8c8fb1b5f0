"""The verdict on one series, put together from its findings and what people have decided."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from stepwatch.analysis.gate.decided import Decided, mute_of
from stepwatch.analysis.gate.draft import Draft, Explanation, unjudged
from stepwatch.analysis.gate.findings import on_its_branch
from stepwatch.analysis.gate.proposals import as_a_push, as_proposed
from stepwatch.analysis.gate.remarks import remarks
from stepwatch.analysis.gate.silences import disuse
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.succession import was_left
from stepwatch.analysis.gate.suites import CaseHit, JudgedSuite
from stepwatch.analysis.verdicts.checks import limit_findings, one_a_check
from stepwatch.model.decision import Decision
from stepwatch.model.policy import CHECKS
from stepwatch.model.run import Note
from stepwatch.model.times import day
from stepwatch.model.verdict import Verdict, verdict_of


@dataclass(frozen=True)
class CaseVerdict:
    verdict: Verdict
    first_sign: bool
    """Whether running its case again is worth the cost."""
    is_missing: bool
    """Whether it has stopped running, and no incident says so."""


@dataclass(frozen=True)
class VerdictMaker:
    """Holds what all verdicts of one call share."""

    archive: Archive
    decided: Decided
    mutes: Mapping[str, Decision]
    store_time: float
    """When the newest ordinary run of any suite began."""
    proposal_level: float
    """The chance that one case of a pull request fails although nothing has changed."""
    not_run: Collection[Subject] = ()

    def is_current(self, subject: Subject, suite: JudgedSuite) -> bool:
        """A series that was retired, or that its case has left, has a verdict only while it has an open incident."""
        is_retired = (
            max(self.decided.accepted_times(subject, "silence"), default=0) >= subject.line.judged["time"][-1]
        )
        return bool(_still_open(subject, suite)) or not (is_retired or was_left(subject))

    def verdict(self, subject: Subject, suite: JudgedSuite, stopped: float | None) -> CaseVerdict:
        """`stopped` is the time of its suite's last run, if that is long ago."""
        runs, still_open = subject.line.judged, _still_open(subject, suite)
        if subject.line.proposed is None:
            draft = self._of_branch(subject, suite, still_open)
        else:
            draft = as_proposed(subject, suite, self.decided, self.archive, self.proposal_level)
        if subject.newest.outcome == "ok":
            # On a branch, a broken limit is among the hits already.
            limits = limit_findings(subject.newest, subject.policy)
            draft.findings += [each for each in limits if each.kind != "regressed" or suite.scope.base_branch]
        missing = disuse(subject, self.store_time) if not suite.scope.base_branch else None
        if stopped:
            missing = unjudged("silence", "stale", f"its suite has had no run since {day(stopped)}")
        if any(each.incident.kind == "silence" for each in still_open):
            missing = None
        elif subject in self.not_run and not missing:
            why = f"it has no run of this commit; its figures are from {subject.newest.time:%Y-%m-%d}"
            draft.findings.append(unjudged("silence", "not-run", why))
        notes = [*draft.notes, *remarks(subject, suite, self.decided, self.archive)]
        explanation = draft.explanations[0] if draft.explanations else Explanation()
        verdict = replace(
            verdict_of(runs.title, one_a_check([*draft.findings, *filter(None, [missing])]), notes),
            series=runs.key,
            run=subject.newest.id,
            branch=subject.newest.context.branch,
            incidents=tuple(dict.fromkeys(each.incident.id for each in still_open)),
            suspects=explanation.suspects,
            last_good=explanation.last_good,
            first_bad=explanation.first_bad,
            accepted=self._accepted(subject, suite),
        )
        if mute := mute_of(subject, self.mutes):
            return CaseVerdict(_muted(verdict, mute), first_sign=False, is_missing=False)
        return CaseVerdict(verdict, draft.first_sign, missing is not None)

    def _accepted(self, subject: Subject, suite: JudgedSuite) -> tuple[str, ...]:
        """An acceptance holds for as long as what was accepted lasts."""
        ids, newest = subject.history["id"], subject.newest.id
        newest_good = ids[subject.history["outcome"] == "ok"][-1:]
        lasting = (
            hit.finding.check
            for hit in (each.hit for each in suite.hits_of(subject))
            if hit.state == "accepted"
            and (newest in (hit.last_bad, hit.last_good) or hit.last_bad in newest_good)
        )
        at_newest = (check for check in CHECKS if self.decided.at_newest_run(subject, check))
        return tuple(dict.fromkeys((*lasting, *at_newest)))

    def _of_branch(self, subject: Subject, suite: JudgedSuite, still_open: Sequence[CaseHit]) -> Draft:
        draft = on_its_branch(subject, suite, still_open, self.archive)
        if not suite.scope.is_trunk:
            as_a_push(draft, subject, suite, self.decided, self.proposal_level)
        return draft


def _still_open(subject: Subject, suite: JudgedSuite) -> list[CaseHit]:
    return [each for each in suite.hits_of(subject) if each.hit.state == "open"]


def _muted(verdict: Verdict, mute: Decision) -> Verdict:
    who = f" by {mute.who}" if mute.who else ""
    note = Note("muted", f"muted{who} until {mute.until:%Y-%m-%d}: {mute.text}")
    findings = tuple(
        replace(each, kind="inconclusive") if each.kind == "regressed" else each for each in verdict.findings
    )
    kind = "inconclusive" if verdict.verdict == "regressed" else verdict.verdict
    return replace(
        verdict, verdict=kind, failed=(), muted=True, findings=findings, reasons=(note, *verdict.reasons)
    )
