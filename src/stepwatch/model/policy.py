"""What a team asks of its verdicts."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from stepwatch.errors import did_you_mean
from stepwatch.model.durations import UNIT_SECONDS
from stepwatch.model.metrics import METRICS, DeclaredMetric, Metric
from stepwatch.model.reference import REFERENCE, Reference

SPEED = "speed"
OPTIONAL_CHECKS = ("stalls", "compilation", "memory", "loss", "silence")
CHECKS = (SPEED, "outcome", "limits", *OPTIONAL_CHECKS)
"""Each of a user's own metrics is a further check."""
LEARNING = 7
"""Runs that a series needs before it can be called unchanged."""

_FIGURE = re.compile(
    r"\s*(?P<number>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?P<unit>\S*)\s*", re.IGNORECASE
)
_LIMIT = re.compile(
    rf"\s*(?P<metric>\w[\w./-]*)\s*(?P<relation>>=|<=|≥|≤)(?P<figure>{_FIGURE.pattern})", re.IGNORECASE
)
_MOST_SHARE = 10
_UNIT_FAMILIES = (
    {"fraction": 1.0, "%": 0.01},
    UNIT_SECONDS,
    {"bytes": 1.0, "mb": 1e6, "gb": 1e9, "mib": 2.0**20, "gib": 2.0**30},
)


@dataclass(frozen=True)
class Limit:
    """A bound that a metric must keep, whatever its history."""

    metric: str
    relation: Literal[">=", "<="]
    bound: float
    basis: str = ""
    """Where a bound that was worked out comes from."""

    @classmethod
    def parse(cls, text: str, metrics: Mapping[str, Metric] = METRICS) -> "Limit":
        """Read `mfu >= 40%`, `peak_memory_bytes <= 180GB` or `reference >= 95%`.

        Raises ValueError with a message for people.
        """
        match = _LIMIT.fullmatch(text)
        if not match:
            raise ValueError(f"{text!r} is not a limit; write a figure, >= or <=, and a number: 'mfu >= 0.4'")
        relation: Literal[">=", "<="] = ">=" if match["relation"] in (">=", "≥") else "<="
        if match["metric"].lower() == REFERENCE:
            share = float(match["number"]) / (100 if match["unit"] == "%" else 1)
            if relation != ">=" or match["unit"] not in ("", "%") or not 0 < share < _MOST_SHARE:
                raise ValueError(f"{text!r} is no least share of the reference; write 'reference >= 95%'")
            return cls(REFERENCE, relation, share)
        metric = metrics.get(match["metric"]) or metrics.get(match["metric"].lower())
        if metric is None:
            hint = (
                did_you_mean(match["metric"].lower(), [*metrics, REFERENCE])
                or f" The figures are {', '.join(metrics)}."
            )
            raise UnknownMetric(f"{match['metric']!r} is not a figure that can be limited.{hint}")
        return cls(metric.name, relation, parse_figure(match["figure"], metric))

    def holds(self, value: float) -> bool:
        return value >= self.bound if self.relation == ">=" else value <= self.bound

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:g}"


class UnknownMetric(ValueError):
    """A limit names a metric that is neither built in nor declared."""


def parse_figure(text: str, metric: Metric) -> float:
    """Read `40%` or `180GB` in a metric's own unit. Raises ValueError with a message for people."""
    match = _FIGURE.fullmatch(text)
    if not match or match["unit"].startswith(",") or not math.isfinite(float(match["number"])):
        raise ValueError(
            f"{text.strip()!r} is not a figure; write a number with no comma, such as 7207 or 41.5"
        )
    value = float(match["number"]) * _factor(match["unit"], metric)
    if metric.unit == "fraction" and value > 1:
        number = match["number"]
        raise ValueError(f"{metric.name} is a fraction of 1; for {number} per cent write '{number}%'")
    return value


def _factor(unit: str, metric: Metric) -> float:
    """What turns a number in some unit into one in the metric's."""
    given, own = unit.lower(), metric.unit.lower()
    if given in ("", own):
        return 1.0
    for family in _UNIT_FAMILIES:
        if given in family and own in family:
            return family[given] / family[own]
    raise ValueError(
        f"{unit!r} is not a unit of {metric.name}; write a plain number ({metric.unit or 'no unit'})"
    )


def parse_share(value: object) -> float:
    """Read `1%` or `0.01`. Raises ValueError with a message for people."""
    text = str(value).strip()
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share; write one such as '1%' or 0.01") from None
    if not 0 <= share < 1:
        raise ValueError(f"{text!r} is not from 0 up to 100%; for one per cent write '1%' or 0.01")
    return share


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The settings of every verdict. Shares are fractions: 0.01 is 1%."""

    min_change: float = 0.005
    """The smallest change in step time that is worth a verdict."""
    noise: float = 0.015
    """The run-to-run standard deviation that is assumed until repeats or history show it."""
    repeat_noise: float = 0.005
    """The same for runs that share a host and an hour."""
    limits: tuple[Limit, ...] = ()
    least_share: float | None = None
    """Of its reference, that a run must reach."""
    references: tuple[Reference, ...] = ()
    """The first that matches a run is its reference."""
    silence: float | None = None
    """Seconds without a run after which a case has stopped reporting. None goes by the case's own rhythm."""
    ignore: frozenset[str] = frozenset()
    """Those of `OPTIONAL_CHECKS` that are not made."""
    metrics: tuple[DeclaredMetric, ...] = ()
    owner: str | None = None

    def now_lets_pass(self, check: str, change: float | None) -> bool:
        """Whether a change that once failed is below a smallest change of interest that someone has set."""
        least = (
            next((each.min_change for each in self.metrics if each.name == check), None) or self.min_change
        )
        return change is not None and change < least and least != Policy.min_change
