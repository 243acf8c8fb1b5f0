"""Alembic runs this file to migrate the connection that `store.upgrade` hands it."""

from alembic import context

from stepwatch.store.schema import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
