"""A suite to start from, with the schema that lets an editor complete and check it."""

import json
from importlib.resources import files
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.suite import FILE_NAMES, find_suite
from stepwatch.suite.schema import json_schema

SCHEMA_FILE = "suite.schema.json"


def schema_text() -> str:
    """The JSON Schema as it is saved."""
    return json.dumps(json_schema(), indent=1)


def write_starter(path: Path) -> Path:
    """Write a new suite, to a file or into a folder, and return its path. No suite is overwritten."""
    if path.is_dir():
        path = find_suite(path) or path / FILE_NAMES[0]
    starter = files("stepwatch.suite").joinpath("starter.yaml").read_text("utf-8")
    if path.exists():
        raise UserError(f"{path} already exists. Name another file, or remove it first.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"# yaml-language-server: $schema={SCHEMA_FILE}\n{starter}", "utf-8")
    path.with_name(SCHEMA_FILE).write_text(schema_text() + "\n", "utf-8")
    return path
