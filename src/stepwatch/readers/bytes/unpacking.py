"""Compressed streams and archives, within limits. No name inside an archive becomes a path on disk here."""

import errno
import io
import re
import stat
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import IO, TYPE_CHECKING, Any, NamedTuple, cast

from stepwatch.errors import UserError
from stepwatch.model.wire import FREE_BYTES, MAX_RATIO

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MAX_FILES = 100_000
PACKED_TARS = (".tgz", ".tbz2", ".txz", ".tzst", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst")
TARS = (".tar", *PACKED_TARS)

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_CODECS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": _ZSTD, rb"\xfd7zXZ": "lzma", rb"BZh[1-9]": "bz2"}
_ZIP = b"PK\x03\x04"
_BITE, _TAR_BLOCK = 8192, 512
_MAX_HEADERS = 64 << 20
"""Of a tar's long names and other extended headers, which `tarfile` keeps in memory."""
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
    size: int
    written: float | None


class Allowance:
    """What a file of some size may unpack to. All that is in an archive, however deep, shares the archive's."""

    def __init__(self, name: str, size: int) -> None:
        self._name, self._bytes, self._files = name, FREE_BYTES + MAX_RATIO * size, MAX_FILES
        self._counted: dict[Hashable, int] = {}

    def take_bytes(self, file: Hashable, size: int) -> None:
        """A file has at least this size. To read it again takes nothing more."""
        if (more := size - self._counted.get(file, 0)) > 0:
            self._counted[file], self._bytes = size, self._bytes - more
        if self._bytes < 0:
            raise UserError(
                f"{self._name}: unpacks to over {MAX_RATIO} times its size. If it is sound, unpack it first."
            )

    def take_member(self, member: Member) -> None:
        self.take_bytes(member.open, abs(member.size))
        self._files -= 1
        if self._files < 0:
            raise UserError(
                f"{self._name}: holds over {MAX_FILES:,} files. Unpack it, and name those to read."
            )


def loaded(*names: str) -> tuple[type[Exception], ...]:
    """Exceptions by their full names, with no import: a module that is not loaded has raised nothing."""
    places = (name.rpartition(".") for name in names)
    return tuple(getattr(sys.modules[module], name) for module, _, name in places if module in sys.modules)


@contextmanager
def minding_damage() -> Iterator[None]:
    """Gives the libraries' many exceptions one name. A failure of the disk or the network stays what it is."""
    try:
        yield
    except MemoryError as error:  # LZMA's header says how much it wants, up to 4 GiB
        raise DamageError("it asks for too much memory") from error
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


def decompressor(stored: IO[bytes]) -> Callable[[int], bytes] | None:
    """How to read a stream that is compressed. It gives small parts, so that little is lost to damage."""
    codec = _codec(stored)
    # What zstd would read ahead can hold gigabytes, and `tell` would count it as used.
    bites = SimpleNamespace(read=lambda size: stored.read(min(size, _BITE)))
    return import_module(codec).open(bites if codec == _ZSTD else stored, "rb").read1 if codec else None


def _codec(stream: IO[bytes]) -> str | None:
    head = _head(stream)
    return next((name for magic, name in _CODECS.items() if re.match(magic, head)), None)


def unpacked_name(name: str) -> str:
    """Without the ending of a compressed stream."""
    return re.sub(r"\.(?:gz|zst|xz|bz2)$", "", name)


def is_zip(stream: IO[bytes]) -> bool:
    return _head(stream).startswith(_ZIP)


def members(name: str, stream: IO[bytes], allowance: Allowance, stack: ExitStack) -> list[Member]:
    """The plain files of a zip or a tar, in its order. Links are not followed."""
    found, links = [], 0
    listed = _in_zip if is_zip(stream) or name.lower().endswith(".zip") else _in_tar
    for member, kind in listed(stream, stack):
        allowance.take_member(member)
        if kind == "file":
            found.append(member._replace(name=member.name.removeprefix("./")))
        elif kind == "link":
            links += 1
    if links and not found:
        raise DamageError("it holds only links; pack the files that they point to")
    return found


def _in_zip(stream: IO[bytes], stack: ExitStack) -> Iterator[tuple[Member, str]]:
    import zipfile

    archive = stack.enter_context(zipfile.ZipFile(stream))
    for entry in archive.infolist():
        name, opener = entry.filename.replace("\\", "/"), partial(_open_in_zip, archive, entry)
        kind = (
            "link"
            if stat.S_ISLNK(entry.external_attr >> 16 & 0xFFFF)
            else "folder"
            if name.endswith("/")
            else "file"
        )
        yield Member(name, opener, entry.file_size, None), kind
    for entry in archive.infolist():  # a password or an unknown method is the archive's fault, not one file's
        archive.open(entry).close()


def _open_in_zip(archive: "ZipFile", entry: "ZipInfo") -> IO[bytes]:
    """`zipfile` unpacks at once all the bzip2 or LZMA that it reads, whatever size the member is said to have."""
    import zipfile

    if entry.compress_type == zipfile.ZIP_LZMA:
        return _in_bites(archive.open(entry), entry.file_size)
    if entry.compress_type != zipfile.ZIP_BZIP2:
        return archive.open(entry)
    # Even one bite of bzip2 can hold gigabytes, so `bz2` unpacks it. That format has checksums of its own.
    packed: Any = copy(entry)
    packed.compress_type, packed.file_size, packed.CRC = zipfile.ZIP_STORED, entry.compress_size, None
    return _in_bites(import_module("bz2").open(archive.open(packed)), entry.file_size)


def _in_bites(stream: IO[bytes], size: int) -> IO[bytes]:
    return io.BufferedReader(_Bites(stream, size))


class _View(io.RawIOBase):
    """Another stream, for a subclass to limit how it is read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()


class _Bites(_View):
    """Reads a little at a time, and no more in all than a stated size."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        super().__init__(stream)
        self._size = size

    def readinto(self, buffer: Any) -> int:
        bite = self._stream.read(min(len(buffer), _BITE // 2))
        if self.tell() > self._size:
            raise ValueError("it is larger than the archive says")
        buffer[: len(bite)] = bite
        return len(bite)


class _TarStream(_View):
    """While `tarfile` lists a tar it reads only headers, and asks for a long name or the like in one piece."""

    listing, header_bytes = True, 0

    def read(self, size: int = -1) -> bytes:
        if self.listing and not 0 <= size <= _TAR_BLOCK:
            self.header_bytes += size
            if size < 0 or self.header_bytes > _MAX_HEADERS:
                raise ValueError(f"its names take over {_MAX_HEADERS >> 20} MiB")
        return self._stream.read(size)


def _in_tar(stream: IO[bytes], stack: ExitStack) -> Iterator[tuple[Member, str]]:
    import tarfile

    if codec := _codec(stream):
        stream = stack.enter_context(import_module(codec).open(stream))
    limited = _TarStream(stream)
    tar = stack.enter_context(tarfile.open(fileobj=cast(IO[bytes], limited), mode="r:"))  # noqa: SIM115
    for entry in tar:
        opener = partial(lambda each: tar.extractfile(each) or io.BytesIO(), entry)
        kind = "file" if entry.isfile() else "link" if entry.issym() or entry.islnk() else "other"
        yield Member(entry.name, opener, entry.size, entry.mtime), kind
    limited.listing = False


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(8)
    stream.seek(0)
    return head
