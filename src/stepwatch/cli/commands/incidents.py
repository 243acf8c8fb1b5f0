from typing import TYPE_CHECKING

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json, tell, warn
from stepwatch.text import count

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command(
    "incidents", short_help="List the open incidents, or all there have been.", epilog=options.SELECTION
)
@options.selection
@click.option("--all", "everything", is_flag=True, help="Leave nothing out. Closed incidents are listed too.")
@options.checks
@options.min_change
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    everything: bool,
    suite: str | None,
    min_change: float | None,
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """List the incidents of the selected series, oldest first. It only reads, and an incident is no exit status.

    Each opened on the night on which `check` would first have failed, so imported history has them too.

    \b
    Examples:
      stepwatch incidents
      stepwatch incidents 'llama*' --all
    """
    from stepwatch.flows.judge.decide import Triage
    from stepwatch.model.incident import incident_to_json
    from stepwatch.reports.terminal.incidents import incidents_table

    words, path = suites.judged(selection, suite)
    checked = Triage(workspace, path, min_change).judged(words)
    incidents = [each for each in checked.incidents if everything or each.state == "open"]
    if as_json:
        print_json(incidents=[incident_to_json(incident) for incident in incidents])
    elif incidents:
        click.echo(incidents_table(incidents))
    warn(checked.warnings)
    hidden = len(checked.incidents) - len(incidents)
    closed = f" `--all` lists {count(hidden, 'closed one')}." if hidden else ""
    still_open = sum(incident.state == "open" for incident in incidents)
    tell(f"{count(still_open, 'open incident')}; {count(len(checked.series), 'case')} judged.{closed}")
