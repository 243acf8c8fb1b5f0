from typing import Literal

import click

from stepwatch.cli import options
from stepwatch.cli.commands import _verdicts


@click.command("detect")
@click.argument("file")
@_verdicts.min_change
@click.option(
    "--higher-is-better", is_flag=True, help="The values are rates. Changes are still given in time."
)
@click.option(
    "--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file leaves doubt."
)
@options.as_json
def command(
    file: str,
    min_change: float | None,
    higher_is_better: bool,
    decimal: Literal[".", ","] | None,
    as_json: bool,
) -> None:
    """Find where the series of a table changed level.

    FILE has the columns `series` and `value`, each series in time order; `-` is standard input. Lower is
    better. Rows count from 0 within a series.

    \b
    Example:
      stepwatch detect nightly.csv --min-change 1%
    """
    from stepwatch.cli.output import print_json
    from stepwatch.flows.detect import detect_table
    from stepwatch.model.policy import Policy
    from stepwatch.reports.detections import detections_table, detections_to_json
    from stepwatch.reports.text import printable

    least = Policy.min_change if min_change is None else min_change
    found = detect_table(file, least, higher_is_better=higher_is_better, decimal=decimal)
    for note in found.warnings:
        click.echo(f"warning: {printable(note.message)}", err=True)
    if as_json:
        print_json(series=detections_to_json(found.series))
    else:
        click.echo(detections_table(found.series))
