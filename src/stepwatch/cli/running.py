"""What the commands that launch jobs print."""

import os
import sys
from pathlib import Path

import click

from stepwatch.cli.actions import publish_runs
from stepwatch.cli.output import exit_unless_ok, print_json, print_runs
from stepwatch.errors import Exit
from stepwatch.flows.run import DryRun, Result
from stepwatch.reports.text import inert, printable
from stepwatch.suite.load import load_suite


def suite_name(path: str | None) -> str | None:
    """The name of the suite in a file, if one is given."""
    return load_suite(Path(path)).name if path else None


def print_dry_run(planned: DryRun, as_json: bool) -> None:
    """Print the commands of each build and job."""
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


def finish(result: Result, as_json: bool) -> None:
    """Print the runs, and end with the status of the worst that happened."""
    if result.runs or as_json:
        print_runs(result.runs, as_json)
    publish_runs(result.runs)
    if result.interrupted:
        if result.error:
            click.echo(inert(f"stepwatch: {result.error}"), err=True)
        sys.exit(Exit.INTERRUPTED)
    if result.error:
        raise result.error
    exit_unless_ok(result.runs)
