"""An incident: one change and all the cases that it hit. It is the sum of its events, which are only added to."""

from collections import Counter
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from stepwatch.model.bisection import Commit
from stepwatch.model.decision import Decision
from stepwatch.model.policy import SPEED
from stepwatch.model.profile import Difference
from stepwatch.model.ranks import Slowdown, cause_to_json
from stepwatch.model.verdict import Finding, Suspect, difference_to_json, finding_to_json

IncidentKind = Literal["regression", "failure", "silence", "machine"]
State = Literal["open", "fixed", "accepted", "invalid", "withdrawn"]
EventKind = Literal["opened", "joined", "worsened", "explained", "closed", "reopened", "withdrawn"]

ID_LENGTH = 7


class KindOfIncident(NamedTuple):
    fails: bool
    """Whether it fails the gate."""
    verb: str
    """What its cases did."""
    ending: str
    """What is said of a case that is well again."""


KINDS: dict[IncidentKind, KindOfIncident] = {
    "regression": KindOfIncident(True, "regressed", "back where it was"),
    "failure": KindOfIncident(True, "failed", "ran well again"),
    "silence": KindOfIncident(True, "stopped", "reported again"),
    "machine": KindOfIncident(False, "ran on it", "as fast on that host as on the others"),
}


@dataclass(frozen=True, kw_only=True)
class Hit:
    """One check that an incident made fail in one case. Runs are named by their ids."""

    case: str
    """Its name and labels."""
    series: str
    finding: Finding
    """At its worst level."""
    since: datetime
    """When the last run began that was surely good."""
    began: datetime
    opened: datetime
    closed: datetime | None = None
    state: State = "open"
    left: float | None = None
    """The change that is left, where a part of it was mended."""
    worsened: datetime | None = None
    """When the newest of its further small steps was noticed."""
    suspects: tuple[Suspect, ...] = ()
    last_good: str | None = None
    first_bad: str | None = None
    last_bad: str | None = None
    cause: str | None = None
    """Of a failure: the code of its newest diagnosis."""
    sketched: datetime | None = None
    """Of one that an earlier release raised, and kept no figures of: up to when that had followed it."""
    muted_until: datetime | None = None
    profile: Difference | None = None
    slowdown: Slowdown | None = None
    """These last three are no part of the record."""

    @property
    def key(self) -> tuple[str, str]:
        """What tells it from the other hits of its incident."""
        return self.series, self.finding.check

    @property
    def fails(self) -> bool:
        return self.state == "open" and self.muted_until is None


@dataclass(frozen=True)
class Culprit:
    """What a bisection found."""

    causes: tuple[Suspect, ...]
    commits: tuple[Commit, ...] = ()


@dataclass(frozen=True, kw_only=True)
class About:
    """What an incident is given once, when it opens."""

    id: str
    """Empty for a group of regressions in a comparison or a pull request, which has no record."""
    suite: str | None
    branch: str | None
    kind: IncidentKind
    host: str | None = None
    """The machine that turned slow."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """One entry in an incident's record. It never changes."""

    about: About
    number: int
    """Its place among the incident's events, from 0."""
    time: datetime
    """Of the run or the decision that caused it."""
    event: EventKind
    reason: str
    is_news: bool = True
    """Whether it is worth a post."""
    by_settings: bool = False
    """Whether a change to the suite's checks caused it."""
    hits: tuple[Hit, ...] = ()
    """Those that it added or changed, as they then stood."""
    culprit: Culprit | None = None
    owner: str | None = None
    """Who looked after its cases then, by the suite."""

    @property
    def id(self) -> str:
        return f"{self.about.id}-{self.number}"


@dataclass(frozen=True, kw_only=True)
class Incident(About):
    hits: tuple[Hit, ...]
    """Those that are open first, and worst first."""
    events: tuple[Event, ...] = ()
    owner: str | None = None
    ticket: str | None = None
    decisions: tuple[Decision, ...] = ()
    """All that was said of it, oldest first."""

    @property
    def state(self) -> State:
        """Of one that is closed: that of a case which is still slow, or else of one that was fixed."""
        states = {hit.state for hit in self.hits}
        order: tuple[State, ...] = ("open", "accepted", "invalid", "fixed")
        return next((state for state in order if state in states), "withdrawn")

    @property
    def began(self) -> datetime:
        """When the first bad run of its worst case began, or else of the case that raised it."""
        return min(self.worst.began, min(self.hits, key=lambda hit: hit.opened).opened)

    @property
    def opened(self) -> datetime:
        """When the run began that raised it."""
        return min(hit.opened for hit in self.hits)

    @property
    def closed(self) -> datetime | None:
        """When the run began that closed it, or the time of the decision."""
        return None if self.state == "open" else max(hit.closed or hit.opened for hit in self.hits)

    @property
    def cases(self) -> list[str]:
        return list(dict.fromkeys(hit.case for hit in self._borne_out))

    @property
    def case_count(self) -> int:
        """One name may run on several kinds of hardware, and then counts for each."""
        return len({hit.series or hit.case for hit in self._borne_out})

    @property
    def worst(self) -> Hit:
        """In speed, if that changed."""
        return min(self._borne_out, key=by_size)

    @property
    def change(self) -> float | None:
        """That of its worst case, at its worst level: +0.05 is 5% worse."""
        return self.worst.finding.change

    @property
    def culprit(self) -> Culprit | None:
        return next(filter(None, (event.culprit for event in reversed(self.events))), None)

    @property
    def suspects(self) -> list[Suspect]:
        """The culprit; or those of its worst case, and then what most of its cases have besides."""
        if self.culprit:
            return list(self.culprit.causes)
        by_key = {suspect.key: suspect for suspect in self.worst.suspects}
        counts = Counter(suspect for hit in self._borne_out for suspect in hit.suspects)
        for suspect, hits in counts.most_common():
            if 2 * hits > len(self._borne_out):
                by_key.setdefault(suspect.key, suspect)
        return list(by_key.values())

    @property
    def notes(self) -> list[Decision]:
        return [decision for decision in self.decisions if decision.action == "note"]

    @property
    def fails(self) -> bool:
        """Whether it fails the gate now."""
        return KINDS[self.kind].fails and any(hit.fails for hit in self.hits)

    @property
    def muted_until(self) -> datetime | None:
        """Where all of its open cases are muted: when the first is heard again."""
        times = [hit.muted_until for hit in self.hits if hit.state == "open"]
        return None if None in times else min(filter(None, times), default=None)

    @property
    def _borne_out(self) -> list[Hit]:
        return [hit for hit in self.hits if hit.state != "withdrawn"] or list(self.hits)

    def cases_with(self, suspect: Suspect) -> int:
        """How many of its cases have a suspect of that key. All have the culprit."""
        having = (hit for hit in self._borne_out if any(each.key == suspect.key for each in hit.suspects))
        return self.case_count if self.culprit else len({hit.series or hit.case for hit in having})


def by_size(hit: Hit) -> tuple[bool, float, str]:
    """The key that sorts hits worst first."""
    return hit.finding.check != SPEED, -(hit.finding.change or 0), hit.case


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
        "culprit": incident.culprit and asdict(incident.culprit),
        "host": incident.host,
        "owner": incident.owner,
        "ticket": incident.ticket,
        "notes": [_said(note) for note in incident.notes],
        "decisions": [{"action": each.action, **_said(each)} for each in incident.decisions],
        "events": [
            {"time": each.time.isoformat(), "event": each.event, "reason": each.reason}
            for each in incident.events
        ],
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
            for name in ("case", "series", "state", "left", "last_good", "first_bad", "last_bad")
        },
        **_times(hit),
        "cause": hit.cause,
        "finding": finding_to_json(hit.finding),
        "suspects": [asdict(suspect) for suspect in hit.suspects],
        "profile": hit.profile and difference_to_json(hit.profile),
        "why": cause_to_json(hit.slowdown),
    }
