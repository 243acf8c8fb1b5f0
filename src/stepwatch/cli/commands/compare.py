from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import tell_notes
from stepwatch.cli.results import finish_comparison
from stepwatch.cli.values import share

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace


@click.command("compare", epilog=options.SELECTION)
@options.sides
@options.checks
@options.min_change
@click.option(
    "--noise",
    metavar="SHARE",
    callback=share,
    help="The run-to-run noise to assume where neither repeats nor history show it. By default 1.5%.",
)
@options.per_token
@options.warmup
@options.store
@options.as_json
def command(
    a: str,
    b: str,
    suite: str | None,
    min_change: float | None,
    noise: float | None,
    per_token: bool,
    warmup: int | None,
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """Say whether B is slower than A, by how much, and what changed.

    Each side is a log, a folder of repeats, a run id or a SELECTION with no spaces. Exits with 1 on a
    regression, and with 3 where a side has no good run.

    \b
    Examples:
      stepwatch compare before.log after.log
      stepwatch compare jax=0.8.1,latest=5 jax=0.8.2,latest=5
    """
    from pathlib import Path

    from stepwatch.flows.judge.compare import compare
    from stepwatch.suite.policies import Policies

    policies = Policies.at(Path(suite) if suite else None, min_change, noise)
    tell_notes(policies.suite.document.notes if policies.suite else ())
    verdicts = compare(a, b, policies, per_token=per_token, warmup=warmup, workspace=workspace)
    finish_comparison(verdicts, as_json)
