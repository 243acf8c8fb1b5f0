"""Reads a text log in one pass.

One search for all needles at once finds the few lines that matter; only those are decoded and parsed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import google_crc32c
import numpy as np
from ahocorasick_rs import BytesAhoCorasick, MatchKind

from stepwatch.model.run import Note
from stepwatch.model.symptom import Symptom
from stepwatch.readers import symptoms
from stepwatch.readers.dialect import Dialect, Finding, Line, Sample
from stepwatch.readers.prefixes import Clock, rank_of
from stepwatch.readers.transcript import Mark, Samples, Transcript

_REACH = 8192
"""How far a line is read on each side of its needle."""
_NEEDLES_A_SEARCH = 48
"""The search is vectorised, and ten times as fast, only up to a few dozen needles."""
_COPIES_READ, _SPACING = 3000, 1.15
"""After so many lines that repeat a step, all ranks are read only at ever wider intervals: enough to see lag."""
_SYMPTOMS_A_STEP = 16
_QUOTED = 300
_NEWLINE = ord("\n")


class LogReader:
    """Takes a log chunk by chunk, as `text.chunks` gives it."""

    def __init__(
        self, file: str, dialects: Sequence[Dialect], common: Sequence[Line], written: float
    ) -> None:
        self._transcript = Transcript(file, dialects={dialect.name: dialect for dialect in dialects})
        self._owners: dict[bytes, list[tuple[str | None, Line | None]]] = defaultdict(list)
        for name, lines in [*((dialect.name, dialect.lines) for dialect in dialects), (None, common)]:
            for line in lines:
                self._owners[line.needle.encode()].append((name, line))
        for needle in symptoms.NEEDLES:
            self._owners[needle.encode()].append((None, None))
        self._clock = Clock(written)
        self._samples: dict[str, Samples] = defaultdict(Samples)
        self._lines = 1
        self._since_sample: Counter[str] = Counter()
        self._said: set[tuple[object, ...]] = set()
        self._damaged: dict[str | None, list[int]] = defaultdict(list)
        self._echoes = _Echoes()

    def feed(self, chunk: bytes) -> None:
        """Read the next chunk."""
        transcript = self._transcript
        transcript.checksum = google_crc32c.extend(transcript.checksum, chunk)
        if self._lines == 1:
            head = chunk[: 8 * _REACH].decode(errors="replace").splitlines()
            transcript.began = next(filter(None, map(self._clock.read, head)), None)
        newlines = np.flatnonzero(np.frombuffer(chunk, np.uint8) == _NEWLINE)
        end, text, number = -1, "", 0
        done: set[object] = set()
        for needle, at in self._echoes.without_copies(chunk, _find(tuple(self._owners), chunk)):
            if at >= end:
                start, end = _line_around(chunk, at)
                text = chunk[start:end].decode(errors="replace")
                number = self._lines + int(newlines.searchsorted(at))
                done.clear()
            for name, line in self._owners[needle]:
                if (reader := line and line.read) not in done:
                    done.add(reader)
                    self._read(name, line, text, number, chunk, at)
        self._lines += len(newlines)

    def take_samples(self) -> dict[str, Samples]:
        """The samples since the last call, by dialect, for a caller that keeps none."""
        samples, self._samples = self._samples, defaultdict(Samples)
        self._transcript.symptoms.clear()
        return samples

    def take_marks(self) -> list[Mark]:
        """The marks since the last call."""
        marks, self._transcript.marks = self._transcript.marks, []
        return marks

    def finish(self) -> Transcript:
        """All that was read."""
        transcript = self._transcript
        transcript.rows = {name: samples.rows() for name, samples in self._samples.items()}
        for name, lines in self._damaged.items():
            if name in transcript.rows:
                more = f", as are {len(lines) - 1} more" if len(lines) > 1 else ""
                message = (
                    f"{transcript.file}:{lines[0]}: this step line is cut or garbled, and skipped{more}."
                )
                transcript.notes.append(Note("damaged-lines", message))
        return transcript

    def _read(
        self, name: str | None, line: Line | None, text: str, number: int, chunk: bytes, at: int
    ) -> None:
        if line is None:
            self._note_symptom(text, number)
            return
        try:
            for found in line.read(text):
                if isinstance(found, tuple):
                    self._mark(name, found, text, number)
                elif name is not None:
                    self._add(name, found, text, number)
                    if line.same_step:
                        self._echoes.saw(line.same_step, chunk, at, self._samples[name])
        except (ValueError, OverflowError, RecursionError):
            self._damaged[name].append(number)

    def _add(self, name: str, sample: Sample, text: str, number: int) -> None:
        sample["_line"], sample["_copies"] = number, 1
        if (rank := rank_of(text)) is not None:
            sample.setdefault("_rank", rank)
        if "time" not in sample and (time := self._clock.read(text)) is not None:
            sample["time"] = time
        self._samples[name].add(sample)
        if self._since_sample or self._said:
            self._since_sample.clear()
            self._said.clear()

    def _mark(self, name: str | None, finding: Finding, text: str, number: int) -> None:
        kind, values = finding
        if kind == "start":
            self._said.clear()
            self._transcript.marks.append(
                Mark(number, name, kind, values, rank_of(text), self._clock.read(text))
            )
        elif (said := (name, kind, repr(values))) not in self._said:  # every rank says the same
            self._said.add(said)
            self._transcript.marks.append(Mark(number, name, kind, values))

    def _note_symptom(self, text: str, number: int) -> None:
        cause = symptoms.cause_of(text)
        if cause and self._since_sample[cause.code] < _SYMPTOMS_A_STEP:
            self._since_sample[cause.code] += 1
            quoted = text.strip()
            quoted = quoted if len(quoted) <= _QUOTED else f"{quoted[:_QUOTED]}…"
            self._transcript.symptoms.append(
                Symptom(cause, quoted, self._transcript.file, number, rank_of(text))
            )


class _Echoes:
    """Skips the lines in which other ranks repeat the step just read, once enough of them have been seen."""

    def __init__(self) -> None:
        self._step, self._skip = b"", False
        self._samples = Samples()
        self._steps = self._copies = 0
        self._next_whole = 0.0

    def saw(self, pattern: bytes, chunk: bytes, at: int, samples: Samples) -> None:
        match = _compiled(pattern).match(chunk, at)
        step = match[0] if match else b""
        if step and step == self._step:
            self._copies += 1
            return
        self._steps += 1
        self._step, self._samples = step, samples
        self._skip = bool(step) and self._copies > _COPIES_READ and self._steps < self._next_whole
        if not self._skip:
            self._next_whole = self._steps * _SPACING

    def without_copies(self, chunk: bytes, hits: Iterable[tuple[bytes, int]]) -> Iterator[tuple[bytes, int]]:
        skipped, begins = 0, chunk.startswith
        for hit in hits:
            if self._skip and begins(self._step, hit[1]):
                skipped += 1
                continue
            if skipped:
                self._samples.columns["_copies"][-1] += skipped
                skipped = 0
            yield hit
        if skipped:
            self._samples.columns["_copies"][-1] += skipped


_compiled = lru_cache(re.compile)


def _find(needles: tuple[bytes, ...], chunk: bytes) -> list[tuple[bytes, int]]:
    """Each needle found and its offset, in order. An empty needle is found at the start of every line."""
    hits = [(b"", line.start()) for line in re.finditer(rb"[^\r\n]+", chunk)] if b"" in needles else []
    for group, search in _searches(needles):
        found = [(group[index], at) for index, at, _ in search.find_matches_as_indexes(chunk)]
        hits = sorted(hits + found, key=lambda hit: hit[1]) if hits and found else hits or found
    return hits


@lru_cache
def _searches(needles: tuple[bytes, ...]) -> list[tuple[list[bytes], BytesAhoCorasick]]:
    """A search finds no overlapping needles, so one that holds another goes into a different search."""
    groups: list[list[bytes]] = []
    for needle in filter(None, needles):
        fits = (
            g for g in groups if len(g) < _NEEDLES_A_SEARCH and not any(n in needle or needle in n for n in g)
        )
        if (group := next(fits, None)) is None:
            groups.append(group := [])
        group.append(needle)
    return [(group, BytesAhoCorasick(group, matchkind=MatchKind.LeftmostFirst)) for group in groups]


def _line_around(chunk: bytes, at: int) -> tuple[int, int]:
    """The line that holds an offset. A carriage return ends a line too: progress bars redraw with it."""
    start = chunk.rfind(b"\n", max(0, at - _REACH), at) + 1 or max(0, at - _REACH)
    start = chunk.rfind(b"\r", start, at) + 1 or start
    end = chunk.find(b"\n", at, at + _REACH)
    end = min(len(chunk), at + _REACH) if end < 0 else end
    carriage = chunk.find(b"\r", at, end)
    return start, end if carriage < 0 else carriage
