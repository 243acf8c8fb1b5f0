"""The level of some values, which one stray value does not move."""

import numpy as np

from stepwatch.model.steps import Floats

CLIP = 3.0
"""Standard deviations from the median beyond which a value counts for no more."""


def level_of(costs: Floats, sd: float) -> float:
    """The mean of the values that lie near their median."""
    middle = float(np.sort(costs)[(len(costs) - 1) // 2])
    return float(costs[np.abs(costs - middle) <= CLIP * sd].mean())


def medians(table: Floats) -> Floats:
    """Of each column, without its NaNs. It is many times as fast as NumPy's own."""
    ordered, counts = np.sort(table, axis=0), np.isfinite(table).sum(axis=0)
    columns = np.arange(table.shape[1])
    return np.asarray((ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2)


def means(table: Floats, axis: int = 0) -> Floats:
    """Without the NaNs, and NaN where there is nothing else."""
    known = np.isfinite(table)
    with np.errstate(invalid="ignore"):
        return np.asarray(np.where(known, table, 0).sum(axis) / known.sum(axis))
