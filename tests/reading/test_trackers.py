"""W&B, MLflow and tables of steps."""

import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest

from stepwatch.errors import UserError
from stepwatch.flows.read import files
from stepwatch.flows.read.analyze import analyze
from tests.launching.helpers import wait_for
from tests.reading.logs import codes, maxtext, tarred, write

OFFLINE = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


@pytest.fixture
def trackers(shared):
    shutil.copytree(shared / "corpus/trackers", "t")
    packed = Path("t/mlflow/mlflow.db.gz")
    write("t/mlflow/mlflow.db", gzip.decompress(packed.read_bytes()))
    packed.rename("t/mlflow.db.gz")
    return Path("t")


def test_each_tracker_agrees_with_its_manifest_and_is_left_as_it_was(trackers):
    before = contents(trackers)
    for entry in json.loads((trackers / "MANIFEST.json").read_text()):
        truth, [run] = entry["truth"], analyze([str(trackers / entry["path"])])
        summary = run.summary
        assert (run.outcome, summary.count, summary.first) == ("ok", truth["steps"], truth["first_step"])
        assert summary.metrics["final_loss"] == truth["last_loss"]
        assert run.suspects == {f"setting.{key}": str(value) for key, value in truth["config"].items()}
        if entry["truth"]["wall_time_field"]:
            assert summary.step_time.median == pytest.approx(truth["median_step_s_by_own_clock"], rel=0.005)
        else:
            assert (summary.step_time, codes(run)) == (None, ["no-timing"])
    assert contents(trackers) == before


def test_a_store_is_imported_once_however_it_is_packed(cli, trackers):
    write("all.tar", tarred(**{"mlflow.db": (trackers / "mlflow/mlflow.db").read_bytes()}))
    for path in (
        "t/mlflow/mlflow.db",
        "t/mlflow.db.gz",
        "all.tar",
        "t/wandb",
        "t/lightning/lightning_logs/version_0/metrics.csv",
    ):
        cli("import", path)
    assert len(cli.json("runs")["runs"]) == 3


def test_a_database_that_is_missing_or_something_else(cli):
    assert "no such file" in cli("analyze", "mlflow.db", status=2).stderr
    assert not Path("mlflow.db").exists()
    assert "not MLflow's database" in cli("analyze", write("mlflow.db", ["hello"]), status=2).stderr


def test_a_wandb_run_that_was_cut_short(trackers):
    [whole] = trackers.glob("wandb_long/**/*.wandb")
    [run] = analyze([write("cut.wandb", whole.read_bytes()[:50_001])])
    assert (run.outcome, "damaged-file" in codes(run), 100 < run.summary.count < 250) == (
        "incomplete",
        True,
        True,
    )


def test_without_the_extra_a_log_beside_a_wandb_run_is_still_read(trackers, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="needs the `wandb` extra"):
        analyze(["t/wandb"])
    write("t/wandb/train.log", maxtext())
    assert [run.trainer for run in analyze(["t/wandb"])] == ["maxtext"]


WANDB = """
import time, wandb
run = wandb.init(config={"optimizer": {"lr": 0.1}, "api_key": "abcdef123456"})
for step in range(12):
    time.sleep(0.1)
    print(f"step {step} loss 2.5")
    run.log({"loss": 2.5})
    run.log({"lr": 0.1})
run.finish(exit_code=1)
"""


def test_real_wandb_with_no_step_numbers():
    subprocess.run(
        [sys.executable, "-c", WANDB], env={**os.environ, **OFFLINE, "HOME": str(Path.cwd())}, check=True
    )
    [run] = analyze(["wandb"])
    assert (run.outcome, run.summary.count, run.suspects["setting.optimizer.lr"]) == ("failed", 12, "0.1")
    assert "unstated-steps" in codes(run)
    assert 0.09 < run.summary.step_time.median < 0.19
    assert "abcdef123456" not in repr(run)


@pytest.fixture
def server(trackers):
    program = os.environ.get("STEPWATCH_TEST_MLFLOW") or pytest.skip("STEPWATCH_TEST_MLFLOW is not set")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [
        program,
        "server",
        "--backend-store-uri=sqlite:///t/mlflow/mlflow.db",
        "--workers=1",
        f"--port={port}",
    ]
    env = {**os.environ, **OFFLINE, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}

    def answers():
        try:
            return urlopen(f"http://127.0.0.1:{port}/health").read()
        except OSError:
            return None

    with subprocess.Popen(argv, env=env, start_new_session=True) as process:
        try:
            wait_for(answers, 240)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, 9)


def test_a_real_mlflow_server(cli, server):
    [stored] = analyze(["t/mlflow.db.gz"])
    run_id = stored.sources[0].split("/")[-2]
    for page in ("", "/#/experiments/0", f"/#/experiments/0/runs/{run_id}"):
        [run] = analyze([server + page])
        assert (run.id, run.summary, run.suspects) == (stored.id, stored.summary, stored.suspects)
    cli("import", server)
    assert "no such run" in cli("analyze", f"{server}/#/experiments/0/runs/{'0' * 32}", status=2).stderr
    refusal = cli("analyze", server.replace("//", "//me:s3cret@"), status=2).stderr
    assert "MLFLOW_TRACKING_PASSWORD" in refusal
    assert "s3cret" not in refusal


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("step,loss,step_time_ms", "{n},2.5,250"),
        ("Run 7\n\nIteration;Train Loss;Step Time (s)", "{n};2,5;0,25"),
        ("Wall time,Step,loss", "{unix},{n},2.5"),
        ("global_step\ttimestamp\tloss\tnote", "{n}\t2026-03-01T12:00:{second:06.3f}Z\t2.5\tstep 9 loss 1"),
        ("step,elapsed,loss,val_loss", "{n},{second},2.5,\n{n},,,9"),
    ],
)
def test_a_table_of_steps(head, row):
    rows = (row.format(n=n, second=n / 4, unix=1.7e9 + n / 4) for n in range(1, 31))
    [run] = analyze([write("steps.csv", [head, *rows])])
    assert (run.summary.count, run.summary.step_time.median, run.summary.metrics["final_loss"]) == (
        30,
        0.25,
        2.5,
    )


@pytest.mark.parametrize("unit", [86400, 1], ids=["a spreadsheet's days", "seconds since boot"])
def test_a_table_whose_timestamps_are_five_digits(unit):
    rows = (f"{n},{46095.5 + 2 * n / unit:.10f},2.5" for n in range(1, 31))
    [run] = analyze([write("steps.csv", ["step,timestamp,loss", *rows])])
    assert run.summary.step_time.median == pytest.approx(2)


def test_a_table_with_no_step_column_says_so():
    with pytest.raises(UserError, match="no header row with a column such as `step`"):
        analyze([write("history.csv", ["epoch,loss", "1,2.5"])])


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_of_steps(indent):
    records = [{"step": n, "loss": 2.5, "step_time": 0.25} for n in range(900)]
    [run] = analyze([write("steps.json", [json.dumps(records, indent=indent)])])
    assert (run.summary.count, run.summary.step_time.median) == (900, 0.25)
