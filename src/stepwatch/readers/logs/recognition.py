"""Which trainers a file's samples are from."""

from collections import Counter, defaultdict

import numpy as np

from stepwatch.readers.dialect import COUNTED, UNCONFIRMED, Dialect, Rows, column, select
from stepwatch.readers.logs.transcript import LAST_TIME, MAX_STEP, Transcript

UNKNOWN = Dialect(name="")
_TIMING = ("seconds", "_steps_rate", "_shown", "_clock", "time")
_LOGGED_BY_TRAINING = ("loss", "grad_norm", "_quote")


def recognised(transcript: Transcript) -> list[tuple[Dialect, Rows]]:
    """The trainers of a file. Where two describe the same stretch of it, the one registered first is read."""
    chosen: list[tuple[Dialect, Rows]] = []
    announced = any(mark.kind == "start" for mark in transcript.marks)
    finished = {mark.dialect for mark in transcript.marks if mark.kind == "done"}
    for dialect in transcript.dialects.values():
        if not (rows := _steps_of(dialect, transcript)):
            continue
        beside = next((i for i, earlier in enumerate(chosen) if _same_training(rows, *earlier)), None)
        if beside is not None:
            chosen[beside] = _one_of_two(chosen[beside], (dialect, rows))
        elif dialect.last_resort:
            if all(UNCONFIRMED in other for _, other in chosen):
                chosen = [(dialect, rows)]
        elif not dialect.fallback or "loss" in rows or dialect.name in finished or not (chosen or announced):
            chosen.append((dialect, rows))
    return chosen


def announced_trainer(transcript: Transcript) -> Dialect:
    """The trainer of a file that has no step: the one that says so, or else one with two facts or settings."""
    named = Counter(mark.dialect for mark in transcript.marks if mark.kind in ("start", "banner", "result"))
    keys: dict[str | None, set[str]] = defaultdict(set)
    for mark in transcript.marks:
        if mark.dialect and mark.kind in ("fact", "setting"):
            keys[mark.dialect].update(mark.values)
    telling = named or {name: len(found) for name, found in keys.items() if len(found) > 1}
    return transcript.dialects.get(max(telling, key=telling.__getitem__, default="") or "", UNKNOWN)


def _steps_of(dialect: Dialect, transcript: Transcript) -> Rows:
    """A dialect's samples that are steps; nothing if there is none."""
    if not (rows := transcript.rows.get(dialect.name, {})):
        return {}
    if dialect.prepare and not transcript.prepared:
        with np.errstate(all="ignore"):  # nonsense in a log becomes "not logged"
            rows = dialect.prepare(rows)
    if "time" in rows:
        rows["time"] = np.where((rows["time"] > 0) & (rows["time"] < LAST_TIME), rows["time"], np.nan)
    valid = (rows["step"] >= 0) & (rows["step"] < MAX_STEP)
    if not valid.any():
        return {}
    return rows if valid.all() else select(rows, valid)


def _same_training(rows: Rows, dialect: Dialect, other: Rows) -> bool:
    if dialect.whole_file and "seconds" in other and "seconds" not in rows:
        return True
    return bool(rows["_line"][0] <= other["_line"][-1] and other["_line"][0] <= rows["_line"][-1])


def _one_of_two(first: tuple[Dialect, Rows], second: tuple[Dialect, Rows]) -> tuple[Dialect, Rows]:
    """One training as two dialects show it. The second gives only the numbers or the clock that the first lacks."""
    (dialect, rows), (other_dialect, other) = first, second
    if UNCONFIRMED in rows:
        return second
    if "seconds" in rows and "loss" in other and "loss" not in rows:
        return dialect, _with_nearest(rows, other)
    if COUNTED in other:
        return first
    if COUNTED in rows:
        return other_dialect, _with_nearest(other, rows)
    timed = any(np.isfinite(column(rows, name)).any() for name in _TIMING)
    in_order = all((np.diff(each["step"]) >= 0).all() for each in (rows, other))
    stride = np.diff(rows["step"], prepend=0)[-1]
    as_far = abs(other["step"][-1] - rows["step"][-1]) <= 2 * stride + 0.1 * rows["step"][-1]
    if timed or not in_order or not as_far:
        return first
    place = np.minimum(np.searchsorted(other["step"], rows["step"]), len(other["step"]) - 1)
    same = other["step"][place] == rows["step"]
    borrowed = {
        "_clock": column(other, "_elapsed"),
        "time": column(other, "time"),
        "total": column(other, "total"),
    }
    for name, values in borrowed.items():
        if np.isnan(column(rows, name)).all() and np.isfinite(values).any():
            rows = rows | {name: np.where(same, values[place], np.nan)}
    return dialect, rows


def _with_nearest(rows: Rows, counted: Rows) -> Rows:
    """Give the loss and the gradient norm of other lines to the step before each."""
    before = np.maximum(np.searchsorted(rows["_line"], counted["_line"], "right") - 1, 0)
    for name in counted.keys() & _LOGGED_BY_TRAINING:
        values, known = column(rows, name).copy(), ~np.isnan(counted[name])
        values[before[known]] = counted[name][known]
        rows = rows | {name: values}
    return rows
