"""Turns the logs of a job that has ended into a finished run directory."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.analysis.run.clocks import with_precise_seconds
from stepwatch.analysis.run.power import with_power
from stepwatch.errors import UserError
from stepwatch.flows.execute.side_outputs import with_side_output
from stepwatch.flows.read.assemble import run_of
from stepwatch.flows.read.files import TagFilter, read_group
from stepwatch.launchers.gpus import SAMPLE
from stepwatch.model.job import WORK
from stepwatch.model.masked import run_masker
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Declared, Ending, Note, Run
from stepwatch.readers.bytes.grouping import Group, grouped
from stepwatch.readers.bytes.sources import sources
from stepwatch.readers.logs.reading import Reading
from stepwatch.trainers import plain
from stepwatch.trainers.commands import rules_of

_CLOCKS_DIFFER = 60
_HOOK_SILENT = Note(
    "hook-silent",
    "`instrument: torch` measured no step. It needs a torch.optim optimiser that steps, its standard error in the "
    "log, and a command that adds to PYTHONPATH in place of replacing it.",
)


def collect(
    run_id: str,
    declared: Declared,
    ending: Ending,
    samples: Sequence[Mapping[str, Any]] = (),
    workdir: str | None = None,
) -> Run:
    """Read `logs/*.log` of a run directory, and write the run there. It is a run even if they hold no step.

    `samples` are the records of its nodes, among them what their GPUs reported. `workdir` is where the job ran.
    """
    folder = rundir.path_of(run_id)
    with ExitStack() as stack:
        files = [
            each for log in sorted((folder / rundir.LOGS).glob("*.log")) for each in sources(str(log), stack)
        ]
        # Named from the run directory, which may be carried to another machine.
        files = [replace(each, name=each.name.removeprefix(f"{folder}/")) for each in files]
        job = Group(rundir.LOGS, [member for group in grouped(files) for member in group.members])
        reading = read_group(job, declared.pattern, TagFilter(), one_run=True).readings[0]
    if reading.is_timed:
        reading = _with_finer_clock(reading)
    elif declared.time and "performance" not in reading.facts:
        places = [folder / WORK, *([Path(workdir)] if workdir else [])]
        reading = with_side_output(reading, places, declared.time.timestamp(), ending.seconds)
    run = replace(run_of(run_id, reading, declared, ending), sources=tuple(each.name for each in files))
    nodes = [
        {float(k.removeprefix(SAMPLE)): v for k, v in node.items() if k.startswith(SAMPLE)}
        for node in samples
    ]
    run = with_power(run, nodes)
    if "instrument" in run.facts and run.trainer != plain.DIALECT.name:
        run = replace(run, warnings=(*run.warnings, _HOOK_SILENT))
    if "profiler" in run.facts:
        run = _with_profile(run, folder)
    run = run_masker()(run)
    rundir.write(run)
    return run


def _with_finer_clock(reading: Reading) -> Reading:
    """From the trainer's newest event file. The log is enough, so one that cannot be read is passed over."""
    with suppress(OSError, UserError), ExitStack() as stack:
        for path in sorted(rules_of(reading.trainer).event_files(reading.suspects))[-1:]:
            for group in grouped(sources(str(path), stack)):
                events = read_group(group, None, TagFilter(), one_run=True).readings[0]
                return replace(reading, steps=with_precise_seconds(reading.steps, events.steps))
    return reading


def has_profile(folder: Path) -> bool:
    """Of a run directory."""
    return any(file.is_file() for file in (folder / PROFILES).rglob("*"))


def _with_profile(run: Run, folder: Path) -> Run:
    """Bring in the profile that the trainer wrote elsewhere, and say so if there is none."""
    kept, own = folder / PROFILES, rules_of(run.trainer).profile_folder(run)
    captures = list((folder / WORK).glob("**/plugins/profile/*"))
    if own and not captures:
        captures = list(own.glob("plugins/profile/*"))
    for capture in captures:
        if capture.is_dir() and capture.stat().st_mtime >= run.time.timestamp() - _CLOCKS_DIFFER:
            shutil.copytree(capture, kept, dirs_exist_ok=True)
    if has_profile(folder):
        return run
    message = "No profile reached the run directory."
    if run.facts["profiler"] == "jax" and own:
        message += " The trainer writes it under its own output folder, which must be on this machine."
    elif run.facts["profiler"] == "torch":
        message += " The hook records from the sixth step on, unless the program runs a profiler of its own."
    elif run.facts["profiler"] == "jax":
        message += " A `command` must write it into $STEPWATCH_PROFILE_DIR."
    return replace(run, warnings=(*run.warnings, Note("no-profile", message)))
