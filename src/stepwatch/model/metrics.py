"""The numbers of a run. Summaries, stored columns, limits, checks, bisection and charts all follow from `METRICS`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from stepwatch.model.ranks import DATA_WAIT

Better = Literal["lower", "higher"]
Statistic = Literal["mean", "median", "min", "max", "last", "rate"]
"""How a number of the step lines becomes one for the run. `rate` is its total over the total time."""


@dataclass(frozen=True)
class Watch:
    """How a metric is judged besides speed."""

    check: str
    """Its name among a verdict's `failed`."""
    min_change: float | None = None
    """The smallest change of interest. None leaves it to the policy."""
    noise: float | None = None
    """The run-to-run standard deviation that is assumed until runs show it. None leaves it to the policy."""
    over_median: bool = False
    """Whether it is divided by the median step time, which takes out the noise that the two share."""
    least_runs: int = 1
    """How many runs must show a rise."""
    least_rise: float = 0.0
    """In the metric's unit: a smaller rise is no finding, whatever its share."""


@dataclass(frozen=True)
class Metric:
    """A number of a run. stepwatch's own and a user's are the same kind of thing."""

    name: str
    title: str
    unit: str
    better: Better
    step_time_field: str | None = None
    """The field of `StepTime` that holds it. Any other metric is in `Summary.metrics`."""
    column: str | None = None
    """The number of the step lines that it summarises. None where `analysis.run` works it out from several."""
    statistic: Statistic = "mean"
    tells_speed: bool = False
    """Whether the `speed` check may go by it. Of those that the runs have, the first in the table is used."""
    watch: Watch | None = None
    basis: str | None = None
    """The fact that says how it was measured. Values with different bases do not compare."""
    of_all_devices: bool = False
    """Whether it is a rate that grows with the number of devices."""
    headline: str | None = None
    """Its short heading, where it is among the few figures that a summary gives."""

    @property
    def is_step_time(self) -> bool:
        """Whether it compares only between runs that do the same work in a step."""
        return self.step_time_field is not None or self.name == PRECISE_STEP_TIME


def _step_time(name: str, title: str, field: str, watch: Watch | None = None) -> Metric:
    return Metric(name, title, "s", "lower", step_time_field=field, watch=watch)


_BUILT_IN = (
    replace(_step_time("step_time", "median step time", "median"), tells_speed=True, headline="step time"),
    _step_time("mean_step_time", "mean step time", "mean", Watch("stalls", 0.02, 0.01, over_median=True)),
    _step_time("min_step_time", "shortest step time", "min"),
    _step_time("q25_step_time", "lower quartile of step time", "q25"),
    _step_time(
        "q75_step_time", "upper quartile of step time", "q75", Watch("stalls", 0.03, 0.01, over_median=True)
    ),
    _step_time(
        "max_step_time", "longest step time", "max", Watch("stalls", 1.0, 0.2, over_median=True, least_runs=2)
    ),
    Metric(
        "tokens_per_second_per_device",
        "tokens/s per device",
        "tokens/s",
        "higher",
        tells_speed=True,
        headline="tokens/s per device",
    ),
    Metric(
        "tokens_per_second",
        "tokens/s, all devices",
        "tokens/s",
        "higher",
        tells_speed=True,
        of_all_devices=True,
    ),
    Metric(
        "samples_per_second",
        "samples/s, all devices",
        "samples/s",
        "higher",
        column="samples",
        statistic="rate",
        tells_speed=True,
        of_all_devices=True,
        headline="samples/s",
    ),
    Metric("tflops_per_device", "TFLOP/s per device", "TFLOP/s", "higher", tells_speed=True),
    Metric("mfu", "model FLOPs utilisation", "fraction", "higher", tells_speed=True, headline="MFU"),
    Metric("final_loss", "final loss", "", "lower"),
    Metric(
        "peak_memory_bytes",
        "peak memory of a device",
        "bytes",
        "lower",
        watch=Watch("memory", 0.02, 0.005),
        basis="memory_basis",
    ),
    Metric(
        "time_to_first_step",
        "time to first step",
        "s",
        "lower",
        watch=Watch("compilation", 0.2, 0.1, least_rise=2.0),
    ),
    Metric(DATA_WAIT, "wait for input", "s", "lower", column=DATA_WAIT),
    Metric("goodput", "goodput", "fraction", "higher"),
    Metric("tokens_per_joule", "tokens per joule", "tokens/J", "higher"),
    Metric("precise_step_time", "median step time by the finest clock", "s", "lower"),
    Metric("device_hours", "device-hours", "device-hours", "lower"),
)

METRICS = {metric.name: metric for metric in _BUILT_IN}

STEP_TIME, PRECISE_STEP_TIME = "step_time", "precise_step_time"
DEVICE_HOURS = "device_hours"
RATE = "tokens_per_second_per_device"
"""What runs of different workloads or sizes can be compared by."""

_SPELLINGS = {
    "seconds_per_step": STEP_TIME,
    "tflops_per_gpu": "tflops_per_device",
    **dict.fromkeys(("tok_per_s_per_gpu", "tokens_per_second_per_gpu", "tokens_s_gpu"), RATE),
    **dict.fromkeys(("tokens_sec", "tokens_s", "tok_per_s", "tokens_per_sec"), "tokens_per_second"),
    **dict.fromkeys(("samples_sec", "samples_s", "samples_per_sec"), "samples_per_second"),
}
_A_RATE = re.compile(
    r"_per_s(ec|econd)?(_|$)|^(images?|imgs?|frames|steps|it|iter|seqs?|sequences)_s(ec)?$|throughput"
)


@dataclass(frozen=True)
class DeclaredMetric:
    """An entry of a suite's `metrics`."""

    name: str
    better: Better
    unit: str = ""
    min_change: float | None = None
    column: str | None = None
    """Its name in the trainer's output, where that is another."""
    statistic: Statistic = "mean"


def metrics_with(declared: Iterable[DeclaredMetric], stated: Iterable[str] = ()) -> dict[str, Metric]:
    """The built-in metrics, then a user's own, then those `stated` by a log or a table that are plainly rates.

    A built-in metric that is declared keeps its meaning, and is judged under its own name too. Only `data_wait`
    takes what is declared, since trainers log it in any unit and under any name.
    """
    table = dict(METRICS)
    for own in declared:
        new = Metric(
            own.name, own.name, own.unit, own.better, column=own.column or own.name, statistic=own.statistic
        )
        metric = replace(new, unit=own.unit or "s") if own.name == DATA_WAIT else METRICS.get(own.name, new)
        watch = Watch(own.name, own.min_change)
        table[own.name] = replace(metric, watch=watch, headline=metric.headline or metric.title)
    for name in sorted(set(stated) - table.keys()):
        if _A_RATE.search(name):
            table[name] = Metric(name, name, "", "higher", tells_speed=True, headline=name)
    return table


def summary_metrics(table: Mapping[str, Metric] = METRICS) -> list[Metric]:
    """Those that are kept in `Summary.metrics`."""
    return [metric for metric in table.values() if metric.step_time_field is None]


def metric_named(text: str) -> str:
    """The name of the metric that another tool spells so, as in `tok_per_s_per_gpu` or `images/sec`."""
    name = re.sub(r"[\W_]+", "_", text.lower()).strip("_")
    return _SPELLINGS.get(name, name)
