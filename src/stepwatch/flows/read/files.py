"""Reads the files of one job, whichever kind each is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import google_crc32c

from stepwatch.errors import UserError
from stepwatch.model.run import Note
from stepwatch.readers.bytes import text
from stepwatch.readers.bytes.grouping import Group, is_events
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.dialect import Dialect
from stepwatch.readers.logs.log import LogReader
from stepwatch.readers.logs.reading import Reading, readings
from stepwatch.readers.logs.transcript import Samples, Transcript
from stepwatch.readers.tensorboard.events import looks_like_events, read_events
from stepwatch.readers.tensorboard.scalars import transcript_of
from stepwatch.trainers import common, registry

MAX_DOCUMENT = 256
"""MiB of a JSON file that is read whole."""


@dataclass(frozen=True)
class TagFilter:
    """Which TensorBoard scalars to read: regular expressions matched at the tag's start. Exclusion wins."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        for pattern in (*self.include, *self.exclude):
            try:
                re.compile(pattern)
            except re.error as error:
                raise UserError(
                    f"The tag pattern {pattern!r} is not a regular expression: {error}."
                ) from error

    def __call__(self, tag: str) -> bool:
        included = not self.include or any(re.match(pattern, tag) for pattern in self.include)
        return included and not any(re.match(pattern, tag) for pattern in self.exclude)


@dataclass(frozen=True, eq=False)
class Found:
    """What a job's files hold."""

    group: Group
    readings: list[Reading]
    checksums: list[int]
    from_events: bool
    problem: str | None
    """Why a file could not be a log at all."""


def read_group(group: Group, pattern: str | None, tags: TagFilter, one_run: bool = False) -> Found:
    """The runs in the files of one job."""
    found = _read_as(registry.dialects(pattern), group, tags, one_run)
    unread = pattern is None and not found.problem and not any(len(each.steps) for each in found.readings)
    if unread and (added := registry.from_other_packages()):
        return _read_as([*added, *registry.DIALECTS], group, tags, one_run)
    return found


def _read_as(dialects: Sequence[Dialect], group: Group, tags: TagFilter, one_run: bool) -> Found:
    transcripts, kinds = [], set()
    for source, rank in group.members:
        kind, transcript = _transcribe(source, dialects, tags, launched=one_run)
        transcript.rank = rank if len({each for _, each in group.members}) > 1 else None
        transcripts.append(transcript)
        kinds.add(kind)
    checksums = [transcript.checksum for transcript in transcripts]
    problem = None if kinds & {"log", "events"} else " or ".join(sorted(kinds))
    if kinds == {"events"} and transcripts[0].rank is None:  # each start of a trainer opens a new file
        ordered = sorted(transcripts, key=lambda each: each.began or 0)
        return Found(group, readings(ordered, in_turn=True), checksums, True, problem)
    return Found(group, readings(transcripts, one_run), checksums, kinds == {"events"}, problem)


def _transcribe(
    source: InputFile, dialects: Sequence[Dialect], tags: TagFilter, launched: bool
) -> tuple[str, Transcript]:
    notes: list[Note] = []
    blocks = source.blocks(notes)
    head = next(blocks, b"")
    whole = chain([head], blocks)
    if looks_like_events(head) or (is_events(source.name) and text.is_binary(head)):
        kind, transcript = (
            "events",
            transcript_of(source.name, read_events(source.name, whole, tags), registry.DIALECTS),
        )
    elif not head.strip() and len(head) < text.CHUNK:
        kind, transcript = "damaged" if notes else "empty", Transcript(source.name)
    elif text.is_binary(head) and not launched:
        kind, transcript = "binary", Transcript(source.name)
    else:
        encoding = text.encoding_of_stream(head)
        notes += text.warnings_of_stream(source.name, head, encoding)
        chunks = text.chunks(whole, encoding)
        kind, transcript = "log", _read_text(source, chunks, text.encoding_of_chunks(encoding), dialects)
    transcript.notes += notes
    return kind, transcript


def _read_text(
    source: InputFile, chunks: Iterator[bytes], encoding: str, dialects: Sequence[Dialect]
) -> Transcript:
    first = next(chunks, b"")
    for dialect in dialects:
        if dialect.document and first.lstrip()[:1] == b"{" and dialect.document[0].encode() in first[:4096]:
            return _read_document(
                source.name, first + b"".join(islice(chunks, (MAX_DOCUMENT << 20) // text.CHUNK)), dialect
            )
    reader = LogReader(source.name, dialects, common.LINES, source.written, encoding)
    for chunk in chain([first], chunks):
        reader.feed(chunk)
    return reader.finish()


def _read_document(file: str, content: bytes, dialect: Dialect) -> Transcript:
    samples = Samples()
    try:
        for line, sample in enumerate(dialect.document[1](content) if dialect.document else (), 1):
            samples.add(sample | {"_line": line})
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(
            f"{file}: damaged or over {MAX_DOCUMENT} MiB ({error}). Name the training's log."
        ) from error
    rows = {dialect.name: samples.rows()} if samples else {}
    dialects = {dialect.name: replace(dialect, prepare=None)}
    return Transcript(file, dialects=dialects, rows=rows, checksum=google_crc32c.value(content))
