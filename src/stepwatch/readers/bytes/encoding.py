"""Bytes as text, however an editor, a shell or a spreadsheet saved them."""

import re
from typing import NamedTuple

from stepwatch.model.run import Note

MARK = "\ufeff"
UTF_8, WINDOWS = "utf_8", "cp1252"
WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be")
"""The encodings in which ASCII is not itself."""


class Decoded(NamedTuple):
    text: str
    notes: list[Note]
    """A warning if the file is not Unicode. Show it to the user."""


def encoding_of(data: bytes) -> str | None:
    """The encoding of some bytes; None if none fits them all.

    Logs and tables are not prose, so the library's tests of how much they look like a language are eased.
    """
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data,
        cp_isolation=[UTF_8, *WIDE, WINDOWS],
        threshold=1.0,
        language_threshold=1.0,
        preemptive_behaviour=False,
    )
    # Its first choice can be cp1252 for valid UTF-8 such as `×2`, or UTF-16 that turns ASCII into one long word.
    worded = (match for match in matches if match.encoding not in WIDE or re.search("[ \t\r\n]", str(match)))
    best = min(worded, key=lambda match: UTF_8 not in match.could_be_from_charset, default=None)
    return best.encoding if best is not None else None


def whole_characters(head: bytes) -> bytes:
    """The beginning of a file, cut back to where no character of any encoding is split."""
    ends = range(len(head) // 4 * 4, 0, -4)
    return next((head[:end] for end in ends if head[end - 4 : end].isascii()), head)


def warnings_of(file: str, encoding: str | None, text: str) -> list[Note]:
    """What to tell of a file that gave this text."""
    replaced = encoding is None and "\ufffd" in text
    if not replaced and (encoding != WINDOWS or text.isascii()):
        return []
    how = "is read as Windows-1252" if encoding else "has bytes that are read as \ufffd"
    message = f"{file}: not valid Unicode, and {how}. Names with accents may be wrong: save it as UTF-8."
    return [Note("not-unicode", message)]


def decode(file: str, data: bytes) -> Decoded:
    """Text with LF line ends and no byte-order marks, not even those that joining files leaves inside."""
    encoding = encoding_of(data)
    text = data.decode(encoding or UTF_8, errors="replace").replace(MARK, "")
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    return Decoded(text, warnings_of(file, encoding, text))
