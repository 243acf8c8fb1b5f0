"""The runs of one series by column, which is how years of them can be judged in seconds."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.metrics import DEVICE_HOURS, METRICS, RATE
from stepwatch.model.run import RunInfo, Summary
from stepwatch.model.series import Identity, identity, series_key, title
from stepwatch.model.steps import Floats

TEXT_COLUMNS = ("id", "outcome", "branch", "base_branch", "trial", "rule", "hosts")
NUMBER_COLUMNS = ("time", "last_step", "flops_per_token")


@dataclass(frozen=True, eq=False)
class History:
    """Oldest first. What is unknown is empty text or NaN, and `time` is in Unix seconds."""

    key: str
    identity: Identity
    columns: Mapping[str, NDArray[Any]]
    """`TEXT_COLUMNS`, `NUMBER_COLUMNS`, and under `series` the key that each run is stored with."""
    metrics: Mapping[str, Floats]
    """By name. One that no run has may be absent."""
    other_keys: tuple[str, ...] = ()
    """Of the stored series that were joined to it."""
    earlier_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By stored series: the labels that it had, where others have replaced them."""

    @classmethod
    def of(cls, runs: Sequence[RunInfo]) -> "History":
        """Some runs, in their order, under the identity of the last."""
        cells = [columns_of(run) for run in runs]
        columns: dict[str, NDArray[Any]] = {
            name: np.array([row[name] or "" for row in cells], object) for name in TEXT_COLUMNS
        }
        columns |= {name: np.array([row[name] for row in cells], np.float64) for name in NUMBER_COLUMNS}
        columns["series"] = np.array([series_key(run) for run in runs], object)
        names = {*METRICS, *(name for run in runs for name in run.summary.metrics)}
        metrics = {name: np.array([run.summary.value_of(name) for run in runs], np.float64) for name in names}
        metrics[DEVICE_HOURS] = np.array([run.all_metrics[DEVICE_HOURS] for run in runs], np.float64)
        return cls(series_key(runs[-1]), identity(runs[-1]), columns, metrics)

    @property
    def keys(self) -> tuple[str, ...]:
        return (self.key, *self.other_keys)

    @property
    def title(self) -> str:
        return title(self.identity["name"], self.identity["labels"])

    def __len__(self) -> int:
        return len(self.columns["id"])

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    def values(self, metric: str) -> Floats:
        return self.metrics[metric] if metric in self.metrics else np.full(len(self), np.nan)

    def take(self, rows: NDArray[Any] | slice) -> "History":
        """The runs that a mask, a slice or row numbers choose."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        return replace(
            self,
            columns={name: cells[rows] for name, cells in self.columns.items()},
            metrics={name: values[rows] for name, values in self.metrics.items()},
        )

    def without(self, ids: Collection[str]) -> "History":
        return self.take(np.array([each not in ids for each in self["id"]], bool)) if ids else self

    def by_labels(self) -> list["History"]:
        """Its runs under each of the labels that it has had, the present ones last."""
        parts = [
            replace(self.take(self["series"] == key), key=key, identity={**self.identity, "labels": labels})
            for key, labels in self.earlier_labels.items()
        ]
        present = self.take(~np.isin(self["series"], list(self.earlier_labels))) if parts else self
        return list(filter(len, (*parts, present)))

    def good(self) -> "History":
        return self.take(self.columns["outcome"] == "ok")


def merged(parts: Sequence[History], shared: Identity) -> History:
    """The runs of several histories in the order of their times, under the key of the first."""
    if len(parts) == 1:
        return replace(parts[0], identity=shared)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0].columns}
    names = {name for part in parts for name in part.metrics}
    metrics = {name: np.concatenate([part.values(name) for part in parts]) for name in names}
    others = tuple(key for part in parts for key in part.keys)[1:]
    labels = {key: own for part in parts for key, own in part.earlier_labels.items()}
    whole = History(parts[0].key, shared, columns, metrics, others, labels)
    return whole.take(np.argsort(columns["time"], kind="stable"))


def columns_of(run: RunInfo) -> dict[str, Any]:
    """A run's cell in each of `TEXT_COLUMNS` and `NUMBER_COLUMNS`."""
    return {
        "id": run.id,
        "outcome": run.outcome,
        "branch": run.context.branch,
        "base_branch": run.context.base_branch,
        "trial": run.trial,
        "rule": run.summary.rule,
        "hosts": run.suspects.get("hosts"),
        "time": run.time.timestamp(),
        "last_step": run.summary.last,
        "flops_per_token": flops_per_token(run.summary),
    }


def measurers(rules: NDArray[Any]) -> NDArray[Any]:
    """Whose way of measuring each rule is. Those that find the settled steps agree, whichever release had them."""
    names, which = (
        np.unique(rules, return_inverse=True)
        if len(set(rules)) > 1
        else (rules[:1], np.zeros(len(rules), int))
    )
    return np.array(
        ["stepwatch" if name.startswith(("steady/", "fixed/")) else name for name in names], object
    )[which]


def host_names(hosts: str) -> list[str]:
    """Those in a run's suspect `hosts`, which has commas between them. Each comes once."""
    return list(dict.fromkeys(filter(None, map(str.strip, hosts.split(",")))))


def flops_per_token(summary: Summary) -> float | None:
    """What the trainer counts for a token. It moves when the formula changes, and not when the speed does."""
    tflops, tokens = summary.value_of("tflops_per_device"), summary.value_of(RATE)
    flops = tflops * 1e12 / tokens if tflops and tokens else math.nan
    return flops if math.isfinite(flops) else None
