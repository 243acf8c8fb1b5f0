from typing import TYPE_CHECKING

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json, tell

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command(
    "table", short_help="Print a table of results, such as model by GPU.", epilog=options.SELECTION
)
@options.selection
@click.option(
    "--rows",
    metavar="KEY,...",
    multiple=True,
    help="What a row is, such as model,precision. By default name.",
)
@click.option(
    "--columns",
    metavar="KEY",
    default="accelerator",
    help="What a column is, such as precision, jax or a label. By default accelerator.",
)
@click.option(
    "--metric",
    metavar="NAME",
    help="The figure in the cells: any metric, or reference for the share of it. By default the throughput.",
)
@click.option(
    "--against",
    metavar="SELECTION",
    help="Give each cell as a ratio to these runs too, such as accelerator=H100, jax=0.8.1 or until=2026-03-31.",
)
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "markdown", "csv"], case_sensitive=False),
    default="text",
    help="How to print it. By default text.",
)
@options.checks
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    rows: tuple[str, ...],
    columns: str,
    metric: str | None,
    against: str | None,
    form: str,
    suite: str | None,
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """Print a table of results. A cell is the newest level of one series, with its 95% interval.

    Where several series would share a cell, its row is split by what they differ in. With until=DATE in the
    SELECTION, the table is that of that day.

    \b
    Examples:
      stepwatch table
      stepwatch table --columns jax --metric step_time --against jax=0.8.1
      stepwatch table 'llama*' --rows model,precision --format csv
    """
    if as_json and form != "text":
        raise click.UsageError("Give either --json or --format.")
    if "," in columns:
        raise click.UsageError("--columns takes one key. Give the others to --rows.")
    from stepwatch.exchange.cells import csv_text
    from stepwatch.flows.publish.table import TableRequest, results_table
    from stepwatch.reports.table import table_markdown, table_notes, table_rows, table_text, table_to_json

    words, path = suites.judged(selection, suite)
    keys = [key for text in rows for key in text.replace(",", " ").split()]
    question = TableRequest(
        selection=words,
        rows=keys or ["name"],
        columns=columns.strip(),
        metric=metric,
        against=against,
        suite=path,
    )
    results = results_table(question, workspace)
    if as_json:
        print_json(table=table_to_json(results))
    elif form == "csv":
        click.echo(csv_text(table_rows(results)), nl=False)
        tell(*table_notes(results))
    else:
        click.echo(table_markdown(results) if form == "markdown" else table_text(results))
