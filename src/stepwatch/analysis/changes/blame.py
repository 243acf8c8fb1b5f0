"""Whether a host explains some slow runs better than the software does."""

from dataclasses import dataclass, field

import numpy as np

from stepwatch.analysis.changes.evidence import SIGNS, factors_by_start
from stepwatch.analysis.changes.hosts import Hosts
from stepwatch.model.steps import Floats, Ints

_ROWS = 60
"""How far back a host's change is looked for, and where its cases ran before."""
_LEAST_RUNS = 3
"""On a host, to blame it. Fewer may be strays."""
_MOST = 0.75


@dataclass(frozen=True)
class Runs:
    """By row and column: how far each run lay from its prediction, as a cost and as a score."""

    hosts: Hosts
    errors: Floats
    scores: Floats
    offsets: list[Floats] = field(default_factory=list)
    """By row: the hosts' offsets that its errors are without."""

    def offsets_of(self, host: int, rows: Ints) -> Floats:
        return np.array([self.offsets[row][host] for row in rows.tolist()])


@dataclass(frozen=True)
class HostMove:
    host: int
    start: int
    size: float
    runs: int
    columns: tuple[int, ...]


def suspect_host(runs: Runs, columns: Ints, rows: slice, size: float) -> int | None:
    """A host that all of some cases' odd runs share, and on which most runs of any case were as odd."""
    hosts = runs.hosts
    odd = runs.errors[rows][:, columns] / size > 0.5
    lists = hosts.lists[rows][:, columns][odd]
    if not len(lists):
        return None
    members = np.concatenate([hosts.members[each] for each in lists.tolist()])
    for host in np.flatnonzero(np.bincount(members) > _MOST * len(lists)).tolist():
        suite = hosts.groups.columns(int(hosts.group_of[host]))
        there = runs.errors[rows][:, suite][hosts.includes(hosts.lists[rows][:, suite], host)]
        if (there[~np.isnan(there)] / size > 0.5).mean() > _MOST:
            return int(host)
    return None


def is_alone(runs: Runs, host: int, rows: slice, size: float) -> bool:
    """Whether its cases run on other hosts too, and the runs there have been as usual meanwhile."""
    hosts = runs.hosts
    suite = hosts.groups.columns(int(hosts.group_of[host]))
    lists, errors = hosts.lists[rows][:, suite], runs.errors[rows][:, suite]
    there = hosts.includes(lists, host)
    elsewhere = errors[~there & (lists > 0) & ~np.isnan(errors)]
    lately = hosts.lists[max(rows.start - _ROWS, 0) : rows.stop][:, suite[there.any(axis=0)]]
    roams = ((lately > 0) & ~hosts.includes(lately, host)).any(axis=0).mean() > 0.5
    return bool(roams and len(elsewhere) and (elsewhere / size > 0.5).mean() < 1 - _MOST)


def is_newcomer(runs: Runs, host: int, start: int) -> bool:
    """Whether a host is new to a suite whose hosts usually recur."""
    hosts = runs.hosts
    lists = hosts.lists[:start][:, hosts.groups.columns(int(hosts.group_of[host]))]
    lately = lists[-_ROWS:]
    rows = int((lately > 0).any(axis=1).sum())
    recur = len(np.unique(lately[lately > 0])) <= rows / 2
    return bool(rows and recur and not hosts.includes(lists, host).any())


def move_of_host(runs: Runs, host: int, row: int, direction: int, stray_rate: float) -> HostMove | None:
    """When a host's runs began to differ, and by how much. None while they are too few."""
    hosts = runs.hosts
    suite = hosts.groups.columns(int(hosts.group_of[host]))
    first = max(int(hosts.since[host]), row + 1 - _ROWS)
    scores = runs.scores[first : row + 1][:, suite]
    rows, places = np.nonzero(
        hosts.includes(hosts.lists[first : row + 1][:, suite], host) & ~np.isnan(scores)
    )
    if len(rows) < _LEAST_RUNS:
        return None
    factors = factors_by_start(scores[rows, places][:, None], np.full((len(rows), 1), stray_rate), direction)[
        :, 0
    ]
    since = rows >= rows[factors.argmax()]
    errors = runs.errors[first + rows[since], suite[places[since]]]
    learned = runs.offsets_of(host, first + rows[since])
    errors += learned - learned[0]  # the offset has followed part of the change meanwhile
    size = float(np.median(errors))
    if SIGNS[direction] * size <= 0 or (errors / size > 0.5).sum() < _LEAST_RUNS:
        return None
    columns = tuple(np.unique(suite[places[since]]).tolist())
    return HostMove(host, first + int(rows[since][0]), size, len(errors), columns)
