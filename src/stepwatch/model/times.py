"""Histories hold their times as Unix seconds."""

from datetime import datetime, timezone


def moment(time: float) -> datetime:
    return datetime.fromtimestamp(time, timezone.utc)


def day(time: float) -> str:
    return f"{moment(time):%Y-%m-%d}"
