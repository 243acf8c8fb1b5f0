"""Turns the sections of `trainers.ini`, or of a user's file like it, into dialects."""

import re
from collections.abc import Iterator, Mapping
from configparser import ConfigParser, DuplicateOptionError, DuplicateSectionError, ParsingError
from functools import partial
from pathlib import Path

from stepwatch.errors import UserError, did_you_mean
from stepwatch.readers.dialect import Dialect, Kind, LineFormat, clue
from stepwatch.trainers import bars
from stepwatch.trainers.described.steps import (
    NAMES,
    StepLines,
    prepare_bars,
    read_bar,
    step_times,
    with_numbers,
)

MAX_BYTES = 1_000_000
_CLUES: dict[str, Kind] = {
    "facts": "fact",
    "versions": "suspect",
    "banner": "banner",
    "resume": "resume",
    "evaluation": "evaluation",
    "checkpoint": "checkpoint",
    "done": "done",
}
_CHOICES = {
    "block": ("before", "after"),
    "first_step": ("1", "0", "any"),
    "averaged": ("no", "yes"),
    "last_resort": ("no", "yes"),
}
_KEYS = ("step", "bar", "fields", "trainer", *_CHOICES, *_CLUES)


def built_in() -> list[Dialect]:
    sections = _sections(Path(__file__).with_name("trainers.ini").read_text("utf-8"))
    return [_dialect(name, keys) for name, keys in sections.items()]


def from_file(path: str) -> list[Dialect]:
    """The trainers of a user's file, which is checked whole."""
    from stepwatch.readers.bytes.saved import read_text

    text = read_text(path).text
    if len(text) > MAX_BYTES:
        raise UserError(
            f"{path}: larger than {MAX_BYTES:,} bytes. Does STEPWATCH_TRAINERS name the right file?"
        )
    try:
        sections = _sections(text)
    except (DuplicateOptionError, DuplicateSectionError) as error:
        name = getattr(error, "option", error.section)
        raise UserError(f"{path}:{error.lineno}: {name!r} stands twice. Keep one.") from None
    except ParsingError as error:
        line = getattr(error, "lineno", None) or error.errors[0][0]
        advice = (
            "Begin a trainer with `[NAME]`, write `key = value`, and indent the further lines of a value."
        )
        raise UserError(f"{path}:{line}: this line cannot be read. {advice}") from None
    if not sections:
        raise UserError(f"{path}: it describes no trainer. Begin one with `[NAME]`.")
    for name, keys in sections.items():
        try:
            check(keys)
        except ValueError as error:
            raise UserError(f"{path}: [{name}]: {error}") from None
    return [_dialect(name, keys) for name, keys in sections.items()]


def _sections(text: str) -> dict[str, dict[str, str]]:
    parser = ConfigParser(interpolation=None, delimiters=["="], inline_comment_prefixes=["# ", "; "])
    parser.read_string(text)
    return {
        name: {key: _tidy(key, value) for key, value in parser.items(name, raw=True)}
        for name in parser.sections()
    }


def _tidy(key: str, value: str) -> str:
    """Without quotes around the whole of it, and a choice in one spelling."""
    if value[:1] in ("'", '"') and value[1:].find(value[0]) == len(value) - 2:
        value = value[1:-1]
    return {"true": "yes", "false": "no"}.get(value.lower(), value.lower()) if key in _CHOICES else value


def _signs(value: str) -> Iterator[tuple[str, str]]:
    """The needle and the pattern of each line. A needle alone needs no pattern."""
    for line in filter(None, value.splitlines()):
        needle, _, pattern = line.partition(" => ")
        yield needle.strip(), with_numbers(pattern.strip())


def _fields(value: str) -> dict[str, str]:
    pairs = (line.partition(":") for line in value.splitlines() if line)
    return {label.strip(): name.strip() for name, _, label in pairs}


def _dialect(name: str, keys: Mapping[str, str]) -> Dialect:
    clues = [clue(kind, *sign) for key, kind in _CLUES.items() for sign in _signs(keys.get(key, ""))]
    if "bar" in keys:
        drawn = [LineFormat(needle, partial(read_bar, title)) for needle, title in _signs(keys["bar"])]
        return Dialect(
            name=name,
            trainer=keys.get("trainer"),
            lines=(*drawn, *clues),
            prepare=prepare_bars,
            derive=bars.times,
        )
    signs = list(_signs(keys["step"]))
    patterns = list(dict.fromkeys(pattern for _, pattern in signs))
    reader = StepLines(patterns, _fields(keys.get("fields", "")), keys.get("block"))
    steps = [LineFormat(needle, reader.read_step) for needle in dict(signs)]
    block = [LineFormat(label, reader.read_block) for label in reader.fields if reader.block]
    first_step = keys.get("first_step", "1")
    return Dialect(
        name=name,
        trainer=keys.get("trainer"),
        lines=(*steps, *clues),
        block=tuple(block),
        origin=None if first_step == "any" else int(first_step),
        averaged=keys.get("averaged") == "yes",
        last_resort=keys.get("last_resort") == "yes",
        prepare=reader.prepare,
        derive=step_times,
    )


def check(keys: Mapping[str, str]) -> None:
    """Raises ValueError, with a message for people, for the first mistake in a trainer's description."""
    for key, value in keys.items():
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f" The keys are {', '.join(_KEYS)}."
            raise ValueError(f"unknown key {key!r}.{hint}")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise ValueError(f"`{key}` is {value!r}. Write one of: {', '.join(_CHOICES[key])}.")
    if ("step" in keys) == ("bar" in keys) or not keys.get("step", keys.get("bar")):
        raise ValueError("give either `step` or `bar`, as in `step = took => iter (?P<step>\\d+) took`.")
    fields = _fields(keys.get("fields", ""))
    if "" in fields or not all(map(str.isidentifier, fields.values())):
        raise ValueError("write each line of `fields` as NAME: LABEL, such as `seconds: step_time`.")
    groups = {key: _groups(key, keys[key]) for key in keys if key in ("step", "bar", *_CLUES)}
    names = [*fields.values(), *groups.get("step", ()), *groups.get("bar", ())]
    if "step" in keys and not {"step", "steps_before"}.intersection(names):
        raise ValueError("nothing gives the step's number. Add a group such as (?P<step>\\d+).")
    for name in names:
        if name not in NAMES and (hint := did_you_mean(name, list(NAMES))):
            raise ValueError(
                f"{name!r} means nothing to stepwatch.{hint} A number of your own needs another name."
            )
        if name.startswith("_") or name in ("time", "weight", "attempt"):
            raise ValueError(f"the name {name!r} is reserved. The time of a step is `seconds` or `ms`.")


def _groups(key: str, value: str) -> list[str]:
    found = []
    for needle, pattern in _signs(value):
        if not needle or (not pattern and key in ("step", "bar", "facts", "versions")):
            raise ValueError(
                f"write each line of `{key}` as TEXT => PATTERN, where every such line holds TEXT."
            )
        try:
            groups = list(re.compile(pattern).groupindex)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"the pattern of `{key}` is not a regular expression: {error}.") from None
        if groups and key not in ("step", "bar", "facts", "versions"):
            raise ValueError(f"the pattern of `{key}` takes no named group.")
        found += groups
    return found
