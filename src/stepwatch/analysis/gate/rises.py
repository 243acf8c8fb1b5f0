"""The regressions of a curve, from the detector's episodes, and the slow machines of a suite."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stepwatch.analysis.changes.shifts import Episode, HostShift, Shift
from stepwatch.analysis.gate.causes import causes_of, changed_basis
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.standing import between, present_level
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Occurrence, day, moment
from stepwatch.analysis.verdicts.checks import only_median_fell
from stepwatch.model.incident import Hit
from stepwatch.model.policy import SPEED
from stepwatch.model.run import Note
from stepwatch.model.verdict import Finding, Suspect
from stepwatch.text import count


def rises(curve: Curve, accepted: Sequence[float], archive: Archive) -> Iterator[Occurrence]:
    """`accepted` are the times of the runs at which this check was accepted."""
    for whole in curve.followed.episodes if curve.followed else ():
        for episode in _split(whole, curve, accepted):
            begin = episode.rise.begin
            good, bad = curve.runs.take(slice(max(begin - GOOD_RUNS, 0), begin)), _bad_runs(curve, episode)
            if not (
                only_median_fell(curve.check, good, curve.runs.take(bad))
                or changed_basis(curve, episode.rise, archive)
            ):
                yield _occurrence(curve, episode, whole, archive)


def slow_machines(curves: Sequence[Curve], shifts: Sequence[HostShift]) -> Iterator[Occurrence]:
    """A host is slow from a rise of its offset until half of that is undone."""
    for i, rise in enumerate(shifts):
        if rise.size <= max(curves[series].trace.least for series in rise.series):
            continue
        later = [shift for shift in shifts[i + 1 :] if shift.host == rise.host]
        left = rise.size + np.cumsum([shift.size for shift in later])
        end = next(
            (shift.noticed for shift, size in zip(later, left, strict=True) if size < rise.size / 2), None
        )
        change = math.expm1(min(rise.size, 100))
        note = Note("slow-host", f"runs on {rise.host} are {change:.1%} slower since {day(rise.began)}")
        for curve in (curves[series] for series in rise.series):
            hit = Hit(
                case=curve.runs.title,
                series=curve.runs.key,
                finding=Finding(check=SPEED, kind="inconclusive", change=change, reasons=(note,)),
                began=moment(rise.began),
                opened=moment(rise.noticed),
                closed=None if end is None else moment(end),
                state="open" if end is None else "fixed",
                suspects=(Suspect("hosts", None, rise.host),),
            )
            name, window = f"{rise.host} {rise.noticed}", (rise.began, rise.began)
            yield Occurrence(
                subject=curve.subject,
                kind="machine",
                hit=hit,
                raised_by=name,
                window=window,
                event=(name, 0),
                host=rise.host,
            )


def _split(episode: Episode, curve: Curve, accepted: Sequence[float]) -> Iterator[Episode]:
    """A drift that goes on after it was accepted is a new regression."""
    times, part = curve.runs["time"], replace(episode, further=[])
    for rise in episode.further:
        if any(times[part.rise.begin] <= time < times[rise.noticed] for time in accepted):
            yield replace(part, level=rise.before)
            part = Episode(rise, rise.before, episode.level, [], episode.fall)
        else:
            part.further.append(rise)
    yield part


def _bad_runs(curve: Curve, episode: Episode) -> slice:
    return slice(episode.rise.begin, episode.fall.begin if episode.fall else len(curve.runs))


def _occurrence(curve: Curve, episode: Episode, whole: Episode, archive: Archive) -> Occurrence:
    assert curve.followed
    rise, fall, runs = episode.rise, episode.fall, curve.runs
    times, ids, bad = runs["time"], runs["id"], _bad_runs(curve, episode)
    still_open = [each for each in curve.followed.episodes if not each.fall]
    reaches_tonight = bool(still_open) and still_open[-1] == whole and episode.level == whole.level
    level = present_level(curve) if reaches_tonight else episode.level
    finding = between(curve, "regressed", rise, episode.reference, level, bad.stop - bad.start)
    assert finding.before and finding.after
    moved = curve.check.moved(finding.before.value, finding.after.value)
    said = Note(
        curve.check.name, f"{moved} since {day(times[rise.begin])} ({count(finding.after.runs, 'run')})"
    )
    suspects, notes = causes_of(curve, rise, archive)
    hit = Hit(
        case=runs.title,
        series=runs.key,
        finding=replace(finding, reasons=(said, *_drift(curve, episode.further), *notes)),
        began=moment(times[rise.begin]),
        opened=moment(times[rise.noticed]),
        closed=moment(times[fall.noticed]) if fall else None,
        state="fixed" if fall else "open",
        suspects=suspects,
        last_good=ids[rise.begin - 1],
        first_bad=ids[rise.begin],
        last_bad=ids[bad.stop - 1],
        steps=1 + len(episode.further),
    )
    return Occurrence(
        subject=curve.subject,
        kind="regression",
        hit=hit,
        raised_by=ids[rise.noticed],
        window=(float(times[max(rise.earliest - 1, 0)]), float(times[rise.latest])),
        is_exact=rise.earliest == rise.latest,
        event=(curve.check.name, rise.event) if curve.check.is_main else None,
    )


def _drift(curve: Curve, further: Sequence[Shift]) -> Iterator[Note]:
    if further:
        when = day(curve.runs["time"][further[-1].begin])
        yield Note("drift", f"it has crept up in {len(further) + 1} small steps, the last on {when}")
