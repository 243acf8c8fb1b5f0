"""Run directories that were carried here from another machine, as a folder or as a CI artifact."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.model.run import Run

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def adopt(source: str, problems: list[str]) -> list[Run] | None:
    """Copy the run directories in a folder or an archive into the home folder, and return their runs.

    None means that there are none in it. One that is damaged or unfinished is added to the problems.
    """
    path = Path(source)
    if path.is_dir():
        return _adopt_below(path, source, problems)
    if not (path.is_file() and source.lower().endswith(_ARCHIVES)):
        return None
    try:
        if not any(name.name == rundir.RUN_FILE for name, _, _ in _members(path)):
            return None
        rundir.home().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=rundir.home(), prefix=".unpacking") as folder:
            _unpack(path, Path(folder))
            return _adopt_below(Path(folder), source, problems)
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise UserError(f"{source}: the archive cannot be read ({cause}). Download it again.") from error


def _adopt_below(root: Path, source: str, problems: list[str]) -> list[Run] | None:
    folders, runs = list(rundir.finished(root)), []
    for folder in folders:
        try:
            runs.append(rundir.read(folder))
        except UserError as error:
            problems.append(str(error).replace(str(root), source, 1))
        else:
            _copy(folder, rundir.path_of(runs[-1].id))
    for parent in {folder.parent for folder in folders if folder != root and folder.parent.name == "runs"}:
        for other in sorted(set(parent.iterdir()) - set(folders)):
            if (other / rundir.LOGS).is_dir():
                place = Path(source, other.relative_to(root))
                problems.append(
                    f"{place}: this run never finished. To keep its steps, import its logs folder."
                )
    return runs if folders else None


def _copy(folder: Path, target: Path) -> None:
    """All but the two files that `save` writes last. Links stay behind: they point into another machine."""

    def left_out(parent: str, names: list[str]) -> list[str]:
        last = (rundir.RUN_FILE, rundir.STEPS_FILE) if Path(parent) == folder else ()
        return [name for name in names if name in last or Path(parent, name).is_symlink()]

    if not rundir.is_finished(target):
        shutil.copytree(folder, target, ignore=left_out, dirs_exist_ok=True)
        target.chmod(target.stat().st_mode | 0o700)


def _members(path: Path) -> Iterator[tuple[PurePosixPath, int, IO[bytes]]]:
    """Name, size and content of each plain file in an archive."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if not entry.is_dir():
                    with archive.open(entry) as content:
                        yield PurePosixPath(entry.filename.replace("\\", "/")), entry.file_size, content
        return
    with tarfile.open(path) as tar:
        for member in tar:
            if member.isfile() and (data := tar.extractfile(member)):
                yield PurePosixPath(member.name), member.size, data


def _unpack(path: Path, folder: Path) -> None:
    for name, size, content in _members(path):
        if 2 * size > shutil.disk_usage(folder).free:
            raise UserError(f"{path}: {name} is too large for the free space in {rundir.home()}.")
        target = folder.joinpath(*(part for part in name.parts if part != ".." and "/" not in part))
        target.parent.mkdir(parents=True, exist_ok=True)
        with target.open("wb") as file:
            shutil.copyfileobj(content, file)
