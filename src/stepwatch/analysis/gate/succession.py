"""A case goes on under another workload or label. Its history stays visible, and the change is given per token."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.changes.panel import NIGHT_GAP
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject, day
from stepwatch.analysis.stats.estimates import Noise, estimate
from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.verdicts.checks import speed_check
from stepwatch.analysis.verdicts.comparison import describe
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.history import History
from stepwatch.model.metrics import METRICS, RATE, STEP_TIME
from stepwatch.model.policy import SPEED
from stepwatch.model.run import Note
from stepwatch.model.series import HARDWARE, WORKLOAD, Identity, differences
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Finding, Side, Suspect

_MACHINES = {*HARDWARE, "architecture"}
_WORK = {RATE: "token", "tokens_per_second": "token", "samples_per_second": "sample", STEP_TIME: "step"}
"""The metrics that two series may be compared by, best first, and what each times."""
_SAME_LEVEL = 4
"""Runs within so many times the assumed noise are of one level."""
_LONGEST_PAUSE = 14 * 86400
"""A label replaces one that ended no longer ago than this, and a workload that was kept longer was no mere try."""
_OCCASIONAL = 0.5
"""A workload that ran on a few days, and on at most this share of another's, was tried by hand."""
_OVERDUE = 2 * 86400
"""A case that has run only on other hardware for so long has moved there."""


def link(subjects: Sequence[Subject]) -> None:
    """Give each series of a suite its predecessor and its successor."""
    by_name: dict[str, list[Subject]] = {}
    for subject in subjects:
        if len(subject.history):
            by_name.setdefault(subject.history.identity["name"], []).append(subject)
    for proposed in (subject for subject in subjects if not len(subject.history)):
        alike = [
            other
            for other in by_name.get(proposed.history.identity["name"], ())
            if _labels(other) == _labels(proposed)
        ]
        proposed.predecessor = max(alike, key=lambda other: other.history["time"][-1], default=None)
    for namesakes in by_name.values():
        _link_namesakes(namesakes)


def _link_namesakes(namesakes: Sequence[Subject]) -> None:
    by_end = sorted(namesakes, key=lambda subject: subject.history["time"][-1])
    for subject in namesakes:
        begin = subject.history["time"][0]
        of_its_case = [
            other for other in by_end if other is not subject and _labels(other) == _labels(subject)
        ]
        older = [other for other in of_its_case if other.history["time"][0] < begin]
        earlier = [other for other in older if not _side_by_side(other, subject)]
        ended = [other for other in by_end if other.history["time"][-1] < begin]
        subject.predecessor = earlier[-1] if earlier else _replaced(subject, ended)
        subject.successor = next((other for other in of_its_case if _follows(other, subject)), None)
    for subject in namesakes:
        replaced = subject.predecessor
        if replaced and not replaced.successor and _labels(replaced) != _labels(subject):
            replaced.successor = subject
    for subject in namesakes:
        if subject.successor:
            subject.successor.detours.append(subject)


def changed(before: Identity, after: Identity) -> dict[str, tuple[object, object]]:
    """What differs between two series of a case, label by label."""
    found = {key: values for key, values in differences(before, after).items() if key != "labels"}
    old, new = before["labels"], after["labels"]
    return {
        key: (old.get(key), new.get(key)) for key in {**old, **new} if old.get(key) != new.get(key)
    } | found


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


def went_back(subject: Subject, hand_runs: Collection[str]) -> float | None:
    """When its case returned to the workload that it had before, if this one was only tried.

    A workload that has lasted is the usual one, and a run of an earlier one is then somebody's experiment.
    """
    other = subject.successor
    if other is None or on_other_hardware(subject, other):
        return None
    own, theirs = subject.history["time"], other.history.without(hand_runs)["time"]
    before, after = theirs[theirs < own[0]], theirs[theirs > own[-1]]
    if not (len(before) and len(after)) or own[-1] - own[0] > min(before[-1] - before[0], _LONGEST_PAUSE):
        return None
    return float(after[0])


def against_predecessor(
    own: History, earlier: History, subject: Subject, archive: Archive
) -> tuple[Finding, tuple[Suspect, ...]]:
    """The first good runs of a series against the last of the one before it. That is told, and fails nothing."""
    different = changed(earlier.identity, own.identity)
    earlier = earlier.take(earlier["time"] < own["time"][0]).good().take(slice(-GOOD_RUNS, None))
    first = own.good().take(slice(GOOD_RUNS))
    like_work = different.keys().isdisjoint((*WORKLOAD, *_MACHINES))
    metric, old, new = _common_figure(earlier, first, like_work)
    old = _at_last_level(old, subject.policy.noise)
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


def _at_last_level(values: Floats, noise: float) -> Floats:
    """Without those from before a change in the last runs."""
    if not len(values):
        return values
    level = np.sort(values[-3:])[min(len(values), 3) // 2]
    return np.compress(np.abs(values / level - 1) <= _SAME_LEVEL * noise, values)


def _known(values: Floats) -> Floats:
    return values[np.isfinite(values) & (values > 0)]


def _labels(subject: Subject) -> object:
    return subject.history.identity["labels"]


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
    return _days(times) <= _OCCASIONAL * _days(usual) and _days(times) < HOLD


def _days(times: Floats) -> int:
    return len(np.unique(times // 86400))


def _side_by_side(older: Subject, newer: Subject) -> bool:
    times, own = older.history["time"], newer.history["time"]
    return bool(((times > own[0]) & (times < own[-1])).any()) and on_other_hardware(older, newer)


def _replaced(subject: Subject, ended: Sequence[Subject]) -> Subject | None:
    """The last series to end that differs in one label's value, and runs on the same hardware."""
    labels, begin = subject.history.identity["labels"], subject.history["time"][0]
    for other in reversed(ended):
        theirs = other.history.identity["labels"]
        if begin - other.history["time"][-1] > _LONGEST_PAUSE:
            break
        one_differs = (
            theirs.keys() == labels.keys() and sum(theirs[key] != labels[key] for key in labels) == 1
        )
        if (
            one_differs
            and not on_other_hardware(other, subject)
            and begin - other.history["time"][-1] > NIGHT_GAP
        ):
            return other
    return None
