"""The reader of any trainer that prints numbers with their names, as text, JSON or a table."""
