"""Collects events, a batch at a time."""

from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from stepwatch.model.profile import Operation, Timeline
from stepwatch.model.run import Note

Lane = tuple[Hashable, Hashable]
"""A device, and a stream or thread."""
_ENDLESS = 1e30
"""Beyond any clock in any unit, and far enough from infinity for sums."""


class Numbers(dict[Any, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return len(self) - 1


class TimelineBuilder:
    """Keeps 24 bytes an event. Operations are any keys, and times any unit, until `finish`."""

    def __init__(self) -> None:
        self.operations, self.lanes = Numbers(), Numbers()
        self._operation, self._lane = array("i"), array("i")
        self._start, self._length = array("d"), array("d")
        self._zero: int | None = None

    def __len__(self) -> int:
        return len(self._lane)

    def zero(self, time: int) -> int:
        """The first time that this was asked about. Counting from it keeps huge clock values exact as floats."""
        self._zero = time if self._zero is None else self._zero
        return self._zero

    def add(self, events: Sequence[tuple[Hashable, Lane, Any, Any]]) -> None:
        """Each event is its operation, lane, start and length."""
        if events:
            operations, lanes = self.operations, self.lanes
            self._operation.fromlist([operations[event[0]] for event in events])
            self._lane.fromlist([lanes[event[1]] for event in events])
            self._start.fromlist([float(event[2]) for event in events])
            self._length.fromlist([float(event[3]) for event in events])

    def finish(
        self,
        unit: float,
        describe: Callable[[Any], Operation | None],
        device_of: Callable[[Lane], Hashable | None] = lambda lane: lane[0],
        steps: int | None = None,
        notes: Sequence[Note] = (),
    ) -> Timeline:
        """The timeline of the events that have both a description and a device. `unit` is in seconds."""
        described = [describe(key) for key in self.operations]
        devices, kept = Numbers(), Numbers()
        on = np.array([-1 if (d := device_of(lane)) is None else devices[d] for lane in self.lanes], np.int32)
        renumbered = np.array([-1 if each is None else kept[each] for each in described], np.int32)
        lane, start, length = (
            np.frombuffer(self._lane, np.int32),
            np.frombuffer(self._start),
            np.frombuffer(self._length),
        )
        operation, device = renumbered[np.frombuffer(self._operation, np.int32)], on[lane]
        wanted = (operation >= 0) & (device >= 0)
        keep = wanted & (length >= 0) & (length < _ENDLESS) & (start > -_ENDLESS) & (start < _ENDLESS)
        if untimed := np.count_nonzero(wanted) - np.count_nonzero(keep):
            message = f"Events that end before they start, or have an endless time ({untimed:,} in all), are left out."
            notes = [*notes, Note("events-left-out", message)]
        if not keep.all():
            operation, device, lane = operation[keep], device[keep], lane[keep]
            start, length = start[keep], length[keep]
        start -= start.min() if len(start) else 0
        start *= unit
        length *= unit
        return Timeline(
            operations=list(kept),
            operation=operation,
            device=device,
            lane=lane,
            start=start,
            seconds=length,
            steps=steps or None,
            notes=tuple(notes),
        )
