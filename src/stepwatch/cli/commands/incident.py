from typing import TYPE_CHECKING

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("incident", short_help="Show an incident, or decide on it.", epilog=options.SELECTION)
@options.path("which", metavar="ID... | SELECTION", nargs=-1, required=True)
@click.option(
    "--owner", metavar="NAME", help="Who looks after it. An empty name gives it back to the suite's owner."
)
@click.option("--ticket", metavar="URL", help="Where it is tracked. An empty one removes the link.")
@click.option("--note", metavar="NOTE", help="Add a note. An empty one takes the last note back.")
@click.option("--accept", metavar="REASON", help="Accept the selected regressions as the new normal.")
@click.option("--invalid", metavar="REASON", help="Close it: it is a false alarm.")
@click.option("--reopen", is_flag=True, help="Undo --accept or --invalid.")
@options.checks
@options.min_change
@options.store
@options.as_json
def command(
    which: tuple[str, ...],
    reopen: bool,
    suite: str | None,
    min_change: float | None,
    workspace: "Workspace",
    as_json: bool,
    **texts: str | None,
) -> None:
    """Show an incident, after recording what is said of it, with who said it and when.

    A SELECTION means all open incidents of its series; with --reopen, all that a decision closed.

    \b
    Examples:
      stepwatch incident llama2_7b
      stepwatch incident llama2_7b --owner ml-perf --note "began with the JAX upgrade"
      stepwatch incident 'llama*' --accept "larger vocabulary"
    """
    from stepwatch.flows.judge.decide import Triage, said
    from stepwatch.model.incident import incident_to_json
    from stepwatch.reports.terminal.incidents import incident_page, incidents_table

    words, path = suites.judged(which, suite)
    incidents = Triage(workspace, path, min_change).incidents(words, said(reopen=reopen, **texts))
    if as_json:
        print_json(incidents=[incident_to_json(incident) for incident in incidents])
    elif incidents:
        click.echo(incident_page(incidents[0]) if len(incidents) == 1 else incidents_table(incidents))
