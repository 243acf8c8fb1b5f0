"""The runs of a series as the site's scripts read them. Each has only what differs from the run before."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from stepwatch.analysis.verdicts.suspects import comparing_pages, gist, gpu_gauges, is_commit, own_names
from stepwatch.analysis.views.steps import MOST_MARKS, steps_view
from stepwatch.model.facts import changes_between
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
        self._sent: dict[str, str] = {}
        self._unsent: set[str] = set()
        self._named: set[str] = set()
        """The keys whose values are made of the run's own names."""
        self._before = (_NOTHING,) * 4

    def add(self, run: RunInfo, changes: Mapping[str, str | None]) -> None:
        for key, value in changes.items():
            if value is None:
                del self.suspects[key]
            else:
                self.suspects[key] = value
        self._unsent.update(changes)
        now = (run.facts, _about(run), self._links(run), gpu_gauges(run) if "gpu" in run.facts else _NOTHING)
        names = own_names(self.suspects)
        optional = {
            "names": names,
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
            "delta": list(map(changes_between, self._before, now)),
            **self._suspects_record(names),
            **{key: value for key, value in optional.items() if value},
        }
        self.records.append(record)
        self._before = now

    def _links(self, run: RunInfo) -> dict[str, str]:
        """The comparing page of each suspect whose value is a commit."""
        pages = comparing_pages(run).items()
        return {
            key: page for key, page in pages if is_commit(self.suspects.get(key, vars(run.context).get(key)))
        }

    def _suspects_record(self, names: Mapping[str, str]) -> dict[str, object]:
        """Each goes as its gist, which for a path made of the run's name is the same every night.

        A run that died before it told most of them stands alone, or the next would have to repeat them all.
        """
        if 2 * len(self.suspects) < len(self._sent):
            return {"only": {key: gist(key, value, names) for key, value in self.suspects.items()}}
        changed: dict[str, str | None] = {}
        for key in sorted(self._unsent | self._named):
            self._named.discard(key)
            if (value := self.suspects.get(key)) is None:
                changed |= {key: None} if self._sent.pop(key, None) is not None else {}
                continue
            if (text := gist(key, value, names)) != value:
                self._named.add(key)
            if text != self._sent.get(key):
                changed[key] = self._sent[key] = text
        self._unsent.clear()
        return {"suspects": changed}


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
