"""Finds the file of a suite that is given by its name."""

from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.readers.documents.yaml_document import read_document
from stepwatch.suite import find_suite


def suite_named(name: str) -> Path | None:
    """The file in this folder. Of several, the one that commands use when none is named."""
    files = [
        file for file in sorted([*Path().glob("*.yaml"), *Path().glob("*.yml")]) if _name_in(file) == name
    ]
    if (usual := find_suite()) in files:
        return usual
    if len(files) > 1:
        raise UserError(f"{files[0]} and {files[1]} both hold a suite named {name!r}. Give one of the files.")
    return files[0] if files else None


def _name_in(file: Path) -> object:
    """None for the other YAML files of a project, whatever they hold."""
    try:
        data = read_document(file, "").data
    except UserError:
        return None
    return data.get("name") if isinstance(data, dict) and "benchmarks" in data else None
