"""A user's own pattern: a regular expression whose named groups say what each number is, and in which unit."""

import re
from collections.abc import Iterable, Iterator

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.run import Facts
from stepwatch.readers.dialect import Dialect, LineFormat, Rows, Sample, column, number_in_order, numbers
from stepwatch.readers.logs.reading import FROM_CLOCK
from stepwatch.readers.logs.timing import resolution_of, seconds_from_clock

GROUPS: dict[str, tuple[str, float]] = {
    "step": ("step", 1),
    "total": ("total", 1),
    "loss": ("loss", 1),
    "seconds": ("seconds", 1),
    "ms": ("seconds", 1e-3),
    "us": ("seconds", 1e-6),
    "minutes": ("seconds", 60),
    "steps_per_second": ("_steps_rate", 1),
    "elapsed_seconds": ("_elapsed", 1),
    "tokens": ("tokens", 1),
    "tokens_per_second": ("tokens_rate", 1),
    "tokens_per_second_per_device": ("device_tokens_rate", 1),
    "tflops_per_device": ("device_flops_rate", 1e12),
    "samples": ("samples", 1),
    "samples_per_second": ("samples_per_second", 1),
    "memory_gib": ("memory_bytes", 2**30),
}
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
    columns = {group: GROUPS.get(group, (group, 1)) for group in compiled.groupindex}

    def read(text: str) -> Iterator[Sample]:
        for match in compiled.finditer(text):
            found = {group: value for group, value in match.groupdict().items() if value is not None}
            scales = dict(columns[group] for group in found)
            yield numbers({columns[group][0]: value for group, value in found.items()}, **scales)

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
    if "_elapsed" in rows:
        seconds = seconds_from_clock(rows["step"], rows["_elapsed"], resolution_of(rows["_elapsed"]))
        return {"seconds": seconds, FROM_CLOCK: seconds}
    return {"seconds": 1 / column(rows, "_steps_rate")}
