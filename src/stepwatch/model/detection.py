"""What `detect` finds in a series of numbers."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChangePoint:
    index: int
    """The first row of the new level."""
    first_flagged: int | None
    """The row at which it was first noticed. None where only hindsight shows it."""
    change: float


@dataclass(frozen=True)
class Detection:
    changes: tuple[ChangePoint, ...] = ()
    alarms: tuple[int, ...] = ()
    """The rows at which, seeing none after them, it raised a new regression."""
    noise: float | None = None
    """The standard deviation of a row around its level, as a share, stray nights aside. None without rows."""
