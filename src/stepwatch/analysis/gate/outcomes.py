"""The checks that need no statistics: a case that fails and used not to, and one that breaks a limit."""

from collections.abc import Collection, Iterator

import numpy as np

from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Occurrence, Subject, day, moment
from stepwatch.analysis.gate.succession import good_after, on_other_hardware
from stepwatch.analysis.verdicts.checks import limit_findings, limits_for
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.history import History
from stepwatch.model.incident import Hit, IncidentKind
from stepwatch.model.policy import Policy
from stepwatch.model.run import NOT_ITS_FAULT, Note, RunInfo
from stepwatch.model.steps import Mask
from stepwatch.model.verdict import Finding
from stepwatch.text import shortened

_LONGEST_QUOTE = 140


def failures(subject: Subject, archive: Archive, hand_runs: Collection[str]) -> Iterator[Occurrence]:
    """Each stretch of failed runs after a good one, which may have had another workload."""
    told = _telling(subject.history).without(hand_runs)
    for begin, end in _stretches(told["outcome"] != "ok"):
        good = good_before(subject, float(told["time"][begin]))
        if len(good):
            bad = told.take(slice(begin, end))
            for newest in archive.infos(bad["id"][-1:]):
                which = (
                    "the newest run"
                    if newest.id == subject.newest.id
                    else f"its run of {day(bad['time'][-1])}"
                )
                note = Note(
                    "outcome", f"{which} {ending(newest)}; the last good run was on {day(good['time'][-1])}"
                )
                finding = Finding(check="outcome", kind="regressed", reasons=(note,))
                closed = float(told["time"][end]) if end < len(told) else _good_elsewhere(subject, hand_runs)
                cause = newest.diagnosis.cause if newest.diagnosis else newest.outcome
                yield occurrence(subject, "failure", finding, good, bad, closed, archive, cause)


def broken_limits(subject: Subject, archive: Archive, hand_runs: Collection[str]) -> Iterator[Occurrence]:
    """Each stretch of good runs that break one of today's limits."""
    good = subject.history.good().without(hand_runs)
    for begin, end in _stretches(_beyond_limits(good, subject.policy, archive)):
        before, bad = good.take(slice(max(begin - GOOD_RUNS, 0), begin)), good.take(slice(begin, end))
        for newest in archive.infos(bad["id"][-1:]):
            found = [each for each in limit_findings(newest, subject.policy) if each.kind == "regressed"]
            finding = Finding(
                check="limits", kind="regressed", reasons=tuple(note for f in found for note in f.reasons)
            )
            closed = float(good["time"][end]) if end < len(good) else _good_elsewhere(subject, hand_runs)
            yield occurrence(subject, "regression", finding, before, bad, closed, archive)


def last_bad_runs(subject: Subject, archive: Archive) -> list[str]:
    """The id of the last run in each stretch that failed or broke a limit."""
    told, good = _telling(subject.history), subject.history.good()
    marked = (told, told["outcome"] != "ok"), (good, _beyond_limits(good, subject.policy, archive))
    return [runs["id"][end - 1] for runs, bad in marked for _, end in _stretches(bad)]


def occurrence(
    subject: Subject,
    kind: IncidentKind,
    finding: Finding,
    good: History,
    bad: History,
    closed: float | None,
    archive: Archive,
    cause: str | None = None,
) -> Occurrence:
    """Of a check that fails with its first bad run."""
    began, before, after = float(bad["time"][0]), archive.infos(good["id"]), archive.infos(bad["id"][:1])
    hit = Hit(
        case=bad.title,
        series=bad.key,
        finding=finding,
        began=moment(began),
        opened=moment(began),
        closed=None if closed is None else moment(closed),
        state="open" if closed is None else "fixed",
        suspects=find_suspects(before, after) if before and after else (),
        last_good=good["id"][-1] if len(good) else None,
        first_bad=bad["id"][0],
        last_bad=bad["id"][-1],
        cause=cause,
    )
    window = (float(good["time"][-1]) if len(good) else began - 1, began)
    return Occurrence(subject=subject, kind=kind, hit=hit, raised_by=bad["id"][0], window=window)


def good_before(subject: Subject, time: float) -> History:
    """The last good runs of a case before some time, on the same hardware."""
    history, earlier = subject.history, subject.predecessor
    rows = np.flatnonzero((history["outcome"] == "ok") & (history["time"] <= time))[-GOOD_RUNS:]
    if not len(rows) and earlier and not on_other_hardware(earlier, subject):
        return good_before(earlier, time)
    return history.take(rows)


def ending(run: RunInfo) -> str:
    """How a run went wrong, with the line of its log that shows it."""
    text = "failed" if run.outcome == "failed" else f"ended in {run.outcome}"
    if found := run.diagnosis:
        text += f": {found.message.rstrip('.')}"
        if line := (found.line or "").strip():
            text += f" ({shortened(line, _LONGEST_QUOTE)})"
    return text


def is_among(texts: np.ndarray, wanted: tuple[str, ...]) -> Mask:
    if (texts == "ok").all():  # as in most series, and far quicker
        return np.full(len(texts), "ok" in wanted)
    return np.asarray(np.any([texts == text for text in wanted], axis=0))


def _telling(history: History) -> History:
    return history.take(~is_among(history["outcome"], NOT_ITS_FAULT))


def _beyond_limits(good: History, policy: Policy, archive: Archive) -> Mask:
    broken = np.zeros(len(good), bool)
    if policy.limits or policy.least_share:
        for limit in (limit for run in archive.infos(good["id"][-1:]) for limit in limits_for(run, policy)):
            values = good.values(limit.metric)
            broken |= values < limit.bound if limit.relation == ">=" else values > limit.bound
    return broken


def _good_elsewhere(subject: Subject, hand_runs: Collection[str]) -> float | None:
    """When a series that took this one's place first ran well."""
    later = (runs.without(hand_runs) for runs in good_after(subject, subject.history["time"][-1]))
    return next((float(runs["time"][0]) for runs in later if len(runs)), None)


def _stretches(bad: Mask) -> list[list[int]]:
    """The first row of each, and the row after its last."""
    edges: list[list[int]] = np.flatnonzero(np.diff(bad, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges
