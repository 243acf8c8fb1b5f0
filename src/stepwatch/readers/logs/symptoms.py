"""Recognises the lines of `symptoms.ini`."""

import re
from collections.abc import Iterable, Iterator
from configparser import ConfigParser
from itertools import islice
from pathlib import Path
from typing import NamedTuple, cast

from stepwatch.model.run import Outcome
from stepwatch.model.symptom import Depth, FailureCause
from stepwatch.readers.patterns import lazy_pattern

_PREFIXES = (
    r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:[\d.,:+-]+Z? ",
    r" *[\w.-]*\d: ",  # srun, pdsh
    r"[a-z][\w.-]*\d +\| ",  # docker compose
    r"\[[^\]]*\]:? ?",
    r"\([^)]*\) ",
    r"<std\w+>:",
    r"(?:ERROR|CRITICAL|FATAL|DEFAULT)(?:[ \t]+|:[\w.]*:)",  # Google Cloud Logging, Python's logging
    r"\d\d-\d\d \d\d:\d\d:\d\d ",  # vLLM
)
_SHORTHANDS = {
    "<start>": rf"^(?:[^\t]*\t){{0,2}}(?:{'|'.join(_PREFIXES)})*(?:\w+\.)*",
    "<shell>": r"(?:^|: |Z |\] |line \d+: +\d+ )",
    "<fatal>": r"\bF(?:\d{4})? [^\]]{1,200}\] ",
    "<fault>": "(?:an illegal (?:memory access|instruction)|device-side assert|misaligned address"
    "|unspecified launch failure|the launch timed out|hardware stack error|Invalid access of peer GPU memory)",
    "<summary>": r"(?i)^(?:(?!val|test|best|%\|).)*?"
    r"\b(?:train(?:ing)?|mean|avg|average|epoch\W{1,3}[\d/]+)\W{0,3}_?loss\W{1,4}nan\b(?!.*loss\W{1,4}\d)",
}
_QUOTING = lazy_pattern(r"Config param |Warning: |\+ (?:echo|grep) ")
_HARMLESS = lazy_pattern(r"not a failure|[Rr]etrying|will retry|This is expected")
_SURVIVABLE = lazy_pattern(r"Exception (?:ignored |in thread )|--- Logging error ---")
_RAISED = lazy_pattern(_SHORTHANDS["<start>"] + r"[A-Z]\w+(?:: |\s*$)")
_ANY_EXCEPTION = lazy_pattern(r"(?:\w+(?:\.[\w<>]+)+|[A-Z][a-z]+[A-Z]\w+)(?:: |\s*$)")
_CHAINED = "above exception"
_TRACEBACK_LINES = 500
_TRACEBACK = "Traceback (most recent call last)"
_ONLY_LOGGED = lazy_pattern(r"(?i:warn|debug)|\b[WIV]\d{4} ")
_BAR_END = lazy_pattern(r"(?:it/s|s/it)[^\]]{0,500}\] *")
_FIRST_FAILURE = lazy_pattern(
    r"failed \(exitcode|exits with return code|exited on signal|ProcessExitedException|Main process received"
)
"""How torchrun, DeepSpeed, mpirun and torch.multiprocessing say what made them end a job."""
_ROOT_CAUSE = "Root Cause (first observed failure)"
_SIGNAL_NAMES = {
    1: "SIGHUP",
    2: "SIGINT",
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
"""As Linux numbers them, wherever the log is read."""
_QUOTED, _BEFORE_SIGN = 300, 100


def _death_by(signals: list[int]) -> Iterator[tuple[str, str]]:
    numbers, statuses = "|".join(map(str, signals)), "|".join(str(128 + number) for number in signals)
    names = "|".join(_SIGNAL_NAMES[number] for number in signals)
    yield "exitcode", rf"exitcode *: +-(?:{numbers})\b"
    yield "Signal ", rf"Signal (?:{numbers}) \(SIG"
    yield "on signal", rf"exited on signal (?:{numbers})\b"
    yield "exit code", rf"with exit code (?:{statuses})\b"
    yield "EXIT_CODE=", rf"EXIT_CODE=(?:{statuses})\b"
    yield "return code", rf"exits with return code = -(?:{numbers})\b"
    yield "with signal", rf"ProcessExitedException: .* with signal (?:{names})\b"
    yield "Error", rf"CalledProcessError: .* died with <Signals\.\w+: (?:{numbers})>"


def _load() -> Iterator[tuple[str, str, FailureCause]]:
    table = ConfigParser(interpolation=None)
    table.read(Path(__file__).with_suffix(".ini"), encoding="utf-8")
    for code in table.sections():
        entry = table[code]
        outcome, depth = cast(Outcome, entry["outcome"]), Depth[entry["depth"].upper()]
        cause = FailureCause(code, outcome, depth, entry["message"], entry["advice"])
        for sign in entry["signs"].strip().splitlines():
            needle, pattern = sign.split(" => ")
            for shorthand, meaning in _SHORTHANDS.items():
                pattern = pattern.replace(shorthand, meaning)
            yield needle, pattern, cause
        if "signals" in entry:
            yield from ((*sign, cause) for sign in _death_by(list(map(int, entry["signals"].split()))))


_SIGNS = list(_load())
NEEDLES = (
    *dict.fromkeys(needle for needle, _, _ in _SIGNS),
    "Logging error",
    _CHAINED,
    _TRACEBACK,
    _ROOT_CAUSE,
)
CAUSES = {cause.code: cause for _, _, cause in _SIGNS}
CPU_FALLBACK = CAUSES["cpu-fallback"]


class Sign(NamedTuple):
    cause: FailureCause
    quote: str
    """The line, or of a long one the part that tells."""
    blamed: bool = False
    """A launcher names this as the first failure among its processes."""


def sign_in(line: str, prefix: int = 0) -> Sign | None:
    """What a line is a sign of, if anything. So many of its first characters are known to be a prefix."""
    message = line[prefix:]
    for needle, pattern, cause in _SIGNS:
        if needle in message and (found := re.search(pattern, message)):
            if _is_harmless(line, prefix + found.end()) and cause != CPU_FALLBACK:
                return None
            return Sign(cause, quoted(line, prefix + found.start()), bool(_FIRST_FAILURE.search(message)))
    return None


def _is_harmless(line: str, sign_end: int) -> bool:
    return bool(_QUOTING.search(line, 0, sign_end) or _HARMLESS.search(line))


def quoted(line: str, sign_at: int = 0) -> str:
    """A line that is short enough to show, and still holds what begins at an offset."""
    if len(line) > _QUOTED and sign_at > _QUOTED - _BEFORE_SIGN:
        line = f"…{line[sign_at - _BEFORE_SIGN :]}"
    line = line.strip()
    return line if len(line) <= _QUOTED else f"{line[:_QUOTED]}…"


class SignReader:
    """Follows a log's lines, since a line's meaning can depend on the traceback that it ends.

    Python prints some tracebacks without stopping: from destructors, exit handlers, other threads and the logging
    module. And whatever prefix stands before a traceback's first line stands before its exception too.
    """

    def __init__(self) -> None:
        self._open, self._until, self._passed_over = 0, 0, False
        self._prefix: re.Pattern[str] | None = None
        self._root_cause_follows = False

    def read(self, line: str, number: int) -> Sign | None:
        """What the line with this number is a sign of, if anything."""
        if number > self._until:
            self._open, self._passed_over = 0, False
        if _SURVIVABLE.search(line) or (self._passed_over and _CHAINED in line):
            self._open, self._until = self._open + 1, number + _TRACEBACK_LINES
            return None
        line = _after_bars(line)
        if _TRACEBACK in line:
            self._prefix = _shape_of(line.partition(_TRACEBACK)[0])
        skipped = self._prefix_length(line)
        sign = sign_in(line, skipped)
        if sign and self._root_cause_follows and "exitcode" in line:
            sign, self._root_cause_follows = sign._replace(blamed=True), False
        self._root_cause_follows |= _ROOT_CAUSE in line
        if sign is None or not _RAISED.match(line[skipped:]):
            return sign
        self._end_traceback()
        return None if self._passed_over and sign.cause.depth is not Depth.ROOT else sign

    def unknown_exception(self, line: str, following: Iterable[str]) -> tuple[int, str, Sign] | None:
        """Where the line just read opens a traceback: its exception, if no sign knows that, and how far down it is.

        `socket.timeout` and `ArrowInvalid` hold no word that could be searched for. Of a chain, the last one counts.
        """
        before, opens, _ = _after_bars(line).partition(_TRACEBACK)
        if not opens or (before and not self._prefix):
            return None
        lines = islice(following, _TRACEBACK_LINES)
        for distance, text in enumerate(lines, 1):
            skipped = self._prefix_length(text)
            if text.startswith(" ", skipped):
                continue
            name = _ANY_EXCEPTION.match(text, skipped)
            if distance == 1 or not name or _is_harmless(text, name.end()) or sign_in(text, skipped):
                return None
            if any(_CHAINED in each for each in islice(lines, 2)):
                return None
            self._end_traceback()
            return None if self._passed_over else (distance, text, Sign(CAUSES["exception"], quoted(text)))
        return None

    def _prefix_length(self, line: str) -> int:
        prefix = self._prefix.match(line) if self._prefix else None
        return prefix.end() if prefix else 0

    def _end_traceback(self) -> None:
        self._passed_over, self._open = self._open > 0, max(0, self._open - 1)


def _after_bars(line: str) -> str:
    """A progress bar ends in no newline, so whatever is printed next lands on its line."""
    rest = _BAR_END.split(line)[-1] if "%" in line else line
    return rest if rest.strip() else line


def _shape_of(prefix: str) -> re.Pattern[str] | None:
    """A pattern for prefixes that differ from this one only in their numbers. A warning's traceback ends nothing."""
    if not prefix.strip() or len(prefix) > _QUOTED or "^C" in prefix or _ONLY_LOGGED.search(prefix):
        return None
    return re.compile(r"\d+".join(map(re.escape, re.split(r"\d+", prefix))))
