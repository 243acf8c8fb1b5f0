"""What an experiment is likely to cost."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Cost:
    """Ranges go from a clear answer to a budget that is used up. What is unknown is None."""

    runs: tuple[int, int]
    gpu_hours: tuple[float, float] | None = None
    seconds_per_run: float | None = None
    devices: int | None = None
    basis: Literal["earlier runs", "the time limit"] | None = None
    """Where `seconds_per_run` comes from."""
