"""The one sentence on a slowdown's cause, wherever its incident is told."""

import os
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import FIRST_NIGHT, make_run
from tests.launching.helpers import write_suite
from tests.profiles.test_logged_ranks import job
from tests.profiles.test_ranks import USUAL, job_with
from tests.profiles.traces import gpu_job
from tests.reading.logs import run_of, write
from tests.verdicts.nights import nights, run_with, store

SENTENCE = "slower: rank 1 (node-1) waits 190 ms a step for input"


def on_night(run, night):
    return replace(
        run, id=rundir.content_id(run.id, night), name="llama", time=FIRST_NIGHT + timedelta(days=night)
    )


def slow_loader():
    """Store twelve good nights of a two-rank job, and three in which its second rank waits for input."""
    good, bad = (run_of(job((1.0, 1.0), (0.001, wait))) for wait in (0.001, 0.19))
    return store(on_night(good if night < 12 else bad, night) for night in range(15))


def test_check_and_the_incident_say_why_and_from_which_runs(cli):
    runs = slow_loader()
    told = f"{SENTENCE}, by the logs of runs {runs[11].id[:8]} and {runs[12].id[:8]}"
    assert told in cli("check", status=1).stdout
    assert told in cli("incident", "llama").stdout
    why = cli.json("check", status=1)["verdicts"][0]["why"]
    assert (why["part"], why["rank"], why["node"], why["source"]) == ("input", 1, "node-1", "logs")


@pytest.mark.parametrize(
    ("before", "after", "told"), [(0.01, 0.29, True), (0.01, 0.05, False), (None, 0.29, False)]
)
def test_the_wait_for_input_explains_only_a_slowdown_that_it_accounts_for(cli, before, after, told):
    store(run_with(1.0, night, metrics={"data_wait": before}) for night in range(12))
    store([run_with(1.3, 12, metrics={"data_wait": after})])
    assert ("30% slower: the job waits 290 ms a step for input" in cli("check", status=1).stdout) == told


def test_a_wait_that_is_declared_in_milliseconds_is_read_so(cli):
    write_suite(
        {"name": "train", "command": "true", "metrics": {"data_wait": {"better": "lower", "unit": "ms"}}}
    )
    for side, seconds, wait in (("a", 1.0, 100), ("b", 1.3, 400)):
        lines = [f'stepwatch: {{"step": {n}, "seconds": {seconds}, "data_wait": {wait}}}' for n in range(20)]
        write(f"{side}/train.log", lines)
    assert "waits 400 ms a step for input, up from 100 ms" in cli("compare", "a", "b", status=1).stdout


def profiled(night, own):
    run = make_run(1.5, night, trial="profile")
    Workspace().save([run])
    gpu_job(rundir.path_of(run.id) / "profiles", own)
    return run


def test_an_incidents_profiles_are_those_beside_its_own_change(cli):
    Workspace().save(nights([1.0] * 12 + [1.2] * 17 + [1.7] * 3, noise=0.001))
    before, later = profiled(5.5, [USUAL] * 4), profiled(30.5, job_with("all", (1_000, 2_000, 800_000)))

    def first_change():
        hits = [hit for each in cli.json("incidents")["incidents"] for hit in each["hits"]]
        return min(hits, key=lambda hit: hit["began"])

    assert first_change()["profile"] is None, later.id
    after = profiled(13.5, job_with(2, (1_000, 2_000, 300_000)))
    profiled(20.5, job_with(3, (1_000, 2_000, 300_000)))
    hit = first_change()
    assert (hit["profile"]["runs"], hit["why"]["rank"]) == ([before.id, after.id], 2)
    told = f"20% slower: rank 2 (node-2) computes 200 ms a step longer, by the profiles of runs {before.id[:8]} and"
    assert told in cli("incident", cli.json("incidents")["incidents"][0]["id"]).stdout


def test_real_ddp_with_a_slow_loader_a_slow_rank_and_nothing(cli, monkeypatch):
    python = os.environ.get("STEPWATCH_TEST_TORCH") or pytest.skip("STEPWATCH_TEST_TORCH is not set")
    program = str(Path(__file__).with_name("ddp.py"))
    benchmark = {"trainer": "torchrun", "python": python, "entrypoint": program, "instrument": "torch"}
    env = {"GLOO_SOCKET_IFNAME": "lo", "WORK": "0.4", "STEPS": "12"}
    write_suite(benchmark | {"env": env}, targets={"t": {"accelerator": "cpu", "devices_per_node": 2}})

    def launched(*options, **planted):
        with monkeypatch.context() as patch:
            for name, value in planted.items():
                patch.setenv(name, value)
            return cli.json("run", *options, "--store", "launched.db")["runs"][0]

    def said_after(good, run):
        """By `check`, after twelve nights like the good run."""
        good, run = (rundir.read(rundir.path_of(each["id"])) for each in (good, run))
        url = f"{run.id}.db"
        store([on_night(good if night < 12 else run, night) for night in range(13)], url)
        return cli("check", "--store", url, status=None).stdout

    good, node = launched(), os.uname().nodename
    assert (good["steps"]["count"], good["facts"]["ranks"], good["facts"]["devices"]) == (12, 2, 2)
    assert good["metrics"]["samples_per_second"] == pytest.approx(8 / good["step_time"]["mean"])
    again = launched()
    assert ("straggler" in again["facts"], "slower:" in said_after(good, again)) == (False, False)
    said = said_after(good, launched(SLOW_INPUT="0:0.4"))
    assert f"slower: rank 0 ({node}) waits 4" in said
    assert "ms a step for input, by the logs" in said
    said = said_after(good, launched(SLOW_WORK="1:0.4"))
    assert f"slower: rank 1 ({node}) takes" in said
    assert "longer for its own work" in said
    shown = cli.json(
        "profile", "show", rundir.path_of(launched("--profile", "torch", SLOW_WORK="1:0.4")["id"])
    )
    assert (shown["steps"], shown["straggler"]["rank"], shown["straggler"]["part"]) == (5, 1, "compute")
