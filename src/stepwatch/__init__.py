"""Benchmark model training, read every step, and learn whether it got slower and why.

The names in `__all__` are the whole Python API. Every module below this package is internal.
"""

from typing import TYPE_CHECKING

__all__ = [
    "Incident",
    "Results",
    "Run",
    "RunInfo",
    "StepwatchError",
    "Verdict",
    "analyze",
    "check",
    "compare",
    "decide",
    "incidents",
    "invalidate",
    "mute",
    "open_store",
]

if TYPE_CHECKING:
    from stepwatch.errors import StepwatchError
    from stepwatch.flows.api import (
        Results,
        analyze,
        check,
        compare,
        decide,
        incidents,
        invalidate,
        mute,
        open_store,
    )
    from stepwatch.model.incident import Incident
    from stepwatch.model.run import Run, RunInfo
    from stepwatch.model.verdict import Verdict


def __getattr__(name: str) -> object:
    """The API is imported on first use, so that the command line does not pay for it."""
    if name not in __all__:
        raise AttributeError(f"module 'stepwatch' has no attribute {name!r}")
    from stepwatch.flows import api

    return getattr(api, name)
