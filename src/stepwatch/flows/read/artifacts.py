"""Run directories that were carried here from another machine, as a folder or as a CI artifact."""

import errno
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.keep import decision_files, event_files, packs, post_files
from stepwatch.masking import Masker
from stepwatch.model.decision import Decision
from stepwatch.model.incident import Event
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Run
from stepwatch.readers.bytes import unpacking

_OUTWARDS = ("..", "/", "//")
_BAD_NAMES = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


@dataclass
class Carried:
    """What a folder or an archive of run directories holds."""

    folders: dict[str, Path] = field(default_factory=dict)
    """By run id."""
    runs: list[Run] = field(default_factory=list)
    packs: list[Path] = field(default_factory=list)
    """Folders of them."""
    decisions: list[Decision] = field(default_factory=list)
    incidents: list[Sequence[Event]] = field(default_factory=list)
    posts: list[Path] = field(default_factory=list)
    """Files of them, which only a whole home has."""

    def copy_files(self, run_id: str) -> None:
        """Bring the logs and profiles of a run into the home folder."""
        _copy(self.folders[run_id], rundir.path_of(run_id))


def carried_in(source: str, problems: list[str], stack: ExitStack) -> Carried | None:
    """None means that the source is no such thing. A run that is damaged or unfinished is added to the problems.

    An archive stays unpacked until the stack is closed.
    """
    path = Path(source)
    if path.is_dir():
        return _carried_below(path, source, problems)
    if not (path.is_file() and source.lower().endswith((".zip", *unpacking.TARS))):
        return None
    allowance = unpacking.Allowance(source, path.stat().st_size)
    with ExitStack() as opened:
        with unpacking.refusing_damage(source):
            members = unpacking.members(source, opened.enter_context(path.open("rb")), allowance, opened)
        if not any(_is_ours(PurePosixPath(member.name)) for member in members):
            return None
        rundir.home().mkdir(parents=True, exist_ok=True)
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir=rundir.home(), prefix=".unpacking"))
        )
        _unpack(source, members, folder)
    return _carried_below(folder, source, problems)


def _is_ours(file: PurePosixPath) -> bool:
    return file.name == rundir.RUN_FILE or packs.is_pack(file) or decision_files.is_decision(file)


def _carried_below(root: Path, source: str, problems: list[str]) -> Carried | None:
    folders, carried = list(rundir.finished(root)), Carried()
    for folder in folders:
        try:
            carried.runs.append(rundir.read(folder))
        except UserError as error:
            problems.append(str(error).replace(str(root), source, 1))
        else:
            carried.folders[carried.runs[-1].id] = folder
    parents = {folder.parent for folder in folders if folder != root}
    for parent in (each for each in sorted(parents) if each.name == "runs"):
        for other in sorted(set(parent.iterdir()) - set(folders)):
            if (other / rundir.LOGS).is_dir():
                place = Path(source, other.relative_to(root))
                problems.append(
                    f"{place}: this run never finished. To keep its steps, import its logs folder."
                )
    for parent in sorted({root, *parents, *root.glob("runs"), *root.glob("*/runs")}):
        if packs.found_in(parent / rundir.PACKS):
            carried.packs.append(parent / rundir.PACKS)
        if any(map(decision_files.is_decision, (parent / rundir.DECISIONS).glob("*"))):
            carried.decisions += decision_files.found_in(parent / rundir.DECISIONS, problems)
        carried.incidents += event_files.found_in(parent / rundir.EVENTS, problems)
        if parent != root and parent.name == "runs":
            carried.posts += sorted((parent.parent / post_files.FOLDER).glob("*.json"))
    return carried if folders or carried.packs or carried.decisions else None


def _copy(folder: Path, target: Path) -> None:
    """All but the two files that `save` writes last. Links stay behind: they point into another machine."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        last = (rundir.RUN_FILE, rundir.STEPS_FILE) if Path(parent) == folder else ()
        return [name for name in names if name in last or Path(parent, name).is_symlink()]

    def copy_masked(source: str, destination: str) -> None:
        with Path(source).open("rb") as original, Path(destination).open("wb") as copy:
            copy.writelines(masker.blocks(iter(partial(original.read, 1 << 20), b"")))
        shutil.copystat(source, destination)

    def copy_file(source: str, destination: str) -> None:
        is_profile = Path(source).is_relative_to(folder / PROFILES)
        (shutil.copy2 if is_profile else copy_masked)(source, destination)

    masker = Masker(os.environ)
    if not rundir.is_finished(target):
        shutil.copytree(folder, target, ignore=left_out, copy_function=copy_file, dirs_exist_ok=True)
        target.chmod(target.stat().st_mode | 0o700)


def _unpack(archive: str, members: list[unpacking.Member], folder: Path) -> None:
    """An archive made from `../runs` or `/tmp/runs` is read as if made there. No other name may lead outwards."""
    if 2 * sum(member.size for member in members) > shutil.disk_usage(folder).free:
        raise UserError(f"{archive}: too large for the free space in {rundir.home()}. Make room there.")
    names = [PurePosixPath(member.name).parts for member in members]
    shared = min(len(list(takewhile(_OUTWARDS.__contains__, parts))) for parts in names)
    for member, parts in zip(members, names, strict=True):
        if any(part in _OUTWARDS for part in parts[shared:]):
            raise UserError(
                f"{archive}: {member.name!r} leads out of the archive. Pack the runs' folder alone."
            )
        target = folder.joinpath(*parts[shared:])
        try:
            with unpacking.refusing_damage(archive), member.open() as content:
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as file:
                    shutil.copyfileobj(content, file)
        except OSError as error:
            if error.errno not in _BAD_NAMES:
                raise
            raise UserError(
                f"{archive}: {member.name[:200]!r} is no name for a file here ({error.strerror}). Pack it again."
            ) from error
