"""The usual, small differences between hosts."""

import numpy as np

from stepwatch.analysis.changes.plain import OF_A_HOST
from stepwatch.model.steps import Floats, Ints, Mask

SPREAD, SPREAD_BY_CASE = 0.015, 1e-6
"""By how much hosts are expected to differ at least: for all cases, and for each case besides."""


def offsets_of(residuals: Floats, hosts: Ints) -> tuple[Floats, Mask]:
    """What each host adds to every case and then to each; and the values of hosts that have had no other night.

    Both tables have a row for each night and a column for each case. A night's offset comes from the host's other
    nights, so a name that never returns explains nothing. Where most never return, that is only more noise.
    """
    known = np.isfinite(residuals)
    nights, cases = np.nonzero(known)
    values = np.clip(residuals[known], -OF_A_HOST, OF_A_HOST)
    _, host = np.unique(hosts[known], return_inverse=True)
    visits, visit = np.unique(host * len(residuals) + nights, return_inverse=True)
    runs = np.bincount(visit)
    of_all = _from_the_others(np.bincount(visit, values) / runs, visits // len(residuals), SPREAD)[visit]
    _, pair = np.unique(host * residuals.shape[1] + cases, return_inverse=True)
    offsets = np.zeros(residuals.shape)
    own = of_all + _from_the_others(values - of_all, pair, SPREAD_BY_CASE)
    # What all of a case's hosts add is its level. Left in, it would build up from night to night.
    offsets[known] = own - np.bincount(cases, own)[cases] / np.bincount(cases)[cases]
    is_new = np.zeros(residuals.shape, bool)
    is_new[known] = np.bincount(visits // len(residuals))[host] == 1
    return offsets, is_new & (2 * is_new.sum() < known.sum())


def _from_the_others(values: Floats, keys: Ints, least_spread: float) -> Floats:
    """Each value as the others of its key predict it: their mean, shrunk by how well values of one key agree."""
    others, their_sum = np.bincount(keys)[keys] - 1, np.bincount(keys, values)[keys] - values
    repeated = others > 0
    if not repeated.any():
        return np.zeros(len(values))
    between = float(np.mean((values * their_sum)[repeated] / others[repeated]))
    within = max(float(np.mean(values[repeated] ** 2)) - between, 1e-12)
    return np.asarray(their_sum / (others + within / max(between, least_spread**2)))
