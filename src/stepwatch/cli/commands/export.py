"""`stepwatch export`."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options

if TYPE_CHECKING:
    from stepwatch.model.run import Note

_selection = click.argument("selection", nargs=-1)
_output = click.option("-o", "--output", metavar="FILE", help="Write this file, and not standard output.")
_dry_run = click.option("--dry-run", is_flag=True, help="Print the rows as JSON, and contact nothing.")

_UPLOADER_FLAGS = {
    "--run-tag": "The tag, such as ci-run.",
    "--model-name": "The workload, such as train_dense.",
    "--te-commit": "The Transformer Engine commit.",
    "--jax-version": "Such as 0.8.2.",
    "--rocm-version": "Such as 720 for perf_runs, or 7.2.0 for ci_model_runs.",
    "--python-version": "Such as 312 for perf_runs, or 3.12 for ci_model_runs.",
    "--runner-label": "The GPU in perf_runs, such as MI355.",
    "--gfx-version": "The GPU in ci_model_runs, such as gfx942.",
    "--github-ref": "By default $GITHUB_REF_NAME.",
    "--trig-event": "By default $GITHUB_EVENT_NAME.",
    "--actor-name": "By default $GITHUB_ACTOR.",
}


def _uploader_flags(function: Callable[..., None]) -> Callable[..., None]:
    for flag, text in reversed(_UPLOADER_FLAGS.items()):
        function = click.option(flag, help=text)(function)
    return function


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


@command.command("summary-json")
@_selection
@_output
@options.warmup
@options.store
def summary_json(
    selection: tuple[str, ...], output: str | None, warmup: int | None, store: str | None
) -> None:
    """The ROCm JAX workflow's summary.json.

    The statistics leave warm-up out. With --warmup 0 they count every step, as the workflow's script does.

    \b
    Example:
      stepwatch export summary-json --output summary.json
    """
    from stepwatch.exchange.summary_json import summary_json
    from stepwatch.flows import export

    write = export.summary_of_logs if export.are_paths(selection) else summary_json
    _emit(output, *write(export.select(selection, store), warmup))


@command.command("perf-csv")
@_selection
@click.option("-o", "--output", metavar="FILE", help="Append to this file, and print nothing.")
@options.store
def perf_csv(selection: tuple[str, ...], output: str | None, store: str | None) -> None:
    """MAD's perf.csv.

    \b
    Example:
      stepwatch export perf-csv --output perf.csv
    """
    from stepwatch.exchange.perf_csv import perf_csv
    from stepwatch.flows import export

    runs = export.select(selection, store)
    if output in (None, "-"):
        _emit(None, perf_csv(runs), [])
    else:
        _tell(export.append_perf_csv(runs, str(output)))


@command.command("csv")
@_selection
@_output
@click.option("--per-step", is_flag=True, help="One row a step, and not one a run.")
@options.store
def csv(selection: tuple[str, ...], output: str | None, per_step: bool, store: str | None) -> None:
    """Tidy CSV for pandas and spreadsheets.

    \b
    Example:
      stepwatch export csv llama2_7b,latest=5 --per-step --output steps.csv
    """
    from stepwatch.flows import export

    _emit(output, *export.csv_of(selection, store, per_step))


@command.command("rocm-jax-db")
@_selection
@_uploader_flags
@click.option(
    "--github-run-id", type=click.IntRange(0, 2**63 - 1), metavar="N", help="By default $GITHUB_RUN_ID."
)
@click.option("--summary-path", metavar="FILE", help="In place of training_summary.txt or summary.json.")
@click.option(
    "--table", type=click.Choice(["ci_model_runs", "perf_runs"]), help="By default, as the flags imply."
)
@_dry_run
@options.warmup
@options.store
def rocm_jax_db(
    selection: tuple[str, ...],
    summary_path: str | None,
    table: str | None,
    dry_run: bool,
    warmup: int | None,
    store: str | None,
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
    from stepwatch.cli.output import print_json
    from stepwatch.flows import rocm_jax

    flags = {flag: value for flag, value in given.items() if value is not None}
    table = rocm_jax.table_for(table, flags)
    uploads, notes = rocm_jax.prepare(selection, store, table, flags, summary_path, warmup)
    _tell(notes)
    if dry_run:
        print_json(tables=rocm_jax.shown(uploads))
    else:
        _tell(rocm_jax.upload(uploads))


@command.command("bigquery")
@_selection
@click.option("--project", envvar="GOOGLE_CLOUD_PROJECT", show_envvar=True, help="The Google Cloud project.")
@click.option(
    "--dataset", help="By default mlperf_dataset for run_history, and benchmark_dataset for the rest."
)
@click.option(
    "--table",
    "tables",
    multiple=True,
    type=click.Choice(["run_history", "job_history", "metric_history", "metadata_history"]),
    help="Only this table. Repeatable.",
)
@click.option(
    "--aggregation",
    type=click.Choice(["last", "average", "median"], case_sensitive=False),
    default="median",
    show_default=True,
    help="How a run's steps become one figure.",
)
@click.option("--owner", help="The owner in job_history. By default whoever started the CI job.")
@_dry_run
@options.warmup
@options.store
def bigquery(
    selection: tuple[str, ...],
    dataset: str | None,
    tables: tuple[str, ...],
    dry_run: bool,
    store: str | None,
    **chosen: Any,
) -> None:
    """The BigQuery tables of Google's ml-auto-solutions.

    \b
    Example:
      stepwatch export bigquery since=1d --project my-project
    """
    from stepwatch.cli.output import print_json
    from stepwatch.exchange.bigquery_rows import Choices
    from stepwatch.flows import export

    choices = Choices(**chosen)
    rows = export.bigquery_tables(
        export.select(selection, store, export.LATEST_FOR_BIGQUERY), choices, tables
    )
    if dry_run:
        print_json(tables=rows)
    else:
        _tell(export.to_bigquery(rows, choices.project, dataset))


def _emit(output: str | None, text: str, notes: Iterable["Note"]) -> None:
    from stepwatch.flows import export

    if output in (None, "-"):
        click.echo(text.removesuffix("\n"))
    else:
        export.write(str(output), text)
    _tell(notes)


def _tell(notes: Iterable["Note"]) -> None:
    from stepwatch.cli.output import print_notes

    print_notes(notes)
