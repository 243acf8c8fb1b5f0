"""A user's own pattern: a described trainer of one line, whose named groups say what each number is."""

import re
from collections.abc import Iterable

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.readers.dialect import Dialect, LineFormat, number_in_order
from stepwatch.trainers.described.steps import NAMES, StepLines, step_times, with_numbers

_EXAMPLE = r"iter (?P<step>\d+) took (?P<ms>[\d.]+)ms"


def check_pattern(pattern: str | None, own: Iterable[DeclaredMetric]) -> None:
    """Refuse a group that means nothing: a misspelt one would be read, and then ignored."""
    known = [*NAMES, *(metric.column or metric.name for metric in own)]
    for group in _compiled(pattern).groupindex if pattern is not None else ():
        if group not in known:
            raise UserError(
                f"The pattern has an unknown group {group!r}.{did_you_mean(group, known)} Known: {', '.join(known)}. "
                "Declare a number of your own under `metrics` in the suite."
            )


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        compiled = re.compile(with_numbers(pattern))
    except (re.error, RecursionError, OverflowError) as error:
        raise UserError(
            f"The pattern is not a regular expression: {error}. An example: {_EXAMPLE}"
        ) from error
    if not compiled.groupindex:
        raise UserError(f"The pattern has no named group. An example: {_EXAMPLE}")
    return compiled


def dialect(pattern: str) -> Dialect:
    """The trainer that a pattern describes. A group that is not in `NAMES` is kept under its own name."""
    compiled = _compiled(pattern)
    lines = StepLines([compiled.pattern], {}, None)
    numbered = bool({"step", "steps_before"} & compiled.groupindex.keys())
    return Dialect(
        name="pattern",
        origin=None,
        averaged=False,
        lines=(LineFormat("", lines.read_step),),
        prepare=lines.prepare if numbered else number_in_order,
        derive=step_times,
    )
