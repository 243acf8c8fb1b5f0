"""The launches of one `stepwatch run`, kept in `$STEPWATCH_HOME/batches` until every one has become a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from stepwatch import rundir
from stepwatch.flows.keep import outbox, records
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers import processes
from stepwatch.model.credentials import concealed, revealed
from stepwatch.model.run import Run
from stepwatch.suite.exports import Export


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What `--resume` carries on with."""

    suite: str
    launches: tuple[Launch, ...]
    exports: tuple[Export, ...] = ()
    resumable: bool = True
    """False for runs that were one step of something else, which `stepwatch run` does not carry on."""
    experiment: str | None = None
    """The id of the experiment whose present round this is."""
    id: str = field(default_factory=lambda: f"{rundir.now():%Y%m%dT%H%M%S}-{rundir.new_id()}")
    driver: str = field(default_factory=processes.identify)
    """The stepwatch that is seeing to it. Empty once that has let go."""
    format: Literal[1] = 1

    @property
    def path(self) -> Path:
        return rundir.batches_folder() / f"{self.id}.json"

    @property
    def unfinished(self) -> list[Launch]:
        return [launch for launch in self.launches if not rundir.is_finished(launch.job.folder)]

    def finished(self) -> list[Run]:
        folders = [launch.job.folder for launch in self.launches]
        return [rundir.read(folder) for folder in folders if rundir.is_finished(folder)]

    def save(self) -> None:
        data = records.as_data(self)
        data["launches"] = [concealed(each, each["job"]["credentials"]) for each in data["launches"]]
        records.write(self.path, data)

    def let_go(self) -> None:
        replace(self, driver="").save()

    def close(self) -> None:
        """Give up the launches that have no result."""
        outbox.withdraw(launch.job.id for launch in self.unfinished)
        self.path.unlink(missing_ok=True)

    def again(self, launch: Launch) -> "Batch":
        """With a launch that has been cancelled made ready for a new run, under a new id."""
        launches = (each.again() if each.job.id == launch.job.id else each for each in self.launches)
        return replace(self, launches=tuple(launches))


def abandoned() -> list[Batch]:
    """The batches that no stepwatch on this machine is seeing to, oldest first."""
    return list(filter(None, map(_if_abandoned, sorted(rundir.batches_folder().glob("*.json")))))


@contextmanager
def claimed(batch: Batch) -> Iterator[Batch | None]:
    """An abandoned batch as this process's own for a while. None if another stepwatch was quicker."""
    with rundir.locked(rundir.batches_folder()):
        if found := _if_abandoned(batch.path):
            (own := replace(found, driver=processes.identify())).save()
    try:
        yield found and own
    finally:
        if found and (left := _read(batch.path)) and left.driver == own.driver:
            replace(left, driver=found.driver).save()


def _if_abandoned(path: Path) -> Batch | None:
    batch = _read(path)
    return batch if batch and not processes.living(batch.driver) else None


def _read(path: Path) -> Batch | None:
    return records.read(path, Batch, revealed)
