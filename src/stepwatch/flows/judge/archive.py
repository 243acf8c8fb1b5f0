"""A store as the gate asks it for whole runs."""

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from stepwatch.model.run import Run, RunInfo
from stepwatch.store.store import Store

_REMEMBERED = 3000
"""Runs. With a thousand settings each, that is about 300 MB."""


class StoreArchive:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._slot: Callable[[str], list[RunInfo]] = lru_cache(_REMEMBERED)(lambda run_id: [])
        """By id, a list that holds the run once it has been read. Runs are read many at a time."""

    def infos(self, ids: Iterable[str]) -> list[RunInfo]:
        ids = list(ids)
        slots = {each: self._slot(each) for each in ids}
        for run in self._store.infos(each for each, slot in slots.items() if not slot):
            slots[run.id].append(run)
        return [run for each in ids for run in slots[each]]

    def runs(self, ids: Iterable[str]) -> Iterator[Run]:
        return self._store.with_steps(self.infos(ids))
