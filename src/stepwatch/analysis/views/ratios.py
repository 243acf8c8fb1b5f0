"""A table's cells held against other cells: one by one, and column by column."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from stepwatch.analysis.views.cells import Cell
from stepwatch.analysis.views.levels import Figure
from stepwatch.analysis.views.table import TELLING_APART, Layout, current, values_of
from stepwatch.model.metrics import Metric
from stepwatch.text import some


@dataclass(frozen=True)
class Ratio:
    """A cell against another."""

    figure: Figure | None
    remark: str = ""
    """Why there is none, or what else the two differ in."""


@dataclass(frozen=True)
class Counterpart:
    """What a cell is held against, whatever the metric."""

    cell: Cell | None
    remark: str = ""


@dataclass(frozen=True)
class Overall:
    """The ratios of one column together."""

    figure: Figure | None
    """Their geometric mean."""
    rows: int
    won: int
    lost: int
    """Those whose interval lies wholly on the better side of 1, and on the worse."""
    missing: int
    """The cases that only one side has measured."""


class Pairing:
    """Each cell of a layout with the one of some others that has its keys and is most like it."""

    def __init__(self, layout: Layout, others: Iterable[Cell], differing: Set[str]) -> None:
        """`differing` are the keys in which the two are meant to differ."""
        self._layout, column_key = layout, layout.column_key
        asked = [key for key in (*layout.asked_keys, column_key) if key not in differing]
        candidates = current(others, asked)
        by_keys: dict[tuple[str, ...], dict[tuple[str, ...], list[Cell]]] = {}
        self.counterparts: dict[Cell, Counterpart] = {}
        for row in layout.rows:
            same = tuple(key for key in (*row.keys, column_key) if key not in differing)
            if same not in by_keys:
                by_keys[same] = _by_values(candidates, same)
            for cell in row.cells.values():
                alike = by_keys[same].get(values_of(cell, same), [])
                self.counterparts[cell] = _counterpart(cell, alike, differing)
        measured = [other for other in candidates if other.runs]
        self._unmatched = {}
        for column in layout.columns:
            matched = {self.counterparts[cell].cell for cell in layout.cells_of(column)}
            due = (
                each for each in measured if column_key in differing or each.keys.get(column_key) == column
            )
            self._unmatched[column] = sum(each not in matched for each in due)

    def ratios(self, metric: Metric) -> dict[Cell, Ratio]:
        return {cell: ratio_of(cell, other, metric) for cell, other in self.counterparts.items()}

    def overall(self, ratios: Mapping[Cell, Ratio], metric: Metric) -> dict[str, Overall]:
        """By column. A cell that rests on the very runs of its counterpart says nothing, unless all do."""
        found = {}
        for column in self._layout.columns:
            cells = self._layout.cells_of(column)
            figures = {cell: figure for cell in cells if (figure := ratios[cell].figure)}
            own = [
                figure for cell, figure in figures.items() if not _is_itself(cell, self.counterparts[cell])
            ]
            counted = own or list(figures.values())
            found[column] = _overall(counted, len(cells) - len(counted) + self._unmatched[column], metric)
        return found


def ratio_of(cell: Cell, counterpart: Counterpart, metric: Metric) -> Ratio:
    other = counterpart.cell
    if other is None:
        return Ratio(None, counterpart.remark)
    if metric.name not in cell.figures or metric.name not in other.figures:
        return Ratio(None)
    if metric.is_step_time and cell.work != other.work:
        return Ratio(None, "no ratio, since the two do different work in a step: go by a rate")
    if _is_itself(cell, counterpart):
        return Ratio(Figure(1.0, None))
    if (figure := cell.figures[metric.name].over(other.figures[metric.name])) is None:
        return Ratio(None, "no ratio, since a figure is zero or below")
    return Ratio(figure, counterpart.remark)


def _by_values(cells: Iterable[Cell], keys: Sequence[str]) -> dict[tuple[str, ...], list[Cell]]:
    groups: dict[tuple[str, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(values_of(cell, keys), []).append(cell)
    return groups


def _is_itself(cell: Cell, counterpart: Counterpart) -> bool:
    return counterpart.cell is not None and cell.runs == counterpart.cell.runs


def _counterpart(cell: Cell, alike: Sequence[Cell], differing: Collection[str]) -> Counterpart:
    traits = [key for key in ("name", *cell.source.labels, *TELLING_APART) if key != "architecture"]
    for key in traits if len(alike) > 1 else ():
        alike = [other for other in alike if other.keys.get(key) == cell.keys[key]] or alike
    if len(alike) != 1:
        why = "no ratio, since several series could be meant: narrow --against"
        return Counterpart(None, why if alike else "")
    [other] = alike
    unlike = [
        f"{key}={other.keys[key]}"
        for key in dict.fromkeys(traits)
        if key not in differing and other.keys.get(key) and other.keys[key] != cell.keys[key]
    ]
    remarks = [f"its ratio is to runs with {', '.join(unlike)}"] if unlike else []
    return Counterpart(other, "; ".join([*remarks, *_other_causes(cell, other, differing)]))


def _other_causes(cell: Cell, other: Cell, differing: Collection[str]) -> Iterator[str]:
    """An accepted slowdown between two cells of one line would be blamed on what they are meant to differ in."""
    if cell.source.line != other.source.line:
        return
    for each in cell.source.accepted_between(*sorted((cell.time, other.time))):
        keys = [suspect.key for suspect in each.hit.suspects]
        if not any(key in differing for key in keys):
            changed = f", when {some(keys)} changed" if keys else ""
            yield f"its ratio includes the accepted incident {each.incident.id}{changed}"


def _overall(ratios: Sequence[Figure], missing: int, metric: Metric) -> Overall:
    """Cases share their nights and hosts, so their errors are taken to add up, and not to cancel."""
    if not ratios:
        return Overall(None, 0, 0, 0, missing)
    mean = math.exp(math.fsum(math.log(each.value) for each in ratios) / len(ratios))
    told = [(each.value, each.radius) for each in ratios if each.radius is not None]
    share = sum(radius / value for value, radius in told) / len(ratios)
    above = sum(value - radius > 1 for value, radius in told)
    below = sum(value + radius < 1 for value, radius in told)
    won, lost = (above, below) if metric.better == "higher" else (below, above)
    figure = Figure(mean, mean * share if len(told) == len(ratios) else None)
    return Overall(figure, len(ratios), won, lost, missing)
