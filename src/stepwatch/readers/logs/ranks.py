"""Several ranks' lines as one row a step, and their times side by side."""

from collections.abc import Sequence

import numpy as np

from stepwatch.model.ranks import DATA_WAIT, PEER_WAIT, RankLog
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import Rows, column, select

_MOST_COMPARED, _ENDLESS = 250_000, 1e30
_SAME, _DISAGREE = 0.001, 0.05
"""By what share two values of a step differ at all, and by more than ranks do."""
_TIMES = ("seconds", "time", DATA_WAIT, PEER_WAIT)
_OF_THE_WORST_RANK = ("memory_bytes", DATA_WAIT)


def concatenate(parts: Sequence[Rows]) -> Rows:
    """The samples of all the parts."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([column(part, name) for part in parts]) for name in names}


def one_row_a_step(rows: Rows) -> Rows:
    """Each value from the lowest rank that logged it.

    Staying with one rank keeps the total time true, where the fastest or slowest of each step would bias it.
    Memory and the wait for input are the highest of all ranks. A loss or gradient norm that is not finite on any
    rank stays so.
    """
    if (np.diff(rows["step"]) > 0).all():
        return dict(rows)
    order = np.lexsort((np.nan_to_num(column(rows, "_rank")), rows["step"]))
    starts = np.flatnonzero(np.diff(rows["step"][order], prepend=-1))
    merged = {}
    for name, unsorted in rows.items():
        values = np.append(unsorted[order], np.nan)
        known = np.where(np.isnan(values[:-1]), len(order), np.arange(len(order)))
        merged[name] = values[np.minimum.reduceat(known, starts)]
        if name in ("loss", "grad_norm", *_OF_THE_WORST_RANK):
            highest = np.fmax.reduceat(values[:-1], starts)
            merged[name] = (
                highest if name in _OF_THE_WORST_RANK else np.where(np.isinf(highest), highest, merged[name])
            )
    return merged


def times_alone(rows: Rows, lead: Rows) -> Rows | None:
    """What is needed of a rank whose steps and figures a lower rank has too; None if it adds anything to them."""
    count = len(rows["step"])
    if not np.array_equal(rows["step"], lead["step"][:count]) or np.ptp(column(rows, "_rank")) != 0:
        return None
    for name, values in rows.items():
        leading = column(lead, name)[:count]
        worse = values > leading if name in _OF_THE_WORST_RANK else np.isinf(values) & ~np.isinf(leading)
        if (worse | (np.isnan(leading) & ~np.isnan(values))).any():
            return None
    times: Rows = {name: rows[name].copy() for name in _TIMES if name in rows}
    return {"step": lead["step"][:count], "_rank": np.broadcast_to(rows["_rank"][0], count), **times}


def rank_log(parts: Sequence[Rows]) -> RankLog | None:
    """The times of an attempt's ranks, side by side; None unless several ranks are told apart."""
    if not any("_rank" in part for part in parts):
        return None
    rows = _thinned(parts)
    labelled = np.isfinite(rows["_rank"])
    ranks, rank_index = np.unique(rows["_rank"][labelled], return_inverse=True)
    if len(ranks) < 2:
        return None
    steps, step_index, copies = np.unique(rows["step"][labelled], return_inverse=True, return_counts=True)
    shared = copies >= max(2, len(ranks) // 2)
    keep = shared[step_index]

    def by_rank(name: str) -> Floats:
        table = np.full((int(shared.sum()), len(ranks)), np.nan)
        table[(np.cumsum(shared) - 1)[step_index[keep]], rank_index[keep]] = rows[name][labelled][keep]
        return np.where((table >= 0) & (table < _ENDLESS), table, np.nan)

    return RankLog(steps[shared], ranks, {name: by_rank(name) for name in _TIMES})


def _thinned(parts: Sequence[Rows]) -> Rows:
    """The times of all ranks; of a very large job, at evenly spaced steps."""
    names = ("step", "_rank", *_TIMES)
    parts = [{name: column(part, name) for name in names} for part in parts[:1]] + [*parts[1:]]
    stride = sum(len(part["step"]) for part in parts) // _MOST_COMPARED + 1
    if stride > 1 and len(parts) > 1:
        kept = np.unique(parts[0]["step"])[::stride]
        parts = [select(part, np.isin(part["step"], kept)) for part in parts]
    return concatenate(parts)


def stopped_first(parts: Sequence[Rows]) -> int | None:
    """The one rank whose last step is earlier than every other's."""
    last: dict[float, float] = {}
    for rows in parts:
        rank = column(rows, "_rank")
        if (column(rows, "_copies") > 1).any():
            return None
        ranks, index = np.unique(rank[np.isfinite(rank)], return_inverse=True)
        reached = np.zeros(len(ranks))
        np.maximum.at(reached, index, rows["step"][np.isfinite(rank)])
        for each, step in zip(ranks.tolist(), reached.tolist(), strict=True):
            last[each] = max(step, last.get(each, 0))
    earliest = min(last.values(), default=0)
    first = [rank for rank, step in last.items() if step == earliest]
    return int(first[0]) if len(last) > 1 and len(first) == 1 else None


def conflicts(rows: Rows) -> list[Note]:
    """A note if some step has two values that are not just two ranks' views of it.

    Ranks without labels all print every step, and agree on it. A progress bar draws a step more than once.
    """
    if (np.diff(rows["step"]) > 0).all() or "_shown" in rows or (column(rows, "_copies") > 1).any():
        return []
    rank = np.nan_to_num(column(rows, "_rank"), nan=-1)
    for name, words in (("seconds", "times"), ("loss", "losses")):
        known = np.flatnonzero(np.isfinite(column(rows, name)))
        if not len(known):
            continue
        order = known[np.lexsort((rank[known], rows["step"][known]))]
        step, values = rows["step"][order], rows[name][order]
        starts = np.flatnonzero((np.diff(step, prepend=-1) != 0) | (np.diff(rank[order], prepend=-2) != 0))
        copies = np.diff(starts, append=len(order))
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        far = high - low > _DISAGREE * np.abs(high)
        twice = (
            far if far.mean() > 0.5 else (copies > np.median(copies)) & (high - low > _SAME * np.abs(high))
        )
        if twice.any():
            at, others = int(twice.argmax()), int(twice.sum()) - 1
            more = f", as {'does' if others == 1 else 'do'} {others:,} more" if others else ""
            message = (
                f"Step {step[starts[at]]:.0f} has two {words}, {low[at]:g} and {high[at]:g}{more}. "
                "The first is used. Check that only one job wrote to this log."
            )
            return [Note("conflicting-steps", message)]
    return []
