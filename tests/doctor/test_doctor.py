import json
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.doctor import odd_ones_out
from stepwatch.launchers import gpus, machine
from tests.doctor.cards import rocm_smi
from tests.launching.helpers import steps, write_suite
from tests.reading.logs import write

PROGRAMS = ("podman", "sbatch", "srun", "squeue", "scontrol", "scancel", "sinfo")


def found(cli, *words, status=0):
    checks = cli.json("doctor", *words, status=status)["checks"]
    return {each["check"]: each["message"] for each in checks if each["status"] != "ok"}


def test_every_real_output_of_the_vendors_tools_is_read(shared):
    entries = json.loads((shared / "corpus/public/MANIFEST.json").read_text())
    entries = [entry for entry in entries if entry["format"] == "smi"]
    assert entries
    for entry in entries:
        cards, facts = gpus.parse((shared / "corpus/public" / entry["file"]).read_text()), entry["facts"]
        assert len(cards) == facts.get("gpus", 1), entry["file"]
        assert cards[0].get("name") == facts.get("gpu", cards[0].get("name"))
        assert cards[0].get("busy") == facts.get("gpu0_use_percent", cards[0].get("busy"))


def test_a_machine_with_no_suite(cli):
    assert "No GPU" not in cli("doctor").stdout
    assert "H100" in found(cli, "--accelerator", "h100")["devices"]
    assert "no suite.yaml" in cli("doctor", "--target", "cluster", status=2).stderr
    assert found(cli, "--store", "postgresql://u@127.0.0.1:1/db", status=4).keys() == {"store"}


def test_the_machine_is_reported_and_a_run_is_warned(cli, tool, monkeypatch):
    tool("rocm-smi", rocm_smi(busy=97))
    monkeypatch.setattr(machine, "NUMA_BALANCING", Path(write("numa", ["1"])))
    monkeypatch.setattr(
        machine, "INFINIBAND", Path(write("ib/rdma0/ports/1/state", ["4: ACTIVE"])).parents[3]
    )
    write_suite(
        {"command": steps(), "env": {"NCCL_IB_HCA": "rdma0,rdma1"}}, targets={"t": {"accelerator": "MI355X"}}
    )
    warnings = found(cli)
    assert warnings.keys() == {"devices", "idle", "numa", "rdma"}
    assert "8 × AMD Instinct MI300X" in warnings["devices"]
    assert "in use already" in cli("run").stderr


def test_every_problem_is_listed_at_once_and_stops_a_run(cli):
    write_suite(
        {"command": steps(), "secrets": ["NOT_SET"]}, {"command": "true", "nodes": 2}, {"trainer": "x"}
    )
    assert found(cli, status=2).keys() == {"secrets", "launcher", "suite"}
    cli("run", "--tags", "b0", status=2)
    assert not list(rundir.home().glob("runs/*"))


@pytest.mark.parametrize(
    ("target", "settings", "words"),
    [
        ({}, {"ici_fsdp_parallelism": 4, "ici_tensor_parallelism": 4}, "does not fit the 8 device"),
        ({}, {"ici_tensor_parallelism": 3}, "does not fit"),
        ({}, {"ici_expert_parallelism": -1}, "only one ici axis"),
        ({"launcher": "slurm", "nodes": 3}, {"dcn_data_parallelism": 2}, "does not fit the 3 node"),
        ({}, {"quantization": "fp8"}, "Use quantization=nanoo_fp8"),
        ({"accelerator": "MI355X"}, {"quantization": "nanoo_fp8"}, "Use quantization=fp8"),
        ({"accelerator": "MI250"}, {"quantization": "fp8"}, "Use bf16"),
        (
            {"container": {"image": "rocm/jax-training:maxtext-v26.5"}},
            {"shardy": False},
            "Set shardy to true",
        ),
    ],
)
def test_maxtext_settings_that_cannot_work(cli, tool, target, settings, words):
    tool("rocm-smi", rocm_smi())
    for program in PROGRAMS:
        tool(program)
    write_suite(
        {"trainer": "maxtext", "settings": settings}, targets={"t": {"accelerator": "MI300X", **target}}
    )
    assert words in cli("doctor", status=2).stdout
    assert words in cli("run", status=2).stderr


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ({}, {"dcn_fsdp_parallelism": -1}),
        ({}, {"quantization": "te_fp8_delayedscaling"}),
        ({"devices_per_node": 4}, {"ici_fsdp_parallelism": 8}),
        ({"env": {"M_ICI_FSDP_PARALLELISM": 1}}, {"ici_expert_parallelism": -1}),
        (
            {"launcher": "slurm", "devices_per_node": 8, "env": {"HIP_VISIBLE_DEVICES": "0"}},
            {"ici_fsdp_parallelism": 1},
        ),
        ({"env": {"HIP_VISIBLE_DEVICES": "0,1"}}, {"ici_fsdp_parallelism": 2}),
        (
            {"container": {"image": "i", "setup": "export ROCR_VISIBLE_DEVICES=0"}},
            {"ici_fsdp_parallelism": 1},
        ),
    ],
)
def test_maxtext_settings_that_do_work(cli, tool, target, settings):
    tool("rocm-smi", rocm_smi())
    for program in PROGRAMS:
        tool(program)
    write_suite(
        {"trainer": "maxtext", "settings": settings}, targets={"t": {"accelerator": "MI300X", **target}}
    )
    assert "maxtext" not in found(cli)


def test_a_display_adapter_or_an_idle_axis_stops_no_launch(cli, tool):
    tool("rocm-smi", json.dumps(json.loads(rocm_smi()) | {"card8": {"Card Series": "AMD Radeon Graphics"}}))
    write_suite({"trainer": "maxtext", "settings": {"ici_fsdp_parallelism": 8, "dcn_data_parallelism": 2}})
    assert "ignores dcn_data_parallelism on one node" in found(cli)["maxtext"]


def test_any_port_of_an_interface_counts_and_one_may_be_unreadable(monkeypatch):
    write("ib/a/ports/1/state", ["1: DOWN"])
    write("ib/a/ports/2/state", ["4: ACTIVE"])
    Path("ib/b/ports/1/state").mkdir(parents=True)
    monkeypatch.setattr(machine, "INFINIBAND", Path("ib"))
    assert [health.status for wanted in ("a:2", "b") for health in machine.of_rdma(wanted)] == [
        "ok",
        "warning",
    ]


@pytest.mark.parametrize(
    ("entry", "accelerator", "change", "cure"),
    [
        ("llama-2-7b", "MI300X", "dataset_type=hf", "Set it to 1"),
        ("llama-2-7b", "MI355X", "env.RCCL_WARP_SPEED_AUTO=1", "RCCL_WARP_SPEED_AUTO=0"),
        ("mixtral-8x7b_fp8", "MI355X", "env.XLA_FLAGS=--xla_gpu_autotune_level=0", "level 4"),
    ],
)
def test_nan_recipes_are_warnings(cli, entry, accelerator, change, cure):
    words = ("--tags", f"jax_maxtext_train_{entry}", "--target", "local", "--accelerator", accelerator)
    assert "maxtext" not in found(cli, *words)
    assert cure in found(cli, *words, "--set", change)["maxtext"]


def test_the_probe_measures_each_device_for_real(cli, monkeypatch):
    monkeypatch.setenv("XLA_FLAGS", "--xla_force_host_platform_device_count=2")
    first, second, node = cli.json("doctor", "--probe", "--accelerator", "cpu")["speeds"]
    assert min(first["matmul_tflops"], second["memory_gb_per_second"], node["all_reduce_gb_per_second"]) > 0
    assert not list(rundir.home().glob("runs/*"))


def test_a_probe_that_falls_back_to_the_cpu_is_broken(cli, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert "CPU" in found(cli, "--probe", "--accelerator", "MI300X", status=4)["probe"]


def test_the_probe_takes_the_most_nodes_of_a_matrix(cli, monkeypatch):
    probed = []
    monkeypatch.setattr("stepwatch.flows.plan.preflight._launcher", lambda _: ())
    monkeypatch.setattr("stepwatch.flows.doctor._probe", lambda case: probed.append(case.labels) or ([], []))
    benchmark = {"command": "true", "matrix": {"n": [1, 16, 2]}, "nodes": "${{ matrix.n }}"}
    write_suite(benchmark, targets={"t": {"launcher": "slurm"}})
    cli("doctor", "--probe")
    assert probed == [{"n": "16"}]


def test_the_secret_of_a_build_is_checked(cli):
    write_suite({"command": "ls ${{ builds.b }}"}, builds={"b": {"command": "true", "secrets": ["NOT_SET"]}})
    assert "A build needs the secret NOT_SET" in found(cli, status=2)["secrets"]


def test_the_odd_one_out_is_named():
    speeds = [
        {"place": f"device {n}", "matmul_tflops": speed} for n, speed in enumerate([600, 610, 480, 595])
    ]
    assert [health.message[:8] for health in odd_ones_out(speeds)] == ["device 2"]


def test_slurm_is_handed_only_the_secrets_that_a_job_needs(cli, tool, monkeypatch):
    for name in ("STEPWATCH_STORE_PASSWORD", "MINE", "THEIRS"):
        monkeypatch.setenv(name, "s3cret")
    monkeypatch.setattr("stepwatch.flows.plan.preflight._launcher", lambda _: ())
    tool("sbatch", script=f"printenv | grep s3cret > {Path('seen').absolute()}; echo 1")
    tool("squeue")
    benchmarks = ({"command": "true", "secrets": [name]} for name in ("MINE", "THEIRS"))
    write_suite(*benchmarks, targets={"t": {"launcher": "slurm"}})
    cli("run", "--tags", "b0", "--detach")
    assert Path("seen").read_text() == "MINE=s3cret\n"


def test_a_garbled_figure_in_a_gpu_table_is_unknown():
    [gpu] = gpus.parse("0  .c  .W  1700Mhz  auto  12%  98%\n")
    assert (gpu["mhz"], gpu.get("celsius"), gpu.get("watts")) == (1700, None, None)
