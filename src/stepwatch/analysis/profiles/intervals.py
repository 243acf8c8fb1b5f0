"""Stretches of time as arrays of starts and ends."""

import numpy as np

from stepwatch.model.profile import Spans
from stepwatch.model.steps import Floats


def union(*sets: Spans) -> Spans:
    """The moments that any of them covers, as spans that are in order and apart."""
    start, end = (np.concatenate(each) for each in zip(*sets, strict=True))
    if not len(start):
        return Spans(start, end)
    order = np.argsort(start, kind="stable")
    start, reach = start[order], np.maximum.accumulate(end[order])
    first = np.append(True, start[1:] > reach[:-1])
    return Spans(start[first], reach[np.append(first[1:], True)])


def covered(spans: Spans, bounds: Floats) -> Floats:
    """How much of the time between each two bounds a `union` covers."""
    whole = np.append(0.0, np.cumsum(spans.end - spans.start))
    begun = np.searchsorted(spans.start, bounds)
    still_to_run = np.maximum(np.append(-np.inf, spans.end)[begun] - bounds, 0)
    until: Floats = whole[begun] - still_to_run
    return np.diff(until)
