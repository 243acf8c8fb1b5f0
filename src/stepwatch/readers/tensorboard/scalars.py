"""An event file's scalars and texts as the transcript of a trainer."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stepwatch.model.run import Facts, Note
from stepwatch.model.steps import Floats, Ints
from stepwatch.model.symptom import Symptom
from stepwatch.readers.dialect import UNFINISHED, Dialect, Rows, select
from stepwatch.readers.logs.symptoms import CAUSES
from stepwatch.readers.logs.transcript import LAST_TIME, MAX_COLUMNS, LogMark, Transcript
from stepwatch.readers.logs.witnesses import checked
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.readers.tensorboard.events import Events, RunState, Scalars

_HELD_OUT = lazy_pattern(r"(?:^|[/_ -])(?:eval|val|valid|validation|test)(?:$|[/_ -])| vs ", re.IGNORECASE)
_GUESSES = {
    "seconds": lazy_pattern(
        r"(?:.*/)?(?:train_)?(?:step|iter|iteration)[-_ ]time(?:[-_ ](?:s|secs?|seconds))?", re.I
    ),
    "loss": lazy_pattern(
        r"(?:.*/)?(?:(?:train|training|total|lm)[-_ ])?loss(?:_step|/train)?", re.IGNORECASE
    ),
}
_ENDS: dict[RunState | None, str] = {"failed": "exit-status", "killed": "cancelled"}
_UNSTATED = Note(
    "unstated-steps",
    "The program logged no step numbers, so each value counts as one step. "
    "If it logs less often, these are the times between its values: pass `step=`.",
)


def transcript_of(file: str, events: Events, dialects: Sequence[Dialect]) -> Transcript:
    """The steps are those of the step time and the loss. Other tags become columns where their steps match."""
    dialect = _recognise(events, dialects)
    transcript = Transcript(
        file, dialects={dialect.name: dialect}, notes=events.notes, checksum=events.checksum, prepared=True
    )
    transcript.began = events.began if events.began and 0 < events.began < LAST_TIME else None
    transcript.marks = [
        LogMark(0, dialect.name, "start", {}),
        LogMark(0, dialect.name, "setting", events.texts),
    ]
    scalars = events.scalars = _numbered(events, transcript)
    _add_state(events, dialect, transcript)
    tags = {name: tag for name, tag in dialect.tags.items() if tag in scalars}
    leading = [tags[name] for name in ("seconds", "loss") if name in tags]
    # A tag with no known meaning shows a training only by going on: `hp_metric` is written once, before any step.
    series = (
        [] if leading else [tag for tag in scalars if len(set(scalars[tag].step)) > 1 and tag != "hp_metric"]
    )
    if series:
        leading = [max(series, key=lambda tag: (not _HELD_OUT.search(tag), len(scalars[tag].step)))]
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
    if events.state == "running":
        rows[UNFINISHED] = np.ones(len(rows["step"]))
    transcript.rows[dialect.name] = rows
    transcript.marks += [
        LogMark(0, dialect.name, "evaluation", {"step": each + 1})
        for each in {
            each for tag in scalars if tag.endswith(("eval/loss", "val_loss")) for each in scalars[tag].step
        }
    ]
    return transcript


def _numbered(events: Events, transcript: Transcript) -> dict[str, Scalars]:
    """Where a program states no step, a tracker counts its calls or gives each 0. Each value is then one step."""
    several = [each for each in events.scalars.values() if len(each.step) > 1]
    if events.tool == "tensorboard" or (events.numbered and not all(max(each.step) == 0 for each in several)):
        return events.scalars
    transcript.notes += [_UNSTATED] if several else []
    return {
        tag: replace(each, step=array("q", range(len(each.step)))) for tag, each in events.scalars.items()
    }


def _add_state(events: Events, dialect: Dialect, transcript: Transcript) -> None:
    if events.state == "finished":
        transcript.marks.append(LogMark(0, dialect.name, "done", {}))
    elif events.state in _ENDS:
        said = f"{events.tool} has this run as {events.state}"
        last = max((len(each.step) for each in events.scalars.values()), default=0)
        transcript.symptoms.append(
            Symptom(CAUSES[_ENDS[events.state]], said, transcript.file, last + 1, None)
        )


def _checked(rows: Rows, facts: Facts) -> Rows:
    """A tag's name does not tell its unit."""
    return checked(rows["seconds"], rows) if "seconds" in rows else {}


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
    return Dialect(name=events.tool, tags=guessed, origin=None, derive=_checked)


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
