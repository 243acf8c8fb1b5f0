"""The static site: fixed pages and scripts, and data as further scripts, since `file://` refuses `fetch`."""

import json
import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stepwatch.errors import UserError
from stepwatch.model.steps import Floats

_ASSETS = Path(__file__).with_name("assets")
_OURS = b'<meta name="generator" content="stepwatch">'
_DATA_FILE = re.compile(r"(?:[0-9a-f]{20}|table|profile)(-\w+)?\.js")
"""The files that come and go with the runs."""
_DIGITS = 6
_DECADES = 10.0 ** np.arange(-14, 309)
_SCALES = 10.0 ** (_DIGITS - np.arange(-14, 310))
"""For a number below each decade: what moves its first digits before the point."""


class Site:
    """The folder of a site."""

    def __init__(self, folder: Path) -> None:
        self.index = folder / "index.html"
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file. The site needs a folder.")
        if self.index.exists() and _OURS not in self.index.read_bytes():
            raise UserError(f"{self.index} was not written by stepwatch. Name another folder.")
        self._root = folder / "stepwatch"
        (self._root / "data").mkdir(parents=True, exist_ok=True)

    def write(self, name: str, text: str) -> int:
        """Returns the bytes written. JSON goes as one string, which is quicker to parse and gives no key a meaning."""
        script = f"receive(\"{name}\", '{_escaped(text)}');\n".encode("ascii")
        return (self._root / "data" / f"{name}.js").write_bytes(script)

    def finish(self, written: Collection[str]) -> Path:
        """Add the pages, drop the data of an earlier site, and return the page to open."""
        for source in _assets():
            target = self.index if source.name == "index.html" else self._root / source.relative_to(_ASSETS)
            target.parent.mkdir(exist_ok=True)
            target.write_bytes(source.read_bytes())
        for file in (self._root / "data").iterdir():
            if _DATA_FILE.fullmatch(file.name) and file.stem not in written:
                file.unlink()
        return self.index


def size_of_pages() -> int:
    return sum(source.stat().st_size for source in _assets())


def encoded(data: object) -> str:
    """As JSON in ASCII, with null for a number that is not finite."""
    try:
        text = msgspec.json.encode(data).decode()
    except UnicodeEncodeError:  # half of a surrogate pair, as a file's name may have
        text = json.dumps(json.loads(json.dumps(data), parse_constant=lambda _: None), separators=(",", ":"))
    return text if text.isascii() else re.sub("[^\0-\x7f]+", lambda found: _in_ascii(found[0]), text)


@lru_cache
def _in_ascii(text: str) -> str:
    return json.dumps(text)[1:-1]


def rounded(values: Floats) -> list[Any]:
    """Six digits are more than a chart shows, and half the size."""
    scale = _SCALES[_DECADES.searchsorted(np.abs(values), "right")]
    short: list[Any] = (np.rint(values * scale) / scale).tolist()
    return short


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("'", "\\'").replace("<", "\\u003c")


def _assets() -> list[Path]:
    return list(filter(Path.is_file, _ASSETS.rglob("*")))
