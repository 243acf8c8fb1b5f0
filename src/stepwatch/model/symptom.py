"""Signs of trouble in a log, before it is known which of them ended the run."""

from dataclasses import dataclass
from enum import IntEnum

from stepwatch.model.run import Outcome


class Depth(IntEnum):
    """How close a sign is to the root of a failure. The lowest explains the others."""

    ROOT = 0
    EXCEPTION = 1
    CRASH = 2
    NETWORK = 3
    """A transfer failed: the cause of the time-outs that follow, unless its peer had died."""
    PEER = 4
    """A rank noticed that another had gone."""
    LIMIT = 5
    STOP = 6
    """Ended from outside, with no reason given."""
    ECHO = 7
    """A wrapper reports that something below it failed."""
    TEARDOWN = 8
    """A launcher ends the processes that are left."""


@dataclass(frozen=True)
class FailureCause:
    code: str
    outcome: Outcome
    depth: Depth
    message: str
    advice: str


@dataclass(frozen=True)
class Quote:
    """A line of a log, and where it stands."""

    text: str
    file: str
    line: int
    rank: int | None


@dataclass(frozen=True)
class Symptom:
    cause: FailureCause
    text: str
    file: str
    line: int
    rank: int | None
    blamed: bool = False
    """A launcher names this as the first failure among its processes."""
    steps_after: int = 0
    """How many more steps the log holds: a sign that training outlived did not end it."""
