"""What JAX's two trace formats share: which lines hold a device's operations."""

import re
from collections.abc import Hashable

from stepwatch.model.profile import Operation

STEPS_LINE = "Steps"
FETCHING = re.compile(r"\$builtins next$|\$\S+ (?:__next__|load_next_batch)$|IteratorGetNext")
"""The names of the host's events while it fetches a batch. Those with `$` are Python's calls."""


def is_device_line(plane: str, line: str) -> bool:
    """A GPU's streams or a TPU's operations. Their other lines are summaries of the same time."""
    if "/device:GPU" in plane:
        return line.startswith("Stream")
    return "/device:TPU" in plane and "SparseCore" not in plane and line == "XLA Ops"


def operation(name: str, hint: Hashable) -> Operation | None:
    """A TPU names an operation by its whole instruction, and a CPU marks the end of each with an event."""
    if name.startswith("end: "):
        return None
    return Operation(
        instruction[1] if (instruction := re.match(r"%(\S+) = ", name)) else name, str(hint or "")
    )
