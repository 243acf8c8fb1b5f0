"""Hand jobs to a scheduler and leave. `--resume` takes them over."""

from collections.abc import Sequence

from stepwatch.errors import UserError
from stepwatch.flows.execute.flight import Flight
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers.registry import launcher_of, parallel_of
from stepwatch.model.job import Job
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.interrupts import Interrupt


def require_scheduler(job: Job) -> None:
    """Refuse to detach where nothing would start the later jobs."""
    if not launcher_of(job).holds(job):
        raise UserError("--detach needs a scheduler to submit to. Choose a Slurm or Kubernetes --target.")


def submit_all(launches: Sequence[Launch], display: Display, interrupt: Interrupt) -> None:
    """Submit every job, each to wait for the one `parallel` places before it. One that is refused is a run."""
    launcher, parallel = launcher_of(launches[0].job), parallel_of(launches[0].job)
    handles: list[str] = []
    for launch in launches:
        if interrupt:
            return
        flight = Flight(launch, launcher, display)
        flight.submit(after=handles[-parallel] if len(handles) >= parallel else None)
        if flight.record.handle:
            handles.append(flight.record.handle)
            display.say(f"{launch.job.name}: submitted as {flight.record.handle}")
        else:
            flight.finish()
