"""`stepwatch list`"""

from typing import Any

import click

from stepwatch.cli import options, suite_options


@click.command("list")
@suite_options.selection
@options.as_json
def command(as_json: bool, **selection: Any) -> None:
    """Check a suite and show its cases.

    \b
    Example:
      stepwatch list --tags nightly
    """
    from stepwatch.cli.output import print_json
    from stepwatch.flows.jobs import check_case
    from stepwatch.reports.cases import case_to_json, cases_table

    cases = suite_options.selected_cases(**selection)
    for case in cases:
        check_case(case)
    if as_json:
        print_json(cases=[case_to_json(case) for case in cases])
    else:
        click.echo(cases_table(cases))
