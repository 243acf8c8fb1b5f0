"""What a bisection found."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from stepwatch.model.run import Note
from stepwatch.model.verdict import Suspect


@dataclass(frozen=True)
class Size:
    """A relative change in a cost: +0.05 is 5% worse. From a figure of zero there is none."""

    change: float | None
    interval: tuple[float, float] | None
    before: float
    after: float


@dataclass(frozen=True)
class Commit:
    id: str
    author: str
    """A name and an address, as git prints them."""
    subject: str


@dataclass(frozen=True, kw_only=True)
class Bisection:
    """What is unknown is None."""

    name: str
    figure: str
    unit: str = ""
    result: Literal["found", "range", "no-difference", "inconclusive"]
    causes: tuple[Suspect, ...] = ()
    """What differs across the change. For `found`, several are needed together; otherwise it is among them."""
    candidates: tuple[str, ...] = ()
    """The points that may be the first changed one, as people know them."""
    commits: tuple[Commit, ...] = ()
    """The same points, where they are commits."""
    whole: Size | None = None
    """Between the two ends."""
    step: Size | None = None
    """Across `causes`, measured afresh."""
    skipped: tuple[tuple[str, str], ...] = ()
    """Each point that could not be measured, and why."""
    runs: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


def bisection_to_json(found: Bisection) -> dict[str, Any]:
    """A bisection as `--json` prints it."""
    document = asdict(found)
    document["warnings"] = document.pop("notes")
    return document | {"skipped": [{"point": point, "reason": why} for point, why in found.skipped]}
