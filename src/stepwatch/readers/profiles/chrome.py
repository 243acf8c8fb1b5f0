"""Chrome traces, as PyTorch and JAX write them."""

from collections.abc import Hashable, Iterable
from typing import Any

from stepwatch.model.profile import Operation, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.profiles import xla
from stepwatch.readers.profiles.timeline import Builder, Lane

_TRANSFER = {
    "kernel": False,
    "Kernel": False,
    "gpu_memcpy": True,
    "gpu_memset": True,
    "Memcpy": True,
    "Memset": True,
}
"""PyTorch's categories of device event."""
_RUNTIME = ("cuda_runtime", "cuda_driver", "Runtime")
_JAX_LIMIT = 1_000_000
"""JAX writes only the earliest so many events into its JSON trace."""
_ALL_SEEN = 0.9
_NOTHING: dict[str, Any] = {}


class _Trace:
    def __init__(self) -> None:
        self.torch, self.jax = Builder(), Builder()
        self.names: dict[Hashable, str] = {}
        self.steps: set[Hashable] = set()
        self.launches = 0

    def add(self, batch: list[Any]) -> None:
        torch, jax = [], []
        for event in batch:
            category = event.get("cat")
            if category in _TRANSFER:
                if "dur" in event:
                    lane = event.get("pid"), event.get("tid")
                    torch.append(((event["name"], category), lane, event["ts"], event["dur"]))
            elif category in _RUNTIME:
                self.launches += "LaunchKernel" in event["name"]
            elif event.get("ph") == "M":
                if event.get("name") in ("process_name", "thread_name"):
                    thread = event.get("tid") if event["name"] == "thread_name" else None
                    self.names[event.get("pid"), thread] = str(event["args"]["name"])
            elif category is None and "dur" in event:
                about = event.get("args", _NOTHING)
                hint = about.get("hlo_category") or about.get("hlo_op")
                jax.append(
                    ((event["name"], hint), (event.get("pid"), event.get("tid")), event["ts"], event["dur"])
                )
                if "step_num" in about:
                    self.steps.add(about["step_num"])
            elif str(event.get("name")).startswith("ProfilerStep#"):
                self.steps.add(event["name"])
        self.torch.add(torch)
        self.jax.add(jax)

    def device_of(self, lane: Lane) -> Hashable | None:
        on_device = xla.is_device_line(self.names.get((lane[0], None), ""), self.names.get(lane, ""))
        return lane[0] if on_device else None


def read(file: str, batches: Iterable[list[Any]]) -> Timeline:
    """The device events among `traceEvents`. With no device, those that XLA ran on the CPU."""
    trace = _Trace()
    for batch in batches:
        trace.add(batch)
    steps, notes = len(trace.steps), []
    if len(trace.torch):
        if len(trace.torch) < _ALL_SEEN * trace.launches:
            message = (
                f"{file}: {trace.launches:,} kernels were launched, but only {len(trace.torch):,} are in it. "
            )
            notes.append(
                Note("trace-cut", message + "The profiler's buffer probably ran out: profile fewer steps.")
            )
        return trace.torch.finish(
            1e-6, lambda key: Operation(str(key[0]), "", _TRANSFER[key[1]]), steps=steps, notes=notes
        )
    if abs(len(trace.jax) - _JAX_LIMIT) <= 100:
        message = f"{file}: cut short at JAX's limit of {_JAX_LIMIT:,} events. Read the .xplane.pb beside it."
        notes.append(Note("trace-cut", message))
    if any(trace.device_of(lane) is not None for lane in trace.jax.lanes):
        return trace.jax.finish(
            1e-6, lambda key: xla.operation(str(key[0]), key[1]), trace.device_of, steps, notes
        )
    return trace.jax.finish(
        1e-6, lambda key: xla.operation(str(key[0]), "") if key[1] else None, steps=steps, notes=notes
    )
