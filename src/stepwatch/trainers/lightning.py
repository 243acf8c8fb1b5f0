"""PyTorch Lightning: a progress bar an epoch."""

import re
from collections.abc import Iterator

import numpy as np

from stepwatch.readers.dialect import NUMBER, Dialect, LineFormat, Rows, Sample, clue, column, numbers
from stepwatch.trainers import bars


def _bar(text: str) -> Iterator[Sample]:
    for title, values, postfix in bars.bars(text):
        if epoch := re.search(r"Epoch (\d+)(?:/\d+)?$", title):
            loss = re.search(rf"(?<!val_)loss(?:_step)?=({NUMBER})", postfix)
            yield values | numbers({"_epoch": epoch[1], "loss": loss and loss[1]})


def _across_epochs(rows: Rows) -> Rows:
    """Steps are counted on from epoch to epoch. Each is drawn twice, first with the loss of the one before."""
    before = rows["_epoch"] * rows["total"]
    step = rows["step"] + before
    redrawn = np.append(step[1:] == step[:-1], False)
    loss = np.where(redrawn, np.nan, column(rows, "loss"))
    return rows | {"step": step, "total": rows["total"] + before, "_count": rows["step"], "loss": loss}


DIALECT = Dialect(
    name="lightning",
    fallback=True,
    lines=(*(LineFormat(needle, _bar) for needle in bars.NEEDLES), clue("done", "`Trainer.fit` stopped")),
    tags={"loss": "train_loss"},
    prepare=_across_epochs,
    derive=bars.times,
)
