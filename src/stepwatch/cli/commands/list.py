from typing import Any

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json, tell


@click.command("list", epilog=options.SUITE)
@options.cases
@options.as_json
def command(as_json: bool, **chosen: Any) -> None:
    """Check a suite and show its cases.

    With no suite here, or with `catalogue` for SUITE, it shows the benchmarks that come with stepwatch.

    \b
    Examples:
      stepwatch list --tags llama
      stepwatch list catalogue --accelerator MI300X
    """
    from stepwatch.flows.plan.jobs import check_case
    from stepwatch.reports.terminal.cases import case_to_json, cases_table
    from stepwatch.suite import find_suite

    cases = suites.selected_cases(to_run=False, **chosen)
    if chosen["suite"] is None and find_suite() is None:
        tell("There is no suite here (`stepwatch init` writes one), so this is the catalogue.")
    for case in cases:
        check_case(case)
    if as_json:
        print_json(cases=[case_to_json(case) for case in cases])
    else:
        click.echo(cases_table(cases))
