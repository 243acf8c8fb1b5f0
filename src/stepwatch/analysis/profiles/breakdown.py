"""From a timeline to where its time went. No moment is counted twice."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.profile import (
    ATTENTION,
    COLLECTIVES,
    COPIES,
    GEMM,
    IDLE,
    OTHER,
    UNATTRIBUTED,
    Kernel,
    Operation,
    Profile,
    Timeline,
)
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats, Mask

CATEGORIES = (GEMM, ATTENTION, OTHER, COLLECTIVES, COPIES)
"""Where several run at once, the moment goes to the first: so only exposed communication is `collectives`."""
_DEEPEST, _AT_ONCE = 32, 1 << 18
_TICK = 1e-10
"""Less than any profiler resolves, and more than the rounding of its times."""


def breakdown(timeline: Timeline, category_of: Callable[[Operation], str]) -> Profile:
    """The kernels and categories of one process."""
    named = [category_of(operation) for operation in timeline.operations]
    order = [*sorted(set(named) - set(CATEGORIES)), *CATEGORIES]  # the user's own are computation
    level = np.array([order.index(name) for name in named], np.uint8)[timeline.operation]
    totals, outer = _own_time(timeline)
    calls = np.bincount(timeline.operation, timeline.calls, len(named))
    kernels = [
        Kernel(operation.name, category, int(count), float(seconds), operation.transfer)
        for operation, category, count, seconds in zip(timeline.operations, named, calls, totals, strict=True)
        if count
    ]
    devices = np.unique(timeline.device)
    hidden = None
    if timeline.calls is None:
        times, hidden = _wall_time(timeline, level, outer, order)
        whole = float((timeline.start + timeline.seconds).max()) * len(devices)
        times[IDLE] = max(0.0, whole - sum(times.values()))
    else:
        times = dict(zip(order, np.bincount(level, timeline.seconds, len(order)).tolist(), strict=True))
    ran = [
        (operation.origin, float(seconds))
        for operation, count, seconds in zip(timeline.operations, calls, totals, strict=True)
        if count
    ]
    return Profile(
        kernels=_summed(kernels),
        categories=times,
        passes=_totals((origin.training_pass or UNATTRIBUTED, seconds) for origin, seconds in ran),
        functions=_totals((origin.function or UNATTRIBUTED, seconds) for origin, seconds in ran),
        hidden_collectives=hidden,
        devices=len(devices),
        steps=timeline.steps,
        notes=timeline.notes,
    )


def combined(parts: Sequence[Profile]) -> Profile:
    """Several ranks, or several captures, as one."""
    notes = [note for part in parts for note in part.notes]
    steps = {part.steps for part in parts}
    if len(steps) > 1:
        notes.append(Note("uneven-steps", "The files hold different numbers of steps, so times are totals."))
    hidden = [part.hidden_collectives for part in parts if part.hidden_collectives is not None]
    return Profile(
        kernels=_summed([kernel for part in parts for kernel in part.kernels]),
        categories=_totals(each for part in parts for each in part.categories.items()),
        passes=_totals(each for part in parts for each in part.passes.items()),
        functions=_totals(each for part in parts for each in part.functions.items()),
        hidden_collectives=sum(hidden) if len(hidden) == len(parts) else None,
        devices=sum(part.devices for part in parts),
        steps=steps.pop() if len(steps) == 1 else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def _totals(times: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, seconds in times:
        totals[name] = totals.get(name, 0.0) + seconds
    return totals


def _summed(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """One entry a name, in the category where it spent most."""
    longest = {kernel.name: kernel for kernel in sorted(kernels, key=lambda kernel: kernel.seconds)}
    calls: Counter[str] = Counter()
    seconds = dict.fromkeys(longest, 0.0)
    for kernel in kernels:
        calls[kernel.name] += kernel.calls
        seconds[kernel.name] += kernel.seconds
    summed = (Kernel(name, k.category, calls[name], seconds[name], k.transfer) for name, k in longest.items())
    return tuple(sorted(summed, key=lambda kernel: (-kernel.seconds, kernel.name)))


def _own_time(timeline: Timeline) -> tuple[Floats, Mask]:
    """Each operation's time less that of the events inside it, and which events have any inside."""
    own = np.bincount(timeline.operation, timeline.seconds, len(timeline.operations)).astype(float)
    outer = np.zeros(len(timeline.seconds), bool)
    if timeline.lane is None:
        return own, outer
    by_lane = np.argsort(timeline.lane, kind="stable").astype(np.int32)
    for rows in np.split(by_lane, np.cumsum(np.bincount(timeline.lane))[:-1]):
        rows = rows[np.lexsort((-timeline.seconds[rows], timeline.start[rows]))]
        parents = None
        for _ in range(_DEEPEST):  # peel off the outermost events, and charge them to the layer before
            ends = timeline.start[rows] + timeline.seconds[rows]
            inside = np.append(False, ends[1:] <= np.maximum.accumulate(ends)[:-1] + _TICK)[: len(rows)]
            if parents is not None:
                np.subtract.at(own, timeline.operation[parents[~inside]], timeline.seconds[rows[~inside]])
                outer[parents[timeline.seconds[rows] > 0]] = True
            if not inside.any():
                break
            parents, rows = rows[~inside][np.cumsum(~inside)[inside] - 1], rows[inside]
    return np.maximum(own, 0, out=own), outer


def _wall_time(
    timeline: Timeline, level: NDArray[np.uint8], outer: Mask, order: list[str]
) -> tuple[dict[str, float], float]:
    """Each category gets what it adds to the time that those before it cover."""
    # A loop or a call gets only what its contents leave, so that a collective inside one is not hidden by it.
    layers = order * 2 if outer.any() else order
    talking = order.index(COLLECTIVES)
    covered = np.zeros(len(layers) + 1)
    by_start = np.argsort(timeline.start)
    for device in np.unique(timeline.device):
        reached = np.zeros(len(covered))
        for rows in np.array_split(by_start, 1 + len(by_start) // _AT_ONCE):
            rows = rows[timeline.device[rows] == device]
            start, layer = timeline.start[rows], level[rows] + outer[rows] * len(order)
            end = start + timeline.seconds[rows]
            for index, chosen in enumerate(
                [*(layer <= each for each in range(len(layers))), layer == talking]
            ):
                reach = np.maximum.accumulate(np.append(reached[index], end[chosen]))
                covered[index] += (reach[1:] - np.maximum(start[chosen], reach[:-1])).sum()
                reached[index] = reach[-1]
    gained = np.maximum(np.diff(covered[:-1], prepend=0), 0)
    times = dict(zip(order, gained.reshape(-1, len(order)).sum(axis=0).tolist(), strict=True))
    return times, max(float(covered[-1] - gained[talking]), 0.0)
