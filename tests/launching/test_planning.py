"""What is settled before a job starts: its id, whose word counts, and what a dry run refuses."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.execute.batches import Batch, abandoned
from stepwatch.flows.execute.run import RunOptions, dry_run
from stepwatch.suite.cases import plan
from stepwatch.suite.load import load_suite
from stepwatch.trainers import commands
from stepwatch.trainers.rules import Rules
from tests.launching.helpers import steps, write_suite

INTERRUPTED = Path(__file__).parents[1] / "compatibility/format_1/interrupted"


def test_no_run_id_reads_as_a_number():
    """MaxText parses `run_name` as YAML, and refuses 1234567890123456 and 12345678e0123456."""
    assert all(run_id[0].isalpha() and len(run_id) == 16 for run_id in (rundir.new_id() for _ in range(2000)))


def test_a_job_that_runs_again_is_made_anew_from_its_template(monkeypatch):
    monkeypatch.setenv("DATA", "/data/${{ run.id }}")
    benchmark = {
        "trainer": "maxtext",
        "profile": "jax",
        "matrix": {"n": [2]},
        "nodes": "${{ matrix.n }}",
        "settings": {"metrics_file": "${{ run.work }}/m", "dataset_path": "${{ env.DATA }}"},
        "env": {"METRICS": "${{ settings.metrics_file }}"},
        "checks": {"limits": ["mfu >= 40%"]},
    }
    container = {"engine": "podman", "image": "i", "setup": "touch ${{ run.dir }}/x"}
    write_suite(benchmark, targets={"t": {"launcher": "slurm", "container": container}})
    ((launch, _),) = dry_run(plan(load_suite()), RunOptions()).jobs
    Batch(suite="s", launches=(launch,), driver="").save()
    monkeypatch.delenv("DATA")
    Path("suite.yaml").unlink()
    (batch,) = abandoned()
    (again,) = batch.again(launch).launches
    assert again.job.id != launch.job.id
    assert repr(again.job) == repr(launch.job).replace(launch.job.id, again.job.id)
    assert "dataset_path=/data/${{ run.id }}" in again.job.argv


def test_a_batch_that_the_first_release_left_is_resumed(cli):
    shutil.copytree(INTERRUPTED, rundir.home())
    (batch,) = rundir.batches_folder().iterdir()
    batch.write_text(batch.read_text().replace("/FOLDER", str(Path.cwd())))
    (cancelled,) = rundir.home().glob("runs/*")
    Path("go").touch()
    result = cli("run", "--resume", "--json", status=3)
    runs = json.loads(result.stdout)["runs"]
    assert ([run["outcome"] for run in runs], runs[0]["id"]) == (["cancelled", "ok"], cancelled.name)
    assert "cancelled under an earlier release" in result.stderr


@pytest.mark.parametrize(
    ("benchmark", "words"),
    [
        ({"trainer": "maxtext", "settings": {"quantization": "fp8"}}, "Use quantization=nanoo_fp8"),
        ({"trainer": "maxtext", "settings": {"ici_expert_parallelism": -1}}, "only one ici axis"),
        ({"command": "true", "nodes": 2}, "needs 2 nodes"),
    ],
)
def test_a_dry_run_refuses_what_a_run_would(cli, benchmark, words):
    write_suite(benchmark | {"secrets": ["NOT_SET_HERE"]}, targets={"t": {"accelerator": "MI300X"}})
    assert words in cli("run", "--dry-run", status=2).stderr


def test_set_changes_the_image_unless_a_setting_has_that_name(cli):
    write_suite(
        {"trainer": "maxtext"},
        {"command": ["train", "${{ settings.image }}"], "settings": {"image": "cat.png"}},
        targets={"box": {"container": {"engine": "podman", "image": "old:1"}}},
    )
    trainer, command = cli.json("run", "--dry-run", "--set", "image=new:2")["jobs"]
    assert ("new:2" in trainer["launch"], "old:1" in trainer["launch"]) == (True, False)
    assert "image=new:2" not in trainer["argv"]
    assert (command["argv"], "old:1" in command["launch"]) == (["train", "new:2"], True)
    assert "has no container" in cli("run", "--target", "local", "--set", "image=new:2", status=2).stderr
    assert "only --ab takes" in cli("run", "--set", "xla.xla_gpu_autotune_level=0", status=2).stderr


def test_a_targets_workdir_does_not_move_primus_and_is_told_of_for_others(cli):
    write_suite(
        {"trainer": "primus", "config": "c.yaml", "workdir": "/workspace/Primus"},
        {"trainer": "maxtext", "workdir": "/mine"},
        {"trainer": "maxtext"},
        targets={"t": {"workdir": "/workspace/maxtext"}},
    )
    result = cli("run", "--dry-run", "--json")
    workdirs = [job["workdir"] for job in json.loads(result.stdout)["jobs"]]
    assert workdirs == ["/workspace/Primus", "/workspace/maxtext", "/workspace/maxtext"]
    (told,) = result.stderr.splitlines()
    assert "b1: the target t replaces its workdir /mine with /workspace/maxtext" in told


def test_any_trainer_can_have_rules(cli, monkeypatch):
    class Careful(Rules):
        def warnings(self, planned):
            yield f"{planned.settings['steps']} steps are few."

    monkeypatch.setitem(commands.RULES, "builtin", Careful())
    write_suite({"trainer": "builtin", "settings": {"steps": 3}})
    assert "b0: 3 steps are few." in cli("run", "--dry-run").stderr


def test_the_flows_hold_no_rule_of_maxtext():
    flows = Path(commands.__file__).parents[1] / "flows"
    assert not [file.name for file in flows.glob("[pe][lx]*/*.py") if "maxtext" in file.read_text().lower()]


@pytest.fixture
def other_jax(monkeypatch):
    """Every Python here has JAX 0.9.1 first on its path."""
    Path("site/jax-0.9.1.dist-info").mkdir(parents=True)
    Path("site/jaxlib-0.9.1.dist-info").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(Path("site").absolute()))
    Path("train.py").write_text(
        "import json\nfor n in range(5): print('stepwatch:', json.dumps({'step': n, 'seconds': 1}))"
    )


@pytest.mark.parametrize("command", [steps(), f"true && {sys.executable} train.py"])
def test_a_python_that_may_not_have_trained_does_not_outrank_the_matrix(cli, other_jax, command):
    write_suite({"command": command, "python": None, "matrix": {"jax": ["0.6.0", "0.8.2"]}})
    runs = cli.json("run")["runs"]
    assert [(run["suspects"]["jax"], "jaxlib" in run["suspects"]) for run in runs] == [
        ("0.6.0", False),
        ("0.8.2", False),
    ]
    assert "not-as-declared" not in json.dumps(runs)


@pytest.mark.parametrize(
    "benchmark",
    [
        {"command": f"{sys.executable} train.py 2>&1"},
        {"command": [sys.executable, "train.py"]},
        {"command": steps(), "python": sys.executable},
        {"command": f"""echo 'stepwatch: {{"suspects": {{"jax": "0.9.1"}}}}'; {steps()}"""},
    ],
)
def test_the_python_that_trained_or_the_trainers_own_word_does(cli, other_jax, benchmark):
    write_suite(benchmark | {"matrix": {"jax": ["0.6.0"]}})
    (run,) = cli.json("run")["runs"]
    assert run["suspects"]["jax"] == "0.9.1"
    assert "not-as-declared" in [note["code"] for note in run["warnings"]]
