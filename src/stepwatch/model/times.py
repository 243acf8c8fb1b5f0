"""Histories hold their times as Unix seconds."""

from datetime import datetime, timedelta, timezone

_DAY = 86400
_TURN, _LAST_TURN = timedelta(milliseconds=2), 499
"""The gate takes times within a millisecond for one. All turns lie in the first second of their day."""


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, timezone.utc)


def day(time: float) -> str:
    return f"{moment(time):%Y-%m-%d}"


def in_turn(time: datetime, turn: int) -> datetime:
    """The time of a row that has only a date, and comes after so many others of that date. Any other time stays."""
    return time if time.timestamp() % _DAY else time + min(turn, _LAST_TURN) * _TURN


def as_written(time: float) -> float:
    """Without what `in_turn` added."""
    return time if has_hour(time) else time - time % _DAY


def has_hour(time: float) -> bool:
    return time % _DAY >= 1
