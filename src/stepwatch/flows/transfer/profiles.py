"""The profiles that lie beside imported logs go into their runs' directories."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path, PurePosixPath

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.read.trackers import is_server
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Note, Run
from stepwatch.readers.bytes.sources import InputFile, sources
from stepwatch.readers.profiles.files import may_be_profile, processes, read_timeline


def keep_profiles(paths: Sequence[str], runs: Sequence[Run]) -> Iterator[Note]:
    """Copy those in some folders or archives. A note names each that is not kept, and says why."""
    below: dict[PurePosixPath, set[str]] = {}
    for run in runs:
        for folder in {parent for source in run.sources for parent in PurePosixPath(source).parents}:
            below.setdefault(folder, set()).add(run.id)
    for path in filter(_can_be_read_again, paths):
        with ExitStack() as stack:
            for files in processes([file for file in sources(path, stack, may_be_profile) if not file.named]):
                yield from _keep(files, below)


def _can_be_read_again(path: str) -> bool:
    return ("://" in path and not is_server(path)) or Path(path).is_dir() or Path(path).is_file()


def _keep(files: Sequence[InputFile], below: Mapping[PurePosixPath, set[str]]) -> Iterator[Note]:
    """The files of one process belong to the only run `below` the nearest folder that has any."""
    name = PurePosixPath(files[0].name)
    folder = next((parent for parent in name.parents if parent in below), None)
    if problem := _why_unreadable(files):
        if not name.name.endswith("results.json"):  # many trainers write a file of that name too
            yield Note("profile-left-out", f"{name} was not kept as a profile: {problem}")
    elif folder is None or len(below[folder]) > 1:
        advice = "Put it in a folder with the log of one run, and import that."
        yield Note("profile-left-out", f"{name} was not kept: nothing tells whose profile it is. {advice}")
    else:
        [owner] = below[folder]
        for file in files:
            _copy(file, rundir.path_of(owner) / PROFILES, PurePosixPath(file.name).relative_to(folder))


def _why_unreadable(files: Sequence[InputFile]) -> str | None:
    try:
        return None if len(read_timeline(files).seconds) else "it holds no kernel or operator."
    except UserError as error:
        return str(error)


def _copy(file: InputFile, folder: Path, relative: PurePosixPath) -> None:
    """Whole or not at all. A member of an archive may be named so as to lead outwards, which is dropped."""
    target = folder.joinpath(*(part for part in relative.parts if part not in ("..", "/")))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(".copying")
    with file.open() as content, draft.open("wb") as copy:
        shutil.copyfileobj(content, copy)
    draft.replace(target)
