"""The records of an event file: each is a length, its checksum, the content and its checksum."""

import struct
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import google_crc32c
import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.steps import Ints, Mask

MAX_RECORD = 256 << 20
_HEADER = struct.Struct("<QI")
_MASK = 0xA282EAD8

Octets = np.typing.NDArray[np.uint8]


class RecordBatch(NamedTuple):
    """Some sound records, as the places of their contents in a block."""

    data: bytes
    starts: Ints
    stops: Ints


def picked(octets: Octets, offsets: Ints, packing: str) -> np.typing.NDArray[Any]:
    """The numbers that begin at some offsets."""
    size = np.dtype(packing).itemsize
    return np.ndarray((len(octets) - size + 1,), packing, octets, strides=(1,))[offsets]


def pieces(data: bytes, starts: Ints, stops: Ints) -> list[bytes]:
    """Some spans of a block, none of which overlaps the next, cut out in one call."""
    sizes = np.column_stack([starts - np.append(0, stops[:-1]), stops - starts])
    kinds, order = np.unique(sizes[:, 0] << 32 | sizes[:, 1], return_inverse=True)
    codes = np.array([f"{kind >> 32}x{kind & 0xFFFFFFFF}s" for kind in kinds.tolist()], object)
    return list(struct.Struct("".join(codes[order].tolist())).unpack_from(data))


def looks_like_events(head: bytes) -> bool:
    """Whether a file begins with a record: a length and its checksum."""
    return _size(head[: _HEADER.size]) > 0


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


def _whole_records(data: bytes, at: int) -> tuple[Ints, Mask]:
    """The bounds of the records that follow one another from an offset, and which of them are sound."""
    ends = [at]
    while size := _size(data[at : at + 12]):
        ends.append(at := at + size)
    bounds = np.array(ends if at <= len(data) else ends[:-1], np.int64)
    contents = pieces(data, bounds[:-1] + 12, bounds[1:] - 4)
    computed = np.fromiter(map(google_crc32c.value, contents), np.int64, len(bounds) - 1)
    return bounds, picked(np.frombuffer(data, np.uint8), bounds[1:] - 4, "<u4") == _masked(computed)


def sound_records(file: str, blocks: Iterable[bytes], notes: list[Note]) -> Iterator[RecordBatch]:
    """Batches of the sound records."""
    waiting: list[bytes] = []
    damaged = missing = 0
    in_step = True
    for block in blocks:
        waiting.append(block)
        if (missing := missing - len(block)) > 0:
            continue
        data, at = b"".join(waiting), 0
        while at + 12 <= len(data):
            if size := _size(data[at : at + 12]):
                in_step = True
                if (missing := at + size - len(data)) > 0:
                    break
                bounds, sound = _whole_records(data, at)
                yield RecordBatch(data, bounds[:-1][sound] + 12, bounds[1:][sound] - 4)
                # A last one that is damaged may have been cut short, with other records written after it.
                damaged, in_step = damaged + int((~sound).sum()), bool(sound[-1])
                at = int(bounds[-1] if in_step else bounds[-2] + 12)
            else:  # look for the next record: a length ends in four zero bytes
                damaged, in_step = damaged + in_step, False
                zeros = data.find(b"\0\0\0\0", at + 5)
                at = zeros - 4 if zeros >= 0 else len(data) - 7
        waiting = [data[at:]]
    if damaged:
        notes.append(Note("bad-checksum", f"{file}: skipped {damaged} damaged place(s); the rest was read."))
    if in_step and any(waiting):
        notes.append(Note("truncated", f"{file}: the last record is cut short; those before it were read."))
