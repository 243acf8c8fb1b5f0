"""Reads a log in which no known trainer has steps, or says why it cannot."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from stepwatch.model.run import Note
from stepwatch.model.steps import Steps
from stepwatch.readers.dialect import Dialect
from stepwatch.readers.logs.reading import DERIVED_TIMES, Reading
from stepwatch.readers.logs.survey import bare_bar, lines_in
from stepwatch.readers.logs.symptoms import quoted
from stepwatch.trainers import pattern as patterns
from stepwatch.trainers.general import steps as general
from stepwatch.trainers.general.layout import LayoutSearch, StepLayout, pattern_for

MAX_LINES = 200_000
"""How far into a file its step lines must begin."""
_BAR_LINES = 50_000
_OTHER_COUNT = 1.5
"""A bar counts something else than steps if it ends this factor away from a step counter beside it."""
_BARE_BAR = Note(
    "unconfirmed-bar",
    "The steps are those of a progress bar with no title and no loss. Check that it is the training's, "
    "and capture both output streams, as with 2>&1.",
)


class JobLogs(NamedTuple):
    chunks: Mapping[str, Callable[[], Iterator[bytes]]]
    """How to get the text of each file."""
    read_with: Callable[[Dialect], list[Reading]]
    """Reads them again, with one more trainer to look for."""
    of_training: bool
    """They are known to be a training's: stepwatch launched it, or they are a table of steps."""


def read_unrecognised(readings: list[Reading], logs: JobLogs) -> tuple[list[Reading], str | None]:
    """What the general reader makes of the logs, if that is more than the readings; and a hint where it is not."""
    file, layout = _best_layout(logs)
    if layout and not layout.doubt:
        again = logs.read_with(general.dialect(layout))
        if _tells_more(again, readings):
            return again, None
    if not all(each.is_unrecognised for each in readings):
        return readings, None
    bars = {name: bare_bar(islice(lines_in(chunks()), _BAR_LINES)) for name, chunks in logs.chunks.items()}
    if any(each.unconfirmed for each in readings):
        if not layout and any(bar and bar.may_be_training for bar in bars.values()):
            return [replace(each, notes=[*each.notes, _BARE_BAR]) for each in readings], None
        readings = [_without_steps(readings[-1])]
    hint = None
    if layout:
        line = layout.lines[1]
        doubt = f"looks most like a step, but {layout.doubt or 'too few lines are like it'}"
        hint = _hint(logs, file, line.number, line.text, doubt, pattern_for(layout))
    elif drawn := next(((name, bar) for name, bar in bars.items() if bar), None):
        file, bar = drawn
        doubt = "is a progress bar, and nothing shows that it is training"
        hint = _hint(logs, file, bar.line, bar.text, doubt, bar.pattern)
    return [_with_warning(each, hint, layout is not None) for each in readings], hint


def _best_layout(logs: JobLogs) -> tuple[str, StepLayout | None]:
    """That of the first file whose steps are beyond doubt, or else of the first that has any."""
    doubtful: list[tuple[str, StepLayout | None]] = []
    for name, chunks in logs.chunks.items():
        search = LayoutSearch()
        for number, text in islice(lines_in(chunks()), MAX_LINES):
            if search.add(number, text):
                break
        if layout := search.best(logs.of_training):
            if not layout.doubt:
                return name, layout
            doubtful.append((name, layout))
    return doubtful[0] if doubtful else ("", None)


def _tells_more(general: Sequence[Reading], known: Sequence[Reading]) -> bool:
    new, old = (max(each, key=lambda reading: len(reading.steps)) for each in (general, known))
    if new.is_unrecognised or old.is_unrecognised or old.counted:
        return not new.is_unrecognised
    apart = abs(np.log((new.steps.number[-1] + 1) / (old.steps.number[-1] + 1)))
    return bool(apart > np.log(_OTHER_COUNT) and np.isfinite(new.steps.seconds).any())


def _without_steps(reading: Reading) -> Reading:
    """All that remains of a reading once its bar is not taken for the training."""
    of_the_bar = ("steps", "wall_seconds", "first_step_seconds", "restarts")
    return Reading(
        steps=Steps.of([], []),
        facts={key: value for key, value in reading.facts.items() if key not in of_the_bar},
        suspects=reading.suspects,
        symptoms=reading.symptoms,
        notes=[note for note in reading.notes if note != DERIVED_TIMES],
        began=reading.began,
    )


def _hint(logs: JobLogs, file: str, line: int, text: str, doubt: str, pattern: str | None) -> str:
    """A pattern is offered only once it has been tried, and has given a step time."""
    place = f"Line {line}" if len(logs.chunks) == 1 else f"{file}:{line}"
    hint = f"{place} {doubt}: `{quoted(text)}`."
    tried = logs.read_with(patterns.dialect(pattern)) if pattern else []
    steps = max((each.steps for each in tried if each.trainer == "pattern"), key=len, default=None)
    if not pattern or steps is None or not np.isfinite(steps.seconds).any():
        return f"{hint} Have the program print its step's number and loss, as in `step 3 loss 2.8`."
    gives = f"steps {steps.number[0]:,} to {steps.number[-1]:,}, at {np.nanmedian(steps.seconds):.4g} s each"
    return f"{hint} If it does count steps, this gives {gives}: --pattern {shlex.quote(pattern)}"


def _with_warning(reading: Reading, hint: str | None, has_step_lines: bool) -> Reading:
    """A count of 0 must not say that a run died before training, where its steps were only not understood."""
    if "performance" in reading.facts or (reading.trainer and not has_step_lines):
        return reading
    advice = hint or "No line counts steps."
    message = f"The trainer is not recognised, so its steps were not read: it may have trained. {advice}"
    return replace(reading, notes=[*reading.notes, Note("steps-not-read", message)])
