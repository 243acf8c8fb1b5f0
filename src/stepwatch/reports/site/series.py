"""One series as the site's scripts read it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.run.references import shares_of
from stepwatch.analysis.views.bands import band_of, chance_of, changes_of
from stepwatch.model.decision import Decision
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.metrics import METRICS, STEP_TIME, Metric
from stepwatch.model.reference import Reference
from stepwatch.model.run import RunInfo
from stepwatch.model.series import Identity, framework_of
from stepwatch.model.verdict import Verdict
from stepwatch.reports.site.html import rounded
from stepwatch.reports.site.incidents import hit_data
from stepwatch.reports.terminal.verdicts import telling_reasons

_SPARK_RUNS = 60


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


def metric_data(metric: Metric) -> dict[str, Any]:
    return {
        **{name: getattr(metric, name) for name in ("title", "unit", "better", "headline")},
        "statistic": metric.step_time_field,
        "ofAStep": metric.is_step_time,
        "tellsSpeed": metric.tells_speed,
    }


def overview_row(series: Series, runs: Sequence[RunInfo], reference: Reference | None) -> dict[str, Any]:
    """What the overview shows of a series. Its figures are those of the newest good run."""
    newest, good = newest_and_good(series, runs)
    subject, main = series.subject, series.main
    figures = {name: good.summary.value_of(name) for name in series.metrics} if good else {}
    return {
        **series.identity,
        "key": series.key,
        "title": series.title,
        **_verdict_data(series.verdict, "former" if subject else "unjudged"),
        "marks": list(_marks(series, newest, good)),
        "run": newest.id,
        "time": round(newest.time.timestamp()),
        "outcome": newest.outcome,
        "problem": newest.diagnosis and newest.diagnosis.message,
        "version": framework_of(newest),
        "good": good and {"time": round(good.time.timestamp()), "version": framework_of(good)},
        "branch": newest.context.branch,
        "base": newest.context.base_branch,
        "runs": len(runs),
        "metrics": {
            name: metric_data(own) for name, own in series.metrics.items() if own != METRICS.get(name)
        },
        "main": main.check.metric.name if main else STEP_TIME,
        "figures": {name: value for name, value in figures.items() if value is not None},
        "spark": rounded(main.check.values(main.runs.take(slice(-_SPARK_RUNS, None)))) if main else [],
        "reference": reference and asdict(reference),
        "shares": _shares(good, reference, series) if good else {},
        "predecessor": subject and subject.predecessor and subject.predecessor.history.key,
        "successor": subject and subject.successor and subject.successor.history.key,
    }


def newest_and_good(series: Series, runs: Sequence[RunInfo]) -> tuple[RunInfo, RunInfo | None]:
    """Among the runs that are judged, if any are."""
    ids = set(series.subject.line.judged["id"]) if series.subject else set()
    own = [run for run in runs if run.id in ids] or runs
    return own[-1], next((run for run in reversed(own) if run.outcome == "ok"), None)


def series_data(
    series: Series, runs: Sequence[RunInfo], records: Sequence[dict[str, Any]], reference: Reference | None
) -> dict[str, Any]:
    """The records of its runs with their figures, and what the gate found along them."""
    values = np.array([[run.summary.value_of(name) for name in series.metrics] for run in runs], np.float64)
    told = np.flatnonzero(~np.isnan(values).all(axis=0))
    for run, record, figures in zip(runs, records, rounded(values[:, told]), strict=True):
        record["figures"] = figures
        if reference:
            record["shares"] = _shares(run, reference, series)
        if decision := series.set_aside.get(run.id):
            record["aside"] = {"reason": decision.text, "who": decision.who}
    curves = [curve for curve in series.curves if not curve.check.watch.over_median]
    return {
        "metrics": [name for place, name in enumerate(series.metrics) if place in told],
        "runs": records,
        "bands": {curve.check.metric.name: asdict(band) for curve in curves if (band := band_of(curve))},
        "chance": chance_of(series.main) if series.main else None,
        "changes": [
            asdict(change) for curve in curves if curve.check.is_main for change in changes_of(curve)
        ],
        "hits": [_hit_with_its_end(incident, hit, series.subject) for incident, hit in series.hits],
        "failures": list(_other_failures(series, runs)),
    }


def _verdict_data(verdict: Verdict | None, otherwise: str) -> dict[str, Any]:
    if verdict is None:
        return {"verdict": otherwise, "failed": [], "reasons": [], "incidents": []}
    return {
        **{
            name: getattr(verdict, name)
            for name in ("verdict", "figure", "change", "interval", "failed", "incidents")
        },
        "reasons": telling_reasons(verdict),
        "lastGood": verdict.last_good,
        "firstBad": verdict.first_bad,
    }


def _marks(series: Series, newest: RunInfo, good: RunInfo | None) -> Iterator[str]:
    """An acceptance marks a series for as long as what was accepted lasts, and nothing else is wrong with it."""
    verdict, newest_ids = series.verdict, (newest.id, good.id if good else newest.id)
    accepted = (hit for _, hit in series.hits if hit.state == "accepted")
    lasts = any(hit.last_bad in newest_ids or hit.last_good == newest.id for hit in accepted)
    is_told = verdict is not None and any(note.code == "accepted" for note in verdict.reasons)
    if (lasts or is_told) and not (verdict and verdict.failed):
        yield "accepted"
    if verdict and verdict.muted:
        yield "muted"
    if newest.outcome != "ok":
        yield "failing"
    if any(hit.finding.check == "silence" and hit.state == "open" for _, hit in series.hits):
        yield "silent"


def _shares(run: RunInfo, reference: Reference | None, series: Series) -> dict[str, float | None]:
    return {
        each.metric.name: each.share
        for each in shares_of(run, [reference] if reference else [], series.metrics)
    }


def _hit_with_its_end(incident: Incident, hit: Hit, subject: Subject | None) -> dict[str, Any]:
    decided = [
        each for each in incident.decisions if each.action in ("accept", "invalid") and hit.state != "fixed"
    ]
    return hit_data(hit, subject) | {
        "incident": incident.id,
        "kind": incident.kind,
        "why": decided[-1].text if decided else None,
        "who": decided[-1].who if decided else None,
    }


def _other_failures(series: Series, runs: Sequence[RunInfo]) -> Iterator[dict[str, Any]]:
    """Each stretch of runs with one bad outcome that raised no incident, such as preemptions."""
    raised = [
        (hit.began, hit.closed if hit.state == "fixed" else None) for _, hit in series.hits if hit.cause
    ]

    def outcome(run: RunInfo) -> str:
        in_incident = any(
            began <= run.time and (closed is None or run.time < closed) for began, closed in raised
        )
        return "ok" if in_incident or run.id in series.set_aside else run.outcome

    for kind, stretch in groupby(runs, outcome):
        if kind != "ok":
            ids = [run.id for run in stretch]
            yield {"run": ids[0], "runs": len(ids)}
