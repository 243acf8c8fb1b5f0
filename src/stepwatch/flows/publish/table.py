"""A results table of the stored history."""

import json
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.run.references import reference_of
from stepwatch.analysis.views.cells import Cell, CellSource
from stepwatch.analysis.views.ratios import Pairing
from stepwatch.analysis.views.spending import Spending, spending_of, total_of
from stepwatch.analysis.views.table import SHARE, Layout, lay_out, metrics_of, usual_metric
from stepwatch.errors import UserError, did_you_mean
from stepwatch.flows.judge.check import Checked, check
from stepwatch.flows.keep.workspace import Workspace, why_none
from stepwatch.model.history import History
from stepwatch.model.metrics import DEVICE_HOURS, METRICS, Metric, metric_named
from stepwatch.model.reference import REFERENCE
from stepwatch.model.run import RunInfo
from stepwatch.model.series import FRAMEWORKS, VERSION, framework_of
from stepwatch.model.steps import Mask
from stepwatch.reports.table import ResultsTable
from stepwatch.store.selection import Selection, values_of
from stepwatch.store.store import Store, batches

_SYNONYMS = {"gpu": "accelerator", "hardware": "accelerator", "benchmark": "name", "case": "name"}
_OF_THE_LINE = ("branch", "base_branch")


@dataclass(frozen=True, kw_only=True)
class TableRequest:
    selection: Sequence[str] = ()
    rows: Sequence[str] = ("name",)
    columns: str = "accelerator"
    metric: str | None = None
    against: str | None = None
    suite: Path | None = None


def results_table(question: TableRequest, workspace: Workspace) -> ResultsTable:
    """It rests on the runs that `check` goes by: no trial, no pull request, and nothing that was set aside."""
    selection = workspace.selection(*question.selection)
    with workspace.open_store() as store:
        labels = {label for identity in store.series().values() for label in identity["labels"]}
        *rows, column = (
            key if key in labels else _SYNONYMS.get(key.lower(), key)
            for key in (*question.rows, question.columns)
        )
        if len({*rows, column}) <= len(rows):
            raise UserError(
                f"--rows and --columns name a key twice: {', '.join([*rows, column])}. Name each once."
            )
        reader = _Reader(store, workspace, question.suite)
        cells = reader.cells(selection, [*rows, column])
        metric = _metric(question.metric, cells)
        layout = lay_out(cells, rows, column)
        if question.against is None:
            return ResultsTable(layout, metric, spending=_spending(layout, metric))
        against = workspace.selection(question.against)
        if against == Selection(against.text):
            raise UserError("--against is empty. Give a selection, such as jax=0.8.1 or until=2026-03-31.")
        differing = keys_named(against)
        keys = [key for key in (*rows, column) if key not in differing]
        pairing = Pairing(layout, reader.cells(_changed(selection, against), keys), differing)
    ratios = pairing.ratios(metric)
    return ResultsTable(layout, metric, question.against, ratios, pairing.overall(ratios, metric))


def _spending(layout: Layout, metric: Metric) -> Spending | None:
    """Under a table of what runs cost: what its series spend in a night."""
    if metric.name != DEVICE_HOURS:
        return None
    lines = {cell.source.line: cell.source.runs for cell in sorted(layout.cells, key=lambda cell: cell.time)}
    return total_of(map(spending_of, lines.values()))


def source_of(
    subject: Subject, suite: JudgedSuite, runs: History, run_keys: Mapping[str, NDArray[Any]], store: Store
) -> CellSource:
    """With the reference of its newest good run."""
    newest = runs.good()["id"][-1:]
    good = [subject.newest] if subject.newest.id in newest else store.infos(newest)
    return CellSource(
        subject, suite, runs, run_keys, reference_of(good[0], subject.policy.references) if good else None
    )


class _Reader:
    """Each run is decoded only where a key is asked for that a series' identity does not hold."""

    def __init__(self, store: Store, workspace: Workspace, suite: Path | None) -> None:
        self._store, self._workspace, self._suite = store, workspace, suite
        self._checked: dict[tuple[str, ...], Checked] = {}

    def cells(self, selection: Selection, keys: Sequence[str]) -> list[Cell]:
        cells: list[Cell] = []
        until = selection.until.timestamp() if selection.until else math.inf
        for subject, suite, runs in self._series(selection):
            source = source_of(subject, suite, runs, {}, self._store)
            chosen = runs["time"] >= (selection.since.timestamp() if selection.since else -math.inf)
            terms = {*selection.wanted, *selection.unwanted} - {*source.keys, *_OF_THE_LINE, "series"}
            if terms or not source.keys.keys() >= set(keys):
                chosen, values = self._read(runs, chosen, _with_only(selection, terms), keys)
                source = CellSource(subject, suite, runs, values, source.reference)
            if selection.latest:
                chosen[np.flatnonzero(chosen)[: -selection.latest]] = False
            cells += source.cells(chosen, keys, until)
        if not cells:
            raise UserError(why_none(self._store, selection))
        for key in keys:
            if not any(key in cell.source.keys or cell.keys.get(key) for cell in cells):
                raise UserError(f"No selected run has the key {key!r}.{self._hint(key, cells)}")
        return cells

    def _series(self, selection: Selection) -> Iterator[tuple[Subject, JudgedSuite, History]]:
        line = [f"{key}={selection.wanted[key][-1]}" for key in _OF_THE_LINE if key in selection.wanted]
        until = [f"until={selection.until.isoformat()}"] if selection.until else []
        words = (*selection.words, *line, *until)
        if words not in self._checked:
            self._checked[words] = check(words, suite=self._suite, workspace=self._workspace, every_run=True)
        for loaded, suite in self._checked[words].suites:
            for subject in loaded.asked:
                runs = subject.line.judged if "base_branch" in selection.wanted else subject.history
                for part in runs.by_labels():
                    if selection.may_hold(part.key, part.identity):
                        yield subject, suite, part

    def _read(
        self, runs: History, chosen: Mask, selection: Selection, keys: Sequence[str]
    ) -> tuple[Mask, dict[str, NDArray[Any]]]:
        """Which of the chosen runs meet a selection, and their values of some keys."""
        holds, values = np.zeros(len(runs), bool), {key: np.full(len(runs), "", object) for key in keys}
        rows = dict(zip(runs["id"], range(len(runs)), strict=True))
        for batch in batches(runs["id"][chosen]):
            for run in filter(selection.holds, self._store.infos(batch)):
                holds[rows[run.id]], own = True, keys_of(run)
                for key in keys:
                    values[key][rows[run.id]] = _text(own.get(key))
        return holds, values

    def _hint(self, key: str, cells: Sequence[Cell]) -> str:
        runs = self._store.infos(cell.runs[-1] for cell in cells[:20] if cell.runs)
        known = sorted({key for run in runs for key, value in keys_of(run).items() if value is not None})
        return did_you_mean(key, known) or " A key is a label, a fact, a package, or setting.NAME."


def keys_of(run: RunInfo) -> dict[str, Any]:
    return {VERSION: framework_of(run), **values_of(run)}


def _text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _with_only(selection: Selection, keys: Collection[str]) -> Selection:
    wanted, unwanted = (
        {key: terms[key] for key in terms if key in keys} for terms in (selection.wanted, selection.unwanted)
    )
    return Selection(wanted=wanted, unwanted=unwanted)


def keys_named(selection: Selection) -> set[str]:
    """Under each of their spellings."""
    keys = {key.removeprefix("label.") for key in (*selection.wanted, *selection.unwanted)}
    if selection.words:
        keys |= {"name", "model"}
    if not keys.isdisjoint(FRAMEWORKS):
        keys.add(VERSION)
    return keys | {f"label.{key}" for key in keys}


def _changed(selection: Selection, against: Selection) -> Selection:
    """The table's own selection, with what `against` says in place of what it says of the same keys."""
    replaced = {*against.wanted, *against.unwanted, "series"}
    kept = _with_only(selection, {*selection.wanted, *selection.unwanted} - replaced)
    return Selection(
        against.text,
        against.words or selection.words,
        {**kept.wanted, **against.wanted},
        {**kept.unwanted, **against.unwanted},
        against.since or (None if against.until else selection.since),
        against.until or selection.until,
        against.latest or selection.latest,
    )


def _metric(name: str | None, cells: Sequence[Cell]) -> Metric:
    if name is None:
        return usual_metric(cells)
    told = metrics_of(cells)
    if found := told.get(name) or told.get(metric_named(name)):
        return found
    if name == REFERENCE:
        raise UserError("No reference matches a selected run. Give one under `reference:` in the suite.")
    hint = "" if name in METRICS else did_you_mean(name, [*told, SHARE.name])
    others = f" They have {', '.join(told)}." if told else " None of them ended well."
    raise UserError(f"No selected run has the metric {name!r}.{hint or others}")
