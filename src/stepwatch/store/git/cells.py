"""Bytes as JSON, within one file on the branch.

Packed text becomes `{"gzip": PARTS}`. It is cut at each `,"`, which in JSON is between keys. A part is a piece
that is new to the file, or `[FROM, TO]` for some that it has had, counted from 0. So the hundreds of settings that
a night's runs share are written once, and git can pack one night against the next.
Other bytes become `{"base64": TEXT}`.
"""

import base64
import gzip
import zlib
from typing import Any

from zlib_ng import zlib_ng

_CUT = ',"'
_GZIP = 16 + zlib.MAX_WBITS


class CellWriter:
    def __init__(self) -> None:
        self._places: dict[str, int] = {}

    def encoded(self, value: Any) -> Any:
        if not isinstance(value, bytes):
            return value
        try:
            text = gzip.decompress(value).decode()
        except (OSError, EOFError, zlib.error, UnicodeDecodeError):  # a part of a long run's steps
            text = ""
        return {"gzip": self._parts(text)} if text else {"base64": base64.b64encode(value).decode()}

    def _parts(self, text: str) -> list[str | list[int]]:
        parts: list[str | list[int]] = []
        for piece in text.split(_CUT):
            place = self._places.get(piece)
            if place is None:
                self._places[piece] = len(self._places)
                parts.append(piece)
            elif parts and isinstance(parts[-1], list) and parts[-1][1] == place:
                parts[-1][1] += 1
            else:
                parts.append([place, place + 1])
        return parts


class CellReader:
    """It must be given a file's cells in the order in which they were written."""

    def __init__(self) -> None:
        self._known: list[str] = []

    def decoded(self, cell: Any) -> Any:
        if not isinstance(cell, dict):
            return cell
        if "gzip" not in cell:
            return base64.b64decode(cell["base64"], validate=True)
        pieces = []
        for part in cell["gzip"]:
            if isinstance(part, str):
                self._known.append(part)
                pieces.append(part)
            else:
                pieces += self._known[slice(*part)]
        return zlib_ng.compress(_CUT.join(pieces).encode(), 1, _GZIP)
