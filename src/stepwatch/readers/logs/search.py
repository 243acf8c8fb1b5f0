"""Finds many needles in a chunk of a log at once, at the speed of memory."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, MatchKind

Hit = tuple[int, bytes, int]
"""An offset, the needle there, and how many lines it stands for."""

_MOST, _SHORTEST = 44, 4
"""A search is vectorised, and ten times as fast, only with a few dozen needles of at least four bytes."""
_LONGEST = 512
_COPIES_READ, _SPACING = 1000, 1.25
"""After so many lines that repeat a step, all ranks are read only at ever wider intervals: enough to see lag."""


class NeedleSearch:
    """`repeated` holds the needles that every rank prints, each with a pattern that spans its step number."""

    def __init__(self, needles: Sequence[bytes], repeated: Mapping[bytes, bytes]) -> None:
        self._steps = [_StepLines(needle, re.compile(pattern)) for needle, pattern in repeated.items()]
        others = sorted(set(needles) - set(repeated))
        self._short = [needle for needle in others if len(needle) < _SHORTEST]
        self._groups = _groups(tuple(needle for needle in others if len(needle) >= _SHORTEST))

    def find(self, chunk: bytes, lines: int) -> list[Hit]:
        """The hits in a chunk of so many lines, in order. An empty needle is found at the start of every line."""
        hits = [hit for steps in self._steps for hit in steps.find(chunk)]
        if len(hits) < lines == sum(copies for _, _, copies in hits) and chunk.endswith(b"\n"):
            return sorted(hits)  # nothing but ranks' step lines: any other message would have added a line
        for needle in self._short:
            if needle[:1] in chunk:
                hits += [
                    (m.start(), needle, 1) for m in re.finditer(re.escape(needle) or rb"[^\r\n]+", chunk)
                ]
        for group, search in self._groups:
            hits += [(at, group[index], 1) for index, at, _ in search.find_matches_as_indexes(chunk)]
        return sorted(hits)


@lru_cache
def _groups(needles: tuple[bytes, ...]) -> list[tuple[list[bytes], BytesAhoCorasick]]:
    """A search finds no overlapping needles, so one that holds another goes into a different search."""
    groups: list[list[bytes]] = []
    for needle in needles:
        fits = (g for g in groups if len(g) < _MOST and not any(n in needle or needle in n for n in g))
        if (group := next(fits, None)) is None:
            groups.append(group := [])
        group.append(needle)
    return [(group, BytesAhoCorasick(group, matchkind=MatchKind.LeftmostFirst)) for group in groups]


class _StepLines:
    """Finds step lines, and hops over other ranks' copies of them once enough have been seen."""

    def __init__(self, needle: bytes, step: re.Pattern[bytes]) -> None:
        self._needle, self._pattern = needle, step
        self._step, self._hop = b"", False
        self._steps = self._copies = self._width = self._first = self._reach = 0
        self._next_whole = 0.0

    def find(self, chunk: bytes) -> Iterator[Hit]:
        at = chunk.find(self._needle)
        while at >= 0:
            match = self._pattern.match(chunk, at)
            self._count(match[0] if match else b"", at)
            last, copies = at, 1
            if self._hop:
                # Whatever else lies between two ranks' lines for this step, the later rank has yet to print.
                last = chunk.rfind(self._step, at, at + self._reach)
                copies += chunk.count(self._needle, at, last)
            yield at, self._needle, copies
            at = chunk.find(self._needle, last + 1)

    def _count(self, step: bytes, at: int) -> None:
        if step and step == self._step:
            self._copies += 1
            if not self._hop:
                self._width += 1
                self._reach = max(self._reach, min(at - self._first, _LONGEST * self._width) + _LONGEST)
            return
        self._step, self._steps, self._width, self._first = step, self._steps + 1, 1, at
        self._hop = bool(step) and self._copies > _COPIES_READ and self._steps < self._next_whole
        if not self._hop:
            self._next_whole = self._steps * _SPACING
