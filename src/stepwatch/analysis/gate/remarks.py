"""What changes no verdict, and should be known with it."""

import math
from collections.abc import Iterator

import numpy as np

from stepwatch.analysis.gate.decided import Decided
from stepwatch.analysis.gate.outcomes import ending, good_before
from stepwatch.analysis.gate.standing import RECENT
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.analysis.verdicts.checks import reference_notes
from stepwatch.analysis.verdicts.suspects import flop_formula, slower_gpus
from stepwatch.model.history import host_names
from stepwatch.model.policy import CHECKS
from stepwatch.model.run import Note
from stepwatch.text import count, shortened

_TOLD_OFFSET = 0.02
"""How much slower or faster a host must be for that to be told."""
_LONGEST_NAMES = 60


def remarks(subject: Subject, suite: JudgedSuite, decided: Decided, archive: Archive) -> Iterator[Note]:
    newest = subject.newest
    if later := int((subject.line.set_aside > newest.time.timestamp()).sum()):
        yield Note("set-aside", f"as of {newest.time:%Y-%m-%d}, with {count(later, 'later run')} set aside")
    yield from _of_flop_formula(subject)
    if "gpu" in newest.facts and newest.outcome == "ok":
        earlier = good_before(subject, newest.time.timestamp() - 1)
        yield from slower_gpus(archive.infos(earlier["id"]), [newest])
    yield from reference_notes(newest, subject.policy)
    yield from _of_hosts(subject, suite)
    if newest.outcome == "ok":
        yield from _passed_failures(subject, suite, archive)
    for check in (*CHECKS, *(metric.name for metric in subject.policy.metrics)):
        if decision := decided.at_newest_run(subject, check):
            yield Note("accepted", f"accepted: {decision.text}")


def _of_flop_formula(subject: Subject) -> Iterator[Note]:
    recent, newest = subject.history["flops_per_token"][-RECENT - 1 :], subject.line.judged["flops_per_token"]
    counts = np.append(recent, newest[-1])
    counts = counts[np.isfinite(counts)]
    if len(counts):
        yield from flop_formula(float(counts[0]), float(counts[-1]), [subject.newest])


def _of_hosts(subject: Subject, suite: JudgedSuite) -> Iterator[Note]:
    """The verdict's figures are without the hosts' offsets, so a large one is told."""
    hosts = subject.newest.suspects.get("hosts", "")
    offset = math.expm1(min(suite.offsets.get(hosts, 0.0), 100))
    if abs(offset) > _TOLD_OFFSET:
        code, word = ("slow-host", "slower") if offset > 0 else ("fast-host", "faster")
        names = shortened(", ".join(host_names(hosts)), _LONGEST_NAMES)
        yield Note(code, f"runs on {names} are {abs(offset):.1%} {word} than is usual, which is allowed for")


def _passed_failures(subject: Subject, suite: JudgedSuite, archive: Archive) -> Iterator[Note]:
    for hit in (each.hit for each in suite.hits_of(subject)):
        is_tonights = (subject.newest.time - hit.began).total_seconds() <= NIGHT_GAP
        if hit.finding.check == "outcome" and hit.state == "fixed" and is_tonights:
            for run in archive.infos([str(hit.last_bad)]):
                yield Note(
                    "passed-failure", f"an earlier run, {run.id[:10]} of {run.time:%Y-%m-%d}, {ending(run)}"
                )
