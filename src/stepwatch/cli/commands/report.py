import click

from stepwatch.cli import options


@click.command("report")
@click.argument("selection", nargs=-1)
@click.option("--html", metavar="DIR", required=True, help="Write the dashboard, a static site.")
@options.store
def command(selection: tuple[str, ...], html: str, store: str | None) -> None:
    """Write what `check` finds as a dashboard.

    \b
    Example:
      stepwatch report --html site
    """
    from pathlib import Path

    from stepwatch.flows.report import write_site

    click.echo(write_site(Path(html), selection, store_url=store))
