"""What one file says, in the order that it says it, before that is divided into runs."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.symptom import Quote, Symptom
from stepwatch.readers.dialect import Dialect, Kind, Rows, Sample

MAX_COLUMNS = 100
"""Names beyond so many are not kept."""
MAX_STEP, LAST_TIME = 2**53, 2**33


class LogMark(NamedTuple):
    """A finding and its place. One whose dialect is None holds for any trainer."""

    line: int
    dialect: str | None
    kind: Kind
    values: Mapping[str, Any]
    rank: int | None = None
    time: float | None = None


class Samples:
    """Samples as they arrive, packed so that a million of them stay small and cost little to add."""

    def __init__(self) -> None:
        self._count = 0
        self._names = {"step": None}
        self._shapes: dict[tuple[str, ...], array[float]] = {}
        """For each set of names: the place and then the values of each sample that has just those."""

    def __len__(self) -> int:
        return self._count

    def add(self, values: Sample) -> None:
        if (packed := self._shapes.get(tuple(values))) is None:
            for name in values:
                if len(self._names) < MAX_COLUMNS or name[:1] == "_":
                    self._names[name] = None
            values = {name: value for name, value in values.items() if name in self._names}
            packed = self._shapes.setdefault(tuple(values), array("d"))
        packed.fromlist([self._count, *values.values()])
        self._count += 1

    def add_columns(self, columns: Mapping[str, Sequence[float]]) -> None:
        """Many samples that have the same names."""
        count = len(columns["step"])
        self._names |= dict.fromkeys(columns)
        table = np.array([range(self._count, self._count + count), *columns.values()], np.float64)
        self._shapes.setdefault(tuple(columns), array("d")).frombytes(table.T.tobytes())
        self._count += count

    def rows(self) -> Rows:
        """The samples by column. They are given away, not kept."""
        rows = {name: np.full(self._count, np.nan) for name in self._names}
        while self._shapes:
            names, packed = self._shapes.popitem()
            places, *columns = np.frombuffer(packed).reshape(-1, len(names) + 1).T
            for name, values in zip(names, columns, strict=True):
                rows[name][places.astype(np.intp)] = values
        return rows


@dataclass
class Transcript:
    """Samples have `_line` for their place, `_rank` where known, and `_copies` for unread lines of other ranks."""

    file: str
    rank: int | None = None
    dialects: dict[str, Dialect] = field(default_factory=dict)
    rows: dict[str, Rows] = field(default_factory=dict)
    marks: list[LogMark] = field(default_factory=list)
    symptoms: list[Symptom] = field(default_factory=list)
    quotes: list[Quote] = field(default_factory=list)
    """The lines at which the loss or the gradient went bad. A sample's `_quote` is its place here."""
    prepared: bool = False
    """Whether the rows need no `prepare`, as they were not read from the lines of a log."""
    notes: list[Note] = field(default_factory=list)
    began: float | None = None
    """The first timestamp."""
    checksum: int = 0
