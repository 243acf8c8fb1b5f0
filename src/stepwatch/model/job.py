"""A job: a case made concrete. Plain data, which a dry run prints and a launcher carries out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from stepwatch.model.run import Outcome
from stepwatch.model.target import Target

SCRIPTS = "scripts"
"""The folder of a run directory that holds copies of the job's scripts."""
WORK = "work"
"""The folder of a run directory that is removed when the run ends."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """The same command runs once on each node."""

    id: str
    name: str
    folder: Path
    """The run directory. The job sees it at the same path, wherever it runs."""
    argv: tuple[str, ...]
    workdir: str | None
    """None leaves it to the image."""
    target: Target
    env: Mapping[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()
    """Names of the variables to pass on."""
    withheld: tuple[str, ...] = ()
    """Names of variables that the job must not inherit: the secrets of others."""
    scripts: tuple[Path, ...] = ()
    """Files that the job finds copied into the `scripts` folder of its run directory."""
    inputs: tuple[Path, ...] = ()
    """Folders that the job reads, such as sources and what was built."""
    python: str = "python3"
    """The interpreter whose packages are recorded."""
    nodes: int = 1
    timeout: float | None = None
    vendor: str | None = None
    """Who makes the accelerator: `amd`, `nvidia` or `google`; or `cpu`."""


@dataclass(frozen=True)
class Status:
    """What a launcher knows of a job."""

    state: Literal["queued", "running", "ended"]
    exit_code: int | None = None
    outcome: Outcome | None = None
    """Set where the launcher knows why the job ended."""
    reason: str = ""
