import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import print_json
from stepwatch.cli.results import finish_comparison, finish_runs
from stepwatch.cli.values import pairs
from stepwatch.text import inert, printable

if TYPE_CHECKING:
    from stepwatch.flows.execute.run import DryRun
    from stepwatch.flows.keep.workspace import Workspace


def _variants(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> list[dict[str, str]]:
    """The callback of `--ab`: nothing, or A and B. A key that is given twice has its value in each."""
    a: dict[str, str] = {}
    b: dict[str, str] = {}
    for text in texts:
        [(key, value)] = pairs(ctx, param, [text]).items()
        if key in a:
            raise click.BadParameter(f"{key} is given three times, and there are two variants")
        if key in b:
            a[key] = b[key]
        b[key] = value
    return [a, b] if b else []


@click.command("run", epilog=options.SUITE)
@options.cases
@click.option("--repeat", metavar="N", type=click.IntRange(1, 1000), default=1, help="Run each case N times.")
@options.time_limits
@options.live_output
@click.option("--keep-model-dir", is_flag=True, help="Keep each run's work folder.")
@options.dry_run
@click.option("--detach", is_flag=True, help="Submit to Slurm or Kubernetes, and leave the rest to --resume.")
@click.option("--resume", is_flag=True, help="Carry on after an interruption: no finished case runs again.")
@click.option(
    "--ab",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_variants,
    help="Run the suite (A) and the suite with this change (B) in turn, until they can be judged. Repeatable.",
)
@options.max_pairs
@options.budget
@options.min_change
@options.per_token
@options.profile
@options.store
@options.as_json
def command(
    repeat: int,
    live_output: bool,
    keep_model_dir: bool,
    dry_run: bool,
    detach: bool,
    resume: bool,
    ab: list[dict[str, str]],
    max_pairs: int | None,
    budget: float | None,
    min_change: float | None,
    per_token: bool,
    profile: str | None,
    workspace: "Workspace",
    as_json: bool,
    **chosen: Any,
) -> None:
    """Run a suite, read every step and store the results.

    A case that fails stops no other. --max-pairs, --budget, --min-change and --per-token go with --ab.

    \b
    Examples:
      stepwatch run
      stepwatch run nightly.yaml --tags llama --target mi300x --set steps=50 --repeat 3
      stepwatch run --tags llama --ab remat_policy=full --budget 2h
    """
    from pathlib import Path

    from stepwatch.flows.execute import run as flow
    from stepwatch.reports.terminal.progress import Display
    from stepwatch.suite.load import load_suite

    if resume and (dry_run or detach):
        raise click.UsageError("--resume waits for jobs that are already planned: no --dry-run or --detach.")
    if ab and (resume or detach or keep_model_dir or repeat > 1):
        raise click.UsageError(
            "--ab takes --max-pairs, and no --repeat, --resume, --detach or --keep-model-dir."
        )
    if not ab and (max_pairs or budget or per_token or min_change is not None):
        raise click.UsageError("--max-pairs, --budget, --min-change and --per-token need --ab.")
    how = flow.RunOptions(repeat=repeat, workspace=workspace, keep_work=keep_model_dir, detach=detach)
    if resume:
        name = load_suite(Path(chosen["suite"])).name if chosen["suite"] else None
        finish_runs(flow.resume(name, workspace, Display(raw=live_output)), as_json)
    elif ab:
        from stepwatch.flows.experiments.ab import run_ab, sides

        both = sides(*suites.selected(**chosen), *ab)
        if dry_run:
            _print_dry_run(flow.dry_run([case for pair in both for case in pair], how), as_json)
        else:
            trials = suites.trials("ab", workspace, live_output, max_pairs, budget)
            compared = run_ab(both, trials, min_change=min_change, per_token=per_token, profile=profile)
            finish_comparison(compared.verdicts, as_json, compared.interrupted)
    else:
        cases = [
            case.changed(profile=profile) if profile else case for case in suites.selected_cases(**chosen)
        ]
        if dry_run:
            _print_dry_run(flow.dry_run(cases, how), as_json)
        else:
            finish_runs(flow.run_cases(cases, how, Display(raw=live_output)), as_json)


def _print_dry_run(planned: "DryRun", as_json: bool) -> None:
    """Print the commands of each build and job."""
    for warning in planned.warnings:
        click.echo(f"stepwatch: {printable(warning)}", err=True)
    if as_json:
        jobs = [
            {
                "name": launch.declared.name,
                "labels": dict(launch.declared.labels),
                "argv": launch.job.argv,
                "env": dict(launch.job.env),
                "secrets": launch.job.secrets,
                "workdir": launch.job.workdir,
                "nodes": launch.job.nodes,
                "timeout": launch.job.timeout,
                "launch": text,
            }
            for launch, text in planned.jobs
        ]
        print_json(
            runs=[], builds=[{"name": name, "launch": text} for name, text in planned.builds], jobs=jobs
        )
        return
    shown = inert if os.environ.get("GITHUB_ACTIONS") else str  # elsewhere a command must be exact
    for name, text in planned.builds:
        click.echo(f"# {printable(name)}\n{shown(text)}\n")
    for launch, text in planned.jobs:
        secrets = f" (secrets: {', '.join(launch.job.secrets)})" if launch.job.secrets else ""
        click.echo(f"# {printable(launch.job.name)}{secrets}\n{shown(text)}\n")
