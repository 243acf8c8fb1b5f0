"""The numbers of a line, each with the words that name it."""

import re
from functools import lru_cache
from typing import NamedTuple

from stepwatch.model.durations import seconds_in
from stepwatch.readers.patterns import lazy_pattern

TIME_OF_DAY = "time of day"
"""The key of the timestamp that a line begins with, as seconds since midnight."""
DURATION = "h:m:s"
"""The unit of a number that was written as `1:02:03` or `2m 3s`, and is given in seconds."""
THOUSANDS = "k"
"""The unit of a number that was rounded, as `48K` is. It is given in full."""
MAX_LINE = 8192

_STAMP = lazy_pattern(
    r"(?:\d[-/.]\d\d(?:\d\d)?|[IWEF]\d{4}|[A-Z][a-z]{2} +\d\d?|\d{8})[ T_,-]{1,2}(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?)"
    r"|\d[-/.]\d\d[-/.]\d\d(?:\d\d)?[ T](\d\d):(\d\d)(?![:\d])"
    r"|^(?:\d+: )?\W{0,2}(?:[A-Z]{1,8}\W{1,3})?(\d\d):(\d\d):(\d\d(?:[.,]\d+)?)"
)
_STAMP_REACH = 120
_SOURCE = lazy_pattern(
    r"(?<![\w./-])(?:\d+ )?[\w./-]{1,200}\.(?:py|cc|cpp)(?:[: ,]{1,2}(?:line ?:? ?)?\d+)?"
    r"|\[(?:rank|default) ?\d+\]|^ *\d+: "
    r"|(?:np\.\w+|tensor|Tensor|(?:Device)?Array|array)\(\[?|, (?:device|dtype|grad_fn)=[^,)]*|[\x08\r]"
)
"""What stands in a line and is neither a name nor a number: where it was printed, and a value's type."""
_OPEN_BAR = lazy_pattern(r"(?<!\d)(\d{1,15})(?:it|/\?) \[(?=\d+:)")
"""tqdm's count where it knows no total, and the bracket before its clock."""
_TIME_UNIT = r"(?:ms|msecs?|us|µs|s|secs?|seconds?|mins?|minutes?|m|h|hrs?|hours?)"
_COUNTED = r"(?:steps?|it|iters?|iterations?|batch(?:es)?|updates?)"
_TOKEN = lazy_pattern(
    r"(?:(?<![\w.@])|(?<=step)|(?<=iter)|(?<=epoch)|(?<=loss)(?=\d\.))(?:"
    r"(?P<clock>(?:\d{1,4} days?, )?\d{1,6}:\d\d(?::\d\d)?(?:\.\d+)?"
    r"|(?:\d{1,6}(?:\.\d+)?(?-i:[dhm]) ?){1,3}\d{1,2}(?:\.\d+)?[ms]\b)"
    r"|(?P<number>(?<![\w)\]-])-?(?:nan|inf)\b"
    r"|(?:(?<![\w)\]-])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d*)?(?:e[-+]?\d+)?)"
    r"(?: {0,8}(?:/|of ) {0,8}(?P<total>\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?![\d.]*\d))?"
    rf"(?P<unit>(?: ?[a-zµ]+ ?/ ?(?:{_COUNTED}|{_TIME_UNIT}|epoch)| ?{_TIME_UNIT}| {_COUNTED})"
    r"\b(?!/|\W?[:=(])|[a-z%]+)?"
    r")",
    re.IGNORECASE,
)
_NUMBER_FOLLOWS, _WORD_FOLLOWS = lazy_pattern(r" +[-\d]"), lazy_pattern(r" [^\W\d]")
_IS_LEFT = lazy_pattern(r" (?:remaining|left)\b(?! time| ?[:=]| +\d)")
_ONLY_COUNTED = lazy_pattern(f" {_COUNTED}", re.IGNORECASE)
_ENDS_A_NAME = lazy_pattern(r"[^\w@.()/ -]|  | - |\.\.")
_ORDINALS = ("st", "nd", "rd", "th")
_BETWEEN = " \t:=\"'[(#{"
_WORDS = lazy_pattern(r"[A-Z]+(?![a-z])[\d@]*|[A-Z]?[^\W_A-Z]+[\d@]*|/")
_MOST_WORDS, _LONGEST_NAME, _MOST_NUMBERS = 6, 80, 200


class NamedNumber(NamedTuple):
    key: str
    """Its name's words in lower case. A number with no name has the key of the one before, and `#2`, `#3`, …"""
    value: float
    total: float | None
    """The second number of `3/100`."""
    unit: str
    before: str
    """The text between the number before and this one."""


def numbers_in(line: str) -> dict[str, NamedNumber]:
    """By key, in the order of the line. Of two with one key, the first counts."""
    found: dict[str, NamedNumber] = {}
    line = line[:MAX_LINE]
    if stamp := _STAMP.search(line, 0, _STAMP_REACH):
        hours, minutes, *seconds = (float(each.replace(",", ".")) for each in stamp.groups() if each)
        since_midnight = hours * 3600 + minutes * 60 + sum(seconds)
        found[TIME_OF_DAY] = NamedNumber(TIME_OF_DAY, since_midnight, None, "s", "")
        line = f"{line[: stamp.start()].rstrip('0123456789-/')} | {line[stamp.end() :]}"
    line = _OPEN_BAR.sub(r"\1it | elapsed ", _SOURCE.sub("", line))
    name, unnamed, end = "", 0, 0
    while len(found) < _MOST_NUMBERS and (token := _TOKEN.search(line, end)):
        before, end, unit = line[end : token.start()], token.end(), token["unit"] or ""
        counted = not token["total"] and _ONLY_COUNTED.fullmatch(unit)
        if unit[:1] == " " and (
            _NUMBER_FOLLOWS.match(line, end) or (counted and _WORD_FOLLOWS.match(line, end))
        ):
            # It names the next number.
            end, unit = token.start("unit"), ""
        own = key_of(before[-_LONGEST_NAME:])
        if not own and _IS_LEFT.match(line, end):
            own = "remaining"
        name, unnamed = (own, 1) if own else (name, unnamed + 1)
        key = name if unnamed == 1 else f"{name}#{unnamed}"
        if token["clock"]:
            number = NamedNumber(key, _seconds(token["clock"]), None, DURATION, before)
        else:
            value, total = (text and float(text.replace(",", "")) for text in token.group("number", "total"))
            value = float(value) * 1000 if unit in ("k", "K") else value
            unit = "" if unit in _ORDINALS else unit.replace(" ", "").lower()
            number = NamedNumber(key, float(value), total or None, unit, before)
        found.setdefault(key, number)
    return found


@lru_cache(maxsize=4096)
def key_of(before: str) -> str:
    """The words that end a text: `train / loss` for `, "train/Loss": `."""
    name = _ENDS_A_NAME.split(before.rstrip(_BETWEEN))[-1]
    return " ".join(_WORDS.findall(name)[-_MOST_WORDS:]).lower().strip("/ ")


def _seconds(text: str) -> float:
    """One colon stands between minutes and seconds."""
    return seconds_in(f"{text.replace(':', 'm')}s" if text.count(":") == 1 else text)
