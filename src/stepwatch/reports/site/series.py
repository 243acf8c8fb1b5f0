"""One series as the site's scripts read it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from operator import ne
from typing import Any

from stepwatch.analysis.gate.causes import good_rows
from stepwatch.analysis.gate.curves import Curve, levels_of
from stepwatch.analysis.gate.standing import LEARNING, noise_of
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.metrics import METRICS, Metric
from stepwatch.model.run import RunInfo
from stepwatch.model.series import Identity, title
from stepwatch.model.verdict import Verdict
from stepwatch.reports.terminal.verdicts import telling_reasons


def _key(metric: Metric) -> str:
    return metric.step_time_field or metric.name


FIGURES = {_key(metric): metric for metric in METRICS.values()}
_SPARK_RUNS = 60
_FRAMEWORKS = ("jax", "torch")
_NOTHING: Mapping[str, Any] = {}


@dataclass(frozen=True)
class Series:
    """A verdict and its runs: those of the branch, oldest first, then any of a pull request."""

    verdict: Verdict
    identity: Identity
    distinctions: Mapping[str, Any]
    runs: Sequence[RunInfo]
    curves: Sequence[Curve]
    hits: Sequence[tuple[Incident, Hit]]

    @property
    def speed(self) -> Curve | None:
        return next((curve for curve in self.curves if curve.check.is_main), None)

    def landmarks(self) -> set[str | None]:
        """The runs that a reader is sent to: the newest, and both sides of each change."""
        ends = [run for _, hit in self.hits for run in (hit.last_good, hit.first_bad)]
        return {self.verdict.run, self.verdict.last_good, self.verdict.first_bad, *ends}


def overview_row(series: Series) -> dict[str, Any]:
    """What the overview shows of a series. Its figures are those of the newest good run."""
    verdict, newest = series.verdict, series.runs[-1]
    own = [run for run in series.runs if run.context.base_branch == newest.context.base_branch]
    good = next((run for run in reversed(own) if run.outcome == "ok"), None)
    speed, known = series.speed, good or newest
    return {
        **series.identity,
        "key": verdict.series,
        "title": _name(series),
        "nodes": known.facts.get("nodes"),
        "version": next((f"{key} {known.suspects[key]}" for key in _FRAMEWORKS if key in known.suspects), ""),
        "verdict": verdict.verdict,
        "change": verdict.change,
        "interval": verdict.interval,
        "failed": verdict.failed,
        "reasons": telling_reasons(verdict),
        "lastGood": verdict.last_good,
        "firstBad": verdict.first_bad,
        "run": newest.id,
        "time": round(newest.time.timestamp()),
        "outcome": newest.outcome,
        "problem": newest.diagnosis and newest.diagnosis.message,
        "branch": newest.context.branch,
        "base": newest.context.base_branch,
        "runs": len(series.runs),
        "figures": _figures(good) if good else {},
        "noise": noise_of(speed).sd if speed and len(speed.runs) >= LEARNING else None,
        "spark": [_short(value, 4) for value in _spark(speed)],
    }


def series_data(series: Series, steps_files: Mapping[str, str]) -> dict[str, Any]:
    """Every run, each with only the facts that differ from the run before, and what the detector found."""
    positions = {run.id: position for position, run in enumerate(series.runs)}
    curves = [curve for curve in series.curves if not curve.check.watch.over_median]
    return {
        "runs": list(_records(series.runs, steps_files)),
        "bands": {_key(curve.check.metric): _band(curve, positions) for curve in curves},
        "changes": list(_changes(series, positions)),
        "accepted": [
            {"run": mark.run, "check": mark.check, "reason": decision.text, "who": decision.who}
            for incident, hit in series.hits
            for decision in incident.decisions
            for mark in decision.marks
            if decision.action == "accept" and hit.state == "accepted" and mark.series == hit.series
        ],
    }


def _spark(curve: Curve | None) -> list[float]:
    return (
        []
        if curve is None
        else [math.exp(min(cost, 50)) for cost in curve.trace.costs[-_SPARK_RUNS:].tolist()]
    )


def _name(series: Series) -> str:
    """Namesakes are told apart as by the verdict, but more briefly where the accelerator alone does it."""
    identity, keys = series.identity, series.distinctions.keys()
    if identity["accelerator"] and keys and keys <= {"accelerator", "architecture"}:
        return f"{title(identity['name'], identity['labels'])} on {identity['accelerator']}"
    return series.verdict.name


def _records(runs: Sequence[RunInfo], steps_files: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    before = (_NOTHING,) * 3
    for run in runs:
        now = (run.facts, run.suspects, _about(run))
        optional = {
            "diagnosis": run.diagnosis and asdict(run.diagnosis),
            "warnings": [note.message for note in run.warnings],
            "steps": steps_files.get(run.id),
            "proposed": run.context.base_branch is not None,
        }
        yield {
            "id": run.id,
            "time": round(run.time.timestamp()),
            "outcome": run.outcome,
            "count": run.summary.count,
            "figures": list(_figures(run).values()),
            "delta": list(map(_delta, before, now)),
            **{key: value for key, value in optional.items() if value},
        }
        before = now


def _about(run: RunInfo) -> dict[str, Any]:
    own = {"trainer": run.trainer, "rule": run.summary.rule, "trial": run.trial, "command": run.command}
    return {**vars(run.context), **own}


def _delta(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What is new or has changed, and None for what has gone."""
    if list(before) == list(after):  # as on most nights, and several times quicker
        return dict(compress(after.items(), map(ne, before.values(), after.values())))
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    return changed | dict.fromkeys(before.keys() - after.keys())


def _figures(run: RunInfo) -> dict[str, float | None]:
    time = run.summary.step_time
    known = {**run.summary.metrics, **(vars(time) if time else {})}
    return {name: _short(known.get(name)) for name in FIGURES}


def _short(value: float | None, digits: int = 6) -> float | None:
    return float(f"{value:.{digits}g}") if value is not None and math.isfinite(value) else None


def _band(curve: Curve, positions: Mapping[str, int]) -> dict[str, Any] | None:
    if len(curve.runs) < LEARNING:
        return None
    ids = curve.runs["id"]
    levels = [
        [positions[ids[begin]], positions[ids[end - 1]], _short(value)]
        for begin, end, value in levels_of(curve)
        if ids[begin] in positions and ids[end - 1] in positions
    ]
    return {"levels": levels, "noise": _short(noise_of(curve).sd)}


def _changes(series: Series, positions: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    speed = series.speed
    for shift in speed.followed.shifts if speed and speed.followed else ():
        assert speed
        near = speed.runs["id"][[*good_rows(speed, shift), shift.begin]]
        if len(near) > 1 and all(run in positions for run in near):
            *good, bad = (series.runs[positions[run]] for run in near)
            suspects = [asdict(suspect) for suspect in find_suspects(good, [bad])]
            change = speed.scale.change(shift.before, shift.after - shift.before)
            yield {"run": bad.id, "before": good[-1].id, "change": change, "suspects": suspects}
