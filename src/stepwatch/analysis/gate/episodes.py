"""An episode: a stretch of one case's runs that fails one check, as the runs show it today."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.history import History
from stepwatch.model.incident import Hit, IncidentKind
from stepwatch.model.times import moment
from stepwatch.model.verdict import Finding


@dataclass(frozen=True, kw_only=True, eq=False)
class Episode:
    subject: Subject
    kind: IncidentKind
    hit: Hit
    """Open or fixed: an episode knows of no decision."""
    raised_by: str
    """The id of the run that raised it. An incident is named after its first."""
    latest: float
    """When the last run began that may have been its first bad one."""
    host: str | None = None

    @property
    def window(self) -> tuple[float, float]:
        """The change came after the first of these times, and not after the second."""
        return self.hit.since.timestamp(), self.latest

    def is_told_as(self, hit: Hit) -> bool:
        """Whether a recorded hit is this one. Runs that arrive late or are set aside may have moved its ends."""
        own = self.hit
        if hit.series not in self.subject.history.keys or hit.finding.check != own.finding.check:
            return False
        raised_by_the_same_runs = own.began <= hit.opened
        # In a table of dates, the last good run and the first bad one may have the same time.
        overlaps = own.began == hit.began or (own.since < hit.opened and hit.since < own.opened)
        return overlaps and (hit.state != "withdrawn" or raised_by_the_same_runs)


def episode_of(
    subject: Subject,
    kind: IncidentKind,
    finding: Finding,
    good: History,
    bad: History,
    closed: float | None,
    archive: Archive,
    cause: str | None = None,
) -> Episode:
    """Of a check that fails with its first bad run."""
    began, before, after = float(bad["time"][0]), archive.infos(good["id"]), archive.infos(bad["id"][:1])
    hit = Hit(
        case=bad.title,
        series=bad.key,
        finding=finding,
        since=moment(good["time"][-1] if len(good) else 0),
        began=moment(began),
        opened=moment(began),
        closed=None if closed is None else moment(closed),
        state="open" if closed is None else "fixed",
        suspects=find_suspects(before, after) if before and after else (),
        last_good=good["id"][-1] if len(good) else None,
        first_bad=bad["id"][0],
        last_bad=bad["id"][-1],
        cause=cause,
    )
    return Episode(subject=subject, kind=kind, hit=hit, raised_by=bad["id"][0], latest=began)


def without_overlaps(episodes: Iterable[Episode]) -> Sequence[Episode]:
    """Where several figures tell one story, the first to tell it is enough."""
    kept: list[Episode] = []
    for episode in episodes:
        if not any(_overlap(episode.hit, other.hit) for other in kept):
            kept.append(episode)
    return kept


def _overlap(a: Hit, b: Hit) -> bool:
    return (a.closed is None or b.began < a.closed) and (b.closed is None or a.began < b.closed)
