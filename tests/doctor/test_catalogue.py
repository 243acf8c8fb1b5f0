import csv
import json
import os
import subprocess
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.suite.catalogue import catalogue
from tests.doctor.cards import rocm_smi
from tests.launching.helpers import log_of, write_suite

GPUS = {"MI250": 4, "MI300X": 16, "MI325X": 16, "MI350X": 18, "MI355X": 18}
EXAMPLES = Path(__file__).parents[2] / "examples"
LOADER = """
import json, sys
from maxtext.configs import pyconfig
for words in json.load(sys.stdin):
    config = pyconfig.initialize(["train.py", *words, "skip_jax_distributed_system=true", "log_config=false"])
    print(config.model_name, config.global_batch_size_to_train_on)
"""


def jobs(cli, *words):
    return cli.json("run", "--dry-run", *words)["jobs"]


def settings_of(job):
    return dict(word.split("=", 1) for word in job["argv"] if "=" in word)


@pytest.mark.parametrize("gpu", GPUS)
def test_each_gpu_has_its_entries_and_they_pass_the_checks(cli, tool, gpu):
    tool("rocm-smi", rocm_smi())
    assert len(jobs(cli, "catalogue", "--accelerator", gpu)) == GPUS[gpu]
    checks = cli.json("doctor", "catalogue", "--accelerator", gpu, "--target", "local")["checks"]
    assert not [each for each in checks if each["check"] == "maxtext" and each["status"] != "ok"]


def test_the_gpu_is_detected_and_decides_the_tuning(cli, tool):
    words = ("--tags", "jax_maxtext_train_llama-3.1-8b")
    assert "--accelerator" in cli("run", *words, status=2).stderr
    for device, batch in (("0x74a5", "4"), ("0x75a3", "9")):
        tool("rocm-smi", rocm_smi(device=device))
        assert settings_of(*jobs(cli, *words))["per_device_batch_size"] == batch
    assert (
        "only for MI300X" in cli("run", "--tags", "jax_maxtext_train_llama-2-7b_nanoo_fp8", status=2).stderr
    )


def test_mads_command(cli, tool, monkeypatch):
    """With `python3` standing in for MaxText on a GPU, and no container."""
    tool("rocm-smi", rocm_smi())
    line = "completed step: %s, seconds: 2.0, TFLOP/s/device: 500.0, Tokens/s/device: 24576.0, loss: 9.0\\n"
    tool("python3", script=f"echo token $HF_TOKEN ${{#HF_TOKEN}}; printf '{line}' $(seq 0 49)")
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.delenv("HF_TOKEN")
    monkeypatch.setenv("MAD_SECRETS_HFTOKEN", "hf_123456789")
    words = [
        "--tags",
        "jax_maxtext_train_llama-2-7b",
        "--keep-model-dir",
        "--live-output",
        "--timeout",
        "28800",
    ]
    (job,) = jobs(cli, *words)
    assert "rocm/jax-training:maxtext-v26.2" in job["launch"]
    assert "/dev/kfd" in job["launch"]
    assert (job["timeout"], "hf_123" in job["launch"]) == (28800, False)
    (run,) = cli.json("run", *words, "--target", "local")["runs"]
    assert "token *** 12" in log_of(run)
    assert (rundir.path_of(run["id"]) / "work").is_dir()
    rows = list(csv.DictReader(Path("perf.csv").read_text().splitlines()))
    assert (rows[0]["gpu_architecture"], float(rows[0]["performance"])) == ("gfx942", 24576)


def test_a_suite_outranks_the_entry_that_it_uses(cli):
    benchmark = {"uses": "jax_maxtext_train_llama-3.1-8b"}
    write_suite(benchmark, defaults={"settings": {"per_device_batch_size": 2}})
    (job,) = jobs(cli, "--accelerator", "MI355")
    assert [settings_of(job)[key] for key in ("per_device_batch_size", "model_name")] == ["2", "llama3-8b"]
    assert job["env"]["RCCL_WARP_SPEED_AUTO"] == "0"
    write_suite({"uses": "lama2_7b"})
    assert (
        "suite.yaml:4: b0: the catalogue has no 'lama2_7b'. Did you mean 'llama2_7b'"
        in cli("list", status=2).stderr
    )


def test_real_maxtext_accepts_every_entry(cli):
    python = os.environ.get("STEPWATCH_TEST_MAXTEXT") or pytest.skip("STEPWATCH_TEST_MAXTEXT is not set")
    write_suite(*({"uses": entry.name, "nodes": 1} for entry in catalogue().benchmarks))
    planned = [job for gpu in ("MI300X", "MI355X") for job in jobs(cli, "--accelerator", gpu)]
    assert len({job["name"] for job in planned}) == len(catalogue().benchmarks)
    env = os.environ | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    env |= {"NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1"}
    words = json.dumps([job["argv"][3:] for job in planned])
    done = subprocess.run([python, "-c", LOADER], input=words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    expected = [f"{s['model_name']} {8 * int(s['per_device_batch_size'])}" for s in map(settings_of, planned)]
    assert done.stdout.splitlines()[-len(planned) :] == expected


def test_the_per_push_example(cli):
    shown = cli("run", EXAMPLES / "per-push-mi250.yaml", "--dry-run").stdout
    assert (shown.count("dist_wheels"), shown.count("model_name="), shown.count("MEM_FRACTION=0.95")) == (
        1,
        4,
        1,
    )


def test_the_nightly_example_builds_a_wheel_for_each_version_and_architecture(cli):
    for target, architecture in (("mi325", "gfx942"), ("mi355", "gfx950")):
        shown = cli("run", EXAMPLES / "nightly-llama.yaml", "--dry-run", "--target", target).stdout
        assert (shown.count("bdist_wheel"), shown.count(f"NVTE_ROCM_ARCH={architecture}")) == (2, 2)
        assert shown.count("jax-rocm7-pjrt}==0.6.0") == 2


def test_the_slurm_example(cli):
    planned = jobs(cli, EXAMPLES / "llama-70b-slurm.yaml")
    assert [job["nodes"] for job in planned] == [1, 2, 4, 8]
    assert all(word in planned[3]["launch"] for word in ("sbatch", "--nodes=8", "/dev/infiniband"))


def test_the_gke_example(cli):
    planned = jobs(cli, EXAMPLES / "gke-sweep.yaml")
    assert [job["nodes"] for job in planned] == [4] * 4 + [8] * 4
    assert all(
        word in planned[-1]["launch"]
        for word in ("google.com/tpu", "multislice-queue", "MEGASCALE", "Always")
    )


def test_an_accelerator_is_tuned_for_by_any_of_its_names(cli):
    tuned = {"MI355": {"env": {"A": "1"}}, "MI300": {"env": {"B": "1"}}}
    benchmark = {"uses": "jax_maxtext_train_llama-3.1-8b", "accelerators": tuned}
    for name in ("MI355", "AMD Instinct MI355X VF"):
        write_suite(benchmark, targets={"t": {"accelerator": name}})
        (job,) = jobs(cli)
        assert (settings_of(job)["per_device_batch_size"], job["env"]["A"]) == ("9", "1")
    assert "no accelerator is named 'MI300'. Did you mean 'MI300X'" in cli("list").stderr


def test_the_gpu_is_detected_for_the_cases_that_need_it(cli, tool):
    tool("rocm-smi", rocm_smi(device="0x75b3"))
    write_suite(
        {"trainer": "maxtext"},
        {"command": ["echo", "${{ target.name }}:${{ target.accelerator }}"]},
        targets={"bare": {}, "boxed": {"container": {"image": "i"}}},
    )
    maxtext, other = jobs(cli)
    assert (settings_of(maxtext)["hardware"], other["argv"][1]) == ("gpu", "bare:")
    assert "/dev/kfd" in jobs(cli, "--target", "boxed", "--tags", "b1")[0]["launch"]


def test_what_the_catalogue_cannot_do_is_said(cli):
    assert "--target local" in cli("run", "--tags", "gemma_2b", "--accelerator", "H100", status=2).stderr
    assert "--tags llama2,llama3" in cli("run", "--tags", "llama2", "llama3", status=2).stderr
    write_suite({"uses": "gemma_2b"}, targets={"t": {"launcher": "slurm"}})
    assert "the target t names none" in cli("run", status=2).stderr
    assert "give `catalogue` as the suite" in cli("run", "--tags", "llama2", status=2).stderr
