"""The table of accelerators: `accelerators.json`, then the user's own file in $STEPWATCH_ACCELERATORS."""

import json
import os
import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.accelerator import Accelerator
from stepwatch.readers.yaml_table import read_yaml_table

_SHAPE = "Write each as `NAME: {peak_tflops: {bf16: 1307.4}}`, with `devices` and `aliases` if needed."


def accelerators() -> Mapping[str, Accelerator]:
    """Every known accelerator, by name."""
    return _load(os.environ.get("STEPWATCH_ACCELERATORS"))


def find_accelerator(text: str) -> Accelerator | None:
    """The accelerator that a name or a device's description mentions: `AMD Instinct MI300X`, `v5p-8`."""
    words = _words(text)
    named = [(_words(name), each) for each in accelerators().values() for name in (each.name, *each.aliases)]
    found = [
        (len(name), each)
        for name, each in named
        if name in words or name.replace(" ", "") == words.replace(" ", "")
    ]
    return max(found, key=lambda pair: pair[0])[1] if found else None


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
def _load(extra: str | None) -> dict[str, Accelerator]:
    table = _table(json.loads(Path(__file__).with_suffix(".json").read_bytes()))
    if not extra:
        return table
    complaint = f"{extra} ($STEPWATCH_ACCELERATORS): not a table of accelerators"
    return table | read_yaml_table(Path(extra), _table, complaint, _SHAPE)


def _table(entries: Mapping[Any, Any]) -> dict[str, Accelerator]:
    return {str(name): _entry(str(name), fields) for name, fields in entries.items()}


def _entry(name: str, fields: dict[str, Any]) -> Accelerator:
    peaks = {str(precision).lower(): float(peak) for precision, peak in fields["peak_tflops"].items()}
    aliases = fields.get("aliases", ())
    aliases = (aliases,) if isinstance(aliases, str) else tuple(aliases)
    devices = int(fields.get("devices", 1))
    if devices < 1 or not all(0 < peak < 1e9 for peak in peaks.values()):
        raise ValueError(f"{name} needs peaks and devices above 0")
    if not all(isinstance(alias, str) and alias.strip() for alias in aliases):
        raise ValueError(f"the aliases of {name} are not all text")
    checked: dict[str, Any] = {"peak_tflops": peaks, "aliases": aliases, "devices": devices}
    return Accelerator(name=name, **fields | checked)
