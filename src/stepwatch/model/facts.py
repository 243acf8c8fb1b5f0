"""What a run was. The facts that stepwatch itself reads are declared here; a trainer or a suite may add others."""

from collections.abc import Mapping
from itertools import compress
from math import isfinite
from operator import ne
from typing import Any, Literal, NamedTuple

Facts = Mapping[str, Any]
"""JSON values by name. One that is unknown is absent."""


class Fact(NamedTuple):
    kind: Literal["count", "integer", "amount", "text"]
    """A count and an amount are above zero, and only an amount may have a fraction."""
    unit: str = ""


FACTS = {
    "model": Fact("text"),
    "global_batch_size": Fact("count"),
    "sequence_length": Fact("count"),
    "precision": Fact("text"),
    "accelerator": Fact("text"),
    "architecture": Fact("text"),
    "devices": Fact("count"),
    "nodes": Fact("count"),
    "steps": Fact("count"),
    "parameters": Fact("count"),
    "seed": Fact("integer"),
    "flops_per_token": Fact("amount", "FLOP"),
    "flop_rounding": Fact("amount"),
    "trainer_peak_flops": Fact("amount", "FLOP/s"),
    "peak_tflops": Fact("amount", "TFLOP/s"),
    "memory_bytes": Fact("amount", "bytes"),
    "memory_basis": Fact("text"),
    "first_step_seconds": Fact("amount", "s"),
    "wall_seconds": Fact("amount", "s"),
}

WHOLE_NUMBERS = tuple(name for name, fact in FACTS.items() if fact.kind in ("count", "integer"))
_LARGEST = 1e30


def device_hours(facts: Facts) -> float | None:
    """A run's wall time times its devices."""
    seconds, devices = facts.get("wall_seconds"), facts.get("devices")
    if isinstance(seconds, int | float) and isinstance(devices, int | float):
        return seconds * devices / 3600 or None
    return None


def typed_facts(facts: Facts) -> dict[str, Any]:
    """Each known fact in its type, and without those whose value it cannot have."""
    typed = {}
    for name, value in facts.items():
        kind = FACTS[name].kind if name in FACTS else None
        if value is None or (isinstance(value, float) and not isfinite(value)):
            continue
        if kind in ("count", "amount") and not (isinstance(value, int | float) and 0 < value < _LARGEST):
            continue
        typed[name] = str(value) if kind == "text" else value
    return typed


def changes_between(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """What is new or has changed, and None for what has gone."""
    if before == after:
        return {}
    if list(before) == list(after):  # as on most nights, and several times quicker
        return dict(compress(after.items(), map(ne, before.values(), after.values())))
    changed = {key: value for key, value in after.items() if before.get(key) != value}
    return changed | {key: None for key in before if key not in after}
