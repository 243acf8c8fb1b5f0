"""In what order, and how many at a time, the pairs of a comparison are run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def in_order(pair: int, sides: Sequence[T]) -> list[T]:
    """AB BA BA AB…: the Thue-Morse order, which cancels both a drift and the advantage of going first."""
    return list(reversed(sides) if pair.bit_count() % 2 else sides)


@dataclass(frozen=True)
class Pace:
    """How a target takes runs."""

    parallel: int = 1
    """How many allocations may be under way at once."""
    queued: bool = False
    """Whether each allocation waits in a queue, which makes a few long ones cheaper than many short ones."""

    @property
    def fewest_pairs(self) -> int:
        """No comparison is settled by under three. Where there is a queue, an allocation holds two."""
        return 4 if self.queued else 3

    def shared_by(self, comparisons: int) -> "Pace":
        return Pace(max(self.parallel // comparisons, 1), self.queued)

    def next_pairs(self, done: int, most: int) -> list[list[int]]:
        """The numbers of the pairs of the next round, by allocation. A round at most doubles what has been run."""
        if self.queued:
            wanted = max(min(2 * self.parallel, done), done // 2, self.fewest_pairs - done)
            allocations = min(self.parallel, (wanted + 1) // 2)
        else:
            wanted = allocations = min(self.parallel, max(done, self.fewest_pairs))
        return spread(range(done, min(done + wanted, most)), allocations)


def spread(items: Sequence[T], allocations: int) -> list[list[T]]:
    """In their order, over so many allocations at most."""
    parts = np.array_split(np.arange(len(items)), allocations)
    return [[items[i] for i in part] for part in parts if len(part)]
