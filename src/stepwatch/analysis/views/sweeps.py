"""Benchmarks that ran in several configurations: which is best, and how well they scale."""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from stepwatch.analysis.views.cells import OLD, Cell
from stepwatch.analysis.views.table import current, metrics_of, usual_metric
from stepwatch.model.metrics import RATE, STEP_TIME, Metric

_SIZE = re.compile(r"(n|n_|num_)?(nodes|hosts|devices|gpus|chips|slices|workers)|world_size")
"""The names of labels that say how large a run is."""

Standing = Literal["best", "tied", "behind", "alone", "unlike", "old", "failed", "untold"]
"""`alone` has no rival of its size, and `unlike` none that is known to do the same work. `untold` has no figure."""


@dataclass(frozen=True)
class Place:
    cell: Cell
    standing: Standing
    share: float | None = None
    """Of the best one's speed."""


@dataclass(frozen=True)
class SweepPoint:
    size: int
    cell: Cell
    efficiency: float | None
    """A device's rate as a share of that at the base. None where it has failed, is old, or tells no rate."""


@dataclass(frozen=True)
class Scaling:
    labels: Mapping[str, str]
    unit: str
    base: int
    """The smallest size that has a figure."""
    points: Sequence[SweepPoint]


@dataclass(frozen=True)
class Sweep:
    metric: Metric
    places: Sequence[Place]
    """By size, best first, and then those that are not ranked."""
    scaling: Sequence[Scaling]


def sweeps_of(cells: Iterable[Cell], nodes: Mapping[str, object]) -> Iterator[Sweep]:
    """One for each benchmark, model and accelerator with several configurations. `nodes` is by series."""
    for benchmark in _groups(current(cells, ()), lambda cell: (cell.keys["suite"], cell.keys["name"])):
        for group in _split(benchmark, ("model", "accelerator")):
            if len(group) > 1:
                metric = _ranking_metric(group)
                left_out, sizing = _left_out(group, metric), _sizing_labels(group, nodes)
                yield Sweep(
                    metric,
                    list(_places(group, metric, left_out, sizing)),
                    list(_scaling(group, metric, left_out, sizing)),
                )


def _groups(cells: Iterable[Cell], key: Callable[[Cell], Hashable]) -> list[list[Cell]]:
    groups: dict[Hashable, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(key(cell), []).append(cell)
    return list(groups.values())


def _split(cells: Sequence[Cell], keys: Sequence[str]) -> list[list[Cell]]:
    """By some keys. A configuration that died before it told them belongs to each group that it may be of."""

    def values(cell: Cell) -> tuple[str, ...]:
        return tuple(cell.keys[key] for key in keys)

    groups, unmatched = _groups((cell for cell in cells if cell.runs), values), []
    for cell in (cell for cell in cells if not cell.runs):
        fitting = [
            group for group in groups if all(cell.keys[key] in ("", group[0].keys[key]) for key in keys)
        ]
        for group in fitting:
            group.append(cell)
        if not fitting:
            unmatched.append(cell)
    return [*groups, *_groups(unmatched, values)]


def _ranking_metric(cells: Sequence[Cell]) -> Metric:
    """A rate where there is one, since it allows for the batch size."""
    speeds = {name: metric for name, metric in metrics_of(cells).items() if metric.tells_speed}
    rates = (metric for name, metric in speeds.items() if name != STEP_TIME)
    return speeds.get(RATE) or next(rates, None) or usual_metric(cells)


def _left_out(cells: Sequence[Cell], metric: Metric) -> dict[Cell, Standing]:
    newest = max(cell.time for cell in cells)
    reasons: dict[Cell, Standing] = {}
    for cell in cells:
        if cell.failure:
            reasons[cell] = "failed"
        elif metric.name not in cell.figures or cell.figures[metric.name].value <= 0:
            reasons[cell] = "untold"
        elif newest - cell.time > OLD:
            reasons[cell] = "old"
    return reasons


def _places(
    cells: Sequence[Cell], metric: Metric, left_out: Mapping[Cell, Standing], sizing: Sequence[str]
) -> Iterator[Place]:
    """A token of a longer sequence costs more, so even rates are ranked only within one length."""

    def size_of(cell: Cell) -> tuple[int, ...]:
        """By its labels, where its runs do not tell their devices."""
        keys = ["devices"] if cell.keys["devices"] else sizing
        return tuple(_whole(cell.keys.get(key, "")) for key in keys)

    ranked = sorted((cell for cell in cells if cell not in left_out), key=size_of)
    for size in _groups(ranked, size_of):
        for rivals in _groups(size, lambda cell: _work(cell, metric)):
            if len(rivals) > 1:
                yield from _ranking(rivals, metric)
            else:
                yield Place(rivals[0], "alone" if len(size) == 1 else "unlike")
    yield from (Place(cell, standing) for cell, standing in left_out.items())


def _work(cell: Cell, metric: Metric) -> Hashable:
    """Without a rate, a shorter step may only be a smaller one."""
    if not metric.is_step_time:
        return cell.keys["sequence_length"]
    return cell.work if cell.keys["global_batch_size"] and cell.keys["sequence_length"] else cell


def _ranking(cells: Sequence[Cell], metric: Metric) -> Iterator[Place]:
    """One whose ratio to the best has 1 in its interval is tied with it."""
    higher = metric.better == "higher"
    best, *rest = sorted(cells, key=lambda cell: cell.figures[metric.name].value, reverse=higher)
    yield Place(best, "best", 1.0)
    for cell in rest:
        own, top = cell.figures[metric.name], best.figures[metric.name]
        share = own.over(top) if higher else top.over(own)
        assert share
        yield Place(cell, "tied" if 1 - share.value <= (share.radius or 0) else "behind", share.value)


def _scaling(
    cells: Sequence[Cell], metric: Metric, left_out: Mapping[Cell, Standing], sizing: Sequence[str]
) -> Iterator[Scaling]:
    """For each configuration that ran at several sizes."""
    unit = sizing[0] if sizing else "devices"
    share_by = "devices" if all(cell.keys["devices"] for cell in cells if cell.runs) else unit

    def rate(cell: Cell) -> float:
        if cell in left_out:
            return 0.0
        devices = _whole(cell.keys.get(share_by, "")) if metric.of_all_devices else 1
        return cell.figures[metric.name].value / devices if devices else 0.0

    if metric.name != RATE and not metric.of_all_devices:
        return
    for alike in _groups(cells, lambda cell: frozenset(_other_labels(cell, sizing).items())):
        for group in _split(alike, ("sequence_length", "precision")):
            by_size = {_whole(cell.keys.get(unit, "")): cell for cell in sorted(group, key=rate)}
            by_size.pop(0, None)
            measured = [size for size, cell in by_size.items() if rate(cell)]
            if len(by_size) > 1 and measured:
                base = rate(by_size[min(measured)])
                points = [
                    SweepPoint(size, by_size[size], rate(by_size[size]) / base or None)
                    for size in sorted(by_size)
                ]
                yield Scaling(_other_labels(group[0], sizing), unit, min(measured), points)


def _sizing_labels(cells: Sequence[Cell], nodes: Mapping[str, object]) -> list[str]:
    """Those that are the number of devices or of nodes, under any name."""
    good = [cell for cell in cells if cell.runs]
    sizes = ([cell.keys["devices"] for cell in good], [str(nodes.get(cell.source.line)) for cell in good])
    labels = dict.fromkeys(label for cell in cells for label in cell.source.labels)
    values = {label: [cell.source.labels.get(label) for cell in good] for label in labels}
    return [
        label
        for label in labels
        if (_SIZE.fullmatch(label) and all(_whole(cell.source.labels.get(label, "1")) for cell in cells))
        or (len(set(values[label])) > 1 and values[label] in sizes)
    ]


def _other_labels(cell: Cell, sizing: Sequence[str]) -> dict[str, str]:
    return {key: value for key, value in cell.source.labels.items() if key not in sizing}


def _whole(text: str) -> int:
    """0 where it is no number."""
    return int(text) if text.isdecimal() else 0
