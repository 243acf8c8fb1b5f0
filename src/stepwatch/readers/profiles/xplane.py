"""JAX's `.xplane.pb`: planes (devices and the host) of lines (streams and threads) of events."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby, islice
from typing import Any, NamedTuple

from stepwatch.model.profile import Operation, Origin, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.bytes.protobuf import Data, by_number, fields, varint
from stepwatch.readers.profiles import hlo, xla
from stepwatch.readers.profiles.attribution import UNKNOWN, Attribution
from stepwatch.readers.profiles.timeline import HostEvents, Lane, TimelineBuilder

_BATCH = 1 << 14
_DROPPED = re.compile(r"(?i)dropped|too many|exceed|limit")
_MODULES_PLANE = "/host:metadata"
_PLACING = ("hlo_op", "hlo_module", "program_id", "correlation_id", "step_num")
"""The statistics that say which instruction of which module an event ran, in which launch, or which step it is."""

Stats = dict[str, str]


class _Event(NamedTuple):
    kind: int
    offset: int
    duration: int
    """Both in picoseconds."""
    placing: Stats


class _Embedded(NamedTuple):
    name: str
    program_id: str
    span: hlo.Span


@dataclass
class _Plane:
    name: str = ""
    lines: dict[int, str] = field(default_factory=dict)
    events: dict[int, str] = field(default_factory=dict)
    """The names of its kinds of event, by number; `words` holds those of statistics."""
    words: dict[int, str] = field(default_factory=dict)
    stats: dict[int, Stats] = field(default_factory=dict)
    """Of each kind of event: its own, and those of the first event of that kind."""
    counts: Counter[int] = field(default_factory=Counter)
    """The number of events on each line."""

    def stat(self, data: Data, start: int, end: int) -> tuple[str, str]:
        """A statistic's name and its value: a text, a text among `words`, or a whole number."""
        parts = by_number(data, start, end)
        name = self.words.get(parts[1][0], "")
        if 7 in parts:
            return name, self.words.get(parts[7][0], "")
        if 3 in parts or 4 in parts:
            return name, str(parts[3][0] or parts[4][0])
        return name, _text(data, *parts[5])

    def listed_steps(self) -> int:
        return sum(n for line, n in self.counts.items() if self.lines.get(line) == xla.STEPS_LINE)


class _Modules:
    """The compiled modules that a profile embeds, each read when an event first names it."""

    def __init__(self, data: Data, plane: hlo.Span | None, kernel_names: set[str]) -> None:
        self._data, self._kernel_names = data, kernel_names
        self._embedded = list(_embedded_modules(data, plane)) if plane else []
        self._read: dict[tuple[str | None, str | None], Attribution | None] = {}

    def __bool__(self) -> bool:
        return bool(self._embedded)

    def named_in(self, stats: Stats) -> Attribution | None:
        """A program that came from the compilation cache is embedded under another id than its events have."""
        key = name, program_id = stats.get("hlo_module"), stats.get("program_id")
        if key not in self._read:
            namesakes = [each for each in self._embedded if each.name == name]
            exact = [
                each for each in (namesakes if name else self._embedded) if each.program_id == program_id
            ]
            found = exact or namesakes
            instructions = hlo.instructions(self._data, found[0].span) if len(found) == 1 else []
            self._read[key] = Attribution(instructions, self._kernel_names) if instructions else None
        return self._read[key]


def read(file: str, data: Data) -> Timeline:
    """The device events. With no device, those that XLA ran on the CPU."""
    spans, notes = [], []
    for number, start, end in fields(data, 0, len(data)):
        if number == 1:
            spans.append((start, end))
        elif number in (2, 3) and _DROPPED.search(text := _text(data, start, end)):
            notes.append(Note("trace-cut", f"{file}: cut short. The profiler says: {text[:300]}"))
    planes, builder = _read_planes(data, spans)
    if any("Trace Buffers Dropped" in plane.events.values() for plane in planes):
        notes.append(Note("trace-cut", f"{file}: the TPU dropped trace buffers. Profile fewer steps."))
    lanes: list[Any] = list(builder.lanes)
    on_device = {
        lane
        for lane in lanes
        if xla.is_device_line(planes[lane[0]].name, planes[lane[0]].lines.get(lane[1], ""))
    }

    def describe(key: tuple[int, int, Origin]) -> Operation | None:
        plane, kind, origin = key
        name, about = planes[plane].events.get(kind, ""), planes[plane].stats[kind]
        if not on_device and "hlo_op" not in about:
            return None
        operation = xla.operation(name, about.get("hlo_category") or about.get("hlo_op") if on_device else "")
        return operation and replace(operation, origin=origin)

    def device_of(lane: Lane) -> Hashable | None:
        return lane[0] if lane in on_device or not on_device else None

    listed = max((plane.listed_steps() for plane in planes), default=0)
    return builder.finish(1e-12, describe, device_of, listed, notes)


def _read_planes(data: Data, spans: list[hlo.Span]) -> tuple[list[_Plane], TimelineBuilder]:
    builder = TimelineBuilder(HostEvents(only_dispatch=True))
    planes = {span: _described_plane(data, span) for span in spans}
    of_modules = next((span for span, plane in planes.items() if plane.name == _MODULES_PLANE), None)
    modules = _Modules(
        data, of_modules, {name for plane in planes.values() for name in plane.events.values()}
    )
    for index, (span, plane) in enumerate(planes.items()):
        for number, start, end in fields(data, *span):
            if number == 3 and span != of_modules:
                _read_line(data, (start, end), plane, index, modules, builder)
    return list(planes.values()), builder


def _described_plane(data: Data, span: hlo.Span) -> _Plane:
    """A plane with its names, and no events yet."""
    plane, kinds = _Plane(), {}
    for number, start, end in fields(data, *span):
        if number == 2:
            plane.name = _text(data, start, end)
        elif number in (4, 5):
            entry = by_number(data, start, end)
            key, value = entry[1][0], entry[2]
            (plane.events if number == 4 else plane.words)[key] = _text(data, *by_number(data, *value)[2])
            if number == 4:
                kinds[key] = value
    for key, value in kinds.items():
        plane.stats[key] = dict(plane.stat(data, a, b) for n, a, b in fields(data, *value) if n == 5)
    return plane


def _embedded_modules(data: Data, plane: hlo.Span) -> Iterator[_Embedded]:
    """Each is a kind of event named `jit_train_step(PROGRAM_ID)`, with a statistic whose bytes are the module."""
    for number, start, end in fields(data, *plane):
        if number == 4:
            kind = by_number(data, start, end)[2]
            name, _, program_id = _text(data, *by_number(data, *kind)[2]).removesuffix(")").rpartition("(")
            stats = (by_number(data, a, b) for n, a, b in fields(data, *kind) if n == 5)
            yield from (_Embedded(name, program_id, stat[6]) for stat in stats if 6 in stat)


def _read_line(
    data: Data, span: hlo.Span, plane: _Plane, index: int, modules: _Modules, builder: TimelineBuilder
) -> None:
    header = by_number(data, *span)
    line, lane = span[0], (index, span[0])
    plane.lines[line] = _text(data, *header[2])
    base = (header[3][0] - builder.zero(header[3][0])) * 1000 if 3 in header else 0
    events = _with_origins(_events(data, span, plane), plane, modules)
    while batch := list(islice(events, _BATCH)):
        plane.counts[line] += len(batch)
        builder.add(
            [((index, e.kind, origin), lane, base + e.offset, e.duration, _launch(e)) for e, origin in batch]
        )
        if plane.name.startswith("/host"):
            _add_to_host(builder.host, [event for event, _ in batch], plane, lane, base)


def _launch(event: _Event) -> int:
    return int(event.placing.get("correlation_id", 0))


def _add_to_host(host: HostEvents, events: list[_Event], plane: _Plane, lane: Lane, base: int) -> None:
    host.add_launches([(_launch(e), base + e.offset) for e in events if "correlation_id" in e.placing])
    kinds = {event.kind for event in events}
    fetching = {kind for kind in kinds if xla.FETCHING.match(plane.events.get(kind, ""))}
    for event in events:
        if "step_num" in event.placing:
            host.add_step(int(event.placing["step_num"]), lane, base + event.offset, event.duration)
        elif event.kind in fetching:
            host.add_input(lane, base + event.offset, event.duration)


def _events(data: Data, line: hlo.Span, plane: _Plane) -> Iterator[_Event]:
    """Statistics are most of a file, so they are read only of a kind's first event, and where they place one."""
    placing_ids = {key for key, word in plane.words.items() if word in _PLACING}
    on_gpu, on_host = "/device:GPU" in plane.name, plane.name.startswith("/host")
    seen: set[int] = set()
    for number, start, end in fields(data, *line):
        if number != 4:
            continue
        values = [0, 0, 0, 0]  # after the unused first: kind, offset and duration
        for n, value, _ in fields(data, start, end):
            if n > 3:
                break
            values[n] = value
        _, kind, offset, duration = values
        if kind not in seen:
            seen.add(kind)
            first = dict(plane.stat(data, a, b) for n, a, b in fields(data, start, end) if n == 4)
            plane.stats[kind] = first | plane.stats.get(kind, {})
        placing = {}
        if on_gpu or (on_host and not plane.stats[kind].keys().isdisjoint(_PLACING)):
            stats = ((a, b) for n, a, b in fields(data, start, end) if n == 4)
            placing = dict(plane.stat(data, a, b) for a, b in stats if varint(data, a + 1)[0] in placing_ids)
        yield _Event(kind, offset, duration, placing)


def _with_origins(
    events: Iterator[_Event], plane: _Plane, modules: _Modules
) -> Iterator[tuple[_Event, Origin]]:
    for placing, of_launch in groupby(events, key=lambda event: event.placing):
        module = modules.named_in(placing)
        instruction = placing.get("hlo_op", "")
        if module and instruction.startswith("command_buffer"):
            launch = list(of_launch)
            kernels = tuple(plane.events.get(event.kind, "") for event in launch)
            yield from zip(launch, module.of_command_buffer(kernels), strict=True)
        elif module and instruction:
            origin = module.of_instruction(instruction)
            yield from ((event, origin) for event in of_launch)
        else:
            yield from ((event, _origin_of_kind(event.kind, plane, modules)) for event in of_launch)


def _origin_of_kind(kind: int, plane: _Plane, modules: _Modules) -> Origin:
    """On a TPU each instruction is a kind of event, which names its module."""
    if "/device:TPU" not in plane.name:
        return UNKNOWN
    module = modules.named_in(plane.stats[kind])
    operation = xla.operation(plane.events.get(kind, ""), "")
    return module.of_instruction(operation.name) if module and operation else UNKNOWN


def _text(data: Data, start: int, end: int) -> str:
    return data[start:end].decode(errors="replace")
