"""Reads a text log in one pass.

One search for all needles at once finds the few lines that matter; only those are decoded and parsed.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import google_crc32c
import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.symptom import Symptom
from stepwatch.readers.dialect import Dialect, LineFormat, Observation, Sample
from stepwatch.readers.logs import symptoms
from stepwatch.readers.logs.prefixes import Clock, rank_of
from stepwatch.readers.logs.search import NeedleSearch
from stepwatch.readers.logs.transcript import Mark, Samples, Transcript

_REACH = 8192
"""How far a line is read on each side of its needle."""
_SYMPTOMS_A_STEP = 16
_QUOTED = 300
_NEWLINE = ord("\n")
_NO_BREAK = "\xa0".encode()
"""The space of a log that was copied from a web page. To save time, it must show in the first chunk."""


class LogReader:
    """Takes a log chunk by chunk, as `text.chunks` gives it."""

    def __init__(
        self,
        file: str,
        dialects: Sequence[Dialect],
        common: Sequence[LineFormat],
        written: float,
        encoding: str = "utf-8",
    ) -> None:
        self._encoding = encoding
        self._transcript = Transcript(file, dialects={dialect.name: dialect for dialect in dialects})
        self._owners: dict[bytes, list[tuple[str | None, LineFormat | None]]] = defaultdict(list)
        for name, lines in [*((dialect.name, dialect.lines) for dialect in dialects), (None, common)]:
            for line in lines:
                self._owners[line.needle.encode()].append((name, line))
        for needle in symptoms.NEEDLES:
            self._owners[needle.encode()].append((None, None))
        self._clock = Clock(written)
        self._causes = symptoms.Causes()
        self._samples: dict[str, Samples] = defaultdict(Samples)
        self._line, self._pasted = 1, False
        self._since_sample: Counter[str] = Counter()
        self._said: set[tuple[object, ...]] = set()
        self._damaged: dict[str | None, list[int]] = defaultdict(list)
        repeated = {
            line.needle.encode(): line.same_step for d in dialects for line in d.lines if line.same_step
        }
        self._search = NeedleSearch(list(self._owners), repeated)

    def feed(self, chunk: bytes) -> None:
        """Read the next chunk."""
        transcript = self._transcript
        transcript.checksum = google_crc32c.extend(transcript.checksum, chunk)
        if self._line == 1 or self._pasted:
            self._pasted |= _NO_BREAK in chunk
            chunk = chunk.replace(_NO_BREAK, b" ")
        if self._line == 1:
            head = chunk[: 8 * _REACH].decode(errors="replace").splitlines()
            transcript.began = next(filter(None, map(self._clock.read, head)), None)
        newlines = np.frombuffer(chunk, np.uint8) == _NEWLINE
        before, lines = self._line, int(np.count_nonzero(newlines))
        hits = self._search.find(chunk, lines)
        redrawn, end, counted, text, prefix = b"\r" in chunk, -1, 0, "", ""
        done: set[object] = set()
        for (at, needle, copies), following in zip(hits, [*hits[1:], (0, b"", 1)], strict=False):
            self._line += int(np.count_nonzero(newlines[counted:at]))
            counted = at
            if copies > 1 and following[2] > 1:
                # Amid many ranks' steps, ranks and timestamps are read only now and then.
                name, line = self._owners[needle][0]
                self._read(name, line, chunk[at : chunk.find(b"\n", at)].decode(errors="replace"), "", copies)
                continue
            if at >= end:
                start, end = _line_around(chunk, at, redrawn)
                text = chunk[start:end].decode(self._encoding, "replace").rstrip("\r\n")
                prefix = text[: at - start] if needle else text
                done.clear()
            for name, line in self._owners[needle]:
                if (reader := line and line.read) not in done:
                    done.add(reader)
                    self._read(name, line, text, prefix, copies)
        self._line = before + lines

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

    def _read(self, name: str | None, line: LineFormat | None, text: str, prefix: str, copies: int) -> None:
        if line is None:
            self._note_symptom(text)
            return
        try:
            for found in line.read(text):
                if isinstance(found, tuple):
                    self._mark(name, found, prefix)
                elif name is not None:
                    found["_line"], found["_copies"] = self._line, copies
                    self._add(name, found, prefix)
        except (ValueError, OverflowError, RecursionError):
            self._damaged[name].append(self._line)

    def _add(self, name: str, sample: Sample, prefix: str) -> None:
        if prefix:
            if (rank := rank_of(prefix)) is not None:
                sample.setdefault("_rank", rank)
            if (time := self._clock.read(prefix)) is not None:
                sample.setdefault("time", time)
        self._samples[name].add(sample)
        if self._since_sample or self._said:
            self._since_sample.clear()
            self._said.clear()

    def _mark(self, name: str | None, finding: Observation, prefix: str) -> None:
        kind, values = finding
        marks = self._transcript.marks
        if kind == "start":
            self._said.clear()
            marks.append(Mark(self._line, name, kind, values, rank_of(prefix), self._clock.read(prefix)))
        elif (said := (name, kind, repr(values))) not in self._said:  # every rank says the same
            self._said.add(said)
            marks.append(Mark(self._line, name, kind, values))

    def _note_symptom(self, text: str) -> None:
        cause = self._causes.of(text, self._line)
        if cause and self._since_sample[cause.code] < _SYMPTOMS_A_STEP:
            self._since_sample[cause.code] += 1
            quoted = text.strip()
            quoted = quoted if len(quoted) <= _QUOTED else f"{quoted[:_QUOTED]}…"
            self._transcript.symptoms.append(
                Symptom(cause, quoted, self._transcript.file, self._line, rank_of(text))
            )


def _line_around(chunk: bytes, at: int, redrawn: bool) -> tuple[int, int]:
    """The line that holds an offset. A carriage return ends a line too: progress bars redraw with it."""
    start = at - _REACH if at > _REACH else 0
    start = chunk.rfind(b"\n", start, at) + 1 or start
    end = chunk.find(b"\n", at, at + _REACH) + 1 or at + _REACH
    if redrawn:
        start, end = chunk.rfind(b"\r", start, at) + 1 or start, chunk.find(b"\r", at, end) + 1 or end
    return start, end
