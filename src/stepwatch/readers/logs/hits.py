"""From the offsets at which needles were found to the lines there."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from stepwatch.readers.logs.lanes import Owner, Wanted

REACH = 8192
"""How far a line is read on each side of its needle."""
_FEW_HITS = 100
_NEWLINE = ord("\n")


class LineHit(NamedTuple):
    at: int
    owners: list[Owner]
    line: int
    copies: int
    """How many ranks' lines it stands for."""
    amid_copies: bool
    """The next hit stands for many too. There, ranks and timestamps are read only now and then."""


def hits_in(chunk: bytes, first: int, wanted: list[Wanted]) -> tuple[list[LineHit], int]:
    """The hits of a chunk whose first line has this number, and the number of the line that follows it."""
    lines = _line_numbers(chunk, first, [at for at, _, _ in wanted])
    # A hit that stands for other ranks' copies is taken to stand for every line up to the next hit.
    copies = [
        max(following - line, 1) if last > at else 1
        for (at, last, _), (line, following) in zip(wanted, pairwise(lines), strict=True)
    ]
    hits = [
        LineHit(at, owners, line, own, own > 1 and following > 1)
        for (at, _, owners), line, own, following in zip(
            wanted, lines, copies, [*copies[1:], 1], strict=False
        )
    ]
    return hits, lines[-1]


def usual_columns(chunk: bytes, hits: list[LineHit], usual: bytes) -> dict[str, Sequence[float]] | None:
    """The numbers of some step lines by name; None unless each hit has a line of its own, in the usual form."""
    pattern = re.compile(usual)
    offsets, _, lines, copies, _ = zip(*hits, strict=True)
    found = [match.groups() for at in offsets if (match := pattern.match(chunk, at))]
    if len(found) < len(hits) or len(set(lines)) < len(hits):
        return None
    texts = zip(pattern.groupindex, zip(*found, strict=True), strict=True)
    return {"_line": lines, "_copies": copies, **{name: list(map(float, each)) for name, each in texts}}


def prefix_of(chunk: bytes, at: int) -> str:
    """What stands before an offset in its line. Ranks and timestamps are ASCII, so any other byte may be misread."""
    start = at - REACH if at > REACH else 0
    return chunk[chunk.rfind(b"\n", start, at) + 1 or start : at].decode("latin-1")


def _line_numbers(chunk: bytes, first: int, offsets: list[int]) -> list[int]:
    """The number of the line at each offset, and then at the chunk's end."""
    if b"\n" not in chunk:
        return [first] * (len(offsets) + 1)
    newlines = np.frombuffer(chunk, np.uint8) == _NEWLINE
    if len(offsets) > _FEW_HITS:
        numbers: list[int] = (
            np.searchsorted(np.flatnonzero(newlines), [*offsets, len(chunk)]) + first
        ).tolist()
        return numbers
    counts = (
        int(np.count_nonzero(newlines[start:end])) for start, end in pairwise([0, *offsets, len(chunk)])
    )
    return list(accumulate(counts, initial=first))[1:]


def lines_from(chunk: bytes, at: int, encoding: str) -> Iterator[str]:
    """The lines from an offset on, until one is out of reach."""
    while end := chunk.find(b"\n", at, at + REACH) + 1:
        yield chunk[at:end].decode(encoding, "replace").rstrip("\r\n")
        at = end


def line_around(chunk: bytes, at: int, redrawn: bool) -> tuple[int, int]:
    """The line that holds an offset. A carriage return ends a line too: progress bars redraw with it."""
    start = at - REACH if at > REACH else 0
    start = chunk.rfind(b"\n", start, at) + 1 or start
    end = chunk.find(b"\n", at, at + REACH) + 1 or at + REACH
    if redrawn:
        start, end = chunk.rfind(b"\r", start, at) + 1 or start, chunk.find(b"\r", at, end) + 1 or end
    return start, end
