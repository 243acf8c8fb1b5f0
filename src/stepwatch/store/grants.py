"""Rights on tables and views that are new to a store."""

from collections.abc import Sequence

import sqlalchemy as sa

_OF_THE_RUNS = sa.text(
    "SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE CAST(CAST(grantee AS regrole) AS text) END "
    "FROM pg_class, aclexplode(relacl) WHERE oid = CAST('stepwatch_runs' AS regclass)"
)


def extend_grants(connection: sa.Connection, names: Sequence[str]) -> None:
    """PostgreSQL grants rights table by table. Whoever has one on the runs gets it on what is new."""
    if connection.dialect.name == "postgresql":
        for right, role in connection.execute(_OF_THE_RUNS).all():
            connection.exec_driver_sql(f"GRANT {right} ON {', '.join(names)} TO {role}".replace("%", "%%"))
