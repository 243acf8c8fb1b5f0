"""Which format a store has, and bringing it up to this version's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from stepwatch.errors import ServiceError, UserError
from stepwatch.store.database import LOCK_SECONDS, Database
from stepwatch.store.facts import fill_facts
from stepwatch.store.migrations.device_hours import fill_device_hours
from stepwatch.store.schema import FORMAT, VERSION_TABLE
from stepwatch.store.views import LAST_REPLACED, create_views

_POSTGRES_LOCK = int.from_bytes(b"stepwtch", "big")
_MYSQL_LOCK = "stepwatch_upgrade"
_ALEMBIC = threading.Lock()  # it keeps the current migration in module globals


def stored_format(connection: sa.Connection, name: str) -> int:
    """The format of a store, or 0 where there is none yet. A newer one is refused."""
    if not sa.inspect(connection).has_table(VERSION_TABLE):
        return 0
    found = str(
        connection.scalar(sa.select(sa.column("version_num")).select_from(sa.table(VERSION_TABLE))) or 0
    )
    if not found.isdecimal() or int(found) > FORMAT:
        raise UserError(
            f"{name}: the store has format {found}, and this stepwatch knows formats up to {FORMAT}. "
            "It was left untouched. Upgrade stepwatch."
        )
    return int(found)


def is_upgraded(connection: sa.Connection, found_format: int) -> bool:
    return found_format == FORMAT and not sa.inspect(connection).has_table(LAST_REPLACED)


def upgrade(database: Database) -> None:
    """Create or migrate the tables, and then the views. Of several processes, one does and the others wait."""
    with _ALEMBIC, database.writing() as connection, _alone(connection, database.name):
        found = stored_format(connection, database.name)
        if not is_upgraded(connection, found):
            if found < FORMAT:
                _migrate(connection)
            fill_facts(connection)
            fill_device_hours(connection)
            create_views(connection)


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    folder = Path(__file__).with_name("migrations")
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    command.upgrade(config, "head")


@contextmanager
def _alone(connection: sa.Connection, name: str) -> Iterator[None]:
    """Keep other migrations out. On SQLite, a writing transaction already does."""
    if connection.dialect.name == "postgresql":
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_POSTGRES_LOCK)))
    if connection.dialect.name != "mysql":
        yield
        return
    if not connection.scalar(sa.select(sa.func.get_lock(_MYSQL_LOCK, LOCK_SECONDS))):
        raise ServiceError(f"{name}: another stepwatch is still upgrading the store. Try again later.")
    try:
        yield
        connection.commit()
    finally:
        connection.invalidate()  # the lock belongs to the session
