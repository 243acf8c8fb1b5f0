"""One series as the site's scripts read it."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

import numpy as np

from stepwatch.analysis.run.references import shares_of
from stepwatch.analysis.views.margins import Margin
from stepwatch.analysis.views.series import Series
from stepwatch.model.headlines import what_happened
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.metrics import METRICS, STEP_TIME, Metric
from stepwatch.model.reference import Reference
from stepwatch.model.run import RunInfo
from stepwatch.model.series import framework_of
from stepwatch.model.verdict import Finding, Verdict
from stepwatch.reports.site.html import rounded
from stepwatch.reports.site.incidents import hit_data, words_of
from stepwatch.reports.terminal.verdicts import telling_reasons

_SPARK_RUNS = 60
_COST_DIGITS = 6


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
    earlier, later = series.neighbours()
    figures = dict(zip(series.metrics, _figures(good, series), strict=True)) if good else {}
    return {
        **series.identity,
        "key": series.key,
        "title": series.title,
        "names": [series.title, *([series.verdict.name] if series.verdict else [])],
        "incidentWords": [words_of(incident) for incident, _ in series.hits],
        **_verdict_data(series.verdict, "former" if series.subject else "unjudged"),
        "marks": list(_marks(series, newest)),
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
        "main": series.main.check.metric.name if series.main else STEP_TIME,
        "figures": {name: value for name, value in figures.items() if value is not None},
        "trend": _trend(series),
        "reference": reference and asdict(reference),
        "shares": _shares(good, reference, series) if good else {},
        "predecessor": earlier,
        "successor": later,
    }


def newest_and_good(series: Series, runs: Sequence[RunInfo]) -> tuple[RunInfo, RunInfo | None]:
    """Among the runs that are judged, if any are."""
    ids = series.judged_ids()
    own = [run for run in runs if run.id in ids] or runs
    return own[-1], next((run for run in reversed(own) if run.outcome == "ok"), None)


def series_data(
    series: Series, runs: Sequence[RunInfo], records: Sequence[dict[str, Any]], reference: Reference | None
) -> dict[str, Any]:
    """The records of its runs with their figures, and what the gate found along them."""
    values = np.array([_figures(run, series) for run in runs], np.float64)
    told = np.flatnonzero(~np.isnan(values).all(axis=0))
    margins = series.margins(runs, dict(zip(series.metrics, values.T, strict=True)))
    for run, record, figures in zip(runs, records, rounded(values[:, told]), strict=True):
        record["figures"] = figures
        if reference:
            record["shares"] = _shares(run, reference, series)
        if decision := series.set_aside.get(run.id):
            record["aside"] = {"reason": decision.text, "who": decision.who}
    return {
        "metrics": [name for place, name in enumerate(series.metrics) if place in told],
        "runs": records,
        "bands": {name: asdict(band) for name, band in series.bands().items()},
        "margins": [_margin_data(margin) for margin in margins],
        "changes": [asdict(change) for change in series.changes()],
        "runBefore": series.run_before(),
        "hits": [_hit_with_its_end(incident, hit, series) for incident, hit in series.hits],
        "failures": list(_other_failures(series, runs)),
    }


def _trend(series: Series) -> dict[str, Any]:
    if not (curve := series.foremost):
        return {"values": []}
    check, newest = curve.check, curve.runs.take(slice(-_SPARK_RUNS, None))
    return {"metric": check.metric.name, "title": check.title, "values": rounded(check.values(newest))}


def _figures(run: RunInfo, series: Series) -> list[float | None]:
    """In the order of the series' metrics."""
    figures = run.all_metrics
    time = run.summary.step_time
    return [
        getattr(time, metric.step_time_field, None) if metric.step_time_field else figures.get(name)
        for name, metric in series.metrics.items()
    ]


def _margin_data(margin: Margin) -> dict[str, Any]:
    """The metric itself must also move by `least`, and by `leastShare`. `bases` has each with its first run's place."""
    check, bases = margin.check, margin.bases
    return {
        "name": f"{check.name} {check.metric.name}",
        "metric": margin.shown,
        "costs": margin.costs.round(_COST_DIGITS).tolist(),
        "bases": [(next(places), basis) for basis, places in groupby(range(len(bases)), bases.__getitem__)],
        "share": margin.share,
        "least": check.watch.least_rise,
        "leastShare": check.least_own_share,
        "isMeasured": margin.is_measured,
        "words": what_happened(Finding(check=check.name, kind="regressed")),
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


def _marks(series: Series, newest: RunInfo) -> Iterator[str]:
    """An acceptance marks a series while nothing else is wrong with it."""
    verdict = series.verdict
    if verdict and verdict.accepted and not verdict.failed:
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


def _hit_with_its_end(incident: Incident, hit: Hit, series: Series) -> dict[str, Any]:
    decided = [
        each for each in incident.decisions if each.action in ("accept", "invalid") and hit.state != "fixed"
    ]
    return hit_data(hit, series) | {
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
