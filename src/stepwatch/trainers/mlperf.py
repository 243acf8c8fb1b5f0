"""MLPerf's `:::MLLOG` records."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import (
    ARRIVED,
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
    step = about.get("step", about.get("step_num"))
    found = {"time": record.get("time_ms"), "_place": place, "_step": step if isinstance(step, int) else None}
    if key == "run_start":
        yield "start", {}
    if isinstance(key, str) and key in _FACTS and isinstance(value, int | str):
        yield "fact", {_FACTS[key]: value}
        found |= {f"_{_FACTS[key]}": value} if isinstance(value, int) else {}
    elif key == "tracked_stats" and isinstance(value, dict):
        found |= {"seconds": next((value[name] for name in _TIMINGS if name in value), None)}
        found |= {"loss": value.get("reduced_train_loss", value.get("train_loss"))}
    elif key in ("run_start", "block_start", "block_stop"):
        found |= {"_ends" if key == "block_stop" else "_begins": 1, "_length": about.get("epoch_count")}
        found |= {"_run": int(key == "run_start"), "_in_samples": int("samples_count" in about)}
        found |= {"_in_steps": int("step" in about and "samples_count" not in about)}
    elif key in ("eval_start", "eval_stop") and "samples_count" in about:
        found |= {"_evaluating": int(key == "eval_start"), "_in_samples": 1}
    elif key == "run_stop" and about.get("status") == "success":
        yield "done", {}
    if len(found) > 3:
        yield numbers({name: str(each) for name, each in found.items() if each is not None}, time=1e-3)


def _steps(rows: Rows) -> Rows:
    """Each run of a file counts in its own way."""
    # Some launchers print records again at the end.
    values = np.nan_to_num(
        [values for name, values in rows.items() if name not in ("_line", "_rank", ARRIVED)], nan=-1
    )
    rows = select(rows, np.sort(np.unique(values, axis=1, return_index=True)[1]))
    batch = carried_forward(column(rows, "_global_batch_size"))
    rows |= {"_batch": batch, "_tokens": batch * carried_forward(column(rows, "_sequence_length"))}
    runs = np.split(np.arange(len(batch)), np.flatnonzero(column(rows, "_run")[1:] == 1) + 1)
    return concatenate([_run_steps(select(rows, run)) for run in runs])


def _run_steps(rows: Rows) -> Rows:
    """Logged step times if there are any; otherwise each block's duration over its steps."""
    if not (column(rows, "_ends") == 1).any():  # it trains from one evaluation to the next
        evaluating = column(rows, "_evaluating")
        rows = rows | {"_ends": evaluating, "_begins": np.fmax(column(rows, "_begins"), 1 - evaluating)}
    rows = _placed_by_steps(rows) | {"loss": carried_forward(column(rows, "loss"))}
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


def _placed_by_steps(rows: Rows) -> Rows:
    """In some logs a block's count of samples is its length. That shows in its not rising while the step does."""
    ends = column(rows, "_ends") == 1
    place, step = column(rows, "_place")[ends], column(rows, "_step")[ends]
    if not (np.diff(step) > 0).all() or not (np.diff(place) <= 0).any():
        return rows
    # A block's time is logged just before its end, without the step.
    following = carried_forward(np.where(ends, rows["_step"], np.nan)[::-1])[::-1]
    unknown = np.full(len(ends), np.nan)
    return rows | {
        "_place": np.where(np.isfinite(column(rows, "seconds")), following, rows["_step"]),
        "_in_steps": np.ones(len(ends)),
        **dict.fromkeys(("_batch", "_tokens"), unknown),
    }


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
