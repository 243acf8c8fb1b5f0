"""A user's own pattern: a regular expression whose named groups say what each number is, and in which unit."""

import re
from collections.abc import Iterable, Iterator

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.run import Facts
from stepwatch.readers.dialect import (
    FROM_CLOCK,
    Dialect,
    LineFormat,
    Rows,
    Sample,
    column,
    number_in_order,
)
from stepwatch.readers.logs.timing import resolution_of, seconds_from_clock
from stepwatch.trainers.described.steps import NAMES, sample_of

_ONLY_DESCRIBED = (
    *("epoch", "epochs", "steps_before", "samples_before"),
    *("progress", "goal", "micro_batches", "micro_batch_ms"),
)
GROUPS = {name: meaning for name, meaning in NAMES.items() if name not in _ONLY_DESCRIBED}
_EXAMPLE = r"iter (?P<step>\d+) took (?P<ms>[\d.]+)ms"


def check_pattern(pattern: str | None, own: Iterable[DeclaredMetric]) -> None:
    """Refuse a group that means nothing: a misspelt one would be read, and then ignored."""
    known = [*GROUPS, *(metric.column or metric.name for metric in own)]
    for group in _compiled(pattern).groupindex if pattern is not None else ():
        if group not in known:
            raise UserError(
                f"The pattern has an unknown group {group!r}.{did_you_mean(group, known)} Known: {', '.join(known)}. "
                "Declare a number of your own under `metrics` in the suite."
            )


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise UserError(
            f"The pattern is not a regular expression: {error}. An example: {_EXAMPLE}"
        ) from error
    if not compiled.groupindex:
        raise UserError(f"The pattern has no named group. An example: {_EXAMPLE}")
    return compiled


def dialect(pattern: str) -> Dialect:
    """The trainer that a pattern describes. A group that is not in `GROUPS` is kept under its own name."""
    compiled = _compiled(pattern)

    def read(text: str) -> Iterator[Sample]:
        return (sample_of(match.groupdict(), GROUPS) for match in compiled.finditer(text))

    numbered = None if "step" in compiled.groupindex else number_in_order
    return Dialect(
        name="pattern",
        origin=None,
        averaged=False,
        lines=(LineFormat("", read),),
        prepare=numbered,
        derive=_times,
    )


def _times(rows: Rows, facts: Facts) -> Rows:
    if "seconds" in rows:
        return {}
    if "_clock" in rows:
        seconds = seconds_from_clock(rows["step"], rows["_clock"], resolution_of(rows["_clock"]))
        return {"seconds": seconds, FROM_CLOCK: seconds}
    return {"seconds": 1 / column(rows, "_steps_rate")}
