"""Files to a profile. Ranks are read one at a time, so that memory does not grow with their number."""

import pickle
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from stepwatch.analysis.profiles.activity import Activity, activities
from stepwatch.analysis.profiles.breakdown import breakdown, combined
from stepwatch.analysis.profiles.traced_ranks import TracedRank, traced_parts
from stepwatch.analysis.profiles.whole_steps import whole_steps
from stepwatch.errors import UserError
from stepwatch.model.profile import Process, Profile
from stepwatch.readers.bytes.sources import sources
from stepwatch.readers.profiles.categories import categoriser
from stepwatch.readers.profiles.files import may_be_profile, processes, read_timeline, without_capture
from stepwatch.text import natural_order


def _key(name: str, process: Process) -> int | str:
    """The same for every capture of a process."""
    return without_capture(name) if process.rank is None else process.rank


class _Ranks:
    """The ranks so far, whose activities wait in a nameless temporary file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._processes: dict[int | str, list[TracedRank]] = {}
        self.world = 0

    def add(self, name: str, process: Process, devices: list[Activity]) -> None:
        """A later capture of a process replaces an earlier one."""
        self.world = max(self.world, process.world)
        own = []
        for activity in devices:
            own.append(TracedRank(0, process.node, activity.numbers, partial(self._at, self._file.tell())))
            pickle.dump(activity, self._file)
        self._processes[_key(name, process)] = own

    def _at(self, offset: int) -> Activity:
        self._file.seek(offset)
        activity: Activity = pickle.load(self._file)
        return activity

    def numbered(self) -> list[TracedRank]:
        """As they say themselves where each process has a number and one device; or else counted through."""
        keys = sorted(self._processes, key=lambda key: natural_order(str(key)))
        ranks = [rank for key in keys for rank in self._processes[key]]
        stated = [key for key in keys if isinstance(key, int) and len(self._processes[key]) == 1]
        numbers = stated if len(stated) == len(ranks) else range(len(ranks))
        return [replace(rank, rank=number) for number, rank in zip(numbers, ranks, strict=True)]


def read_profile(path: str, steps: int | None = None, devices: int = 0) -> Profile:
    """The profile in a file, or in a folder or archive of several ranks' files.

    `steps` says how many it holds, and `devices` how many its job had.
    """
    category_of, profile = categoriser(), None
    used: list[str] = []
    devices_of: dict[int | str, int] = {}
    with ExitStack() as stack:
        ranks = _Ranks(stack.enter_context(TemporaryFile()))
        for files in processes(sources(path, stack, may_be_profile)):
            timeline = read_timeline(files)
            if not len(timeline.seconds):  # a launcher's own process is profiled too, and uses no device
                continue
            if steps and steps != timeline.steps:
                timeline = replace(timeline, steps=steps, marks=None)
            categories, whole = [category_of(each) for each in timeline.operations], whole_steps(timeline)
            own = breakdown(timeline, whole, categories)
            profile = combined([profile, own]) if profile else own
            devices_of[_key(files[0].name, timeline.process)] = own.devices
            if timeline.calls is None:
                ranks.add(files[0].name, timeline.process, list(activities(timeline, whole, categories)))
            used += [file.name for file in files]
            del timeline, whole
        if profile is None:
            raise UserError(
                f"{path}: holds no profile with kernels or operators in it. Name a .xplane.pb, a Chrome trace or "
                "rocprofv3's output. Where a GPU trains, capture it with device activity on."
            )
        if numbered := ranks.numbered():
            parts, notes = traced_parts(numbered, ranks.world or devices)
            profile = replace(profile, parts=parts, notes=(*profile.notes, *notes))
    return replace(profile, files=tuple(used), devices=sum(devices_of.values()))


def has_profile(folder: Path) -> bool:
    """Whether a folder holds a profile's file."""
    with ExitStack() as stack:
        return folder.is_dir() and bool(processes(sources(str(folder), stack, may_be_profile)))
