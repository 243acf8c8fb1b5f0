"""Reads the steps of a trainer from its description."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import (
    ARRIVED,
    ESTIMATED,
    FROM_CLOCK,
    NUMBER,
    PART,
    Rows,
    Sample,
    column,
    numbers,
    select,
)
from stepwatch.readers.logs.clocks import seconds_from_clock
from stepwatch.readers.logs.witnesses import checked
from stepwatch.trainers import bars
from stepwatch.trainers.epoch_bars import across_epochs

NAMES: dict[str, tuple[str, float]] = {
    "step": ("step", 1),
    "total": ("total", 1),
    "epoch": ("_epoch", 1),
    "epochs": ("_epochs", 1),
    "steps_before": ("_steps_before", 1),
    "samples_before": ("_samples_before", 1),
    "progress": ("_progress", 1),
    "goal": ("_goal", 1),
    "loss": ("loss", 1),
    "grad_norm": ("grad_norm", 1),
    "seconds": ("seconds", 1),
    "ms": ("seconds", 1e-3),
    "us": ("seconds", 1e-6),
    "minutes": ("seconds", 60),
    "steps_per_second": ("_steps_rate", 1),
    "elapsed": ("_clock", 1),
    "elapsed_seconds": ("_clock", 1),
    "remaining": ("_remaining", 1),
    "micro_batches": ("_micro_batches", 1),
    "micro_batch_ms": ("_micro_seconds", 1e-3),
    "tokens": ("tokens", 1),
    "token_count": ("_token_count", 1),
    "tokens_per_second": ("tokens_rate", 1),
    "tokens_per_second_per_device": ("device_tokens_rate", 1),
    "samples": ("samples", 1),
    "samples_per_second": ("samples_per_second", 1),
    "tflops_per_device": ("device_flops_rate", 1e12),
    "flops_per_second_per_device": ("device_flops_rate", 1),
    "memory_gib": ("memory_bytes", 2**30),
    "memory_gb": ("memory_bytes", 1e9),
    "memory_mb": ("memory_bytes", 1e6),
}
"""What a group or a field can be called: the column that it fills, and its unit there. Any other is kept as it is."""

WRITTEN_NUMBER = rf"(?:\d{{1,3}}(?:,\d{{3}})+(?![\d])(?:\.\d+)?|{NUMBER})(?:[kKMGBT](?=it\b|\b))?"
"""A number that may have thousands marks, or a letter such as K for its size."""
_SIZES = {"k": "e3", "K": "e3", "M": "e6", "G": "e9", "B": "e9", "T": "e12"}
_AFTER_LABEL = rf"""["']?(?: ?[:=] ?| )["']?(?:[\w.]+\()?({WRITTEN_NUMBER})"""
_HALF_A_DIGIT, _HALF_A_TENTH = 0.00005, 0.05
_BLOCK_LINES = 2000
"""How far from its step a line of a block may stand."""


def with_numbers(pattern: str) -> str:
    """A user's pattern with `<number>` written out."""
    return re.sub("(?<!P)<number>", lambda _: WRITTEN_NUMBER, pattern)


def sample_of(texts: Mapping[str, str | None]) -> Sample:
    """The numbers of some groups or fields, each in its column and unit. Raises ValueError."""
    values, scales = {}, {}
    for name, text in texts.items():
        if text is not None:
            place, scales[place] = NAMES.get(name, (name, 1))
            if name in ("elapsed", "remaining"):
                values[place] = str(bars.elapsed_seconds(text))
            else:
                values[place] = text[:-1] + _SIZES[text[-1]] if text[-1:] in _SIZES else text
            if name == "step" and text[-1:] in _SIZES:
                decimals = len(text[:-1].partition(".")[2])
                values["_rounded_to"] = f"{10**-decimals:.{decimals}f}{_SIZES[text[-1]]}"
    return numbers(values, **scales)


@dataclass(frozen=True)
class StepLines:
    """The patterns are kept as text, since only those whose needle shows in a log are worth compiling."""

    patterns: Sequence[str]
    fields: Mapping[str, str]
    """The name for each label."""
    block: str | None
    """Whether fields also stand on lines `before` or `after` the step's own."""

    def read_step(self, text: str) -> Iterator[Sample]:
        for pattern in self.patterns:
            if matches := list(re.finditer(pattern, text)):
                ends = [*(match.start() for match in matches[1:]), len(text)]
                for match, end in zip(matches, ends, strict=True):
                    own = text if len(matches) == 1 else text[match.start() : end]
                    yield self._fields_in(own) | sample_of(match.groupdict())
                return

    def read_block(self, text: str) -> Iterator[Sample]:
        if (values := self._fields_in(text)) and not any(re.search(each, text) for each in self.patterns):
            yield values | {PART: 1}

    def _fields_in(self, text: str) -> Sample:
        found = {}
        for label, name in self.fields.items():
            if label in text and (match := re.search(_field_pattern(label), text)):
                found[name] = match[1]
        return sample_of(found)

    def prepare(self, rows: Rows) -> Rows:
        """One row for each step line, with the fields of its block."""
        is_part = column(rows, PART) == 1
        steps, parts = select(rows, ~is_part), select(rows, is_part)
        if is_part.any() and not is_part.all():
            passed = np.cumsum(~is_part)[is_part]
            steps = _with_blocks(steps, parts, passed if self.block == "before" else passed - 1)
        if "_epoch" in steps and np.isfinite(steps["_epoch"] * column(steps, "total")).any():
            before = np.nan_to_num((steps["_epoch"] - (np.nanmin(steps["_epoch"]) > 0)) * steps["total"])
            whole = np.fmax(steps["total"] + before, steps["total"] * column(steps, "_epochs"))
            steps |= {"step": steps["step"] + before, "total": whole}
        if "_rounded_to" in steps and "_clock" in steps:
            steps["step"] = _unrounded(steps)
        if "_steps_before" in steps:
            steps["step"] = np.where(np.isnan(steps["step"]), steps["_steps_before"] + 1, steps["step"])
        if "_goal" in steps:
            steps["total"] = np.ceil(steps["step"] * steps["_goal"] / column(steps, "_progress"))
        return steps


def _unrounded(rows: Rows) -> Floats:
    """Where several lines show one count, such as `104k`, the clock places them between its changes."""
    step, clock, unit = rows["step"], rows["_clock"], np.nan_to_num(rows["_rounded_to"])
    pace = np.fmin(column(rows, "seconds"), 1 / column(rows, "_steps_rate"))
    if not ((np.diff(step) == 0) & (np.diff(clock) > 0) & (unit[1:] > 0)).any() or np.isnan(pace).all():
        return step
    placed = step.copy()
    for part in np.split(np.arange(len(step)), np.flatnonzero(~(np.diff(clock) >= 0)) + 1):
        own, time, half = step[part], clock[part], unit[part] / 2
        changes = np.flatnonzero(np.diff(own) > 0)
        times, counts = ((each[changes] + each[changes + 1]) / 2 for each in (time, own))
        if not len(changes):
            times, counts = time.mean(keepdims=True), own[:1]
        beyond = (time - time.clip(times[0], times[-1])) / np.nanmedian(pace)
        placed[part] = (np.interp(time, times, counts) + beyond).clip(own - half, own + half)
    return np.where(np.isnan(placed), step, placed.round())


def _field_pattern(label: str) -> str:
    """A label that is not the end of a longer one, and its number."""
    start = r"(?<![\w/])" if label[0].isalnum() else ""
    return start + re.escape(label) + _AFTER_LABEL


def _with_blocks(steps: Rows, parts: Rows, owner: np.typing.NDArray[np.intp]) -> Rows:
    """Where a block has a field twice, the one nearest to the end counts. Micro-batch times are averaged."""
    count = len(steps["step"])
    inside = (owner >= 0) & (owner < count)
    near = inside & (np.abs(parts["_line"] - steps["_line"][owner.clip(0, count - 1)]) <= _BLOCK_LINES)
    for name in parts.keys() - {PART, "_line", "_rank", "_copies", "time", ARRIVED}:
        given = near & ~np.isnan(parts[name])
        if name == "_micro_seconds":
            own = np.isfinite(steps[name])
            steps["_micro_timed"] = np.bincount(owner[given], minlength=count) + own.astype(float)
            spent = np.bincount(owner[given], parts[name][given], count) + np.nan_to_num(steps[name])
            steps[name] = spent / steps["_micro_timed"]
        else:
            steps[name][owner[given]] = parts[name][given]
    return steps


def step_times(rows: Rows, facts: Facts) -> Rows:
    """Each step's time from the best that its lines give. With none of these, their timestamps are used."""
    seconds, found = column(rows, "seconds"), {}
    seconds = np.where(np.isnan(seconds), 1 / column(rows, "_steps_rate"), seconds)
    if "_samples_before" in rows:
        # A rate of long steps has few digits, and their rate of samples has more.
        finer = rows["_samples_before"] / column(rows, "_steps_before") / column(rows, "samples_per_second")
        seconds = np.where(np.abs(1 / finer - 1 / seconds) <= _HALF_A_DIGIT, finer, seconds)
    if "_remaining" in rows:
        seconds = _by_remaining_time(rows, seconds)
    if "_micro_seconds" in rows:
        micro_batches = np.round(column(rows, "_micro_batches") / rows["step"])
        seconds = rows["_micro_seconds"] * micro_batches
        if (np.nan_to_num(column(rows, "_micro_timed"), nan=1) < micro_batches)[1:].any():
            found[ESTIMATED] = seconds
    if "_clock" in rows and np.isfinite(seconds).any() and np.isnan(seconds[1:]).any():
        found[FROM_CLOCK] = seconds_from_clock(rows["step"], rows["_clock"], 1.0)
        seconds = np.where(np.isnan(seconds), found[FROM_CLOCK], seconds)
    return found | checked(seconds, rows)


def _by_remaining_time(rows: Rows, seconds: Floats) -> Floats:
    """A rate with one decimal is made finer, within its rounding, by the time that it gives for the steps left."""
    rate = column(rows, "_steps_rate")
    low = np.where(np.isnan(rate), seconds - _HALF_A_TENTH, 1 / (rate + _HALF_A_TENTH))
    high = np.where(np.isnan(rate), seconds + _HALF_A_TENTH, 1 / (rate - _HALF_A_TENTH))
    finer = rows["_remaining"] / (column(rows, "total") - rows["step"])
    return np.where((low <= finer) & (finer <= high), finer, seconds)


def read_bar(title: str, text: str) -> Iterator[Sample]:
    """The bars in a line whose heading matches a pattern."""
    for bar in bars.bars(text):
        if match := re.search(title, bar.heading):
            yield {"_epoch": 1.0} | bar.values | bar.loss | sample_of(match.groupdict())


def prepare_bars(rows: Rows) -> Rows:
    return across_epochs(rows, first_epoch=int(rows["_epoch"].min() > 0))
