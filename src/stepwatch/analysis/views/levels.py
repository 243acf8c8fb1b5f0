"""The figure that a table gives for some runs of a series: their newest level, with its interval."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.standing import noise_of
from stepwatch.analysis.stats.estimates import LEVEL, Noise
from stepwatch.analysis.stats.levels import CLIP, level_of
from stepwatch.analysis.stats.nights import nights_of
from stepwatch.analysis.stats.student import critical
from stepwatch.model.history import History
from stepwatch.model.metrics import METRICS, STEP_TIME, Metric
from stepwatch.model.policy import LEARNING, SPEED
from stepwatch.model.steps import Ints, Mask

NIGHTS = 7
"""A level is taken over so many of its newest nights."""
_OWN_NOISE_FROM = 3
_ALMOST_ALL_DOF = 100


@dataclass(frozen=True)
class Figure:
    value: float
    radius: float | None
    """Half the width of its 95% interval, in its own unit. None where nothing tells the noise."""
    apart: float | None = None
    """The newest night's value, where that was an outlier and was left out."""

    @property
    def interval(self) -> tuple[float, float] | None:
        return None if self.radius is None else (self.value - self.radius, self.value + self.radius)

    def over(self, other: "Figure") -> "Figure | None":
        """The ratio to another, whose error is independent. Only figures above zero have one."""
        if self.value <= 0 or other.value <= 0:
            return None
        ratio = self.value / other.value
        if self.radius is None or other.radius is None:
            return Figure(ratio, None)
        return Figure(ratio, ratio * math.hypot(self.radius / self.value, other.radius / other.value))


@dataclass(frozen=True)
class _Scatter:
    """How the nights of a series vary, by the gate."""

    noise: Noise
    unit: float | None
    """Of the noise. None makes it a share of the value."""
    correlation: float


class JointLevels:
    """The levels of one series, which change where the gate saw any of its figures change."""

    def __init__(self, runs: History, curves: Sequence[Curve], metrics: Mapping[str, Metric]) -> None:
        self._runs, self._changes = runs, list(_changes(curves))
        self._metrics = [metric for metric in metrics.values() if metric.name in runs.metrics]
        scatters = {curve.check.name: _scatter(curve) for curve in curves if curve.check.is_main}
        self._scatters = {
            metric.name: scatters.get(SPEED if metric.tells_speed or metric.is_step_time else metric.name)
            for metric in self._metrics
        }

    def newest_level(self, good: Mask, until: float) -> Mask:
        """Those of some good runs that came since the last change before their newest, as known at some time."""
        times = self._runs["time"]
        newest = times[good][-1]
        begins = (begin for begin, noticed in self._changes if begin <= newest and noticed <= until)
        return good & (times >= max(begins, default=-np.inf))

    @cached_property
    def _nights(self) -> Ints:
        return nights_of([self._runs["time"]])[0]

    def nights(self, runs: Mask) -> list[Ints]:
        """The rows of each of the newest nights of some runs."""
        rows = np.flatnonzero(runs)
        nights = self._nights[rows]
        return [rows[nights == night] for night in np.unique(nights)[-NIGHTS:]]

    def without_stray(self, nights: Sequence[Ints]) -> list[Ints]:
        """Those of some nights that the figure for step time rests on."""
        nightly = [float(self._runs.values(STEP_TIME)[rows].mean()) for rows in nights]
        if not all(map(math.isfinite, nightly)):
            return list(nights)
        kept = _kept(nightly, METRICS[STEP_TIME], self._scatters[STEP_TIME])
        return [rows for rows, value in zip(nights, nightly, strict=True) if value in kept]

    def figures(self, nights: Sequence[Ints]) -> dict[str, Figure]:
        """By metric. The repeats of a night count as one trial, since they share a host and an hour."""
        rows = np.concatenate(nights)
        starts = np.cumsum([0, *map(len, nights[:-1])])
        values = np.array([self._runs.values(metric.name)[rows] for metric in self._metrics]).reshape(
            -1, len(rows)
        )
        known = np.isfinite(values)
        with np.errstate(all="ignore"):
            means = np.add.reduceat(np.where(known, values, 0), starts, 1) / np.add.reduceat(
                known, starts, 1, int
            )
        figures = {}
        for metric, nightly in zip(self._metrics, means.tolist(), strict=True):
            if told := list(filter(math.isfinite, nightly)):
                figures[metric.name] = _figure(told, metric, self._scatters[metric.name])
        return figures


def _changes(curves: Sequence[Curve]) -> Iterator[tuple[float, float]]:
    """When each began, and when it was noticed."""
    for curve in curves:
        times = curve.runs["time"]
        yield from ((times[seam], times[seam]) for seam in curve.seams)
        for shift in curve.levels.shifts:
            yield times[shift.begin], times[shift.noticed]


def _scatter(curve: Curve) -> _Scatter:
    """One night of repeats does not show how nights differ, and a few runs cannot tell their noise from a change."""
    nights = curve.levels.nights
    is_shown = nights[-1] > nights[0] and len(curve.runs) >= LEARNING
    noise = noise_of(curve) if is_shown else Noise(curve.check.noise, math.inf, "assumed")
    return _Scatter(noise, curve.scale.unit, curve.levels.correlation)


def _kept(nightly: Sequence[float], metric: Metric, scatter: _Scatter | None) -> Sequence[float]:
    """All nights but one that strays from their level. Several are how the series varies, as from host to host."""
    if scatter is None:
        return nightly
    sd = scatter.noise.sd * (scatter.unit or min(map(abs, nightly)))
    if max(nightly) - min(nightly) <= CLIP * sd:
        return nightly
    sign = 1 if metric.better == "lower" else -1
    level = sign * level_of(sign * np.array(nightly), sd)
    near = [value for value in nightly if abs(value - level) <= CLIP * sd]
    return near if near and len(near) >= len(nightly) - 1 else nightly


def _figure(nightly: Sequence[float], metric: Metric, scatter: _Scatter | None) -> Figure:
    """The mean of the nights that are kept. Their own spread counts where it is above the series' usual one."""
    kept = _kept(nightly, metric, scatter)
    mean, n = kept[0] + math.fsum(value / len(kept) - kept[0] / len(kept) for value in kept), len(kept)
    unit = (scatter and scatter.unit) or abs(mean)
    own_sd = math.hypot(*(value - mean for value in kept)) / math.sqrt(max(n - 1, 1))
    if scatter:
        lingering = (1 + scatter.correlation) / (1 - scatter.correlation)
        error = max(scatter.noise.sd * unit, own_sd) * math.sqrt(min(lingering / n, 1))
        radius = critical(LEVEL, max(round(min(scatter.noise.dof, _ALMOST_ALL_DOF)), 2)) * error
    else:
        radius = math.inf if n < _OWN_NOISE_FROM else critical(LEVEL, n - 1) * own_sd / math.sqrt(n)
    return Figure(
        mean, radius if math.isfinite(radius) else None, None if nightly[-1] in kept else nightly[-1]
    )
