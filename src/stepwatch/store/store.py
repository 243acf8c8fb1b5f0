"""The store: every run with its steps."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.series import Identity, case_of, identity, series_key, title
from stepwatch.store import rows, schema
from stepwatch.store.database import DamagedStore, Database, parse_url
from stepwatch.store.git.address import is_git, parse_address
from stepwatch.store.git.database import GitDatabase
from stepwatch.store.migrations.earlier import Earlier
from stepwatch.store.migrations.seeds import Seeds, seeds_of
from stepwatch.store.selection import Selection
from stepwatch.store.upgrade import is_upgraded, stored_format, upgrade

T = TypeVar("T")

_BATCH = 200
"""Runs in one transaction or one query."""
_IDS_AT_ONCE = 5000


class Store:
    """An open store, to be closed or used in a `with` block.

    Opened for reading it writes nothing: one of an older format is read as it is, and one that does not exist
    yet is empty. Opened for writing it is created or upgraded as needed.
    """

    def __init__(self, url: str, *, write: bool = False) -> None:
        self._database = (
            GitDatabase(parse_address(url)) if is_git(url) else Database(parse_url(url), create=write)
        )
        self.name = self._database.name
        """Its address without a password."""
        self.repair_advice = self._database.repair_advice
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._database.open()
            self.found_format = self._prepare(write)
            """What it had before it was opened. 0 where there was no store yet."""
            self.format = schema.FORMAT if write else self.found_format
            on_failure.pop_all()

    def _prepare(self, write: bool) -> int:
        found, is_ready = 0, False
        if self._database.path is None or self._database.path.exists():
            with self._database.reading() as connection:
                found = stored_format(connection, self.name)
                is_ready = write and is_upgraded(connection, found)
        if write and not is_ready:
            upgrade(self._database)
        return found

    @cached_property
    def seeds(self) -> Seeds:
        """Of a store that is read in an older format: the decisions, events and posts that upgrading it would give."""
        if self.format in (0, schema.FORMAT):
            return Seeds()
        with self._database.reading() as connection:
            earlier = Earlier(connection, self.format)
            return seeds_of(earlier, earlier.posts)

    def close(self) -> None:
        """Ends its connections. A later query makes a new one, and does not fetch a branch again."""
        self._database.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def query(self, statement: sa.Executable) -> Sequence[Any]:
        """The rows of a SELECT on the tables of `store.schema`."""
        if not self.format:
            return []
        with self._database.reading() as connection:
            return connection.execute(statement).all()

    def write(self, work: Callable[[sa.Connection], T]) -> T:
        """Do some work in one transaction, and again if another writer got to the same keys first."""
        return self._database.write(work)

    def add(self, runs: Iterable[Run]) -> list[str]:
        """Store runs, each whole or not at all, and return the ids of those that were not there yet."""
        added: list[str] = []
        for batch in batches(runs):
            added += self.add_together(batch[::-1])
        return added

    def add_together(self, runs: Sequence[Run], documents: Mapping[str, bytes] | None = None) -> list[str]:
        """As `add`, in one transaction, for many small runs. `documents` has their `run_to_bytes` by id."""
        insert = partial(insert_runs, {run.id: run for run in runs}, documents or {})
        if isinstance(self._database, GitDatabase) and all(run.context.base_branch for run in runs):
            # A pull request's runs enter no baseline, so whoever may only read can judge them from a copy.
            return self._database.write(insert, or_only_here=True)
        return self._database.write(insert)

    @property
    def has_runs_only_here(self) -> bool:
        """Whether its copy on this machine has runs of a pull request that the branch has refused."""
        return isinstance(self._database, GitDatabase) and self._database.has_unpushed

    def remove(self, ids: Iterable[str]) -> None:
        for batch in batches(ids):
            self._database.write(partial(delete_runs, batch))

    def missing(self, ids: Iterable[str]) -> list[str]:
        """Those of some ids that are not stored."""
        found = []
        for batch in batches(ids, _IDS_AT_ONCE):
            stored = {row.id for row in self.query(_ids_among(schema.runs, batch))}
            found += [run_id for run_id in batch if run_id not in stored]
        return found

    def series(self, keys: Collection[str] = ()) -> dict[str, Identity]:
        """The identity of every series, or of some, by key."""
        every = sa.select(schema.series.c.id, schema.series.c.identity)
        found = self.query(every.where(_among(schema.series.c.id, keys)) if keys else every)
        mask = run_masker()
        identities = {key: json.loads(text) for key, text in found}
        return {key: each | {"labels": mask.data(each["labels"])} for key, each in identities.items()}

    def titles(self) -> set[str]:
        """The name of every stored case, with its labels."""
        return {title(each["name"], each["labels"]) for each in self.series().values()}

    def infos(self, ids: Iterable[str]) -> list[RunInfo]:
        """Runs without their steps, in the order asked for. Ids that are not stored are left out."""
        found: list[RunInfo] = []
        mask = run_masker()  # earlier releases masked only what a suite listed
        for batch in batches(ids):
            data = dict(self.query(sa.select(schema.documents).where(schema.documents.c.run.in_(batch))))
            for run_id in filter(data.__contains__, batch):
                with self._decoding(run_id):
                    found.append(mask(rows.info_from_document(data[run_id])))
        return found

    def with_steps(self, infos: Iterable[RunInfo]) -> Iterator[Run]:
        """Stored runs with their steps, a few at a time."""
        for batch in batches(infos):
            parts: dict[str, list[bytes]] = {info.id: [] for info in batch}
            wanted = sa.select(schema.steps).where(schema.steps.c.run.in_(parts))
            for row in sorted(self.query(wanted), key=lambda row: row.part):
                parts[row.run].append(row.data)
            for info in batch:
                with self._decoding(info.id):
                    steps = rows.steps_from_parts(parts[info.id], info)
                yield Run(**vars(info), steps=steps)

    def select(self, selection: Selection, limit: int | None = None) -> list[RunInfo]:
        """The selected runs, oldest first; with a limit, only the newest so many."""
        return list(islice(self.newest_first(selection, limit), limit))[::-1]

    def newest_first(self, selection: Selection, expected: int | None = None) -> Iterator[RunInfo]:
        """The selected runs. Only as many are read as are taken, `expected` or so at a time."""
        series = self.series(selection.series_keys) if selection != Selection() else {}
        cases = {key: (s["suite"], case_of(s)) for key, s in series.items()}
        kept: Counter[tuple[str | None, str] | None] = Counter()

        def has_room(key: str) -> bool:
            return selection.latest is None or kept[cases.get(key)] < selection.latest

        candidates = (row for row in self._candidates(selection, series, expected) if has_room(row.series))
        for batch in batches(candidates, min(expected or _BATCH, _BATCH)):
            keys = {row.id: row.series for row in batch}
            for info in self.infos(keys):
                if has_room(keys[info.id]) and selection.holds(info):
                    case = cases.get(keys[info.id])
                    kept.update({case, case and (None, case[1])})  # older results with no suite are of it too
                    yield info

    def _candidates(
        self, selection: Selection, series: dict[str, Identity], page: int | None
    ) -> Iterator[Any]:
        """Id and series of the runs that the light columns do not rule out, in pages that grow."""
        runs = schema.runs.c
        newest = sa.select(runs.id, runs.series, runs.time).order_by(runs.time.desc(), runs.id.desc())
        newest = rest = newest.where(*self._conditions(selection, series))
        size = max(page or _BATCH, 1)
        while found := self.query(rest.limit(size)):
            yield from found
            if len(found) < size:
                return
            last, size = found[-1], size * 8
            rest = newest.where(runs.time <= last.time, (runs.time < last.time) | (runs.id < last.id))

    def _conditions(
        self, selection: Selection, series: dict[str, Identity]
    ) -> Iterator[sa.ColumnElement[bool]]:
        runs = schema.runs.c
        possible = [key for key, each in series.items() if selection.may_hold(key, each)]
        if len(possible) < len(series) or selection.series_keys:
            yield _among(runs.series, possible)
        if selection.words:
            named = [key for key in possible if selection.names(series[key])]
            names = {each["name"] for each in series.values()}
            ids = [i for word in selection.id_prefixes if word not in names for i in self._completed(word)]
            yield sa.or_(_among(runs.series, named), _among(runs.id, ids))
        if selection.since:
            yield runs.time >= selection.since.timestamp()
        if selection.until:
            yield runs.time <= selection.until.timestamp()
        for key in ("outcome", "branch", "base_branch", "trial", "rule"):
            values = selection.wanted.get(key, ())
            if values and all(value and not set(value) & set("*?[") for value in values):
                yield runs[key].in_(values)

    def _completed(self, prefix: str) -> list[str]:
        """The one id that begins so, if any does."""
        column = schema.runs.c.id
        begins = sa.select(column).where(column.between(prefix, prefix + "z"), column.startswith(prefix))
        ids = [row.id for row in self.query(begins.order_by(column).limit(4))]
        if len(ids) > 1 and prefix not in ids:
            raise UserError(f"Several run ids begin with {prefix}: {', '.join(ids)}. Give more of it.")
        return ids[:1]

    @contextmanager
    def _decoding(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except rundir.DAMAGE as error:
            raise DamagedStore(
                f"{self.name}: run {run_id} is damaged ({type(error).__name__}: {error}). "
                f"{self.repair_advice}"
            ) from error


def batches(items: Iterable[T], size: int = _BATCH) -> Iterator[list[T]]:
    """Consecutive lists of at most `size` items."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def _among(column: "sa.Column[str]", keys: Collection[str]) -> sa.ColumnElement[bool]:
    """`IN`, with the keys written into the statement: there may be more than a statement can bind."""
    return column.in_(sa.bindparam(None, list(keys), literal_execute=True)) if keys else sa.false()


def _ids_among(table: sa.Table, ids: Collection[str]) -> sa.Executable:
    return sa.select(table.c.id).where(table.c.id.in_(ids))


def _absent(table: sa.Table, ids: Collection[str], connection: sa.Connection) -> list[str]:
    stored = {
        each for batch in batches(ids, _IDS_AT_ONCE) for each in connection.scalars(_ids_among(table, batch))
    }
    return sorted(set(ids) - stored)


def insert_runs(runs: dict[str, Run], documents: Mapping[str, bytes], connection: sa.Connection) -> list[str]:
    """Keys go in sorted, so that two writers wait for each other and do not deadlock."""
    new = _absent(schema.runs, runs, connection)
    keys = {run_id: series_key(runs[run_id]) for run_id in new}
    examples = {key: runs[run_id] for run_id, key in keys.items()}
    tables: dict[sa.Table, list[rows.SqlRow]] = defaultdict(list)
    for key in _absent(schema.series, examples, connection):
        tables[schema.series].append(rows.series_row(examples[key]))
        tables[schema.series_facts].append(rows.series_facts_row(key, identity(examples[key])))
    for run_id in new:
        for table, own in rows.run_rows(runs[run_id], keys[run_id], documents.get(run_id)).items():
            tables[table] += own
    for table in filter(tables.get, schema.metadata.tables.values()):
        rows.insert(connection, table, tables[table])
    return new


def delete_runs(ids: list[str], connection: sa.Connection) -> None:
    connection.execute(schema.runs.delete().where(schema.runs.c.id.in_(ids)))
    for table in (schema.metrics, schema.run_facts, schema.documents, schema.steps):
        connection.execute(table.delete().where(table.c.run.in_(ids)))
