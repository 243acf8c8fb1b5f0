"""How much of a long history must be read. The record already holds what the older runs showed."""

from collections.abc import Collection, Iterable

from stepwatch.model.incident import Incident
from stepwatch.model.record import Checkpoint
from stepwatch.store.history import time_of_last
from stepwatch.store.store import Store

_RUN_IN = 90 * 86400
"""For so long before a checkpoint, runs teach the detector levels and noise."""
_LEAST_RUNS = 40
"""A case that runs seldom has so many read all the same."""


def first_times(
    store: Store, keys: Collection[str], checkpoint: Checkpoint, record: Iterable[Incident]
) -> dict[str, float]:
    """By series, from when its runs are needed.

    A rise can be held against its recorded level. Anything else that has not ended needs the runs from before it.
    """
    usual = checkpoint.time - _RUN_IN
    times = dict.fromkeys(keys, float(usual)) | time_of_last(store, keys, _LEAST_RUNS, usual)
    for incident in record:
        for hit in incident.hits:
            lasts = hit.state == "open" or (hit.state == "accepted" and incident.kind == "failure")
            if lasts and hit.finding.before is None and hit.series in times:
                times[hit.series] = min(times[hit.series], hit.since.timestamp() - _RUN_IN)
    return times
