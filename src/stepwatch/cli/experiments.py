"""What the commands that run experiments share."""

from __future__ import annotations

import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import click

from stepwatch.cli import suites
from stepwatch.cli.output import print_json
from stepwatch.errors import UserError
from stepwatch.text import inert, printable

if TYPE_CHECKING:
    from stepwatch.flows.execute.run import DryRun
    from stepwatch.flows.experiments.preview import Preview
    from stepwatch.flows.experiments.questions import Question, SuiteChoice
    from stepwatch.flows.experiments.runner import Controls
    from stepwatch.flows.keep.workspace import Workspace

Q = TypeVar("Q", bound="Question")


def controls(
    workspace: Workspace,
    live_output: bool,
    *,
    dry_run: bool,
    detach: bool,
    resume: bool,
    restart: bool = False,
    **budget: Any,
) -> Controls:
    """Further keywords are fields of `Budget`."""
    from stepwatch.flows.experiments.questions import Budget
    from stepwatch.flows.experiments.runner import Controls
    from stepwatch.reports.terminal.progress import Display

    if resume and (dry_run or restart):
        raise click.UsageError("--resume carries on with what is already planned: no --dry-run or --restart.")
    return Controls(
        workspace=workspace,
        display=Display(raw=live_output),
        budget=Budget(**budget),
        detach=detach,
        resume=resume,
        restart=restart,
    )


def subject(**chosen: Any) -> SuiteChoice:
    """What `options.cases` name."""
    from stepwatch.flows.experiments.questions import SuiteChoice

    return SuiteChoice.of(*suites.selected(**chosen))


def unfinished(kind: type[Q], suite: str | None, **chosen: Any) -> Q | None:
    """For a `--resume` that asks nothing itself: the newest unfinished experiment that fits what it does name."""
    from stepwatch.flows.experiments import journal
    from stepwatch.flows.experiments.questions import SuiteChoice
    from stepwatch.flows.plan.selecting import suite_at
    from stepwatch.suite.cases import CaseFilter

    named = suite_at(suite, or_catalogue=False) if suite else None
    return journal.unfinished(kind, SuiteChoice.of(named, CaseFilter(**chosen)))


def to_resume(kind: type[Q], **chosen: Any) -> Q:
    """The same, where there has to be one."""
    from stepwatch import rundir

    if question := unfinished(kind, **chosen):
        return question
    raise UserError(
        f"nothing to resume: {rundir.home()} has no such unfinished `{kind.command}`, or another stepwatch is "
        "seeing to it. Is STEPWATCH_HOME as it was?"
    )


def print_preview(preview: Preview, as_json: bool) -> None:
    from stepwatch.reports.terminal.progress import cost_text

    print_dry_run(preview.planned, as_json, estimate=asdict(preview.cost))
    if not as_json:
        click.echo(f"# estimate: {cost_text(preview.cost)}")


def print_dry_run(planned: DryRun, as_json: bool, **more: object) -> None:
    """Print the commands of each build and job."""
    from stepwatch.model.credentials import concealed_job

    for warning in planned.warnings:
        click.echo(f"stepwatch: {printable(warning)}", err=True)
    if as_json:
        jobs = [
            {
                "name": launch.declared.name,
                "labels": dict(launch.declared.labels),
                "argv": concealed_job(launch.job).argv,
                "env": dict(concealed_job(launch.job).env),
                "secrets": launch.job.secrets,
                "workdir": launch.job.workdir,
                "nodes": launch.job.nodes,
                "timeout": launch.job.timeout,
                "launch": text,
            }
            for launch, text in planned.jobs
        ]
        print_json(
            runs=[],
            builds=[{"name": name, "launch": text} for name, text in planned.builds],
            jobs=jobs,
            **more,
        )
        return
    shown = inert if os.environ.get("GITHUB_ACTIONS") else str  # elsewhere a command must be exact
    for name, text in planned.builds:
        click.echo(f"# {printable(name)}\n{shown(text)}\n")
    for launch, text in planned.jobs:
        secrets = f" (secrets: {', '.join(launch.job.secrets)})" if launch.job.secrets else ""
        click.echo(f"# {printable(launch.job.name)}{secrets}\n{shown(text)}\n")
