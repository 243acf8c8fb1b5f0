"""The results tables that a site offers. Its scripts only choose among them."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import numpy as np

from stepwatch.analysis.views.cells import Cell, Source
from stepwatch.analysis.views.table import Layout, lay_out
from stepwatch.flows.publish.site_series import RELEASES
from stepwatch.model.times import moment
from stepwatch.reports.site.views import tables_data

_MONTHS, _MOST_RELEASES = 12, 8


def cells_of(sources: Sequence[Source], keys: Sequence[str], until: float) -> list[Cell]:
    """Of nightly builds, only the newest few."""
    return [
        cell
        for source in sources
        for cell in islice(source.cells(np.ones(len(source.runs), bool), keys, until), _MOST_RELEASES)
    ]


def tables_of(sources: Sequence[Source]) -> dict[str, dict[str, Any]]:
    """By the key of their columns: the accelerator, and each other key in which the runs differ."""
    if not sources:
        return {}
    labels = (label for source in sources for label in source.labels)
    keys = [key for key in dict.fromkeys(("precision", *RELEASES, *labels)) if len(_values(sources, key)) > 1]
    row_keys = ["name", "model"] if _values(sources, "model") else ["name"]
    times = [source.runs["time"] for source in sources]
    dates = _dates(min(each[0] for each in times), max(each[-1] for each in times))
    of_whole_series = {date: cells_of(sources, (), until) for date, until in dates.items()}
    tables = {}
    for key in dict.fromkeys(("accelerator", *keys)):
        layouts: dict[tuple[str, str], Layout] = {}
        for date, until in dates.items():
            if key in RELEASES:
                cells = _of_newest_releases(cells_of(sources, [key], until), key)
            else:
                cells = of_whole_series[date]
            layouts |= {(row, date): lay_out(cells, [row], key) for row in row_keys if cells and row != key}
        if layouts:
            tables[key] = tables_data(layouts)
    return tables


def _values(sources: Sequence[Source], key: str) -> set[str]:
    return {value for source in sources for value in source.values_of(key)} - {""}


def _dates(first: float, last: float) -> dict[str, float]:
    """Now, and the ends of the months before. Now has no name."""
    dates, end = {"": math.inf}, moment(last)
    while len(dates) <= _MONTHS:
        end = datetime(end.year, end.month, 1, tzinfo=end.tzinfo) - timedelta(microseconds=1)
        if end.timestamp() < first:
            break
        dates[f"{end:%Y-%m-%d}"] = end.timestamp()
    return dates


def _of_newest_releases(cells: Sequence[Cell], key: str) -> list[Cell]:
    newest_first = dict.fromkeys(cell.keys[key] for cell in sorted(cells, key=lambda cell: -cell.time))
    kept = set(islice(newest_first, _MOST_RELEASES))
    return [cell for cell in cells if cell.keys[key] in kept]
