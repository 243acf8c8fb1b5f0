"""Collects events, a batch at a time."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from stepwatch.model.profile import Operation, Spans, StepMarks, Timeline
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats, Ints
from stepwatch.text import natural_order

Lane = tuple[Hashable, Hashable]
"""A device, and a stream or thread."""
_ENDLESS = 1e30
"""Beyond any clock in any unit, and far enough from infinity for sums."""


class Numbers(dict[Any, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = len(self)
        return len(self) - 1


class HostEvents:
    """What the host did: its launches, its steps and its fetching of batches. Times are in the events' unit."""

    def __init__(self, only_dispatch: bool) -> None:
        self._only_dispatch = only_dispatch
        self._launch, self._launched = array("q"), array("d")
        self._steps: dict[int, tuple[float, float]] = {}
        self._inputs: dict[Lane, list[tuple[float, float]]] = defaultdict(list)
        self._training: Lane | None = None

    @property
    def steps(self) -> int:
        return len(self._steps)

    def add_launches(self, launches: Sequence[tuple[int, Any]]) -> None:
        """Each is the number that its device events carry, and its time."""
        self._launch.fromlist([launch[0] for launch in launches])
        self._launched.fromlist([float(launch[1]) for launch in launches])

    def add_step(self, number: int, lane: Lane, start: float, length: float) -> None:
        if _is_timed(start, length):
            self._steps.setdefault(number, (start, start + length))
            self._training = self._training or lane

    def add_input(self, lane: Lane, start: float, length: float) -> None:
        if _is_timed(start, length):
            self._inputs[lane].append((start, start + length))

    def launch_times(self, launches: Ints) -> Floats | None:
        if not self._launch:
            return None
        numbers, first = np.unique(np.frombuffer(self._launch, np.int64), return_index=True)
        place = np.minimum(np.searchsorted(numbers, launches), len(numbers) - 1)
        times = np.frombuffer(self._launched)[first][place]
        known = (numbers[place] == launches) & (launches > 0) & (np.abs(times) < _ENDLESS)
        return np.where(known, times, np.nan) if known.any() else None

    def marks(self, zero: float, unit: float) -> StepMarks | None:
        """None where the steps do not follow one another, so that only their number is of use."""
        numbers = sorted(self._steps, key=self._steps.__getitem__)
        spans = _spans([self._steps[number] for number in numbers], zero, unit)
        middles = (spans.start + spans.end) / 2
        if not numbers or (spans.start[1:] < middles[:-1]).any():
            return None
        return StepMarks(np.array(numbers, np.int64), spans, self._only_dispatch)

    def inputs(self, zero: float, unit: float) -> Spans:
        """A thread that only prefetches is always fetching, and nobody need be waiting for it."""
        lanes = [self._training] if self._training else list(self._inputs)
        return _spans([span for lane in lanes for span in self._inputs[lane]], zero, unit)


def _is_timed(start: float, length: float) -> bool:
    return abs(start) < _ENDLESS and 0 <= length < _ENDLESS


def _spans(pairs: Sequence[tuple[float, float]], zero: float, unit: float) -> Spans:
    return Spans(*(np.array(pairs, np.float64).reshape(-1, 2).T - zero) * unit)


class TimelineBuilder:
    """Keeps 32 bytes an event. Operations are any keys, and times any unit, until `finish`."""

    def __init__(self, host: HostEvents | None = None) -> None:
        self.host = host or HostEvents(only_dispatch=False)
        self._launch = array("q")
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

    def add(self, events: Sequence[tuple[Hashable, Lane, Any, Any, int]]) -> None:
        """Each event is its operation, lane, start and length, and the number of its launch or else 0."""
        if events:
            operations, lanes = self.operations, self.lanes
            self._operation.fromlist([operations[event[0]] for event in events])
            self._lane.fromlist([lanes[event[1]] for event in events])
            self._start.fromlist([float(event[2]) for event in events])
            self._length.fromlist([float(event[3]) for event in events])
            self._launch.fromlist([event[4] for event in events])

    def finish(
        self,
        unit: float,
        describe: Callable[[Any], Operation | None],
        device_of: Callable[[Lane], Hashable | None] = lambda lane: lane[0],
        steps: int | None = None,
        notes: Sequence[Note] = (),
    ) -> Timeline:
        """The timeline of the events that have both a description and a device. `unit` is in seconds.

        `steps` counts where the host marked none.
        """
        described = [describe(key) for key in self.operations]
        of_lanes, kept = [device_of(lane) for lane in self.lanes], Numbers()
        in_order = sorted(set(of_lanes) - {None}, key=lambda device: natural_order(str(device)))
        devices = {device: number for number, device in enumerate(in_order)}
        on = np.array([devices.get(device, -1) for device in of_lanes], np.int32)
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
        launch = np.frombuffer(self._launch, np.int64)
        if not keep.all():
            operation, device, lane = operation[keep], device[keep], lane[keep]
            start, length, launch = start[keep], length[keep], launch[keep]
        launched = self.host.launch_times(launch)
        zero = float(start.min()) if len(start) else 0.0
        start -= zero
        start *= unit
        length *= unit
        return Timeline(
            operations=list(kept),
            operation=operation,
            device=device,
            lane=lane,
            start=start,
            seconds=length,
            launched=None if launched is None else (launched - zero) * unit,
            steps=self.host.steps or steps or None,
            marks=self.host.marks(zero, unit),
            inputs=self.host.inputs(zero, unit),
            notes=tuple(notes),
        )
