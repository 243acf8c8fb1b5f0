"""Energy, heat and slow GPUs, from what the GPUs reported while a run stepped."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from stepwatch.analysis.stats.clocks import Clock, is_lower
from stepwatch.model.metrics import RATE
from stepwatch.model.run import Note, Run

GpuReading = Mapping[str, Any]
Samples = Mapping[float, Sequence[GpuReading]]
"""Of one node: by time, each GPU's reading."""

_BUSY_PERCENT = 50
_FEWEST_READINGS = 2
_SLOWED_READINGS, _SLOWED_SHARE = 3, 0.1
"""A GPU is throttled if at least so many of its readings, and such a share of them, report a slowdown."""
_CHIP_SPREAD = 0.1
"""Healthy chips of one model settle at different clocks under the same power cap. A gap is a fault beyond this."""
_NAMED_GPUS = 4


@dataclass(frozen=True)
class _Gpu:
    """One GPU's readings while it was busy with settled steps."""

    name: str
    readings: list[GpuReading]

    def values(self, key: str) -> list[float]:
        return [reading[key] for reading in self.readings if reading.get(key)]

    @property
    def clock(self) -> Clock | None:
        clocks = self.values("mhz")
        return Clock(median(clocks), len(clocks)) if clocks else None

    @property
    def power_cap(self) -> float | None:
        return min(self.values("power_cap_watts"), default=None)


def with_power(run: Run, nodes: Sequence[Samples]) -> Run:
    """The run with tokens per joule, its GPUs' power, clock, temperature and memory, and warnings about them."""
    time = run.summary.step_time
    stepping = (time.mean or 0) * float(run.steps.weight[-(time.count or 1) :].sum()) if time else 0
    gpus = [
        _Gpu(f"GPU {index} of node {rank}" if len(nodes) > 1 else f"GPU {index}", readings)
        for rank, samples in enumerate(nodes)
        for index, readings in _while_stepping(samples, stepping).items()
    ]
    pooled = _Gpu("all", [reading for gpu in gpus for reading in gpu.readings])
    count = len(pooled.readings)
    if count < _FEWEST_READINGS:
        return run
    # Of a package with two devices, one reports the power of both.
    watts = sum(pooled.values("watts")) / count
    facts = {
        "watts": round(watts, 1) or None,
        "power_cap_watts": pooled.power_cap,
        "mhz": round(pooled.clock.mhz) if pooled.clock else None,
        "celsius": max(pooled.values("celsius"), default=None),
        "memory_bytes": max(pooled.values("memory_bytes"), default=None),
        "throttled": round(len(pooled.values("slowdown")) / count, 3),
        "readings": count,
        "samples": max(len(gpu.readings) for gpu in gpus),
    }
    rate = run.summary.metrics.get(RATE)
    metrics = {**run.summary.metrics, "tokens_per_joule": rate / watts if rate and watts else None}
    return replace(
        run,
        facts={**run.facts, "gpu": facts},
        summary=replace(run.summary, metrics=metrics),
        warnings=(*run.warnings, *_warnings(gpus)),
    )


def _while_stepping(samples: Samples, seconds: float) -> dict[int, list[GpuReading]]:
    """By GPU, its busy readings as far back from the node's last as the settled steps took: so no compilation."""
    busy = [
        (time, index, reading)
        for time, readings in samples.items()
        for index, reading in enumerate(readings)
        if reading.get("busy", 0) >= _BUSY_PERCENT
    ]
    last = max((time for time, _, _ in busy), default=0)
    by_gpu: dict[int, list[GpuReading]] = {}
    for time, index, reading in busy:
        if time > last - seconds:
            by_gpu.setdefault(index, []).append(reading)
    return by_gpu


def _warnings(gpus: Sequence[_Gpu]) -> Iterator[Note]:
    """A busy GPU that its power cap holds below its highest clock is healthy, and gets no warning."""
    if throttled := list(_throttled(gpus)):
        yield Note(
            "throttled",
            f"Heat or the hardware slowed {_listed(throttled)}. Check the cooling and the power supply.",
        )
    if slow := [*_with_lower_cap(gpus), *_with_lower_clock(gpus)]:
        yield Note("slow-gpu", f"{_listed(slow)}. The other GPUs wait for the slowest.")


def _throttled(gpus: Sequence[_Gpu]) -> Iterator[str]:
    for gpu in gpus:
        slowed = len(gpu.values("slowdown"))
        if slowed >= max(_SLOWED_READINGS, _SLOWED_SHARE * len(gpu.readings)):
            yield f"{gpu.name} in {slowed} of {len(gpu.readings)} readings"


def _with_lower_cap(gpus: Sequence[_Gpu]) -> Iterator[str]:
    highest = max(gpu.power_cap or 0 for gpu in gpus)
    for gpu in gpus:
        if gpu.power_cap and gpu.power_cap < highest:
            yield f"{gpu.name} is capped at {gpu.power_cap:,.0f} W, against {highest:,.0f} W"


def _with_lower_clock(gpus: Sequence[_Gpu]) -> Iterator[str]:
    clocks = {gpu.name: clock for gpu in gpus if (clock := gpu.clock)}
    for name, clock in clocks.items():
        others = [other for other_name, other in clocks.items() if other_name != name]
        if others and is_lower(clock, usual := Clock.typical(others), by=_CHIP_SPREAD):
            yield f"{name} ran at {clock.mhz:,.0f} MHz, against {usual.mhz:,.0f} MHz"


def _listed(texts: Sequence[str]) -> str:
    shown = "; ".join(texts[:_NAMED_GPUS])
    return f"{shown}; and {len(texts) - _NAMED_GPUS} more" if len(texts) > _NAMED_GPUS else shown
