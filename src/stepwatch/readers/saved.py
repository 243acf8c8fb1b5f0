"""The text of a small file, however an editor or a spreadsheet saved it."""

import codecs
import re
import sys
import unicodedata
from pathlib import Path

from stepwatch.errors import UserError

MAX_BYTES = 256 << 20

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_text(path: str | Path) -> str:
    """A whole file, or standard input for `-`. It must hold some text."""
    try:
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"{path}: {error.strerror}. Name a file that you can read.") from error
    if len(data) > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MiB. Split it into several files.")
    if data.startswith(_WORKBOOKS):
        raise UserError(f"{path}: a workbook or an archive, not text. Save the sheet as CSV.")
    text = decode(data).rstrip("\x1a\0")
    if "\0" in text:
        raise UserError(f"{path}: binary data, not text. Name a text file.")
    text = re.sub(r"^```\w*$", "", text, flags=re.MULTILINE)  # pasted from Markdown
    if not text.strip():
        raise UserError(f"{path}: the file is empty.")
    return text


def encoding_of(data: bytes) -> str:
    """UTF-8, 16 or 32, with or without a byte-order mark, or else Windows' Western encoding."""
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:400]
    for offset, encoding in enumerate(("utf-16-be", "utf-16-le")):
        if head[offset::2].count(0) > len(head) / 4 and head[1 - offset :: 2].count(0) < len(head) / 20:
            return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def decode(data: bytes) -> str:
    """Text with no byte-order marks, not even those that joining files leaves inside, and LF line ends."""
    text = unicodedata.normalize("NFC", data.decode(encoding_of(data), errors="replace"))
    return text.replace("\ufeff", "").replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
