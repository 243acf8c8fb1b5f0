"""Numbers and dates as people and spreadsheets spell them. A failure is a ValueError that says what to do."""

import math
import re
import warnings
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Literal

from stepwatch.readers.patterns import lazy_pattern

Decimal = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

MISSING = frozenset({"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})
"""In lower case, what stands for no value."""

_GAPS = lazy_pattern("(?<=[0-9])[ '\u2019\u00a0\u202f\u2009_](?=[0-9]{3}(?![0-9]))")
_NUMBER = {
    mark: lazy_pattern(
        rf"[+-]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}][0-9]{{2,3}})*[{other}][0-9]{{3}})(?:[{mark}][0-9]*)?"
        rf"|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, other in (".,", ",.")
}
_ASCII = {ord("−"): "-"} | {0xFF00 + n: chr(0x20 + n) for n in range(0x0B, 0x1A)}  # with full-width digits
_USUAL = lazy_pattern(r"[0-9]{1,30}(?:[.][0-9]{1,30})?")
_MAX_LENGTH = 100
_SHORT_DATE = lazy_pattern(r"([0-9]{1,2})([./-]) ?([0-9]{1,2})\2 ?([0-9]{4}|[0-9]{2})(?![0-9])(.*)")
_SPREADSHEET_EPOCH = datetime(1899, 12, 30, tzinfo=timezone.utc)
_YEARS = range(1971, 2200)


def marks_that_fit(text: str) -> list[Decimal]:
    """The decimal marks with which a text is a number: both for `12` and for `1,234`."""
    plain = _plain(text)
    marks: tuple[Decimal, ...] = (".", ",")
    return [mark for mark in marks if len(plain) <= _MAX_LENGTH and _NUMBER[mark].fullmatch(plain)]


def decimals_shown(texts: Iterable[str]) -> set[Decimal]:
    """The decimal marks of those texts that can be read in one way only."""
    return {marks[0] for marks in map(marks_that_fit, texts) if len(marks) == 1}


def parse_number(text: str, decimal: Decimal | None = ".") -> float:
    """A finite number. With no decimal mark given, a text that depends on it is refused."""
    if decimal == "." and _USUAL.fullmatch(text):
        return float(text)
    marks, plain = marks_that_fit(text), _plain(text)
    if not marks:
        raise ValueError("is not a number")
    if len(marks) == 2 and decimal is None and not plain.lstrip("+-").isdecimal():
        raise ValueError(
            "could have a decimal mark or a thousands mark. Say which with --decimal . or --decimal ,"
        )
    mark = marks[0] if len(marks) == 1 else decimal or "."
    value = float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
    if not math.isfinite(value):
        raise ValueError("is too large a number")
    return value


def order_shown(texts: Iterable[str]) -> DateOrder | None:
    """Whether the day or the month comes first, if the dates that can be read in one way only agree."""
    dates = [(int(date[1]), int(date[3])) for date in map(_SHORT_DATE.fullmatch, texts) if date]
    day_first, month_first = (any(date[i] > 12 >= date[1 - i] for date in dates) for i in (0, 1))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


@lru_cache(4096)
def parse_time(text: str, order: DateOrder | None = None, any_year: bool = False) -> datetime:
    """A date, with or without a time, as UTC. One that names no zone is taken to be in UTC.

    A year in which no run took place is a mistake, unless `any_year`: the end of a range may lie anywhere.
    """
    text = " ".join(text.split())
    if short := _SHORT_DATE.fullmatch(text):
        text = _year_first(short, order)
    try:
        moment = _from_digits(text) or _from_words(text)
        moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    except (ValueError, ArithmeticError, OSError, RuntimeWarning):
        moment = None
    if moment is None or not (any_year or moment.year in _YEARS):
        raise ValueError("is not a date. Write it as 2026-03-31, 2026-03-31 22:00 or 2026-03-31T22:00+01:00")
    return moment


def _plain(text: str) -> str:
    return text if _USUAL.fullmatch(text) else _GAPS.sub("", text.strip().translate(_ASCII))


def _year_first(date: re.Match[str], order: DateOrder | None) -> str:
    first, mark, second, year, rest = date.groups()
    if order is None and (mark == "." or int(first) == int(second)):
        order = "dmy"  # nobody writes the month first with dots
    order = order or order_shown([date[0]])
    if order is None:
        raise ValueError("could have the day or the month first. Say which with --dates dmy or --dates mdy")
    day, month = (first, second) if order == "dmy" else (second, first)
    return f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}{rest}"


def _from_digits(text: str) -> datetime | None:
    """Unix seconds or milliseconds, or a spreadsheet's count of days."""
    digits = re.fullmatch(r"([0-9]{5}|[0-9]{10}|[0-9]{13})(?:[.,][0-9]+)?", text)
    if not digits:
        return None
    value, length = float(text.replace(",", ".")), len(digits[1])
    if length == 5:
        return _SPREADSHEET_EPOCH + timedelta(seconds=round(value * 86400))
    return datetime.fromtimestamp(value / (1000 if length == 13 else 1), timezone.utc)


def _from_words(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser

    iso = re.match(r"[0-9]{4}[./-]([0-9]{1,2})[./-]", text)
    if len(text) > _MAX_LENGTH or (iso and int(iso[1]) > 12):
        raise ValueError(text)
    text = re.sub(
        "(?:UTC|GMT) ?(?=[+-][0-9])", "", text
    )  # dateutil would read UTC+1 as POSIX does: backwards
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        one, other = (parser.parse(text, default=datetime(2000 + n, n, n)) for n in (1, 3))  # noqa: DTZ001
    if one != other:
        raise ValueError("the year, the month or the day is missing")
    return one
