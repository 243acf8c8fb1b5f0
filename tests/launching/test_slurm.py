"""Against a real Slurm with two nodes, which keeps no accounts."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from stepwatch import rundir
from tests.launching.helpers import (
    SECRET,
    Service,
    assert_unchanged,
    awkward_benchmarks,
    finished,
    installed,
    log_of,
    logged,
    outcomes,
    processes_of,
    start,
    steps,
    wait_for,
    write_suite,
)
from tests.store.servers import free_port

CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={0}/munge.sock
StateSaveLocation={0}/state
SlurmdSpoolDir={0}/%n
SlurmctldPidFile={0}/controller.pid
SlurmdPidFile={0}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
KillWait=10
JobCompType=jobcomp/filetxt
JobCompLoc={0}/completed.txt
GresTypes=gpu
NodeName=DEFAULT CPUs=8 RealMemory=1000 Gres=gpu:2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]}
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]}
PartitionName=main Nodes=n[1-2] Default=YES PriorityTier=1
PartitionName=urgent Nodes=n[1-2] PriorityTier=2 PreemptMode=off
"""
JOIN = """
import os, jax
jax.distributed.initialize(os.environ["JAX_COORDINATOR_ADDRESS"], 2, int(os.environ["NODE_RANK"]))
print("visible:", jax.config.values["jax_rocm_visible_devices"])
"""
WAIT = f"{steps()}; echo waiting; until [ -e go ]; do sleep 0.1; done"


@pytest.fixture(scope="module")
def cluster():
    """On ports of its own, since other files' tests start a Slurm at the same time."""
    daemons = installed("STEPWATCH_TEST_SLURM")
    with Service() as slurm:
        folder = slurm.folder
        slurm.env["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "slurm.conf").write_text(CONFIG.format(folder, ports=[free_port() for _ in range(3)]))
        (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        slurm("sh", "-c", "mkdir state n1 n2 && mknod gpu0 c 1 3 && mknod gpu1 c 1 5")
        slurm("ip", "addr", "replace", "127.0.0.2/8", "dev", "lo")  # with one address only, look-ups fail
        slurm(daemons / "mungekey", "-c", "-k", "munge.key")
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        slurm.start(daemons / "munged", "-F", "-f", *(f"--{k}={folder}/munge.{v}" for k, v in files.items()))
        wait_for((folder / "munge.sock").exists)
        slurm.start(daemons / "slurmctld", "-D")
        for node in ("n1", "n2"):
            slurm.start(daemons / "slurmd", "-D", "-N", node)
        yield slurm


@pytest.fixture
def slurm(cluster, monkeypatch):
    def idle():
        return cluster("sinfo", "-h", "-p", "main", "-o", "%t %D", check=False) == "idle 2"

    cluster.wait_for(idle)
    yield cluster.use(monkeypatch)
    cluster("scancel", "--user=root")  # this Slurm is the test's own
    wait_for(idle)


def on_slurm(*benchmarks, **target):
    write_suite(*benchmarks, targets={"cluster": {"launcher": "slurm", "nodes": 2, **target}})


def job_ids(slurm):
    return slurm("squeue", "-h", "-o", "%i").split()


def test_two_processes_form_one_jax_job(cli, slurm):
    tiny = {"steps": 8, "width": 32, "vocabulary": 32, "sequence_length": 16, "layers": 1}
    on_slurm({"trainer": "builtin", "settings": tiny, "timeout": "5m"}, accelerator="cpu")
    (both,) = cli.json("run")["runs"]
    assert both["facts"].items() >= {"devices": 2, "nodes": 2, "global_batch_size": 16}.items()
    assert (both["steps"]["count"], both["suspects"]["hosts"]) == (8, "n1,n2")
    assert both["facts"]["queue_seconds"] >= 0
    # Only if the gradients of both halves are really summed are the losses those of the whole batch.
    (alone,) = cli.json("run", "--target", "local", "--set", "per_device_batch_size=16")["runs"]
    losses = [rundir.read(rundir.path_of(run["id"])).steps.column("loss") for run in (both, alone)]
    np.testing.assert_allclose(*losses, rtol=1e-3)


def test_the_hook_measures_every_node_and_finds_the_slow_one(cli, slurm):
    program = str(Path(__file__).parents[1] / "profiles/ddp.py")
    benchmark = {
        "trainer": "torchrun",
        "python": str(installed("STEPWATCH_TEST_TORCH")),
        "entrypoint": program,
    }
    env = {"GLOO_SOCKET_IFNAME": "lo", "SLOW_INPUT": "1:0.3", "STEPS": "10"}
    on_slurm(benchmark | {"instrument": "torch", "env": env}, accelerator="cpu")
    (run,) = cli.json("run")["runs"]
    straggler = run["facts"]["straggler"]
    assert (run["steps"]["count"], straggler["rank"], straggler["part"]) == (10, 1, "input")


@pytest.mark.parametrize("target", [{"devices_per_node": 2}, {"slurm": {"options": ["--gpus-per-node=2"]}}])
def test_jax_takes_all_of_a_nodes_gpus(cli, slurm, target):
    """It joins as the MaxText of early 2026 does, with no device ids."""
    Path("join.py").write_text(JOIN)
    on_slurm({"command": f"JAX_PLATFORMS=cpu {sys.executable} join.py; {steps()}"}, **target)
    shown = cli("run", "--dry-run").stdout
    assert (
        "JAX_LOCAL_DEVICE_IDS=0,1 " if "devices_per_node" in target else "JAX_LOCAL_DEVICE_IDS set"
    ) in shown
    (run,) = cli.json("run")["runs"]
    assert all("visible: 0,1" in log_of(run, rank) for rank in (0, 1))


def stand_in(monkeypatch, name, script):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/bin/bash\n{script}\n")
    Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path.cwd()}/bin:{os.environ['PATH']}")


def test_no_node_starts_before_all_have_the_image(cli, slurm, monkeypatch):
    """The engine is a stand-in, because the second node's pull must be slow."""
    engine = f"""case $1 in
        pull) sleep $((3 * NODE_RANK)); echo pulled >>{Path.cwd()}/events ;;
        run) echo started >>{Path.cwd()}/events; {steps()} ;;
    esac"""
    stand_in(monkeypatch, "podman", engine)
    on_slurm({"command": "true"}, container={"engine": "podman", "image": "large", "pull": "always"})
    cli("run")
    assert Path("events").read_text().split() == ["pulled", "pulled", "started", "started"]


@pytest.mark.parametrize(("pull", "imports"), [("missing", 1), ("always", 2)])
def test_pyxis_imports_an_image_once(cli, slurm, monkeypatch, pull, imports):
    """Pyxis cannot be installed here. This srun takes its flags as its manual says, and hands on the rest."""
    srun = f"""for word; do case $word in
        --container-image=*) echo "${{word#*=}}" >>{Path.cwd()}/images ;;
        --container-save=*) touch "${{word#*=}}" ;;
        --container-*|--no-container-*) ;;
        *) rest+=("$word") ;;
    esac; done; exec {shutil.which("srun")} "${{rest[@]}}" """
    stand_in(monkeypatch, "srun", srun)
    image = {"engine": "pyxis", "image": "docker.io/rocm/jax:1", "pull": pull}
    on_slurm({"command": steps()}, container=image, parallel=1)
    cli("run", "--repeat", 2)
    (file,) = rundir.home().glob("images/*.sqsh")
    assert sorted(Path("images").read_text().split()) == [str(file)] * 2 + ["rocm/jax:1"] * imports


def test_each_node_learns_its_place_and_awkward_values_arrive_unchanged(cli, slurm, monkeypatch, tmp_path):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("STEPWATCH_HOME", str(tmp_path / "a 'home' $(x)"))
    place = "$MASTER_ADDR $NNODES $NODE_RANK $JAX_COORDINATOR_IP $NCCL_IB_HCA $CUDA_VISIBLE_DEVICES $MODULE"
    port = '[ "$JAX_COORDINATOR_ADDRESS" = "$MASTER_ADDR:$JAX_COORDINATOR_PORT" ]'
    target = {
        "env": {"NCCL_IB_HCA": "mlx5_0,mlx5_1"},
        "devices_per_node": 2,
        "slurm": {"setup": "export MODULE=m"},
    }
    on_slurm(*awkward_benchmarks(), {"command": f'echo "{place}"; {port}; {steps()}'}, **target)
    *awkward, run = cli.json("run")["runs"]
    assert_unchanged(awkward, ranks=2)
    for rank in (0, 1):
        assert log_of(run, rank).startswith(f"127.0.0.1 2 {rank} 127.0.0.1 mlx5_0,mlx5_1 0,1 m\n")


def test_failures_get_their_outcomes_and_are_not_retried(cli, slurm):
    both = f"echo ran >>$STEPWATCH_RUN_DIR/count; {steps()}; touch $STEPWATCH_RUN_DIR/$NODE_RANK"
    second = f"{both}; [ $NODE_RANK = 0 ] && sleep 300; until [ -e $STEPWATCH_RUN_DIR/0 ]; do sleep 0.1; done"
    on_slurm(
        {"command": f"{second}; exit 7"},
        {"command": f"{second}; kill -KILL $$"},
        {"command": f"{second}; kill -KILL $PPID"},
        {"command": f"{both}; sleep 300", "timeout": 4},
        {"command": f"{both}; sleep 300", "hang_timeout": 4},
    )
    runs = cli.json("run", status=3)["runs"]
    assert outcomes(runs) == [("failed", 5), ("failed", 5), ("failed", 5), ("timeout", 5), ("hung", 5)]
    assert "Rank 1 ended with exit status 7" in runs[0]["diagnosis"]["message"]
    assert "Rank 1 ended without a report" in runs[2]["diagnosis"]["message"]
    assert {(rundir.path_of(run["id"]) / "count").read_text() for run in runs} == {"ran\nran\n"}
    assert not any(map(processes_of, runs))


def test_a_job_that_slurm_refuses_is_a_failed_run(cli, slurm):
    on_slurm({"command": steps()}, slurm={"partition": "nowhere"})
    (run,) = cli.json("run", status=3)["runs"]
    assert "invalid partition" in run["diagnosis"]["message"]


def test_ctrl_c_cancels_running_and_queued_jobs_and_submits_no_more(slurm):
    on_slurm(*[{"command": WAIT}] * 3, parallel=2)
    with start() as process:
        wait_for(lambda: logged("waiting") == 2 and len(job_ids(slurm)) == 2)
        process.send_signal(signal.SIGINT)
        assert outcomes(finished(process, 130)) == [("cancelled", 5), ("cancelled", 0)]
    assert job_ids(slurm) == []


@pytest.mark.parametrize("noted", [True, False], ids=["after noting the job", "before"])
def test_resume_takes_over_a_live_job_and_runs_nothing_twice(slurm, noted):
    command = f"echo ${{{{ benchmark.name }}}} >>ran$NODE_RANK; {WAIT}"
    on_slurm(*[{"command": command}] * 2, parallel=1)
    with start() as process:
        wait_for(lambda: logged("waiting") == 2)
        process.kill()
    if not noted:
        (record,) = rundir.home().glob("runs/*/launch.json")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"handle": None}))
    with start("--resume") as process:
        assert "taken over" in process.stderr.readline()
        Path("go").touch()
        assert outcomes(finished(process, 0)) == [("ok", 5), ("ok", 5)]
    assert Path("ran0").read_text() == Path("ran1").read_text() == "b0\nb1\n"


@pytest.mark.parametrize("accounts", [True, False])
def test_detached_jobs_are_collected_after_the_queue_has_forgotten_them(cli, slurm, monkeypatch, accounts):
    on_slurm({"command": steps()}, {"command": f"{steps()}; exit 3"}, {"command": WAIT}, nodes=1, parallel=1)
    assert cli.json("run", "--detach")["runs"] == []
    wait_for(lambda: logged("waiting"))
    (last,) = job_ids(slurm)  # each has waited for the one before
    slurm("scancel", last)
    wait_for(lambda: not job_ids(slurm))
    # The queue forgets only after minutes. Without a database, sacct can read Slurm's file of completed jobs.
    scripts = {"squeue": "true", "sacct": f'exec {shutil.which("sacct")} {"--completion" * accounts} "$@"'}
    for name, line in scripts.items():
        Path(name).write_text(f"#!/bin/sh\n{line}\n")
        Path(name).chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
        runs = cli.json("run", "--resume", status=3)["runs"]
    assert outcomes(runs) == [("ok", 5), ("failed", 5), ("cancelled", 5)]
    assert ("in Slurm" in runs[2]["diagnosis"]["message"]) == accounts


def test_preemption_and_a_lost_node_are_retried_so_many_times(slurm):
    on_slurm({"command": f"echo x >>attempts$NODE_RANK; {WAIT}"}, retries=1)

    def attempt(number):
        return all(
            p.exists() and p.read_text() == "x\n" * number for p in map(Path, ("attempts0", "attempts1"))
        )

    with start() as process:
        wait_for(lambda: attempt(1))
        slurm("sbatch", "--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true")
        wait_for(lambda: attempt(2))
        slurm("scontrol", "update", "NodeName=n2", "State=DOWN", "Reason=test")
        try:
            (run,) = finished(process, 3)
        finally:
            Path("go").touch()
            slurm("scontrol", "update", "NodeName=n2", "State=RESUME")
    assert (run["outcome"], run["facts"]["retries"]) == ("node_failure", 1)


def test_inside_an_allocation_its_nodes_are_used(slurm):
    show = f"echo $SLURM_JOB_ID $NODE_RANK/$NNODES; {steps()}"
    hang = f"trap 'echo cleaned up' EXIT; {steps()}; sleep 300 & wait"
    benchmarks = [{"command": show, "nodes": 2}, {"command": show}, {"command": hang, "hang_timeout": 3}]
    write_suite(*benchmarks, targets={"cluster": {"launcher": "slurm"}})
    inside = f"{sys.executable} -m stepwatch run --json >{Path.cwd()}/runs.json"
    number = slurm("sbatch", "--parsable", f"--chdir={Path.cwd()}", "-N2", "--exclusive", f"--wrap={inside}")
    wait_for(lambda: not job_ids(slurm))
    runs = json.loads(Path("runs.json").read_text())["runs"]
    assert outcomes(runs) == [("ok", 5), ("ok", 5), ("hung", 5)]
    assert log_of(runs[0], 1).startswith(f"{number} 1/2\n")
    assert log_of(runs[1]).startswith(f"{number} 0/1\n")
    assert "cleaned up" in log_of(runs[2])


def test_a_dry_run_shows_the_request_and_needs_no_slurm(cli):
    container = {"engine": "pyxis", "image": "nvcr.io/nvidia/jax:25.01", "mounts": ["/data:/data:ro"]}
    slurm = {"partition": "gpu", "account": "a b", "options": ["--constraint=ib"]}
    target = {"accelerator": "H100", "devices_per_node": 8, "container": container, "slurm": slurm}
    on_slurm({"command": ["train"], "timeout": "1h"}, **target)
    sbatch, *script = cli.json("run", "--dry-run")["jobs"][0]["launch"].splitlines()
    assert "--nodes=2 --ntasks=2 --ntasks-per-node=1 --export=ALL --gpus-per-node=8 --time=62" in sbatch
    assert "--partition=gpu '--account=a b' --exclusive --mem=0 --no-requeue" in sbatch
    (srun,) = (line for line in script if line.startswith("exec srun"))
    assert "'--container-image=nvcr.io#nvidia/jax:25.01'" in srun
    assert ",/data:/data:ro --no-container-mount-home" in srun
