"""The cells of a results table. Each is of one series: runs that may not be compared are never averaged."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.gate.outcomes import is_among
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import CaseHit, JudgedSuite
from stepwatch.analysis.views.levels import Figure, JointLevels
from stepwatch.model.history import History, host_names
from stepwatch.model.incident import Incident
from stepwatch.model.metrics import metrics_with
from stepwatch.model.reference import REFERENCE, Reference
from stepwatch.model.run import NOT_ITS_FAULT
from stepwatch.model.series import HARDWARE, WORKLOAD
from stepwatch.model.steps import Floats, Ints, Mask

OLD = 14 * 86400
"""Seconds. A cell that was measured so long before its neighbours may no longer hold."""
_OF_A_STEP = ("model", "global_batch_size", "sequence_length")


@dataclass(frozen=True, eq=False)
class Cell:
    source: "CellSource"
    keys: Mapping[str, str]
    """What tells it from other cells. What is unknown is empty."""
    figures: Mapping[str, Figure]
    """By metric, and under `REFERENCE` the least share of its reference."""
    runs: tuple[str, ...]
    """Those that the figures rest on, oldest first."""
    time: float
    """Of the newest of them, or of its newest run where none was good."""
    failure: tuple[str, float] | None
    """The outcome and the time of its newest run, where that failed."""
    incidents: tuple[Incident, ...]
    """The regressions that those runs are part of, and that nobody has accepted."""
    slow_hosts: tuple[str, ...] = ()
    """Those that the runs were on while they were slow. Such runs count only where the level has no other."""

    @property
    def work(self) -> tuple[str, ...]:
        """Equal for cells whose steps do the same work."""
        return tuple(self.keys[key] for key in _OF_A_STEP)


class CellSource:
    """A series as tables draw on it."""

    def __init__(
        self,
        subject: Subject,
        suite: JudgedSuite,
        runs: History,
        run_keys: Mapping[str, NDArray[Any]],
        reference: Reference | None,
    ) -> None:
        """`run_keys` has, for each key that is no part of a series' identity, every run's value as text."""
        identity = runs.identity
        self.runs, self.reference = runs, reference
        self.line = subject.history.key
        """The series that incidents and pages know it as. It is another where a label's value was replaced."""
        self.metrics = metrics_with(subject.policy.metrics, runs.metrics)
        self.labels: Mapping[str, str] = identity["labels"]
        known = {key: identity[key] for key in ("suite", "trainer", *WORKLOAD, *HARDWARE, "architecture")}
        known["accelerator"] = identity["accelerator"] or identity["architecture"]
        labelled = {f"label.{key}": value for key, value in self.labels.items()}
        named = {**known, **self.labels, **labelled, "suite": identity["suite"], "name": identity["name"]}
        self.keys = {key: "" if value is None else str(value) for key, value in named.items()}
        self._run_keys = {key: values for key, values in run_keys.items() if not self.keys.get(key)}
        self._levels = JointLevels(runs, suite.curves[subject], self.metrics)
        self._hits = [
            each for each in suite.hits.get(subject.history.key, ()) if each.incident.kind == "regression"
        ]
        self._good, self._telling = runs["outcome"] == "ok", ~is_among(runs["outcome"], NOT_ITS_FAULT)
        self._on_slow_hosts = list(_on_slow_hosts(runs, suite))
        self._offsets = _host_offsets(runs, suite)
        self._figures: dict[tuple[str, ...], dict[str, Figure]] = {}

    def values_of(self, key: str) -> set[str]:
        """Among all its runs."""
        return set(self._run_keys[key]) if key in self._run_keys else {self.keys.get(key, "")}

    def cells(self, chosen: Mask, keys: Sequence[str], until: float) -> Iterator[Cell]:
        """One for each combination of the keys' values among some runs, newest first."""
        chosen = chosen & (self.runs["time"] <= until)
        if (chosen & self._telling).any():
            chosen &= self._telling
        varying = {key: self._run_keys[key] for key in keys if key in self._run_keys}
        left = chosen.copy()
        while left.any():
            newest = np.flatnonzero(left)[-1]
            own = {key: values[newest] for key, values in varying.items()}
            alike = left.copy()
            for key, values in varying.items():
                alike &= values == own[key]
            left &= ~alike
            # A run that died before it told its version is no column of its own.
            if all(own.values()) or (alike & self._good).any() or (alike == chosen).all():
                yield self._cell(alike, self.keys | own, until)

    def accepted_between(self, first: float, last: float) -> list[CaseHit]:
        """The regressions that began after one time and by another, and were accepted."""
        accepted = (each for each in self._hits if each.hit.state == "accepted")
        return [each for each in accepted if first < each.hit.began.timestamp() <= last]

    def level_among(self, ids: Collection[str]) -> set[str]:
        """Those of some good runs that a cell's speed would rest on."""
        good = np.array([each in ids for each in self.runs["id"]], bool) & self._good
        if not good.any():
            return set()
        nights, _ = self._nights(good, np.inf)
        return set(self.runs["id"][np.concatenate(self._levels.without_stray(nights))])

    def _nights(self, good: Mask, until: float) -> tuple[list[Ints], tuple[str, ...]]:
        """The nights of the newest level of some good runs, and the slow hosts that could not be left out."""
        good = self._levels.newest_level(good, until)
        slow = {
            host: on_it
            for host, opened, on_it in self._on_slow_hosts
            if opened <= until and (on_it & good).any()
        }
        if slow and (healthy := good & ~np.any([*slow.values()], axis=0)).any():
            good, slow = healthy, {}
        return self._levels.nights(good), tuple(slow)

    def _cell(self, runs: Mask, keys: Mapping[str, str], until: float) -> Cell:
        newest, times = np.flatnonzero(runs)[-1], self.runs["time"]
        failure = None if self._good[newest] else (str(self.runs["outcome"][newest]), float(times[newest]))
        if not (runs & self._good).any():
            return Cell(self, keys, {}, (), float(times[newest]), failure, ())
        nights, slow = self._nights(runs & self._good, until)
        ids, time = tuple(self.runs["id"][np.concatenate(nights)]), float(times[nights[-1][-1]])
        if ids not in self._figures:
            self._figures[ids] = self._with_share(self._for_any_host(self._levels.figures(nights), nights))
        incidents = {
            incident.id: incident
            for incident, hit in ((each.incident, each.hit) for each in self._hits)
            if hit.began.timestamp() <= time
            and hit.opened.timestamp() <= until
            and (hit.closed is None or (hit.state == "fixed" and time < hit.closed.timestamp()))
        }
        return Cell(self, keys, self._figures[ids], ids, time, failure, tuple(incidents.values()), slow)

    def _for_any_host(self, figures: dict[str, Figure], nights: Sequence[Ints]) -> dict[str, Figure]:
        """A speed's interval also covers what the series' usual mix of hosts would have measured."""
        apart = self._offsets[np.concatenate(nights)].mean() - self._offsets[self._good].mean()
        bias = 2 * abs(apart)  # offsets are estimates, and in a ratio two of them may add up
        return {
            name: replace(figure, radius=figure.radius + bias * abs(figure.value))
            if figure.radius is not None
            and (self.metrics[name].tells_speed or self.metrics[name].is_step_time)
            else figure
            for name, figure in figures.items()
        }

    def _with_share(self, figures: dict[str, Figure]) -> dict[str, Figure]:
        shares = []
        for name, value in self.reference.figures.items() if self.reference else ():
            if name in figures:
                own, expected = figures[name], Figure(value, 0.0)
                shares.append(
                    own.over(expected) if self.metrics[name].better == "higher" else expected.over(own)
                )
        least = min(filter(None, shares), key=lambda share: share.value, default=None)
        return figures | {REFERENCE: least} if least else figures


def _host_offsets(runs: History, suite: JudgedSuite) -> Floats:
    """How much slower than usual each run's hosts are. One that has turned slow is told of apart."""
    slow = {name for each in suite.incidents if each.state != "fixed" for name in host_names(each.host or "")}
    by_list = {
        hosts: suite.offsets.get(hosts, 0.0) if slow.isdisjoint(host_names(hosts)) else 0.0
        for hosts in set(runs["hosts"])
    }
    return np.array([by_list[hosts] for hosts in runs["hosts"]], np.float64)


def _on_slow_hosts(runs: History, suite: JudgedSuite) -> Iterator[tuple[str, float, Mask]]:
    """Each host that has had an incident, when that opened, and which runs were on it while it was slow."""
    for incident in suite.incidents:
        if incident.host and incident.state not in ("invalid", "withdrawn"):
            end = incident.closed.timestamp() if incident.closed and incident.state == "fixed" else np.inf
            lasted = (runs["time"] >= incident.began.timestamp()) & (runs["time"] < end)
            on_it = np.array(
                [host_names(incident.host)[0] in host_names(hosts) for hosts in runs["hosts"]], bool
            )
            yield incident.host, incident.opened.timestamp(), lasted & on_it
