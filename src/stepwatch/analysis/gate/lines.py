"""Which runs make up the line that a verdict looks along."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.model.history import History, merged
from stepwatch.model.series import case_of, differences
from stepwatch.model.steps import Floats, Mask

SET_ASIDE = "set aside"
"""In a history, such a run is a trial of this kind."""

AHEAD, _LEAP = 86400, 8 * 86400
"""How far clocks may differ, and a longer gap than a weekly case has."""

Renames = Mapping[tuple[str | None, str], str]
"""By suite and earlier name, a benchmark's name now."""


@dataclass(frozen=True, eq=False)
class Line:
    """The runs of one series that count on one branch, failed ones included."""

    history: History
    """For a pull request: those of its base branch."""
    reruns: History
    """Those that `check --confirm` made of them."""
    set_aside: Floats
    """The times of those that were set aside: they count for nothing, but the case did run."""
    proposed: History | None = None
    """Those of the pull request, with their reruns."""

    @property
    def judged(self) -> History:
        return self.history if self.proposed is None else self.proposed


def joined(histories: Sequence[History], renames: Renames) -> list[History]:
    """The series that belong together as one: those of an earlier name, and those that tell less of themselves."""
    cases: dict[str, list[tuple[bool, History]]] = {}
    for history in histories:
        name = renames.get((history.identity["suite"], history.identity["name"]))
        renamed = replace(history, identity={**history.identity, "name": name}) if name else history
        cases.setdefault(case_of(renamed.identity), []).append((name is not None, renamed))
    return [history for case in cases.values() for history in _join(case)]


def with_set_aside(history: History, ids: Collection[str]) -> History:
    if not ids:
        return history
    trials = np.where([each in ids for each in history["id"]], SET_ASIDE, history["trial"])
    return replace(history, columns={**history.columns, "trial": trials.astype(object)})


def without_misdated(history: History, now: float) -> History:
    """A run that leaps into the future would hide all until then. Where runs go on past now, our clock is behind."""
    leaps = np.flatnonzero((history["time"][1:] > now + AHEAD) & (np.diff(history["time"]) > _LEAP))
    return history.take(slice(leaps[0] + 1)) if len(leaps) else history


def trunk_of(histories: Sequence[History]) -> str:
    """The branch with most runs; empty where none is named."""
    counts: Counter[str] = Counter()
    for history in histories:
        counts.update(history["branch"][_mainline(history)].tolist())
    return next((branch for branch, _ in counts.most_common() if branch), "")


def branches_of(history: History) -> set[str]:
    return set(history["branch"][_mainline(history)].tolist())


def newest_branch(history: History, proposals: bool) -> tuple[str, str] | None:
    """The branch and base branch of its newest ordinary run. Without `proposals`, pull requests do not count."""
    rows = np.flatnonzero(history["trial"] == "" if proposals else _mainline(history))
    return (history["branch"][rows[-1]], history["base_branch"][rows[-1]]) if len(rows) else None


def line_of(history: History, branch: str, base_branch: str = "") -> Line | None:
    """The line of a branch or of a pull request. None where it has no run.

    A branch's line begins with the runs that the busiest branch had before it, and a run that names no branch
    counts for all.
    """
    mainline, branches = _mainline(history), history["branch"]
    target = base_branch or branch
    own = (history["base_branch"] == "") & ((branches == target) | (branches == ""))
    is_rerun = history["trial"] == "confirm"
    aside = history["time"][own & (history["trial"] == SET_ASIDE)]
    line = Line(history.take(_lineage(history, mainline, target)), history.take(own & is_rerun), aside)
    if not base_branch:
        return line if (mainline & own).any() else None
    proposed = (branches == branch) & (history["base_branch"] == base_branch)
    ordinary = np.flatnonzero(proposed & (history["trial"] == ""))
    if not len(ordinary):
        return None
    since_newest = np.arange(len(history)) > ordinary[-1]
    return replace(
        line, proposed=history.take(proposed & ((history["trial"] == "") | (is_rerun & since_newest)))
    )


def _mainline(history: History) -> Mask:
    return np.asarray((history["trial"] == "") & (history["base_branch"] == ""))


def _lineage(history: History, eligible: Mask, branch: str) -> Mask:
    branches = history["branch"]
    own = eligible & (branches == branch)
    before = eligible & (np.cumsum(own) == 0)
    trunk = Counter(filter(None, branches[before])).most_common(1)
    inherited = before & (branches == trunk[0][0]) if trunk else False
    return np.asarray(own | inherited | (eligible & (branches == "")))


def _join(case: Sequence[tuple[bool, History]]) -> list[History]:
    """Join the series of one case that are not known to differ, under the identity that tells most.

    Old imported results name no workload, and a run that died early names none. Such a run that would fit
    several series goes to the one that has a run nearest in time.
    """

    def most_telling_first(item: tuple[bool, History]) -> tuple[int, bool, str]:
        is_renamed, history = item
        return list(history.identity.values()).count(None), is_renamed, history.key

    groups: list[tuple[dict[str, object], list[History]]] = []
    for _, history in sorted(case, key=most_telling_first):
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


def _distance(history: History, other: History) -> np.ndarray:
    """For each run, the time to the nearest run of another series."""
    times = np.concatenate([[-np.inf], other["time"], [np.inf]])
    after = np.searchsorted(times, history["time"])
    return np.asarray(np.minimum(times[after] - history["time"], history["time"] - times[after - 1]))
