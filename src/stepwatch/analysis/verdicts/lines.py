"""Which runs make up the line that a verdict looks along."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.model.history import History, merged
from stepwatch.model.series import differences


@dataclass(frozen=True)
class Lineage:
    """The runs of one series that count, failed ones included."""

    history: History
    """Those of the branch. For a pull request: those of its base branch."""
    proposed: History | None = None
    """Those of the pull request."""

    @property
    def judged(self) -> History:
        return self.history if self.proposed is None else self.proposed


def join(histories: Sequence[History]) -> list[History]:
    """Join the series of one case that are not known to differ, under the identity that tells most.

    Old imported results name no workload, and a run that died early names none. Such a run that would fit
    several series goes to the one that has a run nearest in time.
    """
    groups: list[tuple[dict[str, object], list[History]]] = []
    for history in sorted(histories, key=lambda h: (list(h.identity.values()).count(None), h.key)):
        fitting = [group for group in groups if not differences(group[0], history.identity)]
        if not fitting:
            groups.append((dict(history.identity), [history]))
            continue
        nearest = np.argmin([_distance(history, parts[0]) for _, parts in fitting], axis=0)
        for i in np.unique(nearest):
            known, parts = fitting[i]
            known |= {key: value for key, value in history.identity.items() if value is not None}
            parts.append(history.take(nearest == i))
    return [merged(parts, known) for known, parts in groups]


def line_of(
    history: History, branch: str | None = None, base_branch: str | None = None, *, proposals: bool = True
) -> Lineage | None:
    """The line of a branch or of a pull request, by default that of the newest run. None where it has no run.

    A branch's line begins with the runs that the busiest branch had before it, and a run that names no branch
    counts for all. Reruns that confirm the newest run count until the next ordinary one.
    Without `proposals`, a pull request is never the default.
    """
    ordinary, branches, bases = history["trial"] == "", history["branch"], history["base_branch"]
    if branch is None:
        candidates = np.flatnonzero(ordinary if proposals else ordinary & (bases == ""))
        if not len(candidates):
            return None
        branch, base_branch = branches[candidates[-1]], bases[candidates[-1]]
    if base_branch:
        own = (branches == branch) & (bases == base_branch)
        proposed = _with_reruns(history, own & ordinary, own)
        base = _lineage(history, ordinary & (bases == ""), base_branch)
        return Lineage(history.take(base), proposed) if len(proposed) else None
    rows = _lineage(history, ordinary & (bases == ""), branch)
    own = (bases == "") & ((branches == branch) | (branches == ""))
    return Lineage(_with_reruns(history, rows, own)) if (rows & own).any() else None


def _lineage(history: History, eligible: np.ndarray, branch: str) -> np.ndarray:
    branches = history["branch"]
    own = eligible & (branches == branch)
    before = eligible & (np.cumsum(own) == 0)
    trunk = Counter(filter(None, branches[before])).most_common(1)
    inherited = before & (branches == trunk[0][0]) if trunk else False
    return np.asarray(own | inherited | (eligible & (branches == "")))


def _with_reruns(history: History, rows: np.ndarray, own: np.ndarray) -> History:
    later = (np.cumsum(rows) == rows.sum()) & rows.any()
    return history.take(rows | (own & later & (history["trial"] == "confirm")))


def _distance(history: History, other: History) -> np.ndarray:
    """For each run, the time to the nearest run of another series."""
    times = np.concatenate([[-np.inf], other["time"], [np.inf]])
    after = np.searchsorted(times, history["time"])
    return np.asarray(np.minimum(times[after] - history["time"], history["time"] - times[after - 1]))
