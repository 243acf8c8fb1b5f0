from typing import TYPE_CHECKING

import click

from stepwatch.cli import experiments, options, suites
from stepwatch.cli.output import tell, warn
from stepwatch.cli.results import finish_verdicts

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("check", short_help="Judge the newest runs against their history.", epilog=options.SELECTION)
@options.selection
@options.checks
@options.min_change
@click.option(
    "--accept", "reason", metavar="REASON", help="Accept the selected regressions as the new normal."
)
@click.option("--confirm", is_flag=True, help="Run the suspect cases again, and then judge.")
@options.overrides
@options.live_output
@options.profile
@options.budget
@options.leaving
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    suite: str | None,
    min_change: float | None,
    reason: str | None,
    confirm: bool,
    overrides: dict[str, str],
    live_output: bool,
    profile: str | None,
    budget: float | None,
    dry_run: bool,
    detach: bool,
    resume: bool,
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """Judge the newest runs against their history, and exit with 1 on a regression.

    A pull request is judged against its base branch. A regression fails every check until it is fixed or
    accepted. SELECTION narrows the series, by name, label, suite, workload, hardware or branch.

    --set, --live-output, --profile, --budget, --dry-run, --detach and --resume are for the runs that --confirm
    makes. Give --set what `run` was given.

    \b
    Examples:
      stepwatch check
      stepwatch check --confirm --profile jax
      stepwatch check 'llama*' --accept "larger vocabulary"
    """
    from stepwatch.flows.judge.check import check
    from stepwatch.flows.judge.decide import Triage
    from stepwatch.flows.judge.record import record_if_allowed

    if any((profile, overrides, live_output, budget, dry_run, detach, resume)) and not confirm:
        raise click.UsageError(
            "--live-output, --profile, --set, --budget, --dry-run, --detach and --resume are for the runs that "
            "--confirm makes: give that too."
        )
    if dry_run and reason is not None:
        raise click.UsageError("--accept has no dry run: give it by itself.")
    words, path = suites.judged(selection, suite)
    if reason is not None:
        accepted = Triage(workspace, path, min_change).accept(words, reason)
        lines = []
        for verdict in accepted:
            checks = [name for name in verdict.failed if name != "limits"]
            lines.append(f"accepted: {verdict.name} ({', '.join(checks) or 'silence'})")
        tell(*lines or ["there was no regression to accept"])
    if confirm:
        from stepwatch.flows.experiments import confirm as confirming
        from stepwatch.flows.experiments.questions import SuiteChoice

        subject = SuiteChoice(suite=str(path.absolute()) if path else None, overrides=overrides)
        asked = confirming.ConfirmQuestion(
            subject=subject, selection=tuple(words), min_change=min_change, profile=profile
        )
        controls = experiments.controls(
            workspace, live_output, dry_run=dry_run, detach=detach, resume=resume, seconds=budget
        )
        if dry_run:
            experiments.print_preview(confirming.preview_confirm(asked, controls), as_json)
            return
        found = confirming.confirm(asked, controls)
    else:
        found = check(
            words, suite=path, min_change=min_change, workspace=workspace, of_this_commit=reason is None
        )
    record_if_allowed(found, workspace)
    warn(found.warnings)
    finish_verdicts(found.verdicts, as_json, ("baseline", "latest"), found)
