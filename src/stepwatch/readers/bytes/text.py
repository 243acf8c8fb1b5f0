"""A log's bytes as chunks of whole lines, whatever it was saved as."""

import codecs
import re
from collections.abc import Iterable, Iterator

from stepwatch.model.run import Note
from stepwatch.readers.bytes.encoding import (
    MARK,
    UTF_8,
    WIDE,
    WINDOWS,
    encoding_of,
    warnings_of,
    whole_characters,
)

CHUNK = 1 << 18
"""Small enough for a processor's cache, and the longest line that is kept in one piece."""
_HEAD = 8192
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_TEXT = bytes(range(32, 256)) + b"\a\b\t\n\f\r\x1b"


def is_binary(head: bytes) -> bool:
    """Whether a file that begins so is no text. Long runs of NUL are what a crash leaves in a log."""
    text = head[:_HEAD]
    if b"\0" in text:
        text = re.sub(rb"\0{64,}", b"", head[:CHUNK])[:_HEAD]
    if not text:
        return 0 < len(head) < CHUNK
    controls = len(text.translate(None, _TEXT))
    return controls > max(2, len(text) / 14) and encoding_of_stream(head) not in WIDE


def encoding_of_stream(head: bytes) -> str | None:
    """The encoding of a file that begins so."""
    if head.isascii() and b"\0" not in head:  # most logs, which are then read a tenth sooner
        return UTF_8
    return encoding_of(whole_characters(head))


def warnings_of_stream(file: str, head: bytes, encoding: str | None) -> list[Note]:
    """What to tell of a file that begins so."""
    return warnings_of(file, encoding, whole_characters(head).decode(encoding or UTF_8, "replace"))


def chunks(blocks: Iterable[bytes], encoding: str | None) -> Iterator[bytes]:
    """Whole lines, without colour codes. Only the last chunk, or one inside a huge line, ends mid-line.

    A wide encoding becomes UTF-8, and any other stays as it is, so that ASCII can be searched for in the bytes.
    """
    rest, mark = b"", MARK.encode()
    for block in _as_utf8(blocks, encoding) if encoding in WIDE else blocks:
        whole, rest = split_lines(rest, block.removeprefix(mark))
        if whole:
            yield whole
    if rest:
        yield plain(rest)


def encoding_of_chunks(encoding: str | None) -> str:
    """What `chunks` gives for a file in this encoding."""
    return WINDOWS if encoding == WINDOWS else "utf-8"  # Python is quickest with this spelling


def split_lines(rest: bytes, block: bytes) -> tuple[bytes, bytes]:
    """The whole lines of what was left over and a new block, and what is left over now."""
    end = max(block.rfind(b"\n"), block.rfind(b"\r", -_HEAD)) + 1
    if end:
        return plain(b"".join((rest, memoryview(block)[:end]))), block[end:]
    rest += block
    return (plain(rest), b"") if len(rest) > CHUNK else (b"", rest)


def plain(text: bytes) -> bytes:
    """Text without its colour codes."""
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text


def _as_utf8(blocks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    return (decoder.decode(block).encode() for block in blocks)
