"""A check: a metric, a policy and an estimate give a finding.

History, repeats and pairs are three sources of the estimate. All commands take their checks from here.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.run.references import describe_share, reference_of, shares_of
from stepwatch.analysis.stats.estimates import Estimate
from stepwatch.analysis.stats.scales import Scale
from stepwatch.model.history import History
from stepwatch.model.metrics import PRECISE_STEP_TIME, STEP_TIME, Metric, Watch, metrics_with
from stepwatch.model.policy import SPEED, Limit, Policy
from stepwatch.model.run import Note, RunInfo
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Finding, Kind, Side

MEAN_STEP_TIME = "mean_step_time"
BY_TOTAL_TIME = Note(
    "total-time",
    "its step times are spread widely, so it is judged by their total time and not by their median",
)
_MODES_APART = 0.05
"""Quartiles so far apart, as a share of the median, may mean stages or modes, between which the median jumps."""
_SHAPE_RUNS = 7


@dataclass(frozen=True)
class Check:
    name: str
    metric: Metric
    min_change: float
    noise: float
    """The standard deviation between runs that is assumed until they show it."""
    watch: Watch

    @property
    def is_main(self) -> bool:
        """Speed and a user's own metrics always have a finding. The others have one only where they got worse."""
        return self.name == SPEED or self.is_own

    @property
    def is_own(self) -> bool:
        return self.name == self.metric.name

    @property
    def least_own_share(self) -> float:
        """How far a figure that is held against the median must rise itself."""
        return self.min_change / 2 if self.watch.over_median else 0.0

    @property
    def title(self) -> str:
        if self.name == SPEED and self.metric.step_time_field:
            return "step time"
        return (
            f"the {self.metric.title}, against the median," if self.watch.over_median else self.metric.title
        )

    def values(self, runs: History) -> Floats:
        """Each run's figure; NaN where it has none."""
        values = runs.values(self.metric.name)
        if self.metric.name == STEP_TIME:
            precise = runs.values(PRECISE_STEP_TIME)
            values = np.where(np.isnan(precise), values, precise)
        with np.errstate(all="ignore"):
            if self.watch.over_median:
                values = values / runs.values(STEP_TIME)
            return np.where(np.isfinite(values) & (self.is_own | (values > 0)), values, np.nan)

    def scale(self, values: Floats) -> Scale:
        return Scale.fitting(values, self.metric.better == "higher")

    def matters(self, before: float, after: float, runs: int) -> bool:
        """Whether a change between two figures, beyond the noise and seen in so many runs, can fail."""
        return runs >= self.watch.least_runs and abs(after - before) >= self.watch.least_rise

    def finding(self, kind: Kind, estimate: Estimate, scale: Scale, before: Side, after: Side) -> Finding:
        """What an estimate of the difference in cost comes to, in the metric's own terms."""
        start = float(scale.costs(before.value))
        low, change, high = (
            scale.change(start, estimate.difference + sign * estimate.radius) for sign in (-1, 0, 1)
        )
        return Finding(
            check=self.name,
            kind=kind,
            figure=self.metric.name,
            unit="× median" if self.watch.over_median else self.metric.unit,
            change=change,
            interval=None if low is None or high is None else (low, high),
            before=before,
            after=after,
        )

    def moved(self, before: float, after: float) -> str:
        """`step time is 5.2% higher`."""
        direction = "higher" if after > before else "lower"
        if before > 0 and after > 0:
            return f"{self.title} is {abs(after / before - 1):.1%} {direction}"
        return f"{self.title} is {f'{abs(after - before):.4g} {self.metric.unit}'.strip()} {direction}"


def speed_check(metric: Metric, policy: Policy) -> Check:
    return Check(SPEED, metric, policy.min_change, policy.noise, Watch(SPEED))


def speed_checks(metrics: Mapping[str, Metric], policy: Policy, runs: History) -> list[Check]:
    """Each way to tell the speed of some runs, best first."""
    names = [name for name, metric in metrics.items() if metric.tells_speed]
    if is_spread_widely(runs):
        names.insert(0, MEAN_STEP_TIME)
    return [speed_check(metrics[name], policy) for name in names]


def other_checks(metrics: Mapping[str, Metric], policy: Policy, speed: Check | None) -> Iterator[Check]:
    """Those of the watched metrics that the policy leaves in. A ratio to a median that jumps tells nothing."""
    by_median = speed is None or speed.metric.name != MEAN_STEP_TIME
    for metric in metrics.values():
        watch = metric.watch
        if watch and watch.check not in policy.ignore and (by_median or not watch.over_median):
            min_change = policy.min_change if watch.min_change is None else watch.min_change
            if watch.over_median:
                min_change = max(min_change, policy.min_change)
            yield Check(watch.check, metric, min_change, watch.noise or policy.noise, watch)


def is_spread_widely(runs: History) -> bool:
    """Whether the steps of most of the first runs are spread widely. A stall pulls the mean past the quartiles."""
    low, median, mean, high = (
        runs.values(name) for name in ("q25_step_time", STEP_TIME, MEAN_STEP_TIME, "q75_step_time")
    )
    rows = np.flatnonzero(np.isfinite(low + mean))[:_SHAPE_RUNS]
    spread = (high - low > np.maximum(_MODES_APART * median, 0.0015)) & (low <= mean) & (mean <= high)
    return bool(2 * spread[rows].sum() > len(rows))


def only_median_fell(check: Check, before: History, after: History) -> bool:
    """A ratio to the median also rises where the median got better and nothing got worse."""
    if not check.watch.over_median:
        return False
    was, now = (np.nanmedian(side.values(check.metric.name)) for side in (before, after))
    return bool(now < was * (1 + check.least_own_share))


def limits_for(run: RunInfo, policy: Policy) -> list[Limit]:
    """The policy's, and those that follow from the share of its reference that a run must reach."""
    limits = list(policy.limits)
    if policy.least_share and (reference := reference_of(run, policy.references)):
        metrics = metrics_with(policy.metrics)
        for name, figure in reference.figures.items():
            basis = f"{policy.least_share * 100:g}% of the reference"
            if metrics[name].better == "higher":
                limits.append(Limit(name, ">=", figure * policy.least_share, basis))
            else:
                limits.append(Limit(name, "<=", figure / policy.least_share, basis))
    return limits


def limit_findings(run: RunInfo, policy: Policy) -> Iterator[Finding]:
    """The limits that a good run breaks, or tells nothing about."""
    if policy.least_share and not reference_of(run, policy.references):
        message = (
            f"no reference matches its setup, so reference >= {policy.least_share * 100:g}% is unchecked"
        )
        yield Finding(check="limits", kind="inconclusive", reasons=(Note("no-reference", message),))
    for limit in limits_for(run, policy):
        value = run.summary.value_of(limit.metric)
        if value is None or math.isnan(value):
            note = Note("limit-unknown", f"the run tells no {limit.metric}, so {limit} is unchecked")
            yield Finding(check="limits", kind="inconclusive", figure=limit.metric, reasons=(note,))
        elif not limit.holds(value):
            side = "below" if value < limit.bound else "above"
            rounded = float(f"{value:.4g}")
            basis = f", which is {limit.basis}" if limit.basis else ""
            note = Note(
                "limits", f"{limit.metric} is {rounded:g}, {side} the limit of {limit.bound:g}{basis}"
            )
            yield Finding(check="limits", kind="regressed", figure=limit.metric, reasons=(note,))


def reference_notes(run: RunInfo, policy: Policy) -> list[Note]:
    shares = shares_of(run, policy.references, metrics_with(policy.metrics))
    return [Note("reference", f"the newest run reaches {describe_share(share)}") for share in shares]


def one_a_check(findings: Sequence[Finding]) -> list[Finding]:
    """The three figures for stalls tell one story, so the first of them is enough."""
    stalls = [finding for finding in findings if finding.check == "stalls"]
    return [finding for finding in findings if finding.check != "stalls" or finding is stalls[0]]
