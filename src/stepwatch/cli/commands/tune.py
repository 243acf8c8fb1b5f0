from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import experiments, options
from stepwatch.cli.output import print_json
from stepwatch.cli.values import pairs, share

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


def _values(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The callback of `--over`. A key that is repeated has all of its values."""
    if ctx.resilient_parsing:
        return {}
    from stepwatch.flows.experiments.tune_space import values_in

    over: dict[str, tuple[str, ...]] = {}
    for text in texts:
        [(key, values)] = pairs(ctx, param, [text]).items()
        over[key.strip()] = tuple(dict.fromkeys([*over.get(key.strip(), ()), *values_in(key, values)]))
    return over


@click.command("tune", epilog=options.SUITE)
@options.cases
@click.option(
    "--over",
    metavar="KEY=VALUES",
    multiple=True,
    callback=_values,
    help="A key that --ab can vary, with its values: a,b,c or 1..32 or 8..128:8. Repeatable.",
)
@click.option("--metric", metavar="NAME", help="The figure to go by. By default throughput.")
@click.option(
    "--max-runs",
    metavar="N",
    type=click.IntRange(10, 1000),
    help="The most runs, with those that confirm the winner. By default 80.",
)
@options.budget
@options.min_change
@click.option(
    "--loss-tolerance",
    metavar="SHARE",
    callback=share,
    help="By how much a setting may move the loss curve. By default 0.5%, or more where the loss is noisy.",
)
@options.time_limits
@options.live_output
@options.leaving
@options.restart
@options.store
@options.as_json
def command(
    over: dict[str, tuple[str, ...]],
    metric: str | None,
    max_runs: int | None,
    budget: float | None,
    min_change: float | None,
    loss_tolerance: float | None,
    live_output: bool,
    dry_run: bool,
    detach: bool,
    resume: bool,
    restart: bool,
    workspace: "Workspace",
    as_json: bool,
    **chosen: Any,
) -> None:
    """Find the fastest settings that leave the loss alone.

    The winner keeps the suite's limits, and its gain is confirmed on fresh runs. With no --over, a MaxText
    benchmark gets the usual keys for its GPU. The runs enter no history.

    \b
    Examples:
      stepwatch tune tuning.yaml --over batch=1..32 --over remat=full,none --over fast_math=false,true --max-runs 30
      stepwatch tune catalogue --tags llama2_7b --accelerator MI300X --dry-run
    """
    from stepwatch.flows.experiments.runner import Detached
    from stepwatch.flows.experiments.tune import TuneQuestion, preview_tuning, tune
    from stepwatch.model.tuning import tuning_to_json
    from stepwatch.reports.terminal.tuning import tuning_text

    how = {"dry_run": dry_run, "detach": detach, "resume": resume, "restart": restart}
    controls = experiments.controls(workspace, live_output, **how, runs=max_runs, seconds=budget)
    shares = {"min_change": min_change, "loss_tolerance": loss_tolerance}
    if not resume or over or metric or any(value is not None for value in shares.values()):
        asked = TuneQuestion(subject=experiments.subject(**chosen), over=over, metric=metric, **shares)
    else:
        asked = experiments.to_resume(TuneQuestion, **chosen)
    if dry_run:
        experiments.print_preview(preview_tuning(asked, controls), as_json)
        return
    try:
        tuning = tune(asked, controls)
    except Detached:
        tuning = None
    if as_json:
        print_json(tuning=tuning and tuning_to_json(tuning))
    elif tuning:
        click.echo(tuning_text(tuning))
