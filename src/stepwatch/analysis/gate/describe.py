"""The gate's second step: when each regression of a case began, how large it is, and what changed. Only the case's own
runs have a say.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise

import numpy as np

from stepwatch.analysis.changes.traces import Shift, Spell
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.gate.rises import Causes, Rise, rises_in
from stepwatch.analysis.gate.standing import between
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive
from stepwatch.analysis.verdicts.checks import only_median_fell
from stepwatch.analysis.verdicts.suspects import (
    differ_deliberately,
    find_suspects,
    is_deliberate,
    lagging_rank,
)
from stepwatch.model.incident import Hit
from stepwatch.model.policy import SPEED
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.times import day, moment
from stepwatch.model.verdict import Finding, Suspect
from stepwatch.text import percent


def regressions_of(curve: Curve, told: Sequence[Hit], archive: Archive) -> Iterator[Episode]:
    """`told` are the record's hits of this curve. They count for as long as its runs bear them out."""
    if not (curve.levels.shifts or curve.levels.spikes or told):
        return
    shifts = [_at_its_cause(curve, shift, archive) for shift in curve.levels.shifts]
    policy = curve.subject.policy
    told = [hit for hit in told if not policy.now_lets_pass(curve.check.name, hit.finding.change)]
    known = [shift for hit in told if (shift := _put_in(curve, shifts, hit))]
    curve = replace(curve, levels=replace(curve.levels, shifts=shifts))
    causes = Causes(
        came_with_one=lambda shift: bool(_deliberate(curve, shift.begin, archive)),
        undoes=lambda fall, rise: _undoes(curve, fall, rise, archive),
    )
    for rise in rises_in(curve.levels, curve.trace.least, causes, known):
        if _is_real(curve, rise, archive):
            yield _episode(curve, rise, archive)
    for hit in told:
        if hit.state not in ("fixed", "withdrawn") and not _first_row(curve, hit):
            yield from _from_before(curve, hit)


def sides_of(curve: Curve, begin: int, archive: Archive) -> tuple[list[RunInfo], list[RunInfo]]:
    """The last runs of the level before some run, and that run."""
    ids = curve.runs["id"]
    good = ids[max(curve.level_began(begin), begin - GOOD_RUNS, 0) : begin]
    return archive.infos(good), archive.infos(ids[begin : begin + 1])


def suspects_at(curve: Curve, begin: int, archive: Archive) -> tuple[Suspect, ...]:
    good, bad = sides_of(curve, begin, archive)
    return find_suspects(good, bad) if good and bad else ()


def slow_machines(curves: Sequence[Curve], spells: Sequence[Spell]) -> Iterator[Episode]:
    for spell in (spell for spell in spells if spell.size > 0):
        host, change = ", ".join(spell.hosts), float(np.expm1(min(spell.size, 100)))
        note = Note("slow-host", f"runs on {host} are {change:.1%} slower since {day(spell.began)}")
        for curve in (curves[series] for series in spell.series):
            hit = Hit(
                case=curve.runs.title,
                series=curve.runs.key,
                finding=Finding(check=SPEED, kind="inconclusive", change=change, reasons=(note,)),
                since=moment(spell.began - 1),
                began=moment(spell.began),
                opened=moment(spell.noticed),
                closed=None if spell.ended is None else moment(spell.ended),
                state="open" if spell.ended is None else "fixed",
                suspects=(Suspect("hosts", None, host),),
            )
            raised_by = curve.runs["id"][max(_row(curve, hit.opened, "right") - 1, 0)]
            yield Episode(
                subject=curve.subject,
                kind="machine",
                hit=hit,
                raised_by=raised_by,
                latest=spell.began,
                host=host,
            )


def _deliberate(curve: Curve, begin: int, archive: Archive) -> list[Suspect]:
    return [suspect for suspect in suspects_at(curve, begin, archive) if is_deliberate(suspect.key)]


def _undoes(curve: Curve, fall: Shift, rise: Shift, archive: Archive) -> bool:
    now = {(each.key, each.after) for each in _deliberate(curve, fall.begin, archive)}
    return any((each.key, each.before) in now for each in _deliberate(curve, rise.begin, archive))


def _at_its_cause(curve: Curve, shift: Shift, archive: Archive) -> Shift:
    """Of the runs that may have been the first, one that came with another version or setting is the likeliest."""
    if shift.earliest == shift.latest:
        return shift
    first = max(shift.earliest, shift.begin - GOOD_RUNS)
    ids = curve.runs["id"][first - 1 : min(shift.latest, shift.begin + GOOD_RUNS) + 1]
    ends = archive.infos([*ids[:1], *ids[-1:]])
    if len(ends) < 2 or not differ_deliberately(*ends):  # which spares reading the runs between
        return shift
    changed = [
        row for row, pair in enumerate(pairwise(archive.infos(ids)), first) if differ_deliberately(*pair)
    ]
    return replace(shift, begin=changed[0]) if len(changed) == 1 else shift


def _row(curve: Curve, time: datetime, side: str = "left") -> int:
    """The first run at a time or after it; with `right`, the first after it."""
    return int(np.searchsorted(curve.runs["time"], time.timestamp() + (1e-3 if side == "right" else -1e-3)))


def _first_row(curve: Curve, hit: Hit) -> int:
    """By its id where that is still there, since several runs may have one time."""
    return int(next(iter(np.flatnonzero(curve.runs["id"] == hit.first_bad)), _row(curve, hit.began)))


def _put_in(curve: Curve, shifts: list[Shift], hit: Hit) -> Shift | None:
    """Add a recorded hit's rise, and its fall, where the detector has not found them. Returns the rise."""
    if hit.state == "fixed" and hit.closed and hit.last_bad in curve.runs["id"]:
        back = int(np.flatnonzero(curve.runs["id"] == hit.last_bad)[0]) + 1
        _told_shift(curve, shifts, -1, back, back, max(back, _row(curve, hit.closed)))
    begin = _first_row(curve, hit)
    earliest, noticed = min(begin, _row(curve, hit.since, "right")), max(begin, _row(curve, hit.opened))
    return _told_shift(curve, shifts, 1, earliest, begin, noticed)


def _told_shift(
    curve: Curve, shifts: list[Shift], sign: int, earliest: int, begin: int, noticed: int
) -> Shift | None:
    """The shift that is found at about that place, or else a new one if the runs on either side differ."""
    for shift in shifts:
        if sign * shift.size > 0 and shift.earliest <= noticed and earliest <= shift.noticed:
            return shift
    if not 0 < begin < len(curve.runs) or any(shift.begin == begin for shift in shifts):
        return None
    first = max((shift.begin for shift in shifts if shift.begin < begin), default=0)
    end = _next(curve, shifts, begin)
    before, after = curve.level(first, begin), curve.level(begin, end)
    if sign * (after - before) < max(curve.trace.least, curve.levels.sd):
        return None
    shift = Shift.at(begin, min(noticed, end - 1), before, after, curve.levels.sd)
    shifts.insert(sum(each.begin < begin for each in shifts), shift)
    return shift


def _next(curve: Curve, shifts: Sequence[Shift], run: int) -> int:
    return min((shift.begin for shift in shifts if shift.begin > run), default=len(curve.runs))


def _is_real(curve: Curve, rise: Rise, archive: Archive) -> bool:
    """A figure also rises where it is now measured in another way, or is divided by a median that fell."""
    begin, basis = rise.shift.begin, curve.check.metric.basis
    good, bad = (
        curve.runs.take(slice(max(begin - GOOD_RUNS, 0), begin)),
        curve.runs.take(slice(begin, rise.end)),
    )
    ends = archive.infos(curve.runs["id"][begin - 1 : begin + 1]) if basis else []
    return len({run.facts.get(str(basis)) for run in ends}) < 2 and not only_median_fell(
        curve.check, good, bad
    )


def _episode(curve: Curve, rise: Rise, archive: Archive) -> Episode:
    shift, times, ids = rise.shift, curve.runs["time"], curve.runs["id"]
    good, bad = sides_of(curve, shift.begin, archive)
    hit = Hit(
        case=curve.runs.title,
        series=curve.runs.key,
        finding=_finding(
            curve, rise, moment(times[shift.begin]), lagging_rank(good, bad) if good and bad else ()
        ),
        since=moment(times[shift.earliest - 1]),
        began=moment(times[shift.begin]),
        opened=moment(times[shift.noticed]),
        suspects=find_suspects(good, bad) if good and bad else (),
        last_good=ids[shift.begin - 1],
        first_bad=ids[shift.begin],
    )
    hit = _as_it_stands(curve, rise, hit)
    return Episode(
        subject=curve.subject,
        kind="regression",
        hit=hit,
        raised_by=ids[shift.noticed],
        latest=times[shift.latest],
    )


def _from_before(curve: Curve, told: Hit) -> Iterator[Episode]:
    """Of a rise that began before the first run at hand, the record knows all but whether it has been mended since."""
    if not (told.finding.before and told.finding.after):
        return
    before, after = (
        float(curve.scale.costs(each.value)) for each in (told.finding.before, told.finding.after)
    )
    shift = Shift.at(-1, -1, before, after, curve.levels.sd)
    levels = replace(curve.levels, shifts=[shift, *curve.levels.shifts])
    [rise, *_] = rises_in(levels, curve.trace.least, Causes(came_with_one=lambda _: True), [shift])
    rise = replace(rise, size=shift.size)
    yield Episode(
        subject=curve.subject,
        kind="regression",
        hit=_as_it_stands(curve, rise, replace(told, finding=_finding(curve, rise, told.began))),
        raised_by=str(told.first_bad),
        latest=told.began.timestamp(),
    )


def _as_it_stands(curve: Curve, rise: Rise, hit: Hit) -> Hit:
    times = curve.runs["time"]
    return replace(
        hit,
        closed=None if rise.closed is None else moment(times[rise.closed]),
        state="open" if rise.closed is None else "fixed",
        left=_left(curve, rise),
        worsened=moment(times[rise.further[-1].noticed]) if rise.further else hit.worsened,
        last_bad=curve.runs["id"][(rise.end or 0) - 1],
    )


def _left(curve: Curve, rise: Rise) -> float | None:
    is_partly_mended = rise.end is None and rise.size - rise.left > max(curve.trace.least, curve.levels.sd)
    return curve.scale.change(rise.before, rise.left) if is_partly_mended else None


def _finding(curve: Curve, rise: Rise, began: datetime, notes: Sequence[Note] = ()) -> Finding:
    begin = max(rise.shift.begin, 0)
    finding = between(curve, "regressed", rise.before, rise.before + rise.size, slice(begin, rise.end))
    assert finding.before and finding.after
    said = f"{curve.check.moved(finding.before.value, finding.after.value)} since {began:%Y-%m-%d}"
    if (left := _left(curve, rise)) is not None:
        said += f"; it was partly mended, and is {percent(left)} now"
    reasons = [Note(curve.check.name, said)]
    if begin in curve.seams:
        reasons.append(Note("rule-seam", "the way of measuring changed then too, but cannot account for it"))
    if rise.further:
        last = day(curve.runs["time"][rise.further[-1].begin])
        reasons.append(
            Note("drift", f"it has crept up in {len(rise.further) + 1} small steps, the last on {last}")
        )
    return replace(finding, reasons=(*reasons, *notes))
