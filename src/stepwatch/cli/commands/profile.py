from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import print_json, tell_notes

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace

_STEPS = "How many steps a profile holds, where it marks none."
_COUNT = click.IntRange(1, 1_000_000)
_EPILOG = f"In place of a path, a SELECTION gives its newest profiled run. {options.SELECTION}"
_top = click.option(
    "--top",
    metavar="N",
    type=click.IntRange(min=1),
    default=15,
    help="How many kernels and ranks to list. By default 15.",
)


@click.group("profile")
def command() -> None:
    """Show where a step's time went, or what changed.

    A profile is a JAX .xplane.pb or .trace.json.gz, a PyTorch Chrome trace, rocprofv3's CSV, JSON or database, a
    folder of such files, or a stored run that was made with `run --profile`.

    \b
    Example:
      stepwatch profile diff before/ after/
    """


@command.command(epilog=_EPILOG)
@options.path("path")
@click.option("--steps", metavar="N", type=_COUNT, help=_STEPS)
@_top
@options.store
@options.as_json
def show(path: str, steps: int | None, top: int, workspace: "Workspace", as_json: bool) -> None:
    """Show each rank's time, the straggler, and the longest kernels.

    \b
    Example:
      stepwatch profile show after/trace.json --top 5
    """
    from stepwatch.flows.judge import profiles
    from stepwatch.reports.terminal.profiles import profile_text, profile_to_json

    profile = profiles.show(path, steps, workspace)
    if as_json:
        print_json(**profile_to_json(profile))
    else:
        click.echo(profile_text(profile, top))
    tell_notes(profile.notes)


@command.command(epilog=_EPILOG)
@options.sides
@click.option(
    "--steps",
    metavar="N",
    type=_COUNT,
    multiple=True,
    help=f"{_STEPS} Give it twice if A and B differ.",
)
@_top
@options.store
@options.as_json
def diff(a: str, b: str, steps: tuple[int, ...], top: int, workspace: "Workspace", as_json: bool) -> None:
    """Show which rank and kernels account for the change from A to B.

    \b
    Examples:
      stepwatch profile diff before/ after/
      stepwatch run --profile jax && stepwatch run --profile jax --set log_median=true && \\
        stepwatch profile diff setting.log_median=false setting.log_median=true
    """
    from stepwatch.flows.judge import profiles
    from stepwatch.model.verdict import difference_to_json
    from stepwatch.reports.terminal.profiles import diff_page

    difference = profiles.diff(a, b, steps, workspace)
    if as_json:
        print_json(**difference_to_json(difference))
    else:
        click.echo(diff_page(difference, top))
    tell_notes(difference.notes)
