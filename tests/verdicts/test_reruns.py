"""`run --ab` and `check --confirm`, with real runs."""

import json
from pathlib import Path

import pytest

from stepwatch.flows.keep.workspace import Workspace
from tests.profiles.traces import torch_trace
from tests.verdicts.test_bisect import history
from tests.verdicts.trainer import launched, suite

SPEED = "${{ settings.speed }}"
DEFAULT = {"settings": {"speed": 1}}


def traces(*speeds):
    for speed in speeds:
        torch_trace(f"{speed}.json", [("gemm", 0, 0, speed * 1e6)], steps=1)


def test_ab_alternates_stops_once_settled_and_explains(cli):
    suite(SPEED, benchmark=DEFAULT)
    traces(1, 1.2)
    [verdict] = cli.json("run", "--ab", "speed=1.2", "--profile", "jax", status=1)["verdicts"]
    assert verdict["interval"][0] < 0.2 < verdict["interval"][1]
    assert [(s["key"], s["after"]) for s in verdict["suspects"]] == [("setting.speed", "1.2")]
    assert verdict["profile"]["kernels"][0]["after"] == pytest.approx(1.2)
    made = [(run.trial, run.suspects["setting.speed"]) for run in Workspace().load([])]
    assert made == [
        *(("ab", speed) for speed in ["1", "1.2", "1.2", "1", "1.2", "1"]),
        ("profile", "1"),
        ("profile", "1.2"),
    ]


def test_ab_says_why_it_is_not_settled(cli):
    suite(SPEED, benchmark=DEFAULT)
    [verdict] = cli.json(
        "run", "--ab", "speed=1", "--ab", "speed=1.007", "--max-pairs", 4, "--min-change", "0.9%"
    )["verdicts"]
    assert verdict["reasons"][0] == "not settled after 4 pairs: --max-pairs is reached"
    assert "--budget is spent" in cli("run", "--ab", "speed=2", "--budget", "0.001").stdout
    assert "B has no good run" in cli("run", "--ab", "speed=crash", status=3).stdout


def test_ab_pairs_cases_across_a_matrix_key(cli):
    suite("${{ matrix.a }} ${{ matrix.b }}", benchmark={"matrix": {"a": [1, 2], "b": [3, 4]}})
    jobs = cli.json("run", "--ab", "a=2", "--dry-run")["jobs"]
    assert ["".join(job["labels"].values()) for job in jobs] == ["13", "23", "14", "24"]
    for words in (["--ab", "typo=1"], ["--ab", "a"], ["--ab", "a=1", "--repeat", 2], ["--budget", "1h"]):
        cli("run", *words, status=2)


def test_confirm_clears_a_slow_night(cli):
    suite("$(cat speed)")
    Path("speed").write_text("1")
    history(cli)
    cli("check", "--confirm")
    assert launched() == 1
    Path("speed").write_text("1.3")
    cli("run")
    cli("check", status=1)
    Path("speed").write_text("1")
    assert cli.json("check", "--confirm")["verdicts"][0]["verdict"] == "unchanged"
    assert Workspace().load([])[-1].trial == "confirm"


def cap_gpus_at(watts):
    Path("gpu").write_text(f"stepwatch: {json.dumps({'facts': {'gpu': {'power_cap_watts': watts}}})}\n")


def test_confirm_repeats_the_suspect_state_and_profiles_both_sides(cli):
    """The GPUs' lower power cap is a suspect too. Like a host it cannot be set back, and that stops nothing."""
    suite(f"{SPEED}; cat gpu", benchmark=DEFAULT)
    traces(1, 1.3)
    cap_gpus_at(700)
    history(cli)
    cap_gpus_at(500)
    cli("run", "--set", "speed=1.3", "--record")
    [verdict] = cli.json("check", "--confirm", "--profile", "jax", status=1)["verdicts"]
    assert [suspect["key"] for suspect in verdict["suspects"]] == ["setting.speed", "gpu.power_cap"]
    assert verdict["after"]["runs"] == 2
    assert verdict["profile"]["kernels"][0]["after"] - verdict["profile"]["kernels"][0][
        "before"
    ] == pytest.approx(0.3)
    assert [run.trial for run in Workspace().load([])[-4:]] == [None, "confirm", "profile", "profile"]


def test_a_rerun_of_something_else_clears_nothing(cli):
    suite("$(cat speed) ${{ settings.size }}", benchmark={"settings": {"size": 1}})
    Path("speed").write_text("1")
    history(cli, "--set", "size=2", "--record")
    Path("speed").write_text("1.3")
    cli("run", "--set", "size=2", "--record")
    Path("speed").write_text("1")
    assert "differs from the suspect run in setting.size" in cli("check", "--confirm", status=1).stderr
    cli("check", "--confirm", "--set", "size=2")


def test_one_slow_run_of_a_pull_request_is_repeated_on_its_branch(cli, monkeypatch):
    suite("$(cat speed)")
    Path("speed").write_text("1")
    history(cli)
    Path("speed").write_text("1.3")
    with monkeypatch.context() as ci:
        ci.setenv("GITHUB_HEAD_REF", "topic")
        ci.setenv("GITHUB_BASE_REF", "main")
        cli("run")
    shown = cli("check", "--confirm", "--profile", "jax", status=1)
    assert "13+2" in shown.stdout
    assert "has no profile from before" in shown.stderr
    assert "No profile reached the run directory" in shown.stderr
