"""`stepwatch runs`."""

import click

from stepwatch.cli import options

_LISTED = 20


@click.command("runs")
@click.argument("selection", nargs=-1)
@click.option(
    "-n",
    "--limit",
    metavar="N",
    type=click.IntRange(0, 10**9),
    help=f"Only the newest N; 0 for all. By default {_LISTED}, and all with --json.",
)
@options.store
@options.as_json
def command(selection: tuple[str, ...], limit: int | None, store: str | None, as_json: bool) -> None:
    """List stored runs, the newest last.

    A SELECTION is made of names, run ids and KEY=VALUE terms, joined by commas or spaces. A key is a label,
    a fact, a package, or one of suite, branch, outcome, since, until and latest (so many of each case).

    \b
    Examples:
      stepwatch runs
      stepwatch runs 'llama*' jax=0.8.2 branch=main since=7d
      stepwatch runs outcome!=ok,latest=3
    """
    from stepwatch.cli.output import print_runs
    from stepwatch.flows.storing import browse
    from stepwatch.reports.listing import listing

    runs, remark = browse(selection, store, _LISTED if limit is None and not as_json else limit or None)
    if as_json:
        print_runs(runs, as_json)
    elif runs:
        click.echo(listing(runs))
    if remark:
        click.echo(remark, err=True)
