"""Reads the files of one job, whichever kind each is."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import chain, islice, starmap
from typing import NamedTuple

import google_crc32c

from stepwatch.errors import UserError
from stepwatch.model.run import Note
from stepwatch.readers.bytes import text
from stepwatch.readers.bytes.grouping import Group, is_events
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.dialect import Dialect
from stepwatch.readers.logs.arrivals import arrivals_of
from stepwatch.readers.logs.attempts import Attempt, attempts_in
from stepwatch.readers.logs.job_files import JobFiles
from stepwatch.readers.logs.lanes import Lanes
from stepwatch.readers.logs.log import LogReader
from stepwatch.readers.logs.reading import Reading, readings
from stepwatch.readers.logs.recognition import UNKNOWN
from stepwatch.readers.logs.transcript import Samples, Transcript
from stepwatch.readers.tensorboard.records import looks_like_events
from stepwatch.trainers import common, registry

_WORTH_WORKERS = 4 << 20
"""Files of fewer bytes in all are read before other processes would have started."""
_MOST_SURVEYED = 4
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
class JobOutput:
    """What a job's files hold."""

    group: Group
    readings: list[Reading]
    checksums: list[int]
    from_events: bool
    problem: str | None
    """Why a file could not be a log at all."""
    hint: str | None = None
    """Where no step was read: the line that looks most like one, and how to read it."""


class _File(NamedTuple):
    kind: str
    attempts: list[Attempt]
    notes: list[Note]
    checksum: int


def read_group(group: Group, pattern: str | None, tags: TagFilter, one_run: bool = False) -> JobOutput:
    """The runs in the files of one job."""
    return read_groups([group], pattern, tags, one_run)[0]


def read_groups(
    groups: Sequence[Group], pattern: str | None, tags: TagFilter, one_run: bool = False
) -> list[JobOutput]:
    """The runs in the files of each job."""
    dialects, results = registry.dialects(pattern), []
    for found in _read_as(dialects, groups, tags, one_run):
        if pattern is None and not found.problem:
            found = _with_other_readers(found, dialects, tags, one_run)
        results.append(found)
    return results


def _with_other_readers(
    found: JobOutput, dialects: Sequence[Dialect], tags: TagFilter, one_run: bool
) -> JobOutput:
    """Where the known trainers tell nothing sure: those of other packages, and then the general reader."""
    if all(each.is_unrecognised for each in found.readings) and (added := registry.from_other_packages()):
        [found] = _read_as([*added, *dialects], [found.group], tags, one_run)
    if found.from_events or not all(
        each.is_unrecognised or each.counted or each.by_bar for each in found.readings
    ):
        return found
    from stepwatch.flows.read.unrecognised import (
        JobLogs,
        read_unrecognised,
    )  # its patterns are slow to compile

    def read_with(dialect: Dialect) -> list[Reading]:
        return _read_as([dialect, *dialects], [found.group], tags, one_run)[0].readings

    is_table = ".csv" in found.group.key.lower() or ".tsv" in found.group.key.lower()
    logs = {source.name: partial(_text_of, source) for source, _ in found.group.members[:_MOST_SURVEYED]}
    kept, hint = read_unrecognised(found.readings, JobLogs(logs, read_with, one_run or is_table))
    return replace(found, readings=kept, hint=hint)


def _text_of(source: InputFile) -> Iterator[bytes]:
    blocks = source.blocks([])
    head = next(blocks, b"")
    return text.chunks(chain([head], blocks), text.encoding_of_stream(head))


def _read_as(
    dialects: Sequence[Dialect], groups: Sequence[Group], tags: TagFilter, one_run: bool
) -> list[JobOutput]:
    lanes = Lanes(dialects, common.LINES)

    def read(member: tuple[InputFile, int | None]) -> _File:
        kind, transcript = _transcribe(*member, lanes, tags, launched=one_run)
        return _File(kind, attempts_in(transcript), transcript.notes, transcript.checksum)

    def sent(member: tuple[InputFile, int | None]) -> tuple[_File, list[int | Dialect]]:
        """A dialect's functions do not pickle, so one that both processes have travels as its place."""
        file = read(member)
        own = [places.get(id(attempt.dialect), attempt.dialect) for attempt in file.attempts]
        return file._replace(attempts=[replace(each, dialect=UNKNOWN) for each in file.attempts]), own

    def received(file: _File, own: list[int | Dialect]) -> _File:
        for attempt, dialect in zip(file.attempts, own, strict=True):
            attempt.dialect = known[dialect] if isinstance(dialect, int) else dialect
        return file

    known = [*dialects, *registry.DIALECTS]
    places = {id(dialect): place for place, dialect in enumerate(known)}
    members = [member for group in groups for member in _ranked(group)]
    sizes = [source.path.stat().st_size for source, _ in members if source.path]
    if len(members) < 2 or len(sizes) < len(members) or sum(sizes) < _WORTH_WORKERS:
        return [_job(group, map(read, _ranked(group)), one_run) for group in groups]
    from stepwatch.readers.bytes.parallel import in_parallel

    with closing(in_parallel(sent, members)) as results:
        files = starmap(received, results)
        return [_job(group, islice(files, len(group.members)), one_run) for group in groups]


def _ranked(group: Group) -> list[tuple[InputFile, int | None]]:
    """A number in the name of a lone file is no rank."""
    if len({rank for _, rank in group.members}) > 1:
        return group.members
    return [(source, None) for source, _ in group.members]


def _job(group: Group, files: Iterator[_File], one_run: bool) -> JobOutput:
    job, kinds, checksums, notes = JobFiles(), set(), [], []
    in_turn: list[list[Attempt]] = []
    unranked = _ranked(group)[:1] and _ranked(group)[0][1] is None
    for file in files:
        kinds.add(file.kind)
        checksums.append(file.checksum)
        notes += file.notes
        if file.kind == "events" and unranked:  # each start of a trainer opens a new file
            in_turn.append(file.attempts)
        else:
            job.add(file.attempts)
    ordered = [
        each for attempts in sorted(in_turn, key=lambda a: a[0].began or 0) for each in attempts if len(each)
    ]
    if not (ordered and kinds == {"events"}):
        for attempts in in_turn:
            job.add(attempts)
        ordered = job.attempts()
    runs = readings(ordered, list(dict.fromkeys(notes)), one_run)
    problem = None if kinds & {"log", "events"} else " or ".join(sorted(kinds))
    return JobOutput(group, runs, checksums, kinds == {"events"}, problem)


def _transcribe(
    source: InputFile, rank: int | None, lanes: Lanes, tags: TagFilter, launched: bool
) -> tuple[str, Transcript]:
    notes: list[Note] = []
    blocks = source.blocks(notes)
    head = next(blocks, b"")
    whole = chain([head], blocks)
    is_scalars = looks_like_events(head) or (is_events(source.name) and text.is_binary(head))
    if is_scalars or head.startswith(b":W&B") or source.is_tracked:
        kind, transcript = _read_scalars(source, head, whole, tags)
    elif not head.strip() and len(head) < text.CHUNK:
        kind, transcript = "damaged" if notes else "empty", Transcript(source.name)
    elif text.is_binary(head) and not launched:
        kind, transcript = "binary", Transcript(source.name)
    else:
        encoding = text.encoding_of_stream(head)
        notes += text.warnings_of_stream(source.name, head, encoding)
        arrivals = arrivals_of(source.path) if source.path else None
        reader = LogReader(
            lanes, source.name, source.written, rank, text.encoding_of_chunks(encoding), arrivals
        )
        kind, transcript = "log", _read_text(source.name, text.chunks(whole, encoding), lanes, reader)
    transcript.notes += notes
    transcript.rank = rank
    return kind, transcript


def _read_scalars(
    source: InputFile, head: bytes, blocks: Iterator[bytes], tags: TagFilter
) -> tuple[str, Transcript]:
    from stepwatch.readers.tensorboard.events import read_events
    from stepwatch.readers.tensorboard.scalars import transcript_of
    from stepwatch.readers.trackers import wandb
    from stepwatch.readers.trackers.tracked import TrackedRun

    if isinstance(source, TrackedRun):
        events = source.events()
    elif not head.startswith(wandb.MAGIC):
        events = read_events(source.name, blocks, tags)
    elif find_spec("wandb"):
        events = wandb.read_run(source.name, blocks)
    else:  # the logs beside it can still be read
        return "wandb", Transcript(source.name)
    events.scalars = {tag: values for tag, values in events.scalars.items() if tags(tag)}
    return "events", transcript_of(source.name, events, registry.DIALECTS)


def _read_text(file: str, chunks: Iterator[bytes], lanes: Lanes, reader: LogReader) -> Transcript:
    first = next(chunks, b"")
    for dialect in lanes.dialects.values():
        if dialect.document and first.lstrip()[:1] == b"{" and dialect.document[0].encode() in first[:4096]:
            content = first + b"".join(islice(chunks, (MAX_DOCUMENT << 20) // text.CHUNK))
            return _read_document(file, content, dialect)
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
    return Transcript(
        file,
        dialects={dialect.name: dialect},
        rows=rows,
        prepared=True,
        checksum=google_crc32c.value(content),
    )
