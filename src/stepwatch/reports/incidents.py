"""Regressions as every report groups them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from stepwatch.model.profile import Difference
from stepwatch.model.verdict import Suspect, Verdict
from stepwatch.reports.terminal.verdicts import percent
from stepwatch.text import count

_WORDS = {
    "outcome": "fails",
    "silence": "has stopped reporting",
    "limits": "breaks a limit",
    "stalls": "stalls more",
    "compilation": "takes longer to start",
    "memory": "needs more memory",
    "loss": "has another loss curve",
}


@dataclass(frozen=True)
class Incident:
    """Regressions that began together, worst first."""

    verdicts: Sequence[Verdict]

    @property
    def headline(self) -> str:
        """What follows the worst case's name: `is 5.2% slower, and 2 more cases regressed with it`."""
        others = len({verdict.name for verdict in self.verdicts}) - 1
        more = f", and {count(others, 'more case')} regressed with it" if others else ""
        return what_happened(self.verdicts[0]) + more

    @property
    def suspects(self) -> list[tuple[Suspect, int]]:
        """Each with the number of cases that have it, commonest first."""
        return Counter(suspect for verdict in self.verdicts for suspect in verdict.suspects).most_common()

    @property
    def profiled(self) -> tuple[str, Difference] | None:
        """The worst case that has profiles of both sides, and their difference."""
        return next(((v.name, v.profile) for v in self.verdicts if v.profile), None)


def incidents_of(verdicts: Sequence[Verdict]) -> list[Incident]:
    """Every regression, in the order given. Those with no known onset go together where their suspects agree."""
    groups: dict[object, list[Verdict]] = {}
    for position, verdict in enumerate(verdicts):
        if verdict.verdict == "regressed":
            groups.setdefault(verdict.incident or verdict.suspects or -position, []).append(verdict)
    return [Incident(group) for group in groups.values()]


def went_wrong(verdict: Verdict) -> bool:
    """Whether the run that was to be judged failed."""
    return any(note.code in ("outcome", "no-good-run") for note in verdict.reasons)


def what_happened(verdict: Verdict) -> str:
    """A regression in a few words, to follow its name."""
    check = verdict.failed[0] if verdict.failed else "speed"
    first = verdict.reasons[0].code if verdict.reasons else None
    if first == "passed-failure":
        return "failed, and has passed since"
    if check == "speed" and verdict.change is not None:
        return f"is {'now ' * (first == 'rose-again')}{percent(verdict.change).lstrip('+')} slower"
    return _WORDS.get(check, "regressed")
