"""A case that has stopped reporting. A run that was preempted or cancelled measured nothing, and reports nothing."""

from collections.abc import Iterator, Sequence

import numpy as np

from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.gate.outcomes import is_among
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.stats.nights import LONGEST_NIGHT, NIGHT_GAP, nights_of
from stepwatch.model.incident import Hit
from stepwatch.model.run import NOT_ITS_FAULT, Note
from stepwatch.model.steps import Floats
from stepwatch.model.times import day, moment
from stepwatch.model.verdict import Finding

_RHYTHM_RUNS, _MISSED, _LEAST_SILENCE = 5, 2.5, 2 * 86400
"""A case with so many runs is silent after so many of its longer gaps, but not before so many seconds."""
_GAPS = 30
"""How many of its newest nights tell a case's rhythm."""
_LEAST_DISUSE, _LEAST_STOP = 7 * 86400, 5 * 86400
"""The least silence of a case with no rhythm; and of a whole suite, which may rest over a long weekend."""


def silences(subject: Subject, suite_times: Floats, now: float) -> Iterator[Episode]:
    """Each gap that was too long: by the clock where `silence` is set, or else while the suite went on without it."""
    history, limit = subject.history, subject.policy.silence
    if "silence" in subject.policy.ignore or not len(history):
        return
    told = ~is_among(history["outcome"], NOT_ITS_FAULT)
    told[0] = True
    times = np.sort(np.concatenate([history["time"][told], subject.line.set_aside]))
    for row in np.flatnonzero(np.diff(times, append=now) > (limit or _LEAST_SILENCE)).tolist():
        end = float(times[row + 1]) if row + 1 < len(times) else _taken_over(subject, float(times[row]))
        opened = times[row] + limit if limit else _missed(times[: row + 1], suite_times)
        if opened is None or opened > now or (end is not None and opened > end - (0 if limit else NIGHT_GAP)):
            continue
        if row + 1 < len(times) and _ran_as_another(subject, float(times[row]), float(opened)):
            continue
        unmeasured = row + 1 == len(times) and history["time"][-1] > times[-1]
        what = "nothing was measured" if unmeasured else "no run"
        message = f"it has stopped reporting: {what} since {day(times[row])}; if it was retired, accept this"
        last = history["id"][told][max(np.searchsorted(history["time"][told], times[row], "right") - 1, 0)]
        hit = Hit(
            case=history.title,
            series=history.key,
            finding=Finding(check="silence", kind="regressed", reasons=(Note("silence", message),)),
            since=moment(times[row]),
            began=moment(times[row]),
            opened=moment(opened),
            closed=None if end is None else moment(end),
            state="open" if end is None else "fixed",
            last_good=last,
        )
        latest = float(min(opened, times[row] + 86400))
        yield Episode(subject=subject, kind="silence", hit=hit, raised_by=last, latest=latest)


def disuse(subject: Subject, store_time: float) -> Finding | None:
    """A case that cannot fail for silence, having no suite or too few runs, while others have gone on."""
    times, policy = subject.history["time"], subject.policy
    if policy.silence or "silence" in policy.ignore or not len(times):
        return None
    if subject.history.identity["suite"] is not None and _has_rhythm(times):
        return None
    if store_time - times[-1] <= max(_LEAST_DISUSE, _MISSED * _gaps(times).max(initial=0)):
        return None
    note = Note("disused", f"no run since {day(times[-1])}; if it was retired, accept this")
    return Finding(check="silence", kind="inconclusive", reasons=(note,))


def _longer_gap(times: Floats) -> float | None:
    """How long a case with these runs may usually go without one. None where it has too few to tell."""
    return float(np.quantile(_gaps(times), 0.9)) if _has_rhythm(times) else None


def stopped_at(subjects: Sequence[Subject], now: float) -> float | None:
    """The time of a suite's last run, if it has had none for far longer than is usual."""
    if all(each.policy.silence or "silence" in each.policy.ignore for each in subjects):
        return None
    times = np.unique(
        np.concatenate([[*each.line.judged["time"], *each.line.set_aside] for each in subjects])
    )
    return (
        float(times[-1]) if now - times[-1] > max(_LEAST_STOP, _MISSED * (_longer_gap(times) or 0)) else None
    )


def _has_rhythm(times: Floats) -> bool:
    return len(times) >= _RHYTHM_RUNS and times[-1] - times[0] > LONGEST_NIGHT and len(_gaps(times)) > 0


def _gaps(times: Floats) -> Floats:
    """From each night's first run to the next's: repeats and pushes tell nothing of how often a case is due."""
    is_first = np.diff(nights_of([times])[0], prepend=-1) > 0
    return np.diff(times[is_first][-_GAPS:])


def _missed(times: Floats, suite_times: Floats) -> float | None:
    """When the suite first ran although a case with these runs was overdue."""
    if (gap := _longer_gap(times)) is None:
        return None
    due = times[-1] + max(_MISSED * gap, _LEAST_SILENCE)
    row = int(np.searchsorted(suite_times, due, "right"))
    return float(suite_times[row]) if row < len(suite_times) else None


def _taken_over(subject: Subject, after: float) -> float | None:
    """When another series of its case took its place."""
    if subject.successor is None:
        return None
    times = subject.successor.history["time"]
    return float(times[times > after][0])


def _ran_as_another(subject: Subject, begin: float, end: float) -> bool:
    """Whether its case ran meanwhile: under a workload that it has since given up, or under its usual one."""
    others = [*subject.detours, subject.successor] if subject.successor else subject.detours
    return any(((other.history["time"] > begin) & (other.history["time"] <= end)).any() for other in others)
