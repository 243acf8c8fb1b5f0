"""Paths as files to read: standard input, folders, archives and buckets, compressed or not."""

import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from time import time
from typing import IO

from stepwatch.errors import ServiceError, UserError, missing_extra
from stepwatch.model.run import Note
from stepwatch.readers.text import CHUNK

MAX_FILES = 100_000
MAX_NESTING = 3
MAX_RATIO, _FREE_BYTES = 500, 256 << 20
"""Past its first 256 MiB, a file may unpack to 500 times its size. Logs reach about 100."""
_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": _ZSTD, b"\xfd7zXZ": "lzma", b"BZh9": "bz2"}
_ZIP = b"PK\x03\x04"
_NOT_LOGS = (
    ".py",
    ".sh",
    ".yml",
    ".yaml",
    ".toml",
    ".md",
    ".html",
    ".ipynb",
    ".csv",
    ".sbatch",
    ".pb",
    ".db",
)


@dataclass(frozen=True)
class Source:
    """One file. A member of an archive is named as if the archive were a folder."""

    name: str
    open: Callable[[], IO[bytes]]
    size: int
    """As it is stored."""
    written: float
    named: bool = True
    """Whether the user named this very file, and so wants to hear if it is of no use."""

    def blocks(self, notes: list[Note]) -> Iterator[bytes]:
        """The unpacked content. A file that is cut short or damaged gives what comes before, and a note."""
        with self.open() as stored:
            codec = next((name for magic, name in _CODECS.items() if _begins(stored, magic)), None)
            module = import_module(codec or "io")
            damage: tuple[type[Exception], ...] = (EOFError, zlib.error, *_errors_of(module, stored))
            read = module.open(stored, "rb").read1 if codec else stored.read
            total, block = 0, bytearray()
            try:
                # Small reads from a decompressor, so that little is lost with the read that meets the damage.
                while part := read(CHUNK):
                    total += len(part)
                    if total > _FREE_BYTES + MAX_RATIO * self.size:
                        raise UserError(
                            f"{self.name}: unpacks to over {MAX_RATIO} times its size. Unpack it first."
                        )
                    if not block and len(part) == CHUNK:
                        yield part
                        continue
                    block += part
                    if len(block) >= CHUNK:
                        yield bytes(block)
                        block.clear()
            except damage as error:
                notes.append(
                    Note("damaged-file", f"{self.name}: read as far as it can be unpacked ({error}).")
                )
            if block:
                yield bytes(block)


def _errors_of(module: object, stored: IO[bytes]) -> list[type[Exception]]:
    errors = [
        getattr(module, name) for name in ("BadGzipFile", "ZstdError", "LZMAError") if hasattr(module, name)
    ]
    if hasattr(module, "BZ2File"):
        errors.append(OSError)
    if type(stored).__module__ == "zipfile":
        errors.append(sys.modules["zipfile"].BadZipFile)
    return errors


def may_be_log(name: str) -> bool:
    """Whether a file in a folder is worth reading as a log."""
    other_json = name.endswith(".json") and not re.search(r"state|metrics|log", name.rpartition("/")[2])
    return not (name.endswith(_NOT_LOGS) or other_json)


def _visible(relative: str) -> bool:
    return not any(part.startswith((".", "__")) and part != ".." for part in PurePosixPath(relative).parts)


def sources(path: str, stack: ExitStack, wanted: Callable[[str], bool] = may_be_log) -> list[Source]:
    """The file at a path, or the `wanted` ones below it. `stack` keeps archives open while they are read."""
    try:
        if "://" in path:
            found = _remote(path)
        elif path == "-":
            found = [_spooled("stdin", sys.stdin.buffer, stack)]
        else:
            found = _local(Path(path), stack)
        members = (member for source in found for member in _unpacked(source, stack, 0))
        return _limited(path, (member for member in members if member.named or wanted(member.name)))
    except FileNotFoundError as error:
        raise UserError(f"{path}: no such file or folder. Check the path.") from error
    except (PermissionError, NotADirectoryError) as error:
        raise UserError(f"{error.filename or path}: cannot be read ({error.strerror or error}).") from error


def _limited(path: str, found: Iterator[Source]) -> list[Source]:
    kept = [source for _, source in zip(range(MAX_FILES + 1), found, strict=False)]
    if len(kept) > MAX_FILES:
        raise UserError(f"{path}: holds over {MAX_FILES:,} files. Name the logs, or a folder nearer to them.")
    return kept


def _local(path: Path, stack: ExitStack) -> list[Source]:
    def source(file: Path, named: bool) -> Source:
        status = file.stat()
        return Source(str(file), lambda: file.open("rb"), status.st_size, status.st_mtime, named)

    def walk() -> Iterator[Source]:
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


def _spooled(name: str, stream: IO[bytes], stack: ExitStack) -> Source:
    """A stream that can be read only once, as a file."""
    from tempfile import NamedTemporaryFile

    copy = stack.enter_context(NamedTemporaryFile(prefix="stepwatch-"))  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return Source(name, lambda: Path(copy.name).open("rb"), copy.tell(), time())


def _remote(url: str) -> list[Source]:
    try:
        import fsspec

        system, root = fsspec.core.url_to_fs(url)
        files = system.find(root, detail=True)
        if not files:
            raise FileNotFoundError(url)
        found = []
        for name in sorted(files):
            relative = name.removeprefix(root.rstrip("/"))
            if not relative or _visible(relative):
                opener = partial(system.open, name, "rb")
                found.append(
                    Source(url.rstrip("/") + relative, opener, files[name]["size"], time(), not relative)
                )
    except ImportError as error:
        raise missing_extra(f"Reading {url}", "remote") from error
    except (FileNotFoundError, PermissionError):
        raise
    except ValueError as error:
        raise UserError(f"{url}: {error}. Use a local path, gs:// or s3://.") from error
    except Exception as error:  # each cloud's client has exceptions of its own, with no common base
        raise ServiceError(
            f"{url}: cannot be listed ({error}). Check the address and your credentials."
        ) from error
    return found


def _begins(stream: IO[bytes], magic: bytes) -> bool:
    found = stream.read(len(magic)) == magic
    stream.seek(0)
    return found


def _unpacked(source: Source, stack: ExitStack, depth: int) -> Iterator[Source]:
    if not (source.named or source.name.endswith((".zip", ".tar", ".tgz", ".tar.gz"))):
        yield source
        return
    with source.open() as stream:
        zipped = _begins(stream, _ZIP)
    if not zipped and not source.name.endswith((".tar", ".tgz", ".tar.gz")):
        yield source
        return
    if depth >= MAX_NESTING:
        raise UserError(f"{source.name}: archives are nested over {MAX_NESTING} deep. Unpack it first.")
    for member in _members(source, stack, zipped):
        yield from _unpacked(
            replace(member, name=f"{source.name}/{member.name}", named=False), stack, depth + 1
        )


def _members(source: Source, stack: ExitStack, zipped: bool) -> list[Source]:
    """Members are read in place, so no name inside an archive ever becomes a path on disk."""
    import tarfile
    import zipfile

    stream = stack.enter_context(source.open())
    try:
        if zipped:
            archive = stack.enter_context(zipfile.ZipFile(stream))
            entries = [each for each in archive.infolist() if not each.is_dir()]
            found = [
                Source(e.filename, partial(archive.open, e), e.compress_size, source.written) for e in entries
            ]
            for member in found:
                member.open().close()
        else:
            tar = stack.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
            found = []
            for entry in tar:
                if entry.offset_data + entry.size > _FREE_BYTES + MAX_RATIO * source.size:
                    raise tarfile.TarError(f"unpacks to over {MAX_RATIO} times its size")
                if entry.isfile():
                    opener = partial(lambda e: tar.extractfile(e) or io.BytesIO(), entry)
                    found.append(Source(entry.name, opener, entry.size, entry.mtime))
    except (zipfile.BadZipFile, tarfile.TarError, RuntimeError, EOFError, zlib.error) as error:
        raise UserError(
            f"{source.name}: cannot be unpacked ({error}). Download it again, or unpack it."
        ) from error
    found = [replace(member, name=member.name.removeprefix("./")) for member in found]
    return sorted((member for member in found if _visible(member.name)), key=lambda member: member.name)
