"""The runs of a series as the site's scripts read them. Each has only what differs from the run before."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import compress
from operator import ne
from typing import Any

from stepwatch.analysis.verdicts.suspects import RUN_NAME, around_the_name, comparing_pages
from stepwatch.analysis.views.steps import MOST_MARKS, steps_view
from stepwatch.model.metrics import Metric
from stepwatch.model.run import Run, RunInfo
from stepwatch.reports.site.html import rounded

_NOTHING: Mapping[str, Any] = {}


class Records:
    """Takes runs in turn, each with the suspects that changed at it."""

    def __init__(self) -> None:
        self.records: list[dict[str, Any]] = []
        self.suspects: dict[str, str] = {}
        """Those of the newest run."""
        self._sent: dict[str, str | list[str]] = {}
        self._unsent: set[str] = set()
        self._with_name: set[str] = set()
        self._before = (_NOTHING,) * 3

    def add(self, run: RunInfo, changes: Mapping[str, str | None]) -> None:
        for key, value in changes.items():
            if value is None:
                del self.suspects[key]
            else:
                self.suspects[key] = value
        self._unsent.update(changes)
        now = (run.facts, _about(run), comparing_pages(run))
        optional = {
            "name": self.suspects.get(RUN_NAME),
            "diagnosis": run.diagnosis and asdict(run.diagnosis),
            "warnings": [note.message for note in run.warnings],
            "proposed": run.context.base_branch is not None,
            "trial": run.trial,
        }
        record = {
            "id": run.id,
            "time": round(run.time.timestamp()),
            "outcome": run.outcome,
            "count": run.summary.count,
            "delta": list(map(_delta, self._before, now)),
            **self._suspects_record(),
            **{key: value for key, value in optional.items() if value},
        }
        self.records.append(record)
        self._before = now

    def _suspects_record(self) -> dict[str, object]:
        """A run that died before it told most of them stands alone, or the next would have to repeat them all."""
        if 2 * len(self.suspects) < len(self._sent):
            return {"only": {key: self._without_name(key) for key in self.suspects}}
        changed: dict[str, object] = {}
        name = self.suspects.get(RUN_NAME, "")
        for key in self._unsent | self._with_name:
            if key in self._with_name and name and name.join(self._sent[key]) == self.suspects.get(key):
                continue
            self._with_name.discard(key)
            if key not in self.suspects:
                changed |= {key: None} if self._sent.pop(key, None) is not None else {}
                continue
            if isinstance(value := self._without_name(key), list):
                self._with_name.add(key)
            if value != self._sent.get(key):
                changed[key] = self._sent[key] = value
        self._unsent.clear()
        return {"suspects": changed}

    def _without_name(self, key: str) -> str | list[str]:
        """A path that is made of the run's name goes as the pieces around it, which are the same every night."""
        pieces = around_the_name(key, self.suspects[key], self.suspects.get(RUN_NAME, ""))
        return pieces if len(pieces) > 1 else pieces[0]


def details(run: Run, metrics: Sequence[Metric], log: object) -> dict[str, Any]:
    """What only the run's own page shows. `log` holds the numbered lines around its diagnosis."""
    view = steps_view(run, [metric for metric in metrics if run.summary.value_of(metric.name) is not None])
    outliers, histogram = run.summary.outliers, view.histogram
    if len(outliers) > MOST_MARKS:
        outliers = tuple(outlier for outlier in outliers if outlier.step in view.marks["outlier"])
    steps = view.number.tolist()
    return {
        "command": run.command,
        "log": log,
        "count": view.count,
        "step": steps,
        "seconds": rounded(view.seconds),
        "marks": view.marks,
        "totals": view.totals,
        "counted": list(view.counted.items()),
        "outliers": [(outlier.step, outlier.seconds, outlier.cause) for outlier in outliers],
        "curves": {
            name: {"step": None if (own := number.tolist()) == steps else own, "value": rounded(values)}
            for name, (number, values) in view.curves.items()
        },
        "lossBrokeAt": view.loss_broke_at,
        "histogram": histogram and (histogram.low, histogram.width, histogram.counts.tolist()),
    }


def _about(run: RunInfo) -> dict[str, Any]:
    return {**vars(run.context), "trainer": run.trainer, "rule": run.summary.rule, "trial": run.trial}


def _delta(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What is new or has changed, and None for what has gone."""
    if list(before) == list(after):  # as on most nights, and several times quicker
        return dict(compress(after.items(), map(ne, before.values(), after.values())))
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    return changed | dict.fromkeys(before.keys() - after.keys())
