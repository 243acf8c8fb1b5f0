"""Takes the runs of one import into the home and the store, a batch at a time, and says what became of them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from stepwatch.errors import StepwatchError
from stepwatch.exchange.tidy_import import PLAIN_RULE
from stepwatch.flows.keep import decisions, packs, removals
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer import superseding
from stepwatch.flows.transfer.foreign import Offer
from stepwatch.flows.transfer.superseding import Replacement
from stepwatch.model.decision import Decision
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import Note, Run
from stepwatch.model.series import series_key, title
from stepwatch.model.steps import NO_STEPS
from stepwatch.store.decisions import in_order
from stepwatch.store.history import series_and_step_times
from stepwatch.store.store import Store, batches
from stepwatch.text import count

_FEW = 100
"""Up to so many runs without steps get a directory each. Of more, `Imported` may keep only so many."""
_ID_SHOWN = 10


@dataclass
class Imported:
    runs: list[Run] = field(default_factory=list)
    """As they are stored. Of a long import that was not asked to keep all, only the newest."""
    total: int = 0
    failed: int = 0
    """How many did not end ok."""
    added: list[str] = field(default_factory=list)
    """The ids of those that were new to the store."""
    problems: list[str] = field(default_factory=list)
    """What could not be read. All else is stored."""
    notes: list[Note] = field(default_factory=list)


class Intake:
    """A store that fails does not end the import: the rest goes to the home, and `finish` raises the error."""

    def __init__(
        self,
        imported: Imported,
        carried: Sequence[Decision],
        workspace: Workspace,
        restore: bool,
        keep_all: bool,
    ) -> None:
        self._imported, self._workspace, self._restore, self._keep_all = (
            imported,
            workspace,
            restore,
            keep_all,
        )
        self._carried = carried
        self._failure: StepwatchError | None = None
        self._offered: dict[str, bool] = {}
        """By id, whether the run was new."""
        self._names_of_new_rows: set[str] = set()
        self._packing = False
        self._replacements: list[Replacement] = []
        self._kept_out: Counter[str] = Counter()
        self._stored_otherwise: Counter[bool] = Counter()
        """By whether the name differs."""
        self._examples: dict[bool, Replacement] = {}
        self._store_answers = True
        known: list[Decision] = []
        self._ask(lambda store: known.extend(decisions.known(store, workspace)))
        self._removals = removals.Removals(in_order([*known, *carried]))
        self._once_removed = removals.removed_from_any_store() | self._removals.by_run.keys()
        self._returned: list[str] = []

    def admits(self, run: Run) -> bool:
        return self._restore or not self._removals.keeps_out(run)

    def take(self, offers: Iterable[Offer]) -> None:
        for batch in batches(offers, packs.RUNS):
            self._take(self._admitted(batch))
            batch.clear()  # or two are in memory while the next is read

    def take_logs(self, runs: Sequence[Run], dated_by_user: bool) -> None:
        """One of which the store has a fuller version is not taken."""
        runs = [offer.run for offer in self._admitted(list(map(Offer, runs)))]

        def compare(store: Store) -> None:
            missing = set(store.missing(run.id for run in runs))
            new = [run for run in runs if run.id in missing]
            self._replacements += superseding.of_logs(new, store, dated_by_user)

        self._ask(compare)
        shorter = {old.id for old, _ in self._replacements}
        self._take([Offer(run) for run in runs if run.id not in shorter])

    def finish(self) -> None:
        with self._surviving_the_store():
            if self._carried:
                decisions.keep(self._carried, self._workspace)
        if self._failure:
            raise self._failure
        removals.bring_back(self._returned, self._workspace)
        if self._names_of_new_rows:
            with self._workspace.open_store() as store:
                corrections = superseding.of_rows(self._names_of_new_rows, self._offered, store)
            self._replacements += corrections.certain
            self._imported.notes += _of_doubtful_corrections(corrections.doubtful)
        if self._replacements:
            replaced = list({old.id: old for old, _ in self._replacements}.values())
            removals.take_out(replaced, self._workspace, {old.id: new.id for old, new in self._replacements})
        self._imported.notes += [
            *_of_replacements(self._replacements),
            *self._of_runs_kept_out(),
            *self._of_runs_stored_otherwise(),
        ]

    def _admitted(self, offers: Sequence[Offer]) -> list[Offer]:
        admitted = {}
        for offer in offers:
            run = offer.run
            if not self.admits(run):
                self._kept_out[self._removals.by_run[run.id].action] += 1
            elif run.id not in self._offered:
                admitted[run.id] = offer
        return list(admitted.values())

    def _take(self, offers: Sequence[Offer]) -> None:
        stored: dict[str, tuple[str, float | None]] = {}
        ids = [each for offer in offers for each in (offer.run.id, offer.earlier_id) if each]
        self._ask(lambda store: stored.update(series_and_step_times(store, ids)))
        rows = [run for run, _ in offers if run.id in stored and run.summary.rule == PLAIN_RULE]
        edited: set[str] = set()
        if rows:
            self._ask(lambda store: edited.update(superseding.edited_rows(rows, store)))
        runs, otherwise = [], []
        for offer in offers:
            run = offer.run
            stored_id = run.id if run.id in stored else offer.earlier_id
            as_offered = (series_key(run), run.summary.value_of(STEP_TIME))
            if stored_id in stored and (stored[stored_id] != as_offered or stored_id in edited):
                otherwise.append((run, stored_id))
            else:
                runs.append(run)
        self._packing |= sum(run.steps is NO_STEPS for run in runs) > _FEW
        added = self._save(runs, stored.keys())
        self._imported.added += [run.id for run in runs if run.id in added]
        self._returned += [run.id for run in runs if run.id in self._once_removed]
        self._offered |= {run.id: run.id in added for run in runs}
        self._offered |= {stored_id: False for _, stored_id in otherwise}
        new_rows = (run for run in runs if run.id in added and run.summary.rule == PLAIN_RULE)
        self._names_of_new_rows.update(run.name for run in new_rows)
        if otherwise:
            offered_as = {stored_id: run for run, stored_id in otherwise}
            self._ask(lambda store: runs.extend(self._as_stored(offered_as, store)))
        self._count(runs)

    def _as_stored(self, offered_as: Mapping[str, Run], store: Store) -> Iterator[Run]:
        """The stored versions of runs that were offered otherwise. Another tool's copy of a run tells less of it."""
        for stored in store.with_steps(store.infos(offered_as)):
            run = offered_as[stored.id]
            is_renamed = run.name != stored.name
            is_a_copy = run.steps is NO_STEPS and run.summary.rule != stored.summary.rule
            if is_renamed or not is_a_copy:
                self._stored_otherwise[is_renamed] += 1
                self._examples.setdefault(is_renamed, Replacement(stored, run))
            yield stored

    def _save(self, runs: Sequence[Run], stored: Iterable[str]) -> set[str]:
        """A table that grows is imported every night, so only its new rows are packed."""
        added, present = set[str](), set(stored)
        packed = [run for run in runs if self._packing and run.steps is NO_STEPS and run.id not in present]
        single = [run for run in runs if not (self._packing and run.steps is NO_STEPS)]
        if self._failure and not single:
            packs.write(packed)
            return added
        for save, some in ((self._workspace.save_packed, packed), (self._workspace.save, single)):
            with self._surviving_the_store():
                added.update(save(some) if some else ())
        return added

    def _count(self, runs: Sequence[Run]) -> None:
        imported = self._imported
        imported.total += len(runs)
        imported.failed += sum(run.outcome != "ok" for run in runs)
        imported.runs += runs
        if not self._keep_all and len(imported.runs) > _FEW:
            imported.runs = heapq.nlargest(_FEW, imported.runs, key=lambda run: run.time)

    def _ask(self, question: Callable[[Store], None]) -> None:
        """A store that does not answer has nothing to tell. Writing to it says why."""
        if self._store_answers and self._failure is None:
            try:
                with self._workspace.open_store() as store:
                    question(store)
            except StepwatchError:
                self._store_answers = False

    @contextmanager
    def _surviving_the_store(self) -> Iterator[None]:
        try:
            yield
        except StepwatchError as error:
            self._failure = self._failure or error

    def _of_runs_kept_out(self) -> Iterator[Note]:
        for action, number in self._kept_out.items():
            why = "removed" if action == "remove" else "superseded"
            message = f"left out {count(number, 'run')} that had been {why}. `import --restore` brings back such runs."
            yield Note(why, message)

    def _of_runs_stored_otherwise(self) -> Iterator[Note]:
        for is_renamed, (stored, run) in self._examples.items():
            amount = count(self._stored_otherwise[is_renamed], "run")
            again = "remove them with `stepwatch store remove` and import again"
            if is_renamed:
                message = (
                    f"an import renames nothing that is stored, so {amount} kept the old name, such as {stored.name}. "
                    f"To go on as {run.name}, write `was: [{stored.name}]` in that benchmark of the suite; or {again}."
                )
                yield Note("not-renamed", message)
            else:
                message = (
                    f"the store has {amount} with other facts or figures, such as {stored.id[:_ID_SHOWN]}, "
                    f"and an import changes nothing that is stored. To replace them, {again}."
                )
                yield Note("stored-otherwise", message)


def _of_replacements(replacements: Sequence[Replacement]) -> Iterator[Note]:
    for old, new in replacements[:1]:
        more = f", and likewise {count(len(replacements) - 1, 'other run')}" if len(replacements) > 1 else ""
        why = "has more of the same log" if new.summary.last is not None else "has a corrected figure"
        message = (
            f"run {new.id[:_ID_SHOWN]} of {title(new.name, new.labels)} {why}, "
            f"and supersedes {old.id[:_ID_SHOWN]}{more}."
        )
        yield Note("supersedes", message)


def _of_doubtful_corrections(doubtful: Sequence[Replacement]) -> Iterator[Note]:
    for old, new in doubtful[:1]:
        message = (
            f"another file gave other figures for the day of {count(len(doubtful), 'row')}, such as "
            f"{title(new.name, new.labels)} on {new.time:%Y-%m-%d}, and both count. "
            f"If this is a correction: `stepwatch store remove {old.id[:_ID_SHOWN]} --yes`."
        )
        yield Note("same-day", message)
