"""The category of a kernel: the user's patterns in $STEPWATCH_CATEGORIES, then those of `categories.yaml`."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stepwatch.model.profile import ATTENTION, COPIES, GEMM, IDLE, OTHER, Operation
from stepwatch.readers.documents.yaml_document import read_entries

_ATTENTION_SOURCE = re.compile(r"(?i)^attention\w*\.py|:.*(attention|attn)")
"""Attention that is written out in plain operations compiles to kernels that are not named after it."""


def categoriser() -> Callable[[Operation], str]:
    """A function from an operation to its category."""
    files = (os.environ.get("STEPWATCH_CATEGORIES"), str(Path(__file__).with_suffix(".yaml")))
    tables = [read_entries(file, _patterns, "NAME: [PATTERN]") for file in files if file]
    rules = [
        (name.lower(), each) for table in tables for name, patterns in table.items() for each in patterns
    ]

    def category(operation: Operation) -> str:
        # A copy that a matrix multiplication asked for is still a copy, so the name comes before the hint.
        texts = (operation.name, operation.hint)
        found = (name for text in texts for name, pattern in rules if text and pattern.search(text))
        by_name = next(found, COPIES if operation.transfer else OTHER)
        in_attention = _ATTENTION_SOURCE.search(operation.origin.function or "")
        return ATTENTION if in_attention and by_name in (GEMM, OTHER) else by_name

    return category


def _patterns(name: str, value: Any) -> list[re.Pattern[str]]:
    if name.lower() == IDLE:
        raise ValueError("no kernel is idle")
    patterns: list[Any] = value if isinstance(value, list) else [value]
    if not all(each and isinstance(each, str) for each in patterns):
        raise ValueError("a pattern is empty, or needs quotes")
    try:
        return [re.compile(each, re.IGNORECASE) for each in patterns]
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"a pattern is not a regular expression ({error})") from error
