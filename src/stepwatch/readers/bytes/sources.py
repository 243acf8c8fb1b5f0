"""Paths as files to read: standard input, folders, archives and buckets, compressed or not."""

import io
import math
import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from time import time
from typing import IO, ClassVar

from stepwatch.errors import ServiceError, UserError, missing_extra
from stepwatch.model.run import Note
from stepwatch.model.wire import MAX_RATIO
from stepwatch.readers.bytes import unpacking
from stepwatch.readers.bytes.text import CHUNK
from stepwatch.readers.bytes.unpacking import MAX_FILES, PACKED_TARS, TARS, Allowance, DamageError, Member

MAX_NESTING = 3
_FEW = 4
_NOT_LOGS = re.compile(r"\.(?:py|sh|ya?ml|toml|md|html|ipynb|csv|sbatch|pb|db)$")
_CLOUD_ERRORS = (
    *("gcsfs.retry.HttpError", "google.auth.exceptions.GoogleAuthError", "aiohttp.ClientError"),
    *("botocore.exceptions.BotoCoreError", "botocore.exceptions.ClientError"),
)


@dataclass(frozen=True)
class InputFile:
    """One file. A member of an archive is named as if the archive were a folder."""

    name: str
    open: Callable[[], IO[bytes]]
    allowance: Allowance
    written: float
    named: bool = True
    """Whether the user named this very file, and so wants to hear if it is of no use."""
    path: Path | None = None
    """Set for a local file that any process can open for itself."""

    is_tracked: ClassVar[bool] = False
    """Whether it is a run in a tracker's store, and has no bytes of its own."""

    def blocks(self, notes: list[Note]) -> Iterator[bytes]:
        """The unpacked content. A file that is cut short or damaged gives what comes before, and a note."""
        block = bytearray()
        try:
            for part in self._parts():
                if not block and len(part) == CHUNK:
                    yield part
                    continue
                block += part
                if len(block) >= CHUNK:
                    yield bytes(block)
                    block.clear()
        except DamageError as error:
            notes.append(Note("damaged-file", f"{self.name}: read as far as it can be unpacked ({error})."))
        if block:
            yield bytes(block)

    def _parts(self, doubtful: float = 0) -> Iterator[bytes]:
        """Content that outgrows its file too fast is measured first: that takes a moment, and parsing it minutes."""
        with _reaching(self.name), unpacking.minding_damage(), self.open() as stored:
            read, size = unpacking.decompressor(stored), 0
            while part := (read or stored.read)(CHUNK):
                if read:
                    self.allowance.take_bytes(self.open, size := size + len(part))
                    if size > doubtful and size > (doubtful := MAX_RATIO * stored.tell()):
                        with suppress(DamageError):
                            deque(self._parts(doubtful := math.inf), maxlen=0)
                yield part


def may_be_log(name: str) -> bool:
    """Whether a file in a folder is worth reading as a log."""
    other_json = name.endswith(".json") and not re.search(r"state|metrics|log", name.rpartition("/")[2])
    return not (_NOT_LOGS.search(name) or other_json)


def _visible(relative: str) -> bool:
    return not any(part.startswith((".", "__")) and part != ".." for part in PurePosixPath(relative).parts)


def sources(path: str, stack: ExitStack, wanted: Callable[[str], bool] = may_be_log) -> list[InputFile]:
    """The file at a path, or the `wanted` ones below it. `stack` keeps archives open while they are read."""
    try:
        if "://" in path:
            found = _remote(path)
        elif path == "-":
            found = [_spooled("stdin", sys.stdin.buffer, stack)]
        else:
            found = _local(Path(path), stack)
        members = (member for source in found for member in _unpacked(source, stack, wanted))
        return _limited(path, (member for member in members if member.named or wanted(member.name)))
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file or folder. Check the path.") from error
    except (PermissionError, NotADirectoryError) as error:
        raise UserError(f"{error.filename or path}: cannot be read ({error.strerror or error}).") from error


def _limited(path: str, found: Iterator[InputFile]) -> list[InputFile]:
    kept = list(islice(found, MAX_FILES + 1))
    if len(kept) > MAX_FILES:
        raise UserError(f"{path}: holds over {MAX_FILES:,} files. Name the logs, or a folder nearer to them.")
    return kept


def _local(path: Path, stack: ExitStack) -> list[InputFile]:
    def source(file: Path, named: bool) -> InputFile:
        status = file.stat()
        return InputFile(
            str(file),
            lambda: file.open("rb"),
            Allowance(str(file), status.st_size),
            status.st_mtime,
            named,
            file,
        )

    def walk() -> Iterator[InputFile]:
        for folder, below, names in os.walk(path):
            below[:] = sorted(filter(_visible, below))
            files = (Path(folder, name) for name in sorted(names) if _visible(name))
            yield from (source(file, False) for file in files if file.is_file() and os.access(file, os.R_OK))

    if path.is_dir():
        return _limited(str(path), walk())
    if path.is_file():
        return [source(path, True)]
    with path.open("rb") as pipe:
        return [_spooled(str(path), pipe, stack)]


def _spooled(name: str, stream: IO[bytes], stack: ExitStack) -> InputFile:
    """A stream that can be read only once, as a file."""
    from tempfile import NamedTemporaryFile

    copy = stack.enter_context(NamedTemporaryFile(prefix="stepwatch-"))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return InputFile(name, lambda: Path(copy.name).open("rb"), Allowance(name, copy.tell()), time())


def _remote(url: str) -> list[InputFile]:
    try:
        import fsspec

        with _reaching(url, OSError):
            system, root = fsspec.core.url_to_fs(url)
            files = system.find(root, detail=True)
    except ImportError as error:
        raise missing_extra(f"Reading {url}", "remote") from error
    except ValueError as error:
        raise UserError(f"{url}: {error}. Use a local path, gs:// or s3://.") from error
    if not files:
        raise FileNotFoundError(url)
    found = []
    for file, about in sorted(files.items()):
        if _visible(rest := file.removeprefix(root.rstrip("/"))):
            name, opener = url.rstrip("/") + rest, partial(system.open, file, "rb")
            found.append(InputFile(name, opener, Allowance(name, about["size"]), time(), not rest))
    return found


@contextmanager
def _reaching(url: str, *others: type[Exception]) -> Iterator[None]:
    """Each cloud's client has exceptions of its own, with no common base."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (*others, *unpacking.loaded(*_CLOUD_ERRORS)) as error:
        raise ServiceError(
            f"{url}: cannot be read ({error}). Check the address and your credentials."
        ) from error


def _is_archive(source: InputFile) -> bool:
    """A tar is known by its name. A zip is known by its content, which is looked at where one may be expected."""
    ending = source.name.lower()
    if ending.endswith(TARS) or not (source.named or ending.endswith(".zip")):
        return ending.endswith(TARS)
    with _reaching(source.name), unpacking.refusing_damage(source.name), source.open() as stream:
        return unpacking.is_zip(stream)


def _copied(members: list[Member], stack: ExitStack, wanted: Callable[[str], bool]) -> Iterator[Member]:
    """Each step back in a compressed tar unpacks it again from its start, so what will be read is copied out."""
    from tempfile import TemporaryDirectory

    folder = stack.enter_context(TemporaryDirectory(prefix="stepwatch-"))
    for number, member in enumerate(members):
        if not wanted(member.name):
            yield member
            continue
        with member.open() as content, (copy := Path(folder, str(number))).open("wb") as file:
            shutil.copyfileobj(content, file)
        yield member._replace(open=partial(io.FileIO, copy))


def _damaged(error: DamageError) -> IO[bytes]:
    raise error


def _unpacked(
    source: InputFile, stack: ExitStack, wanted: Callable[[str], bool], depth: int = 0
) -> Iterator[InputFile]:
    if not _is_archive(source):
        yield source
        return
    if depth >= MAX_NESTING:
        raise UserError(f"{source.name}: archives are nested over {MAX_NESTING} deep. Unpack it first.")
    minding = unpacking.refusing_damage(source.name) if source.named else unpacking.minding_damage()
    try:
        with _reaching(source.name), minding:
            stream = stack.enter_context(source.open())
            members = unpacking.members(source.name, stream, source.allowance, stack)
            if source.name.lower().endswith(PACKED_TARS) and len(members) > _FEW:
                members = list(_copied(members, stack, wanted))
    except DamageError as error:
        # Such as a half-written checkpoint beside the logs: it gets a note when read.
        yield replace(source, open=partial(_damaged, error))
        return
    for name, opener, _, written in sorted(members, key=lambda member: member.name):
        if _visible(name):
            member = InputFile(
                f"{source.name}/{name}", opener, source.allowance, written or source.written, False
            )
            yield from _unpacked(member, stack, wanted, depth + 1)
