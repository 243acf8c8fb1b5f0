"""Trainers that draw a progress bar an epoch: PyTorch Lightning, and loops that name the epoch in the bar's title."""

from collections.abc import Iterator

import numpy as np

from stepwatch.readers.dialect import PART, Dialect, LineFormat, Rows, Sample, clue, column, numbers, select
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers import bars

_LIGHTNING_TITLE = lazy_pattern(r"Epoch \d+(?:/\d+)?$")


def across_epochs(rows: Rows, first_epoch: int) -> Rows:
    """Steps are counted on from epoch to epoch. Each may be drawn twice, first with the loss of the one before."""
    before = (rows["_epoch"] - first_epoch) * rows["total"]
    step = rows["step"] + before
    redrawn = np.append(step[1:] == step[:-1], False)
    return rows | {
        "step": step,
        "total": np.fmax(rows["total"] + before, rows["total"] * column(rows, "_epochs")),
        "_count": rows["step"],
        "loss": np.where(redrawn, np.nan, column(rows, "loss")),
    }


def _bar(text: str) -> Iterator[Sample]:
    for bar in bars.bars(text):
        epoch = bars.EPOCH.search(bar.heading)
        if epoch and not bars.NOT_TRAINING.search(bar.title + bar.heading[epoch.start() :]):
            values = bar.values | bar.loss | numbers({"_epoch": epoch["epoch"], "_epochs": epoch["epochs"]})
            values["_as_lightning"] = bool(_LIGHTNING_TITLE.search(bar.title))
            values["_lightning"] = "v_num=" in bar.postfix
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
    return bool(rows["_lightning"].any() or not from_one)


def _lightning(rows: Rows) -> Rows:
    own = (column(rows, "_as_lightning") == 1) & _is_lightning(rows)
    if not own.any():
        return select(rows, own)
    return across_epochs({name: values for name, values in select(rows, own).items() if name != "_epochs"}, 0)


def _other_loop(rows: Rows) -> Rows:
    own = np.isfinite(rows["step"]) & (not _is_lightning(rows))
    if not own.any():
        return select(rows, own)
    return across_epochs(select(rows, own), first_epoch=int(rows["_epoch"][own].min() > 0))


_LINES = (*(LineFormat(needle, _bar) for needle in bars.NEEDLES), LineFormat("TPU available: ", _banner))

LIGHTNING = Dialect(
    name="lightning",
    fallback=True,
    lines=(*_LINES, clue("done", "`Trainer.fit` stopped")),
    tags={"loss": "train_loss"},
    prepare=_lightning,
    derive=bars.times,
)
OTHER_LOOP = Dialect(name="epoch-bars", fallback=True, lines=_LINES, prepare=_other_loop, derive=bars.times)
