import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from stepwatch import rundir
from tests.launching.helpers import steps, write_suite
from tests.launching.test_maxtext import EXAMPLE


def assert_profiled(run, numbers):
    """The profiler touched these steps. On a busy machine, the summary counts some of them as warm-up."""
    stored = rundir.read(rundir.path_of(run["id"])).steps
    touched = sorted(stored.number[row] for row, event in stored.events.items() if event == "profile")
    assert (run["trial"], touched) == ("profile", numbers)
    assert run["steps"]["profiled"] == [step for step in numbers if step not in run["steps"]["warmup"]]


@pytest.mark.usefixtures("long_tests")
def test_a_real_extra_operation_comes_first(cli):
    pytest.importorskip("jax", minversion="0.7")  # 0.6 records no operations of a CPU
    small = {"steps": 9, "per_device_batch_size": 1, "sequence_length": 16}
    write_suite({"trainer": "builtin", "settings": small})
    runs = [
        cli.json("run", "--profile", "jax", "--set", f"log_median={on}")["runs"][0]
        for on in ("false", "true")
    ]
    for run in runs:
        assert_profiled(run, [5, 6, 7])
    found = cli.json("profile", "diff", "setting.log_median=false", runs[1]["id"])
    assert ("sort" in found["kernels"][0]["name"], found["kernels"][0]["status"]) == (True, "new")
    assert found["step_time"]["after"] == runs[1]["step_time"]["median"]
    assert cli.json("profile", "show", rundir.path_of(runs[0]["id"]))["steps"] == 3


def test_real_maxtext_is_profiled(cli, monkeypatch):
    if not os.environ.get("STEPWATCH_TEST_MAXTEXT"):
        pytest.skip("STEPWATCH_TEST_MAXTEXT does not name a Python with MaxText")
    monkeypatch.setenv("MAXTEXT_PYTHON", os.environ["STEPWATCH_TEST_MAXTEXT"])
    (run,) = cli.json("run", EXAMPLE, "--tags", "gpt3", "--profile", "jax")["runs"]
    assert_profiled(run, [5, 6, 7, 8, 9])
    assert cli.json("profile", "show", run["id"])["steps"] == 3


def test_rocprofv3_wraps_the_command_and_each_rank_has_a_folder(cli, monkeypatch):
    """rocprofv3 needs an AMD GPU. This one writes `-d DIR/HOST/PID_kernel_trace.csv` and runs what follows `--`."""
    stand_in = Path("bin/rocprofv3")
    stand_in.parent.mkdir()
    stand_in.write_text(
        '#!/bin/sh\necho "$@"\nwhile [ "$1" != -- ]; do [ "$1" = -d ] && out=$2/host; shift; done; shift\n'
        'mkdir "$out"; printf "Kernel_Name,Start_Timestamp,End_Timestamp\\nk,0,5000\\n" >"$out/7_kernel_trace.csv"\n'
        'exec "$@"\n'
    )
    stand_in.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stand_in.parent.absolute()}:{os.environ['PATH']}")
    write_suite({"command": steps(5)})
    (run,) = cli.json("run", "--profile", "rocprofv3")["runs"]
    words = shlex.split((rundir.path_of(run["id"]) / "logs/rank0.log").read_text().partition(" -- ")[0])
    assert {"--hip-trace", "--kernel-trace", "--memory-copy-trace", "--rccl-trace", "pftrace", "csv"} <= set(
        words
    )
    assert words[-1].endswith("profiles/rank0")
    shown = cli.json("profile", "show", run["id"])
    assert (run["trial"], shown["kernels"][0]["seconds_per_step"]) == ("profile", pytest.approx(1e-6))


def test_a_command_that_writes_no_profile_is_told(cli):
    write_suite({"command": steps(5)})
    (run,) = cli.json("run", "--profile", "jax")["runs"]
    assert "STEPWATCH_PROFILE_DIR" in run["warnings"][-1]["message"]
    assert "run --profile" in cli("profile", "show", run["id"], status=2).stderr
    assert "nsys profile" in cli("run", "--profile", "nsys", "--dry-run").stdout


TWO_PROCESSES = """
import sys, time, jax, numpy as np
rank = int(sys.argv[1])
jax.distributed.initialize(f"127.0.0.1:{sys.argv[2]}", 2, rank)
step = jax.pmap(lambda x: jax.lax.psum(x @ x, "ranks"), axis_name="ranks")
def batches():
    while True:
        time.sleep(0.4 * rank)
        yield np.ones((1, 64, 64), "float32")
data = batches()
step(next(data)).block_until_ready()
with jax.profiler.trace(f"profile/process{rank}"):
    for number in range(4):
        with jax.profiler.StepTraceAnnotation("train", step_num=number):
            step(next(data)).block_until_ready()
"""


@pytest.mark.usefixtures("long_tests")
def test_of_two_real_jax_processes_the_one_with_the_slow_loader_is_named(cli):
    pytest.importorskip("jax", minversion="0.7")
    Path("train.py").write_text(TWO_PROCESSES)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    env = os.environ | {"JAX_PLATFORMS": "cpu"}
    processes = [subprocess.Popen([sys.executable, "train.py", rank, port], env=env) for rank in "01"]
    assert [process.wait() for process in processes] == [0, 0]
    straggler = cli.json("profile", "show", "profile")["straggler"]
    assert (straggler["rank"], straggler["part"]) == (1, "input")
