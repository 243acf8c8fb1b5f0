"""How the home keeps a small record, such as a batch or a journal: a dataclass as one JSON file, written atomically."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from stepwatch import rundir
from stepwatch.errors import UserError

T = TypeVar("T")

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def as_data(record: object) -> dict[str, Any]:
    return dict(json.loads(json.dumps(_adapter(type(record)).dump_python(record), default=str)))


def write(path: Path, data: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rundir.hide_from_git()
    rundir.write_atomically(path, json.dumps(data).encode())


def read(path: Path, kind: type[T], change: Callable[[Any], Any] = lambda data: data) -> T | None:
    """None if another stepwatch has just finished with it. Raises UserError for one that cannot be read."""
    try:
        return from_data(change(json.loads(path.read_bytes())), kind, path)
    except FileNotFoundError:
        return None
    except rundir.DAMAGE:
        raise _damaged(path) from None


def from_data(data: object, kind: type[T], path: Path) -> T:
    try:
        record: T = _adapter(kind).validate_python(data)
    except ValueError:
        raise _damaged(path) from None
    return record


def _damaged(path: Path) -> UserError:
    return UserError(f"{path}: damaged, or from a newer stepwatch. Upgrade, or remove it.")
