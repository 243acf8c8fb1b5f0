"""What a check before launch found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "wrong", "broken"]
"""`wrong` is the suite's or the user's doing, and `broken` the machine's or a service's. Either stops a launch."""


@dataclass(frozen=True)
class Health:
    check: str
    status: Status
    message: str
