"""`stepwatch show`."""

import click

from stepwatch.cli import options


@click.command("show")
@click.argument("run", nargs=-1, required=True)
@click.option("--per-step", is_flag=True, help="Also print every step.")
@click.option("--all", "everything", is_flag=True, help="Also print every setting and package.")
@options.store
@options.as_json
def command(run: tuple[str, ...], per_step: bool, everything: bool, store: str | None, as_json: bool) -> None:
    """Show one stored run: figures, outliers, facts, diagnosis and command.

    RUN is an id or its beginning, or a selection as for `stepwatch runs`, of which the newest is shown.

    \b
    Examples:
      stepwatch show latest
      stepwatch show 3f9a --per-step
      stepwatch show llama2_7b,outcome!=ok
    """
    from stepwatch import rundir
    from stepwatch.cli.output import print_json
    from stepwatch.flows.storing import load
    from stepwatch.model.wire import run_to_json, steps_to_json
    from stepwatch.reports.run_page import run_page
    from stepwatch.reports.runs import run_notes, steps_table

    (found,) = load(run, store, limit=1)
    if as_json:
        print_json(runs=[run_to_json(found) | ({"per_step": steps_to_json(found.steps)} if per_step else {})])
        return
    folder = rundir.path_of(found.id)
    click.echo(run_page(found, folder if folder.is_dir() else None, everything=everything))
    if per_step and len(found.steps):
        click.echo(f"\n{steps_table(found)}")
    for line in run_notes([found]):
        click.echo(line, err=True)
