"""Chrome traces, as PyTorch and JAX write them."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import Struct, field

from stepwatch.model.profile import Operation, Process, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.profiles import xla
from stepwatch.readers.profiles.arrays import elements
from stepwatch.readers.profiles.timeline import HostEvents, Lane, TimelineBuilder

_TRANSFER = {
    "kernel": False,
    "Kernel": False,
    "gpu_memcpy": True,
    "gpu_memset": True,
    "Memcpy": True,
    "Memset": True,
}
"""PyTorch's categories of device event."""
_RUNTIME = frozenset({"cuda_runtime", "cuda_driver", "Runtime"})
_ON_CPU = frozenset({"cpu_op", "user_annotation", "Operator"})
_STEP, _LOADER, _GLOO = "ProfilerStep#", "enumerate(DataLoader)", "gloo:"
_JAX_LIMIT = 1_000_000
"""JAX writes only the earliest so many events into its JSON trace."""
_ALL_SEEN = 0.9
_MARGIN = 1 << 16
"""What a trace says of its process stands within so many bytes of its beginning or its end."""


class _About(Struct, gc=False):
    name: Any = None
    correlation: int | str | None = None
    collective: Any = field(name="Collective name", default="")
    group: Any = field(name="Process Group Ranks", default="")
    correlation_id: int | str | None = None
    hlo_op: str | None = None
    hlo_category: str | None = None
    step_num: int | str | None = None


class TraceEvent(Struct, gc=False):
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


class _TorchTrace:
    def __init__(self) -> None:
        self.host = HostEvents(only_dispatch=False)
        self.kernels, self.operators = TimelineBuilder(self.host), TimelineBuilder(self.host)
        self.launches = 0
        self.steps_on_devices: set[str] = set()

    def add(self, batch: list[TraceEvent]) -> None:
        runtime = [e for e in batch if e.cat in _RUNTIME]
        self.launches += sum("LaunchKernel" in e.name for e in runtime)
        self.host.add_launches([(int(e.args.correlation or 0), e.ts) for e in runtime if e.args])
        self.kernels.add(
            [
                (
                    (e.name, e.cat, str(a.collective), str(a.group)),
                    (e.pid, e.tid),
                    e.ts,
                    e.dur,
                    int(a.correlation or 0),
                )
                for e in batch
                if e.cat in _TRANSFER and e.dur is not None
                for a in [e.args or _NOTHING]
            ]
        )
        self.steps_on_devices.update(
            e.name for e in batch if e.cat == "gpu_user_annotation" and e.name.startswith(_STEP)
        )
        operators = []
        for e in batch:
            if e.cat not in _ON_CPU or e.dur is None:
                continue
            if e.name.startswith(_STEP) and (number := e.name.removeprefix(_STEP)).isdecimal():
                self.host.add_step(int(number), (e.pid, e.tid), float(e.ts), float(e.dur))
            elif e.name.startswith(_LOADER):
                self.host.add_input((e.pid, e.tid), float(e.ts), float(e.dur))
            elif e.cat != "user_annotation" or e.name.startswith(_GLOO):
                operators.append((e.name, (e.pid, e.tid), e.ts, e.dur, 0))
        if not self.launches and not len(self.kernels):
            self.operators.add(operators)

    def on_devices(self, file: str) -> Timeline:
        notes = []
        if len(self.kernels) < _ALL_SEEN * self.launches:
            message = (
                f"{file}: {self.launches:,} kernels were launched, but only {len(self.kernels):,} are in it. "
                "The profiler's buffer probably ran out: profile fewer steps."
            )
            notes.append(Note("trace-cut", message))

        def describe(key: tuple[str, str, str, str]) -> Operation:
            name, category, collective, ranks = key
            return Operation(name, collective, _TRANSFER[category], group=f"{collective} {ranks}".strip())

        return _without_overruns(
            self.kernels.finish(1e-6, describe, steps=len(self.steps_on_devices), notes=notes), file
        )

    def on_the_cpu(self) -> Timeline:
        """Gloo's collectives, and the operators of the thread that trains while it is not fetching a batch."""
        timeline = self.operators.finish(1e-6, Operation, device_of=lambda _: 0)
        assert timeline.lane is not None
        gloo = np.array([each.name.startswith(_GLOO) for each in timeline.operations], bool)[
            timeline.operation
        ]
        training = np.bincount(timeline.lane[~gloo], minlength=1).argmax()
        begun, ended = (np.searchsorted(np.sort(each), timeline.start, "right") for each in timeline.inputs)
        return timeline.only(gloo | ((timeline.lane == training) & (begun == ended)))


class _JaxTrace:
    def __init__(self) -> None:
        self.events = TimelineBuilder(HostEvents(only_dispatch=True))
        self.names: dict[Hashable, str] = {}

    def add(self, batch: list[TraceEvent]) -> None:
        host, events = self.events.host, []
        for event in (event for event in batch if event.cat is None):
            about, lane = event.args or _NOTHING, (event.pid, event.tid)
            if event.ph == "M" and event.name in ("process_name", "thread_name"):
                self.names[lane if event.name == "thread_name" else (event.pid, None)] = str(about.name)
            elif event.dur is not None:
                launch = int(about.correlation_id or 0)
                kind = event.name, about.hlo_category or about.hlo_op
                events.append((kind, lane, event.ts, event.dur, launch))
                if about.step_num is not None:
                    host.add_step(int(about.step_num), lane, float(event.ts), float(event.dur))
                elif launch and self.names.get((event.pid, None), "").startswith("/host"):
                    host.add_launches([(launch, event.ts)])
                elif xla.FETCHING.match(event.name):
                    host.add_input(lane, float(event.ts), float(event.dur))
        self.events.add(events)

    def device_of(self, lane: Lane) -> Hashable | None:
        on_device = xla.is_device_line(self.names.get((lane[0], None), ""), self.names.get(lane, ""))
        return lane[0] if on_device else None

    def finish(self, file: str) -> Timeline:
        notes = []
        if abs(len(self.events) - _JAX_LIMIT) <= 100:
            message = (
                f"{file}: cut short at JAX's limit of {_JAX_LIMIT:,} events. Read the .xplane.pb beside it."
            )
            notes.append(Note("trace-cut", message))
        if any(self.device_of(lane) is not None for lane in self.events.lanes):
            return self.events.finish(1e-6, lambda key: xla.operation(*key), self.device_of, notes=notes)
        return self.events.finish(
            1e-6, lambda key: xla.operation(key[0], "") if key[1] else None, notes=notes
        )


def read(file: str, blocks: Iterable[bytes]) -> Timeline:
    """The device events among `traceEvents`. With no device, those that PyTorch or XLA ran on the CPU."""
    torch, jax, margins = _TorchTrace(), _JaxTrace(), [b"", b""]

    def watched() -> Iterator[bytes]:
        for block in blocks:
            margins[:] = margins[0] or block[:_MARGIN], margins[1][len(block) :] + block[-_MARGIN:]
            yield block

    for _, batch in elements(watched(), "traceEvents", kind=TraceEvent):
        torch.add(batch)
        jax.add(batch)
    if len(torch.kernels) or torch.launches:
        timeline = torch.on_devices(file)
    elif len(torch.operators):
        timeline = torch.on_the_cpu()
    else:
        timeline = jax.finish(file)
    return replace(timeline, process=_process(b"".join(margins)))


def _process(text: bytes) -> Process:
    rank, world = (
        re.search(rb'"distributedInfo"\s*:\s*\{[^{}]{0,999}?"%b"\s*:\s*(\d{1,9})' % key, text)
        for key in (b"rank", b"world_size")
    )
    node = re.search(rb'"host_name"\s*:\s*"([\w.-]{1,253})"', text)
    return Process(
        int(rank[1]) if rank else None, int(world[1]) if world else 0, node[1].decode() if node else None
    )


def _without_overruns(timeline: Timeline, file: str) -> Timeline:
    """A stream runs its launches in turn. So a kernel that outlasts the next one has a wrong length."""
    if timeline.lane is None or (timeline.launched is None and timeline.marks is None):
        return timeline
    rows = np.flatnonzero(
        ~np.array([each.transfer for each in timeline.operations], bool)[timeline.operation]
    )
    rows = rows[np.lexsort((timeline.start[rows], timeline.lane[rows]))]
    first, second, end = rows[:-1], rows[1:], timeline.end
    overruns = (timeline.lane[first] == timeline.lane[second]) & (end[first] > end[second])
    if timeline.launched is not None:  # the kernels of one graph may run side by side
        overruns &= timeline.launched[first] != timeline.launched[second]
    if not overruns.any():
        return timeline
    seconds = timeline.seconds.copy()
    seconds[first[overruns]] = timeline.start[second[overruns]] - timeline.start[first[overruns]]
    message = f"{file}: kernels that outlast the next of their stream ({overruns.sum():,} in all) end where it begins."
    return replace(timeline, seconds=seconds, notes=(*timeline.notes, Note("kernels-shortened", message)))
