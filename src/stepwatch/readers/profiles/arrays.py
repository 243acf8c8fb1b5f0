"""The elements of named arrays in a JSON file of any size, a batch at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

MAX_ELEMENT = 64 << 20
_BETWEEN = re.compile(rb"\}\s*,(?=\s*\{)")
_NEXT = re.compile(r"[^\s,]")
_TRIES, _TAIL = 4, 1 << 14
_DECODER = json.JSONDecoder(strict=False)


def elements(blocks: Iterable[bytes], *keys: str, kind: Any = Any) -> Iterator[tuple[str, list[Any]]]:
    """Batches of each array that stands under one of the keys. A file that is one array goes by the first key.

    Elements are decoded as `kind`: naming only the fields that are needed makes that several times as fast.
    Raises ValueError for a file that is damaged or ends inside such an array.
    """
    opening = re.compile(rf'"({"|".join(keys)})"\s*:\s*\['.encode())
    key, data, first = None, b"", True
    blocks = iter(blocks)
    # An unfinished element is parsed again only once it has doubled.
    while block := _at_least(blocks, min(len(data), MAX_ELEMENT - len(data))):
        data += block
        if first and (bare := re.match(rb"(?:\xef\xbb\xbf)?\s*\[", data)):
            key, data = keys[0], data[bare.end() :]
        first = False
        while True:
            if key is None:
                if not (found := opening.search(data)):
                    data = data[-100:]
                    break
                key, data = found[1].decode(), data[found.end() :]
            batch, data, closed = _whole_elements(data, kind)
            yield key, batch
            if not closed:
                break
            key = None
        if len(data) > MAX_ELEMENT:
            raise ValueError(f"it is not valid JSON, or one event takes over {MAX_ELEMENT >> 20} MiB")
    while key is not None:
        batch, data, closed = _one_by_one(data, kind)
        if not closed:
            raise ValueError("it is cut short, or not valid JSON")
        yield key, batch
        found = opening.search(data)
        key, data = (found[1].decode(), data[found.end() :]) if found else (None, b"")


def _at_least(blocks: Iterator[bytes], size: int) -> bytes:
    taken = []
    for block in blocks:
        taken.append(block)
        if (size := size - len(block)) < 0:
            break
    return b"".join(taken)


def _whole_elements(data: bytes, kind: Any) -> tuple[list[Any], bytes, bool]:
    """Parse up to the last place where one object follows another. A place inside an element fails to parse."""
    for cut in list(_BETWEEN.finditer(data, max(0, len(data) - _TAIL)))[: -_TRIES - 1 : -1]:
        try:
            whole = b"[%b]" % data[: cut.start() + 1].lstrip(b", \r\n\t")
            return msgspec.json.decode(whole, type=list[kind]), data[cut.end() :], False
        except (ValueError, RecursionError):
            continue
    return _one_by_one(data, kind)


def _one_by_one(data: bytes, kind: Any) -> tuple[list[Any], bytes, bool]:
    text, at = data.decode(errors="surrogateescape"), 0
    batch: list[Any] = []
    while True:
        at = following.start() if (following := _NEXT.search(text, at)) else len(text)
        closed = text.startswith("]", at)
        try:
            element, end = _DECODER.raw_decode(text, at)
        except RecursionError:
            raise ValueError("it is nested too deep") from None
        except ValueError:
            return batch, text[at + closed :].encode(errors="surrogateescape"), closed
        batch.append(msgspec.convert(element, kind))
        at = end
