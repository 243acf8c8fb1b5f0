"""A reference: what a setup is known to reach, by a suite or by a publication."""

from collections.abc import Mapping
from dataclasses import dataclass

from stepwatch.model.metrics import Metric

REFERENCE = "reference"
"""The share of a reference, where a limit or a table names it in place of a metric."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    setup: Mapping[str, str]
    """The facts and labels that a run must have, with `trainer` among them."""
    figures: Mapping[str, float]
    """By metric. All are above zero."""
    source: str
    measured_with: str = ""
    """The software and the settings, which a run need not share."""
    parameters: float | None = None
    """About how large the model is. A run that keeps a model's name and shrinks it does not match."""


@dataclass(frozen=True)
class Share:
    """One figure of a run against its reference."""

    metric: Metric
    value: float
    reference: Reference

    @property
    def expected(self) -> float:
        return self.reference.figures[self.metric.name]

    @property
    def share(self) -> float | None:
        """Above 1 is better than the reference, for a time as for a rate. None for a cost of zero or less."""
        if self.metric.better == "higher":
            return self.value / self.expected
        return self.expected / self.value if self.value > 0 else None


def share_to_json(share: Share) -> dict[str, object]:
    return {
        "metric": share.metric.name,
        "value": share.value,
        "reference": share.expected,
        "share": share.share,
        "source": share.reference.source,
        "setup": dict(share.reference.setup),
        "measured_with": share.reference.measured_with,
    }
