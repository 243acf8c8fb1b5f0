"""Whether a run still learns what the runs before it learned."""

import re
from collections.abc import Sequence
from functools import lru_cache, partial, reduce

import numpy as np

from stepwatch.analysis.stats.student import critical
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.steps import Floats, Ints
from stepwatch.text import told_apart

CURVES_FOR_SPREAD = 3
"""How many baseline curves it takes to learn their spread."""
LEAST_GAP = 0.005
"""Kernels that add in another order move a loss by less than this share."""
_ASSUMED_GAP = 0.05
"""What is tolerated until the spread is known."""
_LEVEL = 1e-4
_STRETCHES = 10
"""A curve is compared as the means of so many stretches, so that one noisy step decides nothing."""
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
    baseline: Sequence[Run], run: Run, tolerance: float | None = None, *, any_length: bool = False
) -> Note | None:
    """Where a run's loss curve leaves those of a baseline, in either direction: a leak lowers the loss."""
    alike = [other for other in baseline if any_length or other.summary.last == run.summary.last]
    curves = [_curve(other) for other in alike if same_seed_and_data(other, run)]
    curves = [_curve(run), *(curve for curve in curves if len(curve[0]))]
    steps = reduce(partial(np.intersect1d, assume_unique=True), (numbers for numbers, _ in curves))
    if len(curves) < 2 or not len(steps):
        return None
    starts = np.unique(np.linspace(0, len(steps), _STRETCHES, endpoint=False).astype(int))
    losses = np.array([values[np.searchsorted(numbers, steps)] for numbers, values in curves])
    means = np.add.reduceat(losses, starts, axis=1) / np.diff(starts, append=len(steps))
    usual = np.median(means[1:], axis=0)
    # A loss that nears zero is measured against a tenth of its highest value, not against itself.
    gaps = (means - usual) / np.maximum(np.abs(usual), 0.1 * np.abs(usual).max() + 1e-12)
    tolerance = tolerance or _tolerance(np.abs(gaps[1:]).max(axis=1))
    at = int(np.abs(gaps[0]).argmax())
    if abs(gaps[0, at]) <= tolerance:
        return None
    size, limit = told_apart(float(gaps[0, at]), tolerance)
    message = (
        f"the loss curve left its baseline: {means[0, at]:.4g} against {usual[at]:.4g} from step "
        f"{steps[starts[at]]} ({size}, where {limit} is tolerated)"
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


def _tolerance(widest_gaps: Floats) -> float:
    if len(widest_gaps) < CURVES_FOR_SPREAD:
        return _ASSUMED_GAP
    sd = 1.48 * float(np.median(widest_gaps))
    return max(LEAST_GAP, critical(_LEVEL, len(widest_gaps) + 1) * sd)


def _curve(run: Run) -> tuple[Ints, Floats]:
    """Each step's last finite loss, in the order of the steps."""
    loss = run.steps.column("loss")[::-1]
    logged = np.isfinite(loss)
    numbers, rows = np.unique(run.steps.number[::-1][logged], return_index=True)
    return numbers, loss[logged][rows]
