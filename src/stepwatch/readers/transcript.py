"""What one file says, in the order that it says it, before that is divided into runs."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import nan
from typing import Any, NamedTuple

import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.symptom import Symptom
from stepwatch.readers.dialect import Dialect, Kind, Rows, Sample

MAX_COLUMNS = 100
"""Names beyond so many are not kept."""
MAX_STEP = 2**53


class Mark(NamedTuple):
    """A finding and its place. One whose dialect is None holds for any trainer."""

    line: int
    dialect: str | None
    kind: Kind
    values: Mapping[str, Any]
    rank: int | None = None
    time: float | None = None


class Samples:
    """Samples as they arrive, by column, so that a million of them stay small."""

    def __init__(self) -> None:
        self.columns: dict[str, array[float]] = {"step": array("d")}
        self._count = 0

    def add(self, values: Sample) -> None:
        if not values.keys() <= self.columns.keys():
            for name in values:
                if name not in self.columns and (len(self.columns) < MAX_COLUMNS or name[0] == "_"):
                    self.columns[name] = array("d", [nan]) * self._count
        for name, values_so_far in self.columns.items():
            values_so_far.append(values.get(name, nan))
        self._count += 1

    def rows(self) -> Rows:
        return {name: np.frombuffer(values) for name, values in self.columns.items()}


@dataclass
class Transcript:
    """Samples have `_line` for their place, `_rank` where known, and `_copies` for unread lines of other ranks."""

    file: str
    rank: int | None = None
    dialects: dict[str, Dialect] = field(default_factory=dict)
    rows: dict[str, Rows] = field(default_factory=dict)
    marks: list[Mark] = field(default_factory=list)
    symptoms: list[Symptom] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    began: float | None = None
    """The first timestamp."""
    checksum: int = 0
