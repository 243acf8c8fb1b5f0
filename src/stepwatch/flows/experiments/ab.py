"""Run two variants in turn on one target, until it is clear how they differ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from stepwatch.analysis.stats.estimates import LEVEL
from stepwatch.analysis.stats.search import order_of
from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.flows.experiments.trials import Trials
from stepwatch.flows.judge.profiles import explained
from stepwatch.flows.plan.jobs import check_case
from stepwatch.flows.plan.variants import Variant, cases_of, policy_of, selecting, varied
from stepwatch.model.policy import Policy
from stepwatch.model.run import Note, Run
from stepwatch.model.verdict import Verdict, rank
from stepwatch.suite.cases import Case, CaseFilter
from stepwatch.suite.schema import Suite
from stepwatch.text import count

_FAILURES = 3
"""Of one case, after which its comparison is given up."""


@dataclass(frozen=True)
class Compared:
    verdicts: Sequence[Verdict]
    """Worst first."""
    interrupted: bool


def sides(suite: Suite, selection: CaseFilter, a: Variant, b: Variant) -> list[tuple[Case, Case]]:
    """Each selected case under both variants, less those that a change of a matrix key leaves as they are."""
    cases = cases_of(suite, selecting(selection, a))
    pairs = [(varied(case, selection, a), varied(case, selection, {**a, **b})) for case in cases]
    return [(old, new) for old, new in pairs if old != new] or pairs


def run_ab(
    pairs: Sequence[tuple[Case, Case]],
    trials: Trials,
    *,
    min_change: float | None = None,
    per_token: bool = False,
    profile: str | None = None,
) -> Compared:
    """Cases take turns, so that they share the time. With `profile`, each that changed is then profiled."""
    for pair in pairs:
        for case in pair:
            check_case(case)
    duels = [_Duel(pair, policy_of(pair[0], min_change), LEVEL / len(pairs), per_token) for pair in pairs]
    interrupted = False
    try:
        for number in range(trials.budget.pairs):
            for duel in duels:
                if duel.is_open() and not trials.out_of_time:
                    duel.play(number, trials)
        for duel in duels if profile else ():
            if duel.verdict().verdict in ("regressed", "improved"):
                for case, kept in zip(duel.cases, duel.profiled, strict=True):
                    kept.append(trials.keep(trials.run(case.changed(profile=profile))))
    except KeyboardInterrupt:
        interrupted = True
    why = "it was interrupted" if interrupted else "--budget is spent" if trials.out_of_time else None
    return Compared(
        sorted((duel.final(why or "--max-pairs is reached") for duel in duels), key=rank), interrupted
    )


@dataclass
class _Duel:
    cases: tuple[Case, Case]
    policy: Policy
    level: float
    per_token: bool
    runs: tuple[list[Run], list[Run]] = field(default_factory=lambda: ([], []))
    profiled: tuple[list[Run], list[Run]] = field(default_factory=lambda: ([], []))

    @property
    def failures(self) -> int:
        return sum(run.outcome != "ok" for side in self.runs for run in side)

    def play(self, number: int, trials: Trials) -> None:
        made = {}
        for side in order_of(number):
            trials.display.say(f"pair {number + 1}, {'AB'[side]}")
            made[side] = trials.keep(trials.run(self.cases[side]))
        for side, run in made.items():
            self.runs[side].append(run)

    def is_open(self) -> bool:
        if not self.runs[0]:
            return True
        verdict = self.verdict()
        if self.failures and verdict.change is None:  # once may be chance, unless it is the build
            return len(self.runs[0]) < 2 and not any(side[0].control.failed_build for side in self.runs)
        # A loss curve is judged once, at the end: every look at it would be one more chance of a false alarm.
        speed = self.verdict(replace(self.policy, ignore=frozenset({"loss"})))
        return speed.verdict == "inconclusive" and self.failures < _FAILURES

    def verdict(self, policy: Policy | None = None) -> Verdict:
        name = self.cases[0].title
        if not self.runs[0]:
            return Verdict(name=name, verdict="inconclusive")
        return compare_runs(
            name, *self.runs, policy or self.policy, level=self.level, per_token=self.per_token, paired=True
        )

    def final(self, why: str) -> Verdict:
        verdict = self.verdict()
        if verdict.verdict == "inconclusive":
            why = "runs keep failing" if self.failures >= _FAILURES else why
            note = Note("unsettled", f"not settled after {count(len(self.runs[0]), 'pair')}: {why}")
            return replace(verdict, reasons=(note, *verdict.reasons))
        if not all(self.profiled):
            return verdict
        return explained(verdict, self.runs[0] + self.profiled[0], self.runs[1] + self.profiled[1])
