"""Recognises the lines of `symptoms.ini`."""

import re
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path
from typing import cast

from stepwatch.model.run import Outcome
from stepwatch.model.symptom import Cause, Depth

_PREFIXES = (
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.,:+-]+Z? ",
    r" *[\w.-]*\d: ",  # srun, pdsh
    r"[a-z][\w.-]*\d +\| ",  # docker compose
    r"\[[^\]]*\]:? ?",
    r"\([^)]*\) ",
    r"<std\w+>:",
)
_SHORTHANDS = {
    "<start>": rf"^(?:[^\t]*\t){{0,2}}(?:{'|'.join(_PREFIXES)})*(?:\w+\.)*",
    "<shell>": r"(?:^|: |Z |\] |line \d+: +\d+ )",
}
_QUOTING = re.compile(r"Config param |Warning: |\+ (?:echo|grep) ")
_HARMLESS = re.compile(r"not a failure|[Rr]etrying|will retry|This is expected")
_SURVIVABLE = re.compile(r"Exception (?:ignored |in thread )|--- Logging error ---")
_RAISED = re.compile(_SHORTHANDS["<start>"] + r"[A-Z]\w+(?:: |\s*$)")
_CHAINED = "above exception"
_TRACEBACK_LINES = 500


def _death_by(signals: list[int]) -> Iterator[tuple[str, str]]:
    numbers, statuses = "|".join(map(str, signals)), "|".join(str(128 + number) for number in signals)
    yield "exitcode", rf"exitcode ?: +-(?:{numbers})\b"
    yield "Signal ", rf"Signal (?:{numbers}) \(SIG"
    yield "on signal", rf"exited on signal (?:{numbers})\b"
    yield "exit code", rf"with exit code (?:{statuses})\b"
    yield "EXIT_CODE=", rf"EXIT_CODE=(?:{statuses})\b"
    yield "return code", rf"exits with return code = -(?:{numbers})\b"
    yield "Error", rf"CalledProcessError: .* died with <Signals\.\w+: (?:{numbers})>"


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
NEEDLES = (*dict.fromkeys(needle for needle, _, _ in _SIGNS), "Logging error", _CHAINED)
CPU_FALLBACK = next(cause for _, _, cause in _SIGNS if cause.code == "cpu-fallback")


def cause_of(line: str) -> Cause | None:
    """What a line is a sign of, if anything."""
    for needle, pattern, cause in _SIGNS:
        if needle in line and (sign := re.search(pattern, line)):
            harmless = _QUOTING.search(line, 0, sign.end()) or _HARMLESS.search(line)
            return None if harmless and cause is not CPU_FALLBACK else cause
    return None


class Causes:
    """Follows a log's lines, to pass over the tracebacks that Python prints without stopping.

    Those come from destructors, exit handlers, other threads and the logging module.
    """

    def __init__(self) -> None:
        self._open, self._until, self._passed_over = 0, 0, False

    def of(self, line: str, number: int) -> Cause | None:
        """What the line with this number is a sign of, if anything."""
        if number > self._until:
            self._open, self._passed_over = 0, False
        if _SURVIVABLE.search(line) or (self._passed_over and _CHAINED in line):
            self._open, self._until = self._open + 1, number + _TRACEBACK_LINES
            return None
        cause = cause_of(line)
        if cause is None or not _RAISED.match(line):
            return cause
        self._passed_over, self._open = self._open > 0, max(0, self._open - 1)
        return None if self._passed_over and cause.depth is not Depth.ROOT else cause
