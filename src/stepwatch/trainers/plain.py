"""The line that any program can print: `stepwatch: {"step": 3, "seconds": 0.512, "loss": 2.31}`."""

import json
import re
from collections.abc import Iterator
from typing import Any

from stepwatch.model.ranks import HOST_OF_RANK
from stepwatch.model.steps import Event
from stepwatch.readers.dialect import Dialect, LineFormat, Observation, Sample, numbers

_EVENTS: tuple[tuple[str, Event], ...] = (("profiled", "profile"), ("evaluated", "evaluation"))
_DECODER = json.JSONDecoder()
_NOT_FINITE = re.compile(r'(?<=":)\s*(-?)(nan|inf)(?=\s*[,}])')
"""As Python's f-strings and C's printf spell them."""


def announcements(text: str) -> list[Observation]:
    """The facts and suspects of a line. They hold whichever trainer prints the steps."""
    return [found for found in _read(text) if isinstance(found, tuple) and found[0] in ("fact", "suspect")]


def _read(text: str) -> Iterator[Sample | Observation]:
    for piece in re.split(r"stepwatch: *(?=\{)", text)[1:]:
        record = _DECODER.raw_decode(_NOT_FINITE.sub(r'"\1\2"', piece))[0]
        if "step" not in record and ("facts" in record or "suspects" in record or "host" in record):
            yield from _announcement(record)
            continue
        values = {key: str(value) for key, value in record.items() if key[:1] != "_" and _is_number(value)}
        if not values.get("step", "").removesuffix(".0").isdigit():
            raise ValueError(text)
        values.pop("attempt", None)
        yield from (
            (event, {"step": float(values["step"])}) for key, event in _EVENTS if record.get(key) is True
        )
        yield numbers({"_rank" if key == "rank" else key: value for key, value in values.items()})


def _is_number(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf(?:inity)?)", value, re.IGNORECASE))
    return isinstance(value, int | float) and not isinstance(value, bool)


def _announcement(record: dict[str, Any]) -> Iterator[Observation]:
    facts, suspects = record.get("facts") or {}, record.get("suspects") or {}
    if not isinstance(facts, dict) or not isinstance(suspects, dict):
        raise ValueError(record)
    json.dumps(facts, allow_nan=False)
    if isinstance(record.get("rank"), int) and isinstance(record.get("host"), str):
        facts = facts | {f"{HOST_OF_RANK}{record['rank']}": record["host"]}
    yield "fact", facts
    yield "suspect", {key: str(value) for key, value in suspects.items()}


DIALECT = Dialect(
    name="stepwatch", origin=None, averaged=False, whole_file=True, lines=(LineFormat("stepwatch:", _read),)
)
