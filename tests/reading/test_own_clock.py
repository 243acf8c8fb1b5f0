"""`run` times a loop that prints no time, by when its lines arrive or by what it wrote elsewhere."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.launching.helpers import write_suite
from tests.reading.logs import write
from tests.reading.test_trackers import OFFLINE

LOOP = """
import sys, time
for step in range(12):
    time.sleep(0.1)
    {}
"""
EVENTS = """
import time
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter
writer = EventFileWriter("runs/" + str(time.time()))
for step in range(12):
    time.sleep({})
    summary = {{"value": [{{"tag": "loss", "simple_value": 2}}]}}
    writer.add_event(Event(wall_time=time.time(), step=step, summary=summary))
writer.close()
"""


def launched(cli, program, status=0, **keys):
    write_suite({"command": [sys.executable, write("train.py", [program])], "python": "true", **keys})
    [run] = cli.json("run", status=status)["runs"]
    return run


def codes(run):
    return [note["code"] for note in run["warnings"]]


@pytest.mark.parametrize(
    "line",
    [
        "print(f'step {step} loss 2.8')",
        "print(f'\\riter {step}', end='')",
        "print('noise\\r\\n' * 3, 'step', step)",
    ],
)
def test_lines_are_timed_as_they_arrive(cli, line):
    run = launched(cli, LOOP.format(line))
    assert (run["steps"]["count"], run["step_time"]["median"]) == (12, pytest.approx(0.1, rel=0.3))


def test_a_run_directory_keeps_the_arrivals(cli):
    run = launched(cli, LOOP.format("print(f'step {step} loss 2.8')"))
    [again] = cli.json("analyze", f"home/runs/{run['id']}", "--warmup", 1)["runs"]
    assert again["step_time"]["median"] == pytest.approx(run["step_time"]["median"], rel=0.1)


def test_output_in_bursts_is_not_timed(cli):
    run = launched(
        cli, LOOP.format("print(''.join(f'step {5 * step + n} loss 2\\n' for n in range(5)), end='')")
    )
    assert (run["outcome"], run["step_time"], codes(run)) == ("ok", None, ["buffered-output", "no-timing"])


@pytest.mark.usefixtures("long_tests")
def test_a_loop_that_nobody_described_has_not_hung(cli):
    run = launched(cli, LOOP.format("print(f'step {step} loss 2.8'); time.sleep(0.4)"), hang_timeout=4)
    assert run["outcome"] == "ok"


@pytest.mark.usefixtures("long_tests")
def test_the_event_file_of_this_job_and_not_of_the_one_before(cli):
    first, second = (launched(cli, EVENTS.format(sleep)) for sleep in (0.05, 0.15))
    assert (second["steps"]["count"], "steps-from-file" in codes(second)) == (12, True)
    assert second["step_time"]["min"] >= 0.15 > first["step_time"]["min"]
    silent = launched(cli, "print('done')", status=3)
    assert (silent["diagnosis"]["cause"], "step 3 loss 2.8" in silent["diagnosis"]["advice"]) == (
        "no-steps",
        True,
    )


@pytest.mark.parametrize("kind", ["plain", "huggingface", "lightning", "lightning-tqdm", "lightning-quiet"])
def test_a_real_trainer_with_a_known_sleep(cli, kind):
    """The loop's own clock is the truth: on a busy machine a step takes longer than its sleep."""
    python = os.environ.get("STEPWATCH_TEST_TORCH") or pytest.skip("STEPWATCH_TEST_TORCH is not set")
    command = [python, str(Path(__file__).with_name("loops.py")), kind]
    write_suite({"command": command, "python": "true", "env": {"HF_HUB_OFFLINE": "1"}})
    [run] = cli.json("run")["runs"]
    steps = np.diff(json.loads(Path("truth.json").read_text()))
    truth = steps.mean() if kind == "lightning" else np.median(steps)  # Rich's bar shows only a mean
    assert run["steps"]["last"] in (29, 30)
    assert run["step_time"]["median"] == pytest.approx(truth, rel=0.02)


TRACKED = {
    "wandb": "import wandb; log = wandb.init(config={'lr': 0.1}).log",
    "mlflow": "from mlflow import log_metrics as log, log_param; log_param('lr', 0.1)",
}


@pytest.mark.parametrize("tracker", TRACKED)
def test_the_trackers_run_that_a_job_wrote(cli, long_tests, tracker):
    env = {
        **OFFLINE,
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_TRACKING_URI": "file:mlruns",
        "HOME": str(Path.cwd()),
    }
    run = launched(cli, TRACKED[tracker] + LOOP.format("log({'loss': 2.5}, step=step)"), env=env)
    assert (run["outcome"], run["steps"]["count"], run["suspects"]["setting.lr"]) == ("ok", 12, "0.1")
    assert run["step_time"]["median"] == pytest.approx(0.1, rel=0.5)
