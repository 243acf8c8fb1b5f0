"""A case goes on under another workload or hardware. Its history stays visible, and the change is given per token."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.stats.estimates import Noise, estimate
from stepwatch.analysis.stats.nights import NIGHT_GAP, nights_of
from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.verdicts.checks import speed_check
from stepwatch.analysis.verdicts.comparison import describe
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.history import History
from stepwatch.model.metrics import METRICS, RATE, STEP_TIME
from stepwatch.model.policy import SPEED
from stepwatch.model.run import Note
from stepwatch.model.series import HARDWARE, WORKLOAD, case_of, differences
from stepwatch.model.steps import Floats
from stepwatch.model.times import day
from stepwatch.model.verdict import Finding, Side, Suspect

_MACHINES = {*HARDWARE, "architecture"}
_WORK = {RATE: "token", "tokens_per_second": "token", "samples_per_second": "sample", STEP_TIME: "step"}
"""The metrics that two series may be compared by, best first, and what each times."""
_LONGEST_TRY = 14 * 86400
"""A workload that was kept for longer was no mere try."""
_FEW_NIGHTS, _OCCASIONAL = 7, 0.5
"""A workload that ran on fewer nights, and on at most this share of another's, was tried by hand."""
_OVERDUE = 2 * 86400
"""A case that has run only on other hardware for so long has moved there."""


def link(subjects: Sequence[Subject]) -> None:
    """Give each series of a suite its predecessor and its successor."""
    by_case: dict[str, list[Subject]] = {}
    for subject in sorted(
        (each for each in subjects if len(each.history)), key=lambda each: each.history["time"][-1]
    ):
        by_case.setdefault(case_of(subject.history.identity), []).append(subject)
    for subject in subjects:
        others = [
            other for other in by_case.get(case_of(subject.history.identity), ()) if other is not subject
        ]
        if len(subject.history):
            subject.successor = next((other for other in others if _follows(other, subject)), None)
            others = [other for other in others if _came_before(other, subject)]
        subject.predecessor = others[-1] if others else None
        if subject.successor:
            subject.successor.detours.append(subject)


def on_other_hardware(a: Subject, b: Subject) -> bool:
    return not _MACHINES.isdisjoint(differences(a.history.identity, b.history.identity))


def was_left(subject: Subject) -> bool:
    """Whether its case has gone on in another series. One that has begun on other hardware may well go on here too."""
    if subject.successor is None or subject.line.proposed is not None:
        return False
    absence = subject.successor.history["time"][-1] - subject.history["time"][-1]
    return absence > _OVERDUE or not on_other_hardware(subject, subject.successor)


def good_after(subject: Subject, time: float) -> Iterator[History]:
    """The good runs of a case after some time, series by series as it went on, on the same hardware."""
    good, later = subject.history.good(), subject.successor
    yield good.take(good["time"] > time)
    if later and not on_other_hardware(later, subject):
        yield from good_after(later, subject.history["time"][-1])


def went_back(subject: Subject) -> float | None:
    """When its case returned to the workload that it had before, if this one was only tried.

    A workload that has lasted is the usual one, and a run of an earlier one is then somebody's experiment.
    """
    other = subject.successor
    if other is None or on_other_hardware(subject, other):
        return None
    own, theirs = subject.history["time"], other.history["time"]
    before, after = theirs[theirs < own[0]], theirs[theirs > own[-1]]
    if not (len(before) and len(after)) or own[-1] - own[0] > min(before[-1] - before[0], _LONGEST_TRY):
        return None
    return float(after[0])


def against_predecessor(
    own: History, earlier: History, subject: Subject, archive: Archive
) -> tuple[Finding, tuple[Suspect, ...]]:
    """The first good runs of a series against the last level of the one before it. That is told, and fails nothing."""
    different = differences(earlier.identity, own.identity)
    earlier = earlier.take(earlier["time"] < own["time"][0]).good().take(slice(-GOOD_RUNS, None))
    first = own.good().take(slice(GOOD_RUNS))
    like_work = different.keys().isdisjoint((*WORKLOAD, *_MACHINES))
    metric, old, new = _common_figure(earlier, first, like_work)
    message = f"a new series begins on {day(own['time'][0])}: {describe(different)}"
    good, bad = archive.infos(earlier["id"]), archive.infos(first["id"][:1])
    suspects = find_suspects(good, bad) if good and bad else ()
    if not (len(old) and len(new)):
        return Finding(check=SPEED, kind="incomparable", reasons=(Note("different", message),)), suspects
    check, scale = speed_check(METRICS[metric], subject.policy), Scale(1 if metric == STEP_TIME else -1)
    before, after = (Side(scale.value(float(scale.costs(side).mean())), len(side)) for side in (old, new))
    assumed = Noise(check.noise, math.inf, "assumed")
    finding = check.finding(
        "incomparable", estimate(scale.costs(old), scale.costs(new), assumed), scale, before, after
    )
    size = f"a {_WORK[metric]} takes {abs(finding.change or 0):.1%}"
    direction = "more" if (finding.change or 0) > 0 else "less"
    return replace(
        finding, reasons=(Note("different", f"{message}; {size} {direction} time than before"),)
    ), suspects


def _common_figure(earlier: History, later: History, like_work: bool) -> tuple[str, Floats, Floats]:
    """The first metric that both sides have, and their values. A rate of all devices needs as many on both."""
    as_many_devices = "devices" not in differences(earlier.identity, later.identity)
    metrics = list(_WORK) if as_many_devices else [RATE]
    for metric in metrics:
        old, new = _known(_values(earlier, metric)), _known(_values(later, metric))
        if len(old) and len(new) and (like_work or metric != STEP_TIME):
            return metric, old, new
    return RATE, np.empty(0), np.empty(0)


def _values(runs: History, metric: str) -> Floats:
    """As logged, or else from the workload."""
    batch, length, devices = (
        runs.identity[key] or np.nan for key in ("global_batch_size", "sequence_length", "devices")
    )
    work = {RATE: batch * length / devices, "tokens_per_second": batch * length, "samples_per_second": batch}
    logged = runs.values(metric)
    with np.errstate(all="ignore"):
        return np.where(np.isnan(logged), work.get(metric, np.nan) / runs.values(STEP_TIME), logged)


def _known(values: Floats) -> Floats:
    return values[np.isfinite(values) & (values > 0)]


def _follows(other: Subject, subject: Subject) -> bool:
    """Whether one series has run since another's last run, and the two were no regular companions."""
    times, own = other.history["time"], subject.history["time"]
    if times[-1] <= own[-1]:
        return False
    meanwhile = times[(times >= own[0]) & (times <= own[-1])]
    if not len(meanwhile):
        return True
    one_was_tried = _is_occasional(own, times[times <= own[-1]]) or _is_occasional(meanwhile, own)
    return one_was_tried and times[-1] - own[-1] > NIGHT_GAP and not on_other_hardware(other, subject)


def _is_occasional(times: Floats, usual: Floats) -> bool:
    nights, usual_nights = (nights_of([each])[0][-1] + 1 if len(each) else 0 for each in (times, usual))
    return bool(nights <= _OCCASIONAL * usual_nights and nights < _FEW_NIGHTS)


def _came_before(older: Subject, newer: Subject) -> bool:
    """A case that runs on two kinds of hardware side by side has not gone from one to the other."""
    times, own = older.history["time"], newer.history["time"]
    side_by_side = ((times > own[0]) & (times < own[-1])).any() and on_other_hardware(older, newer)
    return bool(times[0] < own[0] and not side_by_side)
