"""Takes the runs of one import into the home and the store, a batch at a time, and says what became of them."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from stepwatch.errors import StepwatchError
from stepwatch.flows.keep import corrections, decisions, outbox, packs, removals, superseding
from stepwatch.flows.keep.superseding import Replacement
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer.foreign import Offer
from stepwatch.model.decision import Decision
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import Note, Run
from stepwatch.model.series import Identity, series_key, title
from stepwatch.model.steps import NO_STEPS
from stepwatch.store.decisions import in_order
from stepwatch.store.history import series_and_step_times
from stepwatch.store.store import Store, batches
from stepwatch.text import count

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
        self._offered: set[str] = set()
        self._pending = corrections.PendingImport(store=workspace.store_key, restore=restore)
        self._is_holding = False
        self._packing = False
        self._replacements: list[Replacement] = []
        self._kept_out: Counter[str] = Counter()
        self._stored_otherwise: Counter[bool] = Counter()
        """By whether the name differs."""
        self._examples: dict[bool, Replacement] = {}
        self._store_answers = True
        if corrections.is_any_pending():  # an earlier correction must not come after this one
            with self._surviving_the_store(), workspace.delivering() as store:
                corrections.settle(store, workspace)
        self._series: dict[str, Identity] = {}
        """Those that the store had before."""
        self._ask(lambda store: self._series.update(store.series()))
        known: list[Decision] = []
        self._ask(lambda store: known.extend(decisions.known(store, workspace)))
        self._removals = removals.Removals(in_order([*known, *carried]))
        self._once_removed = removals.removed_from_any_store() | self._removals.by_run.keys()
        self._returned: list[str] = []

    def admits(self, run: Run) -> bool:
        return self._restore or not self._removals.keeps_out(run)

    def take(self, offers: Iterable[Offer]) -> None:
        for batch in batches(offers, packs.RUNS):
            self._take(self._admitted(self._under_own_ids(batch)))
            batch.clear()  # or two are in memory while the next is read

    def take_logs(self, runs: Sequence[Run], dated_by_user: bool) -> None:
        """One of which the store has a fuller version is not taken."""
        runs = [offer.run for offer in self._admitted(list(map(Offer, runs)))]

        found, missing = list[Replacement](), set[str]()
        self._ask(lambda store: missing.update(store.missing(run.id for run in runs)))
        self._ask(lambda store: found.extend(superseding.of_logs(runs, store, dated_by_user)))
        self._replacements += [each for each in found if each.old.id in missing]
        shorter = {old.id for old, _ in self._replacements}
        if len(found) > len(self._replacements) or not self._hears_the_store:
            self._pending.logs, self._pending.dated_by_user = [run.id for run in runs], dated_by_user
            self._commit()
        self._take([Offer(run) for run in runs if run.id not in shorter])

    def finish(self) -> None:
        if self._is_holding:
            self._commit()
        with self._surviving_the_store():
            if self._carried:
                decisions.keep(self._carried, self._workspace)
        if self._failure:
            raise self._failure
        decisions.record(removals.restorations(self._returned, self._workspace), self._workspace)
        if corrections.is_any_pending():
            with self._workspace.delivering() as store:
                settled = corrections.settle(store, self._workspace)
            self._imported.added += settled.added
            self._replacements += settled.replaced
            self._imported.notes += _of_doubtful_corrections(settled.doubtful)
        self._imported.notes += [
            *_of_replacements(self._replacements),
            *self._of_runs_kept_out(),
            *self._of_runs_stored_otherwise(),
        ]

    @property
    def _hears_the_store(self) -> bool:
        return self._store_answers and self._failure is None

    def _commit(self) -> None:
        self._pending.rows = sorted(self._offered) if self._is_holding else []
        self._pending.commit()

    def _under_own_ids(self, offers: list[Offer]) -> list[Offer]:
        runs: list[Run] = []
        if self._series:
            offered = [offer.run for offer in offers]
            self._ask(lambda store: runs.extend(superseding.under_own_ids(offered, store, self._removals)))
        return [offer._replace(run=run) for offer, run in zip(offers, runs, strict=False)] or offers

    def _contested(self, rows: Sequence[Run]) -> list[Run]:
        """Those of some new rows that may correct a stored one."""
        taken: set[superseding.Moment] = set()
        if rows and self._series:
            self._ask(lambda store: taken.update(superseding.stored_beside(rows, self._series, store)))
        if not self._hears_the_store:
            return list(rows)
        return [run for run in rows if superseding.moment_of(run) in taken] if taken else []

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
        runs, otherwise = [], []
        for offer in offers:
            run = offer.run
            stored_id = run.id if run.id in stored else offer.earlier_id
            as_offered = (series_key(run), run.summary.value_of(STEP_TIME))
            if stored_id in stored and stored[stored_id] != as_offered:
                otherwise.append((run, stored_id))
            else:
                runs.append(run)
        self._packing |= sum(run.steps is NO_STEPS for run in runs) > packs.FEW
        held = {
            run.id: run
            for run in self._contested(
                [run for run in runs if superseding.is_row(run) and run.id not in stored]
            )
        }
        self._pending.repeats_rows |= bool(stored)
        at_once = [run for run in runs if run.id not in held]
        added = self._save(at_once, stored.keys())
        if self._failure and self._store_answers:  # it can be read, and takes no write
            refused = [run for run in at_once if run.id not in stored]
            held |= {run.id: run for run in refused if superseding.is_row(run)}
            outbox.promise(
                (run.id for run in refused if run.id not in held and not self._is_packed(run)),
                self._workspace,
            )
        self._pending.hold(list(held.values()))
        self._is_holding |= bool(held)
        self._imported.added += [run.id for run in at_once if run.id in added]
        self._returned += [run.id for run in at_once if run.id in self._once_removed]
        self._offered.update((run.id for run in runs), (stored_id for _, stored_id in otherwise))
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

    def _is_packed(self, run: Run) -> bool:
        return self._packing and run.steps is NO_STEPS

    def _save(self, runs: Sequence[Run], stored: Iterable[str]) -> set[str]:
        """A table that grows is imported every night, so only its new rows are packed."""
        added, present = set[str](), set(stored)
        packed = [run for run in runs if self._is_packed(run) and run.id not in present]
        single = [run for run in runs if not self._is_packed(run)]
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
        if not self._keep_all and len(imported.runs) > packs.FEW:
            imported.runs = heapq.nlargest(packs.FEW, imported.runs, key=lambda run: run.time)

    def _ask(self, question: Callable[[Store], None]) -> None:
        """A store that does not answer has nothing to tell. Writing to it says why."""
        if self._hears_the_store:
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
        why = "has more of the same log" if new.summary.last is not None else "has been corrected"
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
