"""A results table: cells laid out by some keys, and held against other cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from stepwatch.analysis.views.cells import Cell
from stepwatch.model.metrics import METRICS, RATE, STEP_TIME, Metric
from stepwatch.model.reference import REFERENCE
from stepwatch.text import natural_order

SHARE = Metric(REFERENCE, "share of the reference", "fraction", "higher")

TELLING_APART = (
    *("model", "precision", "accelerator", "devices", "global_batch_size", "sequence_length"),
    *("suite", "trainer", "architecture"),
)
_OF_A_SETUP = ("suite", "name", "model", "precision", "accelerator", "devices")


@dataclass(frozen=True)
class CellRow:
    keys: Mapping[str, str]
    """Those that were asked for, then those that tell it from its neighbours."""
    cells: Mapping[str, Cell]
    """By column."""


@dataclass(frozen=True)
class Layout:
    asked_keys: tuple[str, ...]
    row_keys: tuple[str, ...]
    """Those that were asked for, then those by which some row was split."""
    column_key: str
    columns: tuple[str, ...]
    rows: tuple[CellRow, ...]

    @property
    def cells(self) -> list[Cell]:
        return [cell for row in self.rows for cell in row.cells.values()]

    def cells_of(self, column: str) -> list[Cell]:
        return [row.cells[column] for row in self.rows if column in row.cells]


def lay_out(cells: Iterable[Cell], row_keys: Sequence[str], column_key: str) -> Layout:
    """Where several series would share a cell, their row is split by what they differ in."""
    groups: dict[tuple[str, ...], list[Cell]] = {}
    for cell in current(cells, (*row_keys, column_key)):
        groups.setdefault(values_of(cell, row_keys), []).append(cell)
    rows, every_key = [], dict.fromkeys(row_keys)
    for group in groups.values():
        keys = (*row_keys, *_telling_keys(group, column_key))
        every_key |= dict.fromkeys(keys)
        split: dict[tuple[str, ...], dict[str, Cell]] = {}
        for cell in sorted(group, key=lambda cell: cell.time):
            split.setdefault(values_of(cell, keys), {})[cell.keys.get(column_key, "")] = cell
        rows += [CellRow(dict(zip(keys, values, strict=True)), own) for values, own in split.items()]
    rows.sort(key=lambda row: [natural_order(row.keys.get(key, "")) for key in every_key])
    columns = sorted({column for row in rows for column in row.cells}, key=natural_order)
    if column_key == "commit" or column_key.startswith("source."):  # their names have no order
        columns.sort(key=lambda column: max(row.cells[column].time for row in rows if column in row.cells))
    return Layout(tuple(row_keys), tuple(every_key), column_key, tuple(columns), tuple(rows))


def current(cells: Iterable[Cell], keys: Sequence[str]) -> list[Cell]:
    """Without those of a case that has since gone on with another batch size or sequence length."""
    newest: dict[object, Cell] = {}
    for cell in sorted(cells, key=lambda cell: cell.failure[1] if cell.failure else cell.time):
        newest[values_of(cell, (*keys, *_OF_A_SETUP)), frozenset(cell.source.labels.items())] = cell
    return list(newest.values())


def metrics_of(cells: Iterable[Cell]) -> dict[str, Metric]:
    """Those that some cell has a figure for, in the order of the table of metrics."""
    told = {name: cell.source.metrics.get(name, SHARE) for cell in cells for name in cell.figures}
    return {name: told[name] for name in (*METRICS, *told) if name in told}


def usual_metric(cells: Sequence[Cell]) -> Metric:
    """Of the metrics that most cells have, the one that compares best across hardware."""
    metrics = metrics_of(cells) or {STEP_TIME: METRICS[STEP_TIME]}

    def merit(metric: Metric) -> tuple[bool, int, bool, bool]:
        cells_with_it = sum(metric.name in cell.figures for cell in cells)
        return metric.headline is not None, cells_with_it, metric.name == RATE, not metric.is_step_time

    return max(metrics.values(), key=merit)


def values_of(cell: Cell, keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(cell.keys.get(key, "") for key in keys)


def _telling_keys(cells: Sequence[Cell], column_key: str) -> list[str]:
    """The fewest further keys, in their usual order, that give each cell of a row a place of its own."""

    def places(keys: Sequence[str]) -> list[int]:
        columns: dict[str, set[tuple[str, ...]]] = {}
        for cell in cells:
            columns.setdefault(cell.keys.get(column_key, ""), set()).add(values_of(cell, keys))
        return [len(values) for values in columns.values()]

    labels = dict.fromkeys(label for cell in cells for label in cell.source.labels)
    chosen: list[str] = []
    for key in ("name", *labels, *TELLING_APART):
        if sum(places(chosen)) == len(cells):
            break
        if places([*chosen, key]) != places(chosen):
            chosen.append(key)
    return chosen
