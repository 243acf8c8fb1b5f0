"""What happened since some time."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.analysis.views.bands import Boundary, changes_of
from stepwatch.analysis.views.spending import Spending, spent_on, total_of
from stepwatch.model.incident import Incident
from stepwatch.model.times import moment
from stepwatch.model.verdict import Suspect


@dataclass(frozen=True)
class Gain:
    case: str
    began: datetime
    change: Boundary
    suspects: tuple[Suspect, ...]


@dataclass(frozen=True)
class Period:
    since: datetime
    opened: Sequence[Incident]
    closed: Sequence[Incident]
    still_open: Sequence[Incident]
    gains: Sequence[Gain]
    """Largest first. The fix of a regression is none."""
    spending: Spending | None


def period_of(
    since: datetime,
    incidents: Sequence[Incident],
    cases: Mapping[str, tuple[Subject, JudgedSuite]],
    archive: Archive,
) -> Period:
    """`cases` are by name."""
    gains = [gain for name, case in cases.items() for gain in _gains(name, *case, since, archive)]
    histories = (subject.history for subject, _ in cases.values())
    spending = total_of(spent_on(each.take(each["time"] >= since.timestamp())) for each in histories)
    return Period(
        since=since,
        opened=[each for each in incidents if each.opened >= since],
        closed=[each for each in incidents if each.closed and each.closed >= since],
        still_open=[each for each in incidents if each.state == "open"],
        gains=sorted(gains, key=lambda gain: gain.change.change or 0),
        spending=spending if spending and spending.device_hours else None,
    )


def _gains(
    name: str, subject: Subject, suite: JudgedSuite, since: datetime, archive: Archive
) -> Iterator[Gain]:
    mended = {each.hit.last_bad for each in suite.hits_of(subject) if each.hit.state == "fixed"}
    for curve in (curve for curve in suite.curves[subject] if curve.check.is_main):
        times = dict(zip(curve.runs["id"], curve.runs["time"].tolist(), strict=True))
        for change in changes_of(curve):
            if not change.worse and change.before not in mended and times[change.run] >= since.timestamp():
                before, after = (archive.infos([run]) for run in (change.before, change.run))
                suspects = find_suspects(before, after) if before and after else ()
                yield Gain(name, moment(times[change.run]), change, suspects)
