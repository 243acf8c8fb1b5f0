"""The suites in examples/."""

import subprocess
from pathlib import Path

import pytest
import yaml

from tests.launching.helpers import log_of, steps

EXAMPLES = Path(__file__).parents[2] / "examples"
LOCK = "kylix/third_party/requirements.lock"


def jobs(cli, name):
    return cli.json("run", EXAMPLES / name, "--dry-run")["jobs"]


def test_the_per_push_example_builds_once_for_every_python_of_the_image(cli):
    shown = cli("run", EXAMPLES / "per-push-mi250.yaml", "--dry-run").stdout
    counts = [shown.count(text) for text in ("dist_wheels", "model_name=", "MEM_FRACTION=0.95")]
    assert counts == [1, 4, 1]
    assert all(text in shown for text in ("--python-versions=3.11,3.12,3.13,3.14", "--jax-source-dir=/"))


def test_the_nightly_example_builds_a_wheel_for_each_version_and_architecture(cli):
    for target, architecture in (("mi325", "gfx942"), ("mi355", "gfx950")):
        shown = cli("run", EXAMPLES / "nightly-llama.yaml", "--dry-run", "--target", target).stdout
        assert (shown.count("bdist_wheel"), shown.count(f"NVTE_ROCM_ARCH={architecture}")) == (2, 2)
        assert shown.count("bazelisk-linux-amd64") == 2


@pytest.mark.usefixtures("long_tests")
def test_the_nightly_example_hands_bazel_its_jax_and_wheels(cli, tool, monkeypatch):
    """Its real commands, on a made-up workload and wheels, and with no container."""
    Path("llama", LOCK).parent.mkdir(parents=True)
    Path("llama", LOCK).write_text("numpy==2.0\norbax-checkpoint==0.1\n")
    Path("llama/MODULE.bazel").write_text("python.toolchain(\n)\n")
    Path("llama/bazel_run_anynode.sh").write_text(f"cat {LOCK}; echo jax_rocm60_plugin; {steps()}\n")
    commit = "git init -q && git add . && git -c user.name=t -c user.email=t@t commit -qm one"
    subprocess.run(commit, shell=True, cwd="llama", check=True)
    wheels = ("pjrt-1-py3-none", "plugin-1-cp311-cp311", "plugin-1-cp312-cp312")
    tool("gh", script="touch " + " ".join(f"jax_rocm7_{name}.whl" for name in wheels))
    suite = yaml.safe_load((EXAMPLES / "nightly-llama.yaml").read_text())
    suite["builds"]["te"] = {"command": "touch ${{ build.output }}/transformer_engine-2-cp312.whl"}
    Path("suite.yaml").write_text(yaml.safe_dump(suite | {"targets": {}, "exports": []}))
    monkeypatch.setenv("LLAMA_REPOSITORY", "llama")
    monkeypatch.setenv("GH_TOKEN", "made-up-token")
    runs = cli.json("run")["runs"]
    assert [run["labels"] for run in runs] == [{"jax": "0.6.0"}, {"jax": "0.9.1"}]
    for run in runs:
        lines, version = log_of(run).splitlines(), run["labels"]["jax"]
        assert {f"jax=={version}", f"jaxlib=={version}", "numpy==2.0", "jax_rocm7_plugin"} <= set(lines)
        assert "orbax-checkpoint==0.1" not in lines
        wheels = [line.split(" @ file://") for line in lines if " @ " in line]
        assert [name for name, _ in wheels] == ["jax_rocm7_pjrt", "jax_rocm7_plugin", "transformer_engine"]
        assert all(Path(file).is_file() for _, file in wheels)
        assert run["suspects"].get("jax", version) == version


def test_the_slurm_example(cli):
    planned = jobs(cli, "llama-70b-slurm.yaml")
    assert [job["nodes"] for job in planned] == [1, 2, 4, 8]
    wanted = ("sbatch", "--nodes=8", "/dev/infiniband", "NCCL_IB_GID_INDEX=3", "initialization_timeout=1800")
    assert all(word in planned[3]["launch"] for word in wanted)


def test_the_gke_example(cli):
    planned = jobs(cli, "gke-sweep.yaml")
    assert [job["nodes"] for job in planned] == [4] * 4 + [8] * 4
    wanted = ("google.com/tpu", "multislice-queue", "MEGASCALE", "Always")
    assert all(word in planned[-1]["launch"] for word in wanted)


def test_the_example_with_no_tokens_gets_its_own_figures(cli):
    [run] = cli.json("run", EXAMPLES / "fold.yaml")["runs"]
    metrics = run["metrics"]
    assert metrics["samples_per_second"] == pytest.approx(2 / run["step_time"]["mean"])
    assert (metrics["lddt"] > 0.6, metrics["data_wait"] >= 20, metrics["tokens_per_second"]) == (
        True,
        True,
        None,
    )
    cli("check", "--suite", EXAMPLES / "fold.yaml")
