"""Compressed streams and archives, within limits. No name inside an archive becomes a path on disk here."""

import errno
import io
import re
import stat
import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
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
_BITE = 8192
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
        found += [member._replace(name=member.name.removeprefix("./"))] * (kind == "file")
        links += kind == "link"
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
    """`zipfile` unpacks all the bzip2 or LZMA that it reads, and 4 KiB can hold 4 GiB. So it reads less."""
    import zipfile

    file: Any = archive.open(entry)
    if entry.compress_type in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA):
        read, file.MIN_READ_SIZE = file._read2, 64
        file._read2 = lambda _: read(file.MIN_READ_SIZE)
    return cast(IO[bytes], file)


def _in_tar(stream: IO[bytes], stack: ExitStack) -> Iterator[tuple[Member, str]]:
    import tarfile

    class Header(tarfile.TarInfo):
        left = _MAX_HEADERS

        def _proc_member(self, tar: tarfile.TarFile) -> Any:  # the library's hook for subclasses
            Header.left -= abs(self.size) * (self.type in b"KLXgx")
            if Header.left < 0:
                raise ValueError(f"its names take over {_MAX_HEADERS >> 20} MiB")
            return super()._proc_member(tar)  # type: ignore[misc]

    if _codec(stream) == _ZSTD:
        stream = stack.enter_context(import_module(_ZSTD).open(stream))
    tar = stack.enter_context(tarfile.open(fileobj=stream, tarinfo=Header))  # noqa: SIM115
    for entry in tar:
        opener = partial(lambda each: tar.extractfile(each) or io.BytesIO(), entry)
        kind = "file" if entry.isfile() else "link" if entry.issym() or entry.islnk() else "other"
        yield Member(entry.name, opener, entry.size, entry.mtime), kind


def _head(stream: IO[bytes]) -> bytes:
    head = stream.read(8)
    stream.seek(0)
    return head
