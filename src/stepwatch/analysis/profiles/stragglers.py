"""Whether one rank holds the others up. Traces and logs are judged by this one rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt

import numpy as np

from stepwatch.analysis.stats.student import critical
from stepwatch.model.ranks import Delay, Part
from stepwatch.model.steps import Floats, Ints

LEAST = 0.02
"""As a share of the step: a smaller delay is no finding, however sure."""
_PLAIN, _MOST_STEPS = 0.2, 0.8
"""A lead of a fifth of the step, in four steps of five, needs no statistics."""
_BY_CHANCE = 0.002
"""How often ranks that are alike may yield a straggler."""


@dataclass(frozen=True)
class Lead:
    """By how many seconds a step the last rank arrives after the median of the others."""

    columns: Ints
    """For each step, the column of that rank."""
    seconds: float
    moves: bool


def find_lead(own: Floats, step: float) -> Lead | None:
    """`own` has a row for each step, with each rank's time before it meets the others; NaN where unknown."""
    if not len(own) or own.shape[1] < 2 or not step > 0:
        return None
    plain = _PLAIN * step
    # Clipped, so that one stall neither makes a straggler nor hides one.
    excess = np.clip(own - np.nanmedian(own, axis=1, keepdims=True), -plain, plain)
    candidate = np.full(len(own), np.nansum(excess, axis=0).argmax())
    leads = _leads(own, candidate)
    if _is_plain(leads, plain) or _is_steady(np.clip(leads, -plain, plain), LEAST * step, own.shape[1]):
        return Lead(candidate, float(leads.mean()), moves=False)
    last = np.nanargmax(own, axis=1)
    leads = _leads(own, last)
    if _is_plain(leads, plain) and len(set(last.tolist())) > 1:
        return Lead(last, float(leads.mean()), moves=True)
    return None


def straggler_of(lead: Lead, ranks: Floats | Ints, parts: Mapping[Part, Floats]) -> Delay:
    """With the part in which it is furthest ahead of the others. Each part is a table like `own`."""
    ahead = {part: _leads(table, lead.columns).sum() for part, table in parts.items()}
    rank = None if lead.moves else int(ranks[lead.columns[0]])
    return Delay(max(ahead, key=ahead.__getitem__), rank, lead.seconds, lead.moves)


def _leads(table: Floats, columns: Ints) -> Floats:
    """One column of each row less the median of the rest, in the rows that have both."""
    rows = np.arange(len(table))
    others = table.copy()
    others[rows, columns] = np.nan
    known = np.isfinite(table[rows, columns]) & np.isfinite(others).any(axis=1)
    leads: Floats = table[rows, columns][known] - np.nanmedian(others[known], axis=1)
    return leads


def _is_plain(leads: Floats, plain: float) -> bool:
    return len(leads) > 0 and bool((leads >= plain).mean() >= _MOST_STEPS)


def _is_steady(leads: Floats, least: float, ranks: int) -> bool:
    """Student's test, allowing for the choice of the worst among so many ranks."""
    if len(leads) < 2 or leads.mean() < least:
        return False
    error = leads.std(ddof=1) / sqrt(len(leads))
    return bool(leads.mean() > error * critical(2 * _BY_CHANCE / ranks, len(leads) - 1))
