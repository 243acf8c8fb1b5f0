"""A small YAML mapping by which a user adds to one of our tables."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from stepwatch.errors import UserError

_Table = TypeVar("_Table")
_FAULTS = (OSError, re.error, AttributeError, KeyError, TypeError, ValueError, RecursionError)


def read_yaml_table(path: Path, convert: Callable[[Any], _Table], complaint: str, advice: str) -> _Table:
    """What `convert` makes of the file. Whatever is wrong with it, its shape included, is one UserError."""
    import yaml  # slow to import, and most commands read no such file

    try:
        return convert(yaml.safe_load(path.read_bytes()) or {})
    except (yaml.YAMLError, *_FAULTS) as error:
        raise UserError(f"{complaint} ({' '.join(str(error).split())}). {advice}") from error
