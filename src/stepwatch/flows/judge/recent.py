"""How much of a long history must be read. The record already holds what the older runs showed."""

from collections.abc import Collection, Mapping, Sequence

from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.model.incident import Incident
from stepwatch.model.record import Checkpoint
from stepwatch.store.history import first_on_side_branches, time_of_last
from stepwatch.store.store import Store

_RUN_IN = 90 * 86400
"""For so long before a checkpoint, runs teach the detector levels and noise."""
_LEAST_RUNS = 40
"""A case that runs seldom has so many read all the same."""


def first_times(
    store: Store, checkpoint: Checkpoint, record: Collection[Incident], here: str | None
) -> dict[str, float]:
    """By series, from when its runs are needed.

    A rise can be held against its recorded level. A side branch, and all else that lasts, needs the runs before it.
    """
    usual, keys = checkpoint.time - _RUN_IN, store.series()
    times = dict.fromkeys(keys, float(usual)) | time_of_last(store, keys, _LEAST_RUNS, usual)
    branches = [here, *(incident.branch for incident in record)]
    for key, time in first_on_side_branches(store, usual, branches).items():
        times[key] = min(times.get(key, usual), time - _RUN_IN)
    for incident in record:
        for hit in incident.hits:
            lasts = hit.state == "open" or (hit.state == "accepted" and incident.kind == "failure")
            if lasts and hit.finding.before is None and hit.series in times:
                times[hit.series] = min(times[hit.series], hit.since.timestamp() - _RUN_IN)
    return times


def series_to_read_whole(suites: Sequence[JudgedSuite], since: Mapping[str, float]) -> set[str]:
    """The newer runs can show that an old incident has changed. How it has, only all of them can tell."""
    hits = ((hit, suite.scope) for suite in suites for event in suite.events for hit in event.hits)
    old = {hit.series for hit, scope in hits if hit.began.timestamp() <= scope.recorded_until}
    subjects = (
        subject for suite in suites for subject in suite.subjects if not old.isdisjoint(subject.history.keys)
    )
    return {key for subject in subjects for key in subject.history.keys if since.get(key)}
