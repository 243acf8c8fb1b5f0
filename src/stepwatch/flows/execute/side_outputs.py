"""The event files and trackers' runs that a job wrote, for a job whose log has no step times."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from stepwatch.errors import StepwatchError
from stepwatch.flows.read.analyze import enriched
from stepwatch.flows.read.files import JobOutput, TagFilter, read_groups
from stepwatch.flows.read.trackers import inputs
from stepwatch.model.run import Note
from stepwatch.readers.bytes.grouping import grouped
from stepwatch.readers.logs.reading import Reading

_DEEPEST, _MOST_FOLDERS = 6, 5000
_OUTPUT = re.compile(r".*tfevents.*|.*\.wandb|mlflow\.db|metrics\.csv")
_MLFLOW_RUN = re.compile(r"[0-9a-f]{32}")
_NO_OUTPUTS = ("site-packages", "node_modules", "__pycache__")
_SLACK = 1.0
"""Some tools round the time at which they began."""


def with_side_output(reading: Reading, folders: Iterable[Path], began: float, seconds: float) -> Reading:
    """With the steps of the one run that a tool recorded below some folders while the job ran, if there is one."""
    own: list[tuple[JobOutput, Reading]] = []
    for path in dict.fromkeys(path for folder in folders for path in _written(folder, began - _SLACK)):
        with suppress(OSError, StepwatchError), ExitStack() as stack:
            for found in read_groups(grouped(inputs(str(path), stack)), None, TagFilter(), one_run=True):
                own += [
                    (found, each) for each in found.readings if _lies_within(each, began, began + seconds)
                ]
    # Two runs of one tool may be those of two jobs.
    tools = Counter(_tool(found) for found, _ in own)
    own = [(found, side) for found, side in own if tools[_tool(found)] == 1]
    if not own:
        return reading
    found, side = max(own, key=lambda pair: len(pair[1].steps))
    note = Note(
        "steps-from-file",
        f"The log has no step times, so they are read from {found.group.members[0][0].name}.",
    )
    both = enriched(reading, side)
    return replace(both, notes=[*both.notes, note])


def _tool(found: JobOutput) -> str:
    name = found.group.members[0][0].name
    return next((tool for tool in ("tfevents", ".wandb", ".csv") if tool in name), "mlflow")


def _lies_within(reading: Reading, began: float, ended: float) -> bool:
    times = reading.steps.column("time")
    timed = reading.is_timed and np.isfinite(times).any()
    return bool(timed and began <= np.nanmin(times) and np.nanmax(times) <= ended + _SLACK)


def _written(root: Path, since: float) -> Iterator[Path]:
    """The nearest folders are searched first, and the newest of each, so that a data set does not hide them."""
    for folder, names in islice(_folders(root), _MOST_FOLDERS):
        is_mlflow_run = _MLFLOW_RUN.fullmatch(folder.name) and "meta.yaml" in names
        for name in ["meta.yaml"] if is_mlflow_run else filter(_OUTPUT.fullmatch, names):
            if _changed(folder / name) >= since:
                yield folder if is_mlflow_run else folder / name


def _folders(root: Path) -> Iterator[tuple[Path, list[str]]]:
    level = [root]
    for _ in range(_DEEPEST):
        below: list[Path] = []
        for folder in level:
            _, folders, names = next(os.walk(folder), ("", [], []))
            yield folder, names
            wanted = (folder / name for name in folders if name[0] != "." and name not in _NO_OUTPUTS)
            below += [each for each in wanted if not each.is_symlink()]
        level = sorted(below, key=_changed, reverse=True)[: _MOST_FOLDERS // _DEEPEST]


def _changed(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
