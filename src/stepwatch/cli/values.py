"""How the text of an option becomes a value."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace

SUITE_ENDINGS = (".yaml", ".yml")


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


def size(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    """The callback of an option that takes `50MB` or `2GiB`."""
    if text is None:
        return None
    units = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([kmg]i?)b?\s*", text.lower())
    if not match or (value := int(float(match[1]) * units[f"{match[2]}b"])) <= 0:
        raise click.BadParameter(f"{text!r} is not a size; write one with its unit, such as 50MB or 2GB")
    return value


def suite_file_or_name(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    """The callback of a `--suite` that may have no file. A name becomes the file here that has it."""
    if text is None or ctx.resilient_parsing or text.lower().endswith(SUITE_ENDINGS):
        return text
    from stepwatch.suite.by_name import suite_named

    return str(suite_named(text) or text)


def suite_file(ctx: click.Context, param: click.Parameter, text: str | None) -> str | None:
    """The callback of a `--suite` whose file is needed."""
    found = suite_file_or_name(ctx, param, text)
    if found is None or ctx.resilient_parsing or found.lower().endswith(SUITE_ENDINGS):
        return found
    from pathlib import Path

    if not Path(found).exists():
        raise click.BadParameter(
            f"no suite in this folder is named {text!r}. Give its file, or select its runs with suite={text}"
        )
    return found


def workspace(ctx: click.Context, param: click.Parameter, url: str | None) -> "Workspace | None":
    """The callback of `--store`. Tab completion needs no workspace, and must not wait for its imports."""
    if ctx.resilient_parsing:
        return None
    from stepwatch.cli.suites import judged
    from stepwatch.flows.keep.workspace import Workspace

    # Without --store on the command line this is called after all that is there, the suite among it.
    _, suite = judged(ctx.params.get("selection") or (), ctx.params.get("suite"))
    return Workspace.named(url, suite if suite and suite.exists() else None)
