import sys
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json
from stepwatch.errors import Exit

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("doctor", epilog=options.SUITE)
@options.cases
@click.option("--probe", is_flag=True, help="Also measure each device and node, and name the odd one out.")
@options.store
@options.as_json
def command(probe: bool, workspace: "Workspace", as_json: bool, **chosen: Any) -> None:
    """Check a suite, this machine and the target.

    The checks that are quick also run before every launch. With no suite, only the machine is checked.

    \b
    Examples:
      stepwatch doctor
      stepwatch doctor nightly.yaml --target cluster --probe
    """
    from dataclasses import asdict

    from stepwatch.flows.demo import demo_case
    from stepwatch.flows.doctor import examine
    from stepwatch.reports.terminal.health import health_text
    from stepwatch.suite import find_suite

    if any(chosen[key] for key in ("suite", "tags", "target", "overrides")) or find_suite():
        cases = suites.selected_cases(**chosen)
    else:
        cases = [demo_case(chosen["accelerator"])] if probe else []
    found = examine(cases, workspace, probe, chosen["accelerator"])
    if as_json:
        print_json(**asdict(found))
    else:
        click.echo(health_text(found.checks, found.speeds))
    statuses = {health.status for health in found.checks}
    sys.exit(
        Exit.BAD_INPUT if "wrong" in statuses else Exit.SERVICE_FAILED if "broken" in statuses else Exit.OK
    )
