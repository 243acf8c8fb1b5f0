"""A run: one execution, with its outcome, steps, summary, facts and warnings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from stepwatch.model.facts import Facts as Facts
from stepwatch.model.facts import device_hours
from stepwatch.model.metrics import DEVICE_HOURS, METRICS, DeclaredMetric, Metric, metrics_with
from stepwatch.model.reference import Reference
from stepwatch.model.steps import Steps

Outcome = Literal[
    "ok",
    "diverged",
    "oom",
    "timeout",
    "hung",
    "preempted",
    "node_failure",
    "cancelled",
    "failed",
    "incomplete",
]
NOT_ITS_FAULT = ("preempted", "node_failure", "cancelled")
"""The outcomes that say nothing about the code."""


@dataclass(frozen=True)
class Note:
    """A caveat that travels with a result. The code is stable; the message is for people."""

    code: str
    message: str


@dataclass(frozen=True)
class Diagnosis:
    """Why a run went wrong."""

    outcome: Outcome
    cause: str
    """A stable code, such as `device-memory`."""
    message: str
    advice: str
    line: str | None = None
    """The first causal line of the log."""
    file: str | None = None
    line_number: int | None = None
    rank: int | None = None
    step: int | None = None


STATISTICS = ("min", "q25", "median", "mean", "q75", "max")
"""The fields of `StepTime` that are seconds."""


@dataclass(frozen=True)
class StepTime:
    """Seconds a step over the settled steps. One imported without steps may have only the median."""

    count: int | None
    min: float | None
    q25: float | None
    median: float
    mean: float | None
    q75: float | None
    max: float | None


@dataclass(frozen=True)
class Outlier:
    """A settled step far from the others. It stays in the statistics."""

    step: int
    seconds: float
    cause: str | None = None


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The figures of a run, and the rule that made them."""

    rule: str
    """`steady/N` for a version of the warm-up rule, `fixed/N` for `--warmup N`, or the name of another tool's rule."""
    count: int = 0
    """Distinct step numbers."""
    first: int | None = None
    last: int | None = None
    warmup: tuple[int, ...] = ()
    profiled: tuple[int, ...] = ()
    outliers: tuple[Outlier, ...] = ()
    step_time: StepTime | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    """Keyed as in `stepwatch.model.metrics`."""

    def value_of(self, name: str) -> float | None:
        """Any metric by name; None where the run does not tell."""
        if name in METRICS and (statistic := METRICS[name].step_time_field):
            seconds: float | None = getattr(self.step_time, statistic, None)
            return seconds
        return self.metrics.get(name)


@dataclass(frozen=True, kw_only=True)
class Context:
    """Where in version control and CI a run took place."""

    repository: str | None = None
    """A web address without credentials."""
    commit: str | None = None
    branch: str | None = None
    base_branch: str | None = None
    """Set only for a pull request: the branch that it would merge into."""
    run_id: str | None = None
    ref: str | None = None
    event: str | None = None
    actor: str | None = None


@dataclass(frozen=True, kw_only=True)
class Control:
    """What a run carries from its suite and its launch, so that it can be handled with no suite at hand."""

    checks: tuple[Mapping[str, Any], ...] = ()
    """The `checks` of its suite, then those of its benchmark. One with an `accelerator` holds only there."""
    references: tuple[Reference, ...] = ()
    metrics: tuple[DeclaredMetric, ...] = ()
    owner: str | None = None
    earlier_names: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """The names of the variables to mask wherever its files go."""
    failed_build: str | None = None
    """The build whose failure kept it from starting."""
    overridden: tuple[str, ...] = ()
    """The keys that `--set` changed."""


@dataclass(frozen=True, kw_only=True)
class RunInfo:
    """All of a run but its raw steps: what listings and verdicts need."""

    id: str
    name: str
    time: datetime
    """When it began, in UTC."""
    outcome: Outcome
    summary: Summary
    suite: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    trainer: str | None = None
    facts: Facts = field(default_factory=dict)
    suspects: Mapping[str, str] = field(default_factory=dict)
    """What may explain a change and never splits a series. Keys are a package's name, `commit`, `image`,
    `driver`, `hosts`, or one of `setting.`, `env.`, `xla.` and `source.` followed by a name."""
    context: Context = Context()
    diagnosis: Diagnosis | None = None
    warnings: tuple[Note, ...] = ()
    trial: str | None = None
    """Why this run is no part of its series' history: `profile`, `manual`, or the kind of its experiment."""
    command: str | None = None
    """The shell line that was launched."""
    sources: tuple[str, ...] = ()
    """The files that it was read from."""
    control: Control = Control()

    @property
    def metric_table(self) -> dict[str, Metric]:
        """What each of its numbers is."""
        return metrics_with(self.control.metrics, self.summary.metrics)

    @property
    def all_metrics(self) -> Mapping[str, float | None]:
        """Those of its summary, and its device-hours, which earlier releases kept only as facts."""
        hours = self.summary.metrics.get(DEVICE_HOURS) or device_hours(self.facts)
        return {**self.summary.metrics, DEVICE_HOURS: hours}


@dataclass(frozen=True, kw_only=True)
class Run(RunInfo):
    """A run with every step."""

    steps: Steps


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What a suite or a command line says about a run. What the run itself shows outranks these facts."""

    name: str | None = None
    suite: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    time: datetime | None = None
    facts: Facts = field(default_factory=dict)
    suspects: Mapping[str, str] = field(default_factory=dict)
    context: Context = Context()
    trial: str | None = None
    command: str | None = None
    warmup: int | None = None
    pattern: str | None = None
    """A regular expression with named groups, for a trainer that is not recognised."""
    control: Control = Control()


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How a launcher saw a job end."""

    exit_code: int | None
    """Negative for a signal."""
    seconds: float
    outcome: Outcome | None = None
    """Set where the launcher knows the cause, as when it ended the job itself."""
    reason: str = ""
    first_step_seconds: float | None = None
    """From the start until the first step was printed."""
