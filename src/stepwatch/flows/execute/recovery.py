"""What a stepwatch that was interrupted or killed has left: make it ready to go on, or end it."""

from stepwatch import rundir
from stepwatch.flows.execute import batches
from stepwatch.flows.execute.batches import Batch
from stepwatch.flows.execute.driver import drive
from stepwatch.flows.execute.flight import read_launch_record, was_interrupted
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import Launch
from stepwatch.flows.plan.preflight import preflight
from stepwatch.launchers import processes
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.interrupts import Interrupt
from stepwatch.text import count


def reopened(batch: Batch, display: Display) -> Batch:
    """A claimed batch, ready to go on. A case that stepwatch cancelled has no result, so it runs again."""
    for launch in batch.launches:
        if rundir.is_finished(launch.job.folder) and was_interrupted(launch.job.folder):
            if launch.template:
                batch = batch.again(launch)
            else:
                display.say(
                    f"{launch.declared.name} was cancelled under an earlier release. Run it again by hand."
                )
    new = [launch for launch in batch.unfinished if not _submitted(launch)]
    for warning in preflight(new) if new else ():
        display.say(warning)
    batch.save()
    return batch


def clear_abandoned(suite: str | None, workspace: Workspace, display: Display) -> None:
    """End and keep what a killed stepwatch left running on this machine: it would disturb the new runs.

    Only a new run of a whole `suite` owes those runs to its store, and gives up that suite's cases that never
    started.
    """
    for found in batches.abandoned():
        left = _under_way(found)
        given_up = found.suite == suite or not found.resumable
        if left and (found.resumable or found.experiment) and left[0].job.target.launcher != "local":
            how = "their experiment's --resume" if found.experiment else "`stepwatch run --resume`"
            display.say(f"{count(len(left), 'earlier job')} of {found.suite} await {how}")
        elif (left or given_up) and (not found.driver or processes.is_here(found.driver)):
            with batches.claimed(found) as batch:
                if batch and (left := _under_way(batch)):
                    display.say(f"ending {count(len(left), 'job')} that a killed stepwatch left")
                    if suite is not None and batch.resumable:
                        outbox.promise((launch.job.id for launch in left), workspace)
                    cancel(batch)
                if batch and given_up:
                    batch.close()


def cancel(batch: Batch) -> None:
    """End those jobs of a claimed batch that are under way, and keep their steps."""
    drive(_under_way(batch), Display(quiet=True), Interrupt(at=0), lambda _: None)


def _under_way(batch: Batch) -> list[Launch]:
    return list(filter(_submitted, batch.unfinished))


def _submitted(launch: Launch) -> bool:
    return read_launch_record(launch.job.folder) is not None
