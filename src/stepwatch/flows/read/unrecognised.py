"""What to say of a log whose trainer is not recognised."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

from stepwatch.model.run import Note
from stepwatch.model.steps import Steps
from stepwatch.readers.bytes import text
from stepwatch.readers.bytes.sources import InputFile
from stepwatch.readers.logs.reading import Reading
from stepwatch.readers.logs.survey import Survey, survey

_MOST_FILES, _MOST_CHUNKS = 4, 32
_BARE_BAR = Note(
    "unconfirmed-bar",
    "The steps are those of a progress bar with no title and no loss. Check that it is the training's, "
    "and capture both output streams, as with 2>&1.",
)


def checked(readings: Sequence[Reading], files: Sequence[InputFile]) -> tuple[list[Reading], str | None]:
    """Readings that have no steps, or only those of a bare bar, with their warnings; and a hint on how to read them.

    The bar's steps are kept only if the rest of the log leaves nothing else for it to be.
    """
    if not all(each.is_unrecognised for each in readings):
        return list(readings), None
    surveys = {source.name: _survey(source) for source in files[:_MOST_FILES]}
    rivals = any(each.steps for each in surveys.values())
    if any(each.unconfirmed for each in readings):
        if not rivals and any(each.bar and each.bar_may_be_training for each in surveys.values()):
            return [replace(each, notes=[*each.notes, _BARE_BAR]) for each in readings], None
        readings = [_without_steps(readings[-1])]
    hint = _hint(surveys, rivals)
    return [_with_warning(each, hint, rivals) for each in readings], hint


def _survey(source: InputFile) -> Survey:
    blocks = source.blocks([])
    head = next(blocks, b"")
    return survey(islice(text.chunks(chain([head], blocks), text.encoding_of_stream(head)), _MOST_CHUNKS))


def _without_steps(reading: Reading) -> Reading:
    """All that remains of a reading once its bar is not taken for the training."""
    of_the_bar = ("steps", "wall_seconds", "first_step_seconds", "restarts")
    return Reading(
        steps=Steps.of([], []),
        facts={key: value for key, value in reading.facts.items() if key not in of_the_bar},
        suspects=reading.suspects,
        symptoms=reading.symptoms,
        notes=[note for note in reading.notes if note.code != "derived-times"],
        began=reading.began,
    )


def _hint(surveys: dict[str, Survey], rivals: bool) -> str | None:
    for file, found in surveys.items():
        if line := found.steps if rivals else found.bar:
            place = f"Line {line.line}" if len(surveys) == 1 else f"{file}:{line.line}"
            looks = (
                "looks most like a step"
                if rivals
                else "is a progress bar, and nothing shows that it is training"
            )
            return f"{place} {looks}: `{line.text}`. To read it, give --pattern {shlex.quote(line.pattern)}"
    return None


def _with_warning(reading: Reading, hint: str | None, has_step_lines: bool) -> Reading:
    """A count of 0 must not say that a run died before training, where its steps were only not understood."""
    if "performance" in reading.facts or (reading.trainer and not has_step_lines):
        return reading
    advice = hint or "If it did, give --pattern."
    message = f"The trainer is not recognised, so its steps were not read: it may have trained. {advice}"
    return replace(reading, notes=[*reading.notes, Note("steps-not-read", message)])
