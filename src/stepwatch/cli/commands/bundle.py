from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import notes_to_json, print_json, tell, tell_notes

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("bundle", short_help="Pack a regression for an upstream bug report.", epilog=options.SELECTION)
@options.selection
@options.output("By default incident.zip.", default="incident.zip")
@options.store
@options.as_json
def command(selection: tuple[str, ...], output: str, workspace: "Workspace", as_json: bool) -> None:
    """Pack open regressions for a bug report: verdict, facts, commands, logs and profiles, with secrets masked.

    SELECTION narrows the series, as it does for `check`.

    \b
    Example:
      stepwatch bundle llama2_7b --output llama.zip
    """
    from stepwatch.flows.publish.bundle import bundle
    from stepwatch.services.outputs import output_file

    notes = bundle(selection, output_file(output), workspace)
    if as_json:
        print_json(output=output, notes=notes_to_json(notes))
    tell_notes(notes)
    tell(f"Wrote {output}. Host names and paths are still in it: look before you publish it.")
