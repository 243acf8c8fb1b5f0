"""Energy, heat and throttling, from what the GPUs reported while a run stepped."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import mean
from typing import Any

from stepwatch.model.metrics import RATE
from stepwatch.model.run import Note, Run

Samples = Mapping[float, Sequence[Mapping[str, Any]]]
"""Of one node: by time, each GPU's readings."""

_BUSY = 50
_ENOUGH = 2
_THROTTLED, _SAGGED = 0.1, 0.85
"""A run is throttled if a tenth of the readings say so, or have under 85% of the highest clock."""


def with_power(run: Run, nodes: Sequence[Samples]) -> Run:
    """The run with tokens per joule, and its GPUs' power, clock, temperature and memory."""
    time = run.summary.step_time
    stepping = (time.mean or 0) * float(run.steps.weight[-(time.count or 1) :].sum()) if time else 0
    readings = [reading for samples in nodes for reading in _while_stepping(samples, stepping)]
    if len(readings) < _ENOUGH:
        return run

    def values(key: str) -> list[float]:
        return [reading[key] for reading in readings if key in reading]

    # Of a package with two devices, one reports the power of both.
    watts, clocks = sum(values("watts")) / len(readings), values("mhz")
    slowed = [r for r in readings if r.get("throttled") or ("mhz" in r and r["mhz"] < _SAGGED * max(clocks))]
    share = len(slowed) / len(readings)
    gpu = {
        "watts": round(watts, 1) or None,
        "mhz": round(mean(clocks)) if clocks else None,
        "celsius": max(values("celsius"), default=None),
        "memory_bytes": max(values("memory_bytes"), default=None),
        "throttled": round(share, 3),
        "readings": len(readings),
    }
    rate = run.summary.metrics.get(RATE)
    metrics = {**run.summary.metrics, "tokens_per_joule": rate / watts if rate and watts else None}
    message = f"The GPUs were throttled in {share:.0%} of {len(readings)} readings. Check cooling and the power cap."
    notes = (*run.warnings, *[Note("throttled", message)] * (share >= _THROTTLED))
    return replace(
        run, facts={**run.facts, "gpu": gpu}, summary=replace(run.summary, metrics=metrics), warnings=notes
    )


def _while_stepping(samples: Samples, seconds: float) -> list[Mapping[str, Any]]:
    """Readings of busy GPUs, as far back from the last of them as the settled steps took: so no compilation."""
    busy = {time: [gpu for gpu in gpus if gpu.get("busy", 0) >= _BUSY] for time, gpus in samples.items()}
    last = max((time for time, gpus in busy.items() if gpus), default=0)
    return [gpu for time, gpus in busy.items() if last - seconds < time for gpu in gpus]
