"""Plain-text pieces that every terminal report shares.

Tables are laid out here and not by rich: they must never wrap or cut a figure when piped.
"""

import math
import re
from collections.abc import Collection, Iterable, Sequence

UNKNOWN = "-"
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_COMMAND = re.compile(r"((?:^|(?<=\r))[^\S\r\n]*):(?=:)", re.MULTILINE)


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot drive a terminal or a CI runner."""
    return inert(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], text))


def inert(text: str) -> str:
    """Text in which GitHub's runner finds no command: it obeys `::` that begins a line, and `##[` anywhere."""
    return _COMMAND.sub(r"\1\\x3a", text).replace("##[", "##\\x5b")


def is_version(exact: str, named: str) -> bool:
    """Whether a version is the one that someone named, as `0.8.2+rocm` is both `0.8` and `0.8.2`."""
    return f"{exact}.".startswith((f"{named}.", f"{named}+"))


def table(rows: Sequence[Sequence[str]], right: Collection[int] = ()) -> str:
    """Aligned columns; those numbered in `right` are aligned to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if not cells:
        return ""
    for index in range(len(cells[0])):
        if index == len(cells[0]) - 1 and index not in right:
            break  # nothing follows the last column
        widths = [width(row[index]) for row in cells]
        widest = max(widths)
        for row, own in zip(cells, widths, strict=True):
            padding = " " * (widest - own)
            row[index] = padding + row[index] if index in right else row[index] + padding
    return "\n".join("  ".join(row).rstrip() for row in cells)


def width(text: str) -> int:
    """The columns that a text takes on a terminal. rich is slow to import, and ASCII has no need of it."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def number(value: float | None, digits: int = 4) -> str:
    """A figure to so many significant digits, never in exponent form."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    decimals = digits - 1 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{min(max(decimals, 0), 9)}f}"


def quantity(value: float | None, unit: str) -> str:
    """A figure with its unit, as people write it: `41.2%`, `15.36 GiB`, `0.1784 s`."""
    if value is None:
        return UNKNOWN
    if unit == "fraction":
        return f"{value:.1%}"
    if unit == "bytes":
        return f"{number(value / 2**30)} GiB"
    return f"{number(value)} {unit}".rstrip()


def count(n: int, noun: str) -> str:
    """`1 run`, `2 runs`."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def some(items: Iterable[str], most: int = 8) -> str:
    """`a, b, c`, or `a, b and 5 more`."""
    listed = list(items)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more


def shortened(text: str, length: int) -> str:
    """No longer than `length`, with a sign where it was cut."""
    return text if len(text) <= length else f"{text[: length - 1]}…"


def natural_order(text: str) -> list[tuple[int, str]]:
    """A key that sorts `0.9` before `0.10`, and `8b` before `70b`."""
    parts = re.split("([0-9]+)", text.lower())
    return [
        (len(part.lstrip("0")), part.lstrip("0")) if place % 2 else (0, part)
        for place, part in enumerate(parts)
    ]


def percent(share: float) -> str:
    """A signed change, with a second decimal where the first would hide it."""
    return f"{round(share, 4) + 0.0:+.2%}" if abs(share) < 0.001 else f"{share:+.1%}"


def told_apart(share: float, limit: float) -> tuple[str, str]:
    """A signed share and the limit that it passed, with as many decimals as it takes to see that."""
    decimals = next((n for n in range(1, 4) if f"{abs(share):.{n}%}" != f"{limit:.{n}%}"), 4)
    return f"{share:+.{decimals}%}", f"{limit:.{decimals}%}"
