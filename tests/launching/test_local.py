import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.masking import MaskedStream, Masker
from tests.launching.helpers import (
    SECRET,
    assert_unchanged,
    awkward_benchmarks,
    finished,
    log_of,
    logged,
    outcomes,
    processes_of,
    start,
    steps,
    wait_for,
    write_suite,
)

# One child stays in the group, and one leaves both its session and its parent.
TREE = f"{steps()}; sleep 300 & (setsid sleep 300 &); echo waiting; sleep 300"


def test_a_run_is_read_recorded_and_stored(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_RUN_ID", "77")
    monkeypatch.setenv("NCCL_ALGO", "Ring")
    benchmark = {
        "command": f'touch "$STEPWATCH_WORK_DIR/big"; {steps(12)}',
        "python": sys.executable,
        "env": {"XLA_FLAGS": "--xla_a=1 --xla_b"},
        "facts": {"model": "m", "global_batch_size": 8},
        "checks": {"limits": "mfu >= 0.4"},
        "warmup": 3,
    }
    write_suite(benchmark)
    (run,) = cli.json("run")["runs"]
    assert (run["outcome"], run["step_time"]["median"], run["steps"]["warmup"]) == ("ok", 0.5, [0, 1, 2])
    assert run["context"]["run_id"] == "77"
    assert run["facts"].items() >= {"host": os.uname().nodename, "model": "m", "global_batch_size": 8}.items()
    assert run["control"]["checks"] == [{}, {"limits": ["mfu >= 0.4"]}]
    expected = {"psutil": psutil.__version__, "xla.xla_a": "1", "xla.xla_b": "true", "env.NCCL_ALGO": "Ring"}
    assert run["suspects"].items() >= expected.items()
    assert [stored.id for stored in Workspace().find([])] == [run["id"]]
    assert len(log_of(run).splitlines()) == 12
    assert not (rundir.path_of(run["id"]) / "work").exists()
    (kept,) = cli.json("run", "--keep-model-dir")["runs"]
    assert (rundir.path_of(kept["id"]) / "work" / "big").exists()


def test_no_failure_is_hidden_and_none_stops_the_rest(cli):
    write_suite(
        {"command": f"({steps()}; exit 7) | tee copy"},
        {"command": f"{steps()}\nfalse\necho done"},
        {"command": ["no-such-program"]},
        {"command": steps(), "workdir": "nowhere"},
        {"command": f"{steps()}; kill -SEGV $$"},
        {"command": steps()},
    )
    runs = cli.json("run", status=3)["runs"]
    assert outcomes(runs) == [
        ("failed", 5),
        ("failed", 5),
        ("failed", 0),
        ("failed", 0),
        ("failed", 5),
        ("ok", 5),
    ]
    assert "no-such-program: command not found" in log_of(runs[2])
    assert "nowhere: No such file" in log_of(runs[3])


@pytest.mark.usefixtures("long_tests")
def test_limits_end_the_whole_tree_and_keep_the_steps(cli):
    chatty = f"{steps()}; while sleep 0.1; do echo still here; done"
    steady = "; sleep 0.5; ".join(steps(1, first=i) for i in range(9))
    write_suite(
        {"command": TREE, "timeout": 3},
        {"command": f"trap '' TERM; {TREE}", "timeout": 3},
        {"command": chatty, "hang_timeout": 3},
        {"command": steady, "hang_timeout": 3},
        {"command": f"(setsid sleep 300 &); {steps()}"},
        targets={"local": {"parallel": 5}},
    )
    runs = cli.json("run", status=3)["runs"]
    assert outcomes(runs) == [("timeout", 5), ("timeout", 5), ("hung", 5), ("ok", 9), ("ok", 5)]
    assert not any(map(processes_of, runs))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_keeps_the_steps_and_can_be_resumed(cli, number):
    write_suite(
        {"command": steps()},
        {"command": f"if [ -e go ]; then {steps(7)}; else {TREE}; fi"},
        {"command": steps()},
    )
    process = start()
    wait_for(lambda: logged("waiting"))
    process.send_signal(number)
    runs = finished(process, 130)
    assert outcomes(runs) == [("ok", 5), ("cancelled", 5)]
    assert not processes_of(runs[1])
    assert len(Workspace().find([])) == 2

    Path("go").touch()
    resumed = cli.json("run", "--resume")["runs"]
    assert outcomes(resumed) == [("ok", 5), ("ok", 7), ("ok", 5)]
    assert resumed[0]["id"] == runs[0]["id"]
    assert cli.json("run", "--resume")["runs"] == []


def test_after_a_killed_stepwatch_resume_runs_nothing_twice(cli):
    command = (
        f"echo ${{{{ matrix.n }}}} >>started; echo waiting; until [ -e go ]; do sleep 0.1; done; {steps()}"
    )
    write_suite({"command": command, "matrix": {"n": [1, 2]}, "timeout": 120})
    with start() as process:
        wait_for(lambda: logged("waiting"))
        assert cli.json("run", "--resume")["runs"] == []  # its stepwatch is alive
        process.kill()
    with start("--resume") as process:
        assert "taken over" in process.stderr.readline()
        Path("go").touch()
        assert outcomes(finished(process, 0)) == [("ok", 5), ("ok", 5)]
    assert Path("started").read_text() == "1\n2\n"


@pytest.mark.parametrize("supervisor_too", [False, True])
def test_the_next_start_ends_what_a_killed_stepwatch_left(cli, supervisor_too):
    write_suite({"command": TREE, "timeout": 120})
    with start() as process:
        wait_for(lambda: logged("waiting"))
        (supervisor,) = psutil.Process(process.pid).children()
        process.kill()
    if supervisor_too:
        supervisor.kill()
    write_suite({"command": steps()})
    assert "ending 1 job that a killed stepwatch left" in cli("run").stderr
    left, new = Workspace().find([])
    assert (left.outcome, left.summary.count, new.outcome) == ("cancelled", 5, "ok")
    wait_for(lambda: not processes_of({"id": left.id}))


def test_awkward_values_arrive_unchanged_and_secrets_are_masked(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("STEPWATCH_HOME", str(tmp_path / "a 'home' $(x)"))
    write_suite(*awkward_benchmarks())
    assert_unchanged(cli.json("run")["runs"])
    assert "s3cret" not in cli("run", "--dry-run").output
    live = cli("run", "--live-output").output
    assert "token: ***" in live
    assert "s3cret" not in live


def test_secrets_go_only_where_they_are_named(cli, monkeypatch):
    write_suite({"command": steps(), "secrets": ["TOKEN"]}, {"command": f'echo "[${{TOKEN-}}]"; {steps()}'})
    assert "needs the secret TOKEN" in cli("run", status=2).stderr
    monkeypatch.setenv("TOKEN", SECRET)
    assert log_of(cli.json("run", "--tags", "b1")["runs"][0]).startswith("[]")
    assert "would be stored" in cli("run", "--set", f"env.X={SECRET}", status=2).stderr


@given(st.lists(st.integers(1, 200), max_size=8))
def test_a_secret_is_masked_wherever_the_stream_is_cut(cuts):
    stream = b"a top/secret b top%2Fsecret\rdG9wL3NlY3JldA== first half\nsecond half\nlast top/secret"
    masker = MaskedStream(Masker({}, ["top/secret", "first half\nsecond half", ""]))
    edges = [0, *sorted({cut for cut in cuts if cut < len(stream)}), len(stream)]
    masked = b"".join(masker.feed(stream[a:b]) for a, b in zip(edges, edges[1:], strict=False))  # noqa: RUF007
    assert masked + masker.feed(b"") == b"a *** b ***\r*** ***\n***\nlast ***"


def test_a_line_without_end_is_passed_on_with_its_secret_masked():
    masker = MaskedStream(Masker({}, ["top/secret"]))
    first = masker.feed(b"x" * (2 << 20) + b"top/")
    assert len(first) > 1 << 20
    assert (first + masker.feed(b"secret") + masker.feed(b"")).endswith(b"x***")


def test_when_the_store_fails_the_runs_finish_and_stay_on_disk(cli):
    write_suite({"command": steps()}, {"command": steps()})
    result = cli.json("run", "--store", "postgresql://t@127.0.0.1:1/t", status=4)
    assert outcomes(result["runs"]) == [("ok", 5), ("ok", 5)]
    assert len(list(rundir.finished(rundir.home()))) == 2


@pytest.mark.usefixtures("long_tests")
def test_progress_is_plain_in_ci_and_redrawn_on_a_terminal(cli, monkeypatch):
    announce = """echo 'stepwatch: {"facts": {"steps": 10}}'"""
    write_suite({"command": f"{announce}; {steps()}; sleep 1; {steps(first=5)}"})
    plain = cli("run").stderr
    assert "[1/1] b0: step " in plain
    assert "s left" in plain
    assert "\x1b" not in plain

    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        [sys.executable, "-m", "stepwatch", "run"], stdout=subprocess.DEVNULL, stderr=theirs
    ):
        os.close(theirs)
        shown = b""
        while b"ok, 10 steps" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert b"\x1b[2K" in shown


def test_live_output_cannot_command_a_github_runner(cli, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    write_suite({"command": f"echo ::error::x; {steps()}"})
    lines = cli("run", "--live-output").stderr.splitlines()
    token = lines[0].removeprefix("::stop-commands::")
    assert 0 < lines.index("::error::x") < lines.index(f"::{token}::")


def test_gpus_are_sampled_while_the_trainer_runs(cli, monkeypatch):
    gpu = "<gpu><gpu_power_readings><power_draw>300 W</power_draw></gpu_power_readings></gpu>"
    Path("nvidia-smi").write_text(
        f'#!/bin/sh\n[ "$1" = -q ] && echo "<nvidia_smi_log>{gpu}</nvidia_smi_log>"\n'
    )
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    sampled = 'until grep -q \'"watts": 300\' "$STEPWATCH_RUN_DIR/nodes/rank0.jsonl"; do sleep 0.1; done'
    write_suite({"command": f"{sampled}; {steps()}", "timeout": 60})
    (run,) = cli.json("run")["runs"]
    assert len(log_of(run).splitlines()) == 5
    assert not processes_of(run)


def test_exports_follow_a_run(cli):
    write_suite({"command": steps()}, exports=[{"format": "summary-json", "output": "summary.json"}])
    cli("run")
    assert json.loads(Path("summary.json").read_text())["b0"]["median_step_time"] == 0.5


def test_this_machine_is_one_node_and_no_scheduler(cli):
    write_suite({"command": steps(), "nodes": 2})
    assert "needs 2 nodes" in cli("run", status=2).stderr
    assert "needs a scheduler" in cli("run", "--detach", status=2).stderr


def test_no_credential_reaches_a_log_through_printenv(cli, monkeypatch):
    for name in (
        "STEPWATCH_STORE_PASSWORD",
        "STEPWATCH_WEBHOOK",
        "ROCM_JAX_DB_PASSWORD",
        "MAD_SECRETS_HFTOKEN",
    ):
        monkeypatch.setenv(name, f"s3cret-{name}")
    monkeypatch.setenv("HF_TOKEN", "")
    write_suite(
        {"command": f"printenv; ls ${{{{ builds.b }}}}; {steps()}"}, builds={"b": {"command": "printenv"}}
    )
    (run,) = cli.json("run")["runs"]
    assert "\nHF_TOKEN=***\n" in "\n" + log_of(run)
    logs = [log.read_text() for log in rundir.home().rglob("rank0.log")]
    assert [("PATH=" in log, "s3cret" in log) for log in logs] == [(True, False)] * 2


def test_a_token_is_not_passed_on_as_a_workflow_would(cli, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "s3cret")
    write_suite({"command": steps(), "env": {"HF_TOKEN": "${{ env.HF_TOKEN }}"}})
    assert "List it under `secrets`" in cli("run", "--dry-run", status=2).stderr
