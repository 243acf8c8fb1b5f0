"""What the runs of a series cost, and whether shorter ones would do."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

import numpy as np

from stepwatch.analysis.run.summary import settle
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.analysis.stats.scales import spread_of_moves
from stepwatch.analysis.views.levels import NIGHTS
from stepwatch.model.history import History
from stepwatch.model.metrics import DEVICE_HOURS
from stepwatch.model.run import Run
from stepwatch.model.steps import Floats

_LEAST_RUNS, _LEAST_SETTLED = 5, 10
_WELL_WITHIN = 0.5
"""Of the noise between runs: how far the figures of a shortened run may lie from those of the whole one."""
_LENGTHS = [first * 10**power for power in range(1, 7) for first in (2, 3, 5, 10)]
_WORTH_TELLING = 0.1
"""The least share of a run's time that is worth saving."""


@dataclass(frozen=True)
class Spending:
    """In device-hours."""

    device_hours: float
    start_up: float | None
    """Of good runs, up to the end of their first step. None unless they all tell when that was."""
    steps: float | None
    """Of good runs, from then on."""
    failed: float


@dataclass(frozen=True)
class Shortening:
    """A length at which a case's runs would have given the same figures."""

    steps: int
    of_steps: int
    saves: float
    """Device-hours a run."""


def spending_of(runs: History) -> Spending | None:
    """The mean of a series' newest nights. None where no run tells its wall time and devices."""
    runs = runs.take(np.isfinite(runs.values(DEVICE_HOURS)))
    if not len(runs):
        return None
    [nights] = nights_of([runs["time"]])
    recent = nights > nights[-1] - NIGHTS
    return spent_on(runs.take(recent), 1 / len(np.unique(nights[recent])))


def spent_on(runs: History, times: float = 1.0) -> Spending:
    """What some runs cost in all, so many times. One that does not tell counts for nothing."""
    hours, good = np.nan_to_num(runs.values(DEVICE_HOURS)), runs["outcome"] == "ok"
    waited = runs.values("time_to_first_step") * (runs.identity["devices"] or 0) / 3600
    start_up = np.where(hours > 0, np.minimum(waited, hours), 0)
    parts = (hours, start_up[good], (hours - start_up)[good], hours[~good])
    return _spending(*(float(part.sum()) * times for part in parts))


def total_of(spendings: Iterable[Spending | None]) -> Spending | None:
    known = [astuple(each) for each in spendings if each]
    return _spending(*np.array(known, float).sum(axis=0).tolist()) if known else None


def _spending(hours: float, start_up: float, steps: float, failed: float) -> Spending:
    if np.isnan(start_up):
        return Spending(hours, None, None, failed)
    return Spending(hours, start_up, steps, failed)


def shortening_of(runs: Sequence[Run]) -> Shortening | None:
    """From the newest good runs of a series, oldest first.

    The median and the mean must hold in every run, at that length and at each longer one. So a stall that comes late
    keeps a run as long as it is.
    """
    runs = [run for run in runs if run.summary.count and run.summary.last == runs[-1].summary.last]
    hours = runs[-1].all_metrics[DEVICE_HOURS] if runs else None
    if len(runs) < _LEAST_RUNS or not hours or any(run.steps.attempt[-1] for run in runs):
        return None
    length = int(runs[-1].steps.weight.sum())
    lengths = [each for each in _LENGTHS if each < length]
    figures = np.array([_figures(run, [*lengths, length]) for run in runs])
    with np.errstate(all="ignore"):
        logs = np.log(figures[:, :, :2])
    noise = spread_of_moves(logs[:, -1, 0])
    holds = np.abs(logs - logs[:, -1:]).max(axis=(0, 2)) <= _WELL_WITHIN * noise
    enough = int(max(np.flatnonzero(~holds), default=-1)) + 1
    if enough >= len(lengths):
        return None
    saved = float(figures[:, enough, 2].mean()) * runs[-1].facts.get("devices", 0) / 3600
    return Shortening(lengths[enough], length, saved) if saved >= _WORTH_TELLING * hours else None


def _figures(run: Run, lengths: Sequence[int]) -> Floats:
    """For each length: the median and the mean of the settled steps within it, and the seconds of those beyond."""
    settled = settle(run.steps)
    seconds, weights = settled.seconds, run.steps.weight[settled.rows]
    done = np.cumsum(run.steps.weight)[settled.rows]
    figures = np.full((len(lengths), 3), np.nan)
    for place, end in enumerate(np.searchsorted(done, lengths, "right")):
        if end >= _LEAST_SETTLED:
            mean = seconds[:end] @ weights[:end] / weights[:end].sum()
            figures[place] = np.median(seconds[:end]), mean, seconds[end:] @ weights[end:]
    return figures
