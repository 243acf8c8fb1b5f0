"""The one sentence that a summary opens with, and what to do next. The dashboard and Markdown share both."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from stepwatch.model.headlines import first_hit, predicate, subject_of, what_happened
from stepwatch.model.incident import Incident
from stepwatch.model.policy import LEARNING
from stepwatch.model.run import Note
from stepwatch.model.verdict import Finding, Stale, Suspect, Verdict
from stepwatch.reports.incidents import duration
from stepwatch.reports.terminal.verdicts import abbreviated
from stepwatch.text import count, shortened

_LONGEST_VALUE = 40


@dataclass(frozen=True)
class Quoted:
    """Users' text within a sentence."""

    text: str


Part = str | Quoted


@dataclass(frozen=True)
class Headline:
    kind: Literal["regressed", "inconclusive", "improved", "unchanged"]
    parts: tuple[Part, ...]

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else part.text for part in self.parts)


@dataclass(frozen=True)
class NextStep:
    text: str
    command: str


def headline_of(
    verdicts: Sequence[Verdict], incidents: Sequence[Incident], warnings: Sequence[Note]
) -> Headline:
    """The verdicts come worst first. The incidents are the open ones, and the regressions of a pull request."""
    stopped = [note for note in warnings if isinstance(note, Stale)]
    silence = [*_silence(stopped)]
    if failing := [incident for incident in incidents if incident.fails]:
        worst = failing[0]
        name = full_subject(worst, verdicts)
        parts = ["Regressed: ", Quoted(name), f" {predicate(worst)}", *_suspects(worst.suspects)]
        return Headline("regressed", (*parts, *(["; ", *silence] if silence else [])))
    if silence:
        return Headline("inconclusive", ("Silent: ", *silence))
    if signs := first_signs(verdicts):
        verdict, finding = signs[0]
        more = f", and {count(len(signs) - 1, 'more case')} got worse with it" if len(signs) > 1 else ""
        said = f" {what_happened(finding)} in its newest run{more}"
        return Headline(
            "inconclusive", ("A first sign: ", Quoted(verdict.name), said, *_suspects(verdict.suspects))
        )
    cases, failing_as_accepted = count(len(verdicts), "case"), sum(map(_fails_as_accepted, verdicts))
    if unsure := _unjudged(verdicts):
        whys = {
            "for a failed run": sum(each.went_wrong for each in unsure),
            "muted": sum(each.muted for each in unsure),
        }
        why = "".join(f", {n:,} {words}" for words, n in whys.items() if n)
        return Headline(
            "inconclusive", (f"Inconclusive: {len(unsure):,} of {cases} could not be judged{why}",)
        )
    if better := sum(verdict.verdict == "improved" for verdict in verdicts):
        return Headline("improved", (f"Improved: {better:,} of {cases} got faster, and none regressed",))
    if not verdicts:
        return Headline("inconclusive", ("Nothing was judged",))
    accepted = f"; the failure of {failing_as_accepted:,} was accepted" if failing_as_accepted else ""
    return Headline("unchanged", (f"No regression in {cases}{accepted}",))


def full_subject(incident: Incident, verdicts: Sequence[Verdict]) -> str:
    """Its host, or its worst case as the verdicts name it, which tells namesakes apart."""
    names = (each.name for each in verdicts if each.series == first_hit(incident).series)
    return incident.host or next(names, subject_of(incident))


def open_incidents(incidents: Sequence[Incident]) -> str:
    """`2 open incidents`, counted as `stepwatch incidents` lists them; or nothing."""
    still_open = sum(bool(incident.id) and incident.state == "open" for incident in incidents)
    return count(still_open, "open incident") if still_open else ""


def first_signs(verdicts: Sequence[Verdict]) -> list[tuple[Verdict, Finding]]:
    """The cases whose newest run looks worse and fails nothing yet, with what is worse in each. Worst first."""
    signs = []
    for verdict in verdicts:
        worse = [each for each in verdict.findings if each.kind == "inconclusive" and (each.change or 0) > 0]
        if verdict.verdict == "inconclusive" and verdict.first_bad and worse and not verdict.muted:
            signs.append((verdict, max(worse, key=lambda finding: finding.change or 0)))
    return sorted(signs, key=lambda sign: -(sign[1].change or 0))


def next_steps(verdicts: Sequence[Verdict], good_runs: Mapping[str, int]) -> Iterator[NextStep]:
    """For the cases that have no verdict yet. `good_runs` is by series. An incident has commands of its own."""
    if signs := first_signs(verdicts):
        yield NextStep(
            f"Run {count(len(signs), 'case')} again to settle the first sign.", "stepwatch check --confirm"
        )
    unjudged = _unjudged(verdicts)
    if broken := [each for each in unjudged if each.went_wrong and not good_runs[str(each.series)]]:
        text = f"No run of {count(len(broken), 'case')} has ended well yet. See why, mend it, and run again."
        yield NextStep(text, f"stepwatch show {broken[0].run}")
    if short := [runs for each in unjudged if (runs := good_runs[str(each.series)]) < LEARNING]:
        missing = LEARNING - min(short)
        more = f"{'up to ' if len(set(short)) > 1 else ''}{missing} more of {count(len(short), 'case')}"
        advice = f"make {more}, best on separate nights, or import older logs"
        yield NextStep(f"A verdict needs {LEARNING} good runs of a case: {advice}.", "stepwatch run")


def _fails_as_accepted(verdict: Verdict) -> bool:
    return verdict.went_wrong and "outcome" in verdict.accepted


def _unjudged(verdicts: Sequence[Verdict]) -> list[Verdict]:
    """Those that leave a question open."""
    unsure = (each for each in verdicts if each.verdict in ("inconclusive", "incomparable"))
    return [each for each in unsure if not _fails_as_accepted(each)]


def _silence(stopped: Sequence[Stale]) -> Iterator[Part]:
    for first in stopped:
        yield from ("no run of ", Quoted(first.suite)) if first.suite else ("no run",)
        yield f" for {duration(first.age)}, since {first.newest:%Y-%m-%d}"
        if first.other_suites:
            yield f", and {count(first.other_suites, 'more suite')} stopped too"


def _suspects(suspects: Sequence[Suspect]) -> Iterator[Part]:
    def value(text: str | None) -> Part:
        return "not set" if text is None else Quoted(shortened(abbreviated(text), _LONGEST_VALUE))

    for first in suspects[:1]:
        yield from ("; suspect: ", Quoted(first.key), " ", value(first.before), " → ", value(first.after))
    if len(suspects) > 1:
        yield f", and {len(suspects) - 1:,} more"
