"""A GPU or TPU model and its peak speed."""

from collections.abc import Mapping
from dataclasses import dataclass

CPU = "cpu"


@dataclass(frozen=True)
class Accelerator:
    name: str
    peak_tflops: Mapping[str, float]
    """Dense TFLOP/s of one package, by precision."""
    devices: int = 1
    """How many devices a framework sees in one package."""
    vendor: str | None = None
    arch: str | None = None
    memory_gb: float | None = None
    aliases: tuple[str, ...] = ()
    source: str | None = None
