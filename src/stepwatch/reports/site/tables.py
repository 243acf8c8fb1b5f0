"""Results tables as the site's scripts read them. Every ratio and note is finished here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepwatch.analysis.views.cells import Cell
from stepwatch.analysis.views.ratios import Pairing
from stepwatch.analysis.views.table import Layout, metrics_of, usual_metric
from stepwatch.model.metrics import Metric
from stepwatch.reports.site.html import rounded
from stepwatch.reports.site.series import metric_data
from stepwatch.reports.table import UNLIKE_WORK, caveats, figure_notes, is_like_work, ratio_text, score_text


@dataclass(frozen=True)
class Against:
    """One choice of what a layout's cells are held against."""

    name: str
    """In the address."""
    title: str
    selection: str
    """For `--against`."""
    pairing: Pairing


@dataclass(frozen=True)
class TableChoice:
    row_key: str
    date: str
    layout: Layout
    against: Sequence[Against]


def tables_data(offers: Sequence[TableChoice]) -> dict[str, Any]:
    """The layouts of one key of columns. Equal cells are written once."""
    cells = dict.fromkeys(cell for offer in offers for cell in offer.layout.cells)
    places = {cell: place for place, cell in enumerate(cells)}
    usual = usual_metric(offers[0].layout.cells)
    metrics = metrics_of(cells) or {usual.name: usual}
    return {
        "metrics": {name: metric_data(metric) for name, metric in metrics.items()},
        "usual": usual.name,
        "cells": [_cell_data(cell, list(metrics.values())) for cell in cells],
        "tables": [_layout_data(offer, places, metrics) for offer in offers],
    }


def _layout_data(
    offer: TableChoice, places: Mapping[Cell, int], metrics: Mapping[str, Metric]
) -> dict[str, Any]:
    layout = offer.layout
    newest = max(cell.time for cell in layout.cells)
    rows = [
        {
            "keys": row.keys,
            "cells": [
                [places[cell], *caveats(cell, newest)] if cell else None
                for cell in map(row.cells.get, layout.columns)
            ],
            "noteOnSteps": None if is_like_work(row) else UNLIKE_WORK,
        }
        for row in layout.rows
    ]
    return {
        "rowKey": offer.row_key,
        "date": offer.date,
        "keys": layout.row_keys,
        "columns": layout.columns,
        "rows": rows,
        "against": [_against_data(each, places, metrics) for each in offer.against],
    }


def _against_data(
    against: Against, places: Mapping[Cell, int], metrics: Mapping[str, Metric]
) -> dict[str, Any]:
    """By metric: the ratio and the remark of each of `cells`, and the overall ratio and the score of each column."""
    pairing, by_metric = against.pairing, {}
    for name, metric in metrics.items():
        ratios = pairing.ratios(metric)
        overall = pairing.overall(ratios, metric).values()
        by_metric[name] = {
            "ratios": [each.figure and ratio_text(each.figure) for each in ratios.values()],
            "remarks": {place: each.remark for place, each in enumerate(ratios.values()) if each.remark},
            "overall": [(each.figure and ratio_text(each.figure), score_text(each)) for each in overall],
        }
    return {
        **{key: getattr(against, key) for key in ("name", "title", "selection")},
        "cells": [places[cell] for cell in pairing.counterparts],
        "metrics": by_metric,
    }


def _cell_data(cell: Cell, metrics: Sequence[Metric]) -> dict[str, Any]:
    figures = [cell.figures.get(metric.name) for metric in metrics]
    numbers = [(each.value, each.radius) if each else (None, None) for each in figures]
    values, radii = rounded(np.array(numbers, np.float64).reshape(-1, 2).T)
    return {
        "series": cell.source.line,
        "stored": cell.source.runs.key,
        "runs": len(cell.runs),
        "time": round(cell.time),
        "outcome": cell.failure and cell.failure[0],
        "values": values,
        "radii": radii,
        "notes": {
            place: notes for place, each in enumerate(metrics) if (notes := [*figure_notes(cell, each)])
        },
    }
