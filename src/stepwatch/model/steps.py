"""The raw steps of a run, from which every summary can be recomputed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

Event = Literal["evaluation", "checkpoint", "profile"]


@dataclass(frozen=True, eq=False)
class Steps:
    """One row for each step of each attempt, in the order that they ran, however many ranks printed it.

    NaN stands for "not logged" in every column, so a loss that was logged as NaN is kept as infinity.
    """

    number: Ints
    seconds: Floats
    """The time of one step: the mean, where the row stands for several."""
    weight: Ints
    """How many steps the row stands for."""
    attempt: Ints
    """0, then one more after each restart from a checkpoint."""
    columns: Mapping[str, Floats] = field(default_factory=dict)
    """Whatever else was logged. Analysis knows `loss`, `time` (Unix seconds), `memory_bytes`, and the work
    of one step: `tokens` and `flops` over all devices, `device_tokens` and `device_flops` on one."""
    events: Mapping[int, Event] = field(default_factory=dict)
    """By row: what else happened in that step's time."""
    unsettled: int = 1
    """How many leading steps to distrust where a run is too short to show which have settled."""

    @classmethod
    def of(cls, number: ArrayLike, seconds: ArrayLike, **columns: ArrayLike) -> "Steps":
        """The steps of a single attempt, each logged by itself."""
        numbers = np.asarray(number, np.int64)
        return cls(
            numbers,
            np.asarray(seconds, np.float64),
            np.ones_like(numbers),
            np.zeros_like(numbers),
            {name: np.asarray(values, np.float64) for name, values in columns.items()},
        )

    def __len__(self) -> int:
        return len(self.number)

    def column(self, name: str) -> Floats:
        """A column by name; all NaN where it was never logged."""
        return self.columns[name] if name in self.columns else np.full(len(self), np.nan)


NO_STEPS = Steps.of([], [])
"""Of a run of which only figures are known."""
