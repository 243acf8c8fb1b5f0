"""Hand jobs to a scheduler and leave. `--resume` takes them over."""

from collections.abc import Sequence

from stepwatch.errors import UserError
from stepwatch.flows.execute.driver import allocations
from stepwatch.flows.execute.flight import Flight, submit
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
    """Submit every allocation, each to wait for the one `parallel` places before it. A refused job is a run."""
    launcher, parallel = launcher_of(launches[0].job), parallel_of(launches[0].job)
    handles: list[str] = []
    for together in allocations(launches):
        flights = [Flight(launch, launcher, display) for launch in together]
        while flights and not interrupt:
            submitted = submit(flights, after=handles[-parallel] if len(handles) >= parallel else None)
            del flights[: len(submitted)]
            if handle := submitted[0].record.handle:
                handles.append(handle)
                for flight in submitted:
                    display.say(f"{flight.job.name}: submitted as {flight.record.handle}")
            else:
                submitted[0].finish()
