"""The figures that the gate watches, as costs that can be followed across a change of measuring rule."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from stepwatch.analysis.stats.detection import Detection, Level, detect
from stepwatch.analysis.stats.tracking import HOLD
from stepwatch.model.history import History
from stepwatch.model.steps import Floats

_SPEEDS = ("step_time", "tokens_per_second_per_device", "tflops_per_device")
"""What speed is read from, best first. Some old results have only a rate."""
_SEAM_RUNS = 10


@dataclass(frozen=True)
class Figure:
    check: str
    title: str
    column: str
    min_change: float
    over_median: bool = False
    """Whether it is taken relative to the median step time, which takes out the noise that the two share."""
    least_runs: int = 1
    """How many runs must show a rise for it to fail the gate."""
    least_rise: float = 0.0
    """In its own unit: a smaller rise is no finding, whatever its share."""


SIDE_FIGURES = (
    Figure("stalls", "the mean step time, against the median,", "mean_step_time", 0.02, over_median=True),
    Figure(
        "stalls",
        "the slowest quarter of the steps, against the median,",
        "q75_step_time",
        0.03,
        over_median=True,
    ),
    Figure(
        "stalls",
        "the slowest step, against the median,",
        "max_step_time",
        1.0,
        over_median=True,
        least_runs=2,
    ),
    Figure("compilation", "the time to the first step", "time_to_first_step", 0.2, least_rise=2.0),
    Figure("memory", "peak memory", "peak_memory_bytes", 0.02),
)


def speed_figure(min_change: float) -> Figure:
    return Figure("speed", "step time", "step_time", min_change)


@dataclass(frozen=True, eq=False)
class Curve:
    """One figure along the good runs of a series that have it."""

    figure: Figure
    runs: History
    values: Floats
    """Costs: lower is better. Those measured by an earlier rule are scaled to meet the newest."""
    seams: tuple[int, ...] = ()
    """The rows at which the measuring rule changed."""
    source: str = "step_time"
    """The column of the newest value. For a rate, the values are its reciprocals."""
    detection: Detection = field(default_factory=Detection)
    """Its rows are those of `values`. The noise band is each level's value, give or take `noise`."""


def curve_of(figure: Figure, good: History) -> Curve:
    """A figure of some good runs, not yet judged."""
    sources = _SPEEDS if figure.check == "speed" else (figure.column,)
    with np.errstate(all="ignore"):
        costs = np.array(
            [1 / good.values(name) if i else good.values(name) for i, name in enumerate(sources)]
        )
        costs = costs / good.values("step_time") if figure.over_median else costs
    known = (costs > 0) & (costs < np.inf)
    rows = np.flatnonzero(known.any(axis=0))
    if not len(rows):
        return Curve(figure, good.take(rows), np.empty(0))
    source = known.argmax(axis=0)[rows]
    runs = good if len(rows) == len(good) else good.take(rows)
    values, rules = costs[source, rows], runs["rule"]
    seams = np.flatnonzero((rules[1:] != rules[:-1]) | (source[1:] != source[:-1])) + 1
    if len(seams):
        values = _splice(values, [f"{rule} {i}" for rule, i in zip(rules, source, strict=True)])
    return Curve(figure, runs, values, tuple(seams.tolist()), sources[source[-1]])


def judged(curves: Sequence[Curve]) -> list[Curve]:
    """The curves with their detections."""
    found = detect([curve.values for curve in curves], [curve.figure.min_change for curve in curves])
    return [replace(curve, detection=each) for curve, each in zip(curves, found, strict=True)]


def as_one_level(curve: Curve) -> Curve | None:
    """A curve with its one level, where it is so flat that the detector need not be asked."""
    if len(curve.values) < HOLD:
        return None
    weekly = held_levels(curve)
    if weekly.max() > weekly.min() * (1 + curve.figure.min_change):
        return None
    level = Level(0, len(curve.values), float(weekly.mean()))
    noise = rough_noise(np.log(curve.values))
    return replace(curve, detection=Detection((level,), noise=noise))


def held_levels(curve: Curve) -> Floats:
    """The mean of each stretch of rows that is long enough to count as held, or of all where none is."""
    rows = min(HOLD, len(curve.values))
    return np.convolve(curve.values, np.full(rows, 1 / rows), "valid")


def rough_noise(logs: Floats) -> float:
    """A standard deviation, roughly, from the moves between rows."""
    return 1.05 * float(np.median(np.abs(np.diff(logs)))) if len(logs) > 1 else math.inf


def _splice(values: Floats, rules: list[str]) -> Floats:
    """Scale the values of each rule so that its last ones meet the first ones of the next."""
    logs, names = np.log(values), np.array(rules)
    newest_first = dict.fromkeys(reversed(rules))
    for newer, older in pairwise(newest_first):
        old, new = logs[names == older][-_SEAM_RUNS:], logs[names == newer][:_SEAM_RUNS]
        # Later runs sharpen the first ones' level only where they agree with it, so a regression stays one.
        spread = max(rough_noise(old), 1e-3)
        logs[names == older] += new[np.abs(new - new[:2].min()) <= 3 * spread].mean() - np.median(old)
    return np.exp(logs)
