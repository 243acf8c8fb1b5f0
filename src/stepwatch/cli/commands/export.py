from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options
from stepwatch.cli.output import notes_to_json, print_json, tell_notes

if TYPE_CHECKING:
    from stepwatch.flows.keep.workspace import Workspace
    from stepwatch.model.run import Note

_TO_STANDARD_OUTPUT = "By default standard output."
_EPILOG = f"{options.SELECTION} Paths of logs may stand in its place; write a folder with a slash."

_UPLOADER_FLAGS = (
    ("--run-tag", "TAG", "The tag, such as ci-run."),
    ("--model-name", "NAME", "The workload, such as train_dense."),
    ("--te-commit", "COMMIT", "The Transformer Engine commit."),
    ("--jax-version", "VERSION", "Such as 0.8.2."),
    ("--rocm-version", "VERSION", "Such as 720 for perf_runs, or 7.2.0 for ci_model_runs."),
    ("--python-version", "VERSION", "Such as 312 for perf_runs, or 3.12 for ci_model_runs."),
    ("--runner-label", "NAME", "The GPU in perf_runs, such as MI355."),
    ("--gfx-version", "NAME", "The GPU in ci_model_runs, such as gfx942."),
    ("--github-ref", "REF", "By default $GITHUB_REF_NAME."),
    ("--trig-event", "NAME", "By default $GITHUB_EVENT_NAME."),
    ("--actor-name", "NAME", "By default $GITHUB_ACTOR."),
)


@click.group("export")
def command() -> None:
    """Write runs in another tool's format.

    Each format takes a SELECTION of stored runs as for `stepwatch runs`, or the paths of logs. With none, csv
    exports every run, and the others the newest run of each case.

    \b
    Examples:
      stepwatch export summary-json --output summary.json
      stepwatch export csv 'llama*' since=30d --output runs.csv
      stepwatch export bigquery --project my-project --dry-run
    """


@command.command("summary-json", epilog=_EPILOG)
@options.selection
@options.output(_TO_STANDARD_OUTPUT)
@options.warmup
@options.store
@options.as_json
def summary_json(
    selection: tuple[str, ...], output: str | None, warmup: int | None, workspace: "Workspace", as_json: bool
) -> None:
    """The ROCm JAX workflow's summary.json.

    The statistics leave warm-up out. With --warmup 0 they count every step, as the workflow's script does.

    \b
    Example:
      stepwatch export summary-json --output summary.json
    """
    from stepwatch.exchange.summary_json import summary_json
    from stepwatch.flows.transfer import export

    write = export.summary_of_logs if export.are_paths(selection) else summary_json
    _emit(output, *write(export.select(selection, workspace), warmup), as_json)


@command.command("perf-csv", epilog=_EPILOG)
@options.selection
@options.output(f"One that exists is appended to. {_TO_STANDARD_OUTPUT}")
@options.store
@options.as_json
def perf_csv(selection: tuple[str, ...], output: str | None, workspace: "Workspace", as_json: bool) -> None:
    """MAD's perf.csv.

    \b
    Example:
      stepwatch export perf-csv --output perf.csv
    """
    from stepwatch.exchange.perf_csv import perf_csv
    from stepwatch.flows.transfer import export

    runs = export.select(selection, workspace)
    if output in (None, "-"):
        _report([], as_json, perf_csv(runs))
    else:
        _report(export.append_perf_csv(runs, str(output)), as_json)


@command.command("csv", short_help="Tidy CSV for pandas and spreadsheets.", epilog=_EPILOG)
@options.selection
@options.output(_TO_STANDARD_OUTPUT)
@options.per_step
@click.option(
    "--columns",
    metavar="NAMES",
    multiple=True,
    help="Only these, in this order, such as date,name,jax,step_time. Any version, setting or fact may be named.",
)
@options.store
@options.as_json
def csv(
    selection: tuple[str, ...],
    output: str | None,
    per_step: bool,
    columns: tuple[str, ...],
    workspace: "Workspace",
    as_json: bool,
) -> None:
    """Tidy CSV for pandas and spreadsheets: one row a run, or with --per-step one a step.

    \b
    Example:
      stepwatch export csv llama2_7b,latest=5 --per-step --output steps.csv
    """
    from stepwatch.flows.transfer import export

    names = [name.strip() for text in columns for name in text.split(",") if name.strip()]
    if columns and not names:
        raise click.UsageError("--columns names nothing. Give names such as date,name,step_time.")
    _emit(output, *export.csv_of(selection, workspace, per_step, names), as_json)


@command.command("rocm-jax-db", short_help="The ROCm JAX MySQL tables.", epilog=_EPILOG)
@options.selection
@options.together(*(click.option(flag, metavar=value, help=text) for flag, value, text in _UPLOADER_FLAGS))
@click.option(
    "--github-run-id", type=click.IntRange(0, 2**63 - 1), metavar="N", help="By default $GITHUB_RUN_ID."
)
@options.file("--summary-path", help="In place of training_summary.txt or summary.json.")
@click.option(
    "--table",
    type=click.Choice(["ci_model_runs", "perf_runs"]),
    help="The table to fill. By default as the flags imply.",
)
@options.dry_run
@options.warmup
@options.store
@options.as_json
def rocm_jax_db(
    selection: tuple[str, ...],
    summary_path: str | None,
    table: str | None,
    dry_run: bool,
    warmup: int | None,
    workspace: "Workspace",
    as_json: bool,
    **given: Any,
) -> None:
    """The ROCm JAX MySQL tables, at $ROCM_JAX_DB_HOSTNAME, _USERNAME, _PASSWORD and _NAME.

    With an uploader's flags and no SELECTION it takes that uploader's place: training_summary.txt goes to
    perf_runs, or summary.json to ci_model_runs.

    \b
    Examples:
      stepwatch export rocm-jax-db latest
      stepwatch export rocm-jax-db --run-tag ci-run --model-name train_dense --te-commit 0e7a1a9 \\
        --jax-version 0.8.2 --rocm-version 720 --python-version 312 --runner-label MI355
    """
    from stepwatch.flows.transfer import rocm_jax

    flags = {flag: value for flag, value in given.items() if value is not None}
    table = rocm_jax.table_for(table, flags)
    uploads, notes = rocm_jax.prepare(selection, workspace, table, flags, summary_path, warmup)
    if dry_run:
        print_json(tables=rocm_jax.shown(uploads))
        tell_notes(notes)
    else:
        _report([*notes, *rocm_jax.upload(uploads)], as_json)


@command.command("bigquery", epilog=_EPILOG)
@options.selection
@click.option(
    "--project",
    metavar="ID",
    envvar="GOOGLE_CLOUD_PROJECT",
    show_envvar=True,
    help="The Google Cloud project.",
)
@click.option(
    "--dataset",
    metavar="NAME",
    help="By default mlperf_dataset for run_history, and benchmark_dataset for the rest.",
)
@click.option(
    "--table",
    "tables",
    multiple=True,
    type=click.Choice(["run_history", "job_history", "metric_history", "metadata_history"]),
    help="The table to fill. Repeatable. By default all four.",
)
@click.option(
    "--aggregation",
    type=click.Choice(["last", "average", "median"], case_sensitive=False),
    default="median",
    help="How a run's steps become one figure. By default median.",
)
@click.option(
    "--owner", metavar="NAME", help="The owner in job_history. By default whoever started the CI job."
)
@options.dry_run
@options.warmup
@options.store
@options.as_json
def bigquery(
    selection: tuple[str, ...],
    dataset: str | None,
    tables: tuple[str, ...],
    dry_run: bool,
    workspace: "Workspace",
    as_json: bool,
    **chosen: Any,
) -> None:
    """The BigQuery tables of Google's ml-auto-solutions.

    \b
    Examples:
      stepwatch export bigquery --project my-project --dry-run
      stepwatch export bigquery since=1d --project my-project
    """
    from stepwatch.exchange.bigquery_rows import Choices
    from stepwatch.flows.transfer.bigquery import LATEST, bigquery_tables, to_bigquery
    from stepwatch.flows.transfer.export import select

    choices = Choices(**chosen)
    rows = bigquery_tables(select(selection, workspace, LATEST), choices, tables)
    if dry_run:
        print_json(tables=rows)
    else:
        _report(to_bigquery(rows, choices.project, dataset), as_json)


def _emit(output: str | None, text: str, notes: "Sequence[Note]", as_json: bool) -> None:
    from stepwatch.services.outputs import write

    to_file = output not in (None, "-")
    if to_file:
        write(str(output), text)
    _report(notes, as_json, None if to_file else text)


def _report(notes: "Sequence[Note]", as_json: bool, text: str | None = None) -> None:
    """End an export. `text` is the export itself, where it has gone nowhere else."""
    if as_json:
        print_json(text=text, notes=notes_to_json(notes))
    elif text is not None:
        click.echo(text.removesuffix("\n"))
    tell_notes(notes)
