"""NeMo: its step line, its progress bar and DLLogger's records."""

import re
from collections.abc import Iterator

import numpy as np

from stepwatch.readers.dialect import (
    NUMBER,
    Dialect,
    LineFormat,
    Observation,
    Rows,
    Sample,
    clue,
    column,
    numbers,
    select,
)
from stepwatch.readers.patterns import lazy_pattern

_FIELD = lazy_pattern(
    rf"\b(global_step|reduced_train_loss|train_step_timing(?: in s)?|TFLOPS_per_GPU)(?: ?: |=)({NUMBER})"
)
_NAMES = {"global_step": "step", "reduced_train_loss": "loss", "TFLOPS_per_GPU": "device_flops_rate"}
_IN_THE_BAR = lazy_pattern(r"(\d+)/(\d+) \[")
_ROUNDED = lazy_pattern(r"global_step=[\d.]+e")
"""A bar rounds a value to three digits where that is shorter. In the first epoch its own count stands in."""


def _step_line(text: str) -> Iterator[Sample | Observation]:
    # A DLLogger record is glued to the bar that it repeats. It has more digits, so it goes first.
    for piece in reversed(text.split("DLL ")):
        values = numbers(
            {_NAMES.get(k, "seconds"): value for k, value in _FIELD.findall(piece)}, device_flops_rate=1e12
        )
        if "step" not in values or "seconds" not in values:
            continue
        if bar := _IN_THE_BAR.search(piece):
            rounded = _ROUNDED.search(piece)
            if "Epoch 0:" in piece:
                values |= {"step": int(bar[1]) - 1 if rounded else values["step"], "total": int(bar[2])}
            elif rounded:
                continue
        elif count := re.search(r"iteration (\d+)/(\d+)", piece):
            values["_printed"] = 1
            if int(count[1]) == values["step"]:
                values["total"] = int(count[2]) + 1
        yield values
    if batch := re.search(r"global_batch_size: (\d+)", text):
        yield "fact", {"global_batch_size": int(batch[1])}


def _whole_steps(rows: Rows) -> Rows:
    """Under Lightning's gradient accumulation each micro-batch has a line, with a time and a loss of its own.

    Other ranks' copies of a line have the same loss, or another rank.
    """
    known = np.isfinite(column(rows, "_printed") * column(rows, "loss"))
    if not known.all():
        return rows
    rank = np.nan_to_num(column(rows, "_rank"))
    own = select(rows, rank == rank.min())
    first = np.diff(own["step"], prepend=-1) != 0
    new = first | (np.diff(own["loss"], prepend=0) != 0)
    group = np.cumsum(first) - 1
    parts = np.bincount(group, new)
    if np.median(parts) < 2:
        return rows
    lines = np.bincount(group)
    copies = round(float(np.median(lines / parts)))
    seconds = np.bincount(group, own["seconds"]) / copies
    whole = lines >= np.median(lines)  # the log may begin or end inside a step
    last = np.append(first[1:], True)
    return select(own, last) | {"seconds": np.where(whole, seconds, np.nan)}


DIALECT = Dialect(
    name="nemo",
    origin=0,
    averaged=False,
    lines=(
        LineFormat("train_step_timing", _step_line),
        clue("fact", "  global_batch_size: ", r"  global_batch_size: (?P<global_batch_size>\d+)\s*$"),
        clue("fact", "seq_length: ", r"  (?:encoder_)?seq_length: (?P<sequence_length>\d+)\s*$"),
        clue("fact", "registered. Starting with ", r"Starting with (?P<devices>\d+) processes"),
        clue("resume", "Restored all states from"),
        clue("checkpoint", "Scheduled async checkpoint"),
        clue("done", "`Trainer.fit` stopped"),
    ),
    tags={"seconds": "train_step_timing in s", "loss": "reduced_train_loss"},
    prepare=_whole_steps,
)
