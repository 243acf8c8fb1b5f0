"""Reads a text log in one pass.

A search for many needles at once finds the few lines that matter; only those are decoded and parsed.
"""

from array import array
from bisect import bisect
from collections import Counter, defaultdict
from itertools import groupby
from math import inf, nan
from operator import attrgetter

import google_crc32c

from stepwatch.model.run import Note
from stepwatch.model.symptom import Quote, Symptom
from stepwatch.readers.bytes.encoding import warnings_of
from stepwatch.readers.dialect import ARRIVED, LineFormat, Observation, Sample
from stepwatch.readers.logs.arrivals import Arrivals, pieces_in
from stepwatch.readers.logs.hits import (
    REACH,
    LineHit,
    hits_in,
    line_around,
    lines_from,
    prefix_of,
    usual_columns,
)
from stepwatch.readers.logs.lanes import Backlog, Lanes, Owner, Wanted
from stepwatch.readers.logs.prefixes import TimestampReader, rank_named, rank_of
from stepwatch.readers.logs.symptoms import Sign, SignReader, quoted
from stepwatch.readers.logs.transcript import LogMark, Samples, Transcript

_SYMPTOMS_A_STEP, _MOST_QUOTES = 16, 10_000
_WORTH_BULK = 8
_NO_BREAK = "\xa0".encode()
"""The space of a log that was copied from a web page. To save time, it must show in the first chunk."""


class LogReader:
    """Takes a log chunk by chunk, as `text.chunks` gives it. `written` is when the file last changed."""

    def __init__(
        self,
        lanes: Lanes,
        file: str,
        written: float,
        rank: int | None = None,
        encoding: str = "utf-8",
        arrivals: Arrivals | None = None,
    ) -> None:
        self._transcript = Transcript(file, rank, lanes.dialects)
        self._lanes, self._backlog, self._encoding = lanes, Backlog(), encoding
        self._arrivals, self._pieces = arrivals, 0
        self._arrived: dict[int, float] = {}
        """By the offset of each hit in the current chunk."""
        self._followed: frozenset[str] = frozenset()
        self._own = lanes.own(self._followed)
        self._clock, self._signs = TimestampReader(written), SignReader()
        self._samples: dict[str, Samples] = defaultdict(Samples)
        self._sample_lines = array("q")
        self._training: set[str] = set()
        """The dialects whose samples are surely steps of a training, as those of a bare progress bar are not."""
        self._health: dict[str, tuple[bool, bool, bool]] = {}
        self._next_line, self._begun, self._pasted = 1, False, False
        self._line, self._line_end, self._text, self._prefix = 1, -1, "", ""
        self._done: list[tuple[str | None, object]] = []
        """Who has read the current line."""
        self._symptoms: tuple[int, Counter[str]] = (0, Counter())
        """After how many samples the last symptom stood, and how many of each cause have stood there."""
        self._said: dict[str | None, set[tuple[str, str]]] = defaultdict(set)
        self._settings: dict[str | None, dict[str, str]] = {}
        self._damaged: dict[str | None, list[int]] = defaultdict(list)

    def feed(self, chunk: bytes) -> None:
        """Read the next chunk."""
        transcript, first = self._transcript, self._next_line
        if not self._begun:
            self._begun, self._pasted = True, _NO_BREAK in chunk
            head = chunk[: 8 * REACH].replace(_NO_BREAK, b" ").decode(errors="replace")
            transcript.began = self._clock.first_in(head)
        transcript.checksum = google_crc32c.extend(transcript.checksum, chunk)
        if self._pasted:
            chunk = chunk.replace(_NO_BREAK, b" ")
        self._next_line = self._read_lines(chunk, first, self._pieces, self._own.find(chunk))
        self._backlog.add(chunk, first, self._pieces, self._followed)
        if self._arrivals:
            self._pieces += pieces_in(chunk)
        if not self._training:
            self._backlog.interrupt()
        self._work_off()

    def take(self) -> tuple[dict[str, Samples], list[LogMark]]:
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
        for chunk, first, pieces, followed, _ in self._backlog.due():
            if wanted := self._lanes.find_others(chunk, followed, self._samples):
                self._read_lines(chunk, first, pieces, wanted)
            if not self._followed.issuperset(self._samples):
                self._followed = self._followed.union(self._samples)
                self._own = self._lanes.own(self._followed)
                self._backlog.interrupt()

    def _read_lines(self, chunk: bytes, first: int, pieces: int, wanted: list[Wanted]) -> int:
        """Returns the number of the line that follows the chunk."""
        hits, following = hits_in(chunk, first, wanted)
        redrawn = bool(hits) and b"\r" in chunk
        self._line_end = -1
        if self._arrivals:
            offsets = [hit.at for hit in hits]
            self._arrived = dict(zip(offsets, self._arrivals.times_at(chunk, offsets, pieces), strict=True))
        for owners, alike in groupby(hits, key=attrgetter("owners")):
            stretch = list(alike)
            if redrawn or not self._read_usual(chunk, stretch, owners):
                self._read_each(chunk, stretch, redrawn)
        return following

    def _read_each(self, chunk: bytes, hits: list[LineHit], redrawn: bool) -> None:
        for at, owners, number, copies, amid_copies in hits:
            self._line = number
            if at >= self._line_end:
                start, self._line_end = line_around(chunk, at, redrawn)
                self._text = chunk[start : self._line_end].decode(self._encoding, "replace").rstrip("\r\n")
                self._prefix, self._done = "" if amid_copies else self._text[: at - start], []
            for name, line in owners:
                if (reader := (name, line and line.read)) not in self._done:
                    self._done.append(reader)
                    if line:
                        self._read(name, line, self._prefix if line.needle else self._text, copies, at)
                    else:
                        self._read_signs(chunk)

    def _read_usual(self, chunk: bytes, hits: list[LineHit], owners: list[Owner]) -> bool:
        """Read a stretch of sound step lines at once, if that is what they are."""
        name, line = owners[0]
        if len(hits) < _WORTH_BULK or len(owners) > 1 or not (name and line and line.usual):
            return False
        columns = usual_columns(chunk, hits, line.usual) if hits[0].at >= self._line_end else None
        if not columns or 0 in columns.get("loss", ()) or name in self._health:
            return False
        stamps = [
            (None, None) if hit.amid_copies else self._clock.rank_and_time(prefix_of(chunk, hit.at))
            for hit in hits
        ]
        for column, values in zip(("_rank", "time"), zip(*stamps, strict=True), strict=True):
            if values.count(None) < len(values):
                columns[column] = [nan if value is None else value for value in values]
        self._samples[name].add_columns(columns)
        self._sample_lines.extend(hit.line for hit in hits)
        self._training.add(name)
        self._backlog.stepped(name, columns["step"])
        self._forget_marks()
        return True

    def _read(self, name: str | None, line: LineFormat, prefix: str, copies: int, at: int) -> None:
        try:
            for found in line.read(self._text):
                if isinstance(found, tuple):
                    self._mark(name, found, prefix)
                elif name is not None:
                    found["_line"], found["_copies"] = self._line, copies
                    if self._arrivals:
                        found[ARRIVED] = self._arrived[at]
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
            self._backlog.stepped(name, (sample["step"],))
        self._samples[name].add(sample)
        self._sample_lines.append(self._line)
        if self._said or self._settings:
            self._forget_marks()

    def _forget_marks(self) -> None:
        self._said.clear()
        self._settings.clear()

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
        if "\ufffd" in self._text and not any(note.code == "not-unicode" for note in transcript.notes):
            transcript.notes += warnings_of(transcript.file, None, repr(values))
        if kind == "setting":  # they come by the hundred, and share a mark
            if name not in self._settings:
                transcript.marks.append(LogMark(self._line, name, kind, self._settings.setdefault(name, {})))
            self._settings[name].update(values)
        elif kind == "start":
            self._forget_marks()
            self._health.clear()
            transcript.marks.append(
                LogMark(self._line, name, kind, values, rank_of(prefix), self._clock.read(prefix))
            )
        elif (said := (kind, repr(values))) not in self._said[name]:  # every rank says the same
            self._said[name].add(said)
            transcript.marks.append(LogMark(self._line, name, kind, values))

    def _read_signs(self, chunk: bytes) -> None:
        if sign := self._signs.read(self._text, self._line):
            self._note_symptom(sign, self._text, self._line)
            return
        # After a carriage return, the newline of the same line is still to come.
        following = lines_from(
            chunk, self._line_end + chunk.startswith(b"\n", self._line_end), self._encoding
        )
        if found := self._signs.unknown_exception(self._text, following):
            distance, text, sign = found
            self._note_symptom(sign, text, self._line + distance)

    def _note_symptom(self, sign: Sign, text: str, line: int) -> None:
        if (place := bisect(self._sample_lines, line)) != self._symptoms[0]:
            self._symptoms = place, Counter()
        counts = self._symptoms[1]
        if counts[sign.cause.code] < _SYMPTOMS_A_STEP:
            counts[sign.cause.code] += 1
            file, rank = self._transcript.file, rank_named(text, self._transcript.rank)
            self._transcript.symptoms.append(Symptom(sign.cause, sign.quote, file, line, rank, sign.blamed))
