"""What changes no verdict, and should be known with it."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.gate import hand_runs
from stepwatch.analysis.gate.outcomes import ending, good_before
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.verdicts.checks import reference_notes
from stepwatch.analysis.verdicts.suspects import flop_formula, slower_gpus
from stepwatch.model.decision import Decision
from stepwatch.model.history import host_names
from stepwatch.model.run import Note
from stepwatch.text import shortened

_SAME_NIGHT = 12 * 3600
"""For how long a failure that has passed is told."""
_TOLD_OFFSET = 0.03
"""How much slower or faster a host must be for that to be told."""
_LONGEST_NAMES = 60


def remarks(
    subject: Subject, suite: JudgedSuite, decisions: Sequence[Decision], archive: Archive
) -> Iterator[Note]:
    newest = subject.newest
    yield from _of_flop_formula(subject)
    if "gpu" in newest.facts and newest.outcome == "ok":
        earlier = good_before(subject, newest.time.timestamp() - 1)
        yield from slower_gpus(archive.infos(earlier["id"]), [newest])
    yield from reference_notes(newest, subject.policy)
    yield from _of_hosts(subject, suite)
    yield from hand_runs.of_newest_run(subject, suite.hand_runs)
    if newest.outcome == "ok":
        yield from _passed_failures(subject, suite, archive)
    yield from _acceptances(subject, suite, decisions)


def _of_flop_formula(subject: Subject) -> Iterator[Note]:
    recent, newest = subject.history["flops_per_token"][-HOLD - 1 :], subject.line.judged["flops_per_token"]
    counts = np.append(recent, newest[-1])
    counts = counts[np.isfinite(counts)]
    if len(counts):
        yield from flop_formula(float(counts[0]), float(counts[-1]), [subject.newest])


def _of_hosts(subject: Subject, suite: JudgedSuite) -> Iterator[Note]:
    """The verdict's figures are without the hosts' offsets, so a large one is told."""
    hosts = host_names(subject.newest.suspects.get("hosts", ""))
    slow = [each for each in suite.incidents if each.state == "open" and each.host in hosts]
    for incident in slow:
        yield Note("slow-host", f"{incident.hits[0].finding.reasons[0].message}, which is allowed for")
    offset = math.expm1(min(sum(suite.offsets.get(name, 0.0) for name in hosts), 100))
    if not slow and abs(offset) > _TOLD_OFFSET:
        code, word = ("slow-host", "slower") if offset > 0 else ("fast-host", "faster")
        names = shortened(", ".join(hosts), _LONGEST_NAMES)
        yield Note(code, f"runs on {names} are {abs(offset):.1%} {word} than is usual, which is allowed for")


def _passed_failures(subject: Subject, suite: JudgedSuite, archive: Archive) -> Iterator[Note]:
    for _, hit in suite.hits_of(subject):
        is_recent = (subject.newest.time - hit.began).total_seconds() <= _SAME_NIGHT
        if hit.finding.check == "outcome" and hit.state == "fixed" and is_recent:
            for run in archive.infos([str(hit.last_bad)]):
                message = f"an earlier run, {run.id[:10]} of {run.time:%Y-%m-%d}, {ending(run)}"
                yield Note("passed-failure", message)


def _acceptances(subject: Subject, suite: JudgedSuite, decisions: Sequence[Decision]) -> Iterator[Note]:
    """Those made at the newest run that no later decision has overruled. One of a slow host is not about the case."""
    last_word = {
        (mark.check, mark.opened): (decision, mark)
        for decision in decisions
        if decision.action in ("accept", "invalid", "reopen")
        for mark in decision.marks
        if mark.series in subject.line.judged.keys
    }
    reasons = [
        decision.text
        for decision, mark in last_word.values()
        if decision.action == "accept"
        and mark.run == subject.newest.id
        and all(mark.check != incident.host for incident in suite.incidents)
    ]
    for reason in dict.fromkeys(reasons):
        yield Note("accepted", f"accepted: {reason}")
