"""What changed at a shift of a curve."""

from collections.abc import Iterator, Sequence
from shlex import quote

import numpy as np

from stepwatch.analysis.changes.panel import Trace
from stepwatch.analysis.changes.shifts import Shift
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, day, moment
from stepwatch.analysis.verdicts.suspects import find_suspects, is_deliberate, lagging_rank, suspects_of
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.verdict import Suspect
from stepwatch.text import count

_STEADY_RUNS = 2
"""A version that changed in so many runs before, too, is a nightly build and no upgrade."""


class Upgrades:
    """Tells the detector whether a run came with other versions or settings than the runs before it."""

    def __init__(self, curves: Sequence[Curve], archive: Archive) -> None:
        self._ids = {curve.trace: curve.runs["id"] for curve in curves}
        self._archive, self._known = archive, dict[str, bool]()

    def __call__(self, trace: Trace, run: int) -> bool:
        ids = self._ids[trace][max(run - _STEADY_RUNS - 1, 0) : run + 1]
        if ids[-1] not in self._known:
            runs = self._archive.infos(ids)
            self._known[ids[-1]] = len(runs) == len(ids) and _is_upgrade(runs[:-1], runs[-1])
        return self._known[ids[-1]]


def _is_upgrade(before: Sequence[RunInfo], run: RunInfo) -> bool:
    if run.suspects == before[-1].suspects:
        return False
    earlier = [suspects_of(each) for each in before]
    keys = (suspect.key for suspect in find_suspects(before, [run]) if is_deliberate(suspect.key))
    return any(len({values.get(key) for values in earlier}) < max(len(earlier), 2) for key in keys)


def good_rows(curve: Curve, shift: Shift) -> list[int]:
    """The last runs at the level that a shift left. A regression that came and went does not end that level."""
    followed = curve.followed
    assert followed
    earlier = [each for each in followed.shifts if each.begin < shift.begin]
    rows = list(range(earlier[-1].begin if earlier else 0, shift.begin))
    for episode in followed.episodes if earlier else ():
        if episode.fall is earlier[-1]:
            rows = [*good_rows(curve, episode.rise), *rows] if len(rows) < GOOD_RUNS else rows
    return rows[-GOOD_RUNS:]


def causes_of(curve: Curve, shift: Shift, archive: Archive) -> tuple[tuple[Suspect, ...], list[Note]]:
    """The suspects of a shift, and what else the runs on either side tell."""
    ids = curve.runs["id"]
    good, bad = archive.infos(ids[good_rows(curve, shift)]), archive.infos(ids[shift.begin : shift.begin + 1])
    if not (good and bad):  # removed meanwhile
        return (), []
    suspects = find_suspects(good, bad)
    return suspects, [*lagging_rank(good, bad), *_hand_runs(curve, shift, suspects, archive)]


def changed_basis(curve: Curve, shift: Shift, archive: Archive) -> bool:
    """Whether a figure moved because it is now measured in another way."""
    basis = curve.check.metric.basis
    ends = archive.infos(curve.runs["id"][shift.begin - 1 : shift.begin + 1]) if basis else []
    return len({run.facts.get(str(basis)) for run in ends}) > 1


def _hand_runs(curve: Curve, shift: Shift, suspects: Sequence[Suspect], archive: Archive) -> Iterator[Note]:
    """A better level that came with a setting and went with it may have been somebody's runs by hand."""
    earlier = [each for each in curve.followed.shifts if each.begin < shift.begin] if curve.followed else []
    if shift.after < shift.before or not earlier or earlier[-1].after > earlier[-1].before:
        return
    first, last = earlier[-1].begin, shift.begin - 1
    for usual in archive.infos(curve.runs["id"][first - 1 : first]):
        for suspect in suspects:
            if (
                suspect.key.startswith(("setting.", "env.", "xla."))
                and usual.suspects.get(suspect.key) == suspect.after
            ):
                times = curve.runs["time"]
                term = f"{suspect.key}={suspect.before or ''}"
                since = f"since={moment(np.floor(times[first])):%Y-%m-%dT%H:%M:%S}"
                command = f"stepwatch invalidate {quote(curve.runs.title)} {quote(term)} {since}"
                message = (
                    f"the {count(last + 1 - first, 'better run')} from {day(times[first])} had {term}; if those "
                    f"were made by hand, set them aside: {command} --reason 'runs by hand'"
                )
                yield Note("hand-runs", message)
                return
