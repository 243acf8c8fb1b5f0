"""Find the commit, value or flag that caused a change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepwatch.analysis.stats.estimates import Estimate
from stepwatch.analysis.stats.search import NoisySearch, Result, Unusable
from stepwatch.errors import Exit, StepwatchError
from stepwatch.flows.build.commits import is_git
from stepwatch.flows.experiments.bisect_points import Question, Space, cumulative, of_commits, space_of
from stepwatch.flows.experiments.bisect_runs import OUTCOME, Measurer, OutOfTime, Point
from stepwatch.flows.experiments.trials import Trials
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.plan.variants import Variant, policy_of, spelled, varied
from stepwatch.model.bisection import Bisection, Size
from stepwatch.model.run import Note
from stepwatch.model.verdict import Suspect
from stepwatch.suite.cases import CaseFilter
from stepwatch.suite.schema import Suite
from stepwatch.text import count

_MOST_OF_IT = 0.7
"""A cause that accounts for less of the whole change than this has company."""


class BrokenEndError(StepwatchError):
    """One of the two ends cannot be measured."""

    status = Exit.RUN_FAILED


def bisect(
    suite: Suite,
    selection: CaseFilter,
    asked: Question,
    trials: Trials,
    *,
    min_change: float | None = None,
    restart: bool = False,
) -> Bisection:
    """Search one case. Until a search has an answer, asking the same again carries it on."""
    space = space_of(suite, selection, asked, trials.workspace)
    for end in (space.points[0], space.points[-1]):
        check_case(varied(space.case, space.selection, end.variant))
    measure = Measurer(space.case, space.selection, space.figure, trials, [p.variant for p in space.points])
    if restart:
        measure.forget()
    measure.resume()
    trials.display.say(f"{space.case.title}: do the two ends of {len(space.points)} points differ?")
    try:
        found = _Bisector(space, measure, policy_of(space.case, min_change).min_change).run()
    except Unusable as error:
        measure.forget()
        assert isinstance(error.point, Point)
        hint = " To find where it began to fail, give --figure outcome." * ("ended in" in str(error))
        raise BrokenEndError(f"The end {error.point.label!r} cannot be measured: {error}.{hint}") from None
    except KeyboardInterrupt:
        trials.display.say("the same command carries on from here")
        raise
    if found.result != "inconclusive":
        measure.forget()
    return replace(found, runs=tuple(measure.used))


@dataclass(frozen=True)
class _Bisector:
    space: Space
    measure: Measurer
    min_change: float

    def run(self) -> Bisection:
        search, found = self._search(self.space.points)
        if self.space.changes is None or found.result != "found":
            return found
        base, cause = self.space.points[0].variant, found.causes[0]
        if not is_git(cause.key) or not (cause.before and cause.after):
            return self._with_partners(search, found, base)
        held = self.space.points[search.low].variant
        _, closer = self._search(of_commits(self.space.case, held, cause.key, cause.before, cause.after))
        return replace(closer, whole=found.whole, skipped=found.skipped + closer.skipped)

    def _with_partners(self, first: NoisySearch[Point], found: Bisection, base: Variant) -> Bisection:
        """A change may do harm only together with earlier ones. Find those, until the set does it alone."""
        search, earlier = first, list((self.space.changes or {}).items())
        needed: dict[str, str | None] = {}
        while True:
            needed |= [earlier[search.low]]
            earlier, alone = earlier[: search.low], Point(f"only {spelled(needed)}", {**base, **needed})
            try:
                if not earlier or (found.notes and search is first) or first.is_changed(alone):
                    return found
                search, partner = self._search(cumulative(alone.variant, dict(earlier), alone.label))
            except (Unusable, OutOfTime):
                partner = None
            if partner is None or partner.result != "found":
                note = Note(
                    "not-alone", f"it may need some of the changes before it: {spelled(dict(earlier))}"
                )
                return replace(found, notes=(*found.notes, note))
            found = replace(found, causes=partner.causes + found.causes)

    def _search(self, points: Sequence[Point]) -> tuple[NoisySearch[Point], Bisection]:
        search = NoisySearch(
            points, self.measure, self.min_change, self.measure.trials.budget.pairs, self._narrowed
        )
        try:
            result = search.run()
            notes = tuple(self._notes(search, result))
        except OutOfTime:
            result, notes = (
                "inconclusive",
                (Note("budget", "--budget is spent; the same command carries on"),),
            )
        old, new = points[search.low].variant, points[search.high].variant
        causes = tuple(Suspect(key, old.get(key), new[key]) for key in new if old.get(key, 0) != new[key])
        candidates = tuple(point.label for point in points[search.low + 1 : search.high + 1])
        return search, Bisection(
            name=self.space.case.title,
            figure=self.space.figure,
            result=result,
            causes=() if result == "no-difference" else causes,
            candidates=() if result == "no-difference" else candidates,
            whole=self._size(search.whole),
            step=self._size(search.step),
            skipped=tuple((points[i].label, why) for i, why in sorted(search.skipped.items())),
            notes=notes,
        )

    def _narrowed(self, low: Point, high: Point, left: int) -> None:
        what = "confirming the step" if left == 1 else f"{count(left, 'point')} left"
        self.measure.trials.display.say(f"{what} from {low.label} to {high.label}")

    def _size(self, found: Estimate | None) -> Size | None:
        return Size(found.change, found.interval) if found and self.space.figure != OUTCOME else None

    def _notes(self, search: NoisySearch[Point], result: Result) -> Iterator[Note]:
        whole, step = search.whole, search.step
        if result == "no-difference" and self.space.beyond:
            yield Note(
                "beyond", f"these changed too, and were not varied: {', '.join(self.space.beyond[:20])}"
            )
        elif result == "inconclusive" and whole:
            if whole.kind(self.min_change) == "inconclusive":
                what = f"{count(search.max_pairs, 'pair')} did not show whether the ends differ"
            else:
                what = "the ends differ, but no single step held up: the change is gradual, or near the noise"
            yield Note("unsettled", f"{what}; a higher --max-pairs carries on")
        elif whole and step and abs(step.difference) < _MOST_OF_IT * abs(whole.difference):
            yield Note(
                "partial", "this accounts for only a part of the change: search either side for the rest"
            )
