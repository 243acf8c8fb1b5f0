"""What `detect`, `compare` and `check` share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from stepwatch.errors import Exit

if TYPE_CHECKING:
    from stepwatch.model.verdict import Verdict


def share(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    """The callback of an option that takes `1%` or `0.01`."""
    from stepwatch.model.policy import parse_share

    try:
        return None if text is None else parse_share(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


min_change = click.option(
    "--min-change",
    metavar="SHARE",
    callback=share,
    help="The smallest change of interest, such as 1%.  [default: 0.5%]",
)


def print_verdicts(verdicts: "Sequence[Verdict]", as_json: bool, sides: tuple[str, str]) -> None:
    """Print verdicts, and end with the status of a regression if there is one."""
    from stepwatch.cli.actions import publish_verdicts
    from stepwatch.cli.output import print_json
    from stepwatch.model.verdict import verdict_to_json
    from stepwatch.reports.verdicts import verdicts_table

    if as_json:
        print_json(verdicts=[verdict_to_json(verdict) for verdict in verdicts])
    else:
        click.echo(verdicts_table(verdicts, sides))
    publish_verdicts(verdicts, sides)
    if any(verdict.verdict == "regressed" for verdict in verdicts):
        sys.exit(Exit.REGRESSION)
