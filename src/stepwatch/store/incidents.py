"""The copy of the incidents that `stepwatch_view_incidents` shows."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from stepwatch.store import rows, schema
from stepwatch.store.store import Store, batches


def replace_incidents(store: Store, new: Sequence[rows.Row], scopes: Collection[str] | None) -> None:
    """Those of some scopes, or all. A dashboard sees the old ones or the new ones, never a mixture."""
    table = schema.incidents

    def replace(connection: sa.Connection) -> None:
        connection.execute(table.delete().where(sa.true() if scopes is None else table.c.scope.in_(scopes)))
        for some in batches(sorted(new, key=lambda row: row["id"])):
            connection.execute(table.delete().where(table.c.id.in_([row["id"] for row in some])))
            rows.insert(connection, table, some)

    store.write(replace)
