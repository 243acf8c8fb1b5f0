"""The gate's checks on one series, each giving a finding or nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.stats.tracking import HOLD, LEARNING
from stepwatch.analysis.verdicts.figures import Curve
from stepwatch.analysis.verdicts.gating import Standing, newest_apart
from stepwatch.analysis.verdicts.lines import Lineage
from stepwatch.analysis.verdicts.suspects import flop_formula
from stepwatch.model.history import History
from stepwatch.model.policy import Limit
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.verdict import Kind

NOT_ITS_FAULT = ("preempted", "node_failure", "cancelled")
GOOD_RUNS = 8
"""How many good runs show what varies anyway."""
_LONGEST_QUOTE, _LEAST_DISUSE = 140, 7 * 86400
_RHYTHM_RUNS, _MISSED, _LEAST_SILENCE = 5, 2.5, 2 * 86400
"""A case with so many runs is silent after so many of its longer gaps, but not before so many seconds."""


@dataclass(frozen=True)
class Finding:
    check: str
    kind: Kind
    notes: tuple[Note, ...]
    good: History | None = None
    """The last runs before a change."""
    bad: History | None = None
    """The runs from the change on."""
    first_sign: bool = False
    again: "Finding | None" = None
    """A further rise since."""


def day(time: float) -> str:
    return str(np.datetime64(int(time), "s").astype("datetime64[D]"))


def good_runs(history: History) -> History:
    ok = history["outcome"] == "ok"
    return history if ok.all() else history.take(ok)


def of_figure(curve: Curve, found: Standing, proposed: History | None) -> Finding | None:
    """Speed always has a finding; the other figures only where they got worse."""
    kind, speed = found.kind, curve.figure.check == "speed"
    if not speed and (
        not (kind == "regressed" or found.first_sign) or _only_median_fell(curve, found, proposed)
    ):
        return None
    if 0 < found.after.value - found.before.value < curve.figure.least_rise:
        return None
    begin = found.after.begin if found.first_bad is None else found.first_bad
    good = curve.runs.take(slice(max(begin - GOOD_RUNS, 0), begin))
    bad = curve.runs.take(slice(begin, None)) if proposed is None else proposed
    notes = tuple(_explain(curve, found, bad, proposed is not None))
    moved = kind in ("regressed", "improved") or found.first_sign
    again = _of_further_rise(curve, found.again) if found.again else None
    return Finding(curve.figure.check, kind, notes, good if moved else None, bad, found.first_sign, again)


def of_outcome(line: Lineage, newest: RunInfo, accepted: Collection[str]) -> Finding | None:
    """A case that fails and used not to."""
    if newest.outcome == "ok":
        return None
    judged = line.judged
    since = max(np.flatnonzero(judged["outcome"] == "ok"), default=-1) + 1
    bad, good = judged.take(slice(since, None)), good_runs(line.history)
    message = f"the newest run {_ending(newest)}"
    own_fault = ~np.isin(bad["outcome"], NOT_ITS_FAULT)
    if not own_fault.any():
        excuse = "that says nothing about the code, so run it again"
    elif not len(good):
        excuse = "it has never had a good run"
    elif line.proposed is not None and line.history["outcome"][-1] not in ("ok", *NOT_ITS_FAULT):
        excuse = "the base branch fails too"
    elif any(run in accepted for run in bad["id"]):
        excuse = "this failure was accepted"
    else:
        note = Note("outcome", f"{message}; the last good run was on {day(good['time'][-1])}")
        return Finding(
            "outcome", "regressed", (note,), good.take(slice(-GOOD_RUNS, None)), bad.take(own_fault)
        )
    return Finding("outcome", "inconclusive", (Note("outcome", f"{message}; {excuse}"),))


def last_failure(runs: History, seconds: float) -> str | None:
    """The id of the newest run that failed by its own fault, at most so long before the newest of all."""
    recent = slice(np.searchsorted(runs["time"], runs["time"][-1] - seconds), None)
    outcomes = zip(runs["id"][recent][::-1], runs["outcome"][recent][::-1], strict=True)
    return next((run for run, outcome in outcomes if outcome not in ("ok", *NOT_ITS_FAULT)), None)


def of_passed_failure(line: Lineage, run: RunInfo, accepted: Collection[str]) -> Finding | None:
    """What the gate would have found after a failed run. A later run may be stored before anyone has asked."""
    then = line.judged.take(slice(list(line.judged["id"]).index(run.id) + 1))
    found = of_outcome(
        Lineage(then) if line.proposed is None else replace(line, proposed=then), run, accepted
    )
    note = Note("passed-failure", f"an earlier run, {run.id[:10]} of {day(then['time'][-1])}, {_ending(run)}")
    return replace(found, notes=(note,)) if found and found.kind == "regressed" else None


def of_limits(run: RunInfo, limits: Collection[Limit]) -> Iterator[Finding]:
    for limit in limits if run.outcome == "ok" else ():
        value = run.summary.value_of(limit.metric)
        if value is None:
            note = Note("limit-unknown", f"the run tells no {limit.metric}, so {limit} is unchecked")
            yield Finding("limits", "inconclusive", (note,))
        elif not limit.holds(value):
            side = "below" if value < limit.bound else "above"
            note = Note("limits", f"{limit.metric} is {value:.4g}, {side} the limit of {limit.bound:g}")
            yield Finding("limits", "regressed", (note,))


def of_silence(history: History, limit: float | None, now: float, suite_time: float) -> Finding | None:
    """With no limit set, a case is silent once its suite has gone on for long without it."""
    times = history["time"][history["trial"] == ""]
    if limit is None:
        if len(times) < _RHYTHM_RUNS or suite_time - times[-1] <= _LEAST_SILENCE:
            return None
        limit, now = _MISSED * float(np.quantile(np.diff(times[-30:]), 0.9)), suite_time
    if now - times[-1] <= limit:
        return None
    message = f"it has stopped reporting: no run since {day(times[-1])}; if it was retired, accept this"
    return Finding("silence", "regressed", (Note("silence", message),))


def of_disuse(history: History, store_time: float) -> Finding | None:
    """A case that cannot fail for silence, having no suite or too few runs, while others have gone on."""
    times = history["time"][history["trial"] == ""]
    if history.identity["suite"] is not None and len(times) >= _RHYTHM_RUNS:
        return None
    if store_time - times[-1] <= max(_LEAST_DISUSE, _MISSED * np.diff(times[-30:]).max(initial=0)):
        return None
    message = f"no run since {day(times[-1])}; if it was retired, accept this"
    return Finding("silence", "inconclusive", (Note("disused", message),))


def formula_notes(line: Lineage) -> tuple[Note, ...]:
    """A FLOP formula that changed within the last few runs."""
    counts = np.concatenate(
        [line.history["flops_per_token"][-HOLD - 1 :], line.judged["flops_per_token"][-1:]]
    )
    counts = counts[np.isfinite(counts)]
    return flop_formula(float(counts[0]), float(counts[-1])) if len(counts) else ()


def slow_host(curve: Curve, found: Standing, bad: History, others_changed: bool) -> tuple[Note, ...]:
    """A note where the hosts explain a slowdown better than the software does.

    Either the hosts of the slow runs were slow before, or they are new and nothing else is.
    """
    span = slice(found.before.begin, found.before.end)
    earlier, excess = curve.runs["hosts"][span], np.log(curve.values[span] / found.before.value)
    machines = [set(hosts.split(",")) for hosts in earlier]
    common = set.intersection(*(set(hosts.split(",")) for hosts in bad["hosts"])) - {""}
    half = max(found.estimate.difference, 0) / 2
    for host in sorted(common):
        there = np.array([host in hosts for hosts in machines])
        if there.any() and not there.all() and np.median(excess[there]) - np.median(excess[~there]) > half:
            message = f"this points at a slow host, not the software: earlier runs on {host} were slow too"
            return (Note("slow-host", message),)
    new = sorted(common.difference(*machines))
    if (
        new
        and all(earlier)
        and not others_changed
        and (len(bad) > 1 or len(set(earlier)) <= len(earlier) / 2)
    ):
        message = f"this points at a slow host, not the software: only the host changed ({', '.join(new)})"
        return (Note("slow-host", message),)
    return ()


def _ending(run: RunInfo) -> str:
    """How a run went wrong, with the line of its log that shows it."""
    text = "failed" if run.outcome == "failed" else f"ended in {run.outcome}"
    if found := run.diagnosis:
        text += f": {found.message.rstrip('.')}"
        if line := (found.line or "").strip():
            text += f" ({line[:_LONGEST_QUOTE]}{'…' * (len(line) > _LONGEST_QUOTE)})"
    return text


def _of_further_rise(curve: Curve, rise: Standing) -> Finding | None:
    when = day(curve.runs["time"][rise.after.begin])
    note = Note("rose-again", f"{curve.figure.title} rose again on {when}, by {rise.estimate.change:.1%}")
    found = of_figure(curve, rise, None)
    return found and replace(found, notes=(note,))


def _only_median_fell(curve: Curve, found: Standing, proposed: History | None) -> bool:
    """A ratio to the median also rises where the median got better and nothing got worse."""
    if not curve.figure.over_median:
        return False
    column = curve.runs.values(curve.figure.column)
    after = column[found.after.begin :] if proposed is None else proposed.values(curve.figure.column)
    before = column[found.before.begin : found.before.end][-GOOD_RUNS:]
    return bool(np.nanmedian(after) < np.median(before) * (1 + curve.figure.min_change / 2))


def _back_to(curve: Curve, found: Standing) -> str:
    """A few words where an improvement only undoes the rise before it."""
    if found.kind == "improved" and len(levels := curve.detection.levels) > 2:
        left = abs(levels[-1].value / levels[-3].value - 1)
        if left < max(2 * found.estimate.noise.sd, curve.figure.min_change):
            return f", back where it was before {day(curve.runs['time'][levels[-2].begin])}"
    return ""


def _explain(curve: Curve, found: Standing, bad: History, proposed: bool) -> Iterator[Note]:
    what, change, rows = curve.figure.title, found.estimate.change, len(curve.values)
    moved = f"{what} is {abs(change):.1%} {'higher' if change > 0 else 'lower'}"
    runs = f"{len(bad)} run{'s' * (len(bad) > 1)}"
    when = "than on the base branch" if proposed else f"since {day(bad['time'][0])} ({runs})"
    lately = when if proposed else "in the newest run"
    if found.kind in ("regressed", "improved"):
        yield Note(curve.figure.check, f"{moved} {when}{'' if proposed else _back_to(curve, found)}")
        if not proposed and (apart := newest_apart(curve, found)):
            side = "above" if apart > 0 else "below"
            yield Note("newest-apart", f"the newest run alone is {abs(apart):.1%} {side} that level")
    elif not proposed and rows - 1 in curve.seams:
        message = (
            f"the first run measured by the rule {curve.runs['rule'][-1]}; the next is judged against it"
        )
        yield Note("rule-seam", message)
    elif found.estimate.noise.source != "history":
        missing = LEARNING + 1 - rows
        sign = f"{moved} {lately}, but " * found.first_sign
        yield Note("short-history", f"{sign}the baseline needs {missing} more run{'s' * (missing > 1)}")
    elif found.kind == "inconclusive":
        yield Note("first-sign", f"{moved} {lately}: a first sign, which another run would settle")
    else:
        yield Note("within-noise", f"{what} is within the series' noise of {found.estimate.noise.sd:.2%}")
