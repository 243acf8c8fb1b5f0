"""What speaks against settings, in words."""

from collections.abc import Iterator

import numpy as np

from stepwatch.analysis.tuning.causes import Cause, Conditions
from stepwatch.analysis.tuning.knowledge import Knowledge
from stepwatch.analysis.tuning.space import Point
from stepwatch.analysis.tuning.trials import Trial
from stepwatch.model.tuning import Rejection, Settings, Stage, Standing, TuningTrial
from stepwatch.text import told_apart

_SURE = 0.7
"""Settings are named where the cause is so likely to be among them."""
_BY_ASSOCIATION = "it has settings that changed the loss in other runs"


def described(known: Knowledge, stage: Stage, trial: Trial) -> TuningTrial:
    standing, reason = objection(known, trial.point) if trial.fate == "ok" else (trial.fate, trial.reason)
    cost = float(known.scale.costs(trial.value)) if trial.fate == "ok" else None
    return TuningTrial(
        stage=stage,
        settings=known.space.changes(trial.point),
        standing=standing,
        reason=reason,
        run=trial.run,
        value=None if cost is None else trial.value,
        gain=None if cost is None else as_gain(known, known.baseline, known.baseline - cost),
        stopped_early=not trial.is_whole,
    )


def as_gain(known: Knowledge, start: float, saved: float) -> float | None:
    """A fall from some cost, as a share of the figure that it began at: more of a rate, or less of a time."""
    if known.scale.sign < 0:
        return known.scale.change(start, saved)
    change = known.scale.change(start, -saved)
    return None if change is None else 0.0 - change


def objection(known: Knowledge, point: Point) -> tuple[Standing, str]:
    """Against a point that runs."""
    if not known.keeps_the_loss([point])[0]:
        return "loss", _departure(known, point) or _BY_ASSOCIATION
    if point in known.over_limit:
        limit, value = known.over_limit[point]
        return "limit", f"{limit.metric} is {value:.4g}, against the limit {limit}"
    return "ok", ""


def rejections(known: Knowledge, winner: Point) -> list[Rejection]:
    """What changes the loss, what crashes, and the best of what breaks a limit."""
    found = [*_of_the_loss(known), *_of_crashes(known)]
    tempting = known.best([point for point in known.over_limit if point != known.space.start])
    if tempting and known.gains([tempting], winner)[0][0] > 0:
        found.append(Rejection(known.space.changes(tempting), objection(known, tempting)[1]))
    return list({tuple(each.settings.items()): each for each in reversed(found)}.values())[::-1]


def _of_the_loss(known: Knowledge) -> Iterator[Rejection]:
    for cause in known.loss_causes:
        if cause.chances.sum() >= _SURE:
            yield Rejection(
                _blamed(known, cause), _departure(known, cause.contrasts[0].point) or _BY_ASSOCIATION
            )


def _of_crashes(known: Knowledge) -> Iterator[Rejection]:
    for cause in known.crashes:
        point = cause.contrasts[0].point
        if not known.counts[point]:
            reason = next(trial.reason for trial in known.trials if trial.point == point)
            yield Rejection(_blamed(known, cause), reason)


def _blamed(known: Knowledge, cause: Cause) -> Settings:
    """The settings of the likeliest suspects, as many as it takes to be fairly sure of having the cause."""
    contrast = cause.contrasts[0]
    count = int(np.searchsorted(np.cumsum(cause.chances), _SURE * cause.chances.sum())) + 1
    point = contrast.point if _meets(contrast.point, cause.suspects[0]) else contrast.reference
    dimensions = {
        each.dimension for suspect in cause.suspects[:count] if _meets(point, suspect) for each in suspect
    }
    return known.space.settings(point, sorted(dimensions))


def _meets(point: Point, conditions: Conditions) -> bool:
    return all(each.low <= point[each.dimension] <= each.high for each in conditions)


def _departure(known: Knowledge, point: Point) -> str | None:
    for audit in known.audits:
        for gap in audit.gaps:
            if gap.point == point and (excess := audit.departs(gap)):
                size, limit = told_apart(*excess)
                return (
                    f"it changes the loss: {size} against a run of the same workload without it, "
                    f"where {limit} is tolerated"
                )
    return None
