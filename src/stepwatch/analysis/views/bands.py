"""What a chart of a series draws behind its runs: the gate's levels, their noise, and the changes between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from stepwatch.analysis.gate.curves import Curve, levels_of
from stepwatch.analysis.gate.standing import noise_of
from stepwatch.model.policy import LEARNING

_WIDTH = 2
"""Standard deviations either side of a level."""


@dataclass(frozen=True)
class Stretch:
    first: str
    last: str
    """The ids of its ends."""
    level: float
    low: float
    high: float


@dataclass(frozen=True)
class Band:
    stretches: list[Stretch]
    share: float | None
    """Its width either side, unless the metric can be zero or negative."""


@dataclass(frozen=True)
class Boundary:
    metric: str
    is_speed: bool
    before: str
    run: str
    """The ids of the runs on either side."""
    change: float | None
    """+0.05 is 5% worse. None from zero."""
    worse: bool


def band_of(curve: Curve) -> Band | None:
    """None until the series has shown its noise."""
    if len(curve.runs) < LEARNING:
        return None
    ids, scale, width, stretches = curve.runs["id"], curve.scale, _WIDTH * noise_of(curve).sd, []
    for begin, end, level in levels_of(curve):
        low, high = sorted(scale.value(float(scale.costs(level)) + side) for side in (-width, width))
        stretches.append(Stretch(ids[begin], ids[end - 1], level, low, high))
    return Band(stretches, width if scale.unit is None else None)


def changes_of(curve: Curve) -> Iterator[Boundary]:
    """Sized by the levels on either side as they are known now, or as they were where the measuring rule changed."""
    ids, scale, metric = curve.runs["id"], curve.scale, curve.check.metric.name
    levels = levels_of(curve)
    ending, beginning = {end: level for _, end, level in levels}, {begin: level for begin, _, level in levels}
    for shift in curve.levels.shifts:
        before, after = shift.before, shift.after
        if shift.begin not in curve.seams and shift.begin in ending and shift.begin in beginning:
            before, after = scale.costs([ending[shift.begin], beginning[shift.begin]]).tolist()
        if abs(after - before) >= curve.trace.least:
            change = scale.change(before, after - before)
            yield Boundary(
                metric,
                curve.check.name != metric,
                ids[shift.begin - 1],
                ids[shift.begin],
                change,
                after > before,
            )
