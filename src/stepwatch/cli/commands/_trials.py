"""What `run --ab` and `bisect` share."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options, suite_options
from stepwatch.errors import Exit

if TYPE_CHECKING:
    from stepwatch.flows.ab import Compared
    from stepwatch.flows.trials import Trials
    from stepwatch.suite.cases import Selection
    from stepwatch.suite.schema import Suite

max_pairs = click.option(
    "--max-pairs",
    metavar="N",
    type=click.IntRange(4, 1000),
    help="The most pairs of runs in one comparison.  [default: 30]",
)
budget = click.option(
    "--budget", metavar="TIME", callback=suite_options.duration, help="Stop starting runs after so long."
)


def variants(ctx: click.Context, param: click.Parameter, values: Sequence[str]) -> list[dict[str, str]]:
    """The callback of `--ab`: nothing, or A and B. A key that is given twice has its value in each."""
    a: dict[str, str] = {}
    b: dict[str, str] = {}
    for text in values:
        [(key, value)] = options.pairs(ctx, param, (text,)).items()
        if key in a:
            raise click.BadParameter(f"{key} is given three times, and there are two variants")
        if key in b:
            a[key] = b[key]
        b[key] = value
    return [a, b] if b else []


def selected(suite: str | None, **chosen: Any) -> "tuple[Suite, Selection]":
    """What the arguments of `suite_options.selection` name."""
    from stepwatch.flows.selecting import suite_at
    from stepwatch.suite.cases import Selection

    selection = Selection(**chosen)
    return suite_at(suite, or_catalogue=bool(selection.tags)), selection


def trials(
    trial: str, store: str | None, pairs: int | None = None, seconds: float | None = None, raw: bool = False
) -> "Trials":
    from stepwatch.flows.trials import Budget, Trials
    from stepwatch.reports.progress import Display

    return Trials(trial, store, Display(raw=raw), Budget(pairs=pairs or Budget.pairs, seconds=seconds))


def finish_ab(compared: "Compared", as_json: bool) -> None:
    """Print the verdicts, and end with the status of the worst that happened."""
    from stepwatch.cli.commands._verdicts import print_verdicts

    print_verdicts(compared.verdicts, as_json, ("A", "B"))
    if compared.interrupted:
        sys.exit(Exit.INTERRUPTED)
    if any(note.code == "no-good-run" for verdict in compared.verdicts for note in verdict.reasons):
        sys.exit(Exit.RUN_FAILED)
