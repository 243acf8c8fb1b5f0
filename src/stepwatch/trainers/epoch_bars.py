"""Trainers that draw a progress bar an epoch: PyTorch Lightning, and loops that name the epoch in the bar's title."""

from collections.abc import Iterator
from math import inf, nan

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import (
    BELOW_LIMIT,
    FROM_CLOCK,
    OPEN_ENDED,
    PART,
    Dialect,
    LineFormat,
    Rows,
    Sample,
    clue,
    column,
    numbers,
    select,
)
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers import bars

_LIGHTNING_TITLE = lazy_pattern(r"Epoch \d+(?:/\d+)?$")
_IN_A_COLUMN = lazy_pattern(r" *(?P<epoch>\d+)/(?P<epochs>\d+) +[\d.]+G ")
"""Under a row of headings, before the memory in use, as the YOLO family has it."""
_GLOBAL_STEP = lazy_pattern(r"\bglobal_step=(\d[\d.e+]*)")
_RICH = lazy_pattern(
    r"Epoch (?P<_epoch>\d+)(?:/(?P<last>\d+)|/-\d)? +[━╸╺ -]*(?P<step>\d+)/(?P<total>\d+) +[\d:]+ • +[\d:-]+ +"
    r"(?P<_steps_rate>\d+\.\d+)it/s"
)


def across_epochs(rows: Rows, first_epoch: int) -> Rows:
    """Steps are counted on from epoch to epoch. Each may be drawn twice, first with the loss of the one before."""
    before = (rows["_epoch"] - first_epoch) * rows["total"]
    step = rows["step"] + before
    redrawn = np.append(step[1:] == step[:-1], False)
    if np.isnan(np.fmax(column(rows, "_epochs"), column(rows, "_last_epoch"))).all():
        rows = rows | {OPEN_ENDED: np.ones(len(step))}
    return rows | {
        "step": step,
        "total": np.fmax(rows["total"] + before, rows["total"] * column(rows, "_epochs")),
        "_count": rows["step"],
        "loss": np.where(redrawn, np.nan, column(rows, "loss")),
    }


def _bar(text: str) -> Iterator[Sample]:
    for bar in bars.bars(text):
        epoch = bars.EPOCH.search(bar.heading) or _IN_A_COLUMN.match(bar.heading)
        if epoch and not bars.NOT_TRAINING.search(bar.title + bar.heading[epoch.start() :]):
            values = bar.values | bar.loss | numbers({"_epoch": epoch["epoch"], "_epochs": epoch["epochs"]})
            values["_as_lightning"] = bool(_LIGHTNING_TITLE.search(bar.title))
            values["_lightning"] = "v_num=" in bar.postfix
            if updates := _GLOBAL_STEP.search(bar.postfix):
                values["_updates"] = inf if "e" in updates[1] else float(updates[1])  # 1e+3 is rounded
            yield values
        elif bar.title.startswith("Validati"):
            yield {PART: 1, "_validated": bar.values["step"]}


def _rich_bar(text: str) -> Iterator[Sample]:
    """Into a file, Rich draws only the last state of the last epoch. Its rate leaves out the first step."""
    if bar := _RICH.search(text):
        values = numbers({name: bar[name] for name in ("step", "total", "_epoch", "_steps_rate")})
        values |= {"_as_lightning": 1, "_lightning": 1, "_last_epoch": float(bar["last"] or nan)}
        if values["step"] > 1 and values["_steps_rate"] > 0:
            yield values | {"step": 1, "_steps_rate": nan}
            yield values


def _banner(text: str) -> Iterator[Sample]:
    yield {PART: 1, "_lightning": 1}


def _is_lightning(rows: Rows) -> bool:
    """Lightning counts epochs from 0. Without its banner, a log that begins with epoch 1 is another loop's."""
    drawn = np.isfinite(rows["step"])
    if not drawn.any() or not rows["_as_lightning"][drawn].any():
        return False
    first = rows["_epoch"][drawn].min()
    from_one = first == 1 or (first > 1 and "_epochs" in rows)
    return bool((rows["_lightning"] == 1).any() or not from_one)


def _lightning(rows: Rows) -> Rows:
    own = (column(rows, "_as_lightning") == 1) & _is_lightning(rows)
    if not own.any():
        return select(rows, own)
    drawn = across_epochs(
        {name: values for name, values in select(rows, own).items() if name != "_epochs"}, 0
    )
    if "_last_epoch" in drawn:
        whole = np.fmax(drawn["total"], rows["total"][own] * (drawn["_last_epoch"] + 1))
        if _stopped_itself(drawn) and whole[-1] > drawn["total"][-1]:
            drawn |= {BELOW_LIMIT: whole, OPEN_ENDED: np.ones(len(whole))}
        else:
            drawn["total"] = whole
    updates = column(drawn, "_updates")
    if (
        np.isfinite(updates[1:]).all()
        and (np.diff(updates[1:]) >= 0).all()
        and updates[-1] > updates[1:2].sum()
    ):
        return _numbered(drawn, np.nan_to_num(updates) + 1)
    return _numbered(drawn, drawn["step"] - _validation_batches(rows, own, drawn["step"]))


def _stopped_itself(rows: Rows) -> bool:
    """Into a file, Rich draws once, as `fit` returns or raises. Stopping early ends an epoch, and prints nothing."""
    return bool(np.isfinite(column(rows, "_steps_rate")).sum() == 1 and rows["step"][-1] == rows["total"][-1])


def _validation_batches(rows: Rows, own: Mask, count: Floats) -> Floats:
    """How many of the batches counted at each draw only validated. Before Lightning 2, the epoch's bar has them."""
    validated, lines = column(rows, "_validated"), np.flatnonzero(own)
    draws = np.flatnonzero(np.isfinite(validated))
    batches = np.zeros(len(count))
    for bar in np.split(draws, np.flatnonzero(np.diff(validated[draws]) < 0) + 1) if len(draws) else []:
        first, last = np.searchsorted(lines, bar[[0, -1]])
        inside = count[first:last]
        # Both bars move together. Several validations of a single batch look like one bar, around more steps.
        if (
            first
            and len(inside)
            and 0 < inside[-1] - count[first - 1] <= validated[bar[-1]] > validated[bar[0]]
        ):
            batches[first:] += (count[first:] - count[first - 1]).clip(0, validated[bar[-1]])
    return batches


def _numbered(rows: Rows, step: Floats) -> Rows:
    """The draws at which a step was done. The bar's total is in batches, of which only some are steps."""
    count = rows["step"]
    if np.array_equal(step, count):
        return rows
    left = (rows["total"][-1] - count[-1]) * step[-1] / count[-1]
    moved = np.diff(step, prepend=-1) != 0
    first_count = count[np.flatnonzero(moved)][np.cumsum(moved) - 1]
    return select(
        rows | {"step": step, "total": np.full(len(step), step[-1] + round(left))}, count == first_count
    )


def _lightning_times(rows: Rows, facts: Facts) -> Rows:
    if "_shown" in rows or "_steps_rate" not in rows:
        return bars.times(rows, facts)
    seconds = 1 / rows["_steps_rate"]
    return {"seconds": seconds, FROM_CLOCK: seconds}


def _other_loop(rows: Rows) -> Rows:
    own = np.isfinite(rows["step"]) & (not _is_lightning(rows))
    if not own.any():
        return select(rows, own)
    return across_epochs(select(rows, own), first_epoch=int(rows["_epoch"][own].min() > 0))


_LINES = (*(LineFormat(needle, _bar) for needle in bars.NEEDLES), LineFormat("TPU available: ", _banner))

LIGHTNING = Dialect(
    name="lightning",
    fallback=True,
    lines=(*_LINES, LineFormat(" • ", _rich_bar), clue("done", "`Trainer.fit` stopped")),
    tags={"loss": "train_loss"},
    prepare=_lightning,
    derive=_lightning_times,
)
OTHER_LOOP = Dialect(name="epoch-bars", fallback=True, lines=_LINES, prepare=_other_loop, derive=bars.times)
