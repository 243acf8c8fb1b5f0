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

GPUS = {"MI250": 4, "MI300X": 40, "MI325X": 39, "MI350X": 44, "MI355X": 44}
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
    entries = [entry for entry in catalogue().benchmarks if entry.settings.get("model_name")]
    write_suite(*({"uses": entry.name, "nodes": 1} for entry in entries))
    planned = [job for gpu in ("MI300X", "MI355X") for job in jobs(cli, "--accelerator", gpu)]
    assert len({job["name"] for job in planned}) == len(entries)
    env = os.environ | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": "--xla_force_host_platform_device_count=8"}
    env |= {"NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1"}
    words = json.dumps([job["argv"][3:] for job in planned])
    done = subprocess.run([python, "-c", LOADER], input=words, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    expected = [f"{s['model_name']} {8 * int(s['per_device_batch_size'])}" for s in map(settings_of, planned)]
    assert done.stdout.splitlines()[-len(planned) :] == expected


@pytest.mark.parametrize("name", ["llama2_7b", "gemma_2b", "gpt3_6b", "mixtral_8x1b"])
def test_the_entries_of_rocm_jax_embed_by_iota(cli, name):
    assert settings_of(*jobs(cli, "--tags", name, "--accelerator", "MI250"))["use_iota_embed"] == "true"


def test_llama_2_7b_scans_its_layers_as_mads_own_files_do(cli):
    def scanned(tag, gpu):
        return settings_of(*jobs(cli, "--tags", tag, "--accelerator", gpu))["scan_layers"]

    assert [scanned("Llama-2-7B", gpu) for gpu in ("MI300X", "MI355X")] == ["false", "true"]
    assert scanned("Llama-2-70B", "MI300X") == "true"


def test_qwen3_has_six_entries(cli):
    older, newer = (jobs(cli, "--tags", "qwen3", "--accelerator", gpu) for gpu in ("MI300X", "MI355X"))
    assert len({job["name"] for job in older + newer}) == 6
    assert [{settings_of(job)["per_device_batch_size"] for job in each} for each in (older, newer)] == [
        {"2"},
        {"4"},
    ]


def test_the_tag_maxtext_runs_through_primus_in_the_newer_image(cli):
    planned = jobs(cli, "--tags", "maxtext,Llama-2-7B", "--accelerator", "MI325X")
    direct, first, *rest = planned
    assert ("maxtext-v26.2" in direct["launch"], direct["workdir"]) == (True, "/workspace/maxtext")
    assert (first["name"], len(rest)) == ("jax-maxtext/maxtext_MI325X_llama2_7B-bf16-pretrain", 18)
    assert ("maxtext-v26.7" in first["launch"], first["workdir"]) == (True, "/workspace/Primus")
    assert first["argv"][-2:] == ["--config", "examples/maxtext/configs/MI325X/llama2_7B-bf16-pretrain.yaml"]
    assert all(job["name"].endswith(Path(job["argv"][-1]).stem) for job in rest)
    words = ("--tags", "maxtext", "--accelerator", "MI300X", "--target", "rocm")
    assert "Leave --target out" in cli("run", *words, status=2).stderr


@pytest.mark.parametrize(("tag", "number"), [("MI300X", 20), ("llama2_7B-bf16-pretrain", 1), ("jax", 36)])
def test_primus_entries_have_mads_tags(cli, tag, number):
    assert len(jobs(cli, "--tags", tag, "--accelerator", "MI300X")) == number


def test_primus_starts_where_pip_reaches_no_index(cli, tool):
    [job] = jobs(cli, "--tags", "llama2_7B-bf16-pretrain", "--accelerator", "MI300X")
    tool("pip", script="exit 1")
    said = subprocess.check_output(["bash", "-ec", catalogue().targets["primus"].container.setup], text=True)
    assert (job["env"]["PRIMUS_SKIP_PIP"], "--set image=NAME" in said) == ("1", True)


def test_mads_sbatch_line_with_a_file_of_ones_own(cli):
    Path("mine.yml").write_text("base_config: base.yml\n")
    words = ["--tags", "jax_maxtext_train_config", "--accelerator", "MI355X"]
    assert "--set config=FILE" in cli("run", *words, status=2).stderr
    words += ["--target", "slurm", "--set", "nodes=2", "--set", "config=mine.yml", "--set", "image=mine:1"]
    (job,) = jobs(cli, *words)
    assert (job["nodes"], job["argv"][2]) == (2, str(Path("mine.yml").resolve()))
    assert all(word in job["launch"] for word in ("sbatch", " mine:1 ", "mine.yml,readonly"))
    assert not settings_of(job).keys() & {"shardy", "dataset_type", "image", "nodes", "config"}
    tuned = {"NVTE_FUSED_ATTN_CK": "1", "XLA_PYTHON_CLIENT_MEM_FRACTION": ".93", "NCCL_IB_TC": "96"}
    assert job["env"].items() >= tuned.items()
    (other,) = jobs(cli, *words, "--set", "nic=thor2")
    assert (other["env"]["NCCL_IB_GID_INDEX"], "NCCL_IB_TC" in other["env"]) == ("3", False)
    assert "--set nic: " in cli("run", *words, "--set", "nic=ethernet", status=2).stderr


def test_only_several_nodes_get_the_networks_variables_and_the_suite_outranks_them(cli):
    benchmark = {"uses": "jax_maxtext_train_llama-2-70b", "matrix": {"n": [1, 2]}, "nodes": "${{ matrix.n }}"}
    target = {"launcher": "slurm", "accelerator": "MI300X", "nic": "pollara"}
    write_suite(benchmark | {"env": {"NCCL_IB_TC": 104}}, targets={"t": target})
    names = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "NCCL_CROSS_NIC", "NCCL_IB_GID_INDEX", "NCCL_IB_TC")
    assert [[job["env"].get(name) for name in names] for job in jobs(cli)] == [
        [".97", None, None, "104"],
        [".93", "2", "1", "104"],
    ]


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
