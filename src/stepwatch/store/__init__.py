"""The SQL store: schema, migrations and queries."""
