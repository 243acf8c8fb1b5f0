"""The text of a small file, however an editor or a spreadsheet saved it."""

import re
import sys
import unicodedata
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.readers.bytes.encoding import Decoded, decode

MAX_BYTES = 256 << 20

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_bytes(path: Path, most: int, if_missing: str) -> bytes:
    """Up to so many bytes of a file. `if_missing` is what to do where there is none."""
    try:
        with path.open("rb") as file:
            return file.read(most)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise UserError(f"{path}: {error.strerror}. {if_missing}") from error


def unfenced(text: str) -> str:
    """Text that was pasted from Markdown, with its lines of backticks left empty."""
    return re.sub(r"^```\w*$", "", text, flags=re.MULTILINE) if "```" in text else text


def read_text(path: str | Path) -> Decoded:
    """A whole file, or standard input for `-`. It must hold some text."""
    if str(path) == "-":
        return text_of("-", sys.stdin.buffer.read(MAX_BYTES + 1))
    return text_of(str(path), read_bytes(Path(path), MAX_BYTES + 1, "Name a file that you can read."))


def text_of(path: str, data: bytes) -> Decoded:
    """As `read_text`, for bytes that are already read."""
    if len(data) > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES >> 20} MiB. Split it into several files.")
    if data.startswith(_WORKBOOKS):
        raise UserError(f"{path}: a workbook or an archive, not text. Save the sheet as CSV.")
    text, notes = decode(path, data)
    del data  # of a large file, each copy counts
    text = unicodedata.normalize("NFC", text).rstrip("\x1a\0")
    if "\0" in text:
        raise UserError(f"{path}: binary data, not text. Name a text file, unpacked.")
    text = unfenced(text)
    if not text or text.isspace():
        raise UserError(f"{path}: the file is empty.")
    return Decoded(text, notes)
