"""Which of a log's progress bars is the training's, and what the dictionaries say of its steps."""

import math
from collections import Counter
from itertools import pairwise

import numpy as np

from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import (
    OPEN_ENDED,
    UNCONFIRMED,
    Rows,
    carried_forward,
    column,
    select,
    spread_over,
)

_SAME_TIME, _REDRAWS = 2, 4
_QUICKEST_STEP = 0.02
"""A bar that moves faster counts records, unless the log shows otherwise."""
_OF_DICTIONARIES = (
    *("loss", "grad_norm", "memory_bytes", "device_tokens_rate"),
    *("_tokens_seen", "_token_count", "_quote"),
)


def steps_of_bar(rows: Rows) -> Rows:
    """The rows of the training's own bar, each with what was logged after it was drawn. There may be none."""
    rows = select(rows, ~_of_evaluations(rows))
    drawn, logged = np.isfinite(rows["step"]), column(rows, "_logged") == 1
    if not drawn.any():
        return select(rows, drawn)
    own = _own_bars(rows, drawn, logged)
    keep = own & np.isin(rows["total"], _confirmed(rows, own, logged))
    if not keep.any():
        says_more = logged.any() or "_ended" in rows or "_announced" in rows
        if says_more or not own.any() or np.median(rows["_shown"][own]) < _QUICKEST_STEP:
            return select(rows, keep)
        keep, rows = own, rows | {UNCONFIRMED: np.ones(len(own))}
    if not logged.any() and "_ended" not in rows and "_titled" in rows:
        return _counted_on(select(rows, keep))
    rows, keep = _beyond_the_bar(rows, keep, logged)
    owner = _owners(rows, keep, logged)
    for name in rows.keys() & _OF_DICTIONARIES:
        values, given = rows[name].copy(), ~np.isnan(rows[name][logged]) & (owner >= 0)
        values[owner[given]] = rows[name][logged][given]
        rows = rows | {name: values}
    rows.pop("_clock", None)
    return select(rows, keep & ~_redrawn(rows))


def _of_evaluations(rows: Rows) -> Mask:
    """An evaluation may have as many batches as the training has steps. Its bar then seems to begin that again.

    It ends at the evaluation's dictionary, after the time that this states, and is drawn once more below it.
    """
    step, total, elapsed = (column(rows, name) for name in ("step", "total", "_elapsed"))
    runtimes, found = column(rows, "_eval_seconds"), np.zeros(len(step), bool)
    drawn, ends = np.flatnonzero(np.isfinite(step)), np.flatnonzero(np.isfinite(runtimes))
    for previous, end in pairwise([0, *ends.tolist()]):
        own = drawn[drawn.searchsorted(previous) : drawn.searchsorted(end)]
        falls = own[1:][np.diff(elapsed[own]) < 0]
        if not len(falls):
            continue
        first, last = falls[-1], own[-1]
        one_total = (total[own[own.searchsorted(first) - 1 :]] == total[last]).all()
        if one_total and abs(elapsed[last] - runtimes[end]) <= _SAME_TIME + 0.1 * runtimes[end]:
            found[own[own >= first]] = True
            below = drawn[drawn.searchsorted(end) :][:_REDRAWS]
            found[below] = (step[below] == total[last]) & (
                np.abs(elapsed[below] - elapsed[last]) <= _SAME_TIME
            )
    return found


def _own_bars(rows: Rows, drawn: Mask, logged: Mask) -> Mask:
    """Preparing data and evaluating draw bars too, with other totals."""
    total, step = rows["total"], rows["step"]
    totals = np.unique(total[drawn]).tolist()
    losses = Counter(carried_forward(total)[logged].tolist())
    titled = set(total[column(rows, "_titled") == 1].tolist())
    stated = {each for each in totals if _is_stated(each, rows)}
    unfinished = {each for each in totals if step[total == each].max() < each}
    if "_ended" not in rows:
        # The log stops in training. A whole bar with no loss, before the last bar opened, only prepared for it.
        shown = np.where(drawn, total, column(rows, "_opened"))
        last = shown[np.isfinite(shown)][-1]
        if last not in totals or last in unfinished or losses[last]:
            telling = {last, *unfinished, *titled, *stated}
            totals = [each for each in totals if each in telling or losses[each]]
    by_length = sorted(totals, key=lambda each: -rows["_elapsed"][total == each].max())
    certain = stated | {each for each in totals if losses[each] > 1} | unfinished.intersection(by_length[:1])
    keep = np.zeros(len(total), bool)
    for each in sorted(
        by_length, key=lambda each: (each not in stated, each not in titled, not losses[each])
    ):
        own = np.flatnonzero(total == each)
        later = step[own[0] :][keep[own[0] :]]
        inside = keep[: own[0]].any() and len(later) and later[0] > 1
        if not keep.any() or (each in certain and not inside):
            keep[own] = True
    return keep


def _is_stated(total: float, rows: Rows) -> bool:
    """Whether a header announces this many steps, or a closing summary gives them as its rate times its duration."""
    rate, runtime = column(rows, "_rate"), column(rows, "_runtime")
    summarised = np.abs(rate * runtime - total) <= 0.001 * (runtime + 2 * total)
    return bool(summarised.any() or (column(rows, "_announced") == total).any())


def _confirmed(rows: Rows, own: Mask, logged: Mask) -> list[float]:
    """The totals of the bars that something shows to be a training's."""
    found = []
    of_trainer = logged | (column(rows, "_evaluated") == 1)
    for total in np.unique(rows["total"][own]).tolist():
        places = np.flatnonzero(rows["total"] == total)
        amid = of_trainer[places[0] : places[-1]].any()
        # Standard output may be held back until the program ends, and a log may end before the first loss.
        after = logged[places[-1] :].any() and "_announced" not in rows
        slow = np.median(rows["_shown"][places]) >= _QUICKEST_STEP
        titled = (column(rows, "_titled")[places] == 1).any()
        if titled or amid or (after and slow) or _is_stated(total, rows):
            found.append(total)
    return found


def _beyond_the_bar(rows: Rows, keep: Mask, logged: Mask) -> tuple[Rows, Mask]:
    """A tracker's copy of the output has every dictionary and few draws. The draws give the logging interval."""
    count = np.cumsum(logged)
    steps, before = rows["step"][keep], count[keep]
    last = int(np.flatnonzero(keep)[-1])
    later = logged & (count > before[-1] + 1)
    if not later.any() or before[-1] == before[0] or (np.diff(steps) < 0).any():
        return rows, keep
    interval = max(round((steps[-1] - steps[0]) / (before[-1] - before[0])), 1)
    missed = steps // interval - before  # dictionaries from before the log begins
    reached = (count + missed.min()) * interval
    if np.ptp(missed) > 1 or reached[-1] > rows["total"][last]:
        return rows, keep
    numbered = {"step": reached, "total": rows["total"][last]}
    return rows | {name: np.where(later, each, rows[name]) for name, each in numbered.items()}, keep | later


def _owners(rows: Rows, keep: Mask, logged: Mask) -> np.typing.NDArray[np.intp]:
    """For each dictionary, the row drawn before it, or -1. Those that were all held back are spread over the bar."""
    owner = np.maximum.accumulate(np.where(keep, np.arange(len(keep)), -1))[logged]
    kept = np.flatnonzero(keep)
    steps: Floats = rows["step"][kept]
    if len(owner) > 1 and (owner == kept[-1]).all() and (np.diff(steps) >= 0).all():
        return kept[np.searchsorted(steps, spread_over(steps, len(owner)))]
    return owner


def _redrawn(rows: Rows) -> Mask:
    """Each node draws the bar, often in one piece at its end: the same step at the same time is no new training."""
    first: dict[tuple[float, ...], float] = {}
    training = np.cumsum(column(rows, "_ended") == 1)
    keys = zip(training.tolist(), rows["total"].tolist(), rows["step"].tolist(), strict=True)
    again = np.zeros(len(training), bool)
    for row, (key, elapsed) in enumerate(zip(keys, rows["_elapsed"].tolist(), strict=True)):
        again[row] = abs(first.get(key, math.inf) - elapsed) <= _SAME_TIME
        first.setdefault(key, elapsed)
    return again & np.isnan(column(rows, "loss"))


def _counted_on(rows: Rows) -> Rows:
    """A loop with no Trainer behind it fills the same bar once an epoch."""
    step, total = rows["step"], rows["total"]
    rows = rows | {OPEN_ENDED: np.ones(len(step))}
    full = step[:-1] >= 0.9 * total[:-1]  # a quick bar's last steps may not be drawn
    again = full & (step[1:] < step[:-1] / 2) & (total[1:] == total[:-1])
    before = np.cumsum(np.append(0, again * total[1:]))
    if not before.any():
        return select(rows, ~_redrawn(rows))
    return rows | {"step": step + before, "total": total + before, "_count": step}
