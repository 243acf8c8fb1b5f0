from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import tell
from stepwatch.cli.results import print_runs

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("show", short_help="Show all that is known of one stored run.", epilog=options.SELECTION)
@options.needed_selection
@options.per_step
@click.option(
    "--all", "everything", is_flag=True, help="Leave nothing out. Every setting and package is shown."
)
@options.store
@options.as_json
def command(
    selection: tuple[str, ...], per_step: bool, everything: bool, workspace: "Workspace", as_json: bool
) -> None:
    """Show one stored run: figures, outliers, facts, diagnosis and command.

    Of several selected runs, the newest is shown. The first four characters of an id are enough.

    \b
    Examples:
      stepwatch show latest
      stepwatch show 3f9a --per-step
      stepwatch show llama2_7b,outcome!=ok
    """
    from stepwatch import rundir
    from stepwatch.flows.read.references import shares_by_run
    from stepwatch.reports.terminal.run_page import run_page
    from stepwatch.reports.terminal.runs import run_notes, steps_table

    (found,) = workspace.load(selection, limit=1)
    if as_json:
        print_runs([found], as_json, per_step)
        return
    folder = rundir.path_of(found.id)
    shares = shares_by_run([found])[found.id]
    click.echo(run_page(found, folder if folder.is_dir() else None, everything=everything, shares=shares))
    if per_step and len(found.steps):
        click.echo(f"\n{steps_table(found)}")
    tell(*run_notes([found]))
