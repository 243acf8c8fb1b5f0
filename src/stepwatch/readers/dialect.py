"""How a trainer's output is described, so that one reader serves them all.

A step is read as numbers by name. These names have a meaning; any other is kept as a column:

    step, seconds, loss, time, memory_bytes   as in `Steps`
    tokens, flops, device_tokens, device_flops   the work of one step
    tokens_rate, device_tokens_rate, device_flops_rate   the same a second
    grad_norm   like the loss, infinite where it was logged as NaN
    total    the number of steps that the line announces
    weight   the number of steps that the line stands for
    _clock   seconds since the trainer began, where it logs no step time
    _token_count   the tokens so far, where it logs none for a step
    _name    for the dialect's own hooks, and not kept
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Event, Floats, Mask
from stepwatch.readers.patterns import lazy_pattern

NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"

FROM_CLOCK, ESTIMATED, COUNTED, UNCONFIRMED, UNFINISHED = (
    "_from_clock",
    "_estimated",
    "_counted",
    "_unconfirmed",
    "_unfinished",
)
"""Columns by which a dialect tells how sure its steps are. Their times come from a clock, or are scaled up from part
of a step; their numbers only count the lines; nothing shows that they are training; its closing line is missing."""
BELOW_LIMIT = "_below_limit"
"""A number of steps that the log names and does not reach, and that may be only a cap."""
OPEN_ENDED = "_open_ended"
"""The total is only that of the epochs so far, so reaching it does not show that training is over."""
WITH_EVALUATION = "_with_evaluation"
"""The log's only times also cover an evaluation."""
ARRIVED = "_arrived"
"""When the line reached the stepwatch that launched the job, in seconds."""
DISSENT, CONTESTED = "_dissent", "_contested"
"""Where a log's clocks disagree: the seconds a step by the one that was not taken, and by the one that it contests."""
PART = "_part"
"""Marks a sample that is no step of its own, for `prepare` to use: a line of a block, or of a header."""
UNLESS_SAID_BEFORE = "unless_said_before"
"""In a `done`: its words. They end nothing if they also stand before a step, as those that end each epoch do."""

Sample = dict[str, float]
Rows = dict[str, Floats]
"""Samples by column; NaN where a sample lacks the name."""
Kind = Literal["fact", "setting", "suspect", "banner", "start", "resume", "done", "result", Event]
"""A `banner` shows which trainer this is. A `start` does too, and is printed just once by each rank at each start."""
Observation = tuple[Kind, Mapping[str, Any]]


@dataclass(frozen=True)
class LineFormat:
    """A kind of line: text that each one holds, and how to read it.

    `read` gives samples and findings. It gives nothing for a line that only looks alike, and raises ValueError
    for one that is of its kind but damaged.
    """

    needle: str
    read: Callable[[str], Iterable[Sample | Observation]]
    same_step: bytes | None = None
    """A pattern that, from the needle on, spans the step number: other ranks' copies then need no reading."""
    gives_samples: bool = True
    usual: bytes | None = None
    """A pattern, from the needle through the newline, for the usual form of a step line that comes by the million.

    Its named groups are all the sample's numbers, and are finite. Many such lines in a row are read without `read`.
    """


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """All that is needed to read one trainer."""

    name: str
    lines: tuple[LineFormat, ...] = ()
    trainer: str | None = None
    """What to call it in a run, if not `name`: one trainer may need several dialects. Empty for no name."""
    block: tuple[LineFormat, ...] = ()
    """Further lines of a step. They are looked for only where one of `lines` has shown."""
    document: tuple[str, Callable[[bytes], Iterable[Sample]]] | None = None
    """For a JSON file that is read whole: text near its beginning, and how to read it."""
    tags: Mapping[str, str] = field(default_factory=dict)
    """TensorBoard tags by the names above. Having the one for `seconds` or `loss` marks a file as this trainer's."""
    origin: int | None = 1
    """The number of the first step; None where programs differ."""
    averaged: bool = True
    """Whether a line's time is the mean since the line before, rather than that of its own step alone."""
    unsettled: int = 1
    fallback: bool = False
    """Other trainers print such lines too, so beside those they count only with a loss or an end."""
    whole_file: bool = False
    """It times every step, so a bar that is drawn before or after its lines is of the same training."""
    last_resort: bool = False
    """Its lines stand inside other trainers' logs, so they count only where no other trainer has steps."""
    prepare: Callable[[Rows], Rows] | None = None
    """Turns all that a file gave into samples with step numbers."""
    derive: Callable[[Rows, Facts], Rows] | None = None
    """Adds columns to the steps of one attempt."""
    facts: Callable[[Mapping[str, str]], Facts] | None = None
    """Facts from the trainer's settings."""
    events: Callable[[Floats, Mapping[str, str]], Mapping[int, Event]] | None = None
    """What the settings say happened in which of an attempt's step numbers."""


def sample(needle: str, pattern: str, **scales: float) -> LineFormat:
    """A step line whose named groups are its numbers, each multiplied by its scale."""

    def read(text: str) -> Iterator[Sample]:
        for match in re.finditer(pattern, text):
            yield numbers(match.groupdict(), **scales)

    return LineFormat(needle, read)


def clue(kind: Kind, needle: str, pattern: str = "", **fixed: Any) -> LineFormat:
    """A line that tells something. Its named groups are the values, or for a setting `key` and `value`."""

    compiled = lazy_pattern(pattern)

    def read(text: str) -> list[Observation]:
        if not (match := compiled.search(text)):
            return []
        if kind == "setting":
            return [(kind, {match["key"]: match["value"].strip()})]
        texts = {key: value for key, value in match.groupdict().items() if value is not None}
        values = texts if kind == "suspect" else {key: typed(value) for key, value in texts.items()}
        return [(kind, values | fixed)]

    return LineFormat(needle, read, gives_samples=False)


def numbers(texts: Mapping[str, str | None], **scales: float) -> Sample:
    """Texts as numbers. A loss or gradient norm of NaN becomes infinity, since NaN stands for "not logged"."""
    values = {key: float(text.replace(",", "")) for key, text in texts.items() if text is not None}
    for key in scales.keys() & values.keys():
        # Dividing by 1000 gives the float that the same time in seconds would read as; 0.001 times does not.
        values[key] = values[key] * scales[key] if scales[key] >= 1 else values[key] / round(1 / scales[key])
    if not math.isfinite(values.get("loss", 0)):
        values["loss"] = math.inf
    if not math.isfinite(values.get("grad_norm", 0)):
        values["grad_norm"] = math.inf
    return values


def typed(text: str) -> int | float | str:
    """A whole number, a finite number or, failing those, the text."""
    try:
        value = float(text.replace(",", ""))
    except ValueError:
        return text.strip()
    return text if not math.isfinite(value) else int(value) if value.is_integer() else value


def numeric_settings(settings: Mapping[str, str], **keys: str) -> dict[str, Any]:
    """The facts, named as the keywords are, whose settings hold numbers."""
    values = {fact: typed(settings.get(key, "")) for fact, key in keys.items()}
    return {fact: value for fact, value in values.items() if not isinstance(value, str)}


def column(rows: Rows, name: str) -> Floats:
    """A column by name; all NaN where no sample has it."""
    return rows[name] if name in rows else np.full(len(rows["step"]), np.nan)


def select(rows: Rows, which: Mask | np.typing.NDArray[np.intp]) -> Rows:
    """Some of the samples."""
    return {name: values[which] for name, values in rows.items()}


def number_in_order(rows: Rows) -> Rows:
    """A `prepare` for lines that have no step number."""
    return rows | {"step": np.arange(len(rows["step"]), dtype=float)}


def spread_over(steps: Floats, count: int) -> Floats:
    """At which of some rising steps so many lines were logged, if at a fixed interval up to the last."""
    logged = np.arange(1, count + 1) * max(steps[-1] // count, 1)
    return steps[np.minimum(np.searchsorted(steps, logged), len(steps) - 1)]


def carried_forward(values: Floats) -> Floats:
    """Each NaN replaced by the last number before it."""
    return values[np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))))]
