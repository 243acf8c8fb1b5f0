"""The files at a path, with trackers' stores and tables of steps as the runs that they hold."""

import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from stepwatch.errors import UserError
from stepwatch.readers.bytes.sources import InputFile, may_be_log, sources
from stepwatch.readers.patterns import lazy_pattern

_PACKED = r"(?:\.(?:gz|zst|xz|bz2))?$"
_DATABASE, _MLFLOW_DATABASE = (
    lazy_pattern(rf"\.(?:db|sqlite3?){_PACKED}"),
    lazy_pattern(rf"mlflow[^/]*\.db{_PACKED}"),
)
_TABLE = lazy_pattern(rf"(?i)\.[ct]sv{_PACKED}")
_TABLE_OF_STEPS = lazy_pattern(
    rf"(?i)(?:metrics|steps|log|train|loss|progress|history)[^/]*\.[ct]sv{_PACKED}"
)
_MLFLOW_FILE = lazy_pattern(r"(?:^|/)[0-9a-f]{32}/(?:meta\.yaml$|metrics/|params/)")
_BOOKKEEPING = lazy_pattern(r"(?:^|/)[0-9a-f]{32}/tags/|run-\d{8}_\d{6}-\w+/(?:logs|tmp)/|wandb/debug[^/]*$")
_SETTINGS = "hparams.yaml"
_LARGEST_ARRAY = 32 << 20


def inputs(path: str, stack: ExitStack) -> list[InputFile]:
    """What there is to read at a path or an address. `stack` keeps it open."""
    if is_server(path):
        from stepwatch.readers.trackers.mlflow import runs_on_server

        return [*runs_on_server(path)]
    files = sources(path, stack, is_worth_reading)
    runs: list[InputFile] = []
    if any(_MLFLOW_FILE.search(file.name) for file in files):
        from stepwatch.readers.trackers.mlflow import runs_in_folders

        runs[:], files = runs_in_folders(files)
    by_name = {file.name: file for file in files}
    return runs + [each for file in files for each in _opened(file, by_name, stack)]


def is_worth_reading(name: str) -> bool:
    """Of a file in a folder."""
    if _BOOKKEEPING.search(name):
        return False
    of_a_tracker = any(each.search(name) for each in (_MLFLOW_DATABASE, _MLFLOW_FILE, _TABLE_OF_STEPS))
    return of_a_tracker or may_be_log(name) or name.endswith(_SETTINGS)


def is_server(path: str) -> bool:
    """An address with a file's ending is that of a log."""
    if not path.startswith(("http://", "https://")):
        return False
    try:
        return not PurePosixPath(urlsplit(path).path).suffix
    except ValueError as error:
        raise UserError(f"The address cannot be read: {error}. Write it as https://host:5000.") from error


def _opened(file: InputFile, by_name: Mapping[str, InputFile], stack: ExitStack) -> Iterator[InputFile]:
    """In a folder, a database or table that is something else is passed over."""
    try:
        if _DATABASE.search(file.name):
            from stepwatch.readers.trackers.mlflow import runs_in_database

            yield from runs_in_database(file, stack)
        elif _TABLE.search(file.name):
            yield _as_log(file, by_name.get(str(PurePosixPath(file.name).with_name(_SETTINGS))))
        elif file.named or may_be_log(file.name):
            yield _with_a_line_a_record(file) if file.name.endswith((".json", ".jsonl")) else file
    except UserError:
        if file.named:
            raise


def _as_log(table: InputFile, settings: InputFile | None) -> InputFile:
    from stepwatch.readers.bytes.saved import MAX_BYTES, text_of
    from stepwatch.readers.trackers.step_table import as_lines
    from stepwatch.readers.trackers.tracked import yaml_scalars

    given = yaml_scalars(_content(settings, 1 << 20)) if settings else {}
    lines = as_lines(table.name, text_of(table.name, _content(table, MAX_BYTES)).text, given)
    return replace(table, open=partial(io.BytesIO, lines.encode(errors="replace")), path=None)


def _with_a_line_a_record(file: InputFile) -> InputFile:
    """A JSON array of steps, as JSON Lines. Anything else stays as it is."""
    with suppress(ValueError, RecursionError):
        if re.match(rb"\W{0,100}?\[\s*\{", _content(file, 0)):
            records = json.loads(_content(file, _LARGEST_ARRAY))
            lines = "".join(f"{json.dumps(record)}\n" for record in records)
            return replace(file, open=partial(io.BytesIO, lines.encode()), path=None)
    return file


def _content(file: InputFile, most: int) -> bytes:
    """Up to the block that passes so many bytes."""
    data = bytearray()
    for block in file.blocks([]):
        data += block
        if len(data) > most:
            break
    return bytes(data)
