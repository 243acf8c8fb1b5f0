"""The ROCm JAX tables, on a real MariaDB."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timezone
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.transfer import rocm_jax
from stepwatch.model.run import Context
from tests.exchange.samples import VECTOR, maxtext_run
from tests.store import servers

LLAMA_FLAGS = [
    "--run-tag",
    "ci-run",
    "--model-name",
    "train_dense",
    "--te-commit",
    "0e7a1a9",
    "--jax-version",
    "0.8.2",
    "--rocm-version",
    "720",
    "--python-version",
    "312",
    "--runner-label",
    "MI355",
]
GITHUB_FLAGS = [
    "--github-run-id",
    "20000000001",
    "--github-ref",
    "master",
    "--trig-event",
    "schedule",
    "--actor-name",
    "octo",
]
MAXTEXT_FLAGS = [
    "--github-run-id",
    "7",
    "--python-version",
    "3.12",
    "--rocm-version",
    "7.2.0",
    "--gfx-version",
    "gfx942",
    "--jax-version",
    "0.9.1",
]
BASE = "mnist/ar_softmax_cross_entropy"


def line(day, clock, step, loss="2.31"):
    payload = f"{{'{BASE}/total_loss': {loss}, '{BASE}/text/token_id/accuracy': {{'top_1': 0.5}}}}"
    return f"I{day} {clock} 1403 x.py:9] train step {step}: {payload}\n"


@pytest.fixture(autouse=True)
def workflow_files(isolated, monkeypatch):
    monkeypatch.setattr(rundir, "now", lambda: datetime(2026, 1, 1, 0, 5, tzinfo=timezone.utc))
    lines = [line("1231", "23:59:30.123456", 170), line("1231", "23:59:50.123456", 180), "saving\n"]
    Path("training_summary.txt").write_text("".join([*lines, line("0101", "00:00:10.123456", 190)]))


@pytest.fixture(scope="module")
def server():
    with servers.running("mariadb") as server:
        yield server


@pytest.fixture
def sql(server, monkeypatch):
    name = server.new_database()
    settings = {"HOSTNAME": "127.0.0.1", "PORT": server.port, "USERNAME": "admin", "NAME": name}
    for key, value in (settings | {"PASSWORD": servers.PASSWORD}).items():
        monkeypatch.setenv(f"ROCM_JAX_DB_{key}", str(value))
    return lambda *statements: server.execute(name, *statements)


def test_the_eleven_flags_fill_the_tables_once(cli, sql):
    for _ in range(2):
        cli("export", "rocm-jax-db", *LLAMA_FLAGS, *GITHUB_FLAGS)
    (run,) = sql("SELECT * FROM perf_runs")
    assert dict(run) == {
        "id": 1,
        "github_run_id": 20000000001,
        "tag": "ci-run",
        "model_name": "train_dense",
        "te_commit": "0e7a1a9",
        "jax_version": "0.8.2",
        "rocm_version": "720",
        "python_version": "312",
        "architecture": "MI355",
        "github_ref": "master",
        "trig_event": "schedule",
        "actor_name": "octo",
    }
    first, _, last = sql("SELECT * FROM perf_metrics_step ORDER BY step")
    assert (str(first["ts"]), str(last["ts"])) == ("2025-12-31 23:59:30.123000", "2026-01-01 00:00:10.123000")
    columns = ("run_id", "step", "total_loss", "loss_text", "accuracy_top_1", "learning_rate")
    assert [first[key] for key in columns] == [1, 170, 2.31, None, 0.5, 0.0]
    assert json.loads(first["raw_json"])[f"{BASE}/total_loss"] == 2.31

    Path("training_summary.txt").write_text(line("0101", "00:04:00.000000", 190))  # the workflow ran again
    cli("export", "rocm-jax-db", *LLAMA_FLAGS, *GITHUB_FLAGS)
    assert len(sql("SELECT * FROM perf_runs")) == 2


def test_a_teams_own_tables_are_filled_by_name_and_all_or_nothing(cli, sql):
    words = "actor_name trig_event github_ref architecture python_version rocm_version jax_version"
    words += " te_commit tag model_name"
    columns = ", ".join(f"{word} VARCHAR(40)" for word in words.split())
    sql(
        f"CREATE TABLE perf_runs ({columns}, github_run_id BIGINT, run_pk INT AUTO_INCREMENT PRIMARY KEY)",
        "CREATE TABLE perf_metrics_step (run_id INT, ts DATETIME, step INT, loss_text FLOAT, loss_token FLOAT,"
        " total_loss FLOAT, accuracy_top_1 FLOAT, learning_rate FLOAT)",
    )
    assert "raw_json" in cli("export", "rocm-jax-db", *LLAMA_FLAGS, *GITHUB_FLAGS, status=4).stderr
    assert sql("SELECT * FROM perf_runs") == []
    sql("ALTER TABLE perf_metrics_step ADD raw_json TEXT")
    for _ in range(2):
        cli("export", "rocm-jax-db", *LLAMA_FLAGS, *GITHUB_FLAGS)
    assert len(sql("SELECT * FROM perf_runs JOIN perf_metrics_step ON run_id = run_pk")) == 3
    assert cli.json("import", "rocm-jax-db")["runs"][0]["step_time"]["median"] == 2.0


def test_uploaders_that_race_add_one_row(sql):
    uploads, _ = rocm_jax.uploads_of_runs([maxtext_run()], "ci_model_runs", {}, None)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(rocm_jax.upload, [uploads] * 6))
    assert len(sql("SELECT * FROM ci_model_runs")) == 1


def test_perf_runs_read_back_though_the_old_uploader_misdated_new_year(cli, sql):
    cli("export", "rocm-jax-db", *LLAMA_FLAGS, *GITHUB_FLAGS)
    sql("UPDATE perf_metrics_step SET ts = ts + INTERVAL 1 YEAR WHERE step < 190")
    sql("INSERT INTO perf_runs (id, model_name) VALUES (9, 'empty')")
    found = cli.json("import", "rocm-jax-db", status=2)
    (run,) = found["runs"]
    assert (run["name"], run["labels"], run["rule"]) == ("train_dense", {"jax": "0.8.2"}, "steady/2")
    assert (run["step_time"]["min"], run["step_time"]["max"], run["time"][:10]) == (2.0, 2.0, "2025-12-31")
    assert (run["suspects"]["rocm"], run["suspects"]["python"]) == ("7.2.0", "3.12")
    assert "perf_runs:9: it has no rows" in found["problems"][0]
    assert cli.json("import", "rocm-jax-db", status=2)["added"] == []


def test_a_slower_jax_in_perf_runs_goes_on_with_the_line_and_fails(cli, sql):
    for night in range(1, 13):
        jax, seconds = ("0.8.1", 20) if night < 11 else ("0.8.2", 26)
        clocks = (f"01:{row * seconds // 60:02}:{row * seconds % 60:02}.{night:03}000" for row in range(5))
        lines = (line(f"12{night + 19}", clock, 10 * row) for row, clock in enumerate(clocks))
        Path("training_summary.txt").write_text("".join(lines))
        cli(
            "export",
            "rocm-jax-db",
            *LLAMA_FLAGS,
            *GITHUB_FLAGS,
            "--jax-version",
            jax,
            "--github-run-id",
            night,
        )
    cli("import", "rocm-jax-db")
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert (verdict["name"], verdict["change"]) == ("train_dense[jax=0.8.2]", pytest.approx(0.3))
    assert {"key": "jax", "before": "0.8.1", "after": "0.8.2"}.items() <= verdict["suspects"][0].items()


def test_summary_json_goes_to_ci_model_runs_and_reads_back_under_todays_rule(cli, sql, server):
    Workspace("old.db").save([maxtext_run()])
    cli("export", "summary-json", "--warmup", 0, "--output", "summary.json", "--store", "old.db")
    cli("export", "rocm-jax-db", *MAXTEXT_FLAGS)
    (row,) = sql("SELECT *, DATABASE() AS db FROM ci_model_runs")
    assert [row[f"step{n}"] for n in range(20)] == VECTOR + [None] * 10
    assert (row["mean_step_time"], row["steps_counted"], row["rocm_version"]) == (9.031, 10, "7.2.0")
    found = cli.json("import", server.url(row["db"]), "--rename", "gfx942=MI300X")
    assert servers.PASSWORD not in json.dumps(found)
    (run,) = found["runs"]
    assert (run["steps"]["warmup"], run["facts"]["accelerator"]) == ([0, 1], "MI300X")
    assert run["step_time"] == vars(maxtext_run().summary.step_time)


@pytest.mark.parametrize("table", ["ci_model_runs", "perf_runs"])
def test_stored_runs_go_up_and_read_back_as_themselves(cli, sql, table):
    run = maxtext_run(context=Context(run_id="5", ref="main"), suspects={"jax": "0.8.2", "python": "3.12.3"})
    Workspace().save([run, maxtext_run(name="broken", outcome="oom")])
    assert "broken is left out" in cli("export", "rocm-jax-db", "--table", table).stderr
    (row,) = sql(f"SELECT * FROM {table}")
    assert (row["github_run_id"], row["python_version"]) == (5, "312" if table == "perf_runs" else "3.12")
    assert cli.json("import", "rocm-jax-db")["added"] == []
    (elsewhere,) = cli.json("import", "rocm-jax-db", "--store", "other.db")["runs"]
    assert elsewhere["step_time"] == pytest.approx(vars(run.summary.step_time))


def test_github_actions_gives_four_flags_and_bad_lines_are_named(cli, monkeypatch):
    for key, value in {"RUN_ID": "12", "REF_NAME": "master", "EVENT_NAME": "push", "ACTOR": "octo"}.items():
        monkeypatch.setenv(f"GITHUB_{key}", value)
    cut = line("0101", "00:00:30.0", 3)[:70]
    pasted = "\x1b[32m" + line("0101", "00:00:10.0", 1, loss="nan").replace(" ", "\xa0").replace(
        "\n", "\x1b[0m\n"
    )
    Path("training_summary.txt").write_bytes((pasted + cut).encode())
    result = cli("export", "rocm-jax-db", *LLAMA_FLAGS, "--dry-run")
    tables = json.loads(result.stdout)["tables"]
    keys = ("github_run_id", "github_ref", "trig_event", "actor_name")
    assert [tables["perf_runs"][0][key] for key in keys] == [12, "master", "push", "octo"]
    assert [(row["step"], row["total_loss"]) for row in tables["perf_metrics_step"]] == [(1, None)]
    assert "training_summary.txt:2" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (LLAMA_FLAGS, "needs --github-run-id, --github-ref, --trig-event, --actor-name"),
        ([*LLAMA_FLAGS, *GITHUB_FLAGS], "Set ROCM_JAX_DB_HOSTNAME"),
        ([*LLAMA_FLAGS, *GITHUB_FLAGS, "--summary-path", __file__], "no `train step"),
        ([*LLAMA_FLAGS, "--gfx-version", "gfx942"], "perf_runs has no column for --gfx-version"),
        (MAXTEXT_FLAGS, "summary.json: No such file"),
    ],
)
def test_nothing_to_upload_is_an_error(cli, monkeypatch, arguments, message):
    monkeypatch.delenv("ROCM_JAX_DB_HOSTNAME", raising=False)
    assert message in cli("export", "rocm-jax-db", *arguments, status=2).stderr
