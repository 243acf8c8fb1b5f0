"""Which events belong to a profile's whole steps, and when each step begins and ends on each device.

A device runs behind its host, so a profile opens with the tail of an earlier step, and the host's marks lie beside
the device's steps. An event belongs to the step that launched it, and a step ends with its last event.
"""

from dataclasses import dataclass

import numpy as np

from stepwatch.model.profile import StepMarks, Timeline
from stepwatch.model.steps import Floats, Ints, Mask

_STUB = 0.5
"""A first or last step that launches less than this share of the usual number of events is no whole step."""
_UNEVEN = 0.02
"""By what share steps may differ in their number of events, where they must be told apart by that."""


@dataclass(frozen=True)
class WholeSteps:
    numbers: Ints
    """A profile that marks no steps counts as one."""
    inside: Mask
    """For each event, whether it belongs to one of them."""
    bounds: dict[int, Floats]
    """By device: when the first began, and when each ended."""


def whole_steps(timeline: Timeline) -> WholeSteps:
    """By the host's marks where they can be tied to the events, or else by the number of steps alone."""
    if timeline.marks and (tied := _by_marks(timeline, timeline.marks)):
        return tied
    devices, everything = np.unique(timeline.device).tolist(), np.ones(len(timeline.start), bool)
    if not timeline.steps:
        whole = np.array([timeline.start.min(), timeline.end.max()])
        return WholeSteps(np.arange(1), everything, dict.fromkeys(devices, whole))
    bounds = {device: _by_count(timeline, timeline.device == device, timeline.steps) for device in devices}
    return WholeSteps(np.arange(timeline.steps), everything, bounds)


def _by_marks(timeline: Timeline, marks: StepMarks) -> WholeSteps | None:
    launched = _launch_times(timeline, marks)
    if launched is None:
        return None
    count = len(marks.numbers)
    step = np.searchsorted(marks.spans.start, launched, "right") - 1
    if not marks.only_dispatch:
        step[launched > marks.spans.end[-1]] = count
    sizes = np.bincount(step + 1, minlength=count + 2)[1:-1]
    if not sizes.any():
        return None
    whole = np.flatnonzero(sizes >= _STUB * np.median(sizes[sizes > 0]))
    if marks.only_dispatch and len(whole) < count:  # other threads launched the steps' work, and later
        return None
    kept = slice(whole[0], whole[-1] + 1)
    step -= whole[0]
    inside = (step >= 0) & (step <= whole[-1] - whole[0])
    is_kernel = ~np.array([each.transfer for each in timeline.operations], bool)[timeline.operation]
    end, bounds = timeline.end, {}
    for device in np.unique(timeline.device[inside]).tolist():
        own = timeline.device == device
        ends = marks.spans.end[kept].copy()
        np.maximum.at(ends, step[own & inside], end[own & inside])
        ends = np.maximum.accumulate(ends)
        first_kernel = timeline.start[own & inside & is_kernel].min(initial=ends[0])
        began = min(marks.spans.start[kept][0] + _lag(ends, marks, kept), first_kernel)
        tail = end[own & (step < 0)].max(initial=began)
        bounds[device] = np.append(min(tail, ends[0]), ends)
    return WholeSteps(marks.numbers[kept], inside, bounds)


def _lag(ends: Floats, marks: StepMarks, kept: slice) -> float:
    """How long after the host has begun a step the device usually ends the one before."""
    following = marks.spans.start[kept][1:]
    return float(np.median(ends[:-1] - following) if len(following) else ends[0] - marks.spans.end[kept][0])


def _launch_times(timeline: Timeline, marks: StepMarks) -> Floats | None:
    """An event whose launch is not in the profile goes with the one before it in its stream."""
    launched, start = timeline.launched, timeline.start
    if launched is None or timeline.lane is None:
        return None if marks.only_dispatch else start
    known = np.isfinite(launched)
    order = np.lexsort((start, timeline.lane))
    lanes = timeline.lane[order]
    before = np.maximum.accumulate(np.where(known[order], np.arange(len(order)), 0))
    times = np.empty(len(order))
    times[order] = np.where(known[order][before] & (lanes[before] == lanes), launched[order][before], -np.inf)
    unseen_stream = ~np.isin(timeline.lane, timeline.lane[known]) & (start > start[known].min())
    return np.where(unseen_stream, start, times)


def _by_count(timeline: Timeline, own: Mask, steps: int) -> Floats:
    """Each step runs the same kernels. The first is taken to follow a pause as long as the others do."""
    order = np.argsort(timeline.start[own], kind="stable")
    start, reach = timeline.start[own][order], np.maximum.accumulate(timeline.end[own][order])
    if steps == 1 or len(start) < steps:
        return np.linspace(start[0], reach[-1], steps + 1)
    pauses = np.maximum(start[1:] - reach[:-1], 0)
    slack = int(_UNEVEN * len(start) / steps)
    near = (np.arange(1, steps) * len(start) // steps - 1)[:, None] + np.arange(-slack, slack + 1)
    last = near[np.arange(steps - 1), pauses[near].argmax(axis=1)]
    return np.concatenate([[start[0] - np.median(pauses[last])], reach[last], reach[-1:]])
