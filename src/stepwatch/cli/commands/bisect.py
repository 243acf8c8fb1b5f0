import re
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import experiments, options
from stepwatch.cli.output import print_json

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("bisect", epilog=options.SUITE)
@options.cases
@click.option("--good", metavar="REF", help="The commit before the change.")
@click.option("--bad", metavar="REF", help="The commit after it. By default HEAD, or the source's ref.")
@click.option(
    "--over", metavar="KEY", help="What varies: commit, image or any key of --set. By default commit."
)
@click.option("--values", metavar="A,B,...", multiple=True, help="The values of --over, in order.")
@options.key_values("--change", "changes", help="One of a set of changes to search. Repeatable.")
@click.option(
    "--figure",
    metavar="NAME",
    help="What changed: any metric, or outcome. By default step_time, or what the failed check watches.",
)
@options.min_change
@options.max_pairs
@options.budget
@options.time_limits
@options.live_output
@options.leaving
@options.restart
@options.store
@options.as_json
def command(
    good: str | None,
    bad: str | None,
    over: str | None,
    values: tuple[str, ...],
    changes: dict[str, str],
    figure: str | None,
    min_change: float | None,
    max_pairs: int | None,
    budget: float | None,
    live_output: bool,
    dry_run: bool,
    detach: bool,
    resume: bool,
    restart: bool,
    workspace: "Workspace",
    as_json: bool,
    **chosen: Any,
) -> None:
    """Find the commit, image or flag that caused a change.

    With no --good, --values or --change, it searches what changed in the worst open regression. After an
    interruption, the same command or --resume carries on. Your checkout is only read.

    \b
    Examples:
      stepwatch bisect --tags llama
      stepwatch bisect --good v1.4 --bad main
      stepwatch bisect --over source.maxtext --good 3fa9c1d
      stepwatch bisect images.yaml --over image --values jax:0301,jax:0302,jax:0303
      stepwatch bisect --change remat_policy=full --change 'env.XLA_FLAGS=--xla_a=1 --xla_b=2'
    """
    from stepwatch.flows.experiments.bisect import bisect, preview_bisection
    from stepwatch.flows.experiments.bisect_points import BisectQuestion
    from stepwatch.flows.experiments.runner import Detached
    from stepwatch.model.bisection import bisection_to_json
    from stepwatch.reports.terminal.bisection import bisection_text

    if sum(map(bool, (good or bad, values, changes))) > 1 or (changes and over):
        raise click.UsageError("Search one thing: commits (--good), a list (--values) or a set (--change).")
    if good == "" or (bad and not good):
        raise click.UsageError("Give --good: a commit from before the change.")
    if values and not over:
        raise click.UsageError("--values needs --over, as in --over image.")
    if len(values) == 1:  # a list of lines keeps its commas
        words = re.split("\n" if "\n" in values[0].strip() else ",", values[0].lstrip("\ufeff"))
        values = tuple(filter(None, map(str.strip, words))) or values
    how = {"dry_run": dry_run, "detach": detach, "resume": resume, "restart": restart}
    controls = experiments.controls(workspace, live_output, **how, pairs=max_pairs, seconds=budget)
    if not resume or any((over, good, values, changes, figure, min_change is not None)):
        own = {"over": over, "good": good, "bad": bad, "figure": figure}
        subject = experiments.subject(**chosen)
        asked = BisectQuestion(subject=subject, **own, values=values, changes=changes, min_change=min_change)
    else:
        asked = experiments.to_resume(BisectQuestion, **chosen)
    if dry_run:
        experiments.print_preview(preview_bisection(asked, controls), as_json)
        return
    try:
        found = bisect(asked, controls)
    except Detached:
        found = None
    if as_json:
        print_json(bisection=found and bisection_to_json(found))
    elif found:
        click.echo(bisection_text(found))
