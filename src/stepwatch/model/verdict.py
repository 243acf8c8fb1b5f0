"""A verdict: whether something got worse, by how much, how sure that is, and what changed."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Literal

from stepwatch.model.profile import Difference, TimeChange
from stepwatch.model.ranks import Slowdown, cause_to_json
from stepwatch.model.run import Note

Kind = Literal["regressed", "improved", "unchanged", "inconclusive", "incomparable"]

WORST_FIRST: tuple[Kind, ...] = ("regressed", "incomparable", "inconclusive", "improved", "unchanged")


@dataclass(frozen=True)
class Suspect:
    """Something that differs between the last good and the first bad run. None means that it was absent."""

    key: str
    before: str | None
    after: str | None
    link: str | None = None
    """For commits: the web page that compares the two."""


class Routine(Note):
    """A reason that the figures beside it already show, so that reports for people leave it out."""


class Lasting(Note):
    """A reason for an inconclusive finding that no further run removes."""


@dataclass(frozen=True)
class Stale(Note):
    """The warning that a whole suite has stopped, so that its verdicts are old."""

    suite: str | None
    newest: datetime
    """When its newest run began."""
    age: timedelta
    other_suites: int = 0
    """How many more have stopped."""


@dataclass(frozen=True)
class Side:
    """What one side of a verdict measured."""

    value: float
    runs: int
    spread: float | None = None
    """The standard deviation between its runs, as a share of the value."""


@dataclass(frozen=True, kw_only=True)
class Finding:
    """What one check found. A change is relative and in cost: +0.05 is 5% worse, as of a time or of 1 / a rate."""

    check: str
    kind: Kind
    reasons: tuple[Note, ...] = ()
    figure: str | None = None
    """The metric that `before` and `after` hold."""
    unit: str = ""
    change: float | None = None
    interval: tuple[float, float] | None = None
    before: Side | None = None
    after: Side | None = None
    more_repeats: int | None = None


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Its figures are those of speed, or of a user's own metric where the runs tell no speed.

    Changes are relative: +0.05 is 5% slower. What is unknown is None.
    """

    name: str
    verdict: Kind
    change: float | None = None
    interval: tuple[float, float] | None = None
    reasons: tuple[Note, ...] = ()
    suspects: tuple[Suspect, ...] = ()
    failed: tuple[str, ...] = ()
    """The checks that made it `regressed`: those of `model.policy.CHECKS`, or a metric's name."""
    figure: str = "step_time"
    """What `before` and `after` hold: `step_time`, or another of `model.metrics`."""
    before: Side | None = None
    after: Side | None = None
    more_repeats: int | None = None
    """About how many more runs of each side would settle an inconclusive comparison."""
    series: str | None = None
    run: str | None = None
    """The id of the newest run that was judged."""
    last_good: str | None = None
    first_bad: str | None = None
    incident: int | None = None
    """Shared by regressions that began together. Counts from 1."""
    profile: Difference | None = None
    """Which kernels account for a change, where both sides have a profile."""
    slowdown: Slowdown | None = None
    """Which rank and which part of a step account for it, by the profiles or by what the ranks logged."""
    incidents: tuple[str, ...] = ()
    """The ids of its open incidents."""
    branch: str | None = None
    """The branch that was judged."""
    muted: bool = False
    findings: tuple[Finding, ...] = ()
    """What each check found, worst first. The lesser checks are here only where they got worse."""
    accepted: tuple[str, ...] = ()
    """The checks in which its newest run is as bad as someone has accepted."""

    @property
    def went_wrong(self) -> bool:
        """Whether the run that was to be judged failed, or all runs of a side."""
        return any(finding.check == "outcome" for finding in self.findings)


def verdict_of(name: str, findings: Sequence[Finding], notes: Iterable[Note] = ()) -> Verdict:
    """The worst of some findings, with all of their reasons. The first that has figures gives the verdict's."""
    ranked = tuple(sorted(findings, key=lambda finding: WORST_FIRST.index(finding.kind)))
    reasons = (note for finding in ranked for note in finding.reasons)
    verdict = Verdict(
        name=name,
        verdict=ranked[0].kind,
        reasons=tuple(dict.fromkeys((*reasons, *notes))),
        failed=tuple(dict.fromkeys(finding.check for finding in ranked if finding.kind == "regressed")),
        more_repeats=max(filter(None, (finding.more_repeats for finding in ranked)), default=None),
        findings=ranked,
    )
    main = next((f for f in findings if f.before and f.check in ("speed", f.figure)), None)
    if main is None:
        return verdict
    return replace(
        verdict,
        figure=str(main.figure),
        change=main.change,
        interval=main.interval,
        before=main.before,
        after=main.after,
    )


def worst(kinds: Iterable[Kind]) -> Kind:
    return min(kinds, key=WORST_FIRST.index)


def rank(verdict: Verdict) -> tuple[int, float, str]:
    """The key that sorts verdicts worst first."""
    return WORST_FIRST.index(verdict.verdict), -abs(verdict.change or 0), verdict.name


def verdict_to_json(verdict: Verdict) -> dict[str, Any]:
    """A verdict as `--json` prints it."""
    reasons = verdict.reasons
    fields = asdict(replace(verdict, profile=None, slowdown=None, findings=()))
    del fields["slowdown"]
    return fields | {
        "why": cause_to_json(verdict.slowdown),
        "reasons": [r.message for r in reasons],
        "codes": [r.code for r in reasons],
        "findings": [finding_to_json(finding) for finding in verdict.findings],
        "profile": verdict.profile and difference_to_json(verdict.profile),
    }


def finding_to_json(finding: Finding) -> dict[str, Any]:
    return asdict(finding) | {"reasons": [reason.message for reason in finding.reasons]}


def difference_to_json(difference: Difference) -> dict[str, Any]:
    """A breakdown as `profile diff --json` prints it."""

    def times(changes: Sequence[TimeChange]) -> list[dict[str, Any]]:
        return [{"name": each.name, "before": each.before, "after": each.after} for each in changes]

    return {
        "per_step": difference.per_step,
        "step_time": difference.step_time
        and dict(zip(("before", "after"), difference.step_time, strict=True)),
        "unexplained": difference.unexplained,
        "cause": cause_to_json(difference.slowdown),
        "runs": difference.runs,
        "categories": times(difference.categories),
        "passes": times(difference.passes),
        "functions": times(difference.functions),
        "kernels": [asdict(kernel) | {"status": kernel.status} for kernel in difference.kernels],
        "warnings": [asdict(note) for note in difference.notes],
    }
