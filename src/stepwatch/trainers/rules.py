"""What stepwatch knows about a trainer besides how it starts. The flows ask here, and name no trainer themselves."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from stepwatch.model.accelerator import Accelerator
from stepwatch.model.job import Job
from stepwatch.model.run import RunInfo


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A job as its trainer will meet it."""

    job: Job
    settings: Mapping[str, str]
    env: Mapping[str, str]
    """The job's variables, and those that it inherits."""
    has_config: bool
    """Whether the trainer is given a configuration file, which may set anything."""
    accelerator: Accelerator | None
    devices_per_node: int | None
    """How many the trainer will see. None where that is in doubt."""


class Rules:
    """Those of a trainer about which nothing is known. A trainer overrides what it needs."""

    def needs_accelerator(self, settings: Mapping[str, str | None]) -> bool:
        """Whether it starts correctly only if it is told which hardware this machine has."""
        return False

    def refusals(self, planned: Planned) -> Iterator[str]:
        """Why a job cannot work. A dry run asks too."""
        return iter(())

    def warnings(self, planned: Planned) -> Iterator[str]:
        """What is likely to spoil a job."""
        return iter(())

    def with_jax_profiler(self, settings: Mapping[str, str]) -> Mapping[str, str]:
        """The settings with which it profiles itself."""
        return settings

    def profile_folder(self, run: RunInfo) -> Path | None:
        """Where it has written `plugins/profile`, if that may be outside the run directory."""
        return None

    def event_files(self, suspects: Mapping[str, str]) -> list[Path]:
        """Those in which it keeps its step times more exactly than its log does."""
        return []

    def tuning_space(self, accelerator: Accelerator | None) -> Mapping[str, str]:
        """What `tune` varies where it is not told: the values of each key, as `--over` takes them."""
        return {}
