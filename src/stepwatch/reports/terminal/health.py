"""What `doctor` found."""

from collections.abc import Mapping, Sequence
from typing import Any

from stepwatch.model.health import Health
from stepwatch.text import number, table

_SPEEDS = {
    "matmul_tflops": "matmul TFLOP/s",
    "memory_gb_per_second": "memory GB/s",
    "all_reduce_gb_per_second": "all-reduce GB/s",
}
_WORST_LAST = ("ok", "warning", "wrong", "broken")


def health_text(checks: Sequence[Health], speeds: Sequence[Mapping[str, Any]]) -> str:
    """The measured speeds, if any, then a line a check with the worst last."""
    rows = [[place["place"], *(number(place.get(key)) for key in _SPEEDS)] for place in speeds]
    ordered = sorted(checks, key=lambda health: _WORST_LAST.index(health.status))
    parts = [table([["", *_SPEEDS.values()], *rows], right=(1, 2, 3))] if rows else []
    return "\n\n".join([*parts, table([[health.status, health.check, health.message] for health in ordered])])
