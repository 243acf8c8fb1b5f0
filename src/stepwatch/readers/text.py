"""A log's bytes as chunks of whole UTF-8 lines, whatever it was saved as."""

import codecs
import re
from collections.abc import Iterable, Iterator

CHUNK = 1 << 18
"""Small enough for a processor's cache, and the longest line that is kept in one piece."""
_HEAD = 8192
_COLOUR = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
_TEXT = bytes(range(32, 256)) + b"\a\b\t\n\f\r\x1b"
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def encoding_of(head: bytes) -> str | None:
    """The encoding of a file that begins so, where it is not plain UTF-8."""
    head = head[:_HEAD]
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 3 and min(even, odd) < len(head) / 50:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def is_binary(head: bytes) -> bool:
    """Whether a file that begins so is no text. Long runs of NUL are what a crash leaves in a log."""
    if encoding_of(head):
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
    encoding = encoding_of(first)
    if encoding is None:
        yield first
        yield from blocks
        return
    decoder = codecs.getincrementaldecoder(encoding)("replace")
    yield decoder.decode(first).encode()
    for block in blocks:
        yield decoder.decode(block).encode()
