"""Compressed streams and archives, within limits. No name inside an archive becomes a path on disk here."""

import errno
import io
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import IO, NamedTuple

from stepwatch.errors import UserError

MAX_FILES = 100_000
MAX_RATIO, FREE_BYTES = 500, 256 << 20
"""Past its first 256 MiB, a file may unpack to 500 times its size. Logs reach about 100."""
TARS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": _ZSTD, b"\xfd7zXZ": "lzma", b"BZh9": "bz2"}
_ZIP = b"PK\x03\x04"
_DAMAGE: tuple[type[Exception], ...] = (
    EOFError,
    OSError,
    ValueError,
    RuntimeError,
    OverflowError,
    IndexError,
)
_LIBRARIES = ("zlib.error", "lzma.LZMAError", f"{_ZSTD}.ZstdError", "zipfile.BadZipFile", "tarfile.TarError")


class DamageError(Exception):
    """What a decompressor or an archive's library has against some bytes."""


class Member(NamedTuple):
    """A plain file in an archive."""

    name: str
    open: Callable[[], IO[bytes]]
    stored: int
    size: int
    written: float | None


def loaded(*names: str) -> tuple[type[Exception], ...]:
    """Exceptions by their full names, with no import: a module that is not loaded has raised nothing."""
    places = (name.rpartition(".") for name in names)
    return tuple(getattr(sys.modules[module], name) for module, _, name in places if module in sys.modules)


@contextmanager
def minding_damage() -> Iterator[None]:
    """Gives the libraries' many exceptions one name. A failure of the disk or the network stays what it is."""
    try:
        yield
    except _DAMAGE + loaded(*_LIBRARIES) as error:
        of_content = type(error) in (OSError, *loaded("gzip.BadGzipFile"))
        if isinstance(error, OSError) and not (of_content and error.errno in (None, errno.EINVAL)):
            raise
        raise DamageError(str(error).partition("\n")[0].rstrip(":") or "it is cut short") from error


@contextmanager
def refusing_damage(archive: str) -> Iterator[None]:
    try:
        with minding_damage():
            yield
    except DamageError as error:
        raise UserError(
            f"{archive}: cannot be unpacked ({error}). Download it again, or unpack it."
        ) from error


def too_large(name: str) -> UserError:
    return UserError(f"{name}: unpacks to over {MAX_RATIO} times its size. If it is sound, unpack it first.")


def decompressed(stored: IO[bytes]) -> Callable[[int], bytes]:
    """How to read a stream's content. A decompressor gives small parts, so that little is lost to damage."""
    head = _head(stored)
    codec = next((name for magic, name in _CODECS.items() if head.startswith(magic)), None)
    return import_module(codec).open(stored, "rb").read1 if codec else stored.read


def is_zip(stream: IO[bytes]) -> bool:
    return _head(stream).startswith(_ZIP)


def members(name: str, stream: IO[bytes], most: int, stack: ExitStack) -> list[Member]:
    """The plain files of a zip or a tar, in its order, which hold at most so many bytes. Links are not followed."""
    found, total, links = [], 0, 0
    listed = _in_zip if is_zip(stream) or name.lower().endswith(".zip") else _in_tar
    for count, (member, kind) in enumerate(listed(stream, stack), 1):
        if (total := total + abs(member.size)) > most:
            raise too_large(name)
        if count > MAX_FILES:
            raise UserError(f"{name}: holds over {MAX_FILES:,} files. Unpack it, and name those to read.")
        found += [member._replace(name=member.name.removeprefix("./"))] * (kind == "file")
        links += kind == "link"
    if links and not found:
        raise UserError(
            f"{name}: holds only links, which are not followed. Pack the files that they point to."
        )
    return found


def _in_zip(stream: IO[bytes], stack: ExitStack) -> Iterator[tuple[Member, str]]:
    import zipfile

    archive = stack.enter_context(zipfile.ZipFile(stream))
    for entry in archive.infolist():
        name, opener = entry.filename.replace("\\", "/"), partial(archive.open, entry)
        kind = (
            "link"
            if stat.S_ISLNK(entry.external_attr >> 16 & 0xFFFF)
            else "folder"
            if name.endswith("/")
            else "file"
        )
        yield Member(name, opener, entry.compress_size, entry.file_size, None), kind
        opener().close()  # so that a password or an unknown method is the archive's fault, not one file's


def _in_tar(stream: IO[bytes], stack: ExitStack) -> Iterator[tuple[Member, str]]:
    import tarfile

    tar = stack.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
    for entry in tar:
        opener = partial(lambda each: tar.extractfile(each) or io.BytesIO(), entry)
        kind = "file" if entry.isfile() else "link" if entry.issym() or entry.islnk() else "other"
        yield Member(entry.name, opener, entry.size, entry.size, entry.mtime), kind


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(8)
    stream.seek(0)
    return head
