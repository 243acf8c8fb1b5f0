"""BigQuery through Google's client, against an emulator on loopback."""

import hashlib
import json
import os
import secrets
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from google.api_core import exceptions
from google.cloud import bigquery

from stepwatch.exchange.bigquery import connected, deliver
from stepwatch.exchange.bigquery_rows import SCHEMAS
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context
from tests.exchange.samples import FACTS, VECTOR, maxtext_run
from tests.store.servers import QUIET, free_port, wait_until

SPATIAL = """import duckdb, glob, sys
duckdb.install_extension(glob.glob(sys.prefix + '/**/spatial.duckdb_extension', recursive=True)[0])"""
SETTINGS = {
    "num_slices": "2",
    "ici_data_parallelism": "1",
    "ici_fsdp_parallelism": "-1",
    "dcn_data_parallelism": "-1",
    "profiler": "xplane",
    "tensorboard_dir": "gs://bucket/run/tensorboard/",
    "libtpu_init_args": "--xla_tpu_enable_async_collective_fusion=true",
}


@pytest.fixture(scope="module")
def emulator(tmp_path_factory):
    if not os.environ.get("STEPWATCH_TEST_BIGQUERY"):
        pytest.skip("STEPWATCH_TEST_BIGQUERY is not set; see .ci/setup/bigquery.sh")
    tools, home, port = (
        Path(os.environ["STEPWATCH_TEST_BIGQUERY"]),
        tmp_path_factory.mktemp("bq"),
        free_port(),
    )
    place = {"cwd": home, "env": {"HOME": str(home), "PATH": os.environ["PATH"], "NO_GCE_CHECK": "true"}}
    subprocess.run([tools / "python", "-c", SPATIAL], check=True, **place)
    argv = [tools / "bqemulator", "start", "--rest-port", str(port), "--grpc-port", "0", "--project", "p"]

    def listens():
        assert process.poll() is None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(argv, **place, **QUIET) as process:
        try:
            wait_until(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def client(emulator, monkeypatch):
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", emulator)
    with connected("p") as client:
        yield client


@pytest.fixture
def dataset():
    return f"d{secrets.token_hex(4)}"


@pytest.fixture
def run():
    run = maxtext_run(
        labels={"jax": "0.8.2"},
        facts=FACTS | {"accelerator": "v5p", "parameters": 6738415616, "precision": "fp8", "slices": 2},
        suspects={f"setting.{key}": value for key, value in SETTINGS.items()},
        context=Context(commit="c0ffee", actor="octo"),
    )
    Workspace().save([run, maxtext_run(name="broken", outcome="oom")])
    return run


def dry_run(cli, *options):
    return json.loads(cli("export", "bigquery", "--dry-run", *options).stdout)["tables"]


def counts(client, dataset):
    return {name: len(list(client.list_rows(f"p.{dataset}.{name}"))) for name in SCHEMAS}


def test_run_history_has_all_twenty_columns(cli, run):
    tables = dry_run(cli)
    (row,) = tables["run_history"]
    assert len(row.pop("uuid")) == 64
    assert row == {
        "description": "llama2_7b[jax=0.8.2]",
        "platform": "Cloud",
        "date": "2026-01-01 03:00:00.000000",
        "base_cl": "c0ffee",
        "precision": "fp8",
        "model": "llama2-7b",
        "multislice_topology": "2xv5p-8",
        "num_params": 6738415616,
        "global_batch_size": 32,
        "per_device_batch_size": 4,
        "num_chips": 8,
        "step_time": 5.668,
        "throughput": pytest.approx(32 * 2048 / 5.668),
        "per_device_tflops_per_sec": pytest.approx(764.67 / 5.668),
        "ici_mesh_shape": "[1, -1, 1, 1, 1]",
        "dcn_mesh_shape": "[-1, 1, 1, 1, 1]",
        "xprof": "gs://bucket/run/tensorboard/plugins/profile",
        "mfu": pytest.approx(764.67 / 5.668 / 459),
        "xla_flags": SETTINGS["libtpu_init_args"],
    }
    assert sorted((job["job_status"], job["owner"]) for job in tables["job_history"]) == [
        (0, "octo"),
        (1, "stepwatch"),
    ]
    assert ("num_slices/text_summary", "2") in {
        (r["metadata_key"], r["metadata_value"]) for r in tables["metadata_history"]
    }


@pytest.mark.parametrize(
    ("options", "seconds", "loss"),
    [
        (["--aggregation", "last"], 5.667, 9.1),
        (["--aggregation", "average"], sum(VECTOR[2:]) / 8, 9.45),
        (["--aggregation", "AVERAGE", "--warmup", 0], sum(VECTOR) / 10, 9.55),
        (["--warmup", 0], 5.668, 9.55),
    ],
)
def test_aggregations(cli, run, options, seconds, loss):
    metrics = {row["metric_key"]: row["metric_value"] for row in dry_run(cli, *options)["metric_history"]}
    assert (metrics["perf/step_time_seconds"], metrics["learning/loss"]) == pytest.approx((seconds, loss))


def test_real_event_files_fill_the_columns(cli, shared):
    (row,) = dry_run(cli, f"{shared}/corpus/captured/maxtext-mesh-fsdp2-tp2/tensorboard")["run_history"]
    assert (row["ici_mesh_shape"], row["num_chips"]) == ("[1, 2, 1, 2, 1]", 4)
    assert row["num_params"] > 0
    assert row["throughput"] > 0


def test_tables_are_made_filled_once_and_read_back(cli, client, dataset, run):
    expected = dry_run(cli, "--project", "p")
    for _ in range(2):
        cli("export", "bigquery", "--project", "p", "--dataset", dataset)
    assert counts(client, dataset) == {name: len(rows) for name, rows in expected.items()}
    assert {field.mode for field in client.get_table(f"p.{dataset}.job_history").schema} == {"REQUIRED"}
    assert cli.json("import", f"bigquery://p/{dataset}")["added"] == []
    (back,) = cli.json("import", f"bigquery://p/{dataset}", "--store", "other.db")["runs"]
    assert (back["id"], back["name"], back["labels"], back["rule"]) == (
        run.id,
        run.name,
        run.labels,
        "run-history",
    )
    assert (back["time"], back["step_time"]["median"]) == (run.time.isoformat(), 5.668)
    assert back["metrics"]["mfu"] == expected["run_history"][0]["mfu"]
    assert {key: back["facts"][key] for key in FACTS} == {key: run.facts[key] for key in FACTS}


def test_a_retry_after_a_lost_answer_duplicates_nothing(cli, client, dataset, run, monkeypatch):
    load = bigquery.Client.load_table_from_file

    def lose_the_answer(self, file, table, **options):
        job = load(self, file, table, **options)
        if table.table_id == "metric_history":
            job.result()
            raise exceptions.ServiceUnavailable("the connection broke")
        return job

    arguments = ("export", "bigquery", "--project", "p", "--dataset", dataset)
    with monkeypatch.context() as patch:
        patch.setattr(bigquery.Client, "load_table_from_file", lose_the_answer)
        assert "Trying again is safe" in cli(*arguments, status=4).stderr
    cli(*arguments)
    assert counts(client, dataset) == {
        name: len(rows) for name, rows in dry_run(cli, "--project", "p").items()
    }


def test_a_job_id_in_use_is_waited_for_and_not_repeated(cli, client, dataset, run, monkeypatch):
    """BigQuery answers 409 when the client's own retry resends a job; the emulator does not."""
    load = bigquery.Client.load_table_from_file

    def resend(self, file, table, **options):
        job = load(self, file, table, **options)
        monkeypatch.setattr(bigquery.Client, "get_job", lambda *args, **keywords: job)
        raise exceptions.Conflict("Already Exists: Job")

    monkeypatch.setattr(bigquery.Client, "load_table_from_file", resend)
    cli("export", "bigquery", "--project", "p", "--dataset", dataset, "--table", "job_history")
    assert len(list(client.list_rows(f"p.{dataset}.job_history"))) == 2


def test_two_exports_that_overlap_add_a_run_once(cli, client, dataset, run, monkeypatch):
    """Another export gets in between this one's look at the table and its load. BigQuery refuses a job id in use."""
    load, jobs = bigquery.Client.load_table_from_file, {}
    words = ("export", "bigquery", "--project", "p", "--dataset", dataset, "--table", "job_history")
    others = [(*words, run.id)]

    def overtaken(self, file, table, job_id, **options):
        if others:
            cli(*others.pop())
        if job_id in jobs:
            raise exceptions.Conflict("Already Exists: Job")
        jobs[job_id] = load(self, file, table, job_id=job_id, **options)
        return jobs[job_id]

    monkeypatch.setattr(bigquery.Client, "load_table_from_file", overtaken)
    monkeypatch.setattr(bigquery.Client, "get_job", lambda _, job_id, **options: jobs[job_id])
    cli(*words)
    assert len(list(client.list_rows(f"p.{dataset}.job_history"))) == 2


def test_a_silent_server_ends_the_export(cli, run, monkeypatch):
    monkeypatch.setattr("stepwatch.exchange.bigquery._SILENT_SECONDS", 0.1)
    monkeypatch.setattr("stepwatch.exchange.bigquery._RETRY", bigquery.DEFAULT_RETRY.with_timeout(0.1))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert "Trying again is safe" in cli("export", "bigquery", "--project", "p", status=4).stderr


def test_rows_that_a_table_rejects_are_named_and_the_others_go_in(cli, client, dataset, run):
    Workspace().save([maxtext_run(name="bare", facts={})])
    client.create_dataset(dataset)
    columns = SCHEMAS["run_history"] | {"date": "DATETIME"}
    schema = [bigquery.SchemaField(name, kind, "REQUIRED") for name, kind in columns.items()]
    client.create_table(bigquery.Table(f"p.{dataset}.run_history", schema))
    message = cli("export", "bigquery", "--project", "p", "--dataset", dataset, status=4).stderr
    assert f"rejects run {maxtext_run(name='bare', facts={}).id}: precision is required" in message
    assert (counts(client, dataset)["run_history"], counts(client, dataset)["job_history"]) == (1, 3)


def upstream_tables(client, dataset, jobs):
    """As ml-auto-solutions fills them. Each job is (name, status, metrics, metadata), and a retry doubles the first."""
    rows = {name: [] for name in SCHEMAS if name != "run_history"}
    for night, (name, status, metrics, metadata) in [*enumerate(jobs, 1), (1, jobs[0])]:
        uuid = hashlib.sha256(f"job{night}0".encode()).hexdigest()
        rows["job_history"].append((uuid, f"2026-01-{night:02} 03:00:00", "someone", name, status))
        rows["metric_history"] += [(uuid, *each) for each in metrics.items()]
        rows["metadata_history"] += [(uuid, *each) for each in metadata.items()]
    client.create_dataset(dataset, exists_ok=True)
    for name, values in rows.items():
        deliver(client, dataset, name, [])
        records = [dict(zip(SCHEMAS[name], each, strict=True)) for each in values]
        assert not client.insert_rows_json(f"p.{dataset}.{name}", records)


def upstream_job(seconds):
    metrics = {
        "perf/step_time_seconds": seconds,
        "perf/per_device_tokens": 8192.0,
        "perf/per_device_tokens_per_sec": 99999.0,
        "perf/per_device_tflops_per_sec": 400 / seconds,
    }
    settings = {
        "model_name": "llama2-7b",
        "global_batch_size_to_train_on": "16",
        "per_device_batch_size": "4.0",
        "max_target_length": "2048",
        "dtype": "bfloat16",
        "quantization": "",
        "ici_fsdp_parallelism": "-1",
        "run_name": f"run-{seconds}",
    }
    metadata = {f"{key}/text_summary": value for key, value in settings.items()}
    return (
        "maxtext-llama",
        0,
        metrics,
        metadata | {"accelerator": "v5p-8", "metric_aggregation_strategy": "MEDIAN"},
    )


def test_the_three_tables_of_the_default_branch_are_imported_and_judged(cli, client, dataset):
    others = [("maxtext-llama", 1, {}, {}), ("maxtext-llama", 2, {}, {}), ("unit-test", 0, {}, {})]
    times = [2.0, 2.002, 1.999, 2.001, 2.0, 2.001, 2.4]
    upstream_tables(client, dataset, [*others, *map(upstream_job, times)])
    imported = cli.json("import", f"bigquery://p/{dataset}", status=3)
    failed, first, *_ = imported["runs"]
    assert (len(imported["runs"]), failed["outcome"]) == (8, "failed")
    assert (first["name"], first["time"], first["rule"]) == (
        "maxtext-llama",
        "2026-01-04T03:00:00+00:00",
        "job-history/median",
    )
    assert (first["step_time"]["median"], first["metrics"]["tokens_per_second"]) == (2, 16384)
    facts = [first["facts"][key] for key in ("model", "precision", "accelerator", "devices")]
    assert facts == ["llama2-7b", "bf16", "TPU v5p", 4]
    again = cli("import", f"bigquery://p/{dataset}/job_history", status=None).output
    assert "1 job that never got a machine" in again
    assert len(Workspace().find()) == 8
    assert "regressed" in cli("check", status=1).stdout


def test_what_stepwatch_exported_comes_back_from_job_history(cli, client, dataset, run):
    cli("export", "bigquery", "llama2_7b", "--project", "p", "--dataset", dataset)
    assert "/job_history" in cli("import", f"bigquery://p/{dataset}").stderr
    (back,) = cli.json("import", f"bigquery://p/{dataset}/job_history", "--store", "other.db")["runs"]
    assert (back["id"], back["labels"], back["step_time"]["median"]) == (run.id, run.labels, 5.668)


def test_an_export_needs_no_right_to_create_the_dataset_of_run_history(cli, client, run, monkeypatch):
    """The emulator checks no rights. BigQuery answers 403 for want of `bigquery.datasets.create`."""

    def refuse(*args, **options):
        raise exceptions.Forbidden("Access Denied: User does not have bigquery.datasets.create permission")

    upstream_tables(client, "benchmark_dataset", [upstream_job(2.0)])
    monkeypatch.setattr(bigquery.Client, "create_dataset", refuse)
    assert "Skipped run_history" in cli("export", "bigquery", "--project", "p").output
    assert len(list(client.list_rows("p.benchmark_dataset.job_history"))) == 4
    named = cli("export", "bigquery", "--project", "p", "--table", "run_history", status=4)
    assert "bigquery.datasets.create" in named.stderr


def test_a_missing_table_is_bad_input(cli, client):
    assert "no table p.nowhere.run_history" in cli("import", "bigquery://p/nowhere", status=2).stderr


def test_names_stay_out_of_sql(cli, run):
    assert (
        "not a BigQuery dataset"
        in cli("export", "bigquery", "--project", "p", "--dataset", "a`;", status=2).stderr
    )
