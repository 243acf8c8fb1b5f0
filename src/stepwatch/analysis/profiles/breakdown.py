"""From a timeline to where its time went. No moment is counted twice."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.profiles.whole_steps import WholeSteps
from stepwatch.model.profile import (
    ATTENTION,
    COLLECTIVES,
    COPIES,
    GEMM,
    IDLE,
    OTHER,
    UNATTRIBUTED,
    Kernel,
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


def breakdown(timeline: Timeline, steps: WholeSteps, named: Sequence[str]) -> Profile:
    """The kernels and categories of one process. `named` has the category of each operation."""
    outside, timeline = timeline.only(~steps.inside), timeline.only(steps.inside)
    order = [*sorted(set(named) - set(CATEGORIES)), *CATEGORIES]  # the user's own are computation
    level = np.array([order.index(name) for name in named], np.uint8)[timeline.operation]
    totals, calls = _own_time(timeline).tolist(), _calls(timeline)
    totals_outside, calls_outside = _own_time(outside).tolist(), _calls(outside)
    kernels = [
        Kernel(
            each.name, named[at], calls[at], totals[at], each.transfer, calls_outside[at], totals_outside[at]
        )
        for at, each in enumerate(timeline.operations)
        if calls[at] or calls_outside[at]
    ]
    hidden = None
    if timeline.calls is None:
        times, hidden = _wall_time(timeline, level, order)
        whole = sum(float(bounds[-1] - bounds[0]) for bounds in steps.bounds.values())
        times[IDLE] = max(0.0, whole - sum(times.values()))
    else:
        times = dict(zip(order, np.bincount(level, timeline.seconds, len(order)).tolist(), strict=True))
    ran = [(each.origin, totals[at]) for at, each in enumerate(timeline.operations) if calls[at]]
    count = len(steps.numbers) if timeline.steps else None
    return Profile(
        kernels=_summed(kernels),
        categories=times,
        passes=_totals((origin.training_pass or UNATTRIBUTED, seconds) for origin, seconds in ran),
        functions=_totals((origin.function or UNATTRIBUTED, seconds) for origin, seconds in ran),
        hidden_collectives=hidden,
        devices=len(steps.bounds),
        steps=count,
        device_steps=count and count * len(steps.bounds),
        notes=timeline.notes,
    )


def combined(parts: Sequence[Profile]) -> Profile:
    """Several ranks, or several captures, as one."""
    notes = [note for part in parts for note in part.notes]
    steps = [part.steps or 0 for part in parts]
    if any(steps) and not all(steps):
        notes.append(Note("uneven-steps", "Only some of the files mark their steps, so times are totals."))
    hidden = [part.hidden_collectives for part in parts if part.hidden_collectives is not None]
    return Profile(
        kernels=_summed([kernel for part in parts for kernel in part.kernels]),
        categories=_totals(each for part in parts for each in part.categories.items()),
        passes=_totals(each for part in parts for each in part.passes.items()),
        functions=_totals(each for part in parts for each in part.functions.items()),
        hidden_collectives=sum(hidden) if len(hidden) == len(parts) else None,
        devices=sum(part.devices for part in parts),
        steps=min(steps) or None,
        device_steps=sum(part.device_steps or 0 for part in parts) if all(steps) else None,
        notes=tuple(dict.fromkeys(notes)),
    )


def wrappers(timeline: Timeline, inner: Mask) -> Mask:
    """The loops and calls that have one of the `inner` events inside them. They must not hide it."""
    found = np.zeros(len(inner), bool)
    if timeline.lane is None:
        return found
    for lane in np.unique(timeline.lane[inner]):
        on_it = timeline.lane == lane
        inside, around = timeline.spans(on_it & inner), timeline.spans(on_it & ~inner)
        order = np.argsort(inside.start)
        following = np.searchsorted(inside.start[order], around.start)
        found[on_it & ~inner] = np.append(inside.end[order], np.inf)[following] <= around.end + _TICK
    return found


def _calls(timeline: Timeline) -> list[int]:
    return [int(count) for count in np.bincount(timeline.operation, timeline.calls, len(timeline.operations))]


def _totals(times: Iterable[tuple[str, float]]) -> dict[str, float]:
    totals: dict[str, float] = {}
    for name, seconds in times:
        totals[name] = totals.get(name, 0.0) + seconds
    return totals


def _summed(kernels: Sequence[Kernel]) -> tuple[Kernel, ...]:
    """One entry a name, in the category where it spent most."""
    namesakes: dict[str, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        namesakes[kernel.name].append(kernel)
    summed = (
        replace(
            max(alike, key=lambda kernel: kernel.seconds),
            calls=sum(kernel.calls for kernel in alike),
            seconds=sum(kernel.seconds for kernel in alike),
            calls_outside=sum(kernel.calls_outside for kernel in alike),
            seconds_outside=sum(kernel.seconds_outside for kernel in alike),
        )
        for alike in namesakes.values()
    )
    return tuple(sorted(summed, key=lambda kernel: (-kernel.seconds, kernel.name)))


def _own_time(timeline: Timeline) -> Floats:
    """Each operation's time less that of the events inside it."""
    own: Floats = np.bincount(timeline.operation, timeline.seconds, len(timeline.operations)).astype(float)
    if timeline.lane is None:
        return own
    by_lane = np.argsort(timeline.lane, kind="stable").astype(np.int32)
    for rows in np.split(by_lane, np.cumsum(np.bincount(timeline.lane))[:-1]):
        rows = rows[np.lexsort((-timeline.seconds[rows], timeline.start[rows]))]
        parents = None
        for _ in range(_DEEPEST):  # peel off the outermost events, and charge them to the layer before
            ends = timeline.start[rows] + timeline.seconds[rows]
            inside = np.append(False, ends[1:] <= np.maximum.accumulate(ends)[:-1] + _TICK)[: len(rows)]
            if parents is not None:
                np.subtract.at(own, timeline.operation[parents[~inside]], timeline.seconds[rows[~inside]])
            if not inside.any():
                break
            parents, rows = rows[~inside][np.cumsum(~inside)[inside] - 1], rows[inside]
    return own.clip(min=0)


def _wall_time(
    timeline: Timeline, level: NDArray[np.uint8], order: list[str]
) -> tuple[dict[str, float], float]:
    """Each category gets what it adds to the time that those before it cover."""
    # A loop or a call gets only what its contents leave, so that a collective inside one is not hidden by it.
    talking = order.index(COLLECTIVES)
    outer = wrappers(timeline, level >= talking)
    layers = order * 2 if outer.any() else order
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
