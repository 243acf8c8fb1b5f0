"""Where a device's time went, and how that differs between two profiles."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwatch.model.ranks import Slowdown, StepParts
from stepwatch.model.run import Note
from stepwatch.model.steps import Floats, Ints, Mask

PROFILES = "profiles"
"""The folder of a run directory that holds what profilers wrote."""
COLLECTIVES, COPIES, OTHER, IDLE = "collectives", "copies", "other", "idle"
GEMM, ATTENTION = "gemm", "attention"
FORWARD, BACKWARD, RECOMPUTATION, OPTIMISER = "forward", "backward", "recomputation", "optimiser"
NO_GRADIENT = "other programs"
"""In place of a pass, for a compiled program that takes no gradient, such as one that makes the data."""
UNATTRIBUTED = "unattributed"


@dataclass(frozen=True)
class Origin:
    """Where in the training program a kernel comes from. Each part is None where the profile does not tell."""

    training_pass: str | None = None
    function: str | None = None
    """The innermost function outside JAX itself, as `file.py:Class.method`."""


@dataclass(frozen=True)
class Operation:
    name: str
    hint: str = ""
    """What else the profiler says that it is."""
    transfer: bool = False
    """A copy that the profiler lists apart from the kernels."""
    origin: Origin = Origin()
    group: str = ""
    """What tells a collective from others of its name, such as the ranks that take part."""


class Spans(NamedTuple):
    start: Floats
    end: Floats


NO_SPANS = Spans(np.empty(0), np.empty(0))


@dataclass(frozen=True)
class StepMarks:
    """The steps as the host went through them, in order."""

    numbers: Ints
    spans: Spans
    only_dispatch: bool = False
    """Whether a step's work may be launched after its span, as JAX's is."""


@dataclass(frozen=True)
class Process:
    """What a profile says of the process that it watched."""

    rank: int | None = None
    world: int = 0
    """The number of ranks in its job, where that is known."""
    node: str | None = None


@dataclass(frozen=True, kw_only=True)
class Timeline:
    """One process's device events. A file of statistics has one event an operation, with no start or device."""

    operations: list[Operation]
    operation: NDArray[np.int32]
    device: NDArray[np.int32]
    lane: NDArray[np.int32] | None
    """The stream or thread. Only on one lane can an event be inside another; None where none can."""
    start: Floats
    seconds: Floats
    calls: Floats | None = None
    """Set for statistics."""
    launched: Floats | None = None
    """When the host launched each event; NaN where that is not in the profile. None where it never is."""
    steps: int | None = None
    marks: StepMarks | None = None
    inputs: Spans = NO_SPANS
    """When the thread that trains was fetching a batch."""
    process: Process = Process()
    notes: tuple[Note, ...] = ()

    @property
    def end(self) -> Floats:
        return self.start + self.seconds

    def spans(self, events: Mask | Ints) -> Spans:
        start = self.start[events]
        return Spans(start, start + self.seconds[events])

    def only(self, events: Mask) -> "Timeline":
        if events.all():
            return self
        names = ("operation", "device", "lane", "start", "seconds", "calls", "launched")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{name: each[events] for name, each in arrays.items() if each is not None})


@dataclass(frozen=True)
class Kernel:
    """Calls and time over the whole steps and all the devices. Time inside a nested kernel is that one's."""

    name: str
    category: str
    calls: int
    seconds: float
    transfer: bool = False
    calls_outside: int = 0
    seconds_outside: float = 0.0
    """Those before the first whole step and after the last."""


@dataclass(frozen=True, kw_only=True)
class Profile:
    kernels: tuple[Kernel, ...]
    """Longest first."""
    categories: Mapping[str, float]
    """Wall time, summed over devices. Each moment is in one category, so with `idle` they add up to the whole."""
    hidden_collectives: float | None
    """Communication during which the device also computed. None where a file of statistics cannot tell."""
    devices: int
    steps: int | None
    device_steps: int | None = None
    """The steps of all the devices together. Some may have a step more than `steps`."""
    parts: StepParts | None = None
    """None for a file of statistics. Where the steps are not known, the whole profile counts as one."""
    passes: Mapping[str, float] = field(default_factory=dict)
    functions: Mapping[str, float] = field(default_factory=dict)
    """The kernels' time by their origin. What has none is under `unattributed`."""
    files: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def is_attributed(self) -> bool:
        """Whether it tells where any of its kernels come from."""
        return bool((self.passes.keys() | self.functions.keys()) - {UNATTRIBUTED})

    @property
    def scale(self) -> float:
        """From the whole profile to one step of one device; 1 where the steps are not known."""
        return 1 / self.device_steps if self.device_steps else 1.0


@dataclass(frozen=True)
class TimeChange:
    """Seconds before and after. A kernel that one side lacks has 0 there."""

    name: str
    category: str
    before: float
    after: float
    calls_before: float = 0
    calls_after: float = 0

    @property
    def gained(self) -> float:
        return self.after - self.before

    @property
    def status(self) -> str | None:
        return "new" if not self.calls_before else "vanished" if not self.calls_after else None


@dataclass(frozen=True, kw_only=True)
class Difference:
    kernels: tuple[TimeChange, ...]
    """Most time gained first."""
    categories: tuple[TimeChange, ...]
    passes: tuple[TimeChange, ...] = ()
    functions: tuple[TimeChange, ...] = ()
    """Both are empty unless both profiles tell where their kernels come from."""
    per_step: bool
    """Whether times are of one step on one device, or of the whole profiles."""
    step_time: tuple[float, float] | None
    """The runs' medians where they are known, or else the profiles' own wall time."""
    unexplained: float | None
    """The part of that change which is no change in the device's work: idle time, and what was not profiled."""
    slowdown: Slowdown | None = None
    """None unless both profiles have their ranks' parts, a step at a time."""
    runs: tuple[str, str] | None = None
    """The ids of the profiled runs, where they are stored ones."""
    notes: tuple[Note, ...] = ()
