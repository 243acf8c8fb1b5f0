"""How the text of an option becomes a value."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


def pairs(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, str]:
    """The callback of a repeatable KEY=VALUE option."""
    found = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        found[key] = value
    return found


def duration(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    """The callback of a time limit. As in MAD, 0 is none and -1 is the benchmark's own."""
    if text is None or text == "-1":
        return None
    from stepwatch.model.fields import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def share(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes `1%` or `0.01`."""
    if text is None:
        return None
    from stepwatch.model.policy import parse_share

    try:
        return parse_share(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def workspace(ctx: click.Context, param: click.Parameter, url: str | None) -> "Workspace | None":
    """The callback of `--store`. Tab completion needs no workspace, and must not wait for its imports."""
    if ctx.resilient_parsing:
        return None
    from stepwatch.flows.keep.workspace import Workspace

    return Workspace(url)
