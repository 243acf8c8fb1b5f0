"""Inside GitHub Actions, results also go to the job's summary and its annotations."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import click

from stepwatch.cli.output import tell

if TYPE_CHECKING:
    from stepwatch.model.incident import Incident
    from stepwatch.model.run import Note, RunInfo
    from stepwatch.model.verdict import Verdict

_SUMMARY_BYTES = 1 << 20
"""The runner drops the whole of a step's summary that is larger."""


def publish_verdicts(
    verdicts: "Sequence[Verdict]",
    sides: tuple[str, str],
    incidents: "Sequence[Incident]",
    warnings: "Sequence[Note]" = (),
) -> None:
    if verdicts and os.environ.get("GITHUB_ACTIONS") == "true":
        from stepwatch.flows.publish.job_summary import job_summary

        _publish(*job_summary(verdicts, sides, incidents, warnings))


def publish_runs(runs: "Sequence[RunInfo]") -> None:
    if runs and os.environ.get("GITHUB_ACTIONS") == "true":
        from stepwatch.reports.ci.alerts import run_annotations
        from stepwatch.reports.ci.markdown import runs_markdown

        _publish(runs_markdown(runs), run_annotations(runs))


def _publish(markdown: str, annotations: Iterable[str]) -> None:
    """Annotations go to standard error, which the runner reads too. A lost summary changes no exit status."""
    from pathlib import Path

    for line in annotations:
        click.echo(line, err=True)
    if not (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    data, problem = f"\n{markdown}".encode(), None
    try:
        with Path(path).open("ab") as summary:
            if summary.tell() + len(data) > _SUMMARY_BYTES:
                problem = "it would pass 1 MiB"
            else:
                summary.write(data if summary.tell() else data[1:])
    except OSError as error:
        problem = error.strerror
    if problem:
        tell(f"warning: the job summary {path} was not written: {problem}")
