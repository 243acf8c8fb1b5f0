"""`stepwatch tune`, with real runs."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

from stepwatch import rundir
from stepwatch.analysis.tuning import search
from stepwatch.flows.experiments.tune_space import as_yaml, current_value, values_in
from stepwatch.flows.keep.tunings import finished_tunings
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.variants import varied
from stepwatch.model.tuning import tuning_to_json
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.reports.terminal.tuning import tuning_text
from stepwatch.suite.cases import CaseFilter, plan
from stepwatch.suite.load import load_suite
from stepwatch.trainers.commands import rules_of
from tests.doctor.test_catalogue import LOADER
from tests.experiments.figures import figures_suite, ran
from tests.launching.helpers import write_suite
from tests.verdicts.trainer import git

PACED = """
import json, sys, time
seconds = float(sys.argv[1])
print("stepwatch:", json.dumps({"facts": {"steps": 200}}))
for step in range(200):
    print("stepwatch:", json.dumps({"step": step, "seconds": seconds, "loss": 5 - step / 100}))
    time.sleep(float(sys.argv[2]))
"""


def test_the_winner_is_confirmed_kept_and_ready_to_paste(cli):
    figures_suite(targets={"here": {"accelerator": "cpu"}})
    words = ("--over", "seconds=0.5,2", "--over", "score=3,2", "--set", "score=3")
    shown = cli("tune", *words, "--max-runs", 12, "--json")
    tuning = json.loads(shown.stdout)["tuning"]
    assert (tuning["name"], tuning["best"]) == ("mine", {"seconds": "0.5", "score": "3"})
    assert tuning["interval"][0] < 0.5 < tuning["interval"][1]  # with no rate, a gain is in time saved
    confirmation = [trial["settings"] for trial in tuning["trials"] if trial["stage"] == "confirmation"]
    assert confirmation[:4] == [{}, {"seconds": "0.5"}, {"seconds": "0.5"}, {}]
    assert re.search(r"\[\d/12\] \w+: seconds=0.5: \+[45]\d.\d%, the best so far", shown.stderr)
    assert {run.id for run in Workspace().find(["trial=tune"])} == set(tuning["runs"])
    assert "only trials" in cli("check", status=2).stderr

    (rundir.home() / "tunings/cut.json").write_text("{")
    found = finished_tunings()
    assert [json.loads(json.dumps(tuning_to_json(each))) for each in found.tunings] == [tuning]
    assert [note.code for note in found.warnings] == ["damaged-tuning"]
    text = tuning_text(found.tunings[0])
    figures_suite(yaml.safe_load(text.rpartition("\n\n")[2]), targets={"here": {"accelerator": "cpu"}})
    assert "figures.sh 0.5 1e9 3" in cli.json("run", "--dry-run")["jobs"][0]["argv"][-1]


def test_with_no_loss_it_stops_after_the_first_run(cli):
    figures_suite(checks={"ignore": []})
    assert "`ignore: [loss]`" in cli("tune", "--over", "seconds=0.5,2", status=2).stderr
    assert len(ran()) == 1


def test_a_winner_whose_loss_cannot_be_compared_is_no_improvement(cli):
    Path("t.py").write_text(PACED.replace('"loss": 5', '("loss" if seconds == 1 else "x"): 5'))
    command = [sys.executable, "t.py", "${{ settings.seconds }}", "0"]
    write_suite({"command": command, "settings": {"seconds": 1}, "python": "true"})
    tuning = cli.json("tune", "--over", "seconds=0.5", "--max-runs", 12)["tuning"]
    assert (tuning["result"], tuning["best"]) == ("inconclusive", {"seconds": "1"})
    assert "its loss could not be compared" in tuning["rejected"][0]["reason"]


@pytest.mark.parametrize("change", ["nothing", "script", "edit", "commit"])
def test_a_tuning_that_carries_on_reuses_only_runs_of_the_same_code(cli, monkeypatch, change):
    figures_suite()
    Path("library.py").touch()
    if change != "script":
        git(".", "init")
        git(".", "add", "library.py")
        git(".", "commit", "-m", "old")
    words = ("tune", "--over", "seconds=0.5", "--max-runs", 10)
    with monkeypatch.context() as patch:
        patch.setattr(search, "screening", Mock(side_effect=KeyboardInterrupt))
        cli(*words, status=130)
    [earlier] = Workspace().find(["trial=tune"])
    with Path("figures.sh" if change == "script" else "library.py").open("a") as file:
        file.write("" if change == "nothing" else "# new\n")
    if change == "commit":
        git(".", "commit", "-am", "new")
    assert (earlier.id in cli.json(*words)["tuning"]["runs"]) == (change == "nothing")


def test_the_yaml_gives_the_very_case_that_won():
    env = {"XLA_FLAGS": "--xla_a=1 --xla_b", "OLD": "x"}
    benchmark = {"trainer": "maxtext", "env": env, "settings": {"size": 1}, "matrix": {"jax": ["old"]}}
    write_suite(benchmark, targets={"t": {"accelerator": "H100"}})
    [case] = plan(load_suite(), CaseFilter())
    changes = {"size": "010", "mesh": "[1,2]", "no": "no: #", "xla.xla_a": "2", "env.OLD": "1e3"}
    assert [current_value(case, key) for key in (*changes, "jax")] == ["1", None, None, "1", "x", "old"]
    won, text = varied(case, CaseFilter(), changes), as_yaml(case, CaseFilter(), changes | {"jax": "new"})
    with Path("suite.yaml").open("w") as file:
        own = yaml.safe_dump({"name": "b0", **benchmark}) + text
        file.write("name: s\ntargets: {t: {accelerator: H100}}\nbenchmarks:\n-\n")
        file.writelines(f"  {line}\n" for line in own.splitlines())
    assert plan(load_suite(), CaseFilter())[0].benchmark == won.benchmark
    assert text.endswith("# also set jax to 'new'\n")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a, b,,c", ["a", "b", "c"]),
        ("1..3, 8..24:8", ["1", "2", "3", "8", "16", "24"]),
        ("1..-1", ["-1", "0", "1"]),
        ('[1,2],"a,b","",../x\r\ny', ["[1,2]", "a,b", "", "../x", "y"]),
    ],
)
def test_values_as_people_type_them(text, values):
    assert values_in("key", text) == values


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Say what to tune"),
        ("--over seconds", "not KEY=VALUE"),
        ("--over seconds=", "give its values"),
        ("--over seconds=0.5..2", "not a range of whole numbers"),
        ("--over seconds=1..999999999999", "Give a stride"),
        ("--over secnds=1,2", "Did you mean 'seconds'"),
        ("--over seconds=1.0", "no value that the suite does not have"),
        ("--over seconds=1,2 --metric score", "Declare one of your own"),
        ("--over seconds=1,2 --max-runs 9", "--max-runs"),
        ("--over seconds=1,2 --detach", "needs a scheduler"),
        ("--resume", "nothing to resume"),
    ],
)
def test_a_bad_question_is_refused_before_anything_runs(cli, words, message):
    figures_suite()
    assert message in cli("tune", *words.split(), status=2).stderr
    assert not ran()


@pytest.mark.parametrize("name", ["MI300X", "H100", "v5p", "cpu"])
def test_maxtext_has_keys_of_its_own_on_each_kind_of_accelerator(cli, name):
    write_suite({"trainer": "maxtext"})
    told = cli("tune", "--accelerator", name, "--dry-run").stderr
    assert "tuning per_device_batch_size=1…" in told
    assert ("cudnn_flash_te" in told) == (name in ("MI300X", "H100"))


def test_real_maxtext_and_xla_know_every_value_of_those_keys():
    python = os.environ.get("STEPWATCH_TEST_MAXTEXT") or pytest.skip("STEPWATCH_TEST_MAXTEXT is not set")
    spaces = [
        rules_of("maxtext").tuning_space(require_accelerator(name)) for name in ("MI300X", "H100", "v5p")
    ]
    words = {
        f"{key}={value}"
        for space in spaces
        for key, text in space.items()
        for value in values_in(key, text)[:5]
    }
    flags = " ".join(f"--{word[4:]}" for word in words if word.startswith("xla.xla_gpu"))
    settings = [
        [word, "run_name=x", "enable_checkpointing=false"] for word in words if not word.startswith("xla.")
    ]
    env = {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": flags, "NO_GCE_CHECK": "true", "TPU_SKIP_MDS_QUERY": "1"}
    done = subprocess.run(
        [python, "-c", LOADER],
        input=json.dumps(settings),
        env=os.environ | env,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.usefixtures("long_tests")
def test_trials_stop_once_they_have_settled_and_the_confirmation_does_not(cli):
    Path("paced.py").write_text(PACED)
    pause = "$([ -e once ] && echo 0.006 || echo 0.03)"  # the first run shows what stopping would save
    command = f"{sys.executable} -IS paced.py ${{{{ settings.seconds }}}} {pause}; touch once"
    write_suite({"command": command, "python": "true", "settings": {"seconds": 1.0001}})
    tuning = cli.json("tune", "--over", "seconds=0.9001,0.8001", "--max-runs", 12)["tuning"]
    assert tuning["best"] == {"seconds": "0.8001"}
    runs = {run.id: run for run in Workspace().find([])}
    for trial in tuning["trials"]:
        run, is_early = runs[trial["run"]], trial["stage"] in ("screening", "search")
        assert (run.outcome, trial["stopped_early"], run.summary.count < 200) == ("ok", is_early, is_early)


@pytest.mark.usefixtures("long_tests")
def test_the_built_in_trainer_is_rid_of_a_slow_metric_and_keeps_its_width(cli):
    """Its median sorts whole matrices at every step. A narrower model is faster too, and learns something else."""
    pytest.importorskip("jax")
    settings = {"steps": 12, "log_median": True, "width": 256, "layers": 1, "per_device_batch_size": 1}
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(Path("cache").absolute()),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
    }
    benchmark = {"trainer": "builtin", "settings": settings | {"sequence_length": 16}, "env": cache}
    write_suite(benchmark, targets={"here": {"accelerator": "cpu"}})
    tuning = cli.json("tune", "--over", "log_median=true,false", "--over", "width=32,256", "--max-runs", 30)[
        "tuning"
    ]
    assert tuning["best"] == {"log_median": "false", "width": "256"}
    assert tuning["interval"][0] > 0
    assert [each["settings"] for each in tuning["rejected"] if "loss" in each["reason"]] == [{"width": "32"}]
