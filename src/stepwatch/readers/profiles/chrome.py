"""Chrome traces, as PyTorch and JAX write them."""

from collections.abc import Hashable, Iterable
from typing import Any

from msgspec import Struct

from stepwatch.model.profile import Operation, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.profiles import xla
from stepwatch.readers.profiles.timeline import Lane, TimelineBuilder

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


class _About(Struct, gc=False):
    name: Any = None
    hlo_op: str | None = None
    hlo_category: str | None = None
    step_num: int | str | None = None


class Event(Struct, gc=False):
    """The fields that are read of an element of `traceEvents`."""

    ph: str = ""
    cat: str | None = None
    name: str = ""
    pid: int | str | None = None
    tid: int | str | None = None
    ts: float | str = 0
    dur: float | str | None = None
    args: _About | None = None


_NOTHING = _About()


class _Trace:
    def __init__(self) -> None:
        self.torch, self.jax = TimelineBuilder(), TimelineBuilder()
        self.names: dict[Hashable, str] = {}
        self.steps: set[Hashable] = set()
        self.launches = 0

    def add(self, batch: list[Event]) -> None:
        timed = [event for event in batch if event.dur is not None]
        self.torch.add([((e.name, e.cat), (e.pid, e.tid), e.ts, e.dur) for e in timed if e.cat in _TRANSFER])
        jax = []
        for event in batch:
            if event.cat in _TRANSFER:
                continue
            about = event.args or _NOTHING
            if event.cat in _RUNTIME:
                self.launches += "LaunchKernel" in event.name
            elif event.ph == "M" and event.name in ("process_name", "thread_name"):
                self.names[event.pid, event.tid if event.name == "thread_name" else None] = str(about.name)
            elif event.cat is None and event.dur is not None:
                jax.append(
                    (
                        (event.name, about.hlo_category or about.hlo_op),
                        (event.pid, event.tid),
                        event.ts,
                        event.dur,
                    )
                )
                if about.step_num is not None:
                    self.steps.add(about.step_num)
            elif event.name.startswith("ProfilerStep#"):
                self.steps.add(event.name)
        self.jax.add(jax)

    def device_of(self, lane: Lane) -> Hashable | None:
        on_device = xla.is_device_line(self.names.get((lane[0], None), ""), self.names.get(lane, ""))
        return lane[0] if on_device else None


def read(file: str, batches: Iterable[list[Event]]) -> Timeline:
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
