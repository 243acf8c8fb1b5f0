"""What one rank did in each step, as far as its own trace tells. Only the other ranks show what was waiting."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.profiles.breakdown import wrappers
from stepwatch.analysis.profiles.intervals import covered, union
from stepwatch.analysis.profiles.whole_steps import WholeSteps
from stepwatch.model.profile import COLLECTIVES, COPIES, Spans, Timeline
from stepwatch.model.steps import Floats, Ints, Mask

_POINT_TO_POINT = re.compile(r"(?i)(^|:)(send|recv|recvAnySource)(-done)?(\.\d+)?$")


@dataclass(frozen=True, kw_only=True)
class Activity:
    """The four arrays of seconds have an entry for each step, and add up to its length."""

    numbers: Ints
    bounds: Floats
    compute: Floats
    exposed: Floats
    """In collectives, with no computation beside them."""
    input: Floats
    host: Floats
    computing: Spans
    collectives: dict[tuple[str, str], Spans]
    """In order, by their name and their group of ranks."""
    sends_and_receives: Spans


def activities(timeline: Timeline, steps: WholeSteps, categories: Sequence[str]) -> Iterator[Activity]:
    """Of each device that computes. `categories` has that of each operation."""
    category = np.array(categories)
    talks, copies = ((category == name)[timeline.operation] for name in (COLLECTIVES, COPIES))
    computes = ~talks & ~copies & ~wrappers(timeline, talks | copies)
    for device in _devices(timeline, steps, ~copies):
        own = steps.inside & (timeline.device == device)
        bounds = steps.bounds[device]
        computing = union(timeline.spans(own & computes))
        busy = union(timeline.spans(own))
        in_kernels, in_collectives_too, in_copies_too, in_input_too = (
            covered(spans, bounds)
            for spans in (
                computing,
                union(computing, timeline.spans(own & talks)),
                busy,
                union(busy, timeline.inputs),
            )
        )
        exposed = in_collectives_too - in_kernels
        collectives, sends_and_receives = _communication(timeline, own & talks)
        yield Activity(
            numbers=steps.numbers,
            bounds=bounds,
            compute=in_copies_too - exposed,
            exposed=exposed,
            input=in_input_too - in_copies_too,
            host=np.diff(bounds) - in_input_too,
            computing=computing,
            collectives=collectives,
            sends_and_receives=sends_and_receives,
        )


def _devices(timeline: Timeline, steps: WholeSteps, is_kernel: Mask) -> list[int]:
    """A process that is one rank of several has one device, whatever it also runs on a neighbour's."""
    kernels = np.bincount(timeline.device[steps.inside & is_kernel], minlength=1)
    if timeline.process.world > 1 and kernels.any():
        return [int(kernels.argmax())]
    return [int(device) for device in np.flatnonzero(kernels)]


def _communication(timeline: Timeline, chosen: Mask) -> tuple[dict[tuple[str, str], Spans], Spans]:
    rows = np.flatnonzero(chosen)
    rows = rows[np.lexsort((timeline.start[rows], timeline.operation[rows]))]
    kinds, firsts = np.unique(timeline.operation[rows], return_index=True)
    collectives, direct = {}, np.zeros(len(chosen), bool)
    for kind, own in zip(kinds, np.split(rows, firsts[1:]), strict=False):
        operation = timeline.operations[kind]
        if _POINT_TO_POINT.search(operation.name) or _POINT_TO_POINT.search(operation.hint):
            direct[own] = True
        else:
            collectives[operation.name, operation.group or f"{operation.origin}"] = timeline.spans(own)
    return collectives, timeline.spans(direct)
