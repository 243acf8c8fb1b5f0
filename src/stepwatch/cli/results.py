"""Runs and verdicts, as every command prints them, and the exit status that follows from them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from stepwatch.cli.actions import publish_runs, publish_verdicts
from stepwatch.cli.output import print_json, tell
from stepwatch.errors import Exit
from stepwatch.text import inert

if TYPE_CHECKING:
    from pathlib import Path

    from stepwatch.flows.execute.run import SuiteResult
    from stepwatch.flows.judge.check import Checked
    from stepwatch.model.run import RunInfo
    from stepwatch.model.verdict import Verdict


def print_runs(
    runs: Sequence[RunInfo], as_json: bool, per_step: bool = False, suite: Path | None = None
) -> None:
    """Print runs with their figures, references, diagnoses and warnings; with `per_step`, their steps too."""
    from stepwatch.flows.read.references import shares_by_run
    from stepwatch.model.reference import share_to_json
    from stepwatch.model.run import Run
    from stepwatch.model.wire import run_to_json, steps_to_json

    steps = {run.id: run for run in runs if per_step and isinstance(run, Run)}
    shares = shares_by_run(runs, suite)
    if as_json:
        documents = [run_to_json(run) for run in runs]
        for run, document in zip(runs, documents, strict=True):
            if shares[run.id]:
                document["reference"] = [share_to_json(share) for share in shares[run.id]]
            if run.id in steps:
                document["per_step"] = steps_to_json(steps[run.id].steps)
        print_json(runs=documents)
    else:
        from stepwatch.reports.terminal.runs import run_notes, runs_table, steps_table

        for run in steps.values():
            click.echo(f"{steps_table(run)}\n")
        click.echo(runs_table(runs, shares))
        tell(*run_notes(runs))


def list_runs(runs: Sequence[RunInfo], as_json: bool) -> None:
    """Print stored runs, one a line."""
    from stepwatch.reports.terminal.listing import listing

    if as_json:
        print_runs(runs, as_json)
    elif runs:
        click.echo(listing(runs))


def exit_unless_ok(runs: Sequence[RunInfo]) -> None:
    if any(run.outcome != "ok" for run in runs):
        sys.exit(Exit.RUN_FAILED)


def finish_runs(result: SuiteResult, as_json: bool) -> None:
    """Print launched runs, and end with the status of the worst that happened."""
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


def finish_verdicts(
    verdicts: Sequence[Verdict], as_json: bool, sides: tuple[str, str], checked: Checked | None = None
) -> None:
    """Print verdicts, with the gate's open incidents if they are its, and end with the status of a regression."""
    from stepwatch.model.incident import incident_to_json
    from stepwatch.model.verdict import verdict_to_json
    from stepwatch.reports.terminal.verdicts import verdicts_table

    incidents = checked.open_incidents if checked else []
    if as_json:
        more = {"incidents": [incident_to_json(incident) for incident in incidents]} if checked else {}
        print_json(verdicts=[verdict_to_json(verdict) for verdict in verdicts], **more)
    else:
        click.echo(verdicts_table(verdicts, sides, incidents))
    publish_verdicts(verdicts, sides, incidents, checked.warnings if checked else ())
    if any(verdict.verdict == "regressed" for verdict in verdicts):
        sys.exit(Exit.REGRESSION)
    if checked and checked.has_stopped:
        sys.exit(Exit.RUN_FAILED)


def finish_comparison(verdicts: Sequence[Verdict], as_json: bool, interrupted: bool = False) -> None:
    """The same for B against A, which does not pass where it was cut short or a side has no good run."""
    finish_verdicts(verdicts, as_json, ("A", "B"))
    if interrupted:
        sys.exit(Exit.INTERRUPTED)
    if any(verdict.went_wrong for verdict in verdicts):
        sys.exit(Exit.RUN_FAILED)
