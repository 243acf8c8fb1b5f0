"""Which lines to look for in which chunks of a log, so that knowing more trainers costs no time.

Once a trainer has shown itself, each chunk is searched for its lines at once. The search for everything else waits.
If the steps then go on rising, nothing in that chunk ended the run or began another, and the search is dropped.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from math import nan
from typing import NamedTuple

from stepwatch.readers.bytes.text import CHUNK
from stepwatch.readers.dialect import Dialect, LineFormat
from stepwatch.readers.logs import symptoms
from stepwatch.readers.logs.search import NeedleSearch

Owner = tuple[str | None, LineFormat | None]
"""Who wants a line: a dialect by name, or None for any trainer; and how to read it, or None for a symptom."""
Wanted = tuple[int, int, list[Owner]]
"""An offset, that of the last line that it stands for too, and who wants the line."""

_OUTLIVED = 4
"""So many further steps show that training outlived a chunk. A diagnosis passes over what three have outlived."""
_MOST_WAITING = 32


class Lane:
    """A search for some kinds of line."""

    def __init__(self, owners: Iterable[tuple[str, Owner]], hop: bool = False) -> None:
        self._owners: dict[bytes, list[Owner]] = defaultdict(list)
        repeated = {}
        for needle, (name, line) in owners:
            self._owners[needle.encode()].append((name, line))
            if hop and line and line.same_step:
                repeated[needle.encode()] = line.same_step
        self._search = NeedleSearch(self._owners, repeated)

    def find(self, chunk: bytes) -> list[Wanted]:
        return [(at, last, self._owners[needle]) for at, last, needle in self._search.find(chunk)]


class Lanes:
    """The searches for a set of dialects, each made when it is first needed and good for any number of logs."""

    def __init__(self, dialects: Sequence[Dialect], common: Sequence[LineFormat]) -> None:
        self.dialects = {dialect.name: dialect for dialect in dialects}
        self._common = common
        self._others: dict[tuple[frozenset[str], bool], Lane] = {}
        self._blocks = {each.name: Lane(_owned(each.name, each.block)) for each in dialects if each.block}

    def own(self, followed: frozenset[str]) -> Lane:
        """All the lines of some dialects. It learns how one log's ranks repeat them, so each log needs its own."""
        dialects = [dialect for name, dialect in self.dialects.items() if name in followed]
        return Lane(
            (owner for each in dialects for owner in _owned(each.name, each.lines + each.block)), hop=True
        )

    def find_others(self, chunk: bytes, followed: frozenset[str], seen: Iterable[str]) -> list[Wanted]:
        """All that `own` leaves. Inside a line that is longer than a chunk, only steps are looked for."""
        key = followed, b"\n" not in chunk and b"\r" not in chunk and len(chunk) >= CHUNK
        if key not in self._others:
            self._others[key] = Lane(self._other_owners(*key))
        found = self._others[key].find(chunk)
        shown = {*seen, *(name for _, _, owners in found for name, _ in owners)}
        for name in (self._blocks.keys() & shown) - followed:
            found = sorted([*found, *self._blocks[name].find(chunk)], key=lambda wanted: wanted[0])
        return found

    def _other_owners(self, followed: frozenset[str], only_steps: bool) -> Iterator[tuple[str, Owner]]:
        for name, dialect in self.dialects.items():
            if name not in followed:
                yield from _owned(
                    name, [line for line in dialect.lines if line.gives_samples or not only_steps]
                )
        if not only_steps:
            yield from _owned(None, self._common)
            yield from ((needle, (None, None)) for needle in symptoms.NEEDLES)


def _owned(name: str | None, lines: Iterable[LineFormat]) -> Iterator[tuple[str, Owner]]:
    return ((line.needle, (name, line)) for line in lines)


class Waiting(NamedTuple):
    chunk: bytes
    line: int
    """The number of its first line."""
    pieces: int
    """How many lines and draws stand before it."""
    followed: frozenset[str]
    """The dialects whose lines have been read in it."""
    rises: int


class Backlog:
    """The chunks that wait for the search for everything else."""

    def __init__(self) -> None:
        self._waiting: deque[Waiting] = deque()
        self._last: dict[str, float] = {}
        self._rises, self._interrupted = 0, False

    def stepped(self, dialect: str, steps: Iterable[float]) -> None:
        last = self._last.get(dialect, nan)
        for step in steps:
            if step > last:
                self._rises += 1
            elif step < last:
                self._interrupted = True
            last = step
        self._last[dialect] = last

    def interrupt(self) -> None:
        """Training began or ended, so all that waits may matter."""
        self._interrupted = True

    def add(self, chunk: bytes, line: int, pieces: int, followed: frozenset[str]) -> None:
        self._waiting.append(Waiting(chunk, line, pieces, followed, self._rises))

    def due(self) -> Iterator[Waiting]:
        """The chunks to search now, oldest first."""
        while self._waiting:
            if self._interrupted or len(self._waiting) > _MOST_WAITING:
                yield self._waiting.popleft()
            elif self._rises - self._waiting[0].rises >= _OUTLIVED:
                self._waiting.popleft()
            else:
                return
        self._interrupted = False
