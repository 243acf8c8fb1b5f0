"""Which stored runs an import replaces: a log that was read while its job ran, and a row that has been corrected."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from stepwatch import rundir
from stepwatch.exchange.tidy_import import PLAIN_RULE
from stepwatch.flows.keep.removals import Removals
from stepwatch.model.metrics import STEP_TIME
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.series import Identity, case_of, differences, identity, series_key
from stepwatch.model.times import as_written, has_hour
from stepwatch.readers.documents.tables import heading
from stepwatch.store.history import nearest_runs, runs_at
from stepwatch.store.store import Store

_NEIGHBOURS = 10
"""How many stored runs on each side of a log's time may be the same job."""
_SAME_DAY = timedelta(days=1)
_MAY_GO_ON = ("ok", "incomplete", "hung", "diverged")
"""The outcomes that a log may show while its job still runs."""
_TELLING_STEPS = 3
"""So many equal step times in a row are no chance."""


Moment = tuple[object, float]
"""A case, and a Unix time as its table gave it."""


class Replacement(NamedTuple):
    old: RunInfo
    new: RunInfo


def of_logs(runs: Sequence[Run], store: Store, dated_by_user: bool) -> Iterator[Replacement]:
    """The one that is replaced may be the imported one, if it is the shorter."""
    replaced: set[str] = set()
    keys: dict[tuple[str | None, str], list[str]] = {}
    for key, series in store.series().items():
        keys.setdefault((series["suite"], case_of(series)), []).append(key)
    for run in runs:
        nearest = nearest_runs(
            store, keys.get((run.suite, case_of(identity(run))), []), run.time, _NEIGHBOURS
        )
        alike = [
            each
            for each in store.infos(sorted(set(nearest) - {run.id} - replaced))
            if _may_be_one_job(each, run, dated_by_user)
        ]
        for stored in store.with_steps(alike):
            if run.id not in replaced and _continues(run, stored):
                replaced.add(stored.id)
                yield Replacement(stored, run)
            elif len(run.steps) < len(stored.steps) and _continues(stored, run):
                replaced.add(run.id)
                yield Replacement(run, stored)


def _may_be_one_job(stored: RunInfo, run: RunInfo, dated_by_user: bool) -> bool:
    if stored.command or (dated_by_user and stored.time != run.time):
        return False
    if (stored.context.branch, stored.context.base_branch) != (run.context.branch, run.context.base_branch):
        return False
    return _same_suspects(stored, run) and not differences(identity(stored), identity(run))


def _same_suspects(a: RunInfo, b: RunInfo) -> bool:
    """In those that both tell."""
    ours, theirs = _by_heading(a), _by_heading(b)
    return all(ours[key] == theirs[key] for key in ours.keys() & theirs.keys())


def _by_heading(run: RunInfo) -> dict[str, str]:
    """Its suspects. Rows that 0.2.0 stored have `setting_remat` for the column `setting.remat`."""
    return {heading(key): value for key, value in run.suspects.items()}


def _continues(fuller: Run, cut: Run) -> bool:
    """Whether a run begins with all steps of another, whose last line may have been read half written."""
    known, same_files = len(cut.steps), bool(set(cut.sources) & set(fuller.sources))
    if not 0 < known <= len(fuller.steps):
        return False
    was_restarted = fuller.steps.attempt[-1] > cut.steps.attempt[-1]
    if cut.outcome not in _MAY_GO_ON and not was_restarted:
        return False
    if known == len(fuller.steps) and not (same_files and timedelta() <= fuller.time - cut.time < _SAME_DAY):
        return False
    if not (same_files or cut.time == fuller.time or known > _TELLING_STEPS):
        return False
    whole = slice(max(known - 1, 1))
    ours, theirs = cut.steps, fuller.steps
    pairs = [(ours.number, theirs.number), (ours.seconds, theirs.seconds)]
    pairs += [(ours.column(name), theirs.column(name)) for name in ("loss", "time")]
    has_figures = any(np.isfinite(values[whole]).any() for values, _ in pairs[1:])
    return has_figures and all(np.array_equal(a[whole], b[whole], equal_nan=True) for a, b in pairs)


class Corrections(NamedTuple):
    certain: list[Replacement]
    doubtful: list[Replacement]
    """Of one day, from files that have nothing else in common. They may as well be two runs."""


def is_row(run: RunInfo) -> bool:
    """Whether it is one of a plain table."""
    return run.summary.rule == PLAIN_RULE


def under_own_ids(runs: Sequence[Run], store: Store, removals: Removals) -> list[Run]:
    """A row's outcome and suspects are no part of its id, so one that was edited in those gets an id of its own."""
    rows = {run.id: run for run in runs if is_row(run)}
    edited = {
        key for key, run in rows.items() if removals.has_superseded(key) and not removals.keeps_out(run)
    }
    for stored in store.infos(rows):
        run = rows[stored.id]
        is_alike = stored.outcome == run.outcome and _same_suspects(stored, run)
        if not is_alike and series_key(stored) == series_key(run):
            edited.add(run.id)
    return [
        replace(run, id=rundir.content_id(run.id, run.outcome, run.suspects)) if run.id in edited else run
        for run in runs
    ]


def moment_of(run: RunInfo) -> Moment:
    return _case_key(identity(run)), as_written(run.time.timestamp())


def stored_beside(
    rows: Sequence[RunInfo], series: Mapping[str, Identity], store: Store
) -> dict[Moment, list[str]]:
    """The ids of the stored rows, among some series, that share their case and their time with one of some rows."""
    names, found = {run.name for run in rows}, dict[Moment, list[str]]()
    cases = {key: _case_key(each) for key, each in series.items() if each["name"] in names}
    for row in runs_at(store, cases, {as_written(run.time.timestamp()) for run in rows}, PLAIN_RULE):
        found.setdefault((cases[row.series], as_written(row.time)), []).append(row.id)
    return found


def _case_key(series: Identity) -> object:
    return series["suite"], series["name"], frozenset(series["labels"].items())


def of_rows(new: Sequence[RunInfo], offered: Set[str], repeats_rows: bool, store: Store) -> Corrections:
    """Which stored rows some new ones correct: those of the same moment that their import, `offered`, no longer has."""
    beside = stored_beside(new, store.series(), store)
    lacking = {moment: sorted(set(ids) - offered) for moment, ids in beside.items()}
    infos = {run.id: run for run in store.infos(each for ids in lacking.values() for each in ids)}
    found, contested = Corrections([], []), set(infos)

    def in_its_place(run: RunInfo, candidates: Sequence[RunInfo]) -> list[RunInfo]:
        """Changed in every way. The import shows that it is the old row's table by having the rows around that."""
        for old in (each for each in candidates if repeats_rows and _lines_of(each) == _lines_of(run)):
            around = nearest_runs(store, [series_key(old)], old.time, _NEIGHBOURS, PLAIN_RULE)
            if (others := [each for each in around if each not in contested]) and all(
                each in offered for each in others
            ):
                return [old]
        return []

    # Rows that kept their figures pair off first: of several runs of one day, those are the surest.
    waiting = list(new)
    for corrected_by in (_with_the_same_figures, _with_other_figures, in_its_place):
        unpaired = []
        for run in waiting:
            candidates = [infos[each] for each in lacking.get(moment_of(run), ()) if each in infos]
            corrected = corrected_by(run, [old for old in candidates if _place(old) == _place(run)])
            unpaired += [] if corrected else [run]
            for old in corrected:
                del infos[old.id]
                is_certain = repeats_rows or has_hour(run.time.timestamp()) or _file_of(old) == _file_of(run)
                is_certain |= _is_part_of(old, run)
                (found.certain if is_certain else found.doubtful).append(Replacement(old, run))
        waiting = unpaired
    return found


def _with_the_same_figures(run: RunInfo, candidates: Sequence[RunInfo]) -> list[RunInfo]:
    """Then its outcome, its hardware or a suspect was corrected."""
    figures = _figures(run)
    return [old for old in candidates if figures and _figures(old) == figures][:1]


def _with_other_figures(run: RunInfo, candidates: Sequence[RunInfo]) -> list[RunInfo]:
    """There may be several, where each of its metrics was stored as a run by itself."""
    same_series = [old for old in candidates if series_key(old) == series_key(run)]
    alike = [old for old in same_series if _by_heading(old) == _by_heading(run)]
    unclaimed, corrected = set(_figures(run)), []
    for old in alike:
        if unclaimed & _figures(old).keys():
            unclaimed -= _figures(old).keys()
            corrected.append(old)
    return corrected or [old for old in alike if not (_figures(old) and _figures(run))][:1]


def _is_part_of(old: RunInfo, new: RunInfo) -> bool:
    return (
        series_key(old) == series_key(new)
        and bool(_figures(old))
        and _figures(old).items() <= _figures(new).items()
    )


def _figures(run: RunInfo) -> dict[str, float]:
    every = {**run.summary.metrics, STEP_TIME: run.summary.value_of(STEP_TIME)}
    return {name: value for name, value in every.items() if value is not None}


def _place(run: RunInfo) -> object:
    return run.context.branch, run.context.base_branch, run.trial


def _file_of(run: RunInfo) -> list[str]:
    return [source.rpartition(":")[0] for source in run.sources]


def _lines_of(run: RunInfo) -> list[str]:
    return [source.rpartition(":")[2] for source in run.sources]
