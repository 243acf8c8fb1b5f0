"""`stepwatch list`"""

from typing import Any

import click

from stepwatch.cli import options, suite_options


@click.command("list")
@suite_options.selection
@options.as_json
def command(as_json: bool, **selection: Any) -> None:
    """Check a suite and show its cases.

    With no suite here, or with `catalogue` for SUITE, it shows the benchmarks that come with stepwatch.

    \b
    Examples:
      stepwatch list --tags nightly
      stepwatch list catalogue --accelerator MI300X
    """
    from stepwatch.cli.output import print_json
    from stepwatch.flows.jobs import check_case
    from stepwatch.reports.cases import case_to_json, cases_table
    from stepwatch.suite.load import find_suite

    cases = suite_options.selected_cases(to_run=False, **selection)
    if selection["suite"] is None and find_suite() is None:
        click.echo(
            "There is no suite here (`stepwatch init` writes one), so this is the catalogue.", err=True
        )
    for case in cases:
        check_case(case)
    if as_json:
        print_json(cases=[case_to_json(case) for case in cases])
    else:
        click.echo(cases_table(cases))
