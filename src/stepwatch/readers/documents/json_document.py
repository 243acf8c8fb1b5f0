"""JSON as people save it: any usual encoding, one document or one a line."""

import json
from collections.abc import Iterator
from typing import Any

from stepwatch.errors import UserError

MAX_DEPTH = 50


def parse_documents(path: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON document of a text, with the line on which it begins. A repeated key is an error."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique)
    position, line = 0, 1
    while (start := _next_word(text, position)) < len(text):
        line += text.count("\n", position, start)
        try:
            document, position = decoder.raw_decode(text, start)
            _check_depth(document)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{path}:{error.lineno}: not valid JSON at column {error.colno}: {error.msg}. "
                "Mend it, or copy the file again if it was cut short."
            ) from error
        except RecursionError:
            raise UserError(
                f"{path}:{line}: JSON nested more than {MAX_DEPTH} deep holds no results."
            ) from None
        except ValueError as error:
            raise UserError(f"{path}:{line}: {error}.") from error
        yield line, document
        line += text.count("\n", start, position)


def _next_word(text: str, position: int) -> int:
    while position < len(text) and text[position].isspace():
        position += 1
    return position


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"the key {key!r} stands twice in one object. Remove or rename one")
    return found


def _check_depth(value: object, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise RecursionError
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _check_depth(item, depth + 1)
