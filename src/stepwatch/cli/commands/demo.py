import click

from stepwatch.cli import options
from stepwatch.cli.output import print_json
from stepwatch.cli.results import finish_runs


@click.command("demo", short_help="Train a small model before and after a change, and judge it.")
@options.as_json
def command(as_json: bool) -> None:
    """Train a small transformer for real, three times before and three times after one change, and judge it.

    The change logs the median weight at every step, which looks harmless and is not. The runs stay in the local
    store, for `runs`, `show` and `check`, until `stepwatch store remove suite=stepwatch-demo`.

    \b
    Example:
      stepwatch demo
    """
    from stepwatch.flows.demo import demo
    from stepwatch.model.verdict import verdict_to_json
    from stepwatch.model.wire import run_to_json
    from stepwatch.reports.terminal.runs import figures_table
    from stepwatch.reports.terminal.verdicts import verdicts_table

    shown = demo()
    if shown.verdict is None:
        finish_runs(shown.result, as_json)
    elif as_json:
        runs = [run_to_json(run) for run in shown.result.runs]
        print_json(runs=runs, verdicts=[verdict_to_json(shown.verdict)], report=str(shown.report))
    else:
        verdict = verdicts_table([shown.verdict], ("before", "after"))
        click.echo(f"\n{figures_table(shown.result.runs)}\n\n{verdict}\n\nreport: {shown.report}")
