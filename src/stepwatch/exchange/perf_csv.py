"""The `perf.csv` of MAD and madengine, and the results file of one MAD model: one row a figure."""

import fcntl
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from stepwatch.exchange.cells import csv_text
from stepwatch.exchange.results import (
    ForeignResult,
    ParsedResults,
    architecture,
    known,
    median_only,
    texts,
    with_own_metrics,
)
from stepwatch.model.metrics import METRICS, DeclaredMetric, metric_named
from stepwatch.model.run import Context, Declared, Note, RunInfo, Summary
from stepwatch.readers.bytes.encoding import MARK, UTF_8, decode, encoding_of
from stepwatch.readers.documents.tables import Columns, Row, Table, heading, parse_table

COLUMNS: Columns = {"model": [], "performance": [], "metric": []}
HEADER = """model n_gpus nnodes gpus_per_node training_precision pipeline args tags docker_file base_docker
docker_sha docker_image git_commit machine_name deployment_type launcher gpu_architecture performance metric
relative_change status build_duration test_duration dataname data_provider_type data_size
data_download_duration build_number additional_docker_run_options""".split()  # noqa: SIM905

_WRITTEN = {
    "tok_per_s_per_gpu": "tokens_per_second_per_device",
    "TFLOPS_per_gpu": "tflops_per_device",
    "seconds_per_step": "step_time",
}
_OF_A_FIGURE = ("performance", "metric", "unit", "relative_change", "status")
_OWN_TAG = re.compile(r"\bstepwatch-([0-9A-Za-z]{1,64})$")
_DATES = ("date", "timestamp")


def perf_csv(runs: Sequence[RunInfo]) -> str:
    """A new file's text."""
    return csv_text([HEADER, *([row.get(key) for key in HEADER] for run in runs for row in _rows(run))])


def append(path: Path, runs: Sequence[RunInfo]) -> list[RunInfo]:
    """Add rows to a file, in the columns that it has. Returns the runs that were not in it yet."""
    with path.open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        data = file.read()
        text = decode(str(path), data).text
        if not text.strip():
            file.truncate(0)
            file.write(perf_csv(runs).encode())
            return list(runs)
        table = parse_table(str(path), text, COLUMNS)
        present = set(re.findall(r"\bstepwatch-(\w+)", text))
        new = [run for run in runs if run.id not in present]
        keys = [heading(cell) for cell in table.header.row.cells]
        rows = ([row.get(key) for key in keys] for run in new for row in _rows(run))
        added = "\n" * (not text.endswith("\n")) + csv_text(rows, table.header.separator)
        file.write(added.encode(_unmarked_encoding(data), errors="replace"))
    return new


def _unmarked_encoding(data: bytes) -> str:
    """The codec that continues a file: `utf_16` and `utf_32` would write a second byte-order mark."""
    encoding = encoding_of(data) or UTF_8
    if encoding not in ("utf_16", "utf_32"):
        return encoding
    return f"{encoding}_le" if data.startswith(MARK.encode(f"{encoding}_le")) else f"{encoding}_be"


def read(table: Table, own: Sequence[DeclaredMetric] = ()) -> ParsedResults:
    """A result for each stretch of rows that differ only in their figure."""
    reading = ParsedResults(notes=table.notes, grows=True)
    groups: list[tuple[object, Row, dict[str, float | None]]] = []
    skipped = []
    for row in table.rows:
        with reading.reporting():
            if table.text(row, "status").upper() == "SKIPPED" or table.text(row, "metric").lower() == "pass":
                skipped.append(str(row.line))
                continue
            metric, value = _figure(table, row, own)
            shared = {key: table.text(row, key) for key in table.header.columns if key not in _OF_A_FIGURE}
            if not groups or groups[-1][0] != shared or metric in groups[-1][2]:
                groups.append((shared, row, {}))
            groups[-1][2][metric] = value
    for _, row, figures in groups:
        with reading.reporting():
            reading.results.append(with_own_metrics(_result(table, row, figures), own))
    if skipped:
        message = (
            f"{table.path}: no run was measured on line {', '.join(skipped)} (SKIPPED, or a bare `pass`)."
        )
        reading.notes.append(Note("rows-without-a-run", message))
    return _with_notes_on_arguments(reading)


def _rows(run: RunInfo) -> Iterator[dict[str, object]]:
    devices, nodes = run.facts.get("devices"), run.facts.get("nodes")
    about = {
        "model": run.name,
        "n_gpus": devices,
        "nnodes": nodes,
        "gpus_per_node": devices // nodes
        if isinstance(devices, int) and isinstance(nodes, int) and nodes
        else None,
        "training_precision": run.facts.get("precision"),
        "pipeline": run.suite,
        "args": shlex.join(f"{key}={value}" for key, value in run.labels.items()),
        "tags": f"stepwatch-{run.id}",
        "docker_image": run.suspects.get("image", "").partition("@")[0],
        "docker_sha": run.suspects.get("image", "").partition("@")[2],
        "git_commit": run.context.commit,
        "machine_name": run.suspects.get("hosts"),
        "gpu_architecture": architecture(run),
        "build_number": run.context.run_id,
    }
    measured = dict(_measured(run))
    if run.outcome != "ok" or not measured:
        yield about | {"status": "FAILURE"}
        return
    for metric, value in measured.items():
        yield about | {"performance": value, "metric": metric, "status": "SUCCESS"}


def _measured(run: RunInfo) -> Iterator[tuple[str, float]]:
    """MAD's usual figures, or else whatever tells the run's speed; then what the user declared or the log stated."""
    values = {
        name: value
        for name in (*METRICS, *run.summary.metrics)
        if (value := run.summary.value_of(name)) is not None
    }
    usual = {theirs: values[ours] for theirs, ours in _WRITTEN.items() if values.get(ours)}
    yield from usual.items()
    declared = {metric.name for metric in run.control.metrics}
    for name, value in values.items():
        is_speed = name in METRICS and METRICS[name].tells_speed and (not usual or METRICS[name].column)
        if name not in _WRITTEN.values() and (is_speed or name in declared or name not in METRICS):
            yield name, value


def _figure(table: Table, row: Row, own: Sequence[DeclaredMetric]) -> tuple[str, float | None]:
    """A row's metric and value. A failure has no value."""
    status, metric = table.text(row, "status").upper(), metric_named(table.text(row, "metric"))
    metric = next((each.name for each in own if metric_named(each.column or each.name) == metric), metric)
    if status not in ("SUCCESS", "FAILURE", ""):
        raise table.error(row, "status", "is not SUCCESS, FAILURE or SKIPPED")
    if status == "FAILURE":
        return metric, None
    if not status and table.has("status"):
        raise table.error(row, "status", "is missing. The row may have been cut short")
    value = (table.positive if metric in METRICS and METRICS[metric].tells_speed else table.number)(
        row, "performance"
    )
    if value is None and status:
        raise table.error(row, "performance", "is no figure, though the status is SUCCESS")
    if value is not None and not metric:
        raise table.error(row, "metric", "does not say what the figure is")
    return metric, value


def _result(table: Table, row: Row, figures: dict[str, float | None]) -> ForeignResult:
    metrics = {key: value for key, value in figures.items() if value is not None}
    outcome_ok, seconds = len(metrics) == len(figures), metrics.pop("step_time", None)
    cells = texts(table, row, **{key: key for key in table.header.columns})
    every_gpu = cells.get("n_gpus") == "-1"
    devices = table.integer(row, "num_gpus") or (None if every_gpu else table.integer(row, "n_gpus"))
    batch = table.number(row, "batch_size") and table.positive(row, "batch_size")
    length = table.integer(row, "seq_len")
    if seconds is None and batch and length and (rate := metrics.get("tokens_per_second_per_device")):
        seconds = batch * length / rate
    facts = known(
        devices=devices or None,
        precision=cells.get("precision") or cells.get("training_precision"),
        accelerator=cells.get("gpu_architecture") or cells.get("device"),
        per_device_batch_size=batch,
        sequence_length=length,
    )
    suspects = {"commit": "git_commit", "image": "docker_sha", "hosts": "machine_name", "args": "args"}
    declared = Declared(
        name=table.required(row, "model"),
        time=next(filter(None, (table.time(row, key) for key in _DATES)), None),
        facts=facts,
        suspects=texts(table, row, **suspects),
        context=Context(commit=cells.get("git_commit"), run_id=cells.get("build_number")),
    )
    if own := _OWN_TAG.search(cells.get("tags", "")):
        declared = replace(declared, suite=cells.get("pipeline"), labels=_labels(cells.get("args", "")))
    durations = [table.number(row, key) for key in ("build_duration", "test_duration")]
    return ForeignResult(
        content=(declared.time, facts, declared.suspects, declared.context.run_id, figures, durations),
        place=table.place(row),
        declared=declared,
        measured=Summary(rule="perf-csv", step_time=median_only(seconds), metrics=metrics),
        outcome="ok" if outcome_ok else "failed",
        id=own[1] if own else None,
    )


def _labels(arguments: str) -> dict[str, str]:
    with suppress(ValueError):
        return dict(word.partition("=")[::2] for word in shlex.split(arguments))
    return {"args": arguments}


def _with_notes_on_arguments(reading: ParsedResults) -> ParsedResults:
    """One model run with different arguments is probably several benchmarks."""
    seen: dict[str | None, set[str | None]] = {}
    for result in reading.results:
        if result.id is None:
            seen.setdefault(result.declared.name, set()).add(result.declared.suspects.get("args"))
    for name in (name for name, arguments in seen.items() if len(arguments) > 1):
        message = f"{name} was run with different args. `--label-from args` gives each its own series."
        reading.notes.append(Note("mixed-arguments", message))
    return reading
