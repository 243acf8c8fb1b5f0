"""Reads a text log in one pass.

A search for many needles at once finds the few lines that matter; only those are decoded and parsed.
"""

from array import array
from bisect import bisect
from collections import Counter, defaultdict
from itertools import accumulate, pairwise
from math import inf

import google_crc32c
import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.symptom import Quote, Symptom
from stepwatch.readers.bytes.encoding import warnings_of
from stepwatch.readers.dialect import LineFormat, Observation, Sample
from stepwatch.readers.logs.lanes import Backlog, Lanes, Wanted
from stepwatch.readers.logs.prefixes import Clock, rank_named, rank_of
from stepwatch.readers.logs.symptoms import SignReader, quoted
from stepwatch.readers.logs.transcript import Mark, Samples, Transcript

_REACH = 8192
"""How far a line is read on each side of its needle."""
_SYMPTOMS_A_STEP, _MOST_QUOTES = 16, 10_000
_FEW_HITS = 100
_NEWLINE = ord("\n")
_NO_BREAK = "\xa0".encode()
"""The space of a log that was copied from a web page. To save time, it must show in the first chunk."""


class LogReader:
    """Takes a log chunk by chunk, as `text.chunks` gives it. `written` is when the file last changed."""

    def __init__(
        self, lanes: Lanes, file: str, written: float, rank: int | None = None, encoding: str = "utf-8"
    ) -> None:
        self._transcript = Transcript(file, rank, lanes.dialects)
        self._lanes, self._backlog, self._encoding = lanes, Backlog(), encoding
        self._followed: frozenset[str] = frozenset()
        self._own = lanes.own(self._followed)
        self._clock, self._signs = Clock(written), SignReader()
        self._samples: dict[str, Samples] = defaultdict(Samples)
        self._sample_lines = array("q")
        self._training: set[str] = set()
        """The dialects whose samples are surely steps of a training, as those of a bare progress bar are not."""
        self._health: dict[str, tuple[bool, bool, bool]] = {}
        self._next_line, self._begun, self._pasted = 1, False, False
        self._line, self._text = 1, ""
        self._symptoms: tuple[int, Counter[str]] = (0, Counter())
        """After how many samples the last symptom stood, and how many of each cause have stood there."""
        self._said: dict[str | None, set[tuple[str, str]]] = defaultdict(set)
        self._damaged: dict[str | None, list[int]] = defaultdict(list)

    def feed(self, chunk: bytes) -> None:
        """Read the next chunk."""
        transcript, first = self._transcript, self._next_line
        if not self._begun:
            self._begun, self._pasted = True, _NO_BREAK in chunk
            head = chunk[: 8 * _REACH].replace(_NO_BREAK, b" ").decode(errors="replace")
            transcript.began = self._clock.first_in(head)
        transcript.checksum = google_crc32c.extend(transcript.checksum, chunk)
        if self._pasted:
            chunk = chunk.replace(_NO_BREAK, b" ")
        self._next_line = self._read_lines(chunk, first, self._own.find(chunk))
        self._backlog.add(chunk, first, self._followed)
        if not self._training:
            self._backlog.interrupt()
        self._work_off()

    def take(self) -> tuple[dict[str, Samples], list[Mark]]:
        """The samples by dialect and the marks since the last call, for a caller that keeps none."""
        self._backlog.interrupt()
        self._work_off()
        taken = self._samples, self._transcript.marks
        self._samples, self._sample_lines = defaultdict(Samples), array("q")
        self._transcript.marks, self._transcript.symptoms, self._transcript.quotes = [], [], []
        self._damaged.clear()
        return taken

    def finish(self) -> Transcript:
        """All that was read."""
        self._backlog.interrupt()
        self._work_off()
        transcript = self._transcript
        transcript.rows = {name: samples.rows() for name, samples in self._samples.items()}
        transcript.marks.sort(key=lambda mark: mark.line)
        for name, lines in self._damaged.items():
            if name in transcript.rows:
                more = f", as are {len(lines) - 1} more" if len(lines) > 1 else ""
                message = (
                    f"{transcript.file}:{lines[0]}: this step line is cut or garbled, and skipped{more}."
                )
                transcript.notes.append(Note("damaged-lines", message))
        return transcript

    def _work_off(self) -> None:
        """Search the chunks that are due for everything else, and follow any trainer that shows in them."""
        for chunk, first, followed, _ in self._backlog.due():
            if wanted := self._lanes.find_others(chunk, followed, self._samples):
                self._read_lines(chunk, first, wanted)
            if not self._followed.issuperset(self._samples):
                self._followed = self._followed.union(self._samples)
                self._own = self._lanes.own(self._followed)
                self._backlog.interrupt()

    def _read_lines(self, chunk: bytes, first: int, wanted: list[Wanted]) -> int:
        """Returns the number of the line that follows the chunk."""
        lines = _line_numbers(chunk, first, [at for at, _, _ in wanted])
        # A hit that stands for other ranks' copies is taken to stand for every line up to the next hit.
        spans = [
            max(following - line, 1) if last > at else 1
            for (at, last, _), (line, following) in zip(wanted, pairwise(lines), strict=True)
        ]
        redrawn, end, prefix = bool(wanted) and b"\r" in chunk, -1, ""
        done: list[tuple[str | None, object]] = []
        for (at, _, wanting), number, copies, following in zip(
            wanted, lines, spans, [*spans[1:], 1], strict=False
        ):
            self._line = number
            if copies > 1 and following > 1:
                # Amid many ranks' steps, ranks and timestamps are read only now and then.
                self._text = chunk[at : chunk.find(b"\n", at)].decode(self._encoding, "replace")
                self._read(wanting[0][0], wanting[0][1], "", copies)
                continue
            if at >= end:
                start, end = _line_around(chunk, at, redrawn)
                self._text = text = chunk[start:end].decode(self._encoding, "replace").rstrip("\r\n")
                prefix, done = text[: at - start], []
            for name, line in wanting:
                if (reader := (name, line and line.read)) not in done:
                    done.append(reader)
                    self._read(name, line, prefix if not line or line.needle else self._text, copies)
        return lines[-1]

    def _read(self, name: str | None, line: LineFormat | None, prefix: str, copies: int) -> None:
        if line is None:
            self._note_symptom()
            return
        try:
            for found in line.read(self._text):
                if isinstance(found, tuple):
                    self._mark(name, found, prefix)
                elif name is not None:
                    found["_line"], found["_copies"] = self._line, copies
                    self._add(name, found, prefix)
        except (ValueError, OverflowError, RecursionError):
            self._damaged[name].append(self._line)

    def _add(self, name: str, sample: Sample, prefix: str) -> None:
        if prefix:
            rank, time = self._clock.rank_and_time(prefix)
            if rank is not None:
                sample.setdefault("_rank", rank)
            if time is not None:
                sample.setdefault("time", time)
        loss, norm = sample.get("loss"), sample.get("grad_norm")
        if loss == inf or loss == 0 or norm == inf or name in self._health:
            self._quote_if_worse(name, sample)
        if name not in self._training:
            dialect = self._lanes.dialects[name]
            if not dialect.last_resort and (loss is not None or not dialect.fallback):
                self._training.add(name)
        elif "step" in sample:
            self._backlog.stepped(name, sample["step"])
        self._samples[name].add(sample)
        self._sample_lines.append(self._line)
        if self._said:
            self._said.clear()

    def _quote_if_worse(self, name: str, sample: Sample) -> None:
        """Keep the line at which the loss or the gradient norm goes bad, for a diagnosis to show."""
        was_lost, was_zero, had_no_norm = before = self._health.get(name, (False, False, False))
        health = (
            sample["loss"] == inf if "loss" in sample else was_lost,
            sample["loss"] == 0 if "loss" in sample else was_zero,
            sample["grad_norm"] == inf if "grad_norm" in sample else had_no_norm,
        )
        self._health[name] = health
        quotes = self._transcript.quotes
        if health != before and any(health) and len(quotes) < _MOST_QUOTES:
            sample["_quote"] = len(quotes)
            rank = rank_named(self._text, self._transcript.rank)
            quotes.append(Quote(quoted(self._text), self._transcript.file, self._line, rank))

    def _mark(self, name: str | None, finding: Observation, prefix: str) -> None:
        kind, values = finding
        transcript = self._transcript
        if kind in ("start", "banner", "resume", "done"):
            self._backlog.interrupt()
        if kind == "start":
            self._said.clear()
            self._health.clear()
            transcript.marks.append(
                Mark(self._line, name, kind, values, rank_of(prefix), self._clock.read(prefix))
            )
        elif (said := (kind, repr(values))) not in self._said[name]:  # every rank says the same
            self._said[name].add(said)
            transcript.marks.append(Mark(self._line, name, kind, values))
            if "\ufffd" in said[1] and not any(note.code == "not-unicode" for note in transcript.notes):
                transcript.notes += warnings_of(transcript.file, None, said[1])

    def _note_symptom(self) -> None:
        if not (sign := self._signs.read(self._text, self._line)):
            return
        if (place := bisect(self._sample_lines, self._line)) != self._symptoms[0]:
            self._symptoms = place, Counter()
        counts = self._symptoms[1]
        if counts[sign.cause.code] < _SYMPTOMS_A_STEP:
            counts[sign.cause.code] += 1
            file, rank = self._transcript.file, rank_named(self._text, self._transcript.rank)
            self._transcript.symptoms.append(Symptom(sign.cause, sign.quote, file, self._line, rank))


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


def _line_around(chunk: bytes, at: int, redrawn: bool) -> tuple[int, int]:
    """The line that holds an offset. A carriage return ends a line too: progress bars redraw with it."""
    start = at - _REACH if at > _REACH else 0
    start = chunk.rfind(b"\n", start, at) + 1 or start
    end = chunk.find(b"\n", at, at + _REACH) + 1 or at + _REACH
    if redrawn:
        start, end = chunk.rfind(b"\r", start, at) + 1 or start, chunk.find(b"\r", at, end) + 1 or end
    return start, end
