"""The table of accelerators: `accelerators.json`, then the user's own file in $STEPWATCH_ACCELERATORS."""

import json
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.accelerator import Accelerator

_SHAPE = "NAME: {peak_tflops: {bf16: 1307.4}}"
_WORDS = ("vendor", "arch", "source")
_KEYS = ("peak_tflops", "devices", "aliases", "memory_gb", *_WORDS)


def accelerators() -> Mapping[str, Accelerator]:
    """Every known accelerator, by name."""
    return _load(os.environ.get("STEPWATCH_ACCELERATORS"))


def find_accelerator(text: str) -> Accelerator | None:
    """The accelerator that a name or a device's description mentions: `AMD Instinct MI300X`, `v5p-8`."""
    words = _words(text)
    found = [
        (len(name), each)
        for name, each in _names(os.environ.get("STEPWATCH_ACCELERATORS"))
        if name in words or name.replace(" ", "") == words.replace(" ", "")
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else None


def usual_name(text: str) -> str:
    """MI355X for `AMD Instinct MI355`. A name that is not known stays as it is."""
    found = find_accelerator(text)
    return found.name if found else text


def require_accelerator(text: str) -> Accelerator:
    """The accelerator that the user named."""
    if found := find_accelerator(text):
        return found
    names = list(accelerators())
    raise UserError(
        f"Unknown accelerator {text!r}.{did_you_mean(text.upper(), names)} Known: {', '.join(names)}. "
        "Add others in a file named by $STEPWATCH_ACCELERATORS."
    )


def _words(text: str) -> str:
    return f" {' '.join(re.findall('[a-z0-9]+', text.lower()))} "


@lru_cache
def _names(extra: str | None) -> list[tuple[str, Accelerator]]:
    return [(_words(name), each) for each in _load(extra).values() for name in (each.name, *each.aliases)]


@lru_cache
def _load(extra: str | None) -> dict[str, Accelerator]:
    ours = json.loads(Path(__file__).with_suffix(".json").read_bytes())
    table = {name: _entry(name, fields) for name, fields in ours.items()}
    if extra:
        from stepwatch.readers.documents.yaml_document import read_entries  # YAML is slow to import

        table |= read_entries(extra, _entry, _SHAPE)
    return table


def _entry(name: str, fields: Any) -> Accelerator:
    for key in fields if isinstance(fields, dict) else ():
        if key not in _KEYS:
            raise ValueError(f"{key!r} is none of the keys {', '.join(_KEYS)}")
    if not isinstance(fields, dict) or not isinstance(peaks := fields.get("peak_tflops"), dict):
        raise ValueError("it has no peak for a precision")
    given = {key: value for key, value in fields.items() if value is not None}
    aliases = listed if isinstance(listed := given.get("aliases", []), list) else [listed]
    words = {key: given[key] for key in _WORDS if key in given}
    if not all(isinstance(word, str) for word in (*aliases, *words.values())) or not all(
        map(str.strip, aliases)
    ):
        raise ValueError(f"each of its aliases, {', '.join(_WORDS)} must be one text")
    if not (devices := _positive(given.get("devices", 1))).is_integer():
        raise ValueError(f"{devices} is no number of devices")
    memory = re.match(r"[0-9]+(?:\.[0-9]+)?", str(given.get("memory_gb")))
    return Accelerator(
        name=name,
        peak_tflops={precision.lower(): _positive(peak) for precision, peak in peaks.items()},
        devices=int(devices),
        memory_gb=float(memory[0]) if memory else None,
        aliases=tuple(aliases),
        **words,
    )


def _positive(value: object) -> float:
    with suppress(ValueError):
        if 1e-9 < (number := float(str(value))) < 1e9:
            return number
    raise ValueError(f"{str(value or '')[:60]!r} is not a plain number above 0")
