"""rocprofv3's CSV files, JSON and rocpd database, and the older rocprof's statistics and database."""

import csv
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from stepwatch.model.masked import quoted
from stepwatch.model.profile import Operation, Timeline
from stepwatch.model.run import Note
from stepwatch.readers.documents.tables import heading
from stepwatch.readers.profiles.timeline import TimelineBuilder

JSON_KEYS = ("kernel_dispatch", "kernel_symbols", "memory_copy")
_BATCH = 1 << 14
_INSTRUCTIONS_A_BYTE = 500
"""Of SQLite, for a byte of its file. Reading every row takes about one."""
_DIRECTIONS = ("NONE", "HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
_COLUMNS = {
    "name": ("kernel_name", "kernelname", "direction", "name"),
    "start": ("start_timestamp", "beginns", "start"),
    "end": ("end_timestamp", "endns", "end"),
    "device": ("agent_id", "gpu_id", "agent_abs_index", "agent_absolute_index"),
    "to": ("destination_agent_id", "dst_agent_abs_index", "dst_agent_absolute_index"),
    "from": ("source_agent_id", "src_agent_abs_index", "src_agent_absolute_index"),
    "total": ("totaldurationns", "total_duration_ns", "duration_nsec"),
    "calls": ("calls",),
}
"""Each version has other columns, so they are found by name."""
_WHOLE = re.compile(r"(\d{1,3}(?![.,]000$)([,.'\s])\d{3}(?:\2\d{3})*|\d+)(?:[.,]00?)?")
_TABLES = {"kernels": False, "kern": False, "memory_copies": True}


def read_csv(files: Iterable[Iterable[str]]) -> Timeline:
    """A process's kernel trace with its memory copies, or one file of statistics."""
    builder = TimelineBuilder()
    csv.field_size_limit(1 << 24)
    for lines in files:
        header, rows = _table(iter(lines))
        at = _places(header)
        if "total" in at:
            return _statistics(rows, at, len(header))
        _add(builder, _whole(rows, len(header), at["name"]), at, transfer="direction" in header)
    return _finish(builder)


def read_database(path: Path) -> Timeline:
    """A rocpd database through its views. Nothing else is read: it also holds the process's environment."""
    builder = TimelineBuilder()
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        # A view is a program, which may never end.
        rounds = count(-path.stat().st_size // 1000)
        database.set_progress_handler(lambda: next(rounds) > 0, 1000 * _INSTRUCTIONS_A_BYTE)
        present = {name.lower() for (name,) in database.execute("SELECT name FROM sqlite_master")}
        if not present & _TABLES.keys():
            raise ValueError("it is a database with no `kernels` view")
        for table, transfer in _TABLES.items():
            if table in present:
                header = [row[1].lower() for row in database.execute(f"PRAGMA table_info({table})")]
                used = [header[place] for place in _places(header).values()]
                columns = ", ".join(f'"{name}"' for name in used)
                _add(builder, database.execute(f"SELECT {columns} FROM {table}"), _places(used), transfer)
    return _finish(builder)


def read_json(batches: Iterable[tuple[str, list[Any]]]) -> Timeline:
    """Dispatches, joined to their kernels' names."""
    builder = TimelineBuilder()
    names: dict[int, str] = {}
    for key, batch in batches:
        if key == "kernel_symbols":
            names |= {
                each["kernel_id"]: each.get("formatted_kernel_name") or each["kernel_name"] for each in batch
            }
            continue
        events = []
        for each in batch:
            if about := each.get("dispatch_info"):
                operation, lane = (about["kernel_id"], False), (about["agent_id"]["handle"], 0)
            else:
                name = f"MEMORY_COPY_{_DIRECTIONS[each['operation']]}"
                agent = each["src_agent_id" if name.endswith("HOST") else "dst_agent_id"]
                operation, lane = (name, True), (agent["handle"], 0)
            events.append(
                (operation, lane, each["start_timestamp"], each["end_timestamp"] - each["start_timestamp"], 0)
            )
        builder.add(events)
    return _finish(builder, names)


def _finish(builder: TimelineBuilder, names: Mapping[int, str] | None = None) -> Timeline:
    """A queue's kernels can run side by side, so none counts as inside another: the totals are rocprof's own."""

    def describe(key: tuple[Any, bool]) -> Operation:
        return Operation(str((names or {}).get(key[0], key[0])).strip('"'), transfer=key[1])

    timeline = builder.finish(1e-9, describe)
    # A copy within the host, or to a device that runs no kernel, makes no further device.
    computing = timeline.device[
        ~np.array([each.transfer for each in timeline.operations], bool)[timeline.operation]
    ]
    device = np.where(
        np.isin(timeline.device, computing), timeline.device, computing[0] if len(computing) else 0
    )
    return replace(timeline, device=device, lane=None)


def _table(lines: Iterator[str]) -> tuple[list[str], Iterator[list[str]]]:
    """The header, below any title, with whichever separator the file was saved with."""
    for line in islice(lines, 10):
        for separator in ",;\t":
            header = [heading(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
            at = _places(header)
            if "name" in at and ({"start", "end"} <= at.keys() or {"total", "calls"} <= at.keys()):
                return header, csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    raise ValueError("it has no column of kernel names beside their times")


def _places(header: Sequence[str]) -> dict[str, int]:
    headings = [heading(name) for name in header]
    found = {key: next((name for name in names if name in headings), None) for key, names in _COLUMNS.items()}
    return {key: headings.index(name) for key, name in found.items() if name}


def _whole(rows: Iterable[list[str]], width: int, name: int) -> Iterator[list[str]]:
    """The rows that name a kernel: not empty ones, nor a spreadsheet's total."""
    for number, row in enumerate(rows, 1):
        if any(cell.strip(" \t`") for cell in row[:3]):
            if len(row) < width:
                raise ValueError(f"row {number} is cut short")
            row[name] = row[name].strip().replace("\xa0", " ")
            if row[name] and "total" not in (row[0].strip().lower(), row[name].lower()):
                yield row


def _integer(cell: Any) -> int:
    """Also as a spreadsheet saves it: 12.0, or 1,234,567. As 1.55E+15 it has lost the digits that matter."""
    try:
        return int(cell)
    except ValueError:
        if not (whole := _WHOLE.fullmatch(cell.strip())):
            raise ValueError(
                f"a time or count is not a whole number with all its digits: {quoted(cell)}"
            ) from None
        return int(re.sub(r"\D", "", whole[1]))


def _add(
    builder: TimelineBuilder, rows: Iterator[Sequence[Any]], at: Mapping[str, int], transfer: bool
) -> None:
    name, start, end = at["name"], at["start"], at["end"]

    def device(row: Sequence[Any]) -> str:
        key = ("from" if str(row[name]).endswith("HOST") else "to") if transfer else "device"
        return str(row[at[key]]) if key in at else ""

    while batch := list(islice(rows, _BATCH)):
        zero = builder.zero(_integer(batch[0][start]))
        builder.add(
            [
                (
                    (r[name], transfer),
                    (device(r), 0),
                    (at_start := _integer(r[start])) - zero,
                    _integer(r[end]) - at_start,
                    0,
                )
                for r in batch
            ]
        )


def _statistics(rows: Iterable[list[str]], at: Mapping[str, int], width: int) -> Timeline:
    name = at["name"]
    kept = [
        (row[name], _integer(row[at["calls"]]), _integer(row[at["total"]]))
        for row in _whole(rows, width, name)
    ]
    nowhere = np.zeros(len(kept), np.int32)
    return Timeline(
        operations=[Operation(name) for name, _, _ in kept],
        operation=np.arange(len(kept), dtype=np.int32),
        device=nowhere,
        lane=None,
        start=nowhere.astype(float),
        seconds=np.array([total for _, _, total in kept], float) / 1e9,
        calls=np.array([calls for _, calls, _ in kept], float),
        notes=(Note("statistics-only", "A file of statistics cannot tell idle time, overlap or devices."),),
    )
