"""A log's bytes as chunks of whole UTF-8 lines, whatever it was saved as."""

import codecs
import re
from collections.abc import Iterable, Iterator

from stepwatch.readers.bytes.encoding import MARK, evident

CHUNK = 1 << 18
"""Small enough for a processor's cache, and the longest line that is kept in one piece."""
_HEAD = 8192
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_TEXT = bytes(range(32, 256)) + b"\a\b\t\n\f\r\x1b"


def is_binary(head: bytes) -> bool:
    """Whether a file that begins so is no text. Long runs of NUL are what a crash leaves in a log."""
    if evident(head):
        return False
    text = re.sub(rb"\0{64,}", b"", head[:CHUNK])[:_HEAD]
    return len(text.translate(None, _TEXT)) > max(2, len(text) / 14) or (not text and 0 < len(head) < CHUNK)


def chunks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines, without colour codes. Only the last chunk, or one inside a huge line, ends mid-line."""
    rest = b""
    for block in _as_utf8(iter(blocks)):
        whole, rest = split_lines(rest, block)
        if whole:
            yield whole
    if rest:
        yield plain(rest)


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


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    first = next(blocks, b"")
    encoding = evident(first)
    if encoding is None:
        yield first
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    yield decoder.decode(first).removeprefix(MARK).encode()
    for block in blocks:
        yield decoder.decode(block).encode()
