"""Runs as rows of the BigQuery tables of Google's ml-auto-solutions, and `run_history` rows as results."""

import hashlib
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stepwatch import rundir
from stepwatch.exchange.results import ForeignResult, ParsedResults, known, median_only, read_rows, texts
from stepwatch.model.profile import PROFILES
from stepwatch.model.run import Context, Declared, Run, Summary
from stepwatch.model.series import title
from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.documents.tables import Columns, Row, Table

RUN_HISTORY, JOB_HISTORY = "run_history", "job_history"
SCHEMAS = {
    RUN_HISTORY: {
        **dict.fromkeys(("uuid", "description", "platform"), "STRING"),
        "date": "TIMESTAMP",
        **dict.fromkeys(("base_cl", "precision", "model", "multislice_topology"), "STRING"),
        **dict.fromkeys(("num_params", "global_batch_size"), "INTEGER"),
        "per_device_batch_size": "FLOAT",
        "num_chips": "INTEGER",
        **dict.fromkeys(("step_time", "throughput", "per_device_tflops_per_sec"), "FLOAT"),
        **dict.fromkeys(("ici_mesh_shape", "dcn_mesh_shape", "xprof"), "STRING"),
        "mfu": "FLOAT",
        "xla_flags": "STRING",
    },
    "metric_history": {"job_uuid": "STRING", "metric_key": "STRING", "metric_value": "FLOAT"},
    "metadata_history": {"job_uuid": "STRING", "metadata_key": "STRING", "metadata_value": "STRING"},
    "job_history": {
        "uuid": "STRING",
        "timestamp": "TIMESTAMP",
        "owner": "STRING",
        "job_name": "STRING",
        "job_status": "INTEGER",
    },
}
"""In the order of writing: a job appears only once its figures are there. A first column names the run."""

RUN_HISTORY_COLUMNS: Columns = {key: [] for key in ("uuid", "description", "date", "step_time")}

_AXES = ("data", "fsdp", "sequence", "tensor", "autoregressive")
_TAGS = {"loss": "learning/loss", "device_tokens": "perf/per_device_tokens"}
STEP_TIME_TAG, TFLOPS_TAG = "perf/step_time_seconds", "perf/per_device_tflops_per_sec"
_NAMED_BY_CORES = ("v2", "v3", "v4", "v5p")
_NAMED_BY_CHIPS = {"v5e": "v5litepod", "v6e": "v6e"}
_TOKENS = "tokens_per_second_per_device"
_ID_LENGTH = 16


@dataclass(frozen=True, kw_only=True)
class Choices:
    aggregation: str = "median"
    """`last`, `average` or `median`."""
    warmup: int | None = None
    """Leave out so many steps, in place of the run's own warm-up."""
    owner: str | None = None
    project: str | None = None


def uuid_of(run_id: str) -> str:
    """As long as a SHA-256, the same at each export, and beginning with the run's id."""
    return (run_id + hashlib.sha256(run_id.encode()).hexdigest())[:64]


def identity_of(uuid: str, job_name: str) -> tuple[str | None, str, dict[str, str]]:
    """The id, name and labels of a job. Only one that stepwatch exported has an id and labels."""
    run_id = uuid[:_ID_LENGTH] if uuid == uuid_of(uuid[:_ID_LENGTH]) and uuid.isalnum() else None
    if labelled := re.fullmatch(r"(.+?)\[(.+=.*)\]", job_name) if run_id else None:
        return run_id, labelled[1], dict(pair.partition("=")[::2] for pair in labelled[2].split(","))
    return run_id, job_name, {}


def rows_of(run: Run, choices: Choices) -> dict[str, list[dict[str, Any]]]:
    """A run's rows by table. One that failed has a job, with its metadata, and no figures."""
    uuid, scalars = uuid_of(run.id), _scalars(run, choices) if run.outcome == "ok" else {}
    job = {
        "uuid": uuid,
        "timestamp": f"{run.time:%Y-%m-%d %H:%M:%S.%f}",
        "owner": choices.owner or run.context.actor or "stepwatch",
        "job_name": title(run.name, run.labels),
        "job_status": int(run.outcome != "ok"),
    }
    return {
        RUN_HISTORY: [_run_history(run, job, scalars)] if scalars.get(STEP_TIME_TAG) else [],
        "metric_history": [
            {"job_uuid": uuid, "metric_key": k, "metric_value": v} for k, v in scalars.items()
        ],
        "metadata_history": [
            {"job_uuid": uuid, "metadata_key": key, "metadata_value": str(value)}
            for key, value in _metadata(run, choices)
            if value is not None
        ],
        "job_history": [job],
    }


def read_run_history(table: Table) -> ParsedResults:
    """A result a row."""
    return read_rows(table, _result)


def _scalars(run: Run, choices: Choices) -> dict[str, float]:
    """Each TensorBoard tag, aggregated. Steps read from a log get the tags that MaxText gives them."""
    steps, summary = run.steps, run.summary
    seconds = np.where(steps.seconds > 0, steps.seconds, np.nan)
    tflop = steps.column("device_flops") / 1e12
    logged = {key: values for key, values in steps.columns.items() if key not in ("time", "device_flops")}
    columns = {
        STEP_TIME_TAG: steps.seconds,
        "perf/per_device_tflops": tflop,
        TFLOPS_TAG: tflop / seconds,
        "perf/per_device_tokens_per_sec": steps.column("device_tokens") / seconds,
        **{_TAGS.get(key, key): values for key, values in logged.items()},
    }
    counted = ~np.isin(steps.number, [*summary.warmup, *summary.profiled])
    if choices.warmup is not None:
        counted = np.arange(len(steps)) >= choices.warmup
    scalars = {tag: _aggregate(values, counted, choices.aggregation) for tag, values in columns.items()}
    if choices.warmup is None and summary.step_time and (choices.aggregation != "last" or not len(steps)):
        # The run's own figures: they mind weights and dispatch, and a rate is total work over total time.
        times, rates = summary.step_time, summary.metrics
        scalars[STEP_TIME_TAG] = (times.mean if choices.aggregation == "average" else None) or times.median
        scale = (times.mean or times.median) / scalars[STEP_TIME_TAG] if times.median else math.nan
        for tag, key in (TFLOPS_TAG, "tflops_per_device"), ("perf/per_device_tokens_per_sec", _TOKENS):
            scalars[tag] = (rates.get(key) or math.nan) * scale
    return {tag: value for tag, value in scalars.items() if math.isfinite(value)}


def _aggregate(values: Floats, counted: Mask, aggregation: str) -> float:
    kept = values[counted & ~np.isnan(values)]
    if not len(kept):
        return math.nan
    with np.errstate(invalid="ignore", over="ignore"):
        return float(
            kept[-1]
            if aggregation == "last"
            else np.mean(kept)
            if aggregation == "average"
            else np.median(kept)
        )


def _run_history(run: Run, job: Mapping[str, Any], scalars: Mapping[str, float]) -> dict[str, Any]:
    facts, metrics = run.facts, run.summary.metrics
    seconds, tflops = scalars[STEP_TIME_TAG], scalars.get(TFLOPS_TAG)
    batch, length = facts.get("global_batch_size"), facts.get("sequence_length")
    mfu, own_tflops = metrics.get("mfu"), metrics.get("tflops_per_device")
    xla_flags = " ".join(
        f"--{key[4:]}={value}" for key, value in run.suspects.items() if key.startswith("xla.")
    )
    precision = facts.get("precision")
    return {
        "uuid": job["uuid"],
        "description": job["job_name"],
        "platform": "Cloud",
        "date": job["timestamp"],
        "base_cl": run.context.commit or run.suspects.get("commit") or "",
        "precision": {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}.get(
            str(precision), precision
        ),
        "model": facts.get("model"),
        "multislice_topology": _topology(run),
        "num_params": facts.get("parameters") and round(facts["parameters"]),
        "global_batch_size": batch,
        "per_device_batch_size": facts.get("per_device_batch_size"),
        "num_chips": facts.get("devices"),
        "step_time": seconds,
        "throughput": batch * length / seconds if batch and length else metrics.get("tokens_per_second"),
        "per_device_tflops_per_sec": tflops,
        "ici_mesh_shape": _mesh(run, "ici"),
        "dcn_mesh_shape": _mesh(run, "dcn"),
        "xprof": _profile(run),
        "mfu": mfu * tflops / own_tflops if mfu and tflops and own_tflops else mfu,
        "xla_flags": run.suspects.get("setting.libtpu_init_args") or xla_flags,
    }


def _slices(run: Run) -> int:
    return int(run.facts.get("slices") or 1)


def _slice_name(run: Run) -> str | None:
    """As Google Cloud names it: `v4-128` counts cores, and `v6e-256` chips."""
    name, devices = run.facts.get("accelerator"), run.facts.get("devices")
    if not name or not devices:
        return None
    kind, chips = str(name).lower().removeprefix("tpu "), devices // _slices(run)
    return f"{kind}-{chips * 2}" if kind in _NAMED_BY_CORES else f"{_NAMED_BY_CHIPS.get(kind, name)}-{chips}"


def _topology(run: Run) -> str | None:
    return f"{_slices(run)}x{name}" if (name := _slice_name(run)) else None


def _mesh(run: Run, network: str) -> str | None:
    """The five axes that the column has. One that this MaxText lacks is not split."""
    sizes = [run.suspects.get(f"setting.{network}_{axis}_parallelism") for axis in _AXES]
    return f"[{', '.join(size or '1' for size in sizes)}]" if any(sizes) else None


def _profile(run: Run) -> str:
    folder, profiler = (run.suspects.get(f"setting.{key}", "") for key in ("tensorboard_dir", "profiler"))
    written = (
        f"{folder.rstrip('/')}/plugins/profile" if folder and profiler.lower().endswith("xplane") else ""
    )
    kept = rundir.path_of(run.id) / PROFILES
    return str(kept) if kept.is_dir() else written


def _metadata(run: Run, choices: Choices) -> Iterator[tuple[str, object]]:
    texts = {key[8:]: value for key, value in run.suspects.items() if key.startswith("setting.")}
    if parameters := run.facts.get("parameters"):
        texts.setdefault("num_model_parameters", str(parameters))
    yield from ((f"{key}/text_summary", value) for key, value in texts.items())
    yield "accelerator", _slice_name(run) or run.facts.get("accelerator")
    yield "project", choices.project
    yield "num_slices", _slices(run)
    yield "multislice_topology", _topology(run)
    yield "metric_aggregation_strategy", choices.aggregation.upper()
    yield "run_id", run.context.run_id or run.id
    yield "dag_id", run.suite


def _result(table: Table, row: Row) -> ForeignResult:
    uuid, name, time = (
        table.required(row, "uuid"),
        table.required(row, "description"),
        table.time(row, "date"),
    )
    seconds, throughput = table.positive(row, "step_time"), table.number(row, "throughput")
    if time is None or seconds is None:
        raise table.error(row, "step_time" if time else "date", "is missing")
    batch, chips = table.integer(row, "global_batch_size"), table.integer(row, "num_chips")
    length = throughput * seconds / batch if throughput and batch else 0
    topology = re.fullmatch(r"\d+x(.+)-\d+", table.text(row, "multislice_topology"))
    facts = known(
        model=table.optional(row, "model"),
        precision=table.optional(row, "precision"),
        global_batch_size=batch,
        sequence_length=round(length) if 1 <= length < 1e9 and abs(length - round(length)) < 0.01 else None,
        per_device_batch_size=table.number(row, "per_device_batch_size"),
        parameters=table.integer(row, "num_params"),
        devices=chips,
        accelerator=topology and topology[1],
    )
    metrics = {
        "tokens_per_second": throughput,
        _TOKENS: throughput / chips if throughput and chips else None,
        "tflops_per_device": table.number(row, "per_device_tflops_per_sec"),
        "mfu": table.number(row, "mfu") or None,  # the original uploader always wrote 0
    }
    settings = {f"setting.{key}": key for key in ("ici_mesh_shape", "dcn_mesh_shape")}
    suspects = texts(table, row, commit="base_cl", **settings, **{"setting.libtpu_init_args": "xla_flags"})
    run_id, name, labels = identity_of(uuid, name)
    declared = Declared(
        name=name,
        labels=labels,
        time=time,
        facts=facts,
        suspects=suspects,
        context=Context(commit=suspects.get("commit")),
    )
    summary = Summary(rule="run-history", step_time=median_only(seconds), metrics=metrics)
    return ForeignResult(
        content=(uuid, time), place=table.place(row), declared=declared, measured=summary, id=run_id
    )
