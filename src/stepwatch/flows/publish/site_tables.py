"""The results tables that a site offers. Its scripts only choose among them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice, product
from typing import Any

import numpy as np

from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.views.cells import Cell, CellSource
from stepwatch.analysis.views.ratios import Pairing
from stepwatch.analysis.views.table import Layout, lay_out
from stepwatch.flows.publish.site_series import RELEASES
from stepwatch.flows.publish.table import keys_named
from stepwatch.model.series import VERSION
from stepwatch.model.times import moment
from stepwatch.reports.site.tables import Against, TableChoice, tables_data
from stepwatch.store.selection import Selection
from stepwatch.text import natural_order

_MONTHS, _MOST_RELEASES = 12, 8


def cells_of(sources: Sequence[CellSource], keys: Sequence[str], until: float) -> list[Cell]:
    """Of nightly builds, only the newest few."""
    return [
        cell
        for source in sources
        for cell in islice(source.cells(np.ones(len(source.runs), bool), keys, until), _MOST_RELEASES)
    ]


def tables_of(sources: Sequence[CellSource]) -> dict[str, dict[str, Any]]:
    """By the key of their columns: the accelerator, and each other key in which the runs differ."""
    if not sources:
        return {}
    labels = (label for source in sources for label in source.labels)
    keys = [key for key in dict.fromkeys(("precision", *RELEASES, *labels)) if len(_values(sources, key)) > 1]
    row_keys = ["name", "model"] if _values(sources, "model") else ["name"]
    times = [source.runs["time"] for source in sources]
    dates = _dates(min(each[0] for each in times), max(each[-1] for each in times))
    of_whole_series = {date: cells_of(sources, (), until) for date, until in dates.items()}
    of_releases = {
        key: {
            date: _of_newest_releases(cells_of(sources, [key], until), key) for date, until in dates.items()
        }
        for key in RELEASES
        if key in keys
    }
    releases = {key: by_date[""] for key, by_date in of_releases.items()}
    tables = {}
    for key in dict.fromkeys(("accelerator", *keys)):
        by_date, offers = of_releases.get(key, of_whole_series), []
        for date, row in product(dates, row_keys):
            if by_date[date] and row != key:
                layout = lay_out(by_date[date], [row], key)
                offers.append(
                    TableChoice(row, date, layout, [] if date else [*_choices(layout, by_date, releases)])
                )
        if offers:
            tables[key] = tables_data(offers)
    return tables


def table_selection(selection: Selection, suites: Iterable[JudgedSuite]) -> list[str]:
    """The terms that give `stepwatch table` the series of a site, wherever and whenever it is run."""
    branches = {suite.scope.base_branch or suite.scope.branch for suite in suites}
    wanted = {key: values for key, values in selection.wanted.items() if key not in ("branch", "base_branch")}
    return [
        *selection.words,
        *(f"{key}={value}" for key, values in wanted.items() for value in values),
        *(f"{key}!={value}" for key, values in selection.unwanted.items() for value in values),
        *(f"branch={branch}" for branch in branches if branch and len(branches) == 1),
    ]


def _choices(
    layout: Layout, by_date: Mapping[str, Sequence[Cell]], releases: Mapping[str, Sequence[Cell]]
) -> Iterator[Against]:
    """Each of its columns, each release, and each earlier date."""
    key = layout.column_key
    for column in layout.columns if len(layout.columns) > 1 else ():
        yield _having(f"column:{column}", layout, key, column, by_date[""])
    for release, cells in releases.items():
        values = {cell.keys[release] for cell in cells} - {""} if key not in RELEASES else ()
        for value in sorted(values, key=natural_order):
            yield _having(f"{release}:{value}", layout, release, value, cells)
    for date, cells in by_date.items():
        if date and cells:
            yield Against(f"date:{date}", date, f"until={date}", Pairing(layout, cells, set()))


def _having(name: str, layout: Layout, key: str, value: str, cells: Sequence[Cell]) -> Against:
    """Against those of some cells that have one value of a key. A version begins with its framework's name."""
    others = [cell for cell in cells if cell.keys.get(key, "") == value]
    title = value if key in (layout.column_key, VERSION) else f"{key} {value}"
    if key == VERSION and value:
        key, _, value = value.partition(" ")
    differing = keys_named(Selection(wanted={key: (value,)}))
    return Against(name, title or "unknown", f"{key}={value}", Pairing(layout, others, differing))


def _values(sources: Sequence[CellSource], key: str) -> set[str]:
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
