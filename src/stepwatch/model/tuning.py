"""What a tuning tried and found."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any, Literal

from stepwatch.model.metrics import Better
from stepwatch.model.run import Note

Settings = Mapping[str, str | None]
"""By the keys of `--over`. None leaves a key unset."""

Stage = Literal["baseline", "screening", "search", "checking", "confirmation"]
Standing = Literal["ok", "loss", "limit", "oom", "failed", "lost"]
"""`loss` and `limit` ran and are rejected. `lost` is a run that the cluster took away."""


@dataclass(frozen=True, kw_only=True)
class TuningTrial:
    """One run of a tuning, or settings that were refused before they could run."""

    stage: Stage
    settings: Settings
    """Those that differ from the suite."""
    standing: Standing
    reason: str = ""
    run: str | None = None
    value: float | None = None
    """Of the tuning's metric."""
    gain: float | None = None
    """Of this one run over the suite as it is."""
    stopped_early: bool = False


@dataclass(frozen=True, kw_only=True)
class TunedSetting:
    """One setting of the winner, and what the winner would lose without it."""

    key: str
    before: str | None
    after: str | None
    worth: float | None = None
    """None where the other settings do not work without it."""
    interval: tuple[float, float] | None = None
    needed: str = ""
    """What goes wrong without it."""


@dataclass(frozen=True)
class Rejection:
    settings: Settings
    """As few of them as are known to be the cause."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class Tuned:
    """The answer of a search. A gain is relative: 0.18 is a figure that is 18% better."""

    result: Literal["improved", "no-gain", "inconclusive", "within-limits"]
    """`within-limits`: the suite as it is breaks a limit, and `best` keeps them all without being better."""
    metric: str
    title: str
    unit: str
    better: Better
    space: Mapping[str, tuple[str | None, ...]]
    baseline: Settings
    """The suite's value of every tuned key."""
    best: Settings
    """Every tuned key. It is the baseline unless other settings were confirmed."""
    gain: float | None
    """From the runs of the confirmation alone. None where the baseline's figure is zero."""
    interval: tuple[float, float] | None
    before: float
    after: float
    pairs: int = 0
    """How many pairs of runs `gain` rests on."""
    changes: tuple[TunedSetting, ...] = ()
    rejected: tuple[Rejection, ...] = ()
    trials: tuple[TuningTrial, ...] = ()
    """In the order in which they were asked for."""
    warnings: tuple[Note, ...] = ()

    @property
    def runs(self) -> list[str]:
        return [trial.run for trial in self.trials if trial.run]


@dataclass(frozen=True, kw_only=True)
class Tuning(Tuned):
    """A finished tuning of one case, as it is kept in the home folder."""

    id: str
    name: str
    """The case, with its labels."""
    suite: str
    target: str
    accelerator: str | None
    finished: datetime
    yaml: str
    """What to paste into the benchmark. Empty where nothing is to change."""


def tuning_to_json(tuning: Tuning) -> dict[str, Any]:
    """A tuning as `--json` prints it."""
    return {**asdict(tuning), "finished": tuning.finished.isoformat(), "runs": tuning.runs}
