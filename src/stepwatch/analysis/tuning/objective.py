"""The one figure of a run that a search goes by."""

import math
from dataclasses import dataclass

from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.verdicts.checks import Check, speed_checks
from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.history import History
from stepwatch.model.metrics import METRICS, STEP_TIME, Metric, Watch, metrics_with
from stepwatch.model.policy import Policy
from stepwatch.model.run import RunInfo
from stepwatch.model.steps import Floats

_SAMPLES = METRICS["samples_per_second"]


@dataclass(frozen=True)
class Objective:
    """It is fixed by the first good run, so that all later ones are measured alike."""

    check: Check
    from_batch_size: bool = False
    """Whether it is the batch size over the step time, for a trainer that tells no rate."""

    @classmethod
    def of(cls, metric: Metric, first: RunInfo, policy: Policy) -> "Objective":
        """`step_time` is timed as the speed check times it."""
        if metric.name == STEP_TIME:
            return cls(speed_checks(METRICS, policy, History.of([first]))[0])
        return cls(
            Check(metric.name, metric, min_change_of(metric, policy), policy.noise, Watch(metric.name))
        )

    @classmethod
    def throughput(cls, first: RunInfo, policy: Policy) -> "Objective | None":
        """The work done in a second, as far as the run tells it, and otherwise the time of a step."""
        metrics = metrics_with(policy.metrics, first.summary.metrics)
        checks = speed_checks(metrics, policy, History.of([first]))
        rates = [cls(check) for check in checks if check.metric.better == "higher"]
        choices = [*rates, cls(checks[0], from_batch_size=True), cls(checks[0])]
        return next((choice for choice in choices if choice.value(first) is not None), None)

    @property
    def metric(self) -> Metric:
        return _SAMPLES if self.from_batch_size else self.check.metric

    @property
    def is_speed(self) -> bool:
        """Whether it follows from the times of steps."""
        return self.metric.tells_speed or self.metric.step_time_field is not None

    def value(self, run: RunInfo) -> float | None:
        value = float(self.check.values(History.of([run]))[0])
        if self.from_batch_size:
            value = run.facts.get("global_batch_size", math.nan) / value
        return None if math.isnan(value) else value

    def scale(self, values: Floats) -> Scale:
        return Scale.fitting(values, self.metric.better == "higher")


def find_metric(name: str, policy: Policy, option: str) -> Metric:
    """A built-in metric, a declared one, or a rate that a log may state. `option` is what named it."""
    metrics = metrics_with(policy.metrics, [name])
    if name not in metrics:
        hint = did_you_mean(name, list(metrics)) or f" The metrics are {', '.join(metrics)}."
        raise UserError(f"{option} {name}: no such metric.{hint} Declare one of your own under `metrics`.")
    return metrics[name]


def min_change_of(metric: Metric, policy: Policy) -> float:
    """A declared metric may have its own."""
    own = metric.watch.min_change if metric.watch and metric.watch.check == metric.name else None
    return policy.min_change if own is None else own
