"""Follows a trainer's output as it is printed."""

from dataclasses import dataclass
from math import isfinite
from time import time

import numpy as np

from stepwatch.readers.bytes.text import split_lines
from stepwatch.readers.dialect import PART, Rows, column, select
from stepwatch.readers.logs.lanes import Lanes
from stepwatch.readers.logs.log import LogReader
from stepwatch.trainers.general.layout import CounterWatch
from stepwatch.trainers.registry import dialects, from_other_packages


@dataclass(frozen=True)
class Progress:
    step: int
    seconds: float | None
    remaining: int | None
    """Steps still to come, if the trainer said how many there are."""
    recognised: bool = True
    """A counter in unknown lines shows that the job is alive. Only the whole log tells whether it counts steps."""


class Watcher:
    """Takes one rank's output in pieces of any size, and keeps none of it."""

    def __init__(self, pattern: str | None = None) -> None:
        self._dialects = [*dialects(pattern), *(from_other_packages() if pattern is None else ())]
        self._reader = LogReader(Lanes(self._dialects, ()), "", time())
        self._rest = b""
        self._total: float | None = None
        self._step: float | None = None
        self._best = len(self._dialects)
        self._unnumbered = 0
        self._unknown = CounterWatch() if pattern is None else None

    def feed(self, data: bytes) -> Progress | None:
        """The newest step, if this piece completed one."""
        whole, self._rest = split_lines(self._rest, data)
        self._reader.feed(whole)
        samples, marks = self._reader.take()
        for mark in marks:
            stated = str(mark.values.get("steps", "")) if mark.kind in ("fact", "setting") else ""
            self._total = int(stated) if stated.isdecimal() else self._total
        # Once a trainer has shown itself, the progress bars of its data loader are no steps.
        for place, dialect in enumerate(self._dialects[: self._best + 1]):
            if dialect.name in samples and (rows := _whole_steps(samples[dialect.name].rows())):
                self._best = place
                return self._progress(rows, dialect.origin)
        stepping = self._best < len(self._dialects) and not self._dialects[self._best].fallback
        if self._unknown and not stepping and (counter := self._unknown.risen(whole)):
            remaining = max(0, int(counter.total - counter.value)) if counter.total else None
            return Progress(int(counter.value), None, remaining, recognised=False)
        return None

    def _progress(self, rows: Rows, origin: int | None) -> Progress | None:
        numbered = np.flatnonzero(np.isfinite(rows["step"]))
        row = numbered[-1] if len(numbered) else -1
        step, seconds, total = (float(column(rows, name)[row]) for name in ("step", "seconds", "total"))
        if not len(numbered):
            self._unnumbered += len(rows["step"])
            step = max(self._unnumbered, self._step or 0)
        if step == self._step:
            return None
        self._step, self._total = step, total if isfinite(total) else self._total
        remaining = None if self._total is None else max(0, int(self._total - step - 1 + (origin or 0)))
        return Progress(int(step), seconds if isfinite(seconds) else None, remaining)


def _whole_steps(rows: Rows) -> Rows:
    """Without the samples that only add to a step or announce something; nothing if that leaves none."""
    whole = np.isnan(column(rows, PART)) | np.isfinite(rows["step"])
    return select(rows, whole) if whole.any() else {}
