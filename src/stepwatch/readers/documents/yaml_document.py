"""A YAML file as plain data that remembers its lines. Every scalar stays text, exactly as it was typed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

from stepwatch.errors import UserError
from stepwatch.model.run import Note
from stepwatch.readers.bytes.encoding import decode
from stepwatch.readers.bytes.saved import read_bytes

Place = tuple[str | int, ...]
"""The keys and positions that lead to a value."""
_Entry = TypeVar("_Entry")

MAX_BYTES, MAX_CHARACTERS, MAX_VALUES, MAX_DEPTH = 1_000_000, 20_000_000, 200_000, 30
_ALIASES = "Look for an alias that repeats itself or others."

# YAML would read the braces of a placeholder inside `{...}` or `[...]` as its own.
_HIDE = str.maketrans("{}", "\U000f007b\U000f007d")
_SHOW = str.maketrans("\U000f007b\U000f007d", "{}")
_MERGE, _NULL = "tag:yaml.org,2002:merge", "tag:yaml.org,2002:null"


@dataclass
class Document:
    """A parsed file."""

    path: Path
    unique_keys: bool = True
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)
    texts: dict[Place, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    """What was assumed in order to read it. Show these to the user."""
    characters: int = 0
    """With aliases expanded."""

    def error(self, place: Sequence[str | int], message: str) -> UserError:
        """An error at the line of a value, or else of the nearest one that holds it."""
        places = (tuple(place[:length]) for length in range(len(place), -1, -1))
        return self.error_at(next((self.lines[p] for p in places if p in self.lines), 1), message)

    def error_at(self, line: int, message: str) -> UserError:
        return UserError(f"{self.path}:{line}: {message}")

    def find(self, text: str, within: Place) -> Place:
        """Where a text stands, for choice within a given place. Where it does not, that place."""
        places = [place for place, found in self.texts.items() if found == text]
        return next((p for p in places if p[: len(within)] == within), places[0] if places else within)


def read_document(path: Path, if_missing: str, unique_keys: bool = True) -> Document:
    """Parse a file. `if_missing` is what to do where there is none."""
    document = Document(path, unique_keys)
    data = read_bytes(path, MAX_BYTES + 1, if_missing)
    if len(data) > MAX_BYTES:
        raise UserError(f"{path}: larger than {MAX_BYTES:,} bytes. Is this the YAML file that you meant?")
    text, document.notes = decode(str(path), data)
    text = re.sub(r"\$\{\{[^\n]{0,500}?\}\}", lambda match: match[0].translate(_HIDE), text)
    try:
        root = yaml.compose(text, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(document, error, text) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise document.error_at(line, "holds a control character. Is this a YAML file?") from error
    except RecursionError:
        raise UserError(
            f"{path}: nested more than {MAX_DEPTH} deep. Is this the YAML file that you meant?"
        ) from None
    except (ValueError, OverflowError):  # as for the escape \UFFFFFFFF
        raise UserError(f"{path}: a `\\` escape is no character. Put the value in single quotes.") from None
    document.data = None if root is None else _convert(root, (), document)
    return document


def read_entries(path: str, convert: Callable[[str, Any], _Entry], shape: str) -> dict[str, _Entry]:
    """The entries by which a user's file adds to one of our tables. `shape` shows one.

    `convert` gets a name and its value, and raises ValueError for what is wrong with them.
    Of two entries with one name, the later counts.
    """
    document = read_document(Path(path), "Check the STEPWATCH_ variable that names it.", unique_keys=False)
    if not isinstance(document.data or {}, dict):
        raise document.error((), f"not a table of names. Write each as `{shape}`.")
    entries = {}
    for name, value in (document.data or {}).items():
        try:
            entries[name] = convert(name, value)
        except ValueError as error:
            raise document.error((name,), f"{name}: {error}. Write it as `{shape}`.") from error
    return entries


def _syntax_error(document: Document, error: yaml.MarkedYAMLError, text: str) -> UserError:
    problem = error.problem or "not valid"
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if pasted := re.search(r"(^ *|:|-)\xa0", "\n".join(text.split("\n")[:line]), re.MULTILINE):
        line = text.count("\n", 0, pasted.end()) + 1
        advice = "This line has a no-break space, as text from a web page may. Type a plain one."
    elif "'`'" in problem:
        advice = "Remove Markdown's ``` lines, and quote a value that begins with a backtick."
    elif "'\\t'" in problem:
        advice = "Indent with spaces, not tabs."
    elif "mapping values" in problem:
        advice = "Check the indentation, and quote a value that holds `: `."
    else:
        advice = "Check the indentation, quotes and brackets."
    if error.context and error.context_mark:
        problem = f"{error.context} from line {error.context_mark.line + 1}, {problem}"
    return document.error_at(line, f"not valid YAML: {problem}. {advice}")


def _convert(node: yaml.Node, place: Place, document: Document) -> Any:
    line = document.lines.setdefault(place, node.start_mark.line + 1)
    if len(place) > MAX_DEPTH or len(document.lines) > MAX_VALUES:
        limits = f"nested more than {MAX_DEPTH} deep, or over {MAX_VALUES:,} values"
        raise document.error_at(line, f"{limits}. {_ALIASES}")
    if node.tag.startswith("!"):
        raise document.error_at(line, f"YAML reads {node.tag} as a tag. Put the value in quotes.")
    if isinstance(node, yaml.SequenceNode):
        return [_convert(item, (*place, i), document) for i, item in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        entries = _entries(node, document, [0])
        document.lines.update({(*place, name): at for name, (at, _) in entries.items()})
        return {name: _convert(value, (*place, name), document) for name, (_, value) in entries.items()}
    if node.tag == _NULL:
        return None
    document.texts[place] = _text(node, document)
    return document.texts[place]


def _text(node: yaml.Node, document: Document) -> str:
    document.characters += len(node.value)
    if document.characters > MAX_CHARACTERS:
        raise document.error_at(node.start_mark.line + 1, f"over {MAX_CHARACTERS:,} characters. {_ALIASES}")
    return str(node.value).translate(_SHOW)


def _entries(node: yaml.Node, document: Document, merges: list[int]) -> dict[str, tuple[int, yaml.Node]]:
    """The line and value of each key of a mapping, with what `<<` merges in."""
    merges[0] += 1
    if not isinstance(node, yaml.MappingNode) or merges[0] > 100:
        raise document.error_at(node.start_mark.line + 1, "`<<` takes up to 100 mappings, but not its own.")
    own: dict[str, tuple[int, yaml.Node]] = {}
    merged: dict[str, tuple[int, yaml.Node]] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise document.error_at(line, "a key must be a word. A placeholder is written ${{ name }}.")
        name = _text(key, document)
        if key.tag == _MERGE:
            for other in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                merged = _entries(other, document, merges) | merged
        elif name in own and document.unique_keys:
            raise document.error_at(line, f"duplicate key {name!r}, first on line {own[name][0]}. Keep one.")
        else:
            own[name] = (line, value)
    return merged | own
