"""A store as the gate asks it for whole runs."""

from collections.abc import Iterable, Iterator
from itertools import islice

from stepwatch.model.run import Run, RunInfo
from stepwatch.store.store import Store

_REMEMBERED = 3000
"""Runs. With a thousand settings each, that is about 300 MB."""


class StoreArchive:
    def __init__(self, store: Store) -> None:
        self._store, self._known = store, dict[str, RunInfo]()

    def infos(self, ids: Iterable[str]) -> list[RunInfo]:
        ids = list(ids)
        found = {each: self._known[each] for each in ids if each in self._known}
        found |= {run.id: run for run in self._store.infos(each for each in ids if each not in found)}
        self._known |= found
        for oldest in list(islice(self._known, max(len(self._known) - _REMEMBERED, 0))):
            del self._known[oldest]
        return [found[each] for each in ids if each in found]

    def runs(self, ids: Iterable[str]) -> Iterator[Run]:
        return self._store.with_steps(self.infos(ids))
