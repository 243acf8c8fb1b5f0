"""The suite file: its schema, and its expansion into cases."""

from pathlib import Path

FILE_NAMES = ("suite.yaml", "suite.yml", "stepwatch.yaml", "stepwatch.yml")


def find_suite(folder: Path = Path()) -> Path | None:
    """The suite that commands use when none is named."""
    return next((folder / name for name in FILE_NAMES if (folder / name).is_file()), None)
