"""`stepwatch run`"""

from typing import Any

import click

from stepwatch.cli import options, suite_options
from stepwatch.cli.commands import _trials, _verdicts


@click.command("run")
@suite_options.selection
@click.option("--repeat", metavar="N", type=click.IntRange(1, 1000), default=1, help="Run each case N times.")
@click.option(
    "--timeout",
    metavar="TIME",
    callback=suite_options.duration,
    help="The limit of each run: 30m, or seconds.",
)
@click.option(
    "--hang-timeout",
    metavar="TIME",
    callback=suite_options.duration,
    help="End a run with no new step for so long.",
)
@click.option("--live-output", is_flag=True, help="Pass on what the jobs print.")
@click.option("--keep-model-dir", is_flag=True, help="Keep each run's work folder.")
@click.option("--dry-run", is_flag=True, help="Print the commands, and run nothing.")
@click.option("--detach", is_flag=True, help="Submit to Slurm or Kubernetes, and leave the rest to --resume.")
@click.option("--resume", is_flag=True, help="Carry on after an interruption: no finished case runs again.")
@click.option(
    "--ab",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_trials.variants,
    help="Run the suite (A) and the suite with this change (B) in turn, until they can be judged. Repeatable.",
)
@_trials.max_pairs
@_trials.budget
@_verdicts.min_change
@click.option(
    "--per-token", is_flag=True, help="With --ab: go by tokens/s per device, even across workloads."
)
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
    store: str | None,
    as_json: bool,
    **selection: Any,
) -> None:
    """Run a suite, read every step and store the results.

    SUITE is a file or a folder; by default suite.yaml here.

    \b
    Examples:
      stepwatch run
      stepwatch run nightly.yaml --tags llama --target mi300x --set steps=50 --repeat 3
      stepwatch run --tags llama --ab remat_policy=full --budget 2h
    """
    from stepwatch.cli import running
    from stepwatch.flows import run as flow
    from stepwatch.reports.progress import Display

    how = flow.Options(repeat=repeat, store=store, keep_work=keep_model_dir, detach=detach)
    display = Display(raw=live_output)
    if resume and (dry_run or detach):
        raise click.UsageError("--resume waits for jobs that are already planned: no --dry-run or --detach.")
    if ab and (resume or detach or keep_model_dir or repeat > 1):
        raise click.UsageError(
            "--ab takes --max-pairs, and no --repeat, --resume, --detach or --keep-model-dir."
        )
    if not ab and (max_pairs or budget or per_token or min_change is not None):
        raise click.UsageError("--max-pairs, --budget, --min-change and --per-token need --ab.")
    if ab:
        from stepwatch.flows.ab import run_ab, sides

        pairs = sides(*_trials.selected(**selection), *ab)
        if dry_run:
            running.print_dry_run(flow.dry_run([case for pair in pairs for case in pair], how), as_json)
        else:
            trials = _trials.trials("ab", store, max_pairs, budget, live_output)
            compared = run_ab(pairs, trials, min_change=min_change, per_token=per_token, profile=profile)
            _trials.finish_ab(compared, as_json)
        return
    if resume:
        running.finish(flow.resume(running.suite_name(selection["suite"]), store, display), as_json)
        return
    cases = [
        case.changed(profile=profile) if profile else case
        for case in suite_options.selected_cases(**selection)
    ]
    if dry_run:
        running.print_dry_run(flow.dry_run(cases, how), as_json)
    else:
        running.finish(flow.run_cases(cases, how, display), as_json)
