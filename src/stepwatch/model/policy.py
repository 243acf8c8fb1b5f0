"""What a team asks of its verdicts."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from stepwatch.errors import did_you_mean
from stepwatch.model.durations import UNIT_SECONDS
from stepwatch.model.metrics import METRICS, RATE
from stepwatch.model.run import Summary

STEP_TIME_FIGURES = {"step_time": "median", "mean_step_time": "mean", "max_step_time": "max"}
"""The names that limits and verdicts give to the fields of `StepTime`."""

_LIMIT = re.compile(r"\s*(\w+)\s*(>=|<=|≥|≤)\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*(\S*)\s*", re.IGNORECASE)
_UNITS = {
    "fraction": {"%": 0.01},
    "s": UNIT_SECONDS,
    "bytes": {"mb": 1e6, "gb": 1e9, "mib": 2.0**20, "gib": 2.0**30},
}


def figure(summary: Summary, name: str) -> float | None:
    """One figure of a run by name; None where the run does not tell."""
    if name not in STEP_TIME_FIGURES:
        return summary.metrics.get(name)
    value: float | None = getattr(summary.step_time, STEP_TIME_FIGURES[name], None)
    return value


def flops_per_token(summary: Summary) -> float | None:
    """What the trainer counts for a token. It moves when the formula changes, and not when the speed does."""
    tflops, tokens = figure(summary, "tflops_per_device"), figure(summary, RATE)
    flops = tflops * 1e12 / tokens if tflops and tokens else math.nan
    return flops if math.isfinite(flops) else None


@dataclass(frozen=True)
class Limit:
    """A bound that a figure must keep, whatever its history."""

    metric: str
    relation: Literal[">=", "<="]
    bound: float

    @classmethod
    def parse(cls, text: str) -> "Limit":
        """Read `mfu >= 40%` or `peak_memory_bytes <= 180GB`. Raises ValueError with a message for people."""
        match = _LIMIT.fullmatch(text)
        if not match:
            raise ValueError(f"{text!r} is not a limit; write a figure, >= or <=, and a number: 'mfu >= 0.4'")
        metric, names = match[1].lower(), (*STEP_TIME_FIGURES, *METRICS)
        if metric not in names:
            hint = did_you_mean(metric, names) or f" The figures are {', '.join(names)}."
            raise ValueError(f"{match[1]!r} is not a figure that can be limited.{hint}")
        unit = METRICS[metric].unit if metric in METRICS else "s"
        scales = {"": 1.0, **_UNITS.get(unit, {})}
        if match[4].lower() not in scales:
            raise ValueError(
                f"{match[4]!r} is not a unit of {metric}; write a plain number ({unit or 'no unit'})"
            )
        bound = float(match[3]) * scales[match[4].lower()]
        if unit == "fraction" and bound > 1:
            raise ValueError(f"{metric} is a fraction of 1; for {match[3]} per cent write '{match[3]}%'")
        return cls(metric, ">=" if match[2] in (">=", "≥") else "<=", bound)

    def holds(self, value: float) -> bool:
        return value >= self.bound if self.relation == ">=" else value <= self.bound

    def __str__(self) -> str:
        return f"{self.metric} {self.relation} {self.bound:g}"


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
    """The settings of `check` and `compare`. Shares are fractions: 0.01 is 1%."""

    min_change: float = 0.005
    """The smallest change in step time that is worth a verdict."""
    noise: float = 0.015
    """The run-to-run standard deviation that is assumed until repeats or history show it."""
    limits: tuple[Limit, ...] = ()
    silence: float | None = None
    """Seconds without a run after which a case has stopped reporting. None goes by the case's own rhythm."""
    ignore: frozenset[str] = frozenset()
    """Those of `OPTIONAL_CHECKS` that are not made."""


OPTIONAL_CHECKS = ("stalls", "compilation", "memory", "loss", "silence")
