"""When a run has told all that is wanted of it."""

from dataclasses import dataclass

STOPPED_EARLY = "stopped_early"
"""The fact of a run that was ended for that reason: `settled` or `hopeless`."""


@dataclass(frozen=True)
class EarlyStop:
    settled_at: int | None = None
    """The step after which the figures no longer move."""
    hopeless_above: float | None = None
    """Seconds a step with which it cannot win."""
