"""What a single run shows: a case that newly fails, a limit that is broken, and a metric that is no longer told."""

from collections.abc import Iterator

import numpy as np

from stepwatch.analysis.gate.episodes import Episode, episode_of
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.gate.succession import good_after, on_other_hardware
from stepwatch.analysis.verdicts.checks import limit_findings, limits_for
from stepwatch.model.history import History
from stepwatch.model.incident import IncidentKind
from stepwatch.model.policy import Policy
from stepwatch.model.run import NOT_ITS_FAULT, Note, RunInfo
from stepwatch.model.steps import Mask
from stepwatch.model.times import day
from stepwatch.model.verdict import Finding
from stepwatch.text import shortened

_LONGEST_QUOTE = 140


def failures(subject: Subject, archive: Archive) -> Iterator[Episode]:
    """Each stretch of failed runs after a good one, which may have had another workload."""
    told = subject.history.take(~is_among(subject.history["outcome"], NOT_ITS_FAULT))
    for begin, end in _stretches(told["outcome"] != "ok"):
        good, bad = good_before(subject, float(told["time"][begin])), told.take(slice(begin, end))
        for newest in archive.infos(bad["id"][-1:]) if len(good) else ():
            last_good = f"the last good run was on {day(good['time'][-1])}"
            which = (
                "the newest run" if newest.id == subject.newest.id else f"its run of {day(bad['time'][-1])}"
            )
            note = Note("outcome", f"{which} {ending(newest)}; {last_good}")
            finding = Finding(check="outcome", kind="regressed", reasons=(note,))
            closed = float(told["time"][end]) if end < len(told) else _good_elsewhere(subject)
            cause = newest.diagnosis.cause if newest.diagnosis else newest.outcome
            yield episode_of(subject, "failure", finding, good, bad, closed, archive, cause)


def broken_limits(subject: Subject, archive: Archive) -> Iterator[Episode]:
    """Each stretch of good runs that break one of today's limits."""
    good = subject.history.good()
    for begin, end in _stretches(_beyond_limits(good, subject.policy, archive)):
        for newest in archive.infos([good["id"][end - 1]]):
            found = [each for each in limit_findings(newest, subject.policy) if each.kind == "regressed"]
            finding = Finding(
                check="limits", kind="regressed", reasons=tuple(each.reasons[0] for each in found)
            )
            yield _among_good_runs(subject, "regression", finding, slice(begin, end), archive)


def missing_metrics(subject: Subject, archive: Archive) -> Iterator[Episode]:
    """Each stretch of good runs without a declared metric that all of the runs before them had."""
    good = subject.history.good()
    for metric in subject.policy.metrics:
        missing = ~np.isfinite(good.values(metric.name))
        for begin, end in _stretches(missing):
            if begin and not missing[max(begin - GOOD_RUNS, 0) : begin].any():
                note = Note(
                    "metric-missing", f"no run since {day(good['time'][begin - 1])} tells {metric.name}"
                )
                finding = Finding(check=metric.name, kind="regressed", reasons=(note,))
                yield _among_good_runs(subject, "failure", finding, slice(begin, end), archive)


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


def _among_good_runs(
    subject: Subject, kind: IncidentKind, finding: Finding, rows: slice, archive: Archive
) -> Episode:
    good = subject.history.good()
    before = good.take(slice(max(rows.start - GOOD_RUNS, 0), rows.start))
    closed = float(good["time"][rows.stop]) if rows.stop < len(good) else _good_elsewhere(subject)
    return episode_of(subject, kind, finding, before, good.take(rows), closed, archive)


def _beyond_limits(good: History, policy: Policy, archive: Archive) -> Mask:
    broken = np.zeros(len(good), bool)
    if policy.limits or policy.least_share:
        for limit in (limit for run in archive.infos(good["id"][-1:]) for limit in limits_for(run, policy)):
            values = good.values(limit.metric)
            broken |= values < limit.bound if limit.relation == ">=" else values > limit.bound
    return broken


def _good_elsewhere(subject: Subject) -> float | None:
    """When a series that took this one's place first ran well."""
    later = good_after(subject, subject.history["time"][-1])
    return next((float(runs["time"][0]) for runs in later if len(runs)), None)


def _stretches(bad: Mask) -> list[list[int]]:
    """The first row of each, and the row after its last."""
    edges: list[list[int]] = np.flatnonzero(np.diff(bad, prepend=False, append=False)).reshape(-1, 2).tolist()
    return edges
