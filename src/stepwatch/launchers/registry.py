"""The launchers, by the name that a target gives."""

from collections.abc import Callable

from stepwatch.launchers.base import Launcher
from stepwatch.launchers.kubernetes import KubernetesLauncher
from stepwatch.launchers.local import LocalLauncher
from stepwatch.launchers.slurm import SlurmLauncher
from stepwatch.model.job import Job

LAUNCHERS: dict[str, Callable[[], Launcher]] = {
    "local": LocalLauncher,
    "slurm": SlurmLauncher,
    "kubernetes": KubernetesLauncher,
}
_ON_A_CLUSTER = 4


def launcher_of(job: Job) -> Launcher:
    """A new launcher of the kind that the job's target names."""
    return LAUNCHERS[job.target.launcher]()


def parallel_of(job: Job) -> int:
    """How many jobs of this one's target may be under way at once."""
    return job.target.parallel or (_ON_A_CLUSTER if launcher_of(job).holds(job) else 1)
