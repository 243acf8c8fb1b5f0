"""Rates, MFU, memory and goodput. Each rate is total work over total time."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from stepwatch.model.accelerator import Accelerator
from stepwatch.model.facts import device_hours
from stepwatch.model.metrics import DEVICE_HOURS, summary_metrics
from stepwatch.model.run import Facts, Note
from stepwatch.model.steps import Floats, Ints, Steps

_TERA = 1e12
_PEAK_OF = {"fp8": "fp8", "nanoo_fp8": "fp8", "int8": "int8"}


@dataclass(frozen=True)
class Efficiency:
    metrics: dict[str, float | None]
    facts: dict[str, Any]
    """What the figures rest on: FLOPs per token, and the peak."""
    notes: list[Note]


def efficiency(
    steps: Steps, rows: Ints, seconds: Floats, facts: Facts, accelerator: Accelerator | None
) -> Efficiency:
    """The metrics of a run whose settled `rows` took `seconds` a step."""

    def rate(work: Floats) -> float | None:
        known = np.isfinite(work[rows])
        time = float(seconds[known] @ steps.weight[rows][known])
        return float(work[rows][known] @ steps.weight[rows][known]) / time if time > 0 else None

    devices = facts.get("devices") or np.nan
    batch_tokens = facts.get("global_batch_size", np.nan) * facts.get("sequence_length", np.nan)
    tokens = _first(steps.column("tokens"), steps.column("device_tokens") * devices, batch_tokens)
    device_tokens = _first(steps.column("device_tokens"), tokens / devices)
    device_flops = _first(steps.column("device_flops"), steps.column("flops") / devices)
    per_token = _ratio(device_flops, device_tokens) or _ratio(steps.column("flops"), tokens)
    counted = "the trainer's FLOP count"
    if np.isnan(device_flops).all() and not per_token:
        per_token, counted = _estimate(facts)
        device_flops = device_tokens * (per_token or np.nan)

    metrics: dict[str, float | None] = dict.fromkeys(metric.name for metric in summary_metrics())
    metrics |= _as_logged(steps, facts)
    metrics["tokens_per_second"] = rate(tokens)
    metrics["tokens_per_second_per_device"] = rate(device_tokens)
    metrics["tflops_per_device"] = tflops = rate(device_flops / _TERA) or None
    metrics["goodput"] = _goodput(steps, float(np.median(seconds)), facts) if len(rows) else None
    metrics[DEVICE_HOURS] = device_hours(facts)
    found: dict[str, Any] = {"flops_per_token": float(f"{per_token:.6g}")} if per_token else {}
    if per_token or tflops:
        found["flop_count"] = counted
    if not (tflops and accelerator and accelerator.peak_tflops):
        return Efficiency(metrics, found, [])
    precision, peak = _peak(accelerator, facts.get("precision"), facts.get("partition"))
    metrics["mfu"] = mfu = tflops / peak
    basis = f"{counted} over the {accelerator.name} dense {precision} peak of {peak:,g} TFLOP/s a device"
    found |= {"peak_tflops": peak, "peak_precision": precision, "mfu_basis": basis}
    impossible = Note(
        "mfu-over-100", f"MFU is {mfu:.0%}, by {basis}. Check the accelerator and the precision."
    )
    return Efficiency(metrics, found, [impossible] if mfu > 1 else [])


def _first(*choices: Floats | float) -> Floats:
    """Row by row, the first choice that is known."""
    values = np.asarray(choices[0], np.float64)
    for choice in choices[1:]:
        values = np.where(np.isfinite(values), values, choice)
    return values


def _ratio(work: Floats, tokens: Floats) -> float | None:
    known = np.isfinite(work) & np.isfinite(tokens) & (tokens > 0)
    return float(work[known].sum() / tokens[known].sum()) if known.any() else None


def _estimate(facts: Facts) -> tuple[float | None, str]:
    """FLOPs per token for a trainer that logs none. Only part of a mixture of experts works on a token."""
    if stated := facts.get("flops_per_token"):
        return stated, facts.get("flop_count", "the stated FLOPs per token")
    dense = facts.get("parameters") and not facts.get("experts")
    return 6.0 * facts["parameters"] if dense else None, "6 × parameters FLOPs a token"


def _peak(accelerator: Accelerator, precision: str | None, partition: str | None) -> tuple[str, float]:
    peaks = accelerator.peak_tflops
    wanted = (precision, _PEAK_OF.get(precision or ""), "bf16", *peaks)
    used = next(each for each in wanted if each is not None and each in peaks)
    return used, peaks[used] / accelerator.devices_in(partition)


def _as_logged(steps: Steps, facts: Facts) -> dict[str, float | None]:
    loss = steps.column("loss")[~np.isnan(steps.column("loss"))]
    memory = np.append(steps.column("memory_bytes"), facts.get("memory_bytes", np.nan))
    memory = memory[np.isfinite(memory)]
    first = facts.get("first_step_seconds")
    if first is None and len(steps) and steps.number[0] <= 1 and np.isfinite(steps.seconds[0]):
        first = float(steps.seconds[0])
    return {
        "final_loss": float(loss[-1]) if len(loss) and np.isfinite(loss[-1]) else None,
        "peak_memory_bytes": float(memory.max()) if len(memory) else None,
        "time_to_first_step": first,
    }


def _goodput(steps: Steps, usual: float, facts: Facts) -> float | None:
    """The time that the steps gained would take at the usual pace, over the time that the run took."""
    gained = int(steps.number.max() - steps.number[0] + steps.weight[0])
    wall = facts.get("wall_seconds")
    if not wall and np.isfinite(steps.seconds).all() and steps.weight.sum() >= gained:
        wall = float(steps.seconds @ steps.weight)
    return min(1.0, gained * usual / wall) if wall else None
