"""A GPU or TPU model and its peak speed."""

from collections.abc import Mapping
from dataclasses import dataclass

CPU = "cpu"
_COMPUTE_DIES = {"MI300A": 6, "MI308X": 4}
"""The other parts that can be partitioned have eight."""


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

    def devices_in(self, partition: str | None) -> int:
        """How many devices a package is in one of AMD's modes of partitioning. CPX makes one of each compute die."""
        parts = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": _COMPUTE_DIES.get(self.name, 8)}
        return parts.get(str(partition).upper(), self.devices) if self.vendor == "amd" else self.devices
