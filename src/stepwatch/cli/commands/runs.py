from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import tell
from stepwatch.cli.results import list_runs

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace

_LISTED = 20


@click.command("runs", epilog=options.SELECTION)
@options.selection
@click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(0, 10**9),
    help=f"Only the newest N; 0 for all. By default {_LISTED}, and all with --json.",
)
@options.store
@options.as_json
def command(selection: tuple[str, ...], limit: int | None, workspace: "Workspace", as_json: bool) -> None:
    """List stored runs, the newest last.

    \b
    Examples:
      stepwatch runs
      stepwatch runs 'llama*' jax=0.8.2 branch=main since=7d
      stepwatch runs outcome!=ok,latest=3
    """

    runs, remark = workspace.browse(selection, _LISTED if limit is None and not as_json else limit or None)
    list_runs(runs, as_json)
    if remark:
        tell(remark)
