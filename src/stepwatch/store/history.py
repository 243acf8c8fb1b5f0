"""The queries that verdicts and imports need."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import compress, pairwise
from typing import Any

import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from stepwatch.model.history import NUMBER_COLUMNS, TEXT_COLUMNS, History
from stepwatch.model.series import Identity
from stepwatch.model.times import as_written
from stepwatch.store import schema
from stepwatch.store.store import Store, batches

_RUNS = schema.runs.c
_IDS_AT_ONCE = 5000
_SERIES_AT_ONCE = 10
"""Few, so that rows are turned into arrays before the garbage collector has walked them many times."""


def read_histories(
    store: Store,
    series: Mapping[str, Identity],
    until: float | None = None,
    since: Mapping[str, float] | None = None,
) -> list[History]:
    """The runs of some series up to a Unix time, and from each one's own. A series without any is left out."""
    reader, found = _ColumnReader(store), []
    for keys in batches(series, _SERIES_AT_ONCE):
        columns = reader.read(_in_time(keys, since) & (sa.true() if until is None else _RUNS.time <= until))
        if not columns:
            continue
        owners = columns["series"]
        metrics = {name: columns.pop(own) for name, own in schema.METRIC_COLUMNS.items() if own in columns}
        metrics = {name: values for name, values in metrics.items() if not np.isnan(values).all()}
        columns = {name: np.full(len(owners), "", object) for name in TEXT_COLUMNS} | columns
        columns = {name: np.full(len(owners), np.nan) for name in NUMBER_COLUMNS} | columns
        begins = [0, *(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist()]
        for begin, end in pairwise([*begins, len(owners)]):
            key = owners[begin]
            found.append(History(key, series[key], columns, metrics).take(slice(begin, end)))
    if not store.query(sa.select(schema.metrics.c.run).limit(1)):
        return found
    return [
        each for some in batches(found, _SERIES_AT_ONCE) for each in _with_other_metrics(store, some, since)
    ]


def _in_time(keys: Sequence[str], since: Mapping[str, float] | None) -> sa.ColumnElement[bool]:
    if since is None:
        return _RUNS.series.in_(keys)
    return sa.or_(*((_RUNS.series == key) & (_RUNS.time >= since[key]) for key in keys))


def time_of_last(store: Store, keys: Collection[str], runs: int, since: float) -> dict[str, float]:
    """For each series with fewer than so many ordinary runs since some time: when its last so many began."""
    ordinary = _RUNS.trial.is_(None) & _RUNS.base_branch.is_(None)
    counted = (
        sa.select(_RUNS.series, sa.func.count()).where(ordinary, _RUNS.time >= since).group_by(_RUNS.series)
    )
    counts, found = dict(store.query(counted)), {}
    for key in (key for key in keys if counts.get(key, 0) < runs):
        newest = sa.select(_RUNS.time).where(ordinary, _RUNS.series == key).order_by(_RUNS.time.desc())
        found[key] = min((row.time for row in store.query(newest.limit(runs))), default=since)
    return {key: min(time, since) for key, time in found.items()}


def first_on_side_branches(store: Store, since: float, named: Iterable[str | None]) -> dict[str, float]:
    """For each series, when it first ran on a branch that is named or has run since some time, but for the busiest."""
    ordinary = _RUNS.trial.is_(None) & _RUNS.base_branch.is_(None) & (_RUNS.branch != "")
    counted = sa.select(_RUNS.branch, sa.func.count()).where(ordinary, _RUNS.time >= since)
    counts = Counter(dict(store.query(counted.group_by(_RUNS.branch))))
    side = {*counts, *filter(None, named)} - {branch for branch, _ in counts.most_common(1)}
    first = sa.select(_RUNS.series, sa.func.min(_RUNS.time)).where(ordinary, _RUNS.branch.in_(sorted(side)))
    return dict(store.query(first.group_by(_RUNS.series))) if side else {}


def series_run_by(store: Store, commit: str | None, ci_run: str) -> set[str]:
    """The keys of the series that have a run of a commit or of a CI job."""
    facts = schema.run_facts.c
    named = [
        column == value for column, value in ((facts.commit_sha, commit), (facts.ci_run, ci_run)) if value
    ]
    runs = sa.select(facts.run).where(sa.or_(*named))
    return {row.series for row in store.query(sa.select(_RUNS.series).where(_RUNS.id.in_(runs)).distinct())}


class _ColumnReader:
    """Fetches only the columns that have had a value. Most stores leave half empty, and each costs as much."""

    _TEXTS = ("series", *TEXT_COLUMNS)
    _ALL = (*_TEXTS, *NUMBER_COLUMNS, *schema.METRIC_COLUMNS.values())

    def __init__(self, store: Store) -> None:
        self._store, self._filled = store, ["series"]

    def read(self, condition: sa.ColumnElement[bool]) -> dict[str, NDArray[Any]]:
        """Some runs by series and time. Nothing if there are none."""
        empty = [name for name in self._ALL if name not in self._filled]
        has_more = sa.or_(sa.false(), *(_RUNS[name].is_not(None) for name in empty))
        cells = [
            sa.func.coalesce(_RUNS[name], "") if name in self._TEXTS else _RUNS[name] for name in self._filled
        ]
        wanted = sa.select(sa.type_coerce(has_more, sa.Integer), *cells).where(condition)
        rows = self._store.query(wanted.order_by(_RUNS.series, _RUNS.time, _RUNS.id))
        if not rows:
            return {}
        have_more, *columns = zip(*rows, strict=True)
        if any(have_more):
            [counts] = self._store.query(
                sa.select(*(sa.func.count(_RUNS[name]) for name in empty)).where(condition)
            )
            self._filled += compress(empty, counts)
            return self.read(condition)
        return {
            name: np.fromiter(values, object if name in self._TEXTS else np.float64, len(rows))
            for name, values in zip(self._filled, columns, strict=True)
        }


def _with_other_metrics(
    store: Store, histories: Sequence[History], since: Mapping[str, float] | None
) -> Iterator[History]:
    """With the metrics that have no column."""
    table = schema.metrics.c
    wanted = sa.select(_RUNS.series, table.name, table.run, table.value).where(table.run == _RUNS.id)
    values: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for key, name, run, value in store.query(wanted.where(_in_time([each.key for each in histories], since))):
        values[key][name][run] = value
    for history in histories:
        ids = history["id"]
        others = {
            name: np.array([*map(by_run.get, ids)], np.float64)
            for name, by_run in values[history.key].items()
        }
        yield replace(history, metrics={**history.metrics, **others})


def runs_of_series(store: Store, series: str, until: datetime | None) -> Sequence[tuple[str, str | None]]:
    """The id and the kind of trial of each run of a series, oldest first."""
    wanted = sa.select(_RUNS.id, _RUNS.trial).where(_RUNS.series == series)
    wanted = wanted.where(sa.true() if until is None else _RUNS.time <= until.timestamp())
    return store.query(wanted.order_by(_RUNS.time, _RUNS.id))


def has_runs_on(store: Store, branch: str, base_branch: str | None) -> bool:
    """Whether a branch, or a pull request from it, has a stored run."""
    on_it = sa.select(_RUNS.id).where(_RUNS.branch == branch, _RUNS.base_branch == base_branch)
    return bool(store.query(on_it.limit(1)))


def is_base(store: Store, branch: str) -> bool:
    """Whether a stored pull request would merge into a branch, whose own runs may name none."""
    return bool(store.query(sa.select(_RUNS.id).where(_RUNS.base_branch == branch).limit(1)))


def newest_time(store: Store, until: datetime | None) -> float:
    """The Unix time of the newest run that is neither a trial nor of a pull request; 0 if there is none."""
    ordinary = sa.select(_RUNS.time).where(_RUNS.trial.is_(None), _RUNS.base_branch.is_(None))
    ordinary = ordinary.where(sa.true() if until is None else _RUNS.time <= until.timestamp())
    return max((row.time for row in store.query(ordinary.order_by(_RUNS.time.desc()).limit(1))), default=0.0)


def nearest_runs(
    store: Store, series: Collection[str], time: datetime, count: int, rule: str | None = None
) -> list[str]:
    """The ids of some series' runs that are nearest to a time, so many on each side: a rule's, or those with steps."""
    moment, kind = time.timestamp(), _RUNS.rule == rule if rule else _RUNS.last_step.is_not(None)
    theirs = sa.select(_RUNS.id).where(_RUNS.series.in_(series), kind).limit(count)
    before = theirs.where(_RUNS.time <= moment).order_by(_RUNS.time.desc())
    after = theirs.where(_RUNS.time > moment).order_by(_RUNS.time)
    return [row.id for side in (before, after) for row in store.query(side)] if series else []


def runs_at(store: Store, series: Collection[str], times: Collection[float], rule: str) -> Iterator[Any]:
    """Series, time and id of one rule's runs of some series at some Unix times, as their tables gave them."""
    wanted = sa.select(_RUNS.series, _RUNS.time, _RUNS.id).where(_RUNS.rule == rule)
    for keys in batches(sorted(series), _IDS_AT_ONCE):
        for some in batches(sorted(times), _IDS_AT_ONCE):
            rows = store.query(
                wanted.where(_RUNS.series.in_(keys), _RUNS.time.between(some[0], some[-1] + 1))
            )
            asked = set(some)
            yield from (row for row in rows if as_written(row.time) in asked)


def series_and_step_times(store: Store, ids: Iterable[str]) -> dict[str, tuple[str, float | None]]:
    """Of those of some runs that are stored, by id."""
    wanted = sa.select(_RUNS.id, _RUNS.series, _RUNS.median)
    found = (
        row for some in batches(ids, _IDS_AT_ONCE) for row in store.query(wanted.where(_RUNS.id.in_(some)))
    )
    return {run_id: (series, median) for run_id, series, median in found}
