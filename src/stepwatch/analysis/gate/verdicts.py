"""The verdict on one series, put together from its findings and what people have decided."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.gate.draft import Draft, Explanation
from stepwatch.analysis.gate.findings import on_its_branch
from stepwatch.analysis.gate.incidents import accepted_times, mute_of
from stepwatch.analysis.gate.proposals import as_proposed
from stepwatch.analysis.gate.remarks import remarks
from stepwatch.analysis.gate.silences import disuse
from stepwatch.analysis.gate.subjects import Archive, Subject, moment
from stepwatch.analysis.gate.succession import was_left
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.verdicts.checks import limit_findings, one_a_check
from stepwatch.model.decision import Decision, muted
from stepwatch.model.incident import Hit
from stepwatch.model.run import Note
from stepwatch.model.verdict import Verdict, verdict_of


@dataclass(frozen=True)
class VerdictMaker:
    """Holds what all verdicts of one call share."""

    archive: Archive
    decisions: Sequence[Decision]
    now: float
    store_time: float
    """When the newest ordinary run of any suite began."""
    proposal_level: float
    """The chance that one case of a pull request fails although nothing has changed."""

    def is_current(self, subject: Subject, suite: JudgedSuite) -> bool:
        """A series that was retired, or that its case has left, has a verdict only while it has an open incident."""
        if _open_hits(subject, suite):
            return True
        runs = subject.line.judged
        retired = max(accepted_times(self.decisions, runs.keys, "silence"), default=-np.inf)
        return retired < runs["time"][-1] and not was_left(subject)

    def verdict(self, subject: Subject, suite: JudgedSuite) -> tuple[Verdict, bool]:
        """With whether running its case again is worth the cost."""
        runs, still_open = subject.line.judged, _open_hits(subject, suite)
        if subject.line.proposed is None:
            draft = self._of_branch(subject, suite, [hit for _, hit in still_open])
        else:
            draft = self._of_pull_request(subject, suite)
        notes = [*draft.notes, *remarks(subject, suite, self.decisions, self.archive)]
        explanation = draft.explanations[0] if draft.explanations else Explanation()
        verdict = replace(
            verdict_of(runs.title, one_a_check(draft.findings), notes),
            series=runs.key,
            run=subject.newest.id,
            branch=subject.newest.context.branch,
            incidents=tuple(dict.fromkeys(name for name, _ in still_open)),
            suspects=explanation.suspects,
            last_good=explanation.last_good,
            first_bad=explanation.first_bad,
        )
        if mute := mute_of(subject, muted(self.decisions, moment(self.now))):
            return _muted(verdict, mute), False
        return verdict, draft.first_sign

    def _of_branch(self, subject: Subject, suite: JudgedSuite, hits: Sequence[Hit]) -> Draft:
        draft = on_its_branch(subject, suite.curves[subject], hits, self.archive)
        if subject.newest.outcome == "ok":
            # A broken limit is among the hits already.
            limits = limit_findings(subject.newest, subject.policy)
            draft.findings += [each for each in limits if each.kind != "regressed"]
        is_silent = any(hit.finding.check == "silence" for hit in hits)
        if not is_silent and (disused := disuse(subject, self.store_time)):
            draft.findings.append(disused)
        return draft

    def _of_pull_request(self, subject: Subject, suite: JudgedSuite) -> Draft:
        draft = as_proposed(subject, suite, self.decisions, self.archive, self.proposal_level)
        if subject.newest.outcome == "ok":
            draft.findings += limit_findings(subject.newest, subject.policy)
        return draft


def _open_hits(subject: Subject, suite: JudgedSuite) -> list[tuple[str, Hit]]:
    """Each with the id of its incident."""
    return [(incident.id, hit) for incident, hit in suite.hits_of(subject) if hit.state == "open"]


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
