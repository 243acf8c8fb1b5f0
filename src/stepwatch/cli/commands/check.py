import click

from stepwatch.cli import options
from stepwatch.cli.commands import _trials, _verdicts


@click.command("check")
@click.argument("selection", nargs=-1)
@click.option(
    "--suite", metavar="FILE", help="The suite whose checks apply.  [default: ./suite.yaml, if any]"
)
@_verdicts.min_change
@click.option(
    "--accept", "reason", metavar="REASON", help="Accept the selected regressions as the new normal."
)
@click.option("--confirm", is_flag=True, help="Run the suspect cases again, and then judge.")
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    callback=options.pairs,
    help="With --confirm: a change that `run` was given too. Repeatable.",
)
@options.profile
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    suite: str | None,
    min_change: float | None,
    reason: str | None,
    confirm: bool,
    overrides: dict[str, str],
    profile: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Judge the newest runs against their history, and exit with 1 on a regression.

    A pull request is judged against its base branch. A regression fails every check until it is fixed or
    accepted. SELECTION narrows the series, by name, label, suite, workload, hardware or branch.

    \b
    Examples:
      stepwatch check
      stepwatch check --confirm --profile jax
      stepwatch check 'llama*' --accept "larger vocabulary"
    """
    from functools import partial
    from pathlib import Path

    from stepwatch.flows.check import accept, check
    from stepwatch.reports.text import printable

    if (profile or overrides) and not confirm:
        raise click.UsageError("--profile and --set are for the runs that --confirm makes: give that too.")
    files = [word for word in selection if word.endswith((".yaml", ".yml")) and Path(word).is_file()]
    words = [word for word in selection if word not in files]
    path = Path(suite or files[0]) if suite or files else None
    if reason is not None:
        accepted = accept(reason, words, suite=path, min_change=min_change, store_url=store)
        lines = [f"accepted: {verdict.name} ({', '.join(verdict.failed)})" for verdict in accepted]
        click.echo("\n".join(map(printable, lines)) or "there was no regression to accept", err=True)
    judge = partial(check, words, suite=path, min_change=min_change, store_url=store)
    if confirm:
        from stepwatch.flows import check_confirm
        from stepwatch.suite.cases import Selection

        trials = _trials.trials("confirm", store)
        found = check_confirm.confirm(judge, path, Selection(overrides=overrides), trials, profile)
    else:
        found = judge()
    for note in found.warnings:
        click.echo(f"warning: {printable(note.message)} [{note.code}]", err=True)
    _verdicts.print_verdicts(found.verdicts, as_json, ("baseline", "latest"))
