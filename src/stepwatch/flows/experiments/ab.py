"""Run variants of each case in turn on one target, until it is clear how they differ from the first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from stepwatch.analysis.stats.estimates import LEVEL
from stepwatch.analysis.stats.pacing import Pace, in_order
from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.flows.experiments.preview import Preview, preview
from stepwatch.flows.experiments.questions import Question
from stepwatch.flows.experiments.runner import Controls, Runner, RunRequest, experiment, pace_of
from stepwatch.flows.judge.profiles import explained
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.plan.variants import cases_of, policy_of, selecting, spelled, varied
from stepwatch.model.policy import Policy
from stepwatch.model.run import Note, Run
from stepwatch.model.verdict import Finding, Lasting, Verdict, rank
from stepwatch.suite.cases import Case
from stepwatch.text import count

_FAILURES = 3
"""Of one comparison, after which it is given up."""


@dataclass(frozen=True, kw_only=True)
class AbQuestion(Question):
    trial, command = "ab", "run"

    variants: tuple[Mapping[str, str], ...]
    """The first is A. Each of the others is made on top of it, and compared with it."""
    min_change: float | None = None
    per_token: bool = False
    profile: str | None = None
    """The profiler for both sides of each comparison that shows a change."""


@dataclass(frozen=True)
class Compared:
    verdicts: Sequence[Verdict]
    """Worst first."""
    interrupted: bool


def preview_ab(asked: AbQuestion, controls: Controls) -> Preview:
    contests = _contests(asked)
    cases = [case for contest in contests for case in (contest.a, *(each.b for each in contest.comparisons))]
    pairs = pace_of(cases[0]).fewest_pairs, controls.budget.most_pairs
    return preview(cases, (len(cases) * pairs[0], len(cases) * pairs[1]), controls.workspace)


def run_ab(asked: AbQuestion, controls: Controls) -> Compared:
    """Every round has pairs of each case that is still open, so that the cases share the time."""
    contests = _contests(asked)
    comparisons = [each for contest in contests for each in contest.comparisons]
    try:
        with experiment(asked, controls) as runner:
            in_time = _play(contests, runner)
            if asked.profile and in_time:
                _profile(contests, asked.profile, runner)
            runner.finish()
    except KeyboardInterrupt:
        return Compared(sorted((each.final("it was interrupted") for each in comparisons), key=rank), True)
    why = "--max-pairs is reached" if in_time else "--budget is spent"
    return Compared(sorted((each.final(why) for each in comparisons), key=rank), False)


@dataclass
class _Comparison:
    """One variant of one case against A."""

    name: str
    label: str
    b: Case
    policy: Policy
    per_token: bool
    level: float = LEVEL
    runs: tuple[list[Run], list[Run]] = field(default_factory=lambda: ([], []))
    profiled: Sequence[Run] = ()

    @property
    def failures(self) -> int:
        return sum(run.outcome != "ok" for side in self.runs for run in side)

    def is_open(self) -> bool:
        """Whether more pairs could settle something."""
        if not self.runs[0]:
            return True
        # A loss curve is judged once, at the end: every look at it would be one more chance of a false alarm.
        verdict = self.verdict(replace(self.policy, ignore=self.policy.ignore | {"loss"}))
        no_pair = verdict.went_wrong or not verdict.findings
        if self.failures and no_pair:  # once may be chance, unless it is the build
            return len(self.runs[0]) < 2 and not any(side[0].control.failed_build for side in self.runs)
        return self.failures < _FAILURES and any(map(_needs_more_pairs, verdict.findings))

    def verdict(self, policy: Policy) -> Verdict:
        if not self.runs[0]:
            return Verdict(name=self.name, verdict="inconclusive")
        return compare_runs(
            self.name, *self.runs, policy, level=self.level, per_token=self.per_token, paired=True
        )

    def final(self, why: str) -> Verdict:
        verdict = self.verdict(self.policy)
        if verdict.verdict == "inconclusive" and (self.is_open() or self.failures):
            why = why if self.is_open() else "runs keep failing"
            note = Note("unsettled", f"not settled after {count(len(self.runs[0]), 'pair')}: {why}")
            return replace(verdict, reasons=(note, *verdict.reasons))
        if not self.profiled:
            return explained(verdict, *self.runs)
        return explained(verdict, [*self.runs[0], self.profiled[0]], [*self.runs[1], self.profiled[1]])


def _needs_more_pairs(finding: Finding) -> bool:
    """A finding without figures, such as a limit that no run tells, stays as it is."""
    is_for_good = any(isinstance(note, Lasting) for note in finding.reasons)
    return finding.kind == "inconclusive" and finding.before is not None and not is_for_good


@dataclass
class _Contest:
    """The variants of one case. One run of A serves a pair with each of the others."""

    a: Case
    comparisons: list[_Comparison]
    pairs: int = 0


def _contests(asked: AbQuestion) -> list[_Contest]:
    """Without the cases that a change of a matrix key leaves as they are, unless that is all of them."""
    suite, selection = asked.subject.load(), asked.subject.selection
    first, *others = asked.variants
    contests = []
    for case in cases_of(suite, selecting(selection, first)):
        a, comparisons = varied(case, selection, first), []
        policy = policy_of(a, asked.min_change)
        for variant in others:
            name, label = (
                (f"{a.title} with {spelled(variant)}", spelled(variant)) if others[1:] else (a.title, "B")
            )
            b = varied(case, selection, {**first, **variant})
            comparisons.append(_Comparison(name, label, b, policy, asked.per_token))
        contests.append(_Contest(a, comparisons))
    contests = [each for each in contests if any(other.b != each.a for other in each.comparisons)] or contests
    for contest in contests:
        check_case(contest.a)
        for comparison in contest.comparisons:
            check_case(comparison.b)
            comparison.level = LEVEL / len(contests) / len(others)
    return contests


def _play(contests: Sequence[_Contest], runner: Runner) -> bool:
    """Rounds until nothing is open. False if the time ran out."""
    pace, most = pace_of(contests[0].a), runner.budget.most_pairs
    while True:
        live = [
            (each, [c for c in each.comparisons if c.is_open()]) for each in contests if each.pairs < most
        ]
        live = [(contest, comparisons) for contest, comparisons in live if comparisons]
        if not live:
            return True
        if not _round(live, pace.shared_by(len(live)), runner):
            return False


def _round(live: Sequence[tuple[_Contest, list[_Comparison]]], pace: Pace, runner: Runner) -> bool:
    allocations, players = [], []
    for contest, comparisons in live:
        sides = [(contest.a, "A"), *((each.b, each.label) for each in comparisons)]
        for pairs in pace.next_pairs(contest.pairs, runner.budget.most_pairs):
            allocations.append(
                [
                    RunRequest(case, f"pair {pair + 1}, {label}")
                    for pair in pairs
                    for case, label in in_order(pair, sides)
                ]
            )
            players.append((contest, comparisons, pairs))
    results = runner.run(allocations)
    for (contest, comparisons, pairs), runs in zip(players, results, strict=True):
        size = len(comparisons) + 1
        for position, pair in enumerate(pairs):
            a, *others = in_order(pair, runs[position * size : (position + 1) * size])
            for comparison, b in zip(comparisons, others, strict=True):
                if a and b:
                    comparison.runs[0].append(a)
                    comparison.runs[1].append(b)
        contest.pairs += len(pairs)
    return all(map(all, results))


def _profile(contests: Sequence[_Contest], profiler: str, runner: Runner) -> None:
    changed = [
        (contest.a, each)
        for contest in contests
        for each in contest.comparisons
        if each.verdict(each.policy).verdict in ("regressed", "improved")
    ]
    allocations = [
        [
            RunRequest(case.changed(profile=profiler), f"profile, {label}")
            for case, label in ((a, "A"), (each.b, each.label))
        ]
        for a, each in changed
    ]
    for (_, comparison), (before, after) in zip(changed, runner.run(allocations), strict=True):
        comparison.profiled = (before, after) if before and after else ()
