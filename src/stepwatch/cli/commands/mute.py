from typing import TYPE_CHECKING

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json, tell

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("mute", short_help="Let a case fail nothing for a while.", epilog=options.SELECTION)
@options.needed_selection
@click.option("--until", metavar="WHEN", help="A date, or a length of time such as 14d.")
@options.reason
@click.option("--undo", is_flag=True, help="Take the decision back. The selected cases can fail again.")
@options.checks
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    until: str | None,
    reason: str,
    undo: bool,
    suite: str | None,
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """Mute the selected cases: they are judged and shown, and neither fail the gate nor get posted until then.

    \b
    Examples:
      stepwatch mute mixtral_8x7b --until 14d --reason "flaky until the driver is updated"
      stepwatch mute mixtral_8x7b --undo
    """
    from stepwatch.flows.judge.decide import Triage, end_of_mute

    if undo == (until is not None):
        raise click.UsageError("Give --until, such as 14d or 2027-03-31, or else --undo.")
    words, path = suites.judged(selection, suite)
    end = None if until is None else end_of_mute(until)
    names = [verdict.name for verdict in Triage(workspace, path).mute(words, end, reason)]
    if as_json:
        print_json(cases=names, until=end and end.isoformat())
    done = f"Muted until {end:%Y-%m-%d %H:%M} UTC" if end else "No longer muted"
    tell(f"{done}: {', '.join(names)}" if names else "No selected case was muted.")
