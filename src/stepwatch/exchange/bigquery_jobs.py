"""Results from ml-auto-solutions' `job_history`, with its `metric_history` and `metadata_history`."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from stepwatch.exchange.bigquery_rows import STEP_TIME_TAG, TFLOPS_TAG, identity_of
from stepwatch.exchange.results import ForeignResult, ParsedResults, known, median_only
from stepwatch.model.run import Context, Declared, Facts, Note, Summary
from stepwatch.text import count

FactsOfSettings = Callable[[Mapping[str, str]], Facts]

SETTING_SUFFIX = "/text_summary"
_SETTINGS = """model_name hardware dtype quantization dataset_type global_batch_size_to_train_on per_device_batch_size
gradient_accumulation_steps max_target_length num_target_devices num_slices num_model_parameters libtpu_init_args
attention remat_policy scan_layers"""
METADATA_KEYS = (
    "accelerator",
    "metric_aggregation_strategy",
    "run_id",
    *(name + SETTING_SUFFIX for name in _SETTINGS.split()),
)
"""With the mesh, these are read. A MaxText job has some 900 rows of metadata, too many to fetch for years of jobs."""
_SUCCESS, _MISSED = 0, 2


@dataclass(frozen=True)
class HistoryJob:
    """A row of `job_history`, with its rows of the other two tables."""

    uuid: str
    time: datetime
    name: str
    status: int
    metrics: dict[str, float] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)


def read_jobs(place: str, jobs: Sequence[HistoryJob], facts_of: FactsOfSettings) -> ParsedResults:
    """A result for each job of a benchmark. The tables also hold tests, which measure nothing."""
    benchmarks = {job.name for job in jobs if job.metrics}
    reading, left_out = ParsedResults(source=place), Counter[str]()
    for job in jobs:
        if job.status == _MISSED:
            left_out["never got a machine"] += 1
        elif not job.metrics and (job.status == _SUCCESS or job.name not in benchmarks):
            left_out["had no metrics"] += 1
        else:
            reading.results.append(_result(place, job, facts_of))
    for why, number in left_out.items():
        reading.notes.append(Note("jobs-left-out", f"{place}: left out {count(number, 'job')} that {why}."))
    return reading


def _result(place: str, job: HistoryJob, facts_of: FactsOfSettings) -> ForeignResult:
    settings = {
        key.removesuffix(SETTING_SUFFIX): value
        for key, value in job.metadata.items()
        if key.endswith(SETTING_SUFFIX)
    }
    facts = {**facts_of(settings), **known(accelerator=job.metadata.get("accelerator"))}
    run_id, name, labels = identity_of(job.uuid, job.name)
    declared = Declared(
        name=name,
        labels=labels,
        time=job.time,
        facts=facts,
        suspects={f"setting.{key}": value for key, value in settings.items()},
        context=Context(run_id=job.metadata.get("run_id")),
    )
    return ForeignResult(
        content=(job.uuid, job.time),
        place=f"{place}:{job.uuid[:16]}",
        declared=declared,
        measured=_summary(job, facts),
        outcome="ok" if job.status == _SUCCESS else "failed",
        id=run_id,
    )


def _summary(job: HistoryJob, facts: Facts) -> Summary:
    """A mean of per-step rates is spoilt by one falsely fast step, so a rate is work over time where both are told."""
    logged = job.metrics
    seconds = logged[STEP_TIME_TAG] if logged.get(STEP_TIME_TAG, 0) > 0 else None

    def rate(work_tag: str, rate_tag: str) -> float | None:
        return logged[work_tag] / seconds if seconds and work_tag in logged else logged.get(rate_tag)

    tokens = rate("perf/per_device_tokens", "perf/per_device_tokens_per_sec")
    aggregation = job.metadata.get("metric_aggregation_strategy", "").lower()
    metrics = {
        "tokens_per_second_per_device": tokens,
        "tokens_per_second": tokens * facts["devices"] if tokens and facts.get("devices") else None,
        "tflops_per_device": rate("perf/per_device_tflops", TFLOPS_TAG),
        "final_loss": logged.get("learning/loss") if aggregation == "last" else None,
    }
    # A job that reports JSON lines names its metrics itself. TensorBoard's tags have a slash.
    own = {key: value for key, value in logged.items() if "/" not in key}
    rule = f"job-history/{aggregation}" if aggregation else "job-history"
    return Summary(rule=rule, step_time=median_only(seconds), metrics=metrics | own)
