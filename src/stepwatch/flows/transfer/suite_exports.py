"""The `exports` of a suite, carried out after its runs."""

from collections.abc import Callable, Sequence

from stepwatch.errors import StepwatchError
from stepwatch.exchange.bigquery_rows import Choices
from stepwatch.exchange.summary_json import summary_json
from stepwatch.flows.transfer.bigquery import bigquery_tables, to_bigquery
from stepwatch.flows.transfer.export import append_perf_csv, csv_of_runs
from stepwatch.model.run import Note, Run
from stepwatch.services.outputs import write
from stepwatch.suite.exports import Export


def after_run(exports: Sequence[Export], runs: Sequence[Run]) -> list[Note]:
    """Carry out a suite's exports. One that fails does not stop the others, and is raised at the end."""
    notes, failures = [], []
    for export in exports:
        wanted = [
            run for run in runs if run.trial is None or (run.trial, export.format) == ("profile", "bigquery")
        ]
        try:
            notes += _EXPORTERS[export.format](export, wanted) if wanted else []
        except (StepwatchError, OSError) as error:
            failures.append(f"The {export.format} export failed: {error}")
    if failures:
        raise StepwatchError(
            "\n".join([*failures, "The runs are kept. `stepwatch export` can send them again."])
        )
    return notes


def _to_file(export: Export, text: str, notes: list[Note]) -> list[Note]:
    write(str(export.output), text)
    return [*notes, Note("exported", f"Wrote {export.output}.")]


def _to_rocm_jax(export: Export, runs: Sequence[Run]) -> list[Note]:
    from stepwatch.flows.transfer import rocm_jax

    flags = {"run_tag": export.run_tag} if export.run_tag else {}
    uploads, notes = rocm_jax.uploads_of_runs(
        runs, rocm_jax.table_for(export.table, flags), flags, export.warmup
    )
    return notes + rocm_jax.upload(uploads)


def _to_bigquery(export: Export, runs: Sequence[Run]) -> list[Note]:
    choices = Choices(**export.model_dump(include={"aggregation", "warmup", "owner", "project"}))
    return to_bigquery(bigquery_tables(runs, choices), export.project, export.dataset)


_EXPORTERS: dict[str, Callable[[Export, Sequence[Run]], list[Note]]] = {
    "summary-json": lambda export, runs: _to_file(export, *summary_json(runs, export.warmup)),
    "csv": lambda export, runs: _to_file(export, *csv_of_runs(runs, export.per_step)),
    "perf-csv": lambda export, runs: append_perf_csv(runs, str(export.output)),
    "rocm-jax-db": _to_rocm_jax,
    "bigquery": _to_bigquery,
}
