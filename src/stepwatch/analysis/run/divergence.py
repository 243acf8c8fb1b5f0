"""Whether a run diverged, and at which step that first shows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stepwatch.analysis.run.summary import last_attempts
from stepwatch.model.run import Diagnosis
from stepwatch.model.steps import Floats, Ints, Steps
from stepwatch.model.symptom import Quote

_ADVICE = "Lower the learning rate, and suspect any change of precision, attention kernel or XLA flags."
_FINDING_THE_SCALE = 20
"""fp16 training may overflow on so many first steps, while its loss scale comes down."""
_FAR_FROM_ZERO, _USUALLY = 0.02, 0.1
"""A loss that is learnt away passes below the first on its way to 0, and has been below the second for a while."""


def divergence(steps: Steps, quotes: Mapping[int, Quote], explained: bool) -> Diagnosis | None:
    """A loss that is not finite or has collapsed to 0, or a gradient norm that is not finite and stays so.

    `explained` says that the run finished, or that something else is known to have ended it.
    """
    current = last_attempts(steps)
    number, loss, norm = (
        steps.number[current],
        steps.column("loss")[current],
        steps.column("grad_norm")[current],
    )
    if np.isinf(loss).any():
        row = int(np.argmax(np.isinf(loss)))
        cause, message = "nan-loss", "The loss is not finite at step {}."
    elif (collapse := _collapse(loss)) is not None:
        row = collapse
        cause, message = (
            "zero-loss",
            "The loss drops to exactly 0 at step {} and stays there, as it does to hide a NaN.",
        )
    elif _norm_is_lost(number, norm, explained):
        row, cause, message = len(norm) - 1, "nan-gradient", ""
    else:
        return None
    step = int(number[row])
    first = _last_streak(norm[: row + 1], np.inf)
    if first is not None and (first < row or not message):
        later = f" {message.format(step)}" if message else ""
        step = int(number[first])
        message = f"The gradient norm is not finite from step {step}.{later}"
    quote = quotes.get(step) or quotes.get(max((each for each in quotes if each < step), default=-1))
    found = Diagnosis("diverged", cause, message.format(step), _ADVICE, step=step)
    if quote is None:
        return found
    return replace(found, line=quote.text, file=quote.file, line_number=quote.line, rank=quote.rank)


def _last_streak(values: Floats, value: float) -> int | None:
    """The row from which all that was logged is this value; None if the last is another."""
    logged = np.flatnonzero(~np.isnan(values))
    others = logged[values[logged] != value]
    streak = logged[logged > others[-1]] if len(others) else logged
    return int(streak[0]) if len(streak) else None


def _collapse(loss: Floats) -> int | None:
    """The loss of reinforcement learning may well be 0, but it also begins there or goes below."""
    first = _last_streak(loss, 0)
    if first is None or np.count_nonzero(loss[first:] == 0) < 2:
        return None
    before = loss[:first][~np.isnan(loss[:first])]
    if not len(before) or before[0] <= 0 or before.min() < 0:
        return None
    return first if before[-1] >= _FAR_FROM_ZERO and np.median(before[-3:]) >= _USUALLY else None


def _norm_is_lost(number: Ints, norm: Floats, explained: bool) -> bool:
    """fp16 training skips a step now and then, and recovers. So one such step ends only a run that stopped there."""
    first = _last_streak(norm, np.inf)
    if first is None:
        return False
    if np.isnan(norm[:first]).all():
        return bool(number[-1] - number[first] >= _FINDING_THE_SCALE)
    return not explained or int(np.isinf(norm[first:]).sum()) > 1
