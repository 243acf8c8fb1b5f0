"""Whether settings change what is learnt. A loss curve is compared only with those of the same workload."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from stepwatch.analysis.stats.loss_gaps import LEAST_GAP, LossGap, gap_between, stretch_means, tolerance
from stepwatch.analysis.tuning.causes import Contrast
from stepwatch.analysis.tuning.space import Point, Space
from stepwatch.analysis.tuning.trials import Trial
from stepwatch.model.steps import Floats


@dataclass(frozen=True)
class Gap:
    """How far a point's loss is from its reference's."""

    point: Point
    reference: Point
    size: LossGap
    weight: float
    """The noise of this gap over that of a gap between two single runs."""

    @property
    def of_single_runs(self) -> LossGap:
        return LossGap(*(part / self.weight for part in self.size))


@dataclass(frozen=True)
class Audit:
    """Each point against the least changed point of its workload."""

    gaps: Sequence[Gap]
    usual: Sequence[LossGap]
    """Between single runs that learn alike."""
    least: float

    @cached_property
    def _tolerances(self) -> dict[float, LossGap]:
        weights = {gap.weight for gap in self.gaps}
        return {weight: tolerance(self.usual, self.least, weight) for weight in weights}

    def departs(self, gap: Gap) -> tuple[float, float] | None:
        """By how much, and what is tolerated."""
        return gap.size.beyond(self._tolerances[gap.weight])

    @property
    def contrasts(self) -> list[Contrast]:
        return [Contrast(gap.point, gap.reference, bool(self.departs(gap))) for gap in self.gaps]


def audit(space: Space, trials: Sequence[Trial], least: float = LEAST_GAP, first: int | None = None) -> Audit:
    """Compare whole runs, or the `first` so many losses of all runs that have them.

    The noise is that between repeats at first. Each gap that is within it then adds to what is known of it.
    """
    gaps: list[Gap] = []
    repeats: list[LossGap] = []
    for curves in _by_workload(trials, first):
        reference = min(curves, key=lambda point: (len(space.changed(point)), -len(curves[point])))
        for point, own in curves.items():
            repeats += [gap_between(later, earlier) for earlier, later in combinations(own, 2)]
            if point != reference:
                gaps.append(_gap(point, own, reference, curves[reference]))
    found = Audit(gaps, repeats, least)
    for _ in range(3 if repeats else 0):
        alike = [gap.of_single_runs for gap in gaps if not found.departs(gap)]
        found = Audit(gaps, [*repeats, *alike], least)
    return found


def _by_workload(trials: Sequence[Trial], first: int | None) -> list[dict[Point, list[Floats]]]:
    groups: dict[object, dict[Point, list[Floats]]] = {}
    for trial in trials:
        losses = trial.losses[:first]
        if len(losses) and (trial.is_whole if first is None else len(losses) == first):
            curve = stretch_means(losses)
            groups.setdefault((trial.workload, len(losses)), {}).setdefault(trial.point, []).append(curve)
    return list(groups.values())


def _gap(point: Point, own: Sequence[Floats], reference: Point, theirs: Sequence[Floats]) -> Gap:
    size = gap_between(np.mean(own, axis=0), np.mean(theirs, axis=0))
    return Gap(point, reference, size, ((1 / len(own) + 1 / len(theirs)) / 2) ** 0.5)
