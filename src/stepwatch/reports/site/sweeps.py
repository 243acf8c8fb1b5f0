"""Benchmarks that ran in several configurations: which is best, and how well they scale."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from stepwatch.model.metrics import RATE
from stepwatch.model.series import WORKLOAD

Row = Mapping[str, Any]
"""A series as `site_series.overview_row` gives it."""

_SIZES = ("nodes", "num_nodes", "nnodes", "devices", "gpus", "slices")


def sweeps(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """One for each benchmark and accelerator with several series that can be ranked."""
    found = []
    for group in _groups(rows, lambda row: (row["suite"], row["name"], row["model"], row["accelerator"])):
        figure = RATE if any(row["figures"].get(RATE) for row in group) else "median"
        ranked = [row for row in group if _speed(row, figure)]
        # Without a rate, a shorter step may only be a smaller one.
        same_work = len({tuple(row[key] for key in WORKLOAD) for row in ranked}) == 1
        if len(group) > 1 and ranked and (figure == RATE or same_work):
            sizes = sorted(_groups(ranked, _size), key=lambda size: _size(size[0]))
            found.append(
                {
                    "figure": figure,
                    "rankings": [list(_ranking(size, figure)) for size in sizes],
                    "unranked": [row["key"] for row in group if not _speed(row, figure)],
                    "scaling": list(_scaling(ranked)) if figure == RATE else [],
                }
            )
    return found


def _groups(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups: dict[Hashable, list[Row]] = {}
    for row in rows:
        groups.setdefault(key(row), []).append(row)
    return list(groups.values())


def _speed(row: Row, figure: str) -> float:
    """Higher is better; 0 where the configuration does not work today."""
    value = row["figures"].get(figure) if row["outcome"] == "ok" else None
    return 0.0 if not value else float(value if figure == RATE else 1 / value)


def _size(row: Row) -> tuple[int, int]:
    """Devices and nodes; 0 where unknown."""
    devices, nodes = str(row["devices"]), str(row["nodes"] or row["labels"].get("nodes"))
    return int(devices) if devices.isdecimal() else 0, int(nodes) if nodes.isdecimal() else 0


def _ranking(rows: Sequence[Row], figure: str) -> Iterator[dict[str, Any]]:
    """Best first. One within two standard deviations of the best, by both histories, is tied with it."""
    best, *rest = sorted(rows, key=lambda row: -_speed(row, figure))
    yield {"key": best["key"], "share": 1.0, "tied": False}
    for row in rest:
        share, noises = _speed(row, figure) / _speed(best, figure), (row["noise"], best["noise"])
        tied = None not in noises and 1 - share < 2 * math.hypot(*noises)
        yield {"key": row["key"], "share": share, "tied": tied}


def _scaling(rows: Sequence[Row]) -> Iterator[dict[str, Any]]:
    """For each configuration at several sizes: a device's rate as a share of that at the smallest size."""

    def labels(row: Row) -> tuple[tuple[str, str], ...]:
        return tuple(sorted(item for item in row["labels"].items() if item[0] not in sizing))

    sizing = {key for row in rows for key in row["labels"] if key in _SIZES or _counts(key, rows)}
    for group in _groups(rows, lambda row: (labels(row), row["sequence_length"], row["precision"])):
        axis = int(all(_size(row)[1] for row in group) and len({_size(row)[1] for row in group}) > 1)
        by_size = {_size(row)[axis]: row for row in sorted(group, key=lambda row: _speed(row, RATE))}
        by_size.pop(0, None)
        if len(by_size) > 1:
            base = _speed(by_size[min(by_size)], RATE)
            points = [
                {"size": size, "key": row["key"], "efficiency": _speed(row, RATE) / base}
                for size, row in sorted(by_size.items())
            ]
            yield {"labels": dict(labels(group[0])), "unit": ("devices", "nodes")[axis], "points": points}


def _counts(label: str, rows: Sequence[Row]) -> bool:
    """Whether a label is the number of devices or of nodes under another name."""
    return any(all(row["labels"].get(label) == str(_size(row)[axis]) for row in rows) for axis in (0, 1))
