"""The category of a kernel: the user's patterns in $STEPWATCH_CATEGORIES, then those of `categories.yaml`."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from stepwatch.model.profile import COPIES, IDLE, OTHER, Operation
from stepwatch.readers.yaml_table import read_yaml_table


def categoriser() -> Callable[[Operation], str]:
    """A function from an operation to its category."""
    own = os.environ.get("STEPWATCH_CATEGORIES")
    rules = [*(_rules(Path(own)) if own else []), *_rules(Path(__file__).with_suffix(".yaml"))]

    def category(operation: Operation) -> str:
        # A copy that a matrix multiplication asked for is still a copy, so the name comes before the hint.
        texts = (operation.name, operation.hint)
        found = (name for text in texts for name, pattern in rules if text and pattern.search(text))
        return next(found, COPIES if operation.transfer else OTHER)

    return category


def _rules(path: Path) -> list[tuple[str, re.Pattern[str]]]:
    complaint = f"{path}: not a table of categories"
    return read_yaml_table(path, _compiled, complaint, "Write each as `NAME: [PATTERN]`.")


def _compiled(table: Mapping[Any, Any]) -> list[tuple[str, re.Pattern[str]]]:
    listed = {str(name).lower(): [each] if isinstance(each, str) else each for name, each in table.items()}
    if IDLE in listed:
        raise ValueError("no kernel is idle")
    return [(name, re.compile(each, re.IGNORECASE)) for name, patterns in listed.items() for each in patterns]
