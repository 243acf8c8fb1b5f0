"""Which of some files are profiles, and which reader each needs."""

import csv
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import NamedTemporaryFile

from stepwatch.errors import UserError
from stepwatch.model.profile import Timeline
from stepwatch.model.run import Note
from stepwatch.readers.bytes import text
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.profiles import chrome, rocprof, xplane
from stepwatch.readers.profiles.arrays import elements

_ENDINGS = (
    r"\.xplane\.pb",
    r"_?kernel_trace\.csv",
    r"_?results\.db|\.rocpd",
    r"_?results\.json",
    r"(?:perfetto_|\.?pt\.|\.|_)?trace\.json|(?<=trace)[\w.-]*\.json",
    r"_?kernel_stats\.csv|results\.stats\.csv",
)
"""A process may have written the same events in several of these. The first is read."""
_KINDS = [re.compile(rf"(?:{ending})(?:\.gz|\.zst)?$") for ending in _ENDINGS]
_COPIES = re.compile(r"_?memory_copy_trace\.csv(?:\.gz|\.zst)?$")
_JSON = re.compile(r"(?i)\.json(?:\.gz|\.zst)?$")
_RANK = re.compile(r"(?i)rank[-_]?(\d{1,9})[^/]*$")
_CAPTURE = re.compile(r"plugins/profile/[^/]+/")
_NEXT = (
    "Name a .xplane.pb, a Chrome trace, or rocprofv3's kernel_trace.csv, kernel_stats.csv, JSON or database."
)
_DAMAGE = (
    ValueError,
    KeyError,
    IndexError,
    TypeError,
    AttributeError,
    OverflowError,
    csv.Error,
    sqlite3.Error,
    MemoryError,  # what SQLite makes of a damaged length
)


def may_be_profile(name: str) -> bool:
    """Whether a file in a folder is named as a profile is."""
    return any(kind.search(name) for kind in (*_KINDS, _COPIES, _JSON))


def without_capture(name: str) -> str:
    """A file's name without the time of its capture, so that it stands for a process."""
    return _CAPTURE.sub("", name)


def _is_trace(source: InputFile) -> bool:
    """PyTorch leaves the name of a trace to its user."""
    return bool(_JSON.search(source.name)) and b'"traceEvents"' in next(source.blocks([]), b"")


def processes(sources: Sequence[InputFile]) -> list[list[InputFile]]:
    """The files to read for each profiled process."""
    best: dict[str, tuple[int, InputFile]] = {}
    for source in sources:
        kind = next((n for n, kind in enumerate(_KINDS) if kind.search(source.name)), None)
        if kind is not None or source.named or _is_trace(source):
            stem = source.name if kind is None else _KINDS[kind].sub("", source.name)
            stem = source.name if stem in best and best[stem][0] == kind else stem
            best[stem] = min(
                best.get(stem, (kind or 0, source)), (kind or 0, source), key=lambda each: each[0]
            )
    # perfetto_trace.json.gz is one more copy of what its folder's other files hold.
    folders = {stem.rpartition("/")[0] for stem, (kind, _) in best.items() if not stem.endswith("/")}
    copies = {_COPIES.sub("", source.name): source for source in sources if _COPIES.search(source.name)}
    return [
        [source, *([copies[stem]] if kind == 1 and stem in copies else [])]
        for stem, (kind, source) in best.items()
        if "perfetto_" not in source.name or stem.rstrip("/") not in folders
    ]


def read_timeline(files: Sequence[InputFile]) -> Timeline:
    """The events of one process. The format is recognised from the content."""
    name = files[0].name
    damage: list[Note] = []
    try:
        timeline = _read(files, damage)
    except _DAMAGE as error:
        raise UserError(f"{name}: not a whole profile: {_cause(error, damage)}. {_NEXT}") from error
    if damage:
        raise UserError(f"{name}: not a whole profile: it is cut short. Copy it again, or profile again.")
    process = timeline.process
    if process.rank is None and (named := _RANK.search(name)):
        process = replace(process, rank=int(named[1]))
    if name.endswith(".xplane.pb"):  # JAX names it after its host
        process = replace(process, node=name.rpartition("/")[2].removesuffix(".xplane.pb"))
    return replace(timeline, process=process)


def _cause(error: Exception, damage: list[Note]) -> str:
    if str(error) == "interrupted":
        return "one of its views never ends"
    if damage or type(error) is not ValueError:
        return "it is cut short or damaged"
    return str(error)


def _read(files: Sequence[InputFile], damage: list[Note]) -> Timeline:
    source = files[0]
    blocks = source.blocks(damage)
    head = next(blocks, b"")
    whole = chain([head], blocks)
    database = head.startswith(b"SQLite format 3\0")
    if not head.strip():
        raise ValueError("it is empty")
    if database or (head[0] == 0x0A and text.is_binary(head)):
        with ExitStack() as stack:
            path = _on_disk(source, head, whole, stack)
            if database:
                return rocprof.read_database(path)
            file = stack.enter_context(path.open("rb"))
            return xplane.read(source.name, stack.enter_context(mmap(file.fileno(), 0, access=ACCESS_READ)))
    if text.is_binary(head):
        raise ValueError("it is binary, and of no format that stepwatch reads")
    if head.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] not in (b"{", b"["):
        return rocprof.read_csv(map(_lines, [whole, *(each.blocks(damage) for each in files[1:])]))
    if b'"rocprofiler-sdk-tool"' in head[:100]:
        return rocprof.read_json(elements(whole, *rocprof.JSON_KEYS))
    return chrome.read(source.name, whole)


def _lines(blocks: Iterator[bytes]) -> Iterator[str]:
    head = next(blocks, b"")
    encoding = text.encoding_of_stream(head)
    for chunk in text.chunks(chain([head], blocks), encoding):
        yield from (line.decode(text.encoding_of_chunks(encoding), "replace") for line in chunk.splitlines())


def _on_disk(source: InputFile, head: bytes, blocks: Iterator[bytes], stack: ExitStack) -> Path:
    """The file itself if it is local and not compressed; otherwise an unpacked copy."""
    path = Path(source.name)
    if path.is_file() and stack.enter_context(path.open("rb")).read(16) == head[:16]:
        return path
    copy = stack.enter_context(NamedTemporaryFile(prefix="stepwatch-"))  # noqa: SIM115
    copy.writelines(blocks)
    copy.flush()
    return Path(copy.name)
