"""A target: where things run."""

from typing import Literal

from stepwatch.model.fields import Count, Text, Tunable


class Target(Tunable):
    """Where benchmarks run. What is set here outranks what a benchmark sets."""

    launcher: Literal["local"] = "local"
    """What starts the job."""
    accelerator: Text | None = None
    """The GPU or TPU, such as MI300X, H100 or v5p."""
    devices_per_node: Count | None = None
    """How many GPUs or TPU chips a job takes on each node."""
    parallel: Count | None = None
    """How many jobs may be under way at once. By default 1 on this machine."""
