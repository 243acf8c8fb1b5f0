"""An event file's scalars and texts as the transcript of a trainer."""

import re
from collections.abc import Sequence

import numpy as np

from stepwatch.model.steps import Floats, Ints
from stepwatch.readers.dialect import Dialect, Rows, select
from stepwatch.readers.logs.transcript import LAST_TIME, MAX_COLUMNS, Mark, Transcript
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.readers.tensorboard.events import Events, Scalars

_HELD_OUT = lazy_pattern(r"(?:^|[/_ -])(?:eval|val|valid|validation|test)(?:$|[/_ -])| vs ", re.IGNORECASE)
_GUESSES = {
    "seconds": lazy_pattern(
        r"(?:.*/)?(?:train_)?(?:step|iter|iteration)[-_ ]time(?:[-_ ](?:s|secs?|seconds))?", re.I
    ),
    "loss": lazy_pattern(
        r"(?:.*/)?(?:(?:train|training|total|lm)[-_ ])?loss(?:_step|/train)?", re.IGNORECASE
    ),
}


def transcript_of(file: str, events: Events, dialects: Sequence[Dialect]) -> Transcript:
    """The steps are those of the step time and the loss. Other tags become columns where their steps match."""
    dialect = _recognise(events, dialects)
    transcript = Transcript(
        file, dialects={dialect.name: dialect}, notes=events.notes, checksum=events.checksum, prepared=True
    )
    transcript.began = events.began if events.began and 0 < events.began < LAST_TIME else None
    transcript.marks = [Mark(0, dialect.name, "start", {}), Mark(0, dialect.name, "setting", events.texts)]
    scalars = events.scalars
    tags = {name: tag for name, tag in dialect.tags.items() if tag in scalars}
    leading = [tags[name] for name in ("seconds", "loss") if name in tags]
    if not leading and scalars:
        leading = [max(scalars, key=lambda tag: (not _HELD_OUT.search(tag), len(scalars[tag].step)))]
    if not leading:
        return transcript
    lead = scalars[max(leading, key=lambda tag: len(scalars[tag].step))]
    step, time = np.frombuffer(lead.step, np.int64), np.frombuffer(lead.time)
    rows: Rows = {"step": step.astype(float), "time": time, "_line": np.arange(1.0, len(step) + 1)}
    others = {tag: tag for tag in scalars if tag not in tags.values() and " vs " not in tag}
    for name, tag in [*tags.items(), *list(others.items())[:MAX_COLUMNS]]:
        rows.setdefault(name if name in tags else _not_reserved(name), _at_steps(scalars[tag], step))
    if "loss" in rows:
        logged = np.isin(step, np.frombuffer(scalars[tags["loss"]].step, np.int64))
        rows["loss"] = np.where(logged & ~np.isfinite(rows["loss"]), np.inf, rows["loss"])
    if "seconds" in rows and np.isnan(rows["seconds"][-1]) and np.isfinite(rows["seconds"][-2:-1]).any():
        rows = select(rows, np.arange(len(step) - 1))  # the file ends inside this step
    transcript.rows[dialect.name] = rows
    transcript.marks += [
        Mark(0, dialect.name, "evaluation", {"step": each + 1})
        for each in {
            each for tag in scalars if tag.endswith(("eval/loss", "val_loss")) for each in scalars[tag].step
        }
    ]
    return transcript


def _recognise(events: Events, dialects: Sequence[Dialect]) -> Dialect:
    def known(dialect: Dialect) -> int:
        return sum(dialect.tags.get(name) in events.scalars for name in _GUESSES)

    best = max(dialects, key=known, default=None)
    if best and known(best):
        return best
    training = [tag for tag in events.scalars if not _HELD_OUT.search(tag)]
    guessed = {
        name: tag for name, guess in _GUESSES.items() for tag in reversed(training) if guess.fullmatch(tag)
    }
    return Dialect(name="tensorboard", tags=guessed, origin=None)


def _not_reserved(tag: str) -> str:
    """A plain tag such as `time` or `tokens` must not pass for the column of that name."""
    return tag if "/" in tag and tag[0] != "_" else f"tag/{tag}"


def _at_steps(scalars: Scalars, step: Ints) -> Floats:
    own, values = np.frombuffer(scalars.step, np.int64), np.frombuffer(scalars.value)
    if np.array_equal(own, step):
        return values
    order = np.argsort(own, kind="stable")
    place = order[np.maximum(np.searchsorted(own[order], step, "right") - 1, 0)]
    return np.where(own[place] == step, values[place], np.nan)
