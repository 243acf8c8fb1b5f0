"""What a finished search comes to."""

from collections.abc import Iterator
from dataclasses import replace

from stepwatch.analysis.stats.estimates import LEVEL
from stepwatch.analysis.stats.student import critical
from stepwatch.analysis.tuning.confirmation import Confirmation
from stepwatch.analysis.tuning.knowledge import Knowledge
from stepwatch.analysis.tuning.logbook import Logbook
from stepwatch.analysis.tuning.space import Point
from stepwatch.analysis.tuning.standing import as_gain, described, objection, rejections
from stepwatch.analysis.tuning.winner import is_vetted, removals
from stepwatch.model.run import Note
from stepwatch.model.tuning import Rejection, Tuned, TunedSetting
from stepwatch.text import count

_UNCHECKED = (
    "it looked best, but its loss could not be compared: no run of it logs one for the same workload and as many "
    "steps as a run of the suite's settings"
)


def answer(book: Logbook, winner: Point, confirmation: Confirmation | None, unchecked: Point | None) -> Tuned:
    """The suite's own settings stand, unless the winner held up. `unchecked` looked better, with an unknown loss."""
    known, space, metric = book.known, book.rules.space, book.rules.objective.metric
    baseline, before = space.settings(space.start), known.scale.value(known.baseline)
    passed_over = [Rejection(space.changes(unchecked), _UNCHECKED)] if unchecked else []
    unchanged = Tuned(
        result="no-gain",
        metric=metric.name,
        title=metric.title,
        unit=metric.unit,
        better=metric.better,
        space={dimension.key: dimension.values for dimension in space.dimensions},
        baseline=baseline,
        best=baseline,
        gain=0.0,
        interval=(0.0, 0.0),
        before=before,
        after=before,
        rejected=(*passed_over, *rejections(known, winner)),
        trials=tuple(described(known, *each) for each in zip(book.stages, book.trials, strict=True)),
        warnings=tuple(_warnings(known, space.start)),
    )
    if winner == space.start:
        return replace(unchanged, result="inconclusive") if unchecked or _untried(known) else unchanged
    is_needed = space.start in known.over_limit
    is_sound = winner in known.eligible and is_vetted(known, winner)
    if not (confirmation and is_sound and (is_needed or confirmation.kind == "improved")):
        is_settled = confirmation is not None and confirmation.kind in ("unchanged", "regressed")
        rejection = Rejection(space.changes(winner), _why_not(known, winner, confirmation))
        return replace(
            unchanged,
            result="no-gain" if is_settled else "inconclusive",
            rejected=(rejection, *unchanged.rejected),
        )
    found = confirmation.estimate
    gain, interval = _share(known, confirmation.before, -found.difference, found.radius)
    return replace(
        unchanged,
        result="improved" if confirmation.kind == "improved" else "within-limits",
        best=space.settings(winner),
        gain=gain,
        interval=interval,
        before=known.scale.value(confirmation.before),
        after=known.scale.value(confirmation.before + found.difference),
        pairs=confirmation.pairs,
        changes=tuple(sorted(_changes(known, winner), key=lambda change: -(change.worth or 0))),
        warnings=tuple(_warnings(known, winner)),
    )


def _share(
    known: Knowledge, start: float, saved: float, radius: float
) -> tuple[float | None, tuple[float, float] | None]:
    """A fall from some cost as a gain, with its interval."""
    low, gain, high = (as_gain(known, start, each) for each in (saved - radius, saved, saved + radius))
    return gain, None if low is None or high is None else (low, high)


def _why_not(known: Knowledge, winner: Point, confirmation: Confirmation | None) -> str:
    if winner not in known.eligible:
        return objection(known, winner)[1] or "it fails as often as it runs"
    if not is_vetted(known, winner):
        return _UNCHECKED
    if confirmation is None:
        return "it looked best, and no run was left to confirm that"
    found = confirmation.estimate
    gain, interval = _share(known, confirmation.before, -found.difference, found.radius)
    size = "no clear gain" if gain is None else f"{gain:+.1%}"
    size += f" ({interval[0]:+.1%} to {interval[1]:+.1%})" if interval else ""
    return f"it looked best, and {count(confirmation.pairs, 'fresh pair')} of runs showed {size}"


def _changes(known: Knowledge, winner: Point) -> Iterator[TunedSetting]:
    space, workable = known.space, removals(known, winner)
    cost = known.baseline - float(known.gains([winner], space.start)[0][0])
    for d in space.changed(winner):
        dimension, without = space.dimensions[d], space.reverted(winner, [d])
        change = TunedSetting(
            key=dimension.key, before=dimension.values[dimension.start], after=dimension.values[winner[d]]
        )
        if without in workable:
            [saved], [sd] = known.gains([winner], without)
            radius = critical(LEVEL, len(known.good)) * float(sd)
            worth, interval = _share(known, cost + saved, float(saved), radius)
            yield replace(change, worth=worth, interval=interval)
        else:
            yield replace(change, needed=_what_goes_wrong(known, without))


def _what_goes_wrong(known: Knowledge, point: Point) -> str:
    runs = known.chance_to_run([point])[0]
    if known.counts[point] or runs > known.chance_to_count([point])[0]:
        return "the loss changes" if objection(known, point)[0] == "loss" else "a limit is broken"
    return "memory runs out" if runs >= known.chance_to_fit([point])[0] / 2 else "the run fails"


def _untried(known: Knowledge) -> list[str]:
    """The values that no trial had. Of a number, any other will do."""
    found = []
    for d, dimension in enumerate(known.space.dimensions):
        tried = {trial.point[d] for trial in known.trials}
        if not dimension.is_number:
            found += [
                f"{dimension.key}={value}" for i, value in enumerate(dimension.values) if i not in tried
            ]
        elif len(tried) == 1:
            found.append(dimension.key)
    return found


def _warnings(known: Knowledge, best: Point) -> Iterator[Note]:
    first, last = (next(t for t in known.good if t.point == point) for point in (known.space.start, best))
    if moves := [
        f"{name.replace('_', ' ')} {old:g} → {new:g}"
        for name, old, new in zip(first.workload._fields, first.workload, last.workload, strict=True)
        if old and new and old != new
    ]:
        message = (
            f"the workload changed ({', '.join(moves)}): the loss curve moves with it, the learning rate may "
            "have to, and its runs begin a new series"
        )
        yield Note("workload-changed", message)
    for limit in known.rules.limits:
        if last.metrics.get(limit.metric) is None:
            yield Note("limit-unknown", f"the runs tell no {limit.metric}, so {limit} is unchecked")
    if known.space.start in known.over_limit:
        others = ", and no settings were confirmed that keep it" if best == known.space.start else ""
        reason = objection(known, known.space.start)[1]
        yield Note("limits", f"the suite as it is breaks a limit{others}: {reason}")
    if untried := _untried(known):
        yield Note(
            "untried", f"the budget left no run for {', '.join(untried[:10])}{', …' if untried[10:] else ''}"
        )
