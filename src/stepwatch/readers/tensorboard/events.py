"""TensorBoard event files, without TensorFlow: every scalar and text, with no sampling."""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from typing import Literal

import google_crc32c
import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.steps import Ints
from stepwatch.readers.bytes.protobuf import by_number, fields, varint
from stepwatch.readers.tensorboard.records import Octets, RecordBatch, picked, pieces, sound_records

_DOUBLE, _FLOAT = struct.Struct("<d"), struct.Struct("<f")
_PACKED = {1: _FLOAT, 2: _DOUBLE, 3: struct.Struct("<i"), 9: struct.Struct("<q"), 19: struct.Struct("<e")}
"""How `tensor_content` holds a number, by the tensor's `dtype`."""
_STRING = 7
_TEXT_SUFFIX = "/text_summary"
_TIME_FIELD, _STEP_FIELD = 0x09, 0x10
_MAX_LAYOUTS, _MAX_TAILS, _FIRST_RECORDS = 20_000, 4, 256
_PADDING = 32
"""So far past its block the head of a short record is looked at."""
_VALUE = np.dtype([("record", "i8"), ("series", "i8"), ("step", "i8"), ("time", "f8"), ("value", "f8")])

RunState = Literal["running", "finished", "failed", "killed"]


@dataclass
class Scalars:
    step: "array[int]" = field(default_factory=lambda: array("q"))
    time: "array[float]" = field(default_factory=lambda: array("d"))
    value: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass
class Events:
    scalars: dict[str, Scalars] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    began: float | None = None
    notes: list[Note] = field(default_factory=list)
    checksum: int = 0
    tool: str = "tensorboard"
    state: RunState | None = None
    """How the run stands, where the tool keeps that."""
    numbered: bool = True
    """Whether the program stated each value's step."""


def read_events(file: str, blocks: Iterable[bytes], wanted: Callable[[str], bool] = bool) -> Events:
    """All that can be read of a file. Records that are cut or fail their checksum become notes."""
    events = Events()
    reader = _EventReader(file, events, wanted)
    for batch in sound_records(file, _summed(blocks, events), events.notes):
        reader.take(batch)
    return events


def _summed(blocks: Iterable[bytes], events: Events) -> Iterator[bytes]:
    for block in blocks:
        events.checksum = google_crc32c.extend(events.checksum, block)
        yield block


class _EventReader:
    """Most records differ from an earlier one only in time, step and value.

    What is left of them, once those are cut out, is their layout. A record whose layout is known needs no parsing,
    and the three numbers of all such records in a batch are picked out at once.
    """

    def __init__(self, file: str, events: Events, wanted: Callable[[str], bool]) -> None:
        self._file, self._events, self._wanted = file, events, wanted
        self._series: list[Scalars] = []
        self._numbers: dict[str, int] = {}
        """The place of each tag in `_series`."""
        self._layouts: dict[int, dict[bytes, int]] = {}
        """By how many bytes follow the value: the series of each layout."""

    def take(self, batch: RecordBatch) -> None:
        data, starts, stops = batch
        if not self._series and len(starts) > _FIRST_RECORDS:  # learn from a few, before parsing them all
            self._take(data, starts[:_FIRST_RECORDS], stops[:_FIRST_RECORDS])
            starts, stops = starts[_FIRST_RECORDS:], stops[_FIRST_RECORDS:]
        self._take(data, starts, stops)

    def _take(self, data: bytes, starts: Ints, stops: Ints) -> None:
        octets = np.frombuffer(data + bytes(_PADDING), np.uint8)
        steps, after = _steps(octets, starts)
        series, places = np.full(len(starts), -1), np.zeros_like(starts)
        for tail, known in self._layouts.items():
            rows = np.flatnonzero((series < 0) & (after > 0) & (stops - tail - 4 > after))
            places[rows] = stops[rows] - tail - 4
            layouts = pieces(data, after[rows], places[rows])
            if tail:
                layouts = list(map(bytes.__add__, layouts, pieces(data, places[rows] + 4, stops[rows])))
            series[rows] = np.fromiter(map(known.get, layouts, repeat(-1)), np.int64, len(rows))
        quick = np.flatnonzero(series >= 0)
        found = np.empty(len(quick), _VALUE)
        found["record"], found["series"], found["step"] = quick, series[quick], steps[quick]
        with np.errstate(invalid="ignore"):  # a signalling NaN
            found["time"] = picked(octets, starts[quick] + 1, "<f8")
            found["value"] = picked(octets, places[quick], "<f4")
        parsed = [
            (row, *value)
            for row in np.flatnonzero(series < 0).tolist()
            for value in self._parse(data[starts[row] : stops[row]], int(after[row] - starts[row]))
        ]
        self._append(np.append(found, np.array(parsed, _VALUE)))

    def _append(self, values: np.typing.NDArray[np.void]) -> None:
        values = values[np.lexsort((values["record"], values["series"]))]
        steps, times, numbers = (values[name].copy() for name in ("step", "time", "value"))
        firsts = np.flatnonzero(np.diff(values["series"], prepend=-1)).tolist()
        for first, end in pairwise([*firsts, len(values)]):
            scalars = self._series[values["series"][first]]
            scalars.step.frombytes(steps[first:end].tobytes())
            scalars.time.frombytes(times[first:end].tobytes())
            scalars.value.frombytes(numbers[first:end].tobytes())

    def _parse(self, record: bytes, after_step: int) -> list[tuple[int, int, float, float]]:
        """The series, step, time and value of each scalar of an event. Its layout is kept if it is one 32-bit float."""
        try:
            event = by_number(record, 0, len(record))
            step, time = event[2][0], _DOUBLE.unpack_from(record, event[1][0])[0] if 1 in event else 0.0
            values = [_value(record, *span) for _, *span in fields(record, *event[5])]
            if step >= 2**63:
                raise OverflowError(step)
        except (ValueError, IndexError, OverflowError, struct.error):
            if not any(note.code == "bad-event" for note in self._events.notes):
                self._events.notes.append(
                    Note("bad-event", f"{self._file}: records that are not events were skipped.")
                )
            return []
        self._events.began = self._events.began or time
        found = []
        for tag, value, place in values:
            if isinstance(value, str):
                self._events.texts[tag.removesuffix(_TEXT_SUFFIX)] = value
            elif value is not None and self._wanted(tag):
                found.append((self._number_of(tag), step, time, value))
                if len(values) == 1 and 0 < after_step < place:
                    self._learn(record[after_step:place], record[place + 4 :], self._number_of(tag))
        return found

    def _number_of(self, tag: str) -> int:
        if tag not in self._numbers:
            self._numbers[tag] = len(self._series)
            self._series.append(self._events.scalars.setdefault(tag, Scalars()))
        return self._numbers[tag]

    def _learn(self, head: bytes, tail: bytes, series: int) -> None:
        if len(tail) in self._layouts or len(self._layouts) < _MAX_TAILS:
            known = self._layouts.setdefault(len(tail), {})
            if len(known) < _MAX_LAYOUTS:
                known[head + tail] = series


def _steps(octets: Octets, starts: Ints) -> tuple[Ints, Ints]:
    """The step of each record that begins with its time, and the offset after that step; for any other record, 0."""
    more = octets[starts + 9] == _STEP_FIELD
    steps, after = np.zeros_like(starts), starts + 9 + more
    for shift in range(0, 56, 7):
        octet = octets[after].astype(np.int64)
        steps |= np.where(more, (octet & 0x7F) << shift, 0)
        after = after + more
        if not (more := more & (octet >= 0x80)).any():
            break
    return steps, np.where((octets[starts] == _TIME_FIELD) & ~more, after, 0)


def _value(record: bytes, start: int, end: int) -> tuple[str, float | str | None, int]:
    """The tag and the content of a summary's value; and if it is a 32-bit float, where that stands."""
    value = by_number(record, start, end)
    tag = record[slice(*value[1])].decode(errors="replace")
    return tag, *(_number(record, _FLOAT, *value[2]) if 2 in value else _tensor(record, *value[8]))


def _tensor(record: bytes, start: int, end: int) -> tuple[float | str | None, int]:
    tensor = by_number(record, start, end)
    dtype = tensor[1][0]
    if dtype == _STRING and 8 in tensor:
        text = record[slice(*tensor[8])]
        return None if b"\0" in text else text.decode(errors="replace"), 0  # images are strings too
    for number, packing in ((4, _PACKED.get(dtype)), (5, _FLOAT), (6, _DOUBLE)):
        if number in tensor and packing:
            return _number(record, packing, *tensor[number])
    begin, stop = tensor.get(7) or tensor.get(10) or (0, 0)
    whole, after = varint(record, begin) if stop > begin else (0, -1)
    return float(whole - (whole >> 63 << 64)) if after == stop else None, 0


def _number(record: bytes, packing: struct.Struct, start: int, end: int) -> tuple[float | None, int]:
    if end - start != packing.size:
        return None, 0
    return float(packing.unpack_from(record, start)[0]), start if packing is _FLOAT else 0
