"""MLPerf's `:::MLLOG` records."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import (
    Dialect,
    Finding,
    Line,
    Rows,
    Sample,
    carried_forward,
    column,
    numbers,
    select,
)
from stepwatch.readers.reading import FROM_CLOCK

_FACTS = {
    "global_batch_size": "global_batch_size",
    "max_sequence_length": "sequence_length",
    "submission_benchmark": "model",
    "seed": "seed",
}
_TIMINGS = ("train_step_timing", "train_step_timing in s", "train_step_time")
_PLACES = ("samples_count", "step", "first_epoch_num", "epoch_num")


def _record(text: str) -> Iterator[Sample | Finding]:
    record = json.JSONDecoder().raw_decode(text.partition(":::MLLOG")[2].lstrip())[0]
    if not isinstance(record, dict):
        raise ValueError(text)
    key, value = record.get("key"), record.get("value")
    about: dict[str, Any] = record["metadata"] if isinstance(record.get("metadata"), dict) else {}
    place = next((about[name] for name in _PLACES if name in about), None)
    found = {"time": record.get("time_ms"), "_place": place}
    if isinstance(key, str) and key in _FACTS and isinstance(value, int | str):
        yield "fact", {_FACTS[key]: value}
        found |= {f"_{_FACTS[key]}": value} if isinstance(value, int) else {}
    elif key == "tracked_stats" and isinstance(value, dict):
        found |= {"seconds": next((value[name] for name in _TIMINGS if name in value), None)}
        found |= {"loss": value.get("reduced_train_loss")}
    elif key in ("run_start", "block_start", "block_stop"):
        found |= {"_ends" if key == "block_stop" else "_begins": 1, "_length": about.get("epoch_count")}
    elif key == "run_stop" and about.get("status") == "success":
        yield "done", {}
    if len(found) > 2:
        yield numbers({name: str(each) for name, each in found.items() if each is not None}, time=1e-3)


def _steps(rows: Rows) -> Rows:
    """Logged step times if there are any; otherwise each block's duration over its steps."""
    # Some launchers print records again at the end.
    values = np.nan_to_num(
        [values for name, values in rows.items() if name not in ("_line", "_rank")], nan=-1
    )
    rows = select(rows, np.sort(np.unique(values, axis=1, return_index=True)[1]))
    batch = carried_forward(column(rows, "_global_batch_size"))
    tokens = batch * carried_forward(column(rows, "_sequence_length"))
    place, time = column(rows, "_place"), column(rows, "time")
    timed = np.isfinite(column(rows, "seconds"))
    if timed.any():
        return select(rows | {"step": place / _unit(place, timed, batch, tokens)}, timed)
    begins = column(rows, "_begins") == 1
    began, began_at = (
        carried_forward(np.where(begins, each, np.nan)) for each in (time, np.nan_to_num(place))
    )
    stated = column(rows, "_length")
    # Older logs name a block by where it began, and state its length there.
    length = np.where(place > began_at, place - began_at, carried_forward(stated))
    length = np.where(np.isnan(length), np.append(stated[np.isfinite(stated)], np.nan)[0], length)
    ends = (column(rows, "_ends") == 1) & (length > 0)
    unit = _unit(length, ends, batch, tokens)
    seconds = (time - began) / (length / unit)
    blocks = {
        "step": (began_at + length) / unit,
        "weight": length / unit,
        "seconds": seconds,
        FROM_CLOCK: seconds,
    }
    return select(rows | blocks, ends)


def _unit(counts: Floats, used: np.typing.NDArray[np.bool_], batch: Floats, tokens: Floats) -> Floats:
    """What one step adds to a counter that may count tokens, samples or steps."""
    fits = (
        unit for unit in (tokens, batch) if (unit[used] > 0).all() and (counts[used] % unit[used] == 0).all()
    )
    return next(fits, np.ones(len(counts)))


DIALECT = Dialect(name="mlperf", lines=(Line(":::MLLOG", _record),), prepare=_steps)
