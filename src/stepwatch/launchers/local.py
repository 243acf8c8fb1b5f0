"""Run a job on this machine."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator, Mapping

import psutil

from stepwatch import containers
from stepwatch.errors import UserError
from stepwatch.launchers import processes, staging
from stepwatch.model.job import Job, Status
from stepwatch.services.programs import call, require

_ERRORS = "errors.txt"


class LocalLauncher:
    """A handle names the process of `node.py`."""

    interval = 0.0

    def __init__(self) -> None:
        self._nodes = processes.Children()

    def holds(self, job: Job) -> bool:
        return False

    def describe(self, job: Job) -> str:
        return staging.describe(job)

    def prepare(self, job: Job) -> list[str]:
        if job.target.container:
            require(str(job.target.container.engine), f"The container of {job.name}")
        return []

    def submit(self, job: Job, after: str | None = None) -> str:
        staging.stage(job, staging.scripts_of(job, staging.node_spec(job)))
        argv = [sys.executable, "-IS", staging.script(job, staging.NODE), staging.script(job, staging.SPEC)]
        return self._nodes.start(
            argv, job.folder / staging.NODES / _ERRORS, {**os.environ, **staging.carriers(job)}
        )

    def find(self, job: Job) -> str | None:
        found = processes.find(staging.script(job, staging.SPEC), program=sys.executable)
        return found or ("gone" if staging.read_records(job)[0] else None)

    def poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        return {handle: self._status(handle, job) for handle, job in jobs.items()}

    def _status(self, handle: str, job: Job) -> Status:
        if self._nodes.running(handle):
            return Status("running")
        if status := staging.reported_status(job):
            return status
        if "@" in handle and not processes.is_here(handle):
            raise UserError(f"{job.name} was started on {handle.partition('@')[2]}. Resume it there.")
        said = staging.last_line(job.folder / staging.NODES / _ERRORS)
        return Status("ended", None, "failed", f"The process that watched over it died. {said}".strip())

    def cancel(self, handle: str, job: Job) -> None:
        processes.send(handle, signal.SIGTERM)

    def release(self, handle: str, job: Job) -> None:
        if "exit_code" in staging.read_records(job)[0]:
            return
        try:
            if job.target.container and (line := containers.removal(job, job.target.container)):
                call(["sh", "-c", line])
        finally:
            for process in _processes_of(job):
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _processes_of(job: Job) -> Iterator[psutil.Process]:
    """Those that inherited the job's id. They are left only where `node.py` was itself killed."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("STEPWATCH_RUN_ID") == job.id:
            yield process
