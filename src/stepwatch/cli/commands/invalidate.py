from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import tell
from stepwatch.cli.results import list_runs
from stepwatch.text import count

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("invalidate", short_help="Keep runs, and judge without them.", epilog=options.SELECTION)
@options.needed_selection
@options.reason
@click.option("--undo", is_flag=True, help="Take the decision back. The selected runs count again.")
@options.store
@options.as_json
def command(
    selection: tuple[str, ...], reason: str, undo: bool, workspace: "Workspace", as_json: bool
) -> None:
    """Set the selected runs aside: they stay stored, and no verdict or incident rests on them.

    \b
    Examples:
      stepwatch invalidate gpt3_6b latest --reason "another job shared the GPU"
      stepwatch invalidate gpt3_6b --undo
    """
    from stepwatch.flows.judge.decide import Triage

    runs = Triage(workspace).invalidate(selection, reason, undo=undo)
    list_runs(runs, as_json)
    amount = count(len(runs), "run")
    tell(
        f"Brought back {amount}."
        if undo
        else f"Set {amount} aside. The same selection with --undo brings them back."
    )
