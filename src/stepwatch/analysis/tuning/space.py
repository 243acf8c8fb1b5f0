"""The settings that a tuning may choose among."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwatch.model.steps import Floats, Ints, Mask

Point = tuple[int, ...]
"""One choice of settings: for each dimension, the index of its value."""
Points = Sequence[Point] | Ints

_WHOLE_RANGE = 48
"""Of a longer range of numbers, only some values are considered at a time."""


def as_number(value: str | None) -> float | None:
    try:
        number = float(value or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def same_value(a: str | None, b: str | None) -> bool:
    """`8` is `8.0`, and `true` is `True`: trainers print their settings in their own way."""
    if a is None or b is None:
        return a == b
    if a.lower() in ("true", "false"):
        return a.lower() == b.lower()
    return a == b or (as_number(a) is not None and as_number(a) == as_number(b))


@dataclass(frozen=True)
class Dimension:
    """A key and its values. Numbers are in ascending order. None, for a key that is not set, comes first."""

    key: str
    values: tuple[str | None, ...]
    start: int
    """The index of the value that the suite has."""
    is_number: bool

    @classmethod
    def of(cls, key: str, given: Sequence[str], current: str | None) -> "Dimension":
        """The suite's own value is always among the choices."""
        values: list[str | None] = list(dict.fromkeys(given))
        own = next((value for value in values if same_value(value, current)), current)
        if own not in values:
            values.insert(0, own)
        numbers = [as_number(value) for value in values if value is not None]
        is_switch = set(numbers) <= {0, 1}
        is_number = None not in numbers and len(numbers) > 1 and not is_switch
        if is_number:
            values.sort(key=lambda value: -math.inf if value is None else float(value))
        return cls(key, tuple(values), values.index(own), is_number)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def numbers(self) -> Floats:
        """NaN for a value that is no number."""
        return np.array([as_number(value) for value in self.values], np.float64)

    @cached_property
    def logs(self) -> Floats:
        """The logarithm of each number, or of its rank where some are not positive. Unset is in the middle."""
        known = ~np.isnan(self.numbers)
        sizes = self.numbers[known] if (self.numbers[known] > 0).all() else np.arange(1, known.sum() + 1)
        logs = np.full(len(self), np.log(sizes).mean())
        logs[known] = np.log(sizes)
        return logs

    def near(self, index: int) -> list[int]:
        """The values to consider from one: all, or in a long range its neighbours and round numbers throughout."""
        if len(self) <= _WHOLE_RANGE or not self.is_number:
            return list(range(len(self)))
        steps = [sign * step for sign in (-1, 1) for step in (1, 2, 3, 4, 8, 16, 32, 64)]
        close = {index + step for step in steps if 0 <= index + step < len(self)}
        return sorted({self.start, index, *close, *self._landmarks})

    @cached_property
    def _landmarks(self) -> list[int]:
        """Both ends, and in each of 24 stretches the number with the most factors of two."""
        whole = np.nan_to_num(self.numbers, nan=1).clip(-1e15, 1e15).astype(np.int64)
        stretch = np.digitize(self.logs, np.linspace(self.logs.min(), self.logs.max(), 25))
        members = (np.flatnonzero(stretch == each) for each in np.unique(stretch))
        return [0, len(self) - 1, *(int(rows[(whole & -whole)[rows].argmax()]) for rows in members)]


@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...]

    @cached_property
    def start(self) -> Point:
        """The suite as it is."""
        return tuple(dimension.start for dimension in self.dimensions)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.dimensions))

    def changed(self, point: Point) -> list[int]:
        """The dimensions in which a point differs from the suite."""
        return differing(point, self.start)

    def settings(self, point: Point, among: Iterable[int] | None = None) -> dict[str, str | None]:
        """A point's values by key: all of them, or those of some dimensions."""
        chosen = range(len(point)) if among is None else among
        return {self.dimensions[d].key: self.dimensions[d].values[point[d]] for d in chosen}

    def changes(self, point: Point) -> dict[str, str | None]:
        return self.settings(point, self.changed(point))

    def reverted(self, point: Point, dimensions: Iterable[int]) -> Point:
        """With the suite's own value in some dimensions."""
        return moved(point, {d: self.start[d] for d in dimensions})

    def rows(self, points: Points) -> Ints:
        """A row for each point, also where there are none."""
        return np.asarray(points, np.int64).reshape(len(points), len(self.dimensions))

    def codes(self, points: Points) -> Ints:
        """A number for each point by which to tell it from others."""
        return self.rows(points) @ self._code_weights

    @cached_property
    def _code_weights(self) -> Ints:
        return np.random.default_rng(0).integers(1 << 62, size=len(self.dimensions))

    def among(self, points: Points, others: Iterable[Point]) -> Mask:
        return np.isin(self.codes(points), self.codes(list(others)))

    def one_away(self, point: Point) -> Ints:
        """The points that differ from one in a single value."""
        dimensions, indices = self._moves(point)
        rows = np.tile(point, (len(indices), 1))
        rows[np.arange(len(rows)), dimensions] = indices
        return rows

    def two_away(self, point: Point, sizes: Sequence[int]) -> Ints:
        """Those that differ in two values that may help only together: any two words, or a size and another."""
        dimensions, indices = self._moves(point)
        is_word = np.array([not dimension.is_number for dimension in self.dimensions])[dimensions]
        is_size = np.isin(dimensions, sizes)
        go_together = (is_word[:, None] & is_word) | is_size[:, None] | is_size
        first, second = np.nonzero(go_together & (dimensions[:, None] < dimensions))
        rows = self.one_away(point)[first]
        rows[np.arange(len(rows)), dimensions[second]] = indices[second]
        return rows

    def _moves(self, point: Point) -> Ints:
        """The dimensions, and the other indices to consider in them."""
        moves = [
            (d, i) for d, each in enumerate(self.dimensions) for i in each.near(point[d]) if i != point[d]
        ]
        return np.array(moves, np.int64).T


def moved(point: Point, to: Mapping[int, int]) -> Point:
    """A point with other values in some dimensions."""
    indices = list(point)
    for dimension, index in to.items():
        indices[dimension] = index
    return tuple(indices)


def differing(a: Point, b: Point) -> list[int]:
    return [d for d, (ours, theirs) in enumerate(zip(a, b, strict=True)) if ours != theirs]
