"""Finds many needles in a chunk of a log at once, at the speed of memory."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from ahocorasick_rs import BytesAhoCorasick, MatchKind

NeedleHit = tuple[int, int, bytes]
"""An offset, that of the last line that it stands for too, and the needle there."""

_MOST, _SHORTEST = 44, 4
"""A search is vectorised, and ten times as fast, only with a few dozen needles of at least four bytes."""
_LONGEST = 512
_COPIES_READ, _SPACING = 1000, 1.25
"""After so many lines that repeat a step, all ranks are read only at ever wider intervals: enough to see lag."""


class NeedleSearch:
    """`repeated` holds the needles that every rank prints, each with a pattern that spans its step number."""

    def __init__(self, needles: Iterable[bytes], repeated: Mapping[bytes, bytes]) -> None:
        self._needles = frozenset(needles)
        self._steps = {
            needle: _StepLines(needle, re.compile(pattern)) for needle, pattern in repeated.items()
        }

    def find(self, chunk: bytes) -> list[NeedleHit]:
        """The hits in a chunk, in order. An empty needle is found at the start of every line."""
        hopped = frozenset(needle for needle, steps in self._steps.items() if steps.are_repeated)
        hits = [hit for needle in hopped for hit in self._steps[needle].find(chunk)]
        short, groups = _groups(self._needles - hopped)
        for needle in short:
            if needle[:1] in chunk:
                hits += [
                    (m.start(), m.start(), needle)
                    for m in re.finditer(re.escape(needle) or rb"[^\r\n]+", chunk)
                ]
        for group, search in groups:
            hits += [(at, at, group[index]) for index, at, _ in search.find_matches_as_indexes(chunk)]
        hits.sort()
        for needle in self._steps.keys() - hopped:
            self._steps[needle].count(chunk, [at for at, _, found in hits if found == needle])
        return hits


@lru_cache
def _groups(needles: frozenset[bytes]) -> tuple[list[bytes], list[tuple[list[bytes], BytesAhoCorasick]]]:
    """The needles that are too short for a search, and the searches for the others.

    A search finds no overlapping needles, so one that holds another goes into a different search.
    """
    short = [needle for needle in needles if len(needle) < _SHORTEST]
    groups: list[list[bytes]] = []
    for needle in sorted(needles.difference(short)):
        fits = (g for g in groups if len(g) < _MOST and not any(n in needle or needle in n for n in g))
        if (group := next(fits, None)) is None:
            groups.append(group := [])
        group.append(needle)
    return short, [(group, BytesAhoCorasick(group, matchkind=MatchKind.LeftmostFirst)) for group in groups]


class _StepLines:
    """Finds step lines, and hops over other ranks' copies of them once enough have been seen."""

    def __init__(self, needle: bytes, step: re.Pattern[bytes]) -> None:
        self._needle, self._pattern = needle, step
        self._step, self._hop = b"", False
        self._steps = self._copies = self._width = self._first = self._reach = 0
        self._next_whole = 0.0

    @property
    def are_repeated(self) -> bool:
        return self._copies > _COPIES_READ

    def count(self, chunk: bytes, offsets: list[int]) -> None:
        """Take note of step lines that another search found."""
        matches = (self._pattern.match(chunk, at) for at in offsets)
        steps = [match[0] if match else b"" for match in matches]
        if len(set(steps)) < len(steps):
            for step, at in zip(steps, offsets, strict=True):
                self._count(step, at, may_hop=False)

    def find(self, chunk: bytes) -> Iterator[NeedleHit]:
        at = chunk.find(self._needle)
        while at >= 0:
            match = self._pattern.match(chunk, at)
            self._count(match[0] if match else b"", at)
            last = at
            if self._hop:
                # Whatever else lies between two ranks' lines for this step, the later rank has yet to print.
                last = chunk.rfind(self._step, at, at + self._reach)
            yield at, last, self._needle
            at = chunk.find(self._needle, last + 1)

    def _count(self, step: bytes, at: int, may_hop: bool = True) -> None:
        if step and step == self._step:
            self._copies += 1
            if not self._hop:
                self._width += 1
                self._reach = max(self._reach, min(at - self._first, _LONGEST * self._width) + _LONGEST)
            return
        self._step, self._steps, self._width, self._first = step, self._steps + 1, 1, at
        self._hop = may_hop and bool(step) and self._steps < self._next_whole
        if not self._hop:
            self._next_whole = self._steps * _SPACING
