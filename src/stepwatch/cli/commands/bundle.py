"""`stepwatch bundle`"""

import click

from stepwatch.cli import options


@click.command("bundle", short_help="Pack a regression for an upstream bug report.")
@click.argument("selection", nargs=-1)
@click.option(
    "--output", "-o", metavar="FILE", default="incident.zip", show_default=True, help="The zip to write."
)
@options.store
def command(selection: tuple[str, ...], output: str, store: str | None) -> None:
    """Pack open regressions for a bug report: verdict, facts, commands, logs and profiles, with secrets masked.

    SELECTION narrows the series, as it does for `check`.

    \b
    Example:
      stepwatch bundle llama2_7b --output llama.zip
    """
    from stepwatch.cli.output import print_notes
    from stepwatch.flows.bundle import bundle
    from stepwatch.flows.export import output_file

    print_notes(bundle(selection, output_file(output), store))
    click.echo(f"Wrote {output}. Host names and paths are still in it: look before you publish it.", err=True)
