"""Many runs without steps in one file, as the rows of a long table are. A directory for each would take 12 kB.

`$STEPWATCH_HOME/runs/packs/ID.jsonl.gz` has a line with its format, and then a line for each run as `--json` prints it.
"""

import gzip
import json
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path, PurePath

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Run
from stepwatch.model.steps import NO_STEPS
from stepwatch.model.wire import run_to_bytes

FORMAT = 1
"""History: 1 is the first."""

RUNS = 10_000
"""The most in one pack, and so in memory at once."""
FEW = 100
"""Up to so many runs without steps get a directory each."""
_LARGEST = 256 << 20
_NAME = re.compile(r"[0-9a-f]{16}\.jsonl\.gz")


def write(runs: Sequence[Run], folder: Path | None = None) -> dict[str, bytes]:
    """The same runs make the same file. Returns the line of each, by id."""
    documents, folder = {run.id: run_to_bytes(run) for run in runs}, folder or own_folder()
    if documents:
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder / f"{rundir.content_id(*documents)}.jsonl.gz", documents.values())
    return documents


def own_folder() -> Path:
    return rundir.home() / "runs" / rundir.PACKS


def found_in(folder: Path) -> list[Path]:
    """Newest first: a run that two of them hold was imported again."""
    return sorted(filter(is_pack, folder.glob("*")), key=lambda path: -path.stat().st_mtime_ns)


def is_pack(file: PurePath) -> bool:
    return file.parent.name == rundir.PACKS and bool(_NAME.fullmatch(file.name))


def read(path: Path) -> list[Run]:
    try:
        with gzip.open(path) as file:
            header, *lines = file.read(_LARGEST).splitlines()
            if file.read(1):
                raise ValueError(f"it unpacks to over {_LARGEST >> 20} MiB")
        if (found := json.loads(header)["format"]) > FORMAT:
            raise UserError(f"{path}: written by a newer stepwatch (format {found}). Upgrade.")
        mask = run_masker()
        return [mask(rundir.checked_run(json.loads(line), NO_STEPS)) for line in lines]
    except rundir.DAMAGE as error:
        raise UserError(
            f"{path}: damaged pack of runs ({type(error).__name__}: {error}). "
            "Copy it again, or remove it and import its table again."
        ) from error


def each_in(folder: Path, problems: list[str]) -> Iterator[list[Run]]:
    """The runs of one pack after another. One that is damaged is added to the problems."""
    for path in found_in(folder):
        try:
            yield read(path)
        except UserError as error:
            problems.append(str(error))


def remove(ids: Set[str]) -> None:
    """Take runs out of the packs of the home. A damaged one is for `store sync` to name."""
    for path in found_in(own_folder()) if ids else ():
        try:
            runs = read(path)
        except UserError:
            continue
        kept = [run for run in runs if run.id not in ids]
        if not kept:
            path.unlink()
        elif len(kept) < len(runs):
            _write(path, map(run_to_bytes, kept))


def _write(path: Path, documents: Iterable[bytes]) -> None:
    lines = [json.dumps({"format": FORMAT}).encode(), *documents, b""]
    rundir.write_atomically(path, gzip.compress(b"\n".join(lines), compresslevel=2, mtime=0))
