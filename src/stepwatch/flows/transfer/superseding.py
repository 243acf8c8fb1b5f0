"""Which stored runs an import replaces: a log that was read while its job ran, and a row that has been corrected."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from datetime import timedelta
from itertools import groupby
from typing import NamedTuple

import numpy as np

from stepwatch.exchange.tidy_import import PLAIN_RULE
from stepwatch.model.run import Run, RunInfo
from stepwatch.model.series import case_of, differences, identity
from stepwatch.store.history import nearest_runs, simultaneous_runs
from stepwatch.store.store import Store, batches

_NEIGHBOURS = 10
"""How many stored runs on each side of a log's time may be the same job."""
_SAME_DAY = timedelta(days=1)
_MAY_GO_ON = ("ok", "incomplete", "hung", "diverged")
"""The outcomes that a log may show while its job still runs."""
_TELLING_STEPS = 3
"""So many equal step times in a row are no chance."""


class Replacement(NamedTuple):
    old: RunInfo
    new: RunInfo


def of_logs(runs: Sequence[Run], store: Store, dated_by_user: bool) -> Iterator[Replacement]:
    """For runs that are not stored yet. The one that is replaced may be the new one, if it is the shorter."""
    keys: dict[tuple[str | None, str], list[str]] = {}
    for key, series in store.series().items():
        keys.setdefault((series["suite"], case_of(series)), []).append(key)
    for run in runs:
        nearest = nearest_runs(
            store, keys.get((run.suite, case_of(identity(run))), []), run.time, _NEIGHBOURS
        )
        alike = [each for each in store.infos(nearest) if _may_be_one_job(each, run, dated_by_user)]
        for stored in store.with_steps(alike):
            if _continues(run, stored):
                yield Replacement(stored, run)
            elif len(run.steps) < len(stored.steps) and _continues(stored, run):
                yield Replacement(run, stored)


def _may_be_one_job(stored: RunInfo, run: RunInfo, dated_by_user: bool) -> bool:
    if stored.command or (dated_by_user and stored.time != run.time):
        return False
    if (stored.context.branch, stored.context.base_branch) != (run.context.branch, run.context.base_branch):
        return False
    return _same_suspects(stored, run) and not differences(identity(stored), identity(run))


def _same_suspects(a: RunInfo, b: RunInfo) -> bool:
    """In those that both tell."""
    return all(a.suspects[key] == b.suspects[key] for key in a.suspects.keys() & b.suspects.keys())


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


def of_rows(names: Collection[str], offered: Mapping[str, bool], store: Store) -> Corrections:
    """A new row corrects a stored one that the import lacks, and from which it differs only in its figures.

    `offered` has the id of each row of the import, and whether it was new. Those are stored by now, under `names`.
    """
    found, repeats_rows = Corrections([], []), not all(offered.values())
    series = [key for key, each in store.series().items() if each["name"] in names]
    for groups in batches(_changed_moments(series, offered, store)):
        infos = {run.id: run for run in store.infos(run_id for group in groups for run_id in group)}
        for group in groups:
            for old, new in _paired([infos[run_id] for run_id in group if run_id in infos], offered.keys()):
                has_hour = new.time.timestamp() % _SAME_DAY.total_seconds() > 0
                is_certain = repeats_rows or has_hour or _file_of(old) == _file_of(new)
                (found.certain if is_certain else found.doubtful).append(Replacement(old, new))
    return found


def edited_rows(rows: Sequence[Run], store: Store) -> Iterator[str]:
    """The ids of those that are stored with another outcome or suspect, which are no part of a row's id."""
    offered = {run.id: run for run in rows}
    for stored in store.infos(offered):
        run = offered[stored.id]
        if stored.outcome != run.outcome or not _same_suspects(stored, run):
            yield run.id


def _changed_moments(
    series: Collection[str], offered: Mapping[str, bool], store: Store
) -> Iterator[list[str]]:
    """For each moment of a series that has both: its new rows, and those that the import lacks."""
    for _, rows in groupby(simultaneous_runs(store, series, PLAIN_RULE), lambda row: (row.series, row.time)):
        ids = [row.id for row in rows]
        new, lacking = (
            [each for each in ids if offered.get(each)],
            [each for each in ids if each not in offered],
        )
        if new and lacking:
            yield [*new, *lacking]


def _paired(runs: Sequence[RunInfo], offered: Set[str]) -> Iterator[Replacement]:
    lacking: dict[str, list[RunInfo]] = {}
    for run in runs:
        if run.id not in offered:
            lacking.setdefault(_all_but_figures(run), []).append(run)
    for run in runs:
        if run.id in offered and (alike := lacking.get(_all_but_figures(run))):
            yield Replacement(alike.pop(), run)


def _all_but_figures(run: RunInfo) -> str:
    """A table with a row for each metric has several of one moment, which correct nothing of each other."""
    told = sorted(name for name, value in run.summary.metrics.items() if value is not None)
    return repr(
        (sorted(run.suspects.items()), run.context, run.trial, run.summary.step_time is None and told)
    )


def _file_of(run: RunInfo) -> list[str]:
    return [source.rpartition(":")[0] for source in run.sources]
