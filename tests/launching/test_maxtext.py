import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.launching.helpers import log_of, write_suite

EXAMPLE = Path(__file__).parents[2] / "examples" / "maxtext-cpu.yaml"
STAND_IN = """{imports}
import sys
print(__spec__ and __spec__.name, *sys.argv[1:])
for step in range(5):
    print(f"completed step: {{step}}, seconds: 0.500, TFLOP/s/device: 1.0, total_weights: 8, loss: 2.0")
"""


@pytest.mark.parametrize(
    ("script", "config", "module"),
    [
        ("MaxText/train.py", "MaxText/configs/base.yml", None),
        ("MaxText/train.py", "MaxText/configs/base.yml", "MaxText.train"),
        ("src/MaxText/train.py", "src/MaxText/configs/base.yml", "MaxText.train"),
        ("src/MaxText/train.py", "src/maxtext/configs/base.yml", "MaxText.train"),
        (
            "src/maxtext/trainers/pre_train/train.py",
            "src/maxtext/configs/base.yml",
            "maxtext.trainers.pre_train.train",
        ),
    ],
)
def test_each_layout_of_a_checkout_is_started_in_its_own_way(cli, tmp_path, script, config, module):
    files = {
        script: STAND_IN.format(imports="" if module else "\nimport pyconfig"),
        config: "",
        "MaxText/pyconfig.py": "",
    }
    for name, text in files.items():
        if name != "MaxText/pyconfig.py" or not module:
            (tmp_path / "checkout" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "checkout" / name).write_text(text)
    write_suite(
        {"trainer": "maxtext", "python": sys.executable, "workdir": "checkout", "settings": {"steps": 5}}
    )
    (run,) = cli.json("run")["runs"]
    work = rundir.path_of(run["id"]) / "work"
    expected = (
        f"{module} {tmp_path}/checkout/{config} run_name={run['id']} base_output_directory={work} steps=5"
    )
    assert log_of(run).splitlines()[0] == expected


@pytest.mark.parametrize(
    ("keys", "argv"),
    [
        ({"entrypoint": "MaxText/train.py"}, ["MaxText/train.py", "MaxText/configs/base.yml"]),
        ({"entrypoint": "MaxText.train", "config": "gpu.yml"}, ["-m", "MaxText.train", "gpu.yml"]),
        ({"entrypoint": "maxtext.trainers.pre_train.train"}, ["-m", "maxtext.trainers.pre_train.train"]),
    ],
)
def test_a_named_entry_point_is_started_directly(cli, keys, argv):
    write_suite({"trainer": "maxtext", "env": {"M_RUN_NAME": "x", "M_BASE_OUTPUT_DIRECTORY": "y"}, **keys})
    (job,) = cli.json("run", "--dry-run", "--accelerator", "MI300X")["jobs"]
    assert job["argv"] == ["python3", *argv, "hardware=gpu"]


def test_without_maxtext_the_run_says_so(cli):
    write_suite({"trainer": "maxtext", "python": sys.executable})
    (run,) = cli.json("run", status=3)["runs"]
    assert "Set `python` or `workdir`" in log_of(run)


@pytest.mark.timeout(1200)
def test_the_example_trains_four_real_models_and_every_step_is_stored(cli, monkeypatch):
    python = os.environ.get("STEPWATCH_TEST_MAXTEXT") or pytest.skip("STEPWATCH_TEST_MAXTEXT is not set")
    monkeypatch.setenv("MAXTEXT_PYTHON", python)
    cli("run", EXAMPLE, "--set", "metrics_file=${{ run.dir }}/metrics.jsonl")
    runs = Workspace().load([])
    assert [run.facts["model"] for run in runs] == ["llama2-7b", "gemma-2b", "gpt3-52k", "mixtral-8x7b"]
    for run in runs:
        lines = (rundir.path_of(run.id) / "metrics.jsonl").read_text().splitlines()
        theirs = [json.loads(line) for line in lines]
        assert run.steps.number.tolist() == [row["step"] for row in theirs] == list(range(20))
        # The log rounds to three decimals.
        np.testing.assert_allclose(
            run.steps.seconds, [r["perf/step_time_seconds"] for r in theirs], atol=5.1e-4
        )
        if run.summary.step_time.median < 1:  # its event file does not
            exact = [r["perf/step_time_seconds"] for r in theirs]
            np.testing.assert_allclose(run.steps.column("precise_seconds"), exact, rtol=1e-5)
        np.testing.assert_allclose(
            run.steps.column("loss"), [r["learning/loss"] for r in theirs], atol=5.1e-4
        )
        assert (run.trainer, run.facts["global_batch_size"], run.suspects["maxtext"]) == (
            "maxtext",
            8,
            "0.2.5",
        )
        assert 0 in run.summary.warmup
