"""An incident: one change and all the cases that it hit, from the run that raised it to what closed it."""

from collections import Counter
from dataclasses import asdict, dataclass
from datetime import datetime
from statistics import median
from typing import Any, Literal

from stepwatch.model.decision import Decision
from stepwatch.model.profile import Difference
from stepwatch.model.ranks import Slowdown, cause_to_json
from stepwatch.model.verdict import Finding, Suspect, difference_to_json, finding_to_json

IncidentKind = Literal["regression", "failure", "silence", "machine"]
State = Literal["open", "fixed", "accepted", "invalid"]


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One check that an incident made fail in one case. Runs are named by their ids."""

    case: str
    """Its name and labels."""
    series: str
    finding: Finding
    began: datetime
    opened: datetime
    closed: datetime | None = None
    state: State = "open"
    suspects: tuple[Suspect, ...] = ()
    last_good: str | None = None
    first_bad: str | None = None
    last_bad: str | None = None
    cause: str | None = None
    """Of a failure: the code of its newest diagnosis."""
    steps: int = 1
    """How many rises it is made of: several for a drift."""
    muted_until: datetime | None = None
    profile: Difference | None = None
    slowdown: Slowdown | None = None

    @property
    def fails(self) -> bool:
        return self.state == "open" and self.muted_until is None


@dataclass(frozen=True, kw_only=True)
class Incident:
    """`opened` and `closed` are the start times of the runs that raised and closed it, or the time of a decision."""

    id: str
    """Empty for a group of regressions in a comparison or a pull request, which has no history."""
    suite: str | None
    branch: str | None
    kind: IncidentKind
    state: State
    began: datetime
    opened: datetime
    closed: datetime | None
    hits: tuple[Hit, ...]
    """Those that are open first, and worst first."""
    host: str | None = None
    """The machine that turned slow."""
    owner: str | None = None
    ticket: str | None = None
    decisions: tuple[Decision, ...] = ()
    """All that was said of it, oldest first."""

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(hit.case for hit in self.hits))

    @property
    def case_count(self) -> int:
        """One name may run on several kinds of hardware, and then counts for each."""
        return len({hit.series or hit.case for hit in self.hits})

    @property
    def change(self) -> float | None:
        """The median over its cases, in speed if that changed: +0.05 is 5% worse."""
        sized = [hit.finding for hit in self.hits if hit.finding.change is not None]
        check = "speed" if any(finding.check == "speed" for finding in sized) else sized and sized[0].check
        changes = [
            finding.change for finding in sized if finding.check == check and finding.change is not None
        ]
        return median(changes) if changes else None

    @property
    def suspects(self) -> list[Suspect]:
        """For each key, the change that most of its cases show; the commonest first."""
        by_key: dict[str, Suspect] = {}
        for suspect, _ in Counter(suspect for hit in self.hits for suspect in hit.suspects).most_common():
            by_key.setdefault(suspect.key, suspect)
        return list(by_key.values())

    @property
    def notes(self) -> list[Decision]:
        """An empty note takes back the one before it."""
        notes: list[Decision] = []
        for decision in self.decisions:
            if decision.action == "note":
                notes = [*notes, decision] if decision.text else notes[:-1]
        return notes

    @property
    def fails(self) -> bool:
        """Whether it fails the gate now. A slow machine never does."""
        return self.kind != "machine" and any(hit.fails for hit in self.hits)

    @property
    def muted_until(self) -> datetime | None:
        """Where all of its open cases are muted: when the first is heard again."""
        times = [hit.muted_until for hit in self.hits if hit.state == "open"]
        return None if None in times else min(filter(None, times), default=None)

    def cases_with(self, suspect: Suspect) -> int:
        """How many of its cases have a suspect of that key."""
        return len(
            {
                hit.series or hit.case
                for hit in self.hits
                if any(each.key == suspect.key for each in hit.suspects)
            }
        )


def incident_to_json(incident: Incident) -> dict[str, Any]:
    """An incident as `incidents --json` prints it."""
    return {
        "id": incident.id,
        "suite": incident.suite,
        "branch": incident.branch,
        "kind": incident.kind,
        "state": incident.state,
        **_times(incident),
        "cases": incident.cases,
        "change": incident.change,
        "suspects": [asdict(suspect) for suspect in incident.suspects],
        "host": incident.host,
        "owner": incident.owner,
        "ticket": incident.ticket,
        "notes": [_said(note) for note in incident.notes],
        "decisions": [{"action": each.action, **_said(each)} for each in incident.decisions],
        "hits": [_hit_to_json(hit) for hit in incident.hits],
    }


def _times(item: Incident | Hit) -> dict[str, str | None]:
    times = {name: getattr(item, name) for name in ("began", "opened", "closed", "muted_until")}
    return {name: time and time.isoformat() for name, time in times.items()}


def _said(decision: Decision) -> dict[str, str | None]:
    return {"text": decision.text, "who": decision.who, "time": decision.time.isoformat()}


def _hit_to_json(hit: Hit) -> dict[str, Any]:
    return {
        **{
            name: getattr(hit, name)
            for name in ("case", "series", "state", "last_good", "first_bad", "last_bad")
        },
        **_times(hit),
        "cause": hit.cause,
        "finding": finding_to_json(hit.finding),
        "suspects": [asdict(suspect) for suspect in hit.suspects],
        "profile": hit.profile and difference_to_json(hit.profile),
        "why": cause_to_json(hit.slowdown),
    }
