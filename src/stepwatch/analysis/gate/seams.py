"""Where a series goes on under another tool's rule or another metric, its earlier costs are moved to meet the new.

A rule only chooses and averages steps. So it accounts for no larger a rise than the steps beside the seam allow.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from stepwatch.analysis.gate.subjects import Archive
from stepwatch.analysis.verdicts.checks import Check
from stepwatch.model.history import History, measurers
from stepwatch.model.policy import SPEED
from stepwatch.model.steps import Floats, Ints

_SEAM_RUNS = 10
"""On either side of a seam, so many runs show its level."""


def seams_in(runs: History, choice: Ints) -> Ints:
    """The runs at which the rule changed, or the check that they go by."""
    rules = measurers(runs["rule"])
    return np.flatnonzero((rules[1:] != rules[:-1]) | (choice[1:] != choice[:-1])) + 1


def spliced(costs: Floats, runs: History, checks: Sequence[Check], choice: Ints, archive: Archive) -> Floats:
    """`choice` tells which of the checks each run's cost is of."""
    costs = costs.copy()
    ways = np.array(
        [f"{rule} {number}" for rule, number in zip(measurers(runs["rule"]), choice, strict=True)]
    )
    for newer, older in pairwise(dict.fromkeys(ways[::-1])):
        old, new = np.flatnonzero(ways == older)[-_SEAM_RUNS:], np.flatnonzero(ways == newer)[:_SEAM_RUNS]
        # Later runs sharpen the first ones' level only where they agree with it, so a regression stays one.
        spread = max(float(np.median(np.abs(np.diff(costs[old])))), 1e-3) if len(old) > 1 else np.inf
        new = new[np.abs(costs[new] - costs[new[:2]].min()) <= 3 * spread]
        rise = _real_rise(checks[choice[old[0]]], runs.take(old), runs.take(new), archive)
        costs[ways == older] += costs[new].mean() - np.median(costs[old]) - rise
    return costs


def _real_rise(check: Check, old: History, new: History, archive: Archive) -> float:
    """What no rule accounts for, by the old runs' own metric. Nothing where neither side has steps to show that."""
    if check.name != SPEED:
        return 0.0
    is_rate = check.metric.better == "higher"
    ratio = float(check.values(new).mean() / np.median(check.values(old)))
    rise = np.log(1 / ratio if is_rate else ratio)
    for run in archive.runs([new["id"][0], old["id"][-1]]):
        if run.summary.step_time and (run.steps.seconds > 0).any():
            figures = np.log(_averages(run.steps.seconds, is_rate) / run.summary.step_time.median)
            leeway = -figures.min() if run.id == new["id"][0] else figures.max()
            return float(np.fmax(rise - max(leeway, 0), 0))
    return 0.0


def _averages(seconds: Floats, of_rates: bool) -> Floats:
    """What a rule can make of some step times: a quartile, or the mean of the times or rates from any step on."""
    last_first = seconds[seconds > 0][::-1]
    counts = np.arange(1, len(last_first) + 1)
    means = [np.cumsum(last_first) / counts, *([counts / np.cumsum(1 / last_first)] if of_rates else [])]
    return np.concatenate([*means, np.quantile(last_first, [0.25, 0.75])])
