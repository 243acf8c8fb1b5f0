"""A label's value that replaces another is the same line going on. Values that run side by side stay apart."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from stepwatch.analysis.stats.nights import NIGHT_GAP
from stepwatch.model.history import History, merged
from stepwatch.model.series import differences

AreApart = Callable[[str, str], bool]
"""Whether two runs, by their ids, are known to be of different commits or CI jobs."""

_MOST_SWITCHES = 3
"""An upgrade, its rollback and a second try. Values that take turns more often are run side by side."""


def continued(histories: Sequence[History], are_apart: AreApart) -> list[History]:
    """Each line with the ones that it has replaced, under its newest labels."""
    by_name: dict[tuple[str | None, str], list[History]] = {}
    for history in sorted(histories, key=lambda history: (history["time"][0], history.key)):
        by_name.setdefault((history.identity["suite"], history.identity["name"]), []).append(history)
    return [line for namesakes in by_name.values() for line in _lines(namesakes, are_apart)]


def _lines(namesakes: Sequence[History], are_apart: AreApart) -> list[History]:
    """Of two values that come at once in the place of one, neither is its heir."""
    lines: list[History] = []
    for new in namesakes:
        replaced = [line for line in lines if _replaces(new, line, are_apart)]
        older = max(replaced, key=lambda line: (_same_labels(line, new), line["time"][-1]), default=None)
        if older is None or any(_is_rival(other, new, older, are_apart) for other in namesakes):
            lines.append(new)
        else:
            lines[lines.index(older)] = _as_one(older, new)
    return lines


def _is_rival(other: History, new: History, old: History, are_apart: AreApart) -> bool:
    earlier, later = sorted((new, other), key=lambda each: each["time"][0])
    came_with_it = other is not new and abs(other["time"][0] - new["time"][0]) < NIGHT_GAP
    return (
        came_with_it
        and _same_labels(old, other) >= _same_labels(old, new)
        and _replaces(other, old, are_apart)
        and not _replaces(later, earlier, are_apart)
    )


def _same_labels(a: History, b: History) -> int:
    return len(a.identity["labels"].items() & b.identity["labels"].items())


def _replaces(new: History, old: History, are_apart: AreApart) -> bool:
    labels = new.identity["labels"].keys() == old.identity["labels"].keys()
    if not labels or differences(old.identity, new.identity).keys() != {"labels"}:
        return False
    old, new = (side.take((side["trial"] == "") & (side["base_branch"] == "")) for side in (old, new))
    runs = merged([old, new], old.identity)
    is_new = np.isin(runs["series"], new.keys)
    switches = (np.flatnonzero(is_new[1:] != is_new[:-1]) + 1).tolist()
    if not 0 < len(switches) <= _MOST_SWITCHES:
        return False
    # Until the new value has had a turn that the old one missed, it may only have been added beside it.
    times, ids, lasts = runs["time"], runs["id"], [*(row - 1 for row in switches[1:]), len(runs) - 1]
    return all(
        times[last] - times[row - 1] > NIGHT_GAP or are_apart(ids[row - 1], ids[last])
        for row, last in zip(switches, lasts, strict=True)
    )


def _as_one(older: History, newer: History) -> History:
    every = {key: line.identity["labels"] for line in (older, newer) for key in line.keys} | dict(
        older.earlier_labels
    )
    known = {key: value for key, value in newer.identity.items() if value is not None}
    whole = merged([older, newer], {**older.identity, **known})
    ordinary = whole["series"][(whole["trial"] == "") & (whole["base_branch"] == "")]
    key, labels = str(ordinary[-1]), every[ordinary[-1]]
    return replace(
        whole,
        key=key,
        identity={**whole.identity, "labels": labels},
        other_keys=tuple(each for each in whole.keys if each != key),
        earlier_labels={each: own for each, own in every.items() if own != labels},
    )
