"""Somebody's runs with `--set` count in a history, but they do not show that an incident is fixed."""

import math
from collections.abc import Iterator, Sequence

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.outcomes import last_bad_runs
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.succession import good_after
from stepwatch.model.history import History
from stepwatch.model.run import Note, RunInfo

_LONGEST_TRY = HOLD * 86400
"""A key that is set for longer has become part of how the case is run."""


def seeming_fixes(subject: Subject, curves: Sequence[Curve], archive: Archive) -> set[str]:
    """The ids of the runs that ended a regression with a key set that its last bad run did not have."""
    good, found = subject.history.good(), set[str]()
    falls = [(curve, each.fall) for curve in curves if curve.followed for each in curve.followed.episodes]
    for curve, fall in falls:
        ends = archive.infos(curve.runs["id"][fall.begin - 1 : fall.noticed + 1]) if fall else []
        if any(_sets_more(run, ends[0]) for run in ends[1:]):
            found |= _tries(ends[0], [good.take(good["time"] > ends[0].time.timestamp())], archive)
    return found


def seeming_repairs(subject: Subject, archive: Archive) -> set[str]:
    """The same for failures and broken limits, which a good run of another workload ends too."""
    found = set[str]()
    for last_bad in archive.infos(last_bad_runs(subject, archive)):
        later = [runs for runs in good_after(subject, last_bad.time.timestamp()) if len(runs)]
        if later and any(_sets_more(run, last_bad) for run in archive.infos(later[0]["id"][:1])):
            found |= _tries(last_bad, later, archive)
    return found


def _tries(last_bad: RunInfo, later: Sequence[History], archive: Archive) -> set[str]:
    until = later[0]["time"].min(initial=math.inf) + _LONGEST_TRY
    ids = [each for runs in later for each in runs["id"][runs["time"] < until]]
    return {run.id for run in archive.infos(ids) if _sets_more(run, last_bad)}


def _sets_more(run: RunInfo, usual: RunInfo) -> bool:
    return not set(usual.control.overridden).issuperset(run.control.overridden)


def of_newest_run(subject: Subject, left_out: set[str]) -> Iterator[Note]:
    if subject.newest.id in left_out:
        keys = ", ".join(subject.newest.control.overridden)
        yield Note(
            "hand-run",
            f"the newest run, with --set {keys}, closes no incident; if that is the fix, put it in the suite",
        )
