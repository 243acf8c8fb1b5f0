"""Bytes to records: logs, event files and tables, wherever and however they are packed."""
