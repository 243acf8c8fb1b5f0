"""Divides a transcript where training began again, and gives each part its own findings."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from math import isnan, nan
from typing import Any

import numpy as np

from stepwatch.model.steps import Event, Floats
from stepwatch.model.symptom import Depth, Quote, Symptom
from stepwatch.readers.dialect import UNLESS_SAID_BEFORE, Dialect, Rows, column, select
from stepwatch.readers.logs.recognition import announced_trainer, recognised
from stepwatch.readers.logs.symptoms import CPU_FALLBACK
from stepwatch.readers.logs.transcript import LogMark, Transcript

_SAME_MOMENT = 5.0
"""Ranks print a step within so many seconds of one another; no job restarts that fast."""
_AHEAD, _MOST_HEIRS = 10_000, 100
_CERTAIN = (Depth.ROOT, Depth.LIMIT, Depth.ECHO)


@dataclass
class Attempt:
    """One start of a trainer, as one file shows it."""

    dialect: Dialect
    rows: Rows = field(default_factory=lambda: {"step": np.empty(0), "_line": np.empty(0)})
    line: float = 0
    """Where it begins."""
    began: float | None = None
    found: dict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The values of its findings, by kind."""
    events: dict[float, Event] = field(default_factory=dict)
    """By step number."""
    symptoms: list[Symptom] = field(default_factory=list)
    quotes: dict[int, Quote] = field(default_factory=dict)
    """By step number: the lines at which the loss or the gradient went bad."""
    other_ranks: list[Rows] = field(default_factory=list)
    """The times of ranks that add nothing else to `rows`."""

    def __len__(self) -> int:
        return len(self.rows["step"])


def attempts_in(transcript: Transcript) -> list[Attempt]:
    """The attempts of a file, in order; at least one, if only to hold its symptoms."""
    attempts = []
    for dialect, rows in recognised(transcript):
        marks = [mark for mark in transcript.marks if mark.dialect == dialect.name]
        for part in np.split(np.arange(len(rows["step"])), _restarts(rows, marks)):
            whole = len(part) == len(rows["step"])
            attempts.append(Attempt(dialect, rows if whole else select(rows, part), rows["_line"][part[0]]))
    attempts.sort(key=lambda attempt: attempt.line)
    attempts = _with_headers(attempts, transcript)
    attempts[0].line, attempts[0].began = 0, transcript.began
    _share_out(attempts, transcript)
    for attempt in attempts:
        quote = column(attempt.rows, "_quote")
        for row in np.flatnonzero(np.isfinite(quote)):
            attempt.quotes.setdefault(int(attempt.rows["step"][row]), transcript.quotes[int(quote[row])])
        if transcript.rank is not None:
            attempt.rows["_rank"] = np.full(len(attempt), float(transcript.rank))
    return attempts


def _restarts(rows: Rows, marks: list[LogMark]) -> list[int]:
    """The rows at which a new attempt begins."""
    marked: dict[int, set[int | None]] = defaultdict(set)
    finished = set()
    for mark in marks:
        if mark.kind == "start":
            marked[int(np.searchsorted(rows["_line"], mark.line))].add(mark.rank)
        elif mark.kind == "done":
            finished.add(int(np.searchsorted(rows["_line"], mark.line, "right")))
    if (np.diff(rows["step"]) >= 0).all() and not marked.keys() - {0, len(rows["step"])}:
        return []
    cuts, seen = [], _Seen()
    columns = (column(rows, name).tolist() for name in ("step", "_rank", "time", "_copies"))
    total = column(rows, "total")
    retargeted = set((np.flatnonzero(np.abs(np.diff(total)) > 0) + 1).tolist())
    for row, (step, rank, time, copies) in enumerate(zip(*columns, strict=True)):
        seen.finished |= row in finished
        back = row > 0 and seen.is_restart(step, rank, time, marked.get(row, set()), row in retargeted)
        if back and (
            row in marked or row in retargeted or not seen.goes_on(rows["step"][row : row + _AHEAD])
        ):
            cuts.append(row)
            seen = _Seen()
        seen.add(step, rank, time, 1 if isnan(copies) else copies)
    return _unless_buffered(cuts, rows)


def _unless_buffered(cuts: list[int], rows: Rows) -> list[int]:
    """Ranks with neither labels nor timestamps, which write in blocks, go back as a restart does.

    But each goes on just where it paused, and all have the same loss at a step.
    """
    if not cuts or "_rank" in rows or "time" in rows or "loss" not in rows:
        return cuts
    steps, losses = rows["step"].tolist(), rows["loss"].tolist()
    order = np.unique(rows["step"]).tolist()
    earlier = dict(zip(order[1:], order, strict=False))
    paused: Counter[float] = Counter()
    loss_at: dict[float, float] = {}
    starts, first, resumed, interleaved = [], steps[0], False, False
    for row, (step, loss) in enumerate(zip(steps, losses, strict=True)):
        # A block may end inside a line, which is then lost.
        last = earlier.get(step, nan)
        before = next((each for each in (last, earlier.get(last, nan)) if paused[each]), None)
        same = loss_at.setdefault(step, loss) == loss or isnan(loss)
        if before is not None and same and step != first:
            paused -= Counter([before])
            resumed |= step < steps[row - 1]
            interleaved |= resumed
        elif row and (step != first or not same or (resumed and list(paused) == [max(loss_at)] != [first])):
            starts.append(row)
            first, paused, loss_at, resumed = step, Counter(), {step: loss}, False
        paused[step] += 1
    return starts if interleaved and len(starts) < len(cuts) else cuts


class _Seen:
    """The steps of an attempt so far: enough to tell a rank that prints late from a trainer that began again."""

    def __init__(self) -> None:
        self._top, self._stride, self._width, self._latest = -1.0, 0.0, 0.0, nan
        self._copies: dict[float, float] = defaultdict(float)
        self._time: dict[float, float] = {}
        self._reached: dict[float, float] = {}
        self._all_read = True
        self.finished = False

    def add(self, step: float, rank: float, time: float, copies: float) -> None:
        if step > self._top:
            self._stride = step - self._top if self._top >= 0 else 0
            self._top, self._latest = step, time
        self._copies[step] += copies
        if self._all_read and copies == 1:
            self._width = max(self._width, self._copies[step])
        self._time.setdefault(step, time)
        self._all_read &= copies == 1
        if not isnan(rank):
            self._reached[rank] = max(step, self._reached.get(rank, -1))

    def goes_on(self, coming: Floats) -> bool:
        """Whether the coming steps leap to the next one that is due. A restart would have to climb there."""
        beyond = int(np.argmax(coming > self._top))
        return bool(beyond and coming[beyond] == self._top + self._stride and coming[beyond - 1] < self._top)

    def is_restart(
        self, step: float, rank: float, time: float, started: set[int | None], new_total: bool
    ) -> bool:
        """`started` holds the ranks that have printed a header since the last row."""
        # The header of a rank that has no step yet is that rank starting late, not starting again.
        restarted = any(each is None or each in self._reached for each in started)
        if step > self._top:
            return restarted
        first = self._time.get(step, nan)
        if abs(time - first) <= min(_SAME_MOMENT, (self._latest - first) / 2) and self._latest > first:
            return False
        if restarted or (new_total and step < self._top):
            return True
        if self._all_read and not isnan(rank) and self._reached.get(rank, -1) < step:
            return False
        awaited = 0 < self._copies.get(step, 0) < self._width and not abs(time - first) > _SAME_MOMENT
        return (self.finished or not awaited) and self._top - step > self._stride


def _with_headers(attempts: list[Attempt], transcript: Transcript) -> list[Attempt]:
    """Move each attempt's beginning up to its header, and add those that died before their first step."""
    starts = [mark for mark in transcript.marks if mark.kind == "start" and mark.dialect]
    whole, after = [], 0.0
    for attempt in [*attempts, None]:
        until = attempt.line if attempt is not None else np.inf
        header = [mark for mark in starts if after < mark.line <= until]
        # Another start follows a death only if the cause is certain: ranks start at different times.
        depths = _CERTAIN if attempt is not None else tuple(Depth)
        fatal = [s.line for s in transcript.symptoms if s.cause.depth in depths and s.cause != CPU_FALLBACK]
        died = max((line for line in fatal if header and header[0].line < line < until), default=None)
        if died is not None and (attempt is None or header[-1].line > died):
            whole.append(
                Attempt(
                    transcript.dialects[header[0].dialect or ""], line=header[0].line, began=header[0].time
                )
            )
            header = [mark for mark in header if mark.line > died]
        if attempt is not None:
            if header:
                attempt.line, attempt.began = header[0].line, header[0].time
            whole.append(attempt)
            after = attempt.rows["_line"][-1]
    return whole or [Attempt(announced_trainer(transcript))]


def _share_out(attempts: list[Attempt], transcript: Transcript) -> None:
    """Symptoms, events and the word that it is done follow their steps. Other findings come before theirs."""
    begins = [attempt.line for attempt in attempts]
    ends = [attempt.rows["_line"][-1] if len(attempt) else np.nan for attempt in attempts]
    ends = [
        following - 1 if isnan(end) else end
        for end, following in zip(ends, [*begins[1:], np.inf], strict=True)
    ]
    said_before: set[tuple[int, str]] = set()
    for mark in transcript.marks:
        ahead = mark.kind in ("fact", "setting", "suspect", "resume")
        index = min(bisect_left(ends, mark.line), len(ends) - 1) if ahead else _before(begins, mark.line)
        attempt = attempts[index]
        if mark.dialect is None:  # the machine that a job describes once is that of its later trainings too
            for later in attempts[index + 1 : index + _MOST_HEIRS]:
                later.found[mark.kind].update(mark.values)
        if mark.dialect not in (None, attempt.dialect.name) and mark.kind != "result":
            continue
        if mark.kind == "done" and (words := mark.values.get(UNLESS_SAID_BEFORE)):
            if mark.line < ends[index]:
                said_before.add((index, words))
            if (index, words) in said_before:
                continue
        if mark.kind == "evaluation" or mark.kind == "checkpoint" or mark.kind == "profile":
            following = attempt.rows["step"][np.searchsorted(attempt.rows["_line"], mark.line) :][:1]
            for step in [mark.values["step"]] if "step" in mark.values else following.tolist():
                attempt.events.setdefault(step, mark.kind)
        else:
            attempt.found[mark.kind].update(mark.values)
    progress = [
        np.unique(np.maximum.accumulate(each.rows["step"]), return_index=True)[1] for each in attempts
    ]
    for symptom in transcript.symptoms:
        index = _before(begins, symptom.line)
        lines = attempts[index].rows["_line"][progress[index]]
        after = len(lines) - int(np.searchsorted(lines, symptom.line, "right"))
        attempts[index].symptoms.append(replace(symptom, steps_after=after))


def _before(begins: list[float], line: int) -> int:
    return max(0, bisect_left(begins, line + 0.5) - 1)
