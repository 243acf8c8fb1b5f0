"""TensorBoard event files, without TensorFlow: every scalar and text, with no sampling."""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, compress, pairwise
from typing import Any

import google_crc32c
import numpy as np

from stepwatch.model.run import Note
from stepwatch.readers.bytes.protobuf import by_number, fields, varint

MAX_RECORD = 256 << 20
_HEADER = struct.Struct("<QI")
_DOUBLE, _FLOAT = struct.Struct("<d"), struct.Struct("<f")
_PACKED = {1: _FLOAT, 2: _DOUBLE, 3: struct.Struct("<i"), 9: struct.Struct("<q"), 19: struct.Struct("<e")}
"""How `tensor_content` holds a number, by the tensor's `dtype`."""
_STRING, _MASK = 7, 0xA282EAD8
_TEXT_SUFFIX = "/text_summary"
_TIME_FIELD, _STEP_FIELD = 0x09, 0x10
_MAX_LAYOUTS = 20_000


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


def looks_like_events(head: bytes) -> bool:
    """Whether a file begins with a record: a length and its checksum."""
    return _size(head[: _HEADER.size]) > 0


def read_events(file: str, blocks: Iterable[bytes], wanted: Callable[[str], bool] = bool) -> Events:
    """All that can be read of a file. Records that are cut or fail their checksum become notes."""
    events = Events()
    # Most records differ from an earlier one only in time, step and value. What is left of them, once those
    # are cut out, is their layout, and finding it here saves parsing the message again.
    layouts: dict[bytes, Scalars] = {}
    tails = [0]
    last_step, step, at = b"\xff", 0, 0
    as_double, as_float = _DOUBLE.unpack_from, _FLOAT.unpack_from
    for record in chain.from_iterable(_records(file, blocks, events)):
        try:
            if record[0] == _TIME_FIELD and len(record) > 9:
                if not record.startswith(last_step, 9):
                    step, at = varint(record, 10) if record[9] == _STEP_FIELD else (0, 9)
                    last_step = record[9:at] or b"\xff"
                for tail in tails:
                    layout = record[at : -tail - 4] + record[-tail:] if tail else record[at:-4]
                    if scalars := layouts.get(layout):
                        scalars.step.append(step)
                        scalars.time.append(as_double(record, 1)[0])
                        scalars.value.append(as_float(record, -tail - 4)[0])
                        break
                else:
                    _learn(record, at, _parse(record, events, wanted), layouts, tails)
            else:
                _parse(record, events, wanted)
        except (ValueError, IndexError, OverflowError, struct.error):
            if not any(note.code == "bad-event" for note in events.notes):
                events.notes.append(Note("bad-event", f"{file}: records that are not events were skipped."))
    return events


def _learn(
    record: bytes,
    at: int,
    floats: list[tuple[Scalars, int] | None],
    layouts: dict[bytes, Scalars],
    tails: list[int],
) -> None:
    if len(floats) == 1 and floats[0] and floats[0][1] > at and len(layouts) < _MAX_LAYOUTS:
        scalars, place = floats[0]
        layouts[record[at:place] + record[place + 4 :]] = scalars
        if (tail := len(record) - place - 4) not in tails and len(tails) < 4:
            tails.append(tail)


def _parse(record: bytes, events: Events, wanted: Callable[[str], bool]) -> list[tuple[Scalars, int] | None]:
    """Take in an event. For each of its values: if it is a 32-bit float, its series and where it stands."""
    event = by_number(record, 0, len(record))
    time = _DOUBLE.unpack_from(record, event[1][0])[0] if 1 in event else 0.0
    events.began = events.began or time
    floats: list[tuple[Scalars, int] | None] = []
    for _, *span in fields(record, *event[5]):
        value = by_number(record, *span)
        tag = record[slice(*value[1])].decode(errors="replace")
        found, place = _number(record, _FLOAT, *value[2]) if 2 in value else _tensor(record, *value[8])
        floats.append(None)
        if isinstance(found, str):
            events.texts[tag.removesuffix(_TEXT_SUFFIX)] = found
        elif found is not None and wanted(tag):
            scalars = events.scalars.setdefault(tag, Scalars())
            scalars.step.append(event[2][0])
            scalars.time.append(time)
            scalars.value.append(found)
            floats[-1] = (scalars, place) if place else None
    return floats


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


def _masked(crc: Any) -> Any:
    """A checksum, or an array of them, as records hold it."""
    return ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF


@lru_cache(maxsize=4096)
def _size(header: bytes) -> int:
    """The whole size of the record that begins so, or 0 if none does."""
    if len(header) < _HEADER.size:
        return 0
    length, checksum = _HEADER.unpack(header)
    sound = length <= MAX_RECORD and checksum == _masked(google_crc32c.value(header[:8]))
    return _HEADER.size + length + 4 if sound else 0


def _whole_records(data: bytes, at: int) -> tuple[list[int], list[bytes], list[bool]]:
    """The records that follow one another from an offset: their bounds, their contents, and which are sound."""
    bounds, end = [at], len(data)
    while (size := _size(data[at : at + 12])) and (at := at + size) <= end:
        bounds.append(at)
    records = [data[start + 12 : stop - 4] for start, stop in pairwise(bounds)]
    computed = np.fromiter(map(google_crc32c.value, records), np.int64, len(records))
    footers = np.frombuffer(data, np.uint8)[np.array(bounds[1:], np.intp)[:, None] + np.arange(-4, 0)]
    return bounds, records, (footers.view("<u4").ravel() == _masked(computed)).tolist()


def _records(file: str, blocks: Iterable[bytes], events: Events) -> Iterator[Iterable[bytes]]:
    """Batches of the sound records."""
    waiting: list[bytes] = []
    damaged = missing = 0
    in_step = True
    for block in blocks:
        events.checksum = google_crc32c.extend(events.checksum, block)
        waiting.append(block)
        if (missing := missing - len(block)) > 0:
            continue
        data, at = b"".join(waiting), 0
        while at + 12 <= len(data):
            if size := _size(data[at : at + 12]):
                in_step = True
                if (missing := at + size - len(data)) > 0:
                    break
                bounds, records, sound = _whole_records(data, at)
                yield compress(records, sound)
                # A last one that is damaged may have been cut short, with other records written after it.
                damaged, in_step = damaged + sound.count(False), sound[-1]
                at = bounds[-1] if in_step else bounds[-2] + 12
            else:  # look for the next record: a length ends in four zero bytes
                damaged, in_step = damaged + in_step, False
                zeros = data.find(b"\0\0\0\0", at + 5)
                at = zeros - 4 if zeros >= 0 else len(data) - 7
        waiting = [data[at:]]
    if damaged:
        events.notes.append(
            Note("bad-checksum", f"{file}: skipped {damaged} damaged place(s); the rest was read.")
        )
    if in_step and any(waiting):
        events.notes.append(
            Note("truncated", f"{file}: the last record is cut short; those before it were read.")
        )
