"""The arguments of every command that picks cases from a suite."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stepwatch.cli import options

if TYPE_CHECKING:
    from stepwatch.suite.cases import Case

_Command = TypeVar("_Command", bound=Callable[..., Any])


def duration(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    """The callback of a time limit. As in MAD, 0 is none and -1 is the benchmark's own."""
    if value is None or value == "-1":
        return None
    from stepwatch.model.fields import parse_duration

    try:
        return parse_duration(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def selection(command: _Command) -> _Command:
    """Adds SUITE, --tags, --target, --accelerator and --set, to be handed on to `selected_cases`."""
    decorators = [
        click.argument("suite", required=False, type=click.Path()),
        click.option(
            "--tags",
            metavar="TAG,...",
            multiple=True,
            help="Only benchmarks with any of these tags or names.",
        ),
        click.option("--target", metavar="NAME", help="Where to run. By default the suite's first target."),
        options.accelerator,
        click.option(
            "--set",
            "overrides",
            metavar="KEY=VALUE",
            multiple=True,
            callback=options.pairs,
            help="Change a setting, matrix.KEY, env.NAME or source.NAME. Repeatable.",
        ),
    ]
    for decorator in reversed(decorators):
        command = decorator(command)
    return command


def selected_cases(suite: str | None, to_run: bool = True, **chosen: Any) -> "list[Case]":
    """The cases that those arguments pick. Further keywords are fields of `Selection`."""
    from stepwatch.cli.output import print_notes
    from stepwatch.flows.selecting import select, suite_at
    from stepwatch.suite.cases import Selection

    selection = Selection(**chosen)
    if selection.tags and suite and suite.isalnum() and suite != "catalogue" and not os.path.exists(suite):  # noqa: PTH110
        raise click.UsageError(
            f"there is no suite {suite!r}. For several tags: --tags {selection.tags[-1]},{suite}"
        )
    cases, notes = select(suite_at(suite, or_catalogue=bool(selection.tags) or not to_run), selection, to_run)
    print_notes(notes)
    return cases
