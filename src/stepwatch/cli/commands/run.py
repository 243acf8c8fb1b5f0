from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import experiments, options, suites
from stepwatch.cli.output import print_json, warn
from stepwatch.cli.results import finish_comparison, finish_runs
from stepwatch.cli.values import pairs

if TYPE_CHECKING:
    from stepwatch.flows.execute.run import DryRun, SuiteResult
    from stepwatch.flows.experiments.ab import AbQuestion
    from stepwatch.flows.experiments.runner import Controls
    from stepwatch.flows.keep.workspace import Workspace


def _variants(ctx: click.Context, param: click.Parameter, texts: Sequence[str]) -> tuple[dict[str, str], ...]:
    """The callback of `--ab`: nothing, or A and the others.

    A key that is repeated has a value for each variant. One that is given once is in all but A.
    """
    values: dict[str, list[str]] = {}
    for text in texts:
        [(key, value)] = pairs(ctx, param, [text]).items()
        values.setdefault(key, []).append(value)
    repeated = {key: each for key, each in values.items() if len(each) > 1}
    counts = {len(each) for each in repeated.values()} or {2}
    if len(counts) > 1:
        raise click.BadParameter(f"{' and '.join(repeated)} need as many values each: one for every variant")
    once = {key: each[0] for key, each in values.items() if key not in repeated}
    first, *others = ({key: each[n] for key, each in repeated.items()} for n in range(counts.pop()))
    return (first, *(once | other for other in others)) if values else ()


@click.command("run", epilog=options.SUITE)
@options.cases
@click.option("--repeat", metavar="N", type=click.IntRange(1, 1000), default=1, help="Run each case N times.")
@options.time_limits
@options.live_output
@click.option("--keep-model-dir", is_flag=True, help="Keep each run's work folder.")
@click.option("--trial", is_flag=True, help="These runs are an experiment, and enter no history.")
@click.option(
    "--record",
    is_flag=True,
    help="Let these runs count in history although --set changed a setting or a variable.",
)
@options.suspects
@options.leaving
@click.option(
    "--ab",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_variants,
    help="Run the suite (A) and the suite with this change (B) in turn, until they can be judged. "
    "Repeat a key to give A's value, and then each that is to be compared with it.",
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
    trial: bool,
    record: bool,
    suspects: dict[str, str],
    dry_run: bool,
    detach: bool,
    resume: bool,
    ab: tuple[dict[str, str], ...],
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
    from stepwatch.flows.execute import run as flow
    from stepwatch.reports.terminal.progress import Display

    asked = _ab_question(ab, min_change, per_token, profile, resume, chosen)
    if asked and (keep_model_dir or repeat > 1):
        raise click.UsageError("--ab takes --max-pairs, and no --repeat or --keep-model-dir.")
    if suspects and (asked or resume):
        raise click.UsageError("--suspect is for new runs of the history: no --ab or --resume.")
    if record and (trial or asked):
        raise click.UsageError(
            "--record lets runs count in history, which those of --trial and --ab never do."
        )
    if not asked and (max_pairs or budget or per_token or min_change is not None):
        raise click.UsageError("--max-pairs, --budget, --min-change and --per-token need --ab.")
    if asked:
        how = {"dry_run": dry_run, "detach": detach, "resume": resume}
        _compare(
            asked,
            experiments.controls(workspace, live_output, **how, pairs=max_pairs, seconds=budget),
            dry_run,
            as_json,
        )
    elif resume and (dry_run or detach):
        raise click.UsageError("--resume waits for jobs that are already planned: no --dry-run or --detach.")
    elif resume:
        result = flow.resume(_suite_name(chosen["suite"]), workspace, Display(raw=live_output))
        _finish(result, chosen["suite"], workspace, as_json)
    else:
        cases = [
            case.changed(profile=profile) if profile else case for case in suites.selected_cases(**chosen)
        ]
        run_options = flow.RunOptions(
            repeat=repeat,
            workspace=workspace,
            keep_work=keep_model_dir,
            trial=flow.MANUAL if trial else None,
            record=record,
            suspects=suspects,
            detach=detach,
        )
        if dry_run:
            _print_plan(flow.dry_run(cases, run_options), workspace, as_json)
        else:
            result = flow.run_cases(cases, run_options, Display(raw=live_output))
            _finish(result, chosen["suite"], workspace, as_json)


def _print_plan(planned: "DryRun", workspace: "Workspace", as_json: bool) -> None:
    from stepwatch.flows.publish.estimate import estimate
    from stepwatch.text import printable

    found = estimate([launch for launch, _ in planned.jobs], workspace)
    experiments.print_dry_run(planned, as_json, estimate=found and found.to_json())
    for line in found.lines() if found and not as_json else ():
        click.echo(f"# {printable(line)}")


def _finish(result: "SuiteResult", suite: str | None, workspace: "Workspace", as_json: bool) -> None:
    if any(run.trial is None for run in result.runs) and not (result.error or result.interrupted):
        from stepwatch.flows.judge.record import record_all

        warn(record_all(workspace, suites.judged([suite] if suite else [], None)[1]))
    finish_runs(result, as_json)


def _suite_name(suite: str | None) -> str | None:
    from stepwatch.flows.plan.selecting import suite_at

    return suite_at(suite, or_catalogue=False).name if suite else None


def _ab_question(
    variants: tuple[dict[str, str], ...],
    min_change: float | None,
    per_token: bool,
    profile: str | None,
    resume: bool,
    chosen: dict[str, Any],
) -> "AbQuestion | None":
    """The one that `--ab` asks, or else the one to resume. Plain runs that are unfinished go first."""
    if not (variants or resume):
        return None
    from stepwatch.flows.execute.run import resumable
    from stepwatch.flows.experiments.ab import AbQuestion

    if not variants:
        return (
            None if resumable(_suite_name(chosen["suite"])) else experiments.unfinished(AbQuestion, **chosen)
        )
    subject = experiments.subject(**chosen)
    return AbQuestion(
        subject=subject, variants=variants, min_change=min_change, per_token=per_token, profile=profile
    )


def _compare(asked: "AbQuestion", controls: "Controls", dry_run: bool, as_json: bool) -> None:
    from stepwatch.flows.experiments.ab import preview_ab, run_ab
    from stepwatch.flows.experiments.runner import Detached

    if dry_run:
        experiments.print_preview(preview_ab(asked, controls), as_json)
        return
    try:
        compared = run_ab(asked, controls)
    except Detached:
        if as_json:
            print_json(verdicts=[])
    else:
        finish_comparison(compared.verdicts, as_json, compared.interrupted)
