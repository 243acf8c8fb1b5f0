"""Verdicts name the kernels behind a change where both sides have a profile."""

import shutil
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import make_run
from tests.profiles.traces import torch_trace
from tests.verdicts.nights import nights
from tests.verdicts.test_compare import log


def trace(folder, gemm):
    return torch_trace(f"{folder}/a.pt.trace.json", [("add", 0, 0, 1e5), ("gemm", 0, 1e5, gemm)], steps=1)


def profiled(night, gemm, **fields):
    run = make_run(1.5 + gemm / 1e6, night, trial="profile", **fields)
    Workspace().save([run])
    trace(rundir.path_of(run.id) / "profiles", gemm)
    return run


def test_check_names_the_kernel(cli):
    Workspace().save(nights([1.0] * 12 + [1.3], noise=0.001))
    profiled(5.5, 1e5)
    assert cli.json("check", status=1)["verdicts"][0]["profile"] is None
    after = profiled(12.5, 3e5)
    found = cli.json("check", status=1)["verdicts"][0]["profile"]
    assert (found["kernels"][0]["name"], found["unexplained"]) == ("gemm", pytest.approx(0.1, abs=0.01))
    shown = cli("check", status=1).stdout
    assert "+200.000" in shown
    assert "is unexplained" in shown

    (rundir.path_of(after.id) / "profiles/a.pt.trace.json").write_text('{"traceEvents": [{"ph"')
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert (verdict["profile"], verdict["codes"][-1]) == (None, "profile-unreadable")


def test_no_profile_is_read_without_a_change(cli):
    Workspace().save(nights([1.0] * 13, noise=0.001))
    for night in (5.5, 12.5):
        (rundir.path_of(profiled(night, 1e5).id) / "profiles/a.pt.trace.json").write_text("{")
    assert cli.json("check")["verdicts"][0]["codes"] == ["within-noise"]


def test_compare_times_plain_runs_where_it_can_and_says_where_it_cannot(cli):
    a, b = profiled(0, 1e5, suspects={"jax": "1"}), profiled(1, 4e5, suspects={"jax": "2"})
    [verdict] = cli.json("compare", a.id, b.id, status=1)["verdicts"]
    assert "slowed both sides" in verdict["reasons"][-1]
    assert verdict["profile"]["kernels"][0]["after"] == pytest.approx(0.4)

    plain = make_run(1.0, 2, suspects={"jax": "1"})
    Workspace().save([plain])
    [verdict] = cli.json("compare", plain.id, b.id)["verdicts"]
    assert (verdict["verdict"], verdict["codes"][0]) == ("inconclusive", "profiled")

    Workspace().save([make_run(1.3, 3, suspects={"jax": "2"})])
    [verdict] = cli.json("compare", "jax=1", "jax=2", status=1)["verdicts"]
    assert verdict["change"] == pytest.approx(0.3)
    assert "profiled" not in verdict["codes"]
    assert verdict["profile"]["unexplained"] == pytest.approx(0, abs=1e-6)


def test_a_folder_or_a_run_directory_brings_its_trace(cli):
    for name, seconds, gemm in (("old", 1.0, 1e5), ("new", 1.2, 3e5)):
        log(f"{name}/train.log", seconds)
        trace(name, gemm)
        shutil.move(rundir.path_of(profiled(seconds, gemm).id), f"{name}-run")
        log(f"{name}-run/logs/rank0.log", seconds)
    for ending in ("", "-run"):
        [verdict] = cli.json("compare", f"old{ending}", f"new{ending}", status=1)["verdicts"]
        assert verdict["profile"]["kernels"][0]["name"] == "gemm"
        assert ("profiled" in verdict["codes"]) == bool(ending)
    assert verdict["name"] == "llama"


def test_an_imported_folder_keeps_its_profile_for_the_verdict(cli):
    for night, seconds in enumerate([1.0] * 12 + [1.3] * 3):
        log(f"night{night}/logs/train.log", seconds)
        if night in (5, 14):
            trace(f"night{night}/plugins/profile", seconds * 1e6 - 9e5)
        path = shutil.make_archive("packed", "gztar", f"night{night}") if night == 5 else f"night{night}"
        cli("import", path, "--name", "llama", "--time", f"2026-01-{night + 1:02}")
        shutil.rmtree(f"night{night}")
    [kernel, _] = cli.json("check", status=1)["verdicts"][0]["profile"]["kernels"]
    assert (kernel["name"], kernel["before"], kernel["after"]) == (
        "gemm",
        pytest.approx(0.1),
        pytest.approx(0.4),
    )


def test_an_import_names_the_profiles_that_it_does_not_keep(cli):
    log("two/a.log", 1.0)
    log("two/b.log", 1.1)
    trace("two", 1e5)
    Path("two/cut.trace.json").write_text("{")
    Path("two/all_results.json").write_text("{}")
    first, second = (each["message"] for each in cli.json("import", "two")["warnings"])
    assert first.startswith("two/a.pt.trace.json was not kept: nothing tells whose profile it is")
    assert second.startswith("two/cut.trace.json was not kept as a profile")
