"""Plain-text pieces that every terminal report shares.

Tables are laid out here and not by rich: they must never wrap or cut a figure when piped, and importing rich
would cost more than reading a small log does.
"""

import math
import re
from collections.abc import Collection, Sequence

UNKNOWN = "-"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COMMAND = re.compile(r"((?:^|(?<=\r))[^\S\r\n]*):(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal or a CI runner."""
    return inert(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text))


def inert(text: str) -> str:
    """Text in which GitHub's runner finds no command: it obeys `::` that begins a line, and `##[` anywhere."""
    return _COMMAND.sub(r"\1\\x3a", text).replace("##[", "##\\x5b")


def table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """Aligned columns; those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligned = (
        [cell.rjust(widths[i]) if i in right else cell.ljust(widths[i]) for i, cell in enumerate(row)]
        for row in cells
    )
    return "\n".join("  ".join(row).rstrip() for row in aligned)


def number(value: float | None, digits: int = 4) -> str:
    """A figure to so many significant digits, never in exponent form."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(decimals, 0), 9)}f}"


def count(n: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def shortened(text: str, length: int) -> str:
    """No longer than `length`, with a sign where it was cut."""
    return text if len(text) <= length else f"{text[: length - 1]}…"
