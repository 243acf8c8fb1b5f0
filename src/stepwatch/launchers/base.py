"""What a launcher does. It knows no trainer."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from stepwatch.model.job import Job, Status


class Launcher(Protocol):
    """Starts jobs whose nodes each write `logs/rankN.log` in the run directory.

    A handle is text that names a submitted job, even to a later stepwatch. A failure raises ServiceError.
    """

    interval: float
    """The longest wait between two polls, in seconds."""

    def holds(self, job: Job) -> bool:
        """Whether a scheduler would hold the job until there is room, so that many can be submitted at once."""

    def describe(self, job: Job) -> str:
        """Exactly what `submit` would start."""

    def prepare(self, job: Job) -> list[str]:
        """Refuse a job that cannot start, before any is submitted. Returns what the user should be told."""

    def submit(self, job: Job, after: str | None = None) -> str:
        """Start or queue a job and return its handle. Where it can, it waits for `after` to end."""

    def find(self, job: Job) -> str | None:
        """The handle of a job that was submitted by a stepwatch that died before it could note it."""

    def poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        """By handle, in one call. A job that is left out is unknown, not ended."""

    def cancel(self, handle: str, job: Job) -> None:
        """Ask for a job to end. `poll` tells when it has."""

    def release(self, handle: str, job: Job) -> None:
        """Remove whatever an ended job has left outside its run directory."""


@runtime_checkable
class Allocator(Protocol):
    """A launcher that can keep its nodes for several jobs. With any other, such jobs are submitted one by one."""

    def submit_together(self, jobs: Sequence[Job], after: str | None = None) -> list[str]:
        """Queue jobs to run in turn in one allocation. Returns the handles of as many of the first as can share it."""
