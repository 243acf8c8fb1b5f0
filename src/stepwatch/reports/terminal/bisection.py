"""A bisection on a terminal."""

from collections.abc import Iterator

from stepwatch.model.bisection import Bisection, Size
from stepwatch.reports.terminal.verdicts import percent
from stepwatch.text import count, printable

_MOST_LISTED = 12
_COSTS = {"step_time": "median step time", "tokens_per_second_per_device": "time a token"}


def bisection_text(found: Bisection) -> str:
    """The answer first, then what it rests on."""
    lines = [*_answer(found), ""]
    what = _COSTS.get(found.figure, found.figure)
    for place, size in (("at this step", found.step), ("from end to end", found.whole)):
        if size:
            lines.append(f"{what} {place}: {_size(size)}")
    lines += [f"skipped {point}: {why}" for point, why in found.skipped]
    lines += [note.message for note in found.notes]
    return "\n".join(map(printable, [*lines, count(len(found.runs), "run")]))


def _answer(found: Bisection) -> Iterator[str]:
    listed = list(found.candidates)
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


def _size(size: Size) -> str:
    interval = f" ({percent(size.interval[0])} to {percent(size.interval[1])})" if size.interval else ""
    return percent(size.change) + interval
