"""Reads the steps of a log by its layout."""

from collections.abc import Iterator
from functools import partial
from math import inf, isfinite, nan

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import (
    BELOW_LIMIT,
    FROM_CLOCK,
    OPEN_ENDED,
    PART,
    UNFINISHED,
    WITH_EVALUATION,
    Dialect,
    LineFormat,
    Rows,
    Sample,
    carried_forward,
    column,
    select,
)
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers import bars, common
from stepwatch.trainers.general import times, words
from stepwatch.trainers.general.fields import THOUSANDS, NamedNumber, numbers_in
from stepwatch.trainers.general.layout import (
    IS_BAR,
    Numbers,
    StepLayout,
    is_early_draw,
    is_held_out,
    may_be_step,
    word_of,
)

NAME = "general"
_SAME_LENGTH = 0.02
_TOTAL_NEEDLES = (
    "max_",
    "MAX_",
    "otal_",
    "otal steps",
    "otal train",
    "otal optim",
    "otal iter",
    "num_train_",
)
_TOTAL = lazy_pattern(
    r"(?i)(?<![\w.])(?:(?P<plan>(?:total|num)[_ ](?:train(?:ing)?|optimization))|total|max(?:_train(?:ing)?)?)"
    r"[_ ](?:steps|iters?|iterations)['\"]? ?[:=] *(?P<steps>\d{1,3}(?:,\d{3})+|\d+)\b"
)
"""Only the training's own total is a plan. `max_steps` may be a cap that epochs never reach, or a scheduler's."""
_BELOW = "_below "
"""Before the name of a column whose values belong to the step above them."""


def dialect(layout: StepLayout) -> Dialect:
    """The trainer that prints such lines. It has no name."""
    headings = () if layout.epoch else (LineFormat("poch", _heading),)
    below = (LineFormat(word_of(each), partial(_line_below, layout, each.key)) for each in layout.below)
    return Dialect(
        name=NAME,
        trainer="",
        origin=None,
        lines=(
            LineFormat(layout.needle, partial(_read, layout)),
            *headings,
            *below,
            *(LineFormat(needle, _bar) for needle in bars.NEEDLES),
            *(LineFormat(needle, _announcement) for needle in _TOTAL_NEEDLES),
            *common.CLOSING_WORDS,
        ),
        prepare=partial(_prepared, layout),
        derive=partial(_times, layout),
    )


def _read(layout: StepLayout, text: str) -> Iterator[Sample]:
    numbers = numbers_in(text)
    if not may_be_step(text) or not layout.is_step_line(numbers):
        return
    counter = numbers.pop(layout.counter)
    if not counter.value.is_integer():
        return
    sample = {"step": counter.value} | ({"total": counter.total} if counter.total else {})
    if is_early_draw(text, counter):
        lost = layout.loss in numbers and not isfinite(numbers[layout.loss].value)
        yield sample | {"_early": 1} | ({"loss": inf} if lost else {})
        return
    held_out = _held_out_loss(numbers)
    sample |= _marks(text, counter, held_out)
    for key, number in numbers.items():
        if key == layout.loss:
            # Beside a finite validation loss the weights are sound, and `nan` only fills a place.
            sample["loss"] = number.value if isfinite(number.value) else inf if held_out is None else nan
        elif key == layout.total:
            sample.setdefault("total", number.value)
        elif key == layout.epoch:
            sample |= {"_epoch": number.value} | ({"_epochs": number.total} if number.total else {})
        elif key in layout.times:
            sample[f"_{key}"] = number.value * times.in_unit(number.unit, layout.times[key])
        elif key and "#" not in key:
            sample[f"tag/{key.replace(' / ', '/').replace(' ', '_')}"] = number.value
    yield sample


def _marks(text: str, counter: NamedNumber, held_out: float | None) -> Sample:
    """What kind of step line this is."""
    marks: Sample = {}
    if "%|" in text:
        marks["_drawn"] = 1
    if counter.unit == THOUSANDS:
        marks["_rounded"] = 1
    if held_out is not None:
        marks[times.HELD_OUT_LOSS] = held_out
    if counter.value == counter.total:  # Keras may draw this line before it validates, and again after
        marks["_validated_epoch"] = held_out is not None
    return marks


def _held_out_loss(numbers: Numbers) -> float | None:
    """A line's validation loss, if that is finite."""
    values = (each.value for key, each in numbers.items() if words.is_held_out_loss(key))
    return next(filter(isfinite, values), None)


def _line_below(layout: StepLayout, key: str, text: str) -> Iterator[Sample]:
    numbers = numbers_in(text)
    if key not in numbers or is_held_out(numbers, key) or not may_be_step(text):
        return
    value = numbers[key].value
    if key in layout.times:
        yield {PART: 1, f"{_BELOW}_{key}": value * times.in_unit(numbers[key].unit, layout.times[key])}
    else:
        yield {PART: 1, f"{_BELOW}loss": value if isfinite(value) else inf}


def _heading(text: str) -> Iterator[Sample]:
    """Some loops name the epoch on a line of its own."""
    for key, number in numbers_in(text).items():
        if words.EPOCH.search(key) and not key.endswith("epochs") and number.value.is_integer():
            yield {PART: 1, "_epoch": number.value} | ({"_epochs": number.total} if number.total else {})
            return


def _announcement(text: str) -> Iterator[Sample]:
    if total := _TOTAL.search(text):
        yield {PART: 1, "_planned" if total["plan"] else "_limit": float(total["steps"].replace(",", ""))}


def _bar(text: str) -> Iterator[Sample]:
    if bar := IS_BAR.search(text):
        yield {PART: 1, "_bar_count": float(bar[1]), "_bar_total": float(bar[2])}


def _with_total_of_bar(rows: Rows) -> Rows:
    """A bar that keeps pace with the counter tells where that ends."""
    count, total = (carried_forward(column(rows, name)) for name in ("_bar_count", "_bar_total"))
    beside = np.abs(count - rows["step"]) <= 1
    if "total" in rows or beside.sum() < np.isfinite(rows["step"]).sum() / 2:
        return rows
    return rows | {"total": np.where(beside, total, np.nan)}


def _with_values_below(rows: Rows) -> Rows:
    """Each step takes the first of each value that follows it."""
    above = carried_forward(np.where(np.isfinite(rows["step"]), np.arange(len(rows["step"])), np.nan))
    found = {}
    for name in (name for name in rows if name.startswith(_BELOW)):
        below = np.flatnonzero(~np.isnan(rows[name]) & np.isfinite(above))
        steps, first = np.unique(above[below].astype(np.intp), return_index=True)
        values = found[name.removeprefix(_BELOW)] = np.full(len(above), np.nan)
        values[steps] = rows[name][below[first]]
    return rows | found


def _are_steps(rows: Rows) -> Mask:
    """Of early draws only the last counts, as how far the run got.

    An epoch of another length is an evaluation's, and so is a line with no loss that goes back behind one with a loss.
    """
    steps: Mask = np.isfinite(rows["step"])
    total = column(rows, "total")
    if np.isfinite((total * rows["_epoch"])[steps]).any():
        lengths, counts = np.unique(total[steps & np.isfinite(total)], return_counts=True)
        usual = lengths[np.argmax(lengths * counts)]
        steps &= ~(np.abs(total - usual) > _SAME_LENGTH * usual)
    trained = ~np.isnan(column(rows, "loss"))
    behind = rows["step"] < carried_forward(np.where(trained, rows["step"], np.nan))
    steps &= ~behind | (column(rows, "_early") == 1)
    steps[steps] = ~_is_redrawn(select(rows, steps))
    is_last = np.cumsum(steps) == steps.sum()
    steps &= (column(rows, "_early") != 1) | is_last
    return steps


def _is_redrawn(rows: Rows) -> Mask:
    """A bar draws a step several times, and only the last draw has that step's loss."""
    repeated: Mask = np.diff(rows["step"], append=np.nan) == 0
    return repeated & np.isfinite(column(rows, "_drawn"))


def _without_rounded_repeats(rows: Rows) -> Rows:
    """A count such as `48K` is read where it changes. The first two such lines follow an unknown number of steps."""
    rounded = column(rows, "_rounded") == 1
    if not rounded.any():
        return rows
    changes = ~rounded | (np.diff(rows["step"], prepend=-1) != 0)
    untimed = rounded & (np.cumsum(rounded & changes) <= 2)
    return select(rows | {times.UNTIMED: untimed.astype(float)}, changes)


def _prepared(layout: StepLayout, rows: Rows) -> Rows:
    """A log with epochs or time left is unfinished. If it has reached its total, that was only an epoch's."""
    stopped = _stops_after_validating(rows)
    rows = _with_announced_total(_numbered(layout, rows))
    step = rows["step"]
    if stopped and len(step) and step[-1] < rows["total"][-1]:
        rows[BELOW_LIMIT] = rows.pop("total")
        return rows
    if len(step) < 2 or not (
        rows["_epoch"][-1] + 1 < rows["_epochs"][-1] or times.has_time_left(rows, layout.times)
    ):
        return rows
    if column(rows, "total")[-1] <= 2 * step[-1] - step[-2]:
        del rows["total"]
    return rows | {UNFINISHED: np.where(np.arange(len(step)) == len(step) - 1, 1, np.nan)}


def _stops_after_validating(rows: Rows) -> bool:
    """Keras stops early without a word. Had it gone on, the next epoch's heading would have followed at once."""
    steps, headings = np.isfinite(rows["step"]), np.isfinite(column(rows, "_epoch"))
    if not steps.any() or not headings.any() or (steps & headings).any():
        return False
    last = np.flatnonzero(steps)[-1]
    whole = rows["step"][last] == column(rows, "total")[last]
    return bool(whole and np.isfinite(column(rows, times.HELD_OUT_LOSS)[last]) and not headings[last:].any())


def _with_announced_total(rows: Rows) -> Rows:
    """A header's total counts where the lines have none, unless the steps go past it."""
    step = rows["step"]
    if len(step) < 2 or np.isfinite(column(rows, "total")).any():
        return rows
    if (step <= rows["_planned"]).all():
        return rows | {"total": rows["_planned"]}
    next_line = 2 * step[-1] - step[-2]
    return rows | {BELOW_LIMIT: rows["_limit"]} if next_line < rows["_limit"][-1] else rows


def _numbered(layout: StepLayout, rows: Rows) -> Rows:
    """Steps are counted on from epoch to epoch, where the counter begins again in each."""
    rows = _with_values_below(_with_total_of_bar(rows))
    rows |= {
        name: carried_forward(column(rows, name)) for name in ("_epoch", "_epochs", "_planned", "_limit")
    }
    rows = _without_rounded_repeats(select(rows, _are_steps(rows)))
    count, total, epoch = rows["step"], column(rows, "total"), rows["_epoch"]
    if np.isnan(epoch).all():
        if len(count) < 2 or not (count == total).all():
            return rows
        epoch = np.arange(1.0, len(count) + 1)
    epoch = np.where(np.isnan(epoch), np.nanmin(epoch) - 1, np.floor(epoch))
    begins = np.diff(epoch, prepend=epoch[0]) > 0
    begins_again = (np.diff(count, prepend=0) <= 0)[begins]
    if begins_again.all() and np.isnan(rows["_epochs"]).all():
        rows[OPEN_ENDED] = np.ones(len(count))
    if not (begins_again.all() if begins.any() else layout.counter.endswith("#2")):
        return rows
    return _across_epochs(rows, epoch, rows["_epochs"], begins)


def _across_epochs(rows: Rows, epoch: Floats, epochs: Floats, begins: Mask) -> Rows:
    count, total = rows["step"], column(rows, "total")
    stated = bool(np.isfinite(total).any())
    length = np.nanmax(total) if stated else count.max() + (count.min() == 0)
    first = min(epoch.min(), 1)
    before = (epoch - first) * length
    # Where a log begins in a later epoch, nothing tells whether the epochs count from 0 or 1.
    whole = np.fmax(before + total, length * epochs if stated and epoch.min() <= 1 else np.nan)
    found = {"step": count + before, "total": whole, times.IN_EPOCH: count, times.LEFT: total - count}
    return rows | found | ({} if stated else {times.UNTIMED: begins.astype(float)})


def _times(layout: StepLayout, rows: Rows, facts: Facts) -> Rows:
    """A clock that runs through an evaluation times no step. Keras's own mean of an epoch stands, but is marked."""
    found = times.step_times(rows, layout.times, layout.metered)
    marked = {WITH_EVALUATION: np.ones(len(rows["step"]))}
    if times.evaluates_between_lines(rows) and (FROM_CLOCK in found or not found):
        return marked | {"seconds": np.full(len(rows["step"]), np.nan)}
    return found | marked if (column(rows, "_validated_epoch") == 1).mean() > 0.5 else found
