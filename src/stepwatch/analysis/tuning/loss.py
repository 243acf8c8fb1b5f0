"""Whether settings change what is learnt. A loss curve is compared only with those of the same workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stepwatch.analysis.tuning.causes import Contrast
from stepwatch.analysis.tuning.space import Point, Space
from stepwatch.analysis.tuning.trials import STRETCHES, Trial
from stepwatch.analysis.verdicts.losses import LEAST_GAP
from stepwatch.model.steps import Floats

_ASSUMED_GAP = 0.05
"""What is tolerated until repeats show the noise."""
_TIMES_THE_MEDIAN = 7
"""A normal gap is so far above its median once in 400,000 times. The margin is for a median of few gaps."""
_WIDEST_OVER_LATE = 6
"""Noise from step to step parts the widest stretch by so much more than the mean of the later half."""


@dataclass(frozen=True)
class Gap:
    """How far a point's loss is from its reference's, as a share of that."""

    point: Point
    reference: Point
    widest: float
    """Over any stretch, with its sign."""
    late: float
    """The mean over the later half, which shows a small gap through the noise of single steps."""
    weight: float = 1.0
    """The noise of this gap over that of a gap between two single runs."""

    @property
    def sizes(self) -> Floats:
        return np.abs([self.widest, self.late])


@dataclass(frozen=True)
class Audit:
    """Each point against the least changed point of its workload."""

    gaps: Sequence[Gap]
    usual: Floats | None
    """The median `Gap.sizes` of runs that learn alike. None before there are repeats."""
    least: float

    def tolerance(self, gap: Gap) -> Floats:
        if self.usual is None:
            return np.full(2, max(self.least, _ASSUMED_GAP))
        return np.maximum(self.least, _TIMES_THE_MEDIAN * gap.weight * self.usual)

    def departs(self, gap: Gap) -> bool:
        return bool((gap.sizes > self.tolerance(gap)).any())

    @property
    def contrasts(self) -> list[Contrast]:
        return [Contrast(gap.point, gap.reference, self.departs(gap)) for gap in self.gaps]


def audit(space: Space, trials: Sequence[Trial], least: float = LEAST_GAP, first: int | None = None) -> Audit:
    """Compare whole runs, or the `first` so many losses of all runs that have them.

    The noise is that between repeats at first. Each gap that is within it then adds to what is known of it.
    """
    gaps: list[Gap] = []
    repeats: list[Gap] = []
    for curves in _by_workload(trials, first):
        reference = min(curves, key=lambda point: (len(space.changed(point)), -len(curves[point])))
        for point, own in curves.items():
            repeats += [_gap(point, [later], point, [earlier]) for earlier, later in pairwise(own)]
            if point != reference:
                gaps.append(_gap(point, own, reference, curves[reference]))
    found = Audit(gaps, _usual(repeats), least)
    for _ in range(3 if repeats else 0):
        found = Audit(gaps, _usual([*repeats, *(gap for gap in gaps if not found.departs(gap))]), least)
    return found


def _by_workload(trials: Sequence[Trial], first: int | None) -> list[dict[Point, list[Floats]]]:
    groups: dict[object, dict[Point, list[Floats]]] = {}
    for trial in trials:
        losses = trial.losses[:first]
        if len(losses) and (trial.is_whole if first is None else len(losses) == first):
            curve = _stretches(losses)
            groups.setdefault((trial.workload, len(losses)), {}).setdefault(trial.point, []).append(curve)
    return list(groups.values())


def _stretches(losses: Floats) -> Floats:
    count = min(STRETCHES, len(losses))
    starts = np.arange(count) * len(losses) // count
    return np.add.reduceat(losses, starts) / np.diff(starts, append=len(losses))


def _gap(point: Point, own: Sequence[Floats], reference: Point, theirs: Sequence[Floats]) -> Gap:
    usual = np.mean(theirs, axis=0)
    # A loss that nears zero is measured against a tenth of its highest value, not against itself.
    shares = (np.mean(own, axis=0) - usual) / np.maximum(np.abs(usual), 0.1 * np.abs(usual).max() + 1e-12)
    widest, late = shares[np.abs(shares).argmax()], shares[len(shares) // 2 :].mean()
    return Gap(point, reference, float(widest), float(late), ((1 / len(own) + 1 / len(theirs)) / 2) ** 0.5)


def _usual(gaps: Sequence[Gap]) -> Floats | None:
    if not gaps:
        return None
    widest, late = np.median([gap.sizes / gap.weight for gap in gaps], axis=0)
    return np.array([widest, max(late, widest / _WIDEST_OVER_LATE)])
