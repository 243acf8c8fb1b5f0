"""`instrument: torch`, with real PyTorch where $STEPWATCH_TEST_TORCH names a Python that has it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from stepwatch.trainers.torch_hook import sitecustomize
from stepwatch.trainers.torch_hook.command import HOOK
from tests.launching.helpers import write_suite
from tests.reading.logs import write

HERE = Path(__file__).parent
LOOPS = {
    "accumulation": [12] * 4,
    "two_optimizers": [4] * 6,
    "twice_a_batch": [4, 0, 4, 4, 4, 4, 4],
    "one_batch_again_and_again": [4, 0, 0, 0],
    "two_batches_at_a_time": [8, 0] * 3,
    "subclass": [4] * 6,
    "workers": [4] * 5 + [2],
    "evaluation": [4] * 6,
    "fetching_ahead": [8, 4, 4, 4, 4, 0],
    "new_data_each_epoch": [4] * 6,
    "compiled": [4] * 6,
    "compiled_whole": [4] * 6,
    "saved": [4] * 6,
    "broken_hook": [],
    "failing_dataset": [],
}
"""The samples in each step of each of `loops.py`."""


@pytest.fixture(scope="module")
def python():
    return os.environ.get("STEPWATCH_TEST_TORCH") or pytest.skip("STEPWATCH_TEST_TORCH is not set")


@pytest.fixture(scope="module")
def logs(python, tmp_path_factory):
    folder, scripts = tmp_path_factory.mktemp("loops"), tmp_path_factory.mktemp("scripts")
    shutil.copy(HOOK, scripts)
    env = os.environ | {"PYTHONPATH": str(scripts), "OMP_NUM_THREADS": "1"}
    subprocess.run([python, HERE / "loops.py", *LOOPS], cwd=folder, env=env, check=True)
    return {name: (folder / f"{name}.log").read_text() for name in LOOPS}


def steps_in(log):
    return [json.loads(line.removeprefix("stepwatch: ")) for line in log.splitlines() if '{"step"' in line]


@pytest.mark.parametrize("loop", LOOPS)
def test_a_step_is_one_round_of_the_optimisers_and_training_always_goes_on(logs, loop):
    assert [step["samples"] for step in steps_in(logs[loop])] == LOOPS[loop]
    assert logs[loop].endswith("trained\n")
    assert ("hook has stopped" in logs[loop]) == (loop == "broken_hook")
    assert ("'mine'" in logs[loop]) == (loop == "failing_dataset")


def test_the_wait_for_input_is_that_of_training_alone(logs):
    assert all(0.12 <= step["data_wait"] <= step["seconds"] for step in steps_in(logs["accumulation"]))
    [evaluated] = [step for step in steps_in(logs["evaluation"]) if "evaluated" in step]
    assert (evaluated["step"], evaluated["seconds"] - evaluated["data_wait"] >= 0.24) == (3, True)


def test_the_users_own_sitecustomize_and_path_are_kept(cli):
    write("mine/sitecustomize.py", ["MINE = 7"])
    write("mine/probe.py", ["MINE = 8"])
    check = "import probe, sitecustomize; assert (sitecustomize.MINE, probe.MINE) == (7, 8); print('kept')"
    benchmark = {
        "command": [sys.executable, "-c", check],
        "env": {"PYTHONPATH": str(Path("mine").absolute())},
    }
    write_suite(benchmark | {"instrument": "torch"})
    [run] = cli.json("run", status=None)["runs"]
    assert next(Path().glob(f"**/{run['id']}/logs/rank0.log")).read_text() == "kept\n"
    assert "hook-silent" in [note["code"] for note in run["warnings"]]


def test_on_a_gpu_a_line_waits_for_its_events_and_never_the_host(capfd):
    """CUDA's events, as PyTorch documents them: `query` does not block, and `elapsed_time` is in milliseconds."""
    event = SimpleNamespace(query=lambda: False, elapsed_time=lambda _: 150.0)
    cuda = SimpleNamespace(
        is_initialized=lambda: True, is_current_stream_capturing=lambda: False, max_memory_allocated=lambda: 9
    )
    meter = sitecustomize.Meter(SimpleNamespace(cuda=cuda))
    meter.peer_waits.append((event, event))
    meter.end_step()
    assert capfd.readouterr().err == ""
    event.query = lambda: True
    meter.end_step()
    assert [(each["step"], each.get("peer_wait")) for each in steps_in(capfd.readouterr().err)] == [
        (0, 0.15),
        (1, None),
    ]


LIGHTNING = """
import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)
    def training_step(self, batch):
        return self.layer(batch).square().mean()
    validation_step = training_step
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)
loaders = [torch.utils.data.DataLoader(torch.ones(48, 2), 4) for _ in range(2)]
lightning.Trainer(max_epochs=2, accumulate_grad_batches=2, logger=False).fit(Model(), *loaders)
"""
TRAINER = """
import torch, transformers
class Model(torch.nn.Linear):
    def forward(self, x, labels=None):
        return {"loss": super().forward(x).square().mean()}
data = [[{"x": torch.ones(2), "labels": 0}] * 48 for _ in range(2)]
arguments = transformers.TrainingArguments(
    "out", num_train_epochs=2, per_device_train_batch_size=4, gradient_accumulation_steps=2, eval_strategy="epoch",
    logging_steps=3, report_to="none", use_cpu=True, save_strategy="no",
)
transformers.Trainer(Model(2, 1), arguments, train_dataset=data[0], eval_dataset=data[1]).train()
"""


@pytest.mark.parametrize("program", [LIGHTNING, TRAINER], ids=["lightning", "trainer"])
def test_a_real_trainer_that_accumulates_and_evaluates(cli, python, program):
    write_suite({"command": [python, write("train.py", [program])], "instrument": "torch"})
    [run] = cli.json("run")["runs"]
    steps = steps_in(
        next(Path().glob(f"**/{run['id']}/logs/rank0.log")).read_text().replace("stepwatch:", "\nstepwatch:")
    )
    assert (run["outcome"], run["steps"]["count"], sum(step["samples"] for step in steps)) == ("ok", 12, 96)
    assert [step["step"] for step in steps if "evaluated" in step] == [6]
    assert (run["metrics"]["final_loss"] is not None) == (program == TRAINER)
