"""What a bisection searches: commits, a list of values or a set of changes, given or from a stored regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch.errors import UserError
from stepwatch.flows.build import commits
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.experiments.bisect_runs import OUTCOME, Point
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.variants import (
    Variant,
    case_of_run,
    cases_of,
    one_by_one,
    selecting,
    settable,
    spelled,
)
from stepwatch.model.verdict import Verdict
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite

_FIGURES = {
    "outcome": OUTCOME,
    "speed": "step_time",
    "stalls": "mean_step_time",
    "compilation": "time_to_first_step",
    "memory": "peak_memory_bytes",
}
"""What shows the failure of each check, in the order of preference."""


@dataclass(frozen=True, kw_only=True)
class Question:
    """As the command line gives it. With no `good`, `values` or `changes`, the stored regression gives them."""

    over: str | None = None
    good: str | None = None
    bad: str | None = None
    values: Sequence[str] = ()
    changes: Mapping[str, str] = field(default_factory=dict)
    figure: str | None = None


@dataclass(frozen=True)
class Space:
    case: Case
    selection: CaseFilter
    points: Sequence[Point]
    figure: str = "step_time"
    changes: Variant | None = None
    """For a set: point N has the first N of them."""
    beyond: Sequence[str] = ()
    """The suspects of a stored regression that are not varied."""


def space_of(suite: Suite, selection: CaseFilter, asked: Question, workspace: Workspace) -> Space:
    if not (asked.good or asked.values or asked.changes):
        space = _of_regression(suite, selection, asked, workspace)
    elif asked.changes:
        case = _only(cases_of(suite, selection))
        if not (changes := one_by_one(case, asked.changes)):
            raise UserError("--change: the suite has all of these flags already.")
        space = Space(case, selection, cumulative({}, changes), changes=changes)
    elif asked.values:
        key = str(asked.over)
        if len(set(asked.values)) != len(asked.values) or len(asked.values) < 2:
            raise UserError("--values needs two or more different values, in order: --values 1,2,3.")
        case = _only(cases_of(suite, selecting(selection, {key: asked.values[0]})))
        space = Space(case, selection, [Point(f"{key}={value}", {key: value}) for value in asked.values])
    else:
        case = _only(cases_of(suite, selection))
        points = of_commits(case, {}, asked.over or commits.COMMIT, str(asked.good), asked.bad)
        space = Space(case, selection, points)
    return replace(space, figure=asked.figure or space.figure)


def of_commits(case: Case, base: Variant, key: str, good: str, bad: str | None) -> list[Point]:
    """By default `bad` is what the suite would run now."""
    if not commits.is_git(key):
        raise UserError(
            f"--good and --bad are commits, and {key} is not `commit` or source.NAME. Give --values."
        )
    if key != commits.COMMIT:
        name = key.removeprefix("source.")
        if key not in Builder().made_for(case.at(name, good)).suspects:
            raise UserError(
                f"{case.title} does not use ${{{{ sources.{name} }}}}, so no commit can change it."
            )
        bad = bad or case.sources[name].ref
    found = commits.between(case, key, good, bad or "HEAD")
    return [Point(f"{commit[:12]} {subject}", {**base, key: commit}) for commit, subject in found.items()]


def cumulative(base: Variant, changes: Variant, first: str = "with no change") -> list[Point]:
    """The base, and then with one more change at each point."""
    items = list(changes.items())
    later = (Point(spelled(dict([item])), {**base, **dict(items[: n + 1])}) for n, item in enumerate(items))
    return [Point(first, base), *later]


def _only(cases: Sequence[Case]) -> Case:
    if len(cases) != 1:
        names = ", ".join(case.title for case in cases[:5]) + ", …" * (len(cases) > 5)
        raise UserError(
            f"bisect takes one case, and {len(cases)} are selected ({names}). "
            "Choose with --tags NAME and --set matrix.KEY=VALUE."
        )
    return cases[0]


def _of_regression(suite: Suite, selection: CaseFilter, asked: Question, workspace: Workspace) -> Space:
    verdict, case, selection = _regression(suite, selection, workspace)
    before, after = settable(case, verdict.suspects)
    figure = next(name for failed, name in _FIGURES.items() if failed in verdict.failed)
    named = ", ".join(suspect.key for suspect in verdict.suspects) or "nothing"
    if not after or (asked.over and not (asked.over in after and commits.is_git(asked.over))):
        raise UserError(
            f"{verdict.name}: what changed ({named}) has no {asked.over or 'commit, image, setting or flag'} "
            "to search. Give --good, --over with --values, or --change."
        )
    key = asked.over or (next(iter(after)) if len(after) == 1 else "")
    varying = {each.replace("settings.", "setting.", 1) for each in ([key] if key else after)}
    beyond = [suspect.key for suspect in verdict.suspects if suspect.key not in varying]
    if commits.is_git(key):
        points = of_commits(case, before, key, str(before[key]), after[key])
        return Space(case, selection, points, figure, beyond=beyond)
    return Space(case, selection, cumulative(before, after, "as the last good run"), figure, after, beyond)


def _regression(
    suite: Suite, selection: CaseFilter, workspace: Workspace
) -> tuple[Verdict, Case, CaseFilter]:
    """The worst open one among the selected cases."""
    wanted = cases_of(suite, selection)
    fixed = {key.removeprefix("matrix."): value for key, value in selection.overrides.items()}
    path = None if catalogue.is_catalogue(suite) else suite.document.path
    for verdict in check(suite=path, workspace=workspace).verdicts:
        if verdict.first_bad and _FIGURES.keys() & {*verdict.failed}:
            with workspace.open_store() as store:
                [run] = store.infos([verdict.first_bad])
            if (
                run.suite in (None, suite.name)
                and any(case.benchmark.name == run.name for case in wanted)
                and all(fixed.get(key, value) == value for key, value in run.labels.items())
                and selection.target in (None, run.facts.get("target", selection.target))
            ):
                return verdict, *case_of_run(suite, selection, run)
    raise UserError(
        "No selected case has an open regression to take the ends from. "
        "Give --good, --over with --values, or --change."
    )
