"""Lengths of time, as people and trainers write them."""

import re

UNIT_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604800.0),
}
_LONGEST_TEXT = 64
_CLOCK = re.compile(r"(\d+):(\d\d):(\d\d(?:\.\d+)?)$")
_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+|$),?\s*")


def seconds_in(value: object) -> float:
    """Seconds from `90`, `30m`, `1h 30m`, `01:30:00` or `2 days, 1:30:00`. Raises ValueError."""
    text = str(value).strip().lower()
    text = _CLOCK.sub(r"\1h\2m\3s", text) if len(text) <= _LONGEST_TEXT else ""
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text) or any(unit and unit not in UNIT_SECONDS for _, unit in parts):
        raise ValueError(f"{value!r} is not a length of time; write seconds, or one such as 1h30m or 36h")
    if len(parts) > 1 and not parts[-1][1]:
        raise ValueError(f"the last number of {value!r} needs a unit: s, m, h or d")
    return sum(float(number) * UNIT_SECONDS[unit or "s"] for number, unit in parts)
