"""How quickly a team's incidents were found and fixed."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from stepwatch.model.incident import Incident


@dataclass(frozen=True)
class ResponseTimes:
    """Medians. Each is None where no incident tells it."""

    to_detect: timedelta | None
    """From the first bad run to the run that raised it, of regressions."""
    to_fix: timedelta | None
    """From then to the run that closed it, of all that were fixed."""


def pace_of(incidents: Sequence[Incident]) -> ResponseTimes:
    """A failure is seen at once and a silence only after a set time, so they tell nothing of detection."""
    regressions = (
        each for each in incidents if each.kind == "regression" and each.state not in ("invalid", "withdrawn")
    )
    return ResponseTimes(
        _median([each.opened - each.began for each in regressions]),
        _median([each.closed - each.opened for each in incidents if each.closed and each.state == "fixed"]),
    )


def _median(spans: list[timedelta]) -> timedelta | None:
    spans.sort()
    return (spans[(len(spans) - 1) // 2] + spans[len(spans) // 2]) / 2 if spans else None
