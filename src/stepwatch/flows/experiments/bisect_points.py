"""What a bisection searches: commits, a list of values or a set of changes, given or from a stored regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from stepwatch.analysis.tuning.objective import find_metric
from stepwatch.errors import UserError
from stepwatch.flows.build import commits
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.experiments.questions import Question, only_case
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.variants import (
    Variant,
    case_of_run,
    cases_of,
    one_by_one,
    policy_of,
    selecting,
    settable,
    spelled,
)
from stepwatch.model.bisection import Commit
from stepwatch.model.metrics import STEP_TIME, Metric
from stepwatch.model.policy import CHECKS, SPEED, Policy
from stepwatch.model.verdict import Finding, Verdict
from stepwatch.suite import catalogue
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite

OUTCOME = "outcome"
_FIGURES = {
    "outcome": OUTCOME,
    "speed": STEP_TIME,
    "stalls": "mean_step_time",
    "compilation": "time_to_first_step",
    "memory": "peak_memory_bytes",
}
"""What shows the failure of each built-in check, in the order of preference."""


@dataclass(frozen=True, kw_only=True)
class BisectQuestion(Question):
    """With no `good`, `values` or `changes`, the stored regression gives them."""

    trial, command, carries_on = "bisect", "bisect", True

    over: str | None = None
    good: str | None = None
    bad: str | None = None
    values: tuple[str, ...] = ()
    changes: Mapping[str, str] = field(default_factory=dict)
    figure: str | None = None
    min_change: float | None = None


@dataclass(frozen=True, eq=False)
class BisectPoint:
    label: str
    variant: Variant
    commit: Commit | None = None


@dataclass(frozen=True)
class BisectSpace:
    case: Case
    selection: CaseFilter
    points: Sequence[BisectPoint]
    figure: str = STEP_TIME
    changes: Variant | None = None
    """For a set: point N has the first N of them."""
    beyond: Sequence[str] = ()
    """The suspects of a stored regression that are not varied."""
    min_change: float | None = None

    @cached_property
    def policy(self) -> Policy:
        return policy_of(self.case, self.min_change)

    @cached_property
    def metric(self) -> Metric | None:
        """None for a search by outcome."""
        return None if self.figure == OUTCOME else find_metric(self.figure, self.policy, "--figure")


def space_of(asked: BisectQuestion, workspace: Workspace) -> BisectSpace:
    suite, selection = asked.subject.load(), asked.subject.selection
    if not (asked.good or asked.values or asked.changes):
        space = _of_regression(suite, selection, asked, workspace)
    elif asked.changes:
        case = only_case(cases_of(suite, selection), "bisect")
        if not (changes := one_by_one(case, asked.changes)):
            raise UserError("--change: the suite has all of these flags already.")
        space = BisectSpace(case, selection, cumulative({}, changes), changes=changes)
    elif asked.values:
        key = str(asked.over)
        if len(set(asked.values)) != len(asked.values) or len(asked.values) < 2:
            raise UserError("--values needs two or more different values, in order: --values 1,2,3.")
        case = only_case(cases_of(suite, selecting(selection, {key: asked.values[0]})), "bisect")
        space = BisectSpace(
            case, selection, [BisectPoint(f"{key}={value}", {key: value}) for value in asked.values]
        )
    else:
        case = only_case(cases_of(suite, selection), "bisect")
        points = of_commits(case, {}, asked.over or commits.COMMIT, str(asked.good), asked.bad)
        space = BisectSpace(case, selection, points)
    return replace(space, figure=asked.figure or space.figure, min_change=asked.min_change)


def of_commits(case: Case, base: Variant, key: str, good: str, bad: str | None) -> list[BisectPoint]:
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
    return [
        BisectPoint(f"{commit.id[:12]} {commit.subject}", {**base, key: commit.id}, commit)
        for commit in found
    ]


def cumulative(base: Variant, changes: Variant, first: str = "with no change") -> list[BisectPoint]:
    """The base, and then with one more change at each point."""
    items = list(changes.items())
    later = (
        BisectPoint(spelled(dict([item])), {**base, **dict(items[: n + 1])}) for n, item in enumerate(items)
    )
    return [BisectPoint(first, base), *later]


def figure_of(finding: Finding) -> str:
    """What shows the failure of one check."""
    return finding.figure if finding.before and finding.figure else _FIGURES.get(finding.check, finding.check)


def _figure_of(verdict: Verdict) -> str | None:
    """What shows the failure of a verdict: of a built-in check by preference, or else of a user's own metric."""
    figures = {
        each.check: each.figure for each in verdict.findings if each.kind == "regressed" and each.before
    }
    built_in = [check for check in _FIGURES if check in verdict.failed]
    own = [check for check in verdict.failed if check not in CHECKS]
    if not (failed := next(iter([*built_in, *own]), None)):
        return None
    return figures.get(failed) or (verdict.figure if failed == SPEED else _FIGURES.get(failed, failed))


def _of_regression(
    suite: Suite, selection: CaseFilter, asked: BisectQuestion, workspace: Workspace
) -> BisectSpace:
    verdict, case, selection = _regression(suite, selection, workspace)
    before, after = settable(case, verdict.suspects)
    figure = str(_figure_of(verdict))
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
        return BisectSpace(case, selection, points, figure, beyond=beyond)
    return BisectSpace(
        case, selection, cumulative(before, after, "as the last good run"), figure, after, beyond
    )


def _regression(
    suite: Suite, selection: CaseFilter, workspace: Workspace
) -> tuple[Verdict, Case, CaseFilter]:
    """The worst open one among the selected cases."""
    wanted = cases_of(suite, selection)
    fixed = {key.removeprefix("matrix."): value for key, value in selection.overrides.items()}
    path = None if catalogue.is_catalogue(suite) else suite.document.path
    for verdict in check(suite=path, workspace=workspace).verdicts:
        if verdict.first_bad and _figure_of(verdict):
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
