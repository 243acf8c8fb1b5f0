"""Files that the user names for a result."""

from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import UserError


def write(path: str, text: str) -> None:
    """Replace a file, whole or not at all. A device or a pipe is simply written to."""
    target = output_file(path)
    if target.exists() and not target.is_file():
        target.write_text(text, encoding="utf-8")
    else:
        rundir.write_atomically(target.resolve(), text.encode())


def output_file(path: str) -> Path:
    """Where to write a file that the user named. Its folder is made if need be."""
    target = rundir.expanded(path)
    if target.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
