"""A results table for a terminal, for Markdown, for a spreadsheet and as JSON."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from stepwatch.analysis.views.cells import OLD, Cell
from stepwatch.analysis.views.levels import Figure
from stepwatch.analysis.views.ratios import Overall, Ratio
from stepwatch.analysis.views.spending import Spending
from stepwatch.analysis.views.table import CellRow, Layout
from stepwatch.model.headlines import what_happened
from stepwatch.model.metrics import Metric
from stepwatch.model.reference import REFERENCE
from stepwatch.model.times import day, moment
from stepwatch.reports.ci.markdown import code, markdown_table, prose
from stepwatch.reports.spending import night_sentence
from stepwatch.reports.terminal.verdicts import abbreviated
from stepwatch.text import UNKNOWN, number, printable, quantity, table

_UNNAMED = "unknown"
UNLIKE_WORK = "the cells of this row do different work in a step: compare them by a rate"


@dataclass(frozen=True)
class ResultsTable:
    layout: Layout
    metric: Metric
    against: str | None = None
    """The selection that the cells are held against."""
    ratios: Mapping[Cell, Ratio] = field(default_factory=dict)
    overall: Mapping[str, Overall] = field(default_factory=dict)
    """By column."""
    spending: Spending | None = None

    @property
    def newest(self) -> float:
        return max(cell.time for cell in self.layout.cells)


def table_text(results: ResultsTable) -> str:
    rows, notes = _cells_and_notes(results)
    keys = len(results.layout.row_keys)
    parts = [
        printable(_caption(results)),
        table(
            [_headings(results.layout), *rows, *_overall_row(results)],
            right=range(keys, keys + len(results.layout.columns)),
        ),
        "\n".join(map(printable, _sums(results))),
        "\n".join(printable(f"[{mark}] {note}") for note, mark in notes.items()),
    ]
    return "\n\n".join(filter(None, parts))


def table_markdown(results: ResultsTable) -> str:
    rows, notes = _cells_and_notes(results)
    keys, caption = len(results.layout.row_keys), _caption(results)
    named = [[*(code(value) if value else "" for value in row[:keys]), *row[keys:]] for row in rows]
    named += _overall_row(results)
    alignment = "l" * keys + "r" * len(results.layout.columns)
    parts = [
        prose(f"{caption}."),
        markdown_table([prose(heading) for heading in _headings(results.layout)], alignment, named),
        *(prose(f"{line}.") for line in _sums(results)),
        "\n".join(f"- [{mark}] {prose(note)}" for note, mark in notes.items()),
    ]
    return "\n\n".join(filter(None, parts))


def table_rows(results: ResultsTable) -> Iterator[list[object]]:
    """For CSV: a column of plain numbers for each column's figures, then for their ratios, then for the intervals."""
    layout, kinds = results.layout, ["", " ratio"] if results.against else [""]
    names = [f"{column or _UNNAMED}{kind}" for kind in kinds for column in layout.columns]
    yield [*layout.row_keys, *names, *(f"{name} {end}" for name in names for end in ("low", "high"))]
    for row in layout.rows:
        cells = [row.cells.get(column) for column in layout.columns]
        figures = [cell.figures.get(results.metric.name) if cell else None for cell in cells]
        if results.against:
            figures += [results.ratios[cell].figure if cell else None for cell in cells]
        ends = [end for figure in figures for end in (figure and figure.interval) or (None, None)]
        numbers = [*(figure.value if figure else None for figure in figures), *ends]
        rounded = [None if value is None else float(f"{value:.12g}") for value in numbers]
        yield [*(row.keys.get(key, "") for key in layout.row_keys), *rounded]


def table_to_json(results: ResultsTable) -> dict[str, Any]:
    def figure_json(figure: Figure | None, value: str, interval: str) -> dict[str, object]:
        return {value: figure and figure.value, interval: figure and figure.interval}

    def cell_json(cell: Cell) -> dict[str, object]:
        ratio = results.ratios.get(cell)
        return {
            **figure_json(cell.figures.get(results.metric.name), "value", "interval"),
            **figure_json(ratio.figure if ratio else None, "ratio", "ratio_interval"),
            "series": cell.source.runs.key,
            "runs": cell.runs,
            "time": moment(cell.time).isoformat(),
            "notes": list(_notes(results, cell, results.newest)),
        }

    def overall_json(overall: Overall) -> dict[str, object]:
        counts = {name: getattr(overall, name) for name in ("rows", "won", "lost", "missing")}
        return figure_json(overall.figure, "ratio", "ratio_interval") | counts

    layout, metric = results.layout, results.metric
    sums: dict[str, object] = {"night": asdict(results.spending)} if results.spending else {}
    if results.against:
        sums["overall"] = {column: overall_json(each) for column, each in results.overall.items()}
    return sums | {
        "metric": metric.name,
        "unit": metric.unit,
        "better": metric.better,
        "against": results.against,
        "row_keys": layout.row_keys,
        "column_key": layout.column_key,
        "columns": layout.columns,
        "rows": [
            {"keys": row.keys, "cells": {column: cell_json(cell) for column, cell in row.cells.items()}}
            for row in layout.rows
        ],
    }


def table_notes(results: ResultsTable) -> Iterator[str]:
    """Each with the name of its cell, for a format that has no room for them."""
    newest = results.newest
    yield from _sums(results)
    for row in results.layout.rows:
        for column, cell in row.cells.items():
            name = ", ".join(filter(None, [*row.keys.values(), column]))
            yield from (f"{name}: {note}" for note in _notes(results, cell, newest))


def caveats(cell: Cell, newest: float) -> Iterator[str]:
    """What a reader of any of its figures must know. `newest` is the time of the table's newest cell."""
    if cell.failure:
        outcome, time = cell.failure
        yield f"its newest run, of {day(time)}, {'failed' if outcome == 'failed' else f'ended in {outcome}'}"
    if cell.runs and (cell.failure or newest - cell.time > OLD):
        yield f"last measured on {day(cell.time)}"
    if cell.slow_hosts:
        yield f"it was measured only on a slow host: {', '.join(cell.slow_hosts)}"
    for incident in cell.incidents:
        hit = next(hit for hit in incident.hits if hit.series == cell.source.line)
        when = (
            f"from {hit.began:%Y-%m-%d} to {hit.closed:%Y-%m-%d}"
            if hit.closed
            else f"since {hit.began:%Y-%m-%d}"
        )
        yield f"it {what_happened(hit.finding, past=bool(hit.closed))} {when}: incident {incident.id}"


def figure_notes(cell: Cell, metric: Metric) -> Iterator[str]:
    figure = cell.figures.get(metric.name)
    if figure and figure.apart is not None:
        yield f"its newest night lies apart, at {quantity(figure.apart, metric.unit)}, and is left out"
    if figure and metric.name == REFERENCE and cell.source.reference:
        yield f"the reference is from {cell.source.reference.source}"


def is_like_work(row: CellRow) -> bool:
    return len({cell.work for cell in row.cells.values() if cell.runs}) < 2


def ratio_text(ratio: Figure) -> str:
    return f"{ratio.value:.3f}×" + ("" if ratio.radius is None else f" ±{ratio.radius:.3f}")


def score_text(overall: Overall) -> str:
    """`2 won, 1 lost, 5 within noise, 1 missing`. A column that is held against itself has none."""
    if overall.figure == Figure(1.0, None) and not overall.missing:
        return ""
    if not overall.rows:
        return "no case in common"
    level = overall.rows - overall.won - overall.lost
    return f"{overall.won:,} won, {overall.lost:,} lost, {level:,} within noise, {overall.missing:,} missing"


def _overall_row(results: ResultsTable) -> list[list[str]]:
    if not results.overall:
        return []
    means = (ratio_text(each.figure) if each.figure else UNKNOWN for each in results.overall.values())
    return [["overall", *[""] * (len(results.layout.row_keys) - 1), *means]]


def _sums(results: ResultsTable) -> Iterator[str]:
    """What the cells come to."""
    for column, overall in results.overall.items():
        if score := score_text(overall):
            yield f"{abbreviated(column) or _UNNAMED} against {results.against}: {score}"
    if results.spending:
        yield night_sentence(results.spending)


def _notes(results: ResultsTable, cell: Cell, newest: float) -> Iterator[str]:
    yield from caveats(cell, newest)
    yield from figure_notes(cell, results.metric)
    if cell in results.ratios and results.ratios[cell].remark:
        yield results.ratios[cell].remark


def _caption(results: ResultsTable) -> str:
    metric = results.metric
    shows_unit = metric.unit in metric.title.split() or metric.unit in ("", "fraction") or "/" in metric.title
    unit = "" if shows_unit else f" in {'GiB' if metric.unit == 'bytes' else metric.unit}"
    against = f"; × is the ratio to {results.against}" if results.against else ""
    return (
        f"{metric.title}{unit} by {results.layout.column_key}, up to {day(results.newest)}; "
        f"{metric.better} is better; ± is a 95% interval{against}"
    )


def _headings(layout: Layout) -> list[str]:
    return [*layout.row_keys, *(abbreviated(column) or _UNNAMED for column in layout.columns)]


def _cells_and_notes(results: ResultsTable) -> tuple[list[list[str]], dict[str, int]]:
    """The marks of a cell's notes stand before it, so that the figures stay in line."""
    layout, newest, rows = results.layout, results.newest, []
    notes: dict[str, int] = {}
    for row in layout.rows:
        texts = [row.keys.get(key, "") for key in layout.row_keys]
        for column in layout.columns:
            cell = row.cells.get(column)
            own = [*_notes(results, cell, newest)] if cell else []
            if cell and results.metric.is_step_time and not is_like_work(row):
                own.append(UNLIKE_WORK)
            marks = "".join(f"[{notes.setdefault(note, len(notes) + 1)}]" for note in own)
            texts.append(f"{marks} {_cell_text(results, cell) if cell else UNKNOWN}".strip())
        rows.append(texts)
    return rows, notes


def _cell_text(results: ResultsTable, cell: Cell) -> str:
    figure, unit = cell.figures.get(results.metric.name), results.metric.unit
    if figure is None:
        return cell.failure[0] if cell.failure and not cell.runs else UNKNOWN
    text = _amount(figure.value, unit)
    if figure.radius is not None and figure.value > 0:
        text += (
            f" ±{figure.radius / figure.value:.1%}" if unit != "fraction" else f" ±{figure.radius * 100:.1f}"
        )
    elif figure.radius is not None:
        text += f" ±{_amount(figure.radius, unit, 2)}"
    if cell in results.ratios and (ratio := results.ratios[cell].figure):
        text += f"  {ratio_text(ratio)}"
    return text


def _amount(value: float, unit: str, digits: int = 4) -> str:
    if unit == "fraction":
        return quantity(value, unit)
    return number(value / 2**30 if unit == "bytes" else value, digits)
