"""Somebody's runs with `--set` count in a history, but they do not show that a regression is fixed."""

import math
from collections.abc import Iterator, Sequence

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.model.run import Note, RunInfo

_LONGEST_TRY = HOLD * 86400
"""A key that is set for longer has become part of how the case is run."""


def seeming_fixes(subject: Subject, curves: Sequence[Curve], archive: Archive) -> set[str]:
    """The ids of the runs that ended a regression with a key set that its last bad run did not have."""
    good, found = subject.history.good(), set[str]()
    falls = [(curve, each.fall) for curve in curves if curve.followed for each in curve.followed.episodes]
    for curve, fall in falls:
        ends = archive.infos(curve.runs["id"][fall.begin - 1 : fall.noticed + 1]) if fall else []
        if not any(_sets_more(run, ends[0]) for run in ends[1:]):
            continue
        last_bad = ends[0]
        later = good.take(good["time"] > last_bad.time.timestamp())
        tried = later["id"][later["time"] < later["time"].min(initial=math.inf) + _LONGEST_TRY]
        found.update(run.id for run in archive.infos(tried) if _sets_more(run, last_bad))
    return found


def _sets_more(run: RunInfo, usual: RunInfo) -> bool:
    return not set(usual.control.overridden).issuperset(run.control.overridden)


def of_newest_run(subject: Subject, left_out: set[str]) -> Iterator[Note]:
    if subject.newest.id in left_out:
        keys = ", ".join(subject.newest.control.overridden)
        yield Note(
            "hand-run",
            f"the newest run, with --set {keys}, closes no regression; if that is the fix, put it in the suite",
        )
