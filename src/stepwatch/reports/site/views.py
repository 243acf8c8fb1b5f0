"""Tables, sweeps, machines and tunings as the site's scripts read them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from stepwatch.analysis.views.cells import Cell
from stepwatch.analysis.views.machines import Host
from stepwatch.analysis.views.sweeps import Sweep
from stepwatch.analysis.views.table import Layout, metrics_of, usual_metric
from stepwatch.model.tuning import Tuning, tuning_to_json
from stepwatch.reports.site.html import rounded
from stepwatch.reports.site.series import metric_data
from stepwatch.reports.table import caveats
from stepwatch.reports.terminal.tuning import answer_of, settings_text, standing_text


def tables_data(layouts: Mapping[tuple[str, str], Layout]) -> dict[str, Any]:
    """The layouts of one key of columns, by their key of rows and their date. Equal cells are written once."""
    cells: dict[Cell, int] = {}
    tables = []
    for (row_key, date), layout in layouts.items():
        own = [cell for row in layout.rows for cell in row.cells.values()]
        newest = max(cell.time for cell in own)
        rows = [
            {
                "keys": row.keys,
                "cells": [
                    [cells.setdefault(cell, len(cells)), *caveats(cell, newest)] if cell else None
                    for cell in map(row.cells.get, layout.columns)
                ],
            }
            for row in layout.rows
        ]
        tables.append(
            {
                "rowKey": row_key,
                "date": date,
                "keys": layout.row_keys,
                "columns": layout.columns,
                "rows": rows,
            }
        )
    usual = usual_metric(list(cells))
    metrics = metrics_of(cells) or {usual.name: usual}
    return {
        "metrics": {name: metric_data(metric) for name, metric in metrics.items()},
        "usual": usual.name,
        "cells": [_cell_data(cell, list(metrics)) for cell in cells],
        "tables": tables,
    }


def sweep_data(sweep: Sweep) -> dict[str, Any]:
    def figure(cell: Cell) -> float | None:
        return cell.figures[sweep.metric.name].value if sweep.metric.name in cell.figures else None

    return {
        "metric": sweep.metric.name,
        "places": [
            {
                "key": place.cell.source.runs.key,
                "standing": place.standing,
                "share": place.share,
                "value": figure(place.cell),
                "time": round(place.cell.failure[1] if place.cell.failure else place.cell.time),
                "outcome": place.cell.failure and place.cell.failure[0],
            }
            for place in sweep.places
        ],
        "scaling": [
            {
                "labels": each.labels,
                "unit": each.unit,
                "base": each.base,
                "points": [
                    {"size": point.size, "key": point.cell.source.runs.key, "efficiency": point.efficiency}
                    for point in each.points
                ],
            }
            for each in sweep.scaling
        ],
    }


def host_data(host: Host) -> dict[str, Any]:
    return {
        **{name: getattr(host, name) for name in ("name", "runs", "failures", "offset")},
        "lastSeen": round(host.last_seen),
        "days": host.days.astype(int).tolist(),
        "own": host.own.round(5).tolist(),
        "others": host.others.round(5).tolist(),
    }


def tuning_data(tuning: Tuning) -> dict[str, Any]:
    return tuning_to_json(tuning) | {
        "finished": round(tuning.finished.timestamp()),
        "answer": next(answer_of(tuning)),
        "trials": [
            asdict(trial) | {"settings": settings_text(trial.settings), "words": standing_text(trial)}
            for trial in tuning.trials
        ],
        "rejected": [
            {"settings": settings_text(each.settings), "reason": each.reason} for each in tuning.rejected
        ],
    }


def _cell_data(cell: Cell, metrics: Sequence[str]) -> dict[str, Any]:
    figures = [cell.figures.get(name) for name in metrics]
    numbers = [(each.value, each.radius, each.apart) if each else (None,) * 3 for each in figures]
    values, radii, apart = rounded(np.array(numbers, np.float64).reshape(-1, 3).T)
    return {
        "series": cell.source.runs.key,
        "runs": len(cell.runs),
        "time": round(cell.time),
        "work": " ".join(cell.work),
        "outcome": cell.failure and cell.failure[0],
        "values": values,
        "radii": radii,
        "apart": apart if any(each and each.apart is not None for each in figures) else None,
    }
