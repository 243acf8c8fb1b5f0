"""The steps of Trainer's dictionaries where there is no bar. They give the epoch, and a header gives its length."""

from math import ceil, isfinite, nan

import numpy as np

from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import COUNTED, UNFINISHED, Rows, carried_forward, column, select
from stepwatch.readers.logs.ranks import concatenate

_MOST_DECIMALS = 6
_ANNOUNCED = ("_announced", "_epochs", "_examples", "_batch", "_epoch_steps")


def steps_of_dictionaries(rows: Rows) -> Rows:
    """The dictionaries of each training, numbered by step where the log tells enough, and else counted."""
    # Those that state their step are ms-swift's, and have a dialect of their own.
    logged = (column(rows, "_logged") == 1) & (column(rows, "_numbered") != 1)
    if not logged.any():
        return select(rows, logged)
    headed = np.maximum.accumulate(
        np.where(np.isfinite(column(rows, "_announced")), np.arange(len(logged)), -1)
    )
    ended = np.cumsum(column(rows, "_ended") == 1)
    places = np.flatnonzero(logged)
    epoch_went_back = np.diff(column(rows, "_epoch")[places]) < -0.05
    another = (np.diff(headed[places]) > 0) | (np.diff(ended[places]) > 0) | epoch_went_back
    trainings = np.split(places, np.flatnonzero(another) + 1)
    following = [*(each[0] for each in trainings[1:]), len(logged)]
    header = {name: carried_forward(values) for name, values in rows.items() if name in _ANNOUNCED}
    return concatenate(
        [
            _numbered(
                select(rows, own),
                {name: float(values[own[0]]) for name, values in header.items()},
                select(rows, np.arange(own[-1], end)),
            )
            for own, end in zip(trainings, following, strict=True)
        ]
    )


def _numbered(rows: Rows, header: dict[str, float], after: Rows) -> Rows:
    rows = _without_copies(rows)
    count = len(rows["step"])
    summary = select(after, column(after, "_ended") == 1)
    epoch_steps, error = _epoch_length(header, summary)
    steps = _at_an_interval(column(rows, "_epoch"), epoch_steps, error)
    if not len(summary["step"]):
        rows[UNFINISHED] = np.ones(count)
    if steps is None:
        return rows | {"step": np.arange(1.0, count + 1), COUNTED: np.ones(count)}
    return rows | {"step": steps, "total": np.full(count, header.get("_announced", nan))}


def _without_copies(rows: Rows) -> Rows:
    """Each node prints the same dictionary. A loss that has collapsed repeats too, but is no copy."""
    loss, epoch = rows["loss"], np.nan_to_num(column(rows, "_epoch"))
    copied = (loss[1:] == loss[:-1]) & (epoch[1:] == epoch[:-1]) & np.isfinite(loss[1:]) & (loss[1:] != 0)
    # With one node, equal neighbours are chance.
    return select(rows, ~np.append(False, copied)) if copied.sum() >= len(loss) / 3 else rows


def _epoch_length(header: dict[str, float], summary: Rows) -> tuple[float, float]:
    """The steps of an epoch, and by how many that can be off. NaN if nothing tells."""
    if isfinite(stated := header.get("_epoch_steps", nan)):
        return stated, 0
    total, epochs = header.get("_announced", nan), header.get("_epochs", nan)
    batches = header.get("_examples", nan) / (header.get("_batch") or nan)
    if isfinite(batches):  # versions differ in what they do with the last, smaller batch
        whole = epochs > 0 and abs(total / epochs - batches) <= 1
        return (total / epochs, 1) if whole else (ceil(batches), 1)
    if epochs > 0 and isfinite(total):
        return total / epochs, 1
    if len(summary["step"]) and (last := column(summary, "_last_epoch")[0]) > 0:
        runtime, rate = column(summary, "_runtime")[0], column(summary, "_rate")[0]
        steps, error = (total, 0) if isfinite(total) else (runtime * rate, 0.0005 * runtime * (1 + 2 * rate))
        rounded = 0 if last.is_integer() else _half_digit(np.array([last])) / last
        return steps / last, (error + steps * rounded) / last + 1
    return nan, nan


def _half_digit(epochs: Floats) -> float:
    """Trainer rounds the epoch to two decimals, or prints four digits of it."""
    for decimals in range(2, _MOST_DECIMALS):
        if np.allclose(epochs, epochs.round(decimals), rtol=0, atol=1e-9):
            return 0.5 * 10.0**-decimals
    return 0.5 * 10.0**-_MOST_DECIMALS


def _at_an_interval(epochs: Floats, epoch_steps: float, error: float) -> Floats | None:
    """The multiples of the one logging interval that fits the epochs; or the epochs' own steps, if they are exact."""
    near = epochs * epoch_steps
    if not np.isfinite(near).all() or not 0 < near[-1] < 2**40:
        return None
    four_digits = 0.5 * 10 ** (np.floor(np.log10(np.maximum(epochs, 1e-9))) - 3)
    rounding = np.maximum(_half_digit(epochs), four_digits) * epoch_steps
    slack = rounding + error * epochs + 1e-6
    count, order = len(near), np.arange(len(near))
    fitting: dict[int, Floats] = {}
    # The first line is that of the first interval, of step 1, or in a resumed run of any later interval.
    for usual in (near[-1] / count, near[-1] / max(count - 1, 1), (near[-1] - near[0]) / max(count - 1, 1)):
        for interval in range(max(round(usual) - 1, 1), round(usual) + 2):
            first = round(float(np.mean(near / interval - order)))
            steps = np.maximum((first + order) * interval, 1.0)
            if first >= 0 and (np.diff(steps) > 0).all() and (np.abs(steps - near) <= slack).all():
                fitting[interval] = steps
    if len(fitting) == 1:
        return next(iter(fitting.values()))
    gaps = np.diff(near.round(), prepend=0)
    return near.round() if (gaps > 0).all() and (rounding <= np.maximum(0.5, 0.02 * gaps)).all() else None
