"""One series as the site's scripts read it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress, pairwise
from operator import ne
from typing import Any

from stepwatch.analysis.stats.tracking import LEARNING
from stepwatch.analysis.verdicts.figures import Curve
from stepwatch.analysis.verdicts.findings import GOOD_RUNS
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.metrics import METRICS, Metric
from stepwatch.model.run import RunInfo
from stepwatch.model.series import Identity, title
from stepwatch.model.verdict import Acceptance, Verdict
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
    runs: Sequence[RunInfo]
    curves: Sequence[Curve]
    accepted: Sequence[Acceptance]

    def landmarks(self) -> set[str | None]:
        """The runs that a reader is sent to: the newest, and both sides of each change."""
        speed, verdict = self.curves[0], self.verdict
        rows = [change.index - side for change in speed.detection.changes for side in (0, 1)]
        return {verdict.run, verdict.last_good, verdict.first_bad, *speed.runs["id"][rows]}


def overview_row(series: Series) -> dict[str, Any]:
    """What the overview shows of a series. Its figures are those of the newest good run."""
    verdict, newest = series.verdict, series.runs[-1]
    own = [run for run in series.runs if run.context.base_branch == newest.context.base_branch]
    good = next((run for run in reversed(own) if run.outcome == "ok"), None)
    speed, known = series.curves[0], good or newest
    return {
        **series.identity,
        "key": verdict.series,
        "title": _name(verdict, series.identity),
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
        "noise": speed.detection.noise if len(speed.values) > LEARNING else None,
        "spark": [_short(value, 4) for value in speed.values[-_SPARK_RUNS:].tolist()],
    }


def series_data(series: Series, steps_files: Mapping[str, str]) -> dict[str, Any]:
    """Every run, each with only the facts that differ from the run before, and what the detector found."""
    positions = {run.id: position for position, run in enumerate(series.runs)}
    bands = {
        _key(METRICS[curve.source]): _band(curve, positions)
        for curve in series.curves
        if not curve.figure.over_median
    }
    return {
        "runs": list(_records(series.runs, steps_files)),
        "bands": bands,
        "changes": list(_changes(series, positions)),
        "accepted": [
            {"run": a.run, "check": a.metric, "reason": a.reason, "who": a.who} for a in series.accepted
        ],
    }


def _name(verdict: Verdict, identity: Identity) -> str:
    """Namesakes are told apart as by the verdict, but more briefly where the accelerator alone does it."""
    plain, accelerator = title(identity["name"], identity["labels"]), identity["accelerator"]
    traits = set(verdict.name.removeprefix(plain).strip(" ()").split(", "))
    hardware = {f"{key}={identity[key]}" for key in ("accelerator", "architecture")}
    return f"{plain} on {accelerator}" if accelerator and traits <= hardware else verdict.name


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
    """Each level in the units of its own runs, which the curve has scaled where the measuring rule changed."""
    if len(curve.values) <= LEARNING:
        return None
    levels, ids, raw = [], curve.runs["id"], curve.runs.values(curve.source)
    for level in curve.detection.levels:
        edges = [level.begin, *(seam for seam in curve.seams if level.begin < seam < level.end), level.end]
        for begin, end in pairwise(edges):
            ratio = level.value / curve.values[begin]
            value = _short(raw[begin] * (ratio if curve.source == curve.figure.column else 1 / ratio))
            if value and ids[begin] in positions and ids[end - 1] in positions:
                levels.append([positions[ids[begin]], positions[ids[end - 1]], value])
    return {"levels": levels, "noise": _short(curve.detection.noise)}


def _changes(series: Series, positions: Mapping[str, int]) -> Iterator[dict[str, Any]]:
    speed = series.curves[0]
    ids = speed.runs["id"]
    for change in speed.detection.changes:
        near = ids[max(change.index - GOOD_RUNS, 0) : change.index + 1]
        if all(run in positions for run in near):
            *good, bad = (series.runs[positions[run]] for run in near)
            suspects = [asdict(suspect) for suspect in find_suspects(good, [bad])]
            yield {"run": bad.id, "before": good[-1].id, "change": change.change, "suspects": suspects}
