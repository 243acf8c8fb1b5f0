"""The run directory: written first and atomically, so that the store can be rebuilt from it.

$STEPWATCH_HOME/runs/<id>/
    logs/            what each rank printed, secrets masked
    steps.json.gz    the raw steps
    run.json         the rest. It is written last: a directory without it holds no finished run
"""

import contextlib
import fcntl
import hashlib
import json
import os
import secrets
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Run
from stepwatch.model.steps import Steps
from stepwatch.model.wire import run_from_json, run_to_json, steps_from_bytes, steps_to_bytes

FORMAT = 1
"""History: 1 is the first."""

RUN_FILE, STEPS_FILE, LOGS = "run.json", "steps.json.gz", "logs"
DECISIONS, EVENTS, PACKS = "decisions", "events", "packs"
"""The folders among the run directories that are none."""
_ID_LENGTH = 16
_CANONICAL = json.JSONEncoder(sort_keys=True, default=str, check_circular=False)
DAMAGE = (
    OSError,
    EOFError,
    zlib.error,
    AttributeError,
    KeyError,
    TypeError,
    ValueError,
    OverflowError,
    RecursionError,
)


def expanded(path: str | Path) -> Path:
    """As in a shell, `~name` stays as it is where there is no such user. `Path.expanduser` raises then."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def home() -> Path:
    """Where run directories and the SQLite store live."""
    return expanded(os.environ.get("STEPWATCH_HOME") or ".stepwatch").absolute()


def hide_from_git() -> None:
    """Keep `git add` out of the default home. A folder that the user chose may hold files of theirs."""
    if not os.environ.get("STEPWATCH_HOME"):
        with contextlib.suppress(OSError), (home() / ".gitignore").open("x") as file:
            file.write("*\n")


def batches_folder() -> Path:
    """Where each `stepwatch run` keeps its plan until all of it has become runs."""
    return home() / "batches"


def decisions_folder() -> Path:
    return home() / "runs" / DECISIONS


def events_folder() -> Path:
    return home() / "runs" / EVENTS


def new_id() -> str:
    """The id of a run that is about to be launched. It begins with a letter, so that it never reads as a number."""
    return secrets.choice("abcdef") + secrets.token_hex(_ID_LENGTH // 2)[1:]


def content_id(*content: object) -> str:
    """The id of an imported run: the same JSON-like content gives the same id, so it is stored once."""
    return hashlib.sha256(_CANONICAL.encode(content).encode()).hexdigest()[:_ID_LENGTH]


def now() -> datetime:
    """The time that a run beginning at this moment records."""
    return datetime.now(timezone.utc)


def path_of(run_id: str) -> Path:
    """The directory of a run, whether or not it exists yet."""
    return home() / "runs" / run_id


def having(part: str, run_ids: Iterable[str]) -> list[str]:
    """Those of some runs whose directory holds a file or folder of a name."""
    runs = str(home() / "runs")
    return [each for each in run_ids if os.access(f"{runs}/{each}/{part}", os.F_OK)]


def is_finished(folder: Path) -> bool:
    """Whether a folder is a run directory with a whole run in it."""
    return (folder / RUN_FILE).is_file() and (folder / STEPS_FILE).is_file()


def finished(root: Path) -> Iterator[Path]:
    """The finished run directories at or below a folder."""
    for folder, below, _ in os.walk(root):
        below.sort()
        if is_finished(Path(folder)):
            below.clear()
            yield Path(folder)


def write(run: Run) -> Path:
    """Finish the run's directory, and return it."""
    folder = path_of(run.id)
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / STEPS_FILE, steps_to_bytes(run.steps))
    document = {"format": FORMAT, **run_to_json(run)}
    write_atomically(folder / RUN_FILE, json.dumps(document, indent=1, allow_nan=False).encode())
    return folder


def read(folder: Path) -> Run:
    """The run in a finished run directory. Anyone may have edited it, so every value is checked."""
    try:
        document = json.loads((folder / RUN_FILE).read_bytes())
        if document["format"] > FORMAT:
            raise UserError(f"{folder}: written by a newer stepwatch (format {document['format']}). Upgrade.")
        return run_masker()(checked_run(document, steps_from_bytes((folder / STEPS_FILE).read_bytes())))
    except DAMAGE as error:
        raise damaged(folder, f"{type(error).__name__}: {error}") from error


def checked_run(document: Any, steps: Steps) -> Run:
    """Raises one of `DAMAGE`."""
    if not (document["id"].isascii() and document["id"].isalnum()):
        raise ValueError("its id is not letters and digits")
    json.dumps(document, allow_nan=False)  # it must be possible to store and print it
    return Run(**vars(run_from_json(document)), steps=steps)


def damaged(folder: Path, cause: str) -> UserError:
    return UserError(
        f"{folder}: damaged run directory ({cause}). Copy it again, or import its {LOGS} folder."
    )


def write_atomically(path: Path, data: bytes) -> None:
    """Write a file so that, even after a power cut, it is whole or as it was."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for any other stepwatch that is at work on the same path, where the file system has locks."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
