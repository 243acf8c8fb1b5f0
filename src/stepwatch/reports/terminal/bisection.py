"""A bisection on a terminal."""

from collections.abc import Iterator

from stepwatch.model.bisection import Bisection, Size
from stepwatch.model.metrics import METRICS
from stepwatch.text import count, percent, printable, quantity

_MOST_LISTED = 12


def bisection_text(found: Bisection) -> str:
    """The answer first, then what it rests on."""
    lines = [*_answer(found), ""]
    what = METRICS[found.figure].title if found.figure in METRICS else found.figure
    for place, size in (("at this step", found.step), ("from end to end", found.whole)):
        if size:
            lines.append(f"{what} {place}: {_size(size, found.unit)}")
    lines += [f"skipped {point}: {why}" for point, why in found.skipped]
    lines += [note.message for note in found.notes]
    return "\n".join(map(printable, [*lines, count(len(found.runs), "run")]))


def _answer(found: Bisection) -> Iterator[str]:
    listed = list(found.candidates)
    if found.commits:
        listed = [f"{label}, by {commit.author}" for label, commit in zip(listed, found.commits, strict=True)]
    if found.result == "no-difference":
        yield f"{found.name}: the two ends do not differ, so there is nothing to search"
    elif len(found.causes) > 1 and found.result == "found":
        yield f"{found.name}: the change comes with these together"
        listed = [f"no {c.key}" if c.after is None else f"{c.key}={c.after}" for c in found.causes]
    elif found.result == "found":
        yield f"{found.name}: the change comes with"
    elif found.result == "range":
        yield f"{found.name}: the change comes with one of these; all but the last could not be measured"
    else:
        yield f"{found.name}: inconclusive, with {count(len(listed), 'point')} left"
    if len(listed) > _MOST_LISTED:
        listed = [listed[0], f"… and {len(listed) - 2:,} more, which --json lists", listed[-1]]
    yield from (f"  {label}" for label in listed)


def _size(size: Size, unit: str) -> str:
    """A change of +5% is 5% worse, whichever way the figure moves."""
    figures = f"{quantity(size.before, unit)} → {quantity(size.after, unit)}"
    if size.change is None:
        return figures
    interval = f" ({percent(size.interval[0])} to {percent(size.interval[1])})" if size.interval else ""
    return f"{figures}, {'worse' if size.change > 0 else 'better'}: {percent(size.change)}{interval}"
