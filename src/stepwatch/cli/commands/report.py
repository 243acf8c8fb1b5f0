from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json, tell
from stepwatch.cli.values import size

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("report", short_help="Write a dashboard, Markdown or JUnit XML.", epilog=options.SELECTION)
@options.selection
@options.file("--html", metavar="DIR", help="Write the dashboard, a static site.")
@click.option(
    "--max-size",
    metavar="SIZE",
    callback=size,
    help="Leave the steps of older runs out of a site that would be larger, such as 50MB. By default 1GB.",
)
@options.file("--markdown", help="Write a summary for a pull request; - is standard output.")
@options.file("--junit", help="Write JUnit XML; - is standard output.")
@click.option(
    "--comment", is_flag=True, help="In GitHub Actions, keep the summary in one pull-request comment."
)
@click.option(
    "--notify", is_flag=True, help="Post to $STEPWATCH_WEBHOOK when an incident opens, worsens or closes."
)
@click.option("--issues", is_flag=True, help="In GitHub Actions, keep one issue for each incident.")
@options.checks
@options.min_change
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    suite: str | None,
    min_change: float | None,
    workspace: "Workspace",
    as_json: bool,
    **outputs: Any,
) -> None:
    """Write what `check` finds as a dashboard, as Markdown or as JUnit XML.

    SELECTION narrows the series, as for `check`. A regression does not change the exit status.

    \b
    Examples:
      stepwatch report --html site
      stepwatch report 'llama*' --markdown - --junit verdicts.xml
    """
    if outputs["max_size"] and not outputs["html"]:
        raise click.UsageError("--max-size is for the site: give --html DIR too.")
    if not any(outputs.values()):
        raise click.UsageError(
            "Say what to write: --html DIR, --markdown FILE, --junit FILE, --comment, --notify or --issues."
        )
    if [outputs["markdown"], outputs["junit"], "-" * as_json].count("-") > 1:
        raise click.UsageError("Only one of --markdown -, --junit - and --json can have standard output.")
    from stepwatch.flows.publish.report import Wanted, report
    from stepwatch.model.verdict import verdict_to_json

    words, path = suites.judged(selection, suite)
    verdicts = report(Wanted(**outputs), words, tell, suite=path, min_change=min_change, workspace=workspace)
    if as_json:
        print_json(verdicts=[verdict_to_json(verdict) for verdict in verdicts])
