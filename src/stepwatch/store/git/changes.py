"""What a transaction did to the tables, as lines of JSON. It knows no table by name.

A file's first line is `{"format": N}`. Each other is `{"table": NAME, "put": ROW}` or `{"table": NAME, "delete": KEY}`.
`cells.py` says how bytes are written in a row.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from stepwatch.store import schema
from stepwatch.store.git.cells import CellReader, CellWriter

UNPUSHED = "stepwatch_unpushed"
"""The table with the key of each row that was written here, and that the branch does not have yet."""
_FILE_BYTES = 8 << 20
"""Far below the 100 MB at which GitHub refuses a file."""
_TRIGGERS = (("INSERT", "new"), ("UPDATE", "new"), ("UPDATE", "old"), ("DELETE", "old"))


class NewerFormat(Exception):
    """Its argument is the format's number."""


def prepare(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"CREATE TABLE IF NOT EXISTS {UNPUSHED} (name TEXT, key TEXT)")


@contextmanager
def noting(connection: sa.Connection) -> Iterator[None]:
    """Note each row that is written meanwhile. The triggers go with the transaction, if that fails."""
    names = []
    for table in schema.metadata.tables.values():
        for action, row in _TRIGGERS:
            key = ", ".join(f'{row}."{column.name}"' for column in table.primary_key)
            names.append(f"{table.name}_{action}_{row}")
            connection.exec_driver_sql(
                f"CREATE TEMP TRIGGER {names[-1]} AFTER {action} ON {table.name} "
                f"BEGIN INSERT INTO {UNPUSHED} VALUES ('{table.name}', json_array({key})); END"
            )
    yield
    for name in names:
        connection.exec_driver_sql(f"DROP TRIGGER {name}")


def count_unpushed(connection: sa.Connection) -> int:
    return int(connection.exec_driver_sql(f"SELECT count(*) FROM {UNPUSHED}").scalar_one())


def forget_unpushed(connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"DELETE FROM {UNPUSHED}")


def unpushed_files(connection: sa.Connection) -> list[str]:
    """The noted rows as they now are."""
    header = json.dumps({"format": schema.FORMAT})
    files, size, writer = [[header]], 0, CellWriter()
    for table in schema.metadata.tables.values():
        for action, row in _changes_to(table, connection):
            if size > _FILE_BYTES:
                files.append([header])
                size, writer = 0, CellWriter()
            cells = {name: writer.encoded(value) for name, value in row.items()}
            line = json.dumps({"table": table.name, action: cells})
            files[-1].append(line)
            size += len(line)
    return ["\n".join(lines) + "\n" for lines in files]


def _changes_to(table: sa.Table, connection: sa.Connection) -> Iterator[tuple[str, dict[str, Any]]]:
    keys = [column.name for column in table.primary_key]
    same = " AND ".join(f"t.\"{name}\" = json_extract(noted.key, '$[{n}]')" for n, name in enumerate(keys))
    rows = connection.exec_driver_sql(
        f"SELECT noted.key AS noted_key, t.* FROM (SELECT DISTINCT key FROM {UNPUSHED} WHERE name = ?) AS noted "
        f"LEFT JOIN {table.name} AS t ON {same}",
        (table.name,),
    )
    for row in rows.mappings():
        cells = {name: value for name, value in row.items() if value is not None}
        key = dict(zip(keys, json.loads(cells.pop("noted_key")), strict=True))
        yield ("put", cells) if cells else ("delete", key)


def apply(file: bytes, connection: sa.Connection) -> None:
    """A damaged file raises one of `rundir.DAMAGE`. Its text reaches SQL only as values.

    Files are never rewritten, so a later format must read the rows of this one here.
    """
    header, *lines = file.splitlines()
    if (found := json.loads(header)["format"]) > schema.FORMAT:
        raise NewerFormat(found)
    changes, reader = map(json.loads, lines), CellReader()
    for (name, is_put), alike in groupby(changes, lambda change: (change["table"], "put" in change)):
        table = schema.metadata.tables[name]
        if is_put:
            rows = ({key: reader.decoded(cell) for key, cell in each["put"].items()} for each in alike)
            _put(table, rows, connection)
        else:
            _delete(table, (change["delete"] for change in alike), connection)


def _put(table: sa.Table, rows: Iterable[dict[str, Any]], connection: sa.Connection) -> None:
    names = table.columns.keys()
    columns, places = ", ".join(f'"{name}"' for name in names), ", ".join("?" * len(names))
    values = [tuple(map(row.get, names)) for row in rows]
    connection.exec_driver_sql(f"INSERT OR REPLACE INTO {table.name} ({columns}) VALUES ({places})", values)


def _delete(table: sa.Table, keys: Iterable[dict[str, Any]], connection: sa.Connection) -> None:
    names = [column.name for column in table.primary_key]
    same = " AND ".join(f'"{name}" = ?' for name in names)
    values = [tuple(key[name] for name in names) for key in keys]
    connection.exec_driver_sql(f"DELETE FROM {table.name} WHERE {same}", values)
