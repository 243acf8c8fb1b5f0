"""Find the commit, value or flag that caused a change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stepwatch.analysis.stats.estimates import last_digit
from stepwatch.analysis.stats.search import (
    ATTEMPTS,
    Comparison,
    NoisySearch,
    Result,
    Unusable,
    points_at_once,
    rounds_to_narrow,
)
from stepwatch.analysis.tuning.objective import min_change_of
from stepwatch.errors import Exit, StepwatchError
from stepwatch.flows.build.commits import is_git
from stepwatch.flows.experiments.bisect_points import (
    BisectPoint,
    BisectQuestion,
    BisectSpace,
    cumulative,
    of_commits,
    space_of,
)
from stepwatch.flows.experiments.bisect_runs import Measurer, OutOfTime, RunFailed
from stepwatch.flows.experiments.explaining import explain
from stepwatch.flows.experiments.preview import Preview, preview
from stepwatch.flows.experiments.runner import Controls, Runner, experiment, pace_of
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.plan.variants import Variant, spelled, varied
from stepwatch.model.bisection import Bisection, Size
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Suspect
from stepwatch.suite.cases import Case
from stepwatch.text import count

_MOST_OF_IT = 0.7
"""A cause that accounts for less of the whole change than this has company."""


class BrokenEndError(StepwatchError):
    """One of the two ends cannot be measured."""

    status = Exit.RUN_FAILED


def preview_bisection(asked: BisectQuestion, controls: Controls) -> Preview:
    """Its jobs are those of the two ends."""
    space = space_of(asked, controls.workspace)
    ends = _ends(space)
    pace, stretches, most = pace_of(ends[0]), len(space.points) - 1, controls.budget.most_pairs
    at_once = points_at_once(stretches, pace.parallel)
    middles = min(at_once * rounds_to_narrow(stretches, at_once), stretches - 1)
    confirmations = 1 if middles else 0
    fewest_pairs = pace.fewest_pairs * (1 + confirmations) + middles
    most_pairs = most * (1 + ATTEMPTS * (middles + confirmations))
    controls.display.say(f"{space.case.title}: {len(space.points)} points, by {space.figure}")
    return preview(ends, (2 * fewest_pairs, 2 * most_pairs), controls.workspace)


def bisect(asked: BisectQuestion, controls: Controls) -> Bisection:
    """Search one case. Until a search has an answer, asking the same again carries it on."""
    space = space_of(asked, controls.workspace)
    _ends(space)
    with experiment(asked, controls) as runner:
        runner.display.say(f"{space.case.title}: do the two ends of {len(space.points)} points differ?")
        try:
            found = _Bisector(space, Measurer(space, runner), runner).run()
        except Unusable as error:
            runner.finish()
            assert isinstance(error.point, BisectPoint)
            message = f"The end {error.point.label!r} cannot be measured: {error}."
            if isinstance(error, RunFailed) and space.metric:
                message += " To find where it began to fail, give --figure outcome."
            raise BrokenEndError(message) from None
        if found.result != "inconclusive":
            runner.finish()
    notes = (*found.notes, *explain(found, space, controls.workspace))
    return replace(found, runs=tuple(runner.used), notes=notes)


def _ends(space: BisectSpace) -> list[Case]:
    """It raises what is wrong with them or with the figure, before anything runs."""
    ends = [varied(space.case, space.selection, end.variant) for end in (space.points[0], space.points[-1])]
    for end in ends:
        check_case(end)
    _ = space.metric
    return ends


@dataclass(frozen=True)
class _Bisector:
    space: BisectSpace
    measure: Measurer
    runner: Runner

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

    def _with_partners(self, first: NoisySearch[BisectPoint], found: Bisection, base: Variant) -> Bisection:
        """A change may do harm only together with earlier ones. Find those, until the set does it alone."""
        search, earlier = first, list((self.space.changes or {}).items())
        needed: dict[str, str | None] = {}
        while True:
            needed |= [earlier[search.low]]
            earlier, alone = earlier[: search.low], BisectPoint(f"only {spelled(needed)}", {**base, **needed})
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

    def _search(self, points: Sequence[BisectPoint]) -> tuple[NoisySearch[BisectPoint], Bisection]:
        metric, policy = self.space.metric, self.space.policy
        search = NoisySearch(
            points=points,
            measure=self.measure,
            min_change=min_change_of(metric, policy) if metric else policy.min_change,
            max_pairs=self.runner.budget.most_pairs,
            pace=pace_of(self.space.case),
            higher_is_better=metric is not None and metric.better == "higher",
            resolution=self._resolution,
            narrowed=self._narrowed,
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
        candidates = () if result == "no-difference" else points[search.low + 1 : search.high + 1]
        objective = self.measure.objective
        return search, Bisection(
            name=self.space.case.title,
            figure=objective.metric.name if objective else self.space.figure,
            unit=metric.unit if metric else "",
            result=result,
            causes=() if result == "no-difference" else causes,
            candidates=tuple(point.label for point in candidates),
            commits=tuple(point.commit for point in candidates if point.commit),
            whole=self._size(search, search.whole),
            step=self._size(search, search.step),
            skipped=tuple((points[i].label, why) for i, why in sorted(search.skipped.items())),
            notes=notes,
        )

    def _resolution(self, figures: Floats) -> float:
        objective = self.measure.objective
        return last_digit(figures) if objective and objective.metric.name == STEP_TIME else 0.0

    def _narrowed(self, low: BisectPoint, high: BisectPoint, left: int) -> None:
        what = "confirming the step" if left == 1 else f"{count(left, 'point')} left"
        self.runner.display.say(f"{what} from {low.label} to {high.label}")

    def _size(
        self, search: NoisySearch[BisectPoint], comparison: Comparison[BisectPoint] | None
    ) -> Size | None:
        if not (comparison and comparison.pairs and self.space.metric):
            return None
        scale, found = search.scale, search.estimate(comparison)
        before, after = search.costs(comparison).mean(axis=1).tolist()
        low, change, high = (
            scale.change(before, found.difference + sign * found.radius) for sign in (-1, 0, 1)
        )
        interval = None if low is None or high is None else (low, high)
        return Size(change, interval, scale.value(before), scale.value(after))

    def _notes(self, search: NoisySearch[BisectPoint], result: Result) -> Iterator[Note]:
        whole, step = search.whole, search.step
        if result == "no-difference" and self.space.beyond:
            yield Note(
                "beyond", f"these changed too, and were not varied: {', '.join(self.space.beyond[:20])}"
            )
        elif result == "inconclusive" and whole:
            yield _unsettled(search, whole)
        elif whole and step:
            part, all_of_it = (abs(search.estimate(each).difference) for each in (step, whole))
            if part < _MOST_OF_IT * all_of_it:
                message = "this accounts for only a part of the change: search either side for the rest"
                yield Note("partial", message)


def _unsettled(search: NoisySearch[BisectPoint], whole: Comparison[BisectPoint]) -> Note:
    if search.kind(whole) != "inconclusive":
        what = "the ends differ, but no single step held up: the change is gradual, or near the noise"
    elif search.estimate(whole).is_too_coarse:
        return Note("rounded", "step times are logged too coarsely to show whether the ends differ")
    else:
        what = f"{count(search.max_pairs, 'pair')} did not show whether the ends differ"
    return Note("unsettled", f"{what}; a higher --max-pairs carries on")
