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
LOCAL_DEVICES = "JAX_LOCAL_DEVICE_IDS"


@dataclass(frozen=True)
class Mount:
    """A folder of the node that a container sees."""

    source: str
    destination: str
    read_only: bool = False
    created: bool = False
    """Whether the source is made if it is missing."""
    reclaimed: bool = False
    """Whether what root writes here during the job is given to the user."""


@dataclass(frozen=True)
class Phase:
    """A shell line that a node runs for a job."""

    line: str
    optional: bool = False
    """Its failure, and what it says about it, are ignored."""
    always: bool = False
    """It cleans up, so it runs however the job ends."""
    secret: str | None = None
    """The name of a secret that this line alone is given."""
    together: bool = False
    """It starts only once every node has come this far, so that none waits for another's image in the trainer."""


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
    credentials: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Those that its own texts hold, by the name of their stand-in."""
    scripts: tuple[Path, ...] = ()
    """Files that the job finds copied into the `scripts` folder of its run directory."""
    mounts: tuple[Mount, ...] = ()
    """What the job sees of the node, if its target has a container."""
    python: str = "python3"
    """The interpreter whose packages are recorded."""
    python_is_certain: bool = True
    """False where that interpreter is only a guess at the one that trains."""
    nodes: int = 1
    timeout: float | None = None
    vendor: str | None = None
    """Who makes the accelerator: `amd`, `nvidia` or `google`; or `cpu`."""

    @property
    def jax_sees_slurm(self) -> bool:
        """Whether JAX would take this for one process a GPU, and use only one, unless it is told `LOCAL_DEVICES`."""
        container = self.target.container
        hidden = container is not None and container.engine in ("docker", "podman")
        return self.target.launcher == "slurm" and not hidden and self.vendor not in ("cpu", "google")


@dataclass(frozen=True)
class Status:
    """What a launcher knows of a job."""

    state: Literal["queued", "running", "ended"]
    exit_code: int | None = None
    outcome: Outcome | None = None
    """Set where the launcher knows why the job ended."""
    reason: str = ""
    lost_its_turn: bool = False
    """Whether it ended because the jobs before it in its allocation left it no time."""
