"""Several ranks' lines as one row a step, and the rank that lags."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import Rows, column

_ENOUGH = 4
_SLOWER, _LATER, _MOSTLY = 0.02, 0.25, 0.2
"""A rank lags if, on all but a fifth of the steps, it takes 2% longer or reports a quarter of a step later."""


def concatenate(parts: Sequence[Rows]) -> Rows:
    """The samples of all the parts."""
    if len(parts) == 1:
        return parts[0]
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: np.concatenate([column(part, name) for part in parts]) for name in names}


def one_row_a_step(rows: Rows) -> Rows:
    """Each value from the lowest rank that logged it.

    Staying with one rank keeps the total time true, where the fastest or slowest of each step would bias it.
    Memory is the highest of all ranks, and a loss that is not finite on any rank stays so.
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
        if name in ("loss", "memory_bytes"):
            highest = np.fmax.reduceat(values[:-1], starts)
            merged[name] = highest if name != "loss" else np.where(np.isinf(highest), highest, merged[name])
    return merged


def compare_ranks(rows: Rows) -> tuple[dict[str, Any], list[Note]]:
    """Facts about the ranks of an attempt, and a note on the one that lags, if one does."""
    labelled = np.isfinite(column(rows, "_rank"))
    ranks, rank_index = np.unique(column(rows, "_rank")[labelled], return_inverse=True)
    if len(ranks) < 2:
        return {}, []
    facts: dict[str, Any] = {"ranks": len(ranks)}
    steps, step_index, copies = np.unique(rows["step"][labelled], return_inverse=True, return_counts=True)
    shared = copies >= max(2, len(ranks) // 2)
    shared[0] = False

    def by_rank(name: str) -> Floats:
        table = np.full((int(shared.sum()), len(ranks)), np.nan)
        keep = shared[step_index]
        table[(np.cumsum(shared) - 1)[step_index[keep]], rank_index[keep]] = column(rows, name)[labelled][
            keep
        ]
        return table[np.flatnonzero(np.isfinite(table).sum(axis=1) >= 2)]

    seconds, times = by_rank("seconds"), by_rank("time")
    pace = np.diff(np.nanmin(times, axis=1)) / np.diff(steps[shared]) if len(times) == shared.sum() else []
    if len(seconds) >= _ENOUGH:
        medians = [_quantile(each, 0.5) for each in seconds.T]
        facts["rank_seconds"] = {
            str(int(r)): m for r, m in zip(ranks, medians, strict=True) if np.isfinite(m)
        }
        pace = medians
    usual = _quantile(np.asarray(pace, np.float64), 0.5)
    for table, least, words in (
        (seconds, _SLOWER, "takes {:.3g} s a step longer than the others"),
        (times, _LATER, "reports each step {:.3g} s after the others, unless its clock differs"),
    ):
        if len(table) >= _ENOUGH and usual > 0:
            # The lower median, so that of two ranks the slower is measured against the faster.
            middle = np.sort(table)[np.arange(len(table)), (np.isfinite(table).sum(axis=1) - 1) // 2]
            excess = (table - middle[:, None]).T
            floor = np.nan_to_num([_quantile(each, _MOSTLY) for each in excess])
            if floor.max() > least * usual:
                worst = int(floor.argmax())
                message = f"Rank {ranks[worst]:.0f} {words.format(_quantile(excess[worst], 0.5))}."
                return facts | {"lagging_rank": int(ranks[worst])}, [Note("lagging-rank", message)]
    return facts, []


def stopped_first(rows: Rows) -> int | None:
    """The one rank whose last step is earlier than every other's."""
    rank = column(rows, "_rank")
    if (column(rows, "_copies") > 1).any():
        return None
    ranks, index = np.unique(rank[np.isfinite(rank)], return_inverse=True)
    last = np.zeros(len(ranks))
    np.maximum.at(last, index, rows["step"][np.isfinite(rank)])
    return int(ranks[last.argmin()]) if len(ranks) > 1 and (last == last.min()).sum() == 1 else None


def _quantile(values: Floats, share: float) -> float:
    known = np.sort(values[np.isfinite(values)])
    return float(known[round(share * (len(known) - 1))]) if len(known) else np.nan
