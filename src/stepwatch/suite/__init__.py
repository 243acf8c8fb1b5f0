"""The suite file: its schema, and its expansion into cases."""
