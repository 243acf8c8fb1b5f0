"""From the best point of a search to a winner: only changes that earn their place, and a loss that was checked."""

from collections.abc import Sequence

from stepwatch.analysis.tuning.knowledge import Knowledge
from stepwatch.analysis.tuning.logbook import Logbook
from stepwatch.analysis.tuning.space import Point, moved

_SURE_OF_A_GAIN = 2.0
"""Standard deviations by which a change must be better than nothing for there to be no doubt of it."""
_MOST_REPEATS = 3
_WORTH_A_TRY = 0.3
"""The chance to run with which a point is tried for the sake of a comparison."""
_SAFE = 0.9
"""The chance to run and to count with which a point may win before it has run."""
_FOR_THE_LOSS = 2
"""How many runs it can take to check the loss of a point."""


def checked_winner(book: Logbook, reserve: int) -> Point | None:
    """The best point, pruned, once its loss has been checked. So many runs are left in reserve.

    None if checking showed something against it, or could not be finished.
    """
    point = book.known.best(book.known.eligible)
    if point is None:
        return None
    point = _pruned(book, point, reserve + _FOR_THE_LOSS)
    while wanted := _runs_needed(book.known, point):
        if book.runs_left - len(wanted) < reserve:
            return None
        book.try_out("checking", wanted, whole=True)
    return point if point in book.known.eligible else None


def _runs_needed(known: Knowledge, point: Point) -> list[Point]:
    if not known.was_tried(point):
        return [point]
    return witnesses(known, point) if point in known.eligible else []


def is_vetted(known: Knowledge, point: Point) -> bool:
    """Whether whole runs show that a point's changes leave the loss as the suite's own settings have it."""
    if not known.audits or known.only_resized(point):
        return True
    audit = known.audits[0]
    agreeing = {
        gap.point for gap in audit.gaps if known.only_resized(gap.reference) and not audit.departs(gap)
    }
    pair = _comparison(known, point)
    return pair is not None and pair[0] in agreeing


def witnesses(known: Knowledge, point: Point) -> list[Point]:
    """The whole runs that `is_vetted` is waiting for."""
    if is_vetted(known, point):
        return []
    whole = {trial.point for trial in known.good if trial.is_whole}
    return [each for each in _comparison(known, point) or () if each not in whole]


def _comparison(known: Knowledge, point: Point) -> tuple[Point, Point] | None:
    """A point and the suite, at one workload at which both run: the point's own, or else the nearest."""
    sizes, start = known.sizes, known.space.start

    def resized(each: Point, like: Point) -> Point:
        return moved(each, {d: like[d] for d in sizes})

    def distance(other: Point) -> float:
        return sum(abs(other[d] - point[d]) / len(known.space.dimensions[d]) for d in sizes)

    others = sorted((each for each in known.counts if known.only_resized(each)), key=distance)
    pairs = [(resized(point, like), resized(start, like)) for like in (point, *others)]
    return next((pair for pair in pairs if known.chance_to_run(pair).min() >= _WORTH_A_TRY), None)


def _pruned(book: Logbook, point: Point, reserve: int) -> Point:
    """Without the changes that are not worth having. Each of the others is measured by taking it away."""
    while without := removals(book.known, point):
        known, spare = book.known, max(book.runs_left - reserve, 0)
        lost, doubts = known.gains(without, point)
        weakest = int((lost + _SURE_OF_A_GAIN * doubts).argmax())
        simpler, worth, doubt = without[weakest], -lost[weakest], doubts[weakest]
        if worth >= max(known.least_gain, _SURE_OF_A_GAIN * doubt):
            wanted = [each for each in without if not known.was_tried(each)]
        elif worth + doubt >= known.least_gain and worth > 0:
            wanted = _less_known(known, [simpler, point])
        else:
            wanted = [] if _is_safe(known, simpler) else [simpler]
        if wanted[:spare]:
            book.try_out("checking", wanted[:spare], whole=True)
        elif worth < max(known.least_gain, doubt) and _is_safe(known, simpler):
            point = simpler
        else:
            break
    return point


def removals(known: Knowledge, point: Point) -> list[Point]:
    """The point without each of its changes, where that may work."""
    points = [known.space.reverted(point, [d]) for d in known.space.changed(point)]
    chances = known.chance_to_run(points) * known.chance_to_count(points)
    return [
        each
        for each, chance in zip(points, chances, strict=True)
        if each in known.eligible or (chance >= _WORTH_A_TRY and not known.was_tried(each))
    ]


def _is_safe(known: Knowledge, point: Point) -> bool:
    return (
        point in known.eligible
        or known.chance_to_run([point])[0] * known.chance_to_count([point])[0] >= _SAFE
    )


def _less_known(known: Knowledge, points: Sequence[Point]) -> list[Point]:
    """The one of some points that has run least, unless that too has run enough."""
    tries = {point: known.counts[point] + known.failures[point] for point in points}
    fewest = min(points, key=tries.__getitem__)
    return [fewest] if tries[fewest] < _MOST_REPEATS else []
