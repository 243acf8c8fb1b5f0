"""A verdict in the making, and the findings that a branch and a pull request have in common."""

from dataclasses import dataclass, field

import numpy as np

from stepwatch.analysis.gate.outcomes import ending, good_before
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.history import History
from stepwatch.model.run import NOT_ITS_FAULT, Note
from stepwatch.model.verdict import Finding, Suspect


@dataclass(frozen=True)
class Explanation:
    """What changed, and between which two runs."""

    suspects: tuple[Suspect, ...] = ()
    last_good: str | None = None
    first_bad: str | None = None


@dataclass
class Draft:
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    explanations: list[Explanation] = field(default_factory=list)
    """The verdict names the first."""
    first_sign: bool = False
    """Whether running the case again is worth the cost."""

    def explain_between(self, good: History, first_bad: str, archive: Archive) -> None:
        before, after = archive.infos(good["id"]), archive.infos([first_bad])
        if before and after:
            self.explanations.append(Explanation(find_suspects(before, after), before[-1].id, first_bad))


def unjudged(check: str, code: str, why: str) -> Finding:
    return Finding(check=check, kind="inconclusive", reasons=(Note(code, why),))


def excused_failure(subject: Subject, excuse: str = "this failure was accepted") -> Finding:
    """The newest run failed, and that does not fail the gate."""
    if subject.newest.outcome in NOT_ITS_FAULT:
        excuse = "that says nothing about the code, so run it again"
    elif not len(good_before(subject, np.inf)):
        excuse = "it has never had a good run"
    return unjudged("outcome", "outcome", f"the newest run {ending(subject.newest)}; {excuse}")
