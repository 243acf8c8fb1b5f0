"""What launchers and loggers put before a line: its rank and its time."""

import re
from datetime import datetime, timezone
from functools import lru_cache

from stepwatch.readers.documents.spelling import parse_time

_PREFIX, _MOST_PREFIXES = 200, 10_000
_DAY = 86400
_RANK = re.compile(
    r"\[(?:rank|default) ?(\d{1,7})\]"  # torchrun
    r"|rank[-=](\d{1,7})[/,]"  # Primus, SkyPilot
    r"|\[\d+,(?:mpirank:)?(\d{1,7})(?:,[\w.-]+)?\]<std"  # mpirun --tag-output, SageMaker
    r"|\[pod/[\w.-]+?-(\d{1,7})(?:-[a-z0-9]{5})?/",  # kubectl logs --prefix
    re.IGNORECASE,
)
_SRUN = re.compile(r"(?:\S+Z )? *(\d{1,7}): ")
_OWN_RANK = re.compile(
    r"\[rank(\d{1,7})\]:(?!\[rank)"  # torch.distributed. Of two, the first is torchrun's local one
    r"|\[(?:PG (?:ID )?0 (?:PG GUID \S+ )?)?Rank (\d{1,7})\]"  # in other groups, ranks are counted anew
)
_TASK = re.compile(r"srun: error: \S+ task (\d{1,7}):")
_REPORTED_RANK = re.compile(r"(?:\) local_rank:|process rank) (\d{1,7})\b")
_CLOCK = re.compile(r":(\d\d):(\d\d([.,]\d+)?)(?: ?([+-]\d\d):?(\d\d)\b)?")
_SECONDS = re.compile(r"\d\d(?:[.,]\d+)?")
_DATE = re.compile(r"(?:(\d{4})[-/]?(\d\d)[-/]?(\d\d)|[IWEF](\d\d)(\d\d))[ T_](\d\d)$")


def rank_of(line: str) -> int | None:
    """The rank that printed a line, where a prefix says so."""
    match = _SRUN.match(line) or (("[" in line or "rank" in line) and _RANK.search(line, 0, _PREFIX))
    return int(match[match.lastindex or 0]) if match else None


def rank_named(line: str, file_rank: int | None) -> int | None:
    """The rank that a message is about.

    A launcher labels whole tasks or nodes, and a file is named after one. So a rank that the program itself gives
    comes first. A number in a launcher's report counts within one node, and comes last.
    """
    if own := _OWN_RANK.search(line, 0, 2 * _PREFIX):
        return int(own[own.lastindex or 0])
    if task := _TASK.search(line):
        return int(task[1])
    if (label := file_rank if file_rank is not None else rank_of(line)) is not None:
        return label
    reported = _REPORTED_RANK.search(line)
    return int(reported[1]) if reported else None


class TimestampReader:
    """Reads the timestamps of one log as Unix seconds, taking those without a zone as UTC.

    glog prints no year. The first such date is the latest one not after `written`, when the file last changed;
    each further one is the closest to the one before, which carries a run across New Year.
    """

    def __init__(self, written: float) -> None:
        self._near = written + 2 * _DAY - 366 * _DAY / 2
        self._date = ""
        self._hour: float | None = None
        self._seconds = slice(0, 0)
        """Where the seconds stood in the last timestamp."""
        self._minute = lru_cache(_MOST_PREFIXES)(self._read_minute)

    def rank_and_time(self, prefix: str) -> tuple[int | None, float | None]:
        """Most prefixes differ from an earlier one only in their seconds, and then only those are read."""
        start, stop = self._seconds.start, self._seconds.stop
        if _SECONDS.fullmatch(prefix, start, stop) and (
            known := self._minute(prefix[:start], stop - start, prefix[stop:])
        ):
            return known[0], known[1] + float(prefix[start:stop].replace(",", "."))
        return rank_of(prefix), self.read(prefix)

    def _read_minute(self, before: str, width: int, after: str) -> tuple[int | None, float] | None:
        """The rank of a prefix and the start of its minute, if its seconds do stand between these texts."""
        prefix = before + "00.".ljust(width, "0")[:width] + after
        start = self.read(prefix)
        if start is None or self._seconds != slice(len(before), len(before) + width):
            return None
        return rank_of(prefix), start

    def first_in(self, text: str) -> float | None:
        """The time of the first line that has one."""
        if not (clock := _CLOCK.search(text)):
            return None
        lines = text[text.rfind("\n", 0, clock.start()) + 1 :].splitlines()
        return next(filter(None, map(self.read, lines)), None)

    def read(self, line: str) -> float | None:
        """The time of a line. Of several, the innermost with a fraction: it is the trainer's own."""
        found, exact = None, False
        at = 0
        while clock := _CLOCK.search(line, at, _PREFIX):
            minute, second, fraction, zone_hours, zone_minutes = clock.groups()
            at = clock.end()
            if exact and not fraction:
                continue
            date = line[: clock.start()][-13:]
            if date != self._date:
                self._date, self._hour = date, _start_of_hour(date, int(self._near // _DAY))
            hour = self._hour
            if hour is not None:
                found = hour + int(minute) * 60 + float(second.replace(",", "."))
                if zone_hours:
                    found -= int(zone_hours) * 3600 + int(zone_hours[0] + zone_minutes) * 60
                exact, self._seconds = bool(fraction), slice(*clock.span(2))
        if found is not None:
            self._near = found
        return found


@lru_cache(maxsize=256)
def _start_of_hour(text: str, near_day: int) -> float | None:
    date = _DATE.search(text)
    if not date:
        return None
    near = near_day * _DAY
    this_year = datetime.fromtimestamp(near, timezone.utc).year
    years = [int(date[1])] if date[1] else range(this_year - 4, this_year + 2)
    month, day, hour = date[2] or date[4], date[3] or date[5], date[6]
    choices = []
    for year in years:
        try:
            choices.append(parse_time(f"{year:04}-{month}-{day} {hour}:00").timestamp())
        except ValueError:
            continue
    return min(
        (each for each in choices if 0 < each < 2**33), key=lambda each: abs(each - near), default=None
    )
