"""Turns the logs of a job that has ended into a finished run directory."""

from contextlib import ExitStack
from dataclasses import replace

from stepwatch import rundir
from stepwatch.flows.assemble import run_of
from stepwatch.flows.files import TagFilter, read_group
from stepwatch.model.run import Declared, Ending, Run
from stepwatch.readers.grouping import Group, grouped
from stepwatch.readers.sources import sources


def collect(run_id: str, declared: Declared, ending: Ending) -> Run:
    """Read `logs/*.log` of a run directory, and write the run there. It is a run even if they hold no step."""
    folder = rundir.path_of(run_id)
    with ExitStack() as stack:
        files = [
            each for log in sorted((folder / rundir.LOGS).glob("*.log")) for each in sources(str(log), stack)
        ]
        # Named from the run directory, which may be carried to another machine.
        files = [replace(each, name=each.name.removeprefix(f"{folder}/")) for each in files]
        job = Group(rundir.LOGS, [member for group in grouped(files) for member in group.members])
        reading = read_group(job, declared.pattern, TagFilter(), one_run=True).readings[0]
    run = replace(run_of(run_id, reading, declared, ending), sources=tuple(each.name for each in files))
    rundir.write(run)
    return run
