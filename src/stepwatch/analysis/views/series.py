"""One series with all that the gate found along it, as a report may ask for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.views.bands import Band, Boundary, band_of, changes_of
from stepwatch.analysis.views.margins import Margin, margins_of
from stepwatch.model.decision import Decision
from stepwatch.model.history import History
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.metrics import Metric
from stepwatch.model.run import RunInfo
from stepwatch.model.series import Identity
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class Series:
    """One that has no verdict has been left by its case, or else has only profiled runs and no subject either."""

    key: str
    title: str
    identity: Identity
    metrics: Mapping[str, Metric]
    verdict: Verdict | None = None
    subject: Subject | None = None
    curves: Sequence[Curve] = ()
    hits: Sequence[tuple[Incident, Hit]] = ()
    others: Sequence[RunInfo] = ()
    """The runs that it shows and that no verdict rests on: profiled ones, and those that were set aside."""
    set_aside: Mapping[str, Decision] = field(default_factory=dict)

    @property
    def main(self) -> Curve | None:
        """Its speed, or else the first of the user's own metrics."""
        return next((curve for curve in self.curves if curve.check.is_main), None)

    def run_ids(self) -> list[str]:
        """Oldest first."""
        line = self.subject.line if self.subject else None
        histories = filter(None, (line.history, line.reruns, line.proposed)) if line else ()
        times = {
            run: time
            for each in histories
            for run, time in zip(each["id"], each["time"].tolist(), strict=True)
        }
        times |= {run.id: run.time.timestamp() for run in self.others}
        return sorted(times, key=times.__getitem__)

    def landmarks(self) -> set[str | None]:
        """The runs that a reader is sent to: the newest, and both sides of each change."""
        sides: list[Hit | Verdict] = [*(hit for _, hit in self.hits), *filter(None, [self.verdict])]
        ends = {run for each in sides for run in (each.last_good, each.first_bad)}
        return ends | {self.subject.newest.id if self.subject else None}

    def judged_ids(self) -> set[str]:
        return set(self.subject.line.judged["id"]) if self.subject else set()

    def neighbours(self) -> tuple[str | None, str | None]:
        """The keys of the series that its case had before, and has gone on to."""
        both = (self.subject.predecessor, self.subject.successor) if self.subject else (None, None)
        earlier, later = (each.history.key if each else None for each in both)
        return earlier, later

    def run_before(self) -> tuple[str, str] | None:
        """The series and the id of its case's last good run before this series began."""
        if not (self.subject and self.subject.predecessor):
            return None
        good = self.subject.predecessor.history.good()
        ids = good["id"][good["time"] <= self.subject.line.judged["time"][0]]
        return (good.key, ids[-1]) if len(ids) else None

    def series_with(self, run: str) -> str | None:
        """The last good run before a failure may have had another workload."""
        subject = self.subject
        while subject and run not in subject.history["id"]:
            subject = subject.predecessor
        return subject.history.key if subject else None

    @property
    def foremost(self) -> Curve | None:
        """What has regressed, or else `main`."""
        regressed = {(hit.finding.check, hit.finding.figure) for _, hit in self.hits if hit.state == "open"}
        curves = (curve for curve in self.curves if (curve.check.name, curve.check.metric.name) in regressed)
        return next(curves, self.main)

    def bands(self) -> dict[str, Band]:
        """By metric."""
        curves = (curve for curve in self.curves if not curve.check.watch.over_median)
        return {curve.check.metric.name: band for curve in curves if (band := band_of(curve))}

    def changes(self) -> list[Boundary]:
        """One that is all of a regression has the size that its incident gives."""
        sizes = {
            (hit.finding.figure, hit.first_bad): hit.finding.change
            for _, hit in self.hits
            if not hit.worsened
        }
        found = (change for curve in self.curves if curve.check.is_main for change in changes_of(curve))
        return [replace(each, change=sizes.get((each.metric, each.run)) or each.change) for each in found]

    def margins(self, runs: Sequence[RunInfo], figures: Mapping[str, Floats]) -> list[Margin]:
        """Of the runs that it shows, whose figures are given by metric."""
        ids = np.array([run.id for run in runs], object)
        return margins_of(
            self.curves, self.metrics, runs, History(self.key, self.identity, {"id": ids}, figures)
        )
