"""MLPerf's `:::MLLOG` records."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import (
    FROM_CLOCK,
    Dialect,
    LineFormat,
    Observation,
    Rows,
    Sample,
    carried_forward,
    column,
    numbers,
    select,
)
from stepwatch.readers.logs.ranks import concatenate

_FACTS = {
    "global_batch_size": "global_batch_size",
    "max_sequence_length": "sequence_length",
    "submission_benchmark": "model",
    "seed": "seed",
}
_TIMINGS = ("train_step_timing", "train_step_timing in s", "train_step_time")
_PLACES = ("samples_count", "step", "first_epoch_num", "epoch_num")


def _record(text: str) -> Iterator[Sample | Observation]:
    record = json.JSONDecoder().raw_decode(text.partition(":::MLLOG")[2].lstrip())[0]
    if not isinstance(record, dict):
        raise ValueError(text)
    key, value = record.get("key"), record.get("value")
    about: dict[str, Any] = record["metadata"] if isinstance(record.get("metadata"), dict) else {}
    place = next((about[name] for name in _PLACES if name in about), None)
    found = {"time": record.get("time_ms"), "_place": place}
    if key == "run_start":
        yield "start", {}
    if isinstance(key, str) and key in _FACTS and isinstance(value, int | str):
        yield "fact", {_FACTS[key]: value}
        found |= {f"_{_FACTS[key]}": value} if isinstance(value, int) else {}
    elif key == "tracked_stats" and isinstance(value, dict):
        found |= {"seconds": next((value[name] for name in _TIMINGS if name in value), None)}
        found |= {"loss": value.get("reduced_train_loss")}
    elif key in ("run_start", "block_start", "block_stop"):
        found |= {"_ends" if key == "block_stop" else "_begins": 1, "_length": about.get("epoch_count")}
        found |= {"_run": int(key == "run_start"), "_in_samples": int("samples_count" in about)}
        found |= {"_in_steps": int("step" in about and "samples_count" not in about)}
    elif key == "run_stop" and about.get("status") == "success":
        yield "done", {}
    if len(found) > 2:
        yield numbers({name: str(each) for name, each in found.items() if each is not None}, time=1e-3)


def _steps(rows: Rows) -> Rows:
    """Each run of a file counts in its own way."""
    # Some launchers print records again at the end.
    values = np.nan_to_num(
        [values for name, values in rows.items() if name not in ("_line", "_rank")], nan=-1
    )
    rows = select(rows, np.sort(np.unique(values, axis=1, return_index=True)[1]))
    batch = carried_forward(column(rows, "_global_batch_size"))
    rows |= {"_batch": batch, "_tokens": batch * carried_forward(column(rows, "_sequence_length"))}
    runs = np.split(np.arange(len(batch)), np.flatnonzero(column(rows, "_run")[1:] == 1) + 1)
    return concatenate([_run_steps(select(rows, run)) for run in runs])


def _run_steps(rows: Rows) -> Rows:
    """Logged step times if there are any; otherwise each block's duration over its steps."""
    place, time = column(rows, "_place"), column(rows, "time")
    timed = np.isfinite(column(rows, "seconds"))
    if timed.any():
        return select(rows | {"step": place / (_unit(place, timed, rows) or 1)}, timed)
    begins = column(rows, "_begins") == 1
    began, began_at = (
        carried_forward(np.where(begins, each, np.nan)) for each in (time, np.nan_to_num(place))
    )
    stated = column(rows, "_length")
    # Older logs name a block by where it began, and state its length there.
    length = np.where(place > began_at, place - began_at, carried_forward(stated))
    length = np.where(np.isnan(length), np.append(stated[np.isfinite(stated)], np.nan)[0], length)
    ends = (column(rows, "_ends") == 1) & (length > 0)
    unit = _unit(length, ends, rows)
    if unit is None:  # epochs, or samples of an unknown batch: the blocks are counted, but tell no step time
        return select(rows | {"step": np.cumsum(ends, dtype=float), "time": time * np.nan}, ends)
    seconds = (time - began) / (length / unit)
    blocks = {
        "step": np.round((began_at + length) / unit),
        "weight": length / unit,
        "seconds": seconds,
        FROM_CLOCK: seconds,
    }
    return select(rows | blocks, ends)


def _unit(counts: Floats, used: Mask, rows: Rows) -> float | None:
    """What one step adds to a counter that may count tokens, samples or steps."""
    if not used.any():
        return None
    tokens, batch = float(rows["_tokens"][used][-1]), float(rows["_batch"][used][-1])
    for unit in (tokens, batch):
        if unit > 0 and (counts[used] % unit == 0).all():
            return unit
    if batch > 0 and (column(rows, "_in_samples")[used] == 1).all():
        return batch
    return 1.0 if (column(rows, "_in_steps")[used] == 1).all() else None


DIALECT = Dialect(name="mlperf", lines=(LineFormat(":::MLLOG", _record),), prepare=_steps)
