from typing import Literal

import click

from stepwatch.cli import options
from stepwatch.cli.output import print_json, warn


@click.command("detect")
@options.path("file")
@options.min_change
@click.option(
    "--higher-is-better", is_flag=True, help="The values are rates. Changes are still given in time."
)
@options.decimal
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
    from stepwatch.flows.judge.detect import detect_table
    from stepwatch.model.policy import Policy
    from stepwatch.reports.terminal.detections import detections_table, detections_to_json

    least = Policy.min_change if min_change is None else min_change
    found = detect_table(file, least, higher_is_better=higher_is_better, decimal=decimal)
    warn(found.warnings)
    if as_json:
        print_json(series=detections_to_json(found.series))
    else:
        click.echo(detections_table(found.series))
