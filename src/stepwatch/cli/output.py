"""Results go to standard output; progress and warnings go to standard error."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from stepwatch.text import printable

if TYPE_CHECKING:
    from stepwatch.model.run import Note


def print_json(**document: object) -> None:
    """Print the one strict JSON document of a command."""
    import json

    from stepwatch.model.wire import JSON_FORMAT

    text = json.dumps({"format": JSON_FORMAT, **document}, indent=2, allow_nan=False)
    click.echo(text.replace("##[", "##\\u005b"))  # the same value, but no command to GitHub's runner


def notes_to_json(notes: "Iterable[Note]") -> list[dict[str, str]]:
    return [{"code": note.code, "message": note.message} for note in notes]


def tell(*lines: str) -> None:
    """Print lines on standard error."""
    for line in lines:
        click.echo(printable(line), err=True)


def tell_notes(notes: "Iterable[Note]") -> None:
    tell(*(note.message for note in notes))


def warn(notes: "Iterable[Note]") -> None:
    tell(*(f"warning: {note.message} [{note.code}]" for note in notes))
