"""What a damaged SQLite file can still tell of its runs."""

from pathlib import Path

import sqlalchemy as sa

from stepwatch.errors import StepwatchError
from stepwatch.store.database import Database, parse_url

_LISTINGS = (
    "SELECT id FROM stepwatch_runs NOT INDEXED",
    "SELECT id FROM stepwatch_runs INDEXED BY stepwatch_runs_by_time ORDER BY time",
    "SELECT id FROM stepwatch_runs INDEXED BY stepwatch_runs_by_series ORDER BY series",
    "SELECT run FROM stepwatch_documents ORDER BY run",
)
"""Each lists every run from other pages of the file."""


def listed_runs(path: Path) -> tuple[set[str], bool]:
    """The ids that it lists, and whether one of its listings could be read to its end."""
    ids, is_whole = set[str](), False
    database = Database(parse_url(str(path)))
    for listing in _LISTINGS:
        try:
            with database.reading() as connection:
                for found in connection.scalars(sa.text(listing)):
                    if isinstance(found, str) and found.isascii() and found.isalnum():
                        ids.add(found)
            is_whole = True
        except StepwatchError:
            continue
    database.close()
    return ids, is_whole
