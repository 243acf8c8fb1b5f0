"""The launches of one `stepwatch run`, kept in `$STEPWATCH_HOME/batches` until every one has become a run."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.jobs import Launch
from stepwatch.launchers import processes
from stepwatch.model.run import Run
from stepwatch.suite.exports import Export


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What `--resume` carries on with."""

    suite: str
    launches: tuple[Launch, ...]
    exports: tuple[Export, ...] = ()
    resumable: bool = True
    """False for a run that was one step of something else, such as a bisection."""
    id: str = field(default_factory=lambda: f"{rundir.now():%Y%m%dT%H%M%S}-{rundir.new_id()}")
    driver: str = field(default_factory=processes.identify)
    """The stepwatch that is seeing to it. Empty once that has let go."""
    format: Literal[1] = 1

    @property
    def path(self) -> Path:
        return _folder() / f"{self.id}.json"

    @property
    def unfinished(self) -> list[Launch]:
        return [launch for launch in self.launches if not rundir.is_finished(launch.job.folder)]

    def finished(self) -> list[Run]:
        folders = [launch.job.folder for launch in self.launches]
        return [rundir.read(folder) for folder in folders if rundir.is_finished(folder)]

    def save(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        rundir.write_atomically(self.path, _encode(self).encode())

    def claim(self) -> "Batch":
        """Make this process the driver."""
        claimed = replace(self, driver=processes.identify())
        claimed.save()
        return claimed

    def let_go(self) -> None:
        replace(self, driver="").save()

    def close(self) -> None:
        self.path.unlink(missing_ok=True)

    def again(self, launch: Launch) -> "Batch":
        """With a launch that has been cancelled made ready for a new run, under a new id."""
        return _decode(_encode(self).replace(launch.job.id, rundir.new_id()))


_BATCH = TypeAdapter(Batch)


def abandoned() -> list[Batch]:
    """The batches that no stepwatch on this machine is seeing to, oldest first."""
    found = []
    for path in sorted(_folder().glob("*.json")):
        try:
            found.append(_decode(path.read_text()))
        except FileNotFoundError:
            continue
        except ValueError:
            raise UserError(f"{path}: damaged, or from a newer stepwatch. Upgrade, or remove it.") from None
    return [batch for batch in found if not processes.living(batch.driver)]


def _folder() -> Path:
    return rundir.home() / "batches"


def _encode(batch: Batch) -> str:
    return json.dumps(_BATCH.dump_python(batch), default=str)


def _decode(text: str) -> Batch:
    return _BATCH.validate_python(json.loads(text))
