import os
import subprocess
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.execute.collect import collect
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.run import Declared, Ending
from tests.reading.logs import codes, header, maxtext, run_of, write

OOM = "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB."
WATCHDOG = "[E520 ProcessGroupNCCL.cpp:757] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=3)"
SLURM = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00{} ***"
TORCHRUN = "E0330 06:18:42.1 14 api.py:874] failed (exitcode: {}) local_rank: 0 (pid: 1) of binary: python"
INFINIBAND = "n1:7:9 [1] NCCL WARN NET/IB : Got completion from peer 192.0.2.1<1> with error 12, opcode 0"

TRACEBACK = ["Traceback (most recent call last):", '  File "a.py", line 1']
LOST_PEER = "RuntimeError: [pair.cc:534] Connection closed by peer [192.0.2.1]:123"

FATAL = {
    "RuntimeError: CUDA Error: out of memory at cumem_allocator.cpp:62": ("oom", "device-memory"),
    "Failed to CUDA calloc 10485760 bytes": ("oom", "device-memory"),
    "ProcessGroupNCCL's watchdog got stuck for 600 seconds": ("hung", "collective-timeout"),
    "n1:7:9 [0] NCCL WARN NET/IB : mlx5_3:1 Got async event : port error": ("failed", "network"),
    OOM: ("oom", "device-memory"),
    "jaxlib.xla_extension.XlaRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate": ("oom", "device-memory"),
    "slurmstepd: error: Detected 1 oom_kill event in StepId=7.0.": ("oom", "host-memory"),
    "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 9 TiB": ("oom", "host-memory"),
    "      Reason:       OOMKilled": ("oom", "host-memory"),
    "Aborting training due to NaN loss.": ("diverged", "nan-loss"),
    WATCHDOG: ("hung", "collective-timeout"),
    "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Id: PjRT_Client_Connect": (
        "hung",
        "collective-timeout",
    ),
    SLURM.format(" DUE TO TIME LIMIT"): ("timeout", "time-limit"),
    SLURM.format(" DUE TO PREEMPTION"): ("preempted", "preempted"),
    SLURM.format(" DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS"): ("node_failure", "node-failure"),
    SLURM.format(""): ("cancelled", "cancelled"),
    "[exiting program after receiving SIGTERM.] datetime: 2026-01-01 00:00:00": ("cancelled", "cancelled"),
    "KeyboardInterrupt": ("cancelled", "cancelled"),
    "run.sh: line 9:  4242 Killed                  python train.py": ("failed", "killed"),
    "Segmentation fault (core dumped)": ("failed", "crash"),
    "srun: error: n1: task 3: Segmentation fault": ("failed", "crash"),
    "Memory access fault by GPU node-2 (Agent handle: 0x55) on address 0x7f.": ("failed", "crash"),
    TORCHRUN.format(-11): ("failed", "crash"),
    "train.py: error: unrecognized arguments: --bach 8": ("failed", "bad-config"),
    "huggingface_hub.errors.GatedRepoError: 401 Client Error.": ("failed", "gated-model"),
    "RuntimeError: Unable to initialize backend 'rocm': No visible GPU devices.": ("failed", "no-device"),
    "HW Exception by GPU node-9 (Agent handle: 0x63) reason :GPU Hang": ("failed", "crash"),
    "[Rank 0] Received a dump signal due to a collective timeout from rank 3": ("hung", "collective-timeout"),
    "[ERROR] [launch.py:321:sigkill_handler] ['python'] exits with return code = -9": ("failed", "killed"),
    "=>> PBS: job killed: walltime 3620 exceeded limit 3600": ("timeout", "time-limit"),
    "##[error]The action 'Train' has timed out after 60 minutes.": ("timeout", "time-limit"),
    "##[error]The runner has received a shutdown signal.": ("preempted", "preempted"),
    "slurmstepd: error: Exceeded job memory limit": ("oom", "host-memory"),
    "terminate called after throwing an instance of 'c10::Error'": ("failed", "aborted"),
    "RuntimeError: the input is expected to have 3 dimensions": ("failed", "exception"),
    "trainer-1  | torch._dynamo.exc.Unsupported: generator": ("failed", "exception"),
    "bench\tTrain\t2026-05-06T17:13:28.1790755Z StopIteration": ("failed", "exception"),
    "2026-05-06 17:13:28 KeyError: 'x'": ("failed", "exception"),
    "[rank3]: ZeroDivisionError: division by zero": ("failed", "exception"),
    "2026-05-06T17:13:28.1790755Z ##[error]Process completed with exit code 1.": ("failed", "exit-status"),
    "ray.exceptions.OutOfMemoryError: 2 worker(s) were killed due to the node running low on memory.": (
        "oom",
        "host-memory",
    ),
    "RuntimeError: Triton Error [CUDA]: an illegal memory access was encountered": ("failed", "device-fault"),
    "[Rank 1] Process group watchdog thread terminated with exception: HIP error: invalid argument": (
        "failed",
        "device-fault",
    ),
    "torch.AcceleratorError: CUDA error: device-side assert triggered": ("failed", "device-fault"),
    ":0:rocdevice.cpp :2991: Callback: Queue 0x7f aborting with error : HSA_STATUS_ERROR_EXCEPTION: code: 0x1016": (
        "failed",
        "device-fault",
    ),
    "XlaRuntimeError: INTERNAL: CUDA_ERROR_NVLINK_UNCORRECTABLE": ("node_failure", "node-failure"),
    "E0309 tpunetd_client.cc:311] Detected failure SLICE_FAILURE_WORKER_UNAVAILABLE": (
        "node_failure",
        "node-failure",
    ),
    "n1:7:9 [1] net_ib.cc:2 NCCL WARN NET/IB: Got completion from peer 192.0.2.1<1> with status=12": (
        "failed",
        "network",
    ),
    "E nccl_utils.cc:211] Aborting communicator: 0x7f due to async NCCL error: unhandled": (
        "failed",
        "lost-peer",
    ),
    "2026-03-09 10:13:27.1: F external/xla/xla/pjrt/a.cc:9] Invalid binary instruction": ("failed", "crash"),
    "ERROR 2026-03-09T10:12:33.4Z [resource.labels.containerName: jax] KeyError: 'x'": (
        "failed",
        "exception",
    ),
    "(Worker pid=9) *** SIGTERM received at time=1773051247 on cpu 12 ***": ("cancelled", "cancelled"),
}
HARMLESS = [
    "E0000 00:00:17 cuda_dnn.cc:8310] Unable to register cuDNN factory: one has already been registered",
    "Config param jax_distributed_initialization_timeout: 300",
    "Config param abort_on_nan_loss: True",
    "INFO:jax._src.xla_bridge:Unable to initialize backend 'tpu': INTERNAL: Failed to open libtpu.so",
    "W bfc_allocator.cc:296] Allocator ran out of memory trying to allocate 4GiB. This is not a failure.",
    "wandb: Network error (ConnectionError), entering retry loop.",
    "WARNING: retrying after ReadTimeoutError: read timed out",
    "Memstats unavailable, error: 'NoneType' object is not subscriptable",
    "number of nan iterations:   0 | timeout=600 | 0 errors | nanoo_fp8 | info",
    "Cancelled call to retrieve preemption notice. This is expected upon program shutdown.",
    "Hint: if you see CUDA out of memory errors, lower the batch size",
    "    except ValueError:",
    "Killed 0 stale processes; Terminated 2 workers",
    "EXIT_CODE=0",
    "W0101 autotuner.cc:1] RESOURCE_EXHAUSTED: Shared memory size limit exceeded",
    "Exception ignored in: <function Pool.__del__>\nTraceback (most recent call last):\nOSError: closed",
    "--- Logging error ---\nKeyError: 1\nDuring handling of the above exception, another:\nValueError: closed",
    "Exception in thread Thread-3:\nConnectionResetError: [Errno 104] by the tracker",
    "n1:7:9 [0] NCCL INFO NET/IB : Using [0]mlx5_0:1/IB",
    "n1:7:9 [0] NCCL WARN NET/IB : Got async event : client reregistration",
    "W0309 10:00:00.1 9 convert_frame.py:1] Traceback (most recent call last):\n"
    "W0309 10:00:00.1 9 convert_frame.py:1] AssertionError: falling back to eager",
]


@pytest.mark.parametrize("steps", [[], maxtext()], ids=["no steps", "after steps"])
@pytest.mark.parametrize("line", FATAL)
def test_a_fatal_line_is_named(line, steps):
    run = run_of([*steps, "noise", line, "more noise"])
    found = run.diagnosis
    assert (run.outcome, found.cause) == FATAL[line]
    assert (found.line, found.line_number, run.summary.count) == (line.strip(), len(steps) + 2, len(steps))
    assert found.advice


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_fails_nothing(line):
    assert run_of([line, *maxtext(), line]).diagnosis is None


def test_an_error_that_training_outlived_is_harmless():
    lines = maxtext()
    assert run_of([*lines[:9], "ConnectionError: tracker is down", *lines[9:]]).outcome == "ok"
    assert run_of([*header(steps=20), *lines, "OSError: [Errno 9] Bad file descriptor"]).outcome == "ok"


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([f"0: {WATCHDOG}", f"3: {OOM}", TORCHRUN.format(-6), SLURM.format("")], "device-memory"),
        ([WATCHDOG, TORCHRUN.format(-6), SLURM.format(" DUE TO TIME LIMIT")], "collective-timeout"),
        (
            [SLURM.format(" DUE TO TIME LIMIT"), "BrokenPipeError: [Errno 32]", TORCHRUN.format(-15)],
            "time-limit",
        ),
        ([TORCHRUN.format(-9), "slurmstepd: error: Detected 2 oom-kill event(s)"], "host-memory"),
        ([WATCHDOG, "2: RuntimeError: NCCL communicator was aborted"], "collective-timeout"),
        ([TORCHRUN.format(-9), "subprocess.CalledProcessError: Command '['python']' returned 1"], "killed"),
        (["Exception ignored in: <f>", "OSError: closed", "KeyError: 'x'"], "exception"),
        (["KeyError: 'x'", SLURM.format("")], "exception"),
        (["KeyError: 'x'", INFINIBAND, WATCHDOG], "exception"),
        ([INFINIBAND, "RuntimeError: NCCL error in: a.cpp:1, unhandled system error", WATCHDOG], "network"),
        (["*** SIGTERM received at time=1 on cpu 2 ***", "Segmentation fault (core dumped)"], "cancelled"),
        ([TORCHRUN.format(-9), f"5: {INFINIBAND}", f"5: {WATCHDOG}"], "killed"),
        ([LOST_PEER, TORCHRUN.format(-9)], "killed"),
        ([LOST_PEER, "Exited with exit code 1", "srun: error: n1: task 3: Killed"], "lost-peer"),
        ([WATCHDOG, TORCHRUN.format(-9)], "collective-timeout"),
    ],
)
def test_the_cause_is_named_and_not_its_echo(ending, cause):
    found = run_of([*maxtext(), *ending]).diagnosis
    assert found.cause == cause
    assert found.rank == {"device-memory": 3, "killed": 0}.get(cause)


CLOSING = "W0330 06:18:41.1 14 api.py:1010] Sending process 52 closing signal SIGTERM"
DEATH_SIGNAL = "W0330 06:18:41.0 14 api.py:719] Received 15 death signal, shutting down workers"
SIGNALLED = "*** SIGTERM received at time=1 on cpu 2 ***"
DEEPSPEED = "[INFO] [launch.py:319:sigkill_handler] Killing subprocess 52"
SRUN_CLEARS_UP = ["slurmstepd: error: *** STEP 7.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 ***", DEATH_SIGNAL]


def report(others, root):
    """torchrun lists the ranks that it ended before the one that made it do so."""
    return [
        "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ",
        f"  exitcode  : {others} (pid: 52)",
        f"  traceback : Signal {-others} (SIGTERM) received by PID 52",
        "Root Cause (first observed failure):",
        f"  exitcode  : {root} (pid: 1)",
    ]


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ([CLOSING, SIGNALLED, TORCHRUN.format(1), *report(-15, 1)], "exit-status"),
        ([CLOSING, TORCHRUN.format(1), *report(-9, 1)], "exit-status"),
        ([CLOSING, TORCHRUN.format(-6), *report(-15, -6)], "aborted"),
        ([CLOSING, SIGNALLED, TORCHRUN.format(-9), *report(-15, -9)], "killed"),
        ([CLOSING, SIGNALLED, TORCHRUN.format(-11), *report(-15, -11)], "crash"),
        ([CLOSING, SIGNALLED], "teardown"),
        (report(-15, 1), "exit-status"),
        (["srun: error: n1: task 3: Exited with exit code 1", *SRUN_CLEARS_UP], "exit-status"),
        ([DEEPSPEED, SIGNALLED, "[ERROR] ['python'] exits with return code = 1"], "exit-status"),
        ([DEEPSPEED, "[INFO] [launch.py:328:sigkill_handler] Main process received SIGTERM"], "cancelled"),
        (report(-15, -15), "cancelled"),
        ([CLOSING, TORCHRUN.format(-15), *report(-15, -15)], "cancelled"),
        ([DEATH_SIGNAL, CLOSING, "srun: error: n1: task 3: Exited with exit code 1"], "cancelled"),
        ([SLURM.format(""), CLOSING, TORCHRUN.format(1)], "cancelled"),
    ],
)
def test_a_launchers_root_cause_outranks_the_signals_that_it_sends(ending, cause):
    assert run_of([*maxtext(), *ending]).diagnosis.cause == cause


def test_a_failure_on_one_node_is_not_hidden_by_the_signals_on_another():
    write("job/node0.log", [*maxtext(), DEATH_SIGNAL, CLOSING])
    write("job/node1.log", [CLOSING, TORCHRUN.format(1), *report(-15, 1)])
    [run] = analyze(["job"])
    assert (run.outcome, run.diagnosis.file) == ("failed", "job/node1.log")


@pytest.mark.parametrize(
    "prefix",
    ["", "{0}:00:0{0},5 - root - ERROR - ", "E0309 10:00:0{0}.1 9 main.py:3{0}] ", "web | job-{0} > "],
)
@pytest.mark.parametrize(
    "exception", ["KeyError: 'x'", "socket.timeout: timed out", "_queue.Empty", "BadShard"]
)
@pytest.mark.parametrize("end", ["", "\r"])
def test_an_exception_of_any_name_behind_any_prefix(prefix, exception, end):
    ending = [prefix.format(n) + line + end for n, line in enumerate([*TRACEBACK, exception])]
    found = run_of([*maxtext(), *ending, WATCHDOG]).diagnosis
    assert (found.cause, found.line_number, found.line) == ("exception", 23, ending[-1].strip())


def test_an_exception_of_any_name_is_passed_over_where_python_goes_on():
    ignored = ["Exception ignored in: <f>", *TRACEBACK, "_queue.Empty"]
    assert run_of([*maxtext(), *ignored]).diagnosis is None
    assert run_of([*maxtext(), *ignored, *TRACEBACK, "KeyError: 1"]).diagnosis.line == "KeyError: 1"
    chained = [
        *TRACEBACK,
        "_queue.Empty",
        "",
        "The above exception was the direct cause of the following",
        "",
    ]
    assert run_of([*maxtext(), *chained, *TRACEBACK, "KeyError: 1"]).diagnosis.line == "KeyError: 1"


@pytest.mark.parametrize(
    "death", ["Killed", "Terminated", "Segmentation fault (core dumped)", "KeyError: 'x'"]
)
def test_a_death_glued_to_a_bar(death):
    bar = f"Training:  5%|{'█' * 200}| 13/260 [00:54<16:10,  3.93s/it, loss=2.5]"
    assert run_of([bar + death]).diagnosis.line == death


@pytest.mark.parametrize(
    ("line", "rank"),
    [
        (f"1: [rank13]: {OOM}", 13),
        (f"[rank5]:[rank13]: {OOM}", 13),
        (f"[PG ID 0 PG GUID 0(default_pg) Rank 13] {WATCHDOG}", 13),
        (f"[PG ID 4 PG GUID 9 Rank 3] {WATCHDOG}", 1),
        ("srun: error: n2: task 13: Killed", 13),
    ],
)
def test_the_rank_is_the_one_that_the_line_names(line, rank):
    write("job/node0.log", maxtext())
    write("job/node1.log", [*maxtext(), line])
    assert analyze(["job"])[0].diagnosis.rank == rank


def logged(losses, norms):
    fields = enumerate(zip(losses, norms, strict=True), 1)
    lines = [
        f'stepwatch: {{"step": {n}, "seconds": 1, "loss": {a}, "grad_norm": {b}}}' for n, (a, b) in fields
    ]
    return [f'stepwatch: {{"facts": {{"steps": {len(lines)}}}}}', *lines]


@pytest.mark.parametrize(
    ("losses", "norms", "expected"),
    [
        ([2, 2, 2, 0, 0], [1] * 5, ("zero-loss", 4)),
        ([2, 2, 2, "nan", "nan"], [1, 1, "nan", "nan", "nan"], ("nan-loss", 3)),
        ([2, 2, 2, "nan", "nan"], [1, "nan", 1, "nan", "nan"], ("nan-loss", 4)),
        ([2] * 5, [1, 1, 1, "inf", "nan"], ("nan-gradient", 4)),
        ([2] * 5, ["nan", "nan", 1, 1, "inf"], None),  # fp16 finds its loss scale, and skips a step
        ([2, 0.1, 0.003, 0, 0], [1] * 5, None),  # learnt by heart
        ([0, -0.2, 0.3, 0, 0], [1] * 5, None),  # a policy gradient
    ],
)
def test_divergence_comes_with_its_first_step_and_line(losses, norms, expected):
    lines = logged(losses, norms)
    found = run_of(lines).diagnosis
    assert (found and (found.cause, found.step)) == expected
    if found:
        assert (found.line, found.line_number) == (lines[found.step], found.step + 1)


def test_the_cause_is_found_in_another_ranks_file():
    write("job/rank0.log", [*maxtext(), WATCHDOG])
    write("job/rank1.log", [*maxtext(), OOM])
    found = analyze(["job"])[0].diagnosis
    assert (found.outcome, found.rank, found.file) == ("oom", 1, "job/rank1.log")


@pytest.mark.parametrize("loss", ["nan", "inf", "-inf", "NaN"])
def test_a_loss_that_is_not_finite_diverged(cli, loss):
    lines = maxtext()
    lines[12:] = [line[: line.rindex(" ") + 1] + loss for line in lines[12:]]
    (run,) = cli.json("analyze", write("nan.log", lines), "--per-step", status=3)["runs"]
    assert (run["outcome"], run["diagnosis"]["step"], run["metrics"]["final_loss"]) == ("diverged", 12, None)
    assert run["step_time"]["count"] == 18


def test_a_log_that_stops_early_is_incomplete():
    assert run_of([*header(steps=21), *maxtext()]).outcome == "incomplete"
    assert run_of([*header(steps=20), *maxtext()]).outcome == "ok"


def test_a_silent_fall_back_to_the_cpu_fails():
    warning = "An NVIDIA GPU may be present on this machine, but a CUDA-enabled jaxlib is not installed. "
    fell = [warning + "Falling back to cpu.", *maxtext()]
    on_cpu = ["System Information: Jax Backend: cpu", *maxtext()]
    assert run_of(fell).diagnosis.cause == "cpu-fallback"
    assert run_of(fell, facts={"accelerator": "cpu"}).outcome == "ok"
    assert run_of(on_cpu).outcome == "ok"
    assert run_of(on_cpu, facts={"accelerator": "MI355X"}).diagnosis.cause == "cpu-fallback"
    assert run_of([*header(hardware="gpu"), *on_cpu]).diagnosis.cause == "cpu-fallback"


def test_what_was_observed_outranks_what_was_declared():
    lines = [*header(model_name="gemma-2b"), "GPU 0: NVIDIA B200 (UUID: GPU-f0)", *maxtext()]
    run = run_of(lines, facts={"model": "llama", "accelerator": "MI355X"}, labels={"jax": "0.6.0"})
    assert (run.facts["model"], run.facts["accelerator"], codes(run)) == (
        "gemma-2b",
        "B200",
        ["not-as-declared"] * 3,
    )
    assert not run_of(lines, labels={"jax": "0.8", "gpu": "b200"}).warnings


def test_a_token_in_the_configuration_is_not_kept():
    run = run_of([*header(hf_access_token="hf_abc", tokenizer_path="t"), *maxtext()])
    assert set(run.suspects) == {"jax", "setting.tokenizer_path"}


@pytest.mark.parametrize(
    ("lines", "ending", "expected"),
    [
        (maxtext(), {"exit_code": 0}, ("ok", None)),
        (maxtext(), {"exit_code": 7}, ("failed", "exit-status")),
        ([OOM, *maxtext()], {"exit_code": 1}, ("oom", "device-memory")),
        ([*maxtext(), OOM], {"exit_code": 0}, ("oom", "device-memory")),
        (
            [*maxtext(), "KeyboardInterrupt"],
            {"exit_code": -15, "outcome": "timeout"},
            ("timeout", "launcher"),
        ),
        ([*maxtext(), OOM], {"exit_code": -15, "outcome": "hung"}, ("oom", "device-memory")),
        (["hello"], {"exit_code": 0}, ("failed", "no-steps")),
        (None, {"exit_code": 127}, ("failed", "exit-status")),
    ],
)
def test_a_launched_job_is_always_a_run(lines, ending, expected):
    if lines is not None:
        write(Path(rundir.path_of("a1"), "logs/rank0.log"), lines)
    run = collect("a1", Declared(name="mine"), Ending(seconds=80, **ending))
    assert (run.outcome, run.diagnosis and run.diagnosis.cause) == expected
    for path in (rundir.path_of("a1"), rundir.home() / "runs"):
        assert [each.diagnosis for each in analyze([str(path)])] == [run.diagnosis]


@pytest.mark.parametrize("seen", [None, 41.0])
def test_a_launched_run_has_only_the_launchers_time_to_first_step(seen):
    write(Path(rundir.path_of("a1"), "logs/rank0.log"), maxtext())
    run = collect("a1", Declared(name="mine"), Ending(seconds=80, exit_code=0, first_step_seconds=seen))
    assert run.summary.metrics["time_to_first_step"] == seen


DIES = """
import os, time
for step in range(600):
    print(f"step {step} loss 2.5", flush=True)
    time.sleep(0.05)
    if step == 5 and os.environ["RANK"] == "1":
        os._exit(7)
"""


def test_real_torchrun_ends_the_other_ranks_and_that_is_no_cancellation():
    python = os.environ.get("STEPWATCH_TEST_TORCH") or pytest.skip("STEPWATCH_TEST_TORCH is not set")
    argv = [python, "-m", "torch.distributed.run", "--nproc-per-node=3", "--rdzv-backend=c10d"]
    argv += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", write("dies.py", [DIES])]
    log = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False).stdout
    run = analyze([write("job.log", log)])[-1]
    assert b"SIGTERM" in log
    assert (run.outcome, run.diagnosis.cause, run.diagnosis.rank) == ("failed", "exit-status", 1)
