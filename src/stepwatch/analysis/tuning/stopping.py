"""How soon a trial may stop, going by a whole run of the suite as it is."""

import numpy as np

from stepwatch.analysis.run.summary import settle
from stepwatch.analysis.tuning.trials import MEMORY
from stepwatch.model.metrics import METRICS
from stepwatch.model.policy import Limit
from stepwatch.model.run import Run

_FEWEST_STEPS = 20
_CLOSE_ENOUGH = 0.005
_WORTH_SAVING = 5.0
"""Seconds. To end a job takes a few, too."""


def is_told_early(limit: Limit) -> bool:
    """Whether the first steps of a run show if it keeps a limit."""
    metric = METRICS.get(limit.metric)
    return metric is not None and (metric.tells_speed or metric.name in (MEMORY, "time_to_first_step"))


def settled_step(run: Run) -> int | None:
    """The step from which the run's mean step time stayed near its last value, doubled to be safe.

    None where stopping there would save little.
    """
    settled = settle(run.steps)
    seconds, weights = settled.seconds, run.steps.weight[settled.rows]
    if len(seconds) < 2 * _FEWEST_STEPS:
        return None
    means = np.cumsum(seconds * weights) / np.cumsum(weights)
    astray = np.flatnonzero(np.abs(means - means[-1]) > _CLOSE_ENOUGH * means[-1])
    enough = max(2 * int(astray.max(initial=0)), _FEWEST_STEPS)
    saved = min(float(seconds[enough:] @ weights[enough:]), run.facts.get("wall_seconds", 0))
    if 2 * enough > len(seconds) or saved < _WORTH_SAVING:
        return None
    return int(run.steps.number[settled.rows[enough]])
