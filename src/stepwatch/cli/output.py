"""Results go to standard output; progress and warnings go to standard error."""

import json
import sys
from collections.abc import Iterable, Sequence

import click

from stepwatch.errors import Exit
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.wire import JSON_FORMAT, run_to_json, steps_to_json
from stepwatch.reports.text import printable


def print_json(**document: object) -> None:
    """Print the one strict JSON document of a command."""
    text = json.dumps({"format": JSON_FORMAT, **document}, indent=2, allow_nan=False)
    click.echo(text.replace("##[", "##\\u005b"))  # the same value, but no command to GitHub's runner


def print_runs(runs: Sequence[RunInfo], as_json: bool, per_step: bool = False) -> None:
    """Print runs with their figures, diagnoses and warnings; with `per_step`, their steps too."""
    steps = {run.id: run for run in runs if per_step and isinstance(run, Run)}
    if as_json:
        more = {key: {"per_step": steps_to_json(run.steps)} for key, run in steps.items()}
        print_json(runs=[run_to_json(run) | more.get(run.id, {}) for run in runs])
    else:
        from stepwatch.reports.runs import run_notes, runs_table, steps_table

        for run in steps.values():
            click.echo(f"{steps_table(run)}\n")
        click.echo(runs_table(runs))
        for line in run_notes(runs):
            click.echo(line, err=True)


def print_notes(notes: Iterable[Note]) -> None:
    """Print caveats on standard error."""
    for note in notes:
        click.echo(printable(note.message), err=True)


def exit_unless_ok(runs: Sequence[RunInfo]) -> None:
    """End with the status that says that a run went wrong, if one did."""
    if any(run.outcome != "ok" for run in runs):
        sys.exit(Exit.RUN_FAILED)
