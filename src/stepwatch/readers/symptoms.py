"""Recognises the lines of `symptoms.ini`."""

import re
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path
from typing import cast

from stepwatch.model.run import Outcome
from stepwatch.model.symptom import Cause, Depth

_SHORTHANDS = {
    "<start>": r"^(?:\S+Z )?(?: *[\w.-]*\d: |\[[^\]]*\]:? ?|\([^)]*\) |<std\w+>:)*(?:\w+\.)*",
    "<shell>": r"(?:^|: |Z |\] |line \d+: +\d+ )",
}
_HARMLESS = re.compile(
    r"Config param |Warning: |not a failure|[Rr]etrying|will retry|is expected|\+ (?:echo|grep) "
)


def _death_by(signals: list[int]) -> Iterator[tuple[str, str]]:
    numbers, statuses = "|".join(map(str, signals)), "|".join(str(128 + number) for number in signals)
    yield "exitcode", rf"exitcode ?: +-(?:{numbers})\b"
    yield "Signal ", rf"Signal (?:{numbers}) \(SIG"
    yield "on signal", rf"exited on signal (?:{numbers})\b"
    yield "exit code", rf"with exit code (?:{statuses})\b"
    yield "EXIT_CODE=", rf"EXIT_CODE=(?:{statuses})\b"


def _load() -> Iterator[tuple[str, str, Cause]]:
    table = ConfigParser(interpolation=None)
    table.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    for code in table.sections():
        entry = table[code]
        outcome, depth = cast(Outcome, entry["outcome"]), Depth[entry["depth"].upper()]
        cause = Cause(code, outcome, depth, entry["message"], entry["advice"])
        for sign in entry["signs"].strip().splitlines():
            needle, pattern = sign.split(" => ")
            for shorthand, meaning in _SHORTHANDS.items():
                pattern = pattern.replace(shorthand, meaning)
            yield needle, pattern, cause
        if "signals" in entry:
            yield from ((*sign, cause) for sign in _death_by(list(map(int, entry["signals"].split()))))


_SIGNS = list(_load())
NEEDLES = tuple(dict.fromkeys(needle for needle, _, _ in _SIGNS))
CPU_FALLBACK = next(cause for _, _, cause in _SIGNS if cause.code == "cpu-fallback")


def cause_of(line: str) -> Cause | None:
    """What a line is a sign of, if anything."""
    for needle, pattern, cause in _SIGNS:
        if needle in line and re.search(pattern, line):
            return cause if cause is CPU_FALLBACK or not _HARMLESS.search(line) else None
    return None
