"""The detector's entrance: many suites in one call are far quicker than one by one."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from stepwatch.analysis.changes.panel import Panel, Trace, nights_of, turns_of
from stepwatch.analysis.changes.shifts import FollowedSuite
from stepwatch.analysis.changes.tracker import Tracker

Upgraded = Callable[[Trace, int], bool]
"""Whether the software or the settings of a series changed at one of its runs."""

_COLUMNS = 1000
"""Series that advance at once: few enough for the processor's cache."""


def follow(suites: Sequence[Sequence[Trace]], upgraded: Upgraded | None = None) -> list[FollowedSuite]:
    """Follow each suite by itself. No suite and no trace may be empty."""
    nights = [nights_of([trace.times for trace in suite]) for suite in suites]
    most_repeats = [max(int(turns_of(own).max()) for own in suite) for suite in nights]
    shapes = [
        (repeats.bit_length(), max(int(own[-1]) for own in suite))
        for repeats, suite in zip(most_repeats, nights, strict=True)
    ]
    found: dict[int, FollowedSuite] = {}
    for batch in _batches(shapes, [len(suite) for suite in suites]):
        panel = Panel([suites[i] for i in batch], [nights[i] for i in batch])
        asked = partial(_ask, upgraded, panel) if upgraded else None
        with np.errstate(invalid="ignore"):  # NaN stands for "no run"
            found |= zip(batch, Tracker(panel, asked).follow(), strict=True)
    return [found[i] for i in range(len(suites))]


def _ask(upgraded: Upgraded, panel: Panel, column: int, run: int) -> bool:
    return upgraded(panel.traces[column], run)


def _batches(shapes: Sequence[tuple[int, int]], sizes: Sequence[int]) -> Iterator[list[int]]:
    """Suites go together where they have about as many rounds a night, so that few cells are empty."""
    batch: list[int] = []
    columns = 0
    for i in sorted(range(len(shapes)), key=shapes.__getitem__):
        if batch and (shapes[i][0] != shapes[batch[0]][0] or columns + sizes[i] > _COLUMNS):
            yield batch
            batch, columns = [], 0
        batch.append(i)
        columns += sizes[i]
    if batch:
        yield batch
