"""JAX's `.xplane.pb`: planes (devices and the host) of lines (streams and threads) of events."""

import re
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from stepwatch.model.profile import Operation, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.bytes.protobuf import Data, by_number, fields
from stepwatch.readers.profiles import xla
from stepwatch.readers.profiles.timeline import Lane, TimelineBuilder

_BATCH = 1 << 14
_DROPPED = re.compile(r"(?i)dropped|too many|exceed|limit")

Stats = dict[int, str | int]
"""By the number of the statistic's name: a text, or the number of a name that is the text."""


@dataclass
class _Plane:
    name: str = ""
    lines: dict[int, str] = field(default_factory=dict)
    events: dict[int, str] = field(default_factory=dict)
    """The names of its kinds of event, by number; `words` holds those of statistics."""
    words: dict[int, str] = field(default_factory=dict)
    stats: dict[int, Stats] = field(default_factory=dict)
    """Of each kind of event: its own, and those of the first event of that kind."""
    counts: Counter[tuple[int, int]] = field(default_factory=Counter)
    """By line and kind."""

    def about(self, kind: int) -> dict[str, str]:
        stats = self.stats.get(kind, {}).items()
        return {
            self.words.get(key, ""): v if isinstance(v, str) else self.words.get(v, "") for key, v in stats
        }

    def steps(self) -> int:
        marks = (n for (_, kind), n in self.counts.items() if "step_num" in self.about(kind))
        listed = sum(n for (line, _), n in self.counts.items() if self.lines.get(line) == xla.STEPS_LINE)
        return max(marks, default=0) if self.name.startswith("/host") else listed


def read(file: str, data: Data) -> Timeline:
    """The device events. With no device, those that XLA ran on the CPU."""
    builder, planes, notes = TimelineBuilder(), [], []
    for number, start, end in fields(data, 0, len(data)):
        if number == 1:
            planes.append(plane := _Plane())
            _read_plane(data, start, end, plane, len(planes) - 1, builder)
        elif number in (2, 3) and _DROPPED.search(text := _text(data, start, end)):
            notes.append(Note("trace-cut", f"{file}: cut short. The profiler says: {text[:300]}"))
    if any("Trace Buffers Dropped" in plane.events.values() for plane in planes):
        notes.append(Note("trace-cut", f"{file}: the TPU dropped trace buffers. Profile fewer steps."))
    lanes: list[Any] = list(builder.lanes)
    on_device = {
        lane
        for lane in lanes
        if xla.is_device_line(planes[lane[0]].name, planes[lane[0]].lines.get(lane[1], ""))
    }

    def describe(key: tuple[int, int]) -> Operation | None:
        name, about = planes[key[0]].events.get(key[1], ""), planes[key[0]].about(key[1])
        if not on_device:
            return xla.operation(name, "") if "hlo_op" in about else None
        return xla.operation(name, about.get("hlo_category") or about.get("hlo_op"))

    def device_of(lane: Lane) -> Hashable | None:
        return lane[0] if lane in on_device or not on_device else None

    host, device = (
        [plane.steps() for plane in planes if plane.name.startswith(kind)] for kind in ("/host", "/device")
    )
    return builder.finish(1e-12, describe, device_of, max(host, default=0) or max(device, default=0), notes)


def _read_plane(
    data: Data, start: int, end: int, plane: _Plane, index: int, builder: TimelineBuilder
) -> None:
    for number, begin, stop in fields(data, start, end):
        if number == 2:
            plane.name = _text(data, begin, stop)
        elif number == 3 and plane.name != "/host:metadata":
            _read_line(data, begin, stop, plane, (index, begin), builder)
        elif number in (4, 5) and plane.name != "/host:metadata":
            parts = by_number(data, begin, stop)
            key, value = parts[1][0], list(fields(data, *parts[2]))
            name = next((_text(data, a, b) for n, a, b in value if n == 2), "")
            (plane.events if number == 4 else plane.words)[key] = name
            if number == 4:
                plane.stats.setdefault(key, {}).update(_stat(data, a, b) for n, a, b in value if n == 5)


def _read_line(
    data: Data, start: int, end: int, plane: _Plane, lane: tuple[int, int], builder: TimelineBuilder
) -> None:
    batch: list[tuple[tuple[int, int], Lane, float, float]] = []
    base = 0
    for number, begin, stop in fields(data, start, end):
        if number == 4:
            values = [0, 0, 0, 0]  # after the unused first: kind, offset and duration in picoseconds
            for n, a, _ in fields(data, begin, stop):
                if n > 3:
                    break
                values[n] = a
            _, kind, offset, duration = values
            if kind not in plane.stats:
                plane.stats[kind] = dict(_stat(data, a, b) for n, a, b in fields(data, begin, stop) if n == 4)
            plane.counts[lane[1], kind] += 1
            batch.append(((lane[0], kind), lane, base + offset, duration))
            if len(batch) == _BATCH:
                builder.add(batch)
                batch.clear()
        elif number == 2:
            plane.lines[lane[1]] = _text(data, begin, stop)
        elif number == 3:
            base = (begin - builder.zero(begin)) * 1000
    builder.add(batch)


def _stat(data: Data, start: int, end: int) -> tuple[int, str | int]:
    parts = by_number(data, start, end)
    return parts[1][0], parts[7][0] if 7 in parts else _text(data, *parts[5])


def _text(data: Data, start: int, end: int) -> str:
    return data[start:end].decode(errors="replace")
