"""Whether a run still learns what the runs before it learned."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial, reduce

import numpy as np

from stepwatch.analysis.stats.loss_gaps import (
    LossGap,
    gap_between,
    shares,
    stretch_means,
    stretch_starts,
    tolerance,
)
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.steps import Floats, Ints
from stepwatch.text import told_apart

_SEED_OR_DATA = re.compile(r"seed|dataset|data_?path|train_(files|split|data)|tokenizer", re.IGNORECASE)
_is_seed_or_data = lru_cache(maxsize=8192)(_SEED_OR_DATA.search)


def seed_and_data(run: RunInfo) -> dict[str, str]:
    """The settings that decide which numbers a run trains on, as far as it tells."""
    return {key: value for key, value in run.suspects.items() if _is_seed_or_data(key)}


def same_seed_and_data(a: RunInfo, b: RunInfo) -> bool:
    """False only where they are known to differ. Unrecorded seeds that vary show up as spread."""
    differing = (key for key, value in a.suspects.items() if b.suspects.get(key, value) != value)
    return not any(map(_is_seed_or_data, differing))


def departure(
    baseline: Sequence[Run], run: Run, fixed: float | None = None, *, any_length: bool = False
) -> Note | None:
    """Where a run's loss curve leaves those of a baseline, in either direction: a leak lowers the loss.

    The tolerance follows from the baseline's spread, unless one is `fixed`.
    """
    alike = [other for other in baseline if any_length or other.summary.last == run.summary.last]
    curves = [_curve(other) for other in alike if same_seed_and_data(other, run)]
    curves = [_curve(run), *(curve for curve in curves if len(curve[0]))]
    steps = reduce(partial(np.intersect1d, assume_unique=True), (numbers for numbers, _ in curves))
    if len(curves) < 2 or not len(steps):
        return None
    own, *others = (stretch_means(values[np.searchsorted(numbers, steps)]) for numbers, values in curves)
    usual = np.median(others, axis=0)
    tolerated = LossGap(fixed, fixed) if fixed else tolerance([gap_between(each, usual) for each in others])
    gap = gap_between(own, usual)
    if not (excess := gap.beyond(tolerated)):
        return None
    size, limit = told_apart(*excess)
    if excess[0] == gap.widest:
        at = int(np.abs(shares(own, usual)).argmax())
        stretches = slice(at, at + 1)
    else:
        stretches = slice(len(own) // 2, None)
    first_step = steps[stretch_starts(len(steps))[stretches][0]]
    message = (
        f"the loss curve left its baseline: {own[stretches].mean():.4g} against {usual[stretches].mean():.4g} "
        f"from step {first_step} ({size}, where {limit} is tolerated)"
    )
    return Note("loss", message)


def why_unlike(baseline: Sequence[Run], run: Run) -> str | None:
    """Why a run's loss cannot be held against a baseline that has one."""
    with_loss = [other for other in baseline if len(_curve(other)[0])]
    if not with_loss or not len(run.steps):
        return None
    if not len(_curve(run)[0]):
        return "B logs no loss"
    if all(other.summary.last != run.summary.last for other in with_loss):
        return f"A ends at step {with_loss[-1].summary.last} and B at step {run.summary.last}"
    return None


def _curve(run: Run) -> tuple[Ints, Floats]:
    """Each step's last finite loss, in the order of the steps."""
    loss = run.steps.column("loss")[::-1]
    logged = np.isfinite(loss)
    numbers, rows = np.unique(run.steps.number[::-1][logged], return_index=True)
    return numbers, loss[logged][rows]
