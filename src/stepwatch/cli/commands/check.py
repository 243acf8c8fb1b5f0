import click

from stepwatch.cli import options
from stepwatch.cli.commands import _verdicts


@click.command("check")
@click.argument("selection", nargs=-1)
@click.option(
    "--suite", metavar="FILE", help="The suite whose checks apply.  [default: ./suite.yaml, if any]"
)
@_verdicts.min_change
@click.option(
    "--accept", "reason", metavar="REASON", help="Accept the selected regressions as the new normal."
)
@options.store
@options.as_json
def command(
    selection: tuple[str, ...],
    suite: str | None,
    min_change: float | None,
    reason: str | None,
    store: str | None,
    as_json: bool,
) -> None:
    """Judge the newest runs against their history, and exit with 1 on a regression.

    A pull request is judged against its base branch. A regression fails every check until it is fixed or
    accepted. SELECTION narrows the series, by name, label, suite, workload, hardware or branch.

    \b
    Examples:
      stepwatch check
      stepwatch check 'llama*' --accept "larger vocabulary"
    """
    from pathlib import Path

    from stepwatch.flows.check import accept, check
    from stepwatch.reports.text import printable

    files = [word for word in selection if word.endswith((".yaml", ".yml")) and Path(word).is_file()]
    words = [word for word in selection if word not in files]
    path = Path(suite or files[0]) if suite or files else None
    if reason is not None:
        accepted = accept(reason, words, suite=path, min_change=min_change, store_url=store)
        lines = [f"accepted: {verdict.name} ({', '.join(verdict.failed)})" for verdict in accepted]
        click.echo("\n".join(map(printable, lines)) or "there was no regression to accept", err=True)
    found = check(words, suite=path, min_change=min_change, store_url=store)
    for note in found.warnings:
        click.echo(f"warning: {printable(note.message)} [{note.code}]", err=True)
    _verdicts.print_verdicts(found.verdicts, as_json, ("baseline", "latest"))
