"""What one run tells a tuning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from stepwatch.analysis.run.summary import last_attempts
from stepwatch.analysis.tuning.objective import Objective
from stepwatch.analysis.tuning.space import Point
from stepwatch.model.run import NOT_ITS_FAULT, Run
from stepwatch.model.steps import Floats

Fate = Literal["ok", "oom", "failed", "lost"]
"""`lost` is a run that the cluster took away, which says nothing about its settings."""

MEMORY = "peak_memory_bytes"


class Workload(NamedTuple):
    """How much a step trains on, as far as a run tells. Only runs that agree in it have the same loss curve."""

    global_batch_size: int | None = None
    sequence_length: int | None = None
    tokens: float | None = None
    samples: float | None = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Trial:
    point: Point
    fate: Fate
    run: str | None = None
    """None for settings that were refused before they could run."""
    reason: str = ""
    """Why it is not `ok`."""
    value: float = math.nan
    """Of the objective, if it is `ok`."""
    workload: Workload = field(default_factory=Workload)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    step_time: float | None = None
    hosts: str = ""
    losses: Floats = field(default_factory=lambda: np.empty(0))
    """Each logged loss, in the order of the steps."""
    is_whole: bool = True
    """False for a run that was stopped early."""


def trial_of(point: Point, run: Run, objective: Objective, is_whole: bool = True) -> Trial:
    if run.outcome != "ok":
        fate: Fate = "lost" if run.outcome in NOT_ITS_FAULT else "oom" if run.outcome == "oom" else "failed"
        reason = (
            f"{run.outcome}: {run.diagnosis.line or run.diagnosis.message}" if run.diagnosis else run.outcome
        )
        return Trial(point=point, fate=fate, run=run.id, reason=reason)
    value = objective.value(run)
    if value is None:
        return Trial(point=point, fate="failed", run=run.id, reason=f"it tells no {objective.metric.name}")
    losses = run.steps.column("loss")[last_attempts(run.steps)]
    return Trial(
        point=point,
        fate="ok",
        run=run.id,
        value=value,
        workload=workload_of(run),
        metrics={name: run.summary.value_of(name) for name in run.metric_table},
        step_time=run.summary.value_of("step_time"),
        hosts=run.suspects.get("hosts", ""),
        losses=losses[np.isfinite(losses)],
        is_whole=is_whole,
    )


def workload_of(run: Run) -> Workload:
    def steady(*columns: str) -> float | None:
        """A count that differs from step to step, as with padded data, would set every run apart."""
        counts = (np.unique(run.steps.column(name)) for name in columns)
        known = (each[np.isfinite(each)] for each in counts)
        return next((float(each[0]) for each in known if len(each) == 1), None)

    return Workload(
        run.facts.get("global_batch_size"),
        run.facts.get("sequence_length"),
        steady("tokens", "device_tokens"),
        steady("samples"),
    )
