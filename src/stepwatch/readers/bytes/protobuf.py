"""The protocol buffer wire format, for the few fields that are read of files whose libraries are huge."""

from collections import defaultdict
from collections.abc import Iterator
from mmap import mmap

Data = bytes | mmap

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_WIDTH = {FIXED64: 8, FIXED32: 4}
_LONGEST_VARINT = 70


def varint(data: Data, at: int) -> tuple[int, int]:
    """The number at an offset, and the offset after it."""
    value = shift = 0
    while shift < _LONGEST_VARINT:
        byte = data[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
        shift += 7
    raise ValueError("a number never ends")


def fields(data: Data, at: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Each field of the message in `data[at:end]`: its number, then its value twice or where it begins and ends.

    Damage raises ValueError or IndexError.
    """
    while at < end:
        key, at = varint(data, at)
        kind = key & 7
        if kind == VARINT:
            value, at = varint(data, at)
            yield key >> 3, value, value
            continue
        if kind == BYTES:
            size, at = varint(data, at)
        elif kind in _WIDTH:
            size = _WIDTH[kind]
        else:
            raise ValueError("it is not a protocol buffer")
        if at + size > end:
            raise ValueError("it is cut short")
        yield key >> 3, at, at + size
        at += size


def by_number(data: Data, at: int, end: int) -> dict[int, tuple[int, int]]:
    """The last field of each number. One that is absent reads as 0, or as empty."""
    return defaultdict(lambda: (0, 0), {number: (a, b) for number, a, b in fields(data, at, end)})
