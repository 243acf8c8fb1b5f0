"""The combinations of a matrix, by the rules of GitHub Actions."""

import math
from collections.abc import Mapping
from itertools import product

from stepwatch.errors import did_you_mean
from stepwatch.suite.schema import Matrix

MAX_COMBINATIONS = 10_000
_MAX_COMPARISONS = 10_000_000


def keys_of(matrix: Matrix | None) -> list[str]:
    """Every key that some combination may have."""
    if matrix is None:
        return []
    return list(
        dict.fromkeys([*(matrix.model_extra or {}), *(key for entry in matrix.include for key in entry)])
    )


def combinations(matrix: Matrix | None, fixed: Mapping[str, str]) -> list[dict[str, str]]:
    """The choices of a matrix, in order. Raises ValueError for one that cannot be meant.

    A `fixed` value keeps the choices that have it. Where none has, it replaces the values of its key.
    """
    if matrix is None:
        return [{}]
    fixed = {key: value for key, value in fixed.items() if key in keys_of(matrix)}
    axes: dict[str, list[str]] = dict(matrix.model_extra or {})
    _check(matrix, axes)
    found = _expand(matrix, axes)
    if not found:
        raise ValueError("`exclude` leaves no combination.")
    for key, value in fixed.items():
        kept = [choice for choice in found if choice.get(key) == value]
        if not kept and key in axes:
            axes[key] = [value]
            kept = [choice for choice in _expand(matrix, axes) if choice.get(key) == value]
        axes |= {key: [value]} if key in axes else {}
        found = kept or [choice | {key: value} for choice in found]
    return list({frozenset(choice.items()): choice for choice in found}.values())


def _check(matrix: Matrix, axes: dict[str, list[str]]) -> None:
    size, entries = math.prod(map(len, axes.values())), len(matrix.include) + len(matrix.exclude)
    if size > MAX_COMBINATIONS:
        raise ValueError(
            f"over the limit of {MAX_COMBINATIONS:,} combinations. Split it, or give fewer values."
        )
    if size * entries > _MAX_COMPARISONS:
        raise ValueError(
            f"{entries:,} entries of `include` and `exclude` are too many for {size:,} combinations. Split it."
        )
    for key, value in (pair for entry in matrix.exclude for pair in entry.items()):
        if key not in axes:
            raise ValueError(f"`exclude` names {key!r}, which is no key here.{did_you_mean(key, list(axes))}")
        if value not in axes[key]:
            raise ValueError(f"`exclude` names {key}={value}, but its values are {', '.join(axes[key])}.")


def _expand(matrix: Matrix, axes: dict[str, list[str]]) -> list[dict[str, str]]:
    every = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    if not axes and matrix.include:
        every = []
    kept = [
        choice for choice in every if not any(entry.items() <= choice.items() for entry in matrix.exclude)
    ]
    added = []
    for entry in matrix.include:
        fitting = [choice for choice in kept if all(choice[k] == v for k, v in entry.items() if k in axes)]
        for choice in fitting:
            choice.update(entry)
        if not fitting:
            added.append(dict(entry))
    return kept + added
