"""Fast but wrong is a failure: the gate's comparison of loss curves.

Steps are costly to load, so each series' newest curve is first held against a single earlier one.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from stepwatch.analysis.verdicts import losses
from stepwatch.analysis.verdicts.figures import Curve, Figure, as_one_level, curve_of, judged
from stepwatch.analysis.verdicts.findings import Finding, good_runs
from stepwatch.analysis.verdicts.gating import accepted_row
from stepwatch.analysis.verdicts.lines import Lineage
from stepwatch.model.history import History
from stepwatch.model.run import Run
from stepwatch.store.store import Store

_FINAL_LOSS = Figure("loss", "the final loss", "final_loss", losses.LEAST_GAP)
_BASELINE_RUNS = 10
_SCREEN = 4.0
"""Standard deviations of the final loss by which two curves must differ for more to be loaded."""


def loss_findings(store: Store, lines: Sequence[Lineage], accepted: Collection[str]) -> list[Finding | None]:
    """For each line, whether its newest good run learned something else than its baseline did."""
    goods = [good_runs(line.judged) for line in lines]
    plain = [_final_losses(line, good) for line, good in zip(lines, goods, strict=True)]
    flat = [as_one_level(curve) for curve in plain]
    moving = iter(judged([curve for curve, known in zip(plain, flat, strict=True) if not known]))
    curves = [known or next(moving) for known in flat]
    baselines = [
        list(_baselines(curve, accepted, line.proposed is not None)) if len(good) else []
        for line, good, curve in zip(lines, goods, curves, strict=True)
    ]
    ids = [
        run for good, found in zip(goods, baselines, strict=True) if found for run in _screened(good, found)
    ]
    runs = {run.id: run for run in _load(store, ids)}
    findings: list[Finding | None] = []
    for line, good, curve, found in zip(lines, goods, curves, baselines, strict=True):
        findings.append(None)
        if found and good["id"][-1] not in accepted:
            newest, earlier = (runs[run] for run in _screened(good, found))
            screen = max(losses.LEAST_GAP, _SCREEN * curve.detection.noise)
            if not losses.same_seed_and_data(earlier, newest) or losses.departure([earlier], newest, screen):
                findings[-1] = _finding(store, found, newest, curve.runs, line.proposed and good)
    return findings


def _final_losses(line: Lineage, newest: History) -> Curve:
    """Only runs of the same length can be compared, since learning rates are scheduled by it."""
    good = good_runs(line.history)
    return curve_of(_FINAL_LOSS, good.take(np.isin(good["last_step"], newest["last_step"][-1:])))


def _baselines(curve: Curve, accepted: Collection[str], proposed: bool) -> Iterator[History]:
    """The first and the last runs of each level of the final loss since the last acceptance, oldest first.

    The first that has the same seed and data is the baseline, so a wrong curve never becomes one by age.
    A pull request is held against the present.
    """
    anchor, rows = accepted_row(curve, accepted), len(curve.values)
    for level in curve.detection.levels[-1:] if proposed else curve.detection.levels:
        begin, end = max(level.begin, anchor), min(level.end, rows if proposed else rows - 1)
        if end - begin >= losses.CURVES_FOR_SPREAD:
            last = max(begin, end - _BASELINE_RUNS)
            for first in dict.fromkeys((last if proposed else begin, last)):
                yield curve.runs.take(slice(first, min(first + _BASELINE_RUNS, end)))


def _screened(good: History, baselines: Sequence[History]) -> tuple[str, str]:
    return good["id"][-1], baselines[0]["id"][0]


def _finding(
    store: Store, baselines: Sequence[History], newest: Run, runs: History, proposed: History | None
) -> Finding | None:
    for baseline in baselines:
        alike = [run for run in _load(store, baseline["id"]) if losses.same_seed_and_data(run, newest)]
        if len(alike) >= losses.CURVES_FOR_SPREAD:
            if (note := losses.departure(alike, newest)) is None:
                return None
            sides = (baseline, proposed) if proposed else _parted(store, alike, runs)
            return Finding("loss", "regressed", (note,), *sides)
    return None


def _parted(store: Store, baseline: Sequence[Run], runs: History) -> tuple[History, History]:
    """The last runs before the curves left their baseline, and those since."""

    def departs(run_id: str) -> bool:
        return any(losses.departure(baseline, run) for run in _load(store, [run_id]))

    ids = list(runs["id"])
    first_bad = bisect_left(ids, True, ids.index(baseline[0].id) + 1, len(ids) - 1, key=departs)
    return runs.take(slice(max(first_bad - _BASELINE_RUNS, 0), first_bad)), runs.take(slice(first_bad, None))


def _load(store: Store, ids: Collection[str]) -> Iterator[Run]:
    return store.with_steps(store.infos(ids))
