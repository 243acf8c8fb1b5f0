"""The figures that a summary can hold, each with its unit and the direction that is better."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    title: str
    unit: str
    better: Literal["lower", "higher"]


RATE = "tokens_per_second_per_device"
"""What runs of different workloads or sizes can be compared by."""

METRICS = {
    "tokens_per_second": Metric("tokens/s, all devices", "tokens/s", "higher"),
    "tokens_per_second_per_device": Metric("tokens/s per device", "tokens/s", "higher"),
    "tflops_per_device": Metric("TFLOP/s per device", "TFLOP/s", "higher"),
    "mfu": Metric("model FLOPs utilisation", "fraction", "higher"),
    "final_loss": Metric("final loss", "", "lower"),
    "peak_memory_bytes": Metric("peak memory of a device", "bytes", "lower"),
    "time_to_first_step": Metric("time to first step", "s", "lower"),
    "goodput": Metric("goodput", "fraction", "higher"),
    "tokens_per_joule": Metric("tokens per joule", "tokens/J", "higher"),
}
