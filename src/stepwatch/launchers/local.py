"""Run a job on this machine."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator, Mapping

import psutil

from stepwatch.errors import UserError
from stepwatch.launchers import processes, staging
from stepwatch.model.job import Job, Status


class Local:
    """A handle names the process of `node.py`."""

    interval = 0.1
    parallel = 1
    queues = False

    def __init__(self) -> None:
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def describe(self, job: Job) -> str:
        return staging.shell_line(job)

    def prepare(self, job: Job) -> list[str]:
        if job.nodes > 1:
            raise UserError(
                f"{job.name} needs {job.nodes} nodes, and this machine is one. Choose a --target."
            )
        return []

    def submit(self, job: Job, after: str | None = None) -> str:
        staging.stage(job, staging.scripts_of(job, staging.node_spec(job, staging.bare_steps(job))))
        with (job.folder / staging.NODES / "errors.txt").open("wb") as errors:
            child = subprocess.Popen(
                [sys.executable, "-IS", staging.script(job, staging.NODE), staging.script(job, staging.SPEC)],
                stdin=subprocess.DEVNULL,
                stdout=errors,
                stderr=errors,
                start_new_session=True,
            )
        handle = processes.identify(child.pid)
        self._children[handle] = child
        return handle

    def find(self, job: Job) -> str | None:
        spec = staging.script(job, staging.SPEC)
        for process in psutil.process_iter(["cmdline"]):
            if (process.info["cmdline"] or [])[-2:] == [staging.script(job, staging.NODE), spec]:
                return processes.identify(process.pid)
        return "gone" if staging.read_records(job)[0] else None

    def poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        return {handle: self._status(handle, job) for handle, job in jobs.items()}

    def _status(self, handle: str, job: Job) -> Status:
        child = self._children.get(handle)
        if child.poll() is None if child else processes.living(handle):
            return Status("running")
        if status := staging.reported_status(job):
            return status
        errors = job.folder / staging.NODES / "errors.txt"
        last = errors.read_text(errors="replace").splitlines()[-1:] if errors.exists() else []
        return Status("ended", None, "failed", ": ".join(["the process that watched over it died", *last]))

    def cancel(self, handle: str, job: Job) -> None:
        if child := self._children.get(handle):
            child.terminate()
        elif process := processes.living(handle):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()

    def release(self, handle: str, job: Job) -> None:
        self._children.pop(handle, None)
        if "exit_code" not in staging.read_records(job)[0]:
            for process in _processes_of(job):
                with contextlib.suppress(psutil.Error):
                    process.kill()


def _processes_of(job: Job) -> Iterator[psutil.Process]:
    """Those that inherited the job's id. They are left only where `node.py` was itself killed."""
    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get("STEPWATCH_RUN_ID") == job.id:
            yield process
