"""What many runs or suites share is said once, and a run's page has units and no Python."""

from dataclasses import replace
from datetime import timedelta

from stepwatch import rundir
from stepwatch.model.run import Note
from stepwatch.reports.terminal.run_page import run_page
from stepwatch.reports.terminal.runs import run_notes, runs_table
from tests.reading.logs import maxtext, run_of, write


def repeats():
    run = run_of(maxtext())
    run = replace(run, facts={"mfu_basis": "of 989 TFLOP/s"}, summary=replace(run.summary, warmup=(0, 1)))
    return [replace(run, name=name) for name in ("llama", "gemma") * 3]


def test_how_runs_were_measured_is_said_once():
    runs = repeats()
    runs[3] = replace(runs[3], summary=replace(runs[3].summary, warmup=(0,)))
    _, rows, notes = runs_table(runs).split("\n\n")
    assert rows.splitlines()[4].startswith("gemma #2 ")
    assert notes.splitlines() == [
        "warm-up, left out: steps 0-1 (llama, gemma #1, gemma #3)",
        "warm-up, left out: step 0 (gemma #2)",
        "MFU: of 989 TFLOP/s (all 6 runs)",
    ]


def test_a_warning_of_several_runs_is_given_once():
    shared, own = Note("derived-times", "From timestamps."), Note("unsteady", "It moved.")
    runs = [replace(run, warnings=(shared,)) for run in repeats()]
    runs[2] = replace(runs[2], warnings=(shared, own))
    assert list(run_notes(runs)) == [
        "warning: all 6 runs: From timestamps. [derived-times]",
        "warning: llama #2: It moved. [unsteady]",
    ]


def test_facts_have_units_and_no_python():
    facts = {
        "machine": {"cpus": 2, "gpus": ["H100"] * 8, "memory_bytes": None},
        "gpu": {"watts": 612.5, "mhz": 1980, "memory_bytes": 2**36, "throttled": 0.0, "celsius": None},
        "flops_per_token": 8976481648.64,
        "rank_seconds": {"0": 1.23456789},
        "seed": 1234,
        "stopped_early": True,
        "restarts": [],
    }
    page = run_page(replace(run_of(maxtext()), facts=facts))
    rows = page.partition("\nfacts\n")[2].partition("\n\n")[0].splitlines()
    assert dict(row.split(maxsplit=1) for row in rows) == {
        "machine.cpus": "2",
        "machine.gpus": "8 × H100",
        "gpu.watts": "612.5 W",
        "gpu.mhz": "1,980 MHz",
        "gpu.memory_bytes": "64.00 GiB",
        "gpu.throttled": "0.0%",
        "flops_per_token": "8.976 GFLOP",
        "rank_seconds": "0=1.235 s",
        "seed": "1234",
        "stopped_early": "yes",
    }


def test_suites_that_have_stopped_share_a_warning(cli, real_ages):
    day = f"{rundir.now() - timedelta(days=30):%Y-%m-%d}"
    cli("import", write("old.csv", ["date,suite,name,value", *(f"{day},s{n},llama{n},2" for n in range(10))]))
    (warning,) = [line for line in cli("check", status=3).stderr.splitlines() if "[stale]" in line]
    assert f"10 suites have had no run since {day} or earlier: s0, s1, s2," in warning
    assert "and 2 more" in warning
    assert "and 9 more suites stopped too" in cli("report", "--markdown", "-").stdout
