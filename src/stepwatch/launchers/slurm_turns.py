"""Jobs that take turns in one Slurm allocation, so that they get the same nodes and wait in the queue once.

The allocation's script starts each job's own launch script in turn. Files among each job's node records say how far
that has come, so a later stepwatch can tell too.
"""

import json
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from stepwatch.launchers import staging
from stepwatch.launchers.slurm_script import LAUNCH, OUTPUT, allocation_flags, has_own_time
from stepwatch.model.job import SCRIPTS, Job

SCRIPT = "turns.sh"
_ORDER, _BEGUN, _OVER, _SKIPPED = "turns.json", "begun", "over", "skipped"
_SHORTENED = "shortened"


def sharing(jobs: Sequence[Job]) -> list[Job]:
    """As many of the first jobs as ask Slurm for the same, and need the same secrets."""

    def request(job: Job) -> object:
        return allocation_flags(replace(job, id="", timeout=None)), job.secrets, job.withheld, job.credentials

    return list(takewhile(lambda job: request(job) == request(jobs[0]), jobs))


def script(jobs: Sequence[Job]) -> str:
    """A turn is marked as begun before it looks whether to skip, so one that has not begun never will."""
    return "\n".join(
        [
            "#!/bin/bash",
            "turn() {",
            '  cd "$1" || return',
            f"  : >{staging.NODES}/{_BEGUN}",
            f"  [ -e {staging.NODES}/{_SKIPPED} ] || bash {SCRIPTS}/{LAUNCH} >>{OUTPUT} 2>&1",
            f"  echo $? >{staging.NODES}/{_OVER}",
            "}",
            *(f"turn {shlex.quote(str(job.folder))}" for job in jobs),
            "",
        ]
    )


def note_order(jobs: Sequence[Job]) -> None:
    for job in jobs:
        (job.folder / staging.NODES / _ORDER).write_text(json.dumps([each.id for each in jobs]))


def order_of(job: Job) -> list[str]:
    """The ids of the jobs in its allocation. Empty for a job that has one to itself."""
    with suppress(FileNotFoundError, ValueError):
        return list(json.loads((job.folder / staging.NODES / _ORDER).read_bytes()))
    return []


def may_be_shortened(job: Job) -> bool:
    """Whether its allocation asks for the time of several jobs. A QOS or an account ignores `--time-min`."""
    is_shared = len(order_of(job)) > 1 and not (job.folder / staging.NODES / _SHORTENED).exists()
    return is_shared and bool(job.timeout) and not has_own_time(job)


def note_shortened(job: Job) -> None:
    (job.folder / staging.NODES / _SHORTENED).touch()


@dataclass(frozen=True)
class Turn:
    skipped: bool
    begun: bool
    exit_status: int | None
    """Of its launch script, once that is over."""

    @classmethod
    def of(cls, folder: Path) -> "Turn":
        marks = folder / staging.NODES
        said = staging.last_line(marks / _OVER)
        return cls((marks / _SKIPPED).exists(), (marks / _BEGUN).exists(), int(said) if said else None)


def skip(job: Job) -> bool:
    """Have a job passed over if it has not begun. Says whether its allocation has anything else left to do."""
    try:
        (job.folder / staging.NODES / _SKIPPED).touch()
    except OSError:  # a full disk must not keep a job running
        return False
    turns = (Turn.of(job.folder.with_name(each)) for each in order_of(job))
    return any(not turn.skipped and turn.exit_status is None for turn in turns)
