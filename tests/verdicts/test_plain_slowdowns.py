"""A plain slowdown is never green, and it is told rightly."""

import json
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

import stepwatch
from benchmarks.gate import Yardsticks
from stepwatch import rundir
from stepwatch.model.run import Context
from tests.builders import FIRST_NIGHT
from tests.launching.helpers import write_suite
from tests.verdicts.nights import nights, run_with, store

MAIN, TOPIC = Context(branch="main"), Context(branch="topic")


def history(*stretches, name="llama", seed=0, **fields):
    """From a level, a number of nights and the suspects that change there, for each stretch."""
    rng, runs, suspects = np.random.default_rng(seed), [], {}
    for level, count, *changed in stretches:
        suspects = suspects | dict(*changed)
        for night in range(len(runs), len(runs) + count):
            own = suspects | {"commit": f"c{night}"}
            runs.append(run_with(level * rng.normal(1, 0.004), night, name=name, suspects=own, **fields))
    return store(runs)


def told(cli):
    """Of each incident: its state, size in per cent, cases, and what its suspects changed to."""
    return [
        (each["state"], round(100 * each["change"]), each["cases"], [s["after"] for s in each["suspects"]])
        for each in cli.json("incidents", "--all")["incidents"]
    ]


def test_a_gain_that_is_lost_again(cli):
    history((1, 20, {"jax": "1"}), (0.8, 6), (0.952, 6, {"jax": "2"}))
    assert told(cli) == [("open", 19, ["llama"], ["2", "c26"])]


@pytest.mark.parametrize("suspects", [{"hosts": "new"}, {"hosts": "new", "jax": "2"}])
def test_a_new_host_hides_no_slowdown(cli, suspects):
    history((1, 20, {"hosts": "old", "jax": "1"}), (1.1, 8, suspects))
    [(state, size, _, named)] = told(cli)
    assert (state, size, set(named)) == ("open", 10, {*suspects.values(), "c20"})


def test_a_history_of_eight_nights_fails_at_its_second_slow_one(cli):
    history((1, 8), (1.08, 2))
    cli("check", status=1)


def test_a_label_that_replaces_another_goes_on_with_its_line(cli):
    runs = history((1, 10), labels={"jax": "0.8.1"})
    store(nights([1.3] * 3, 0.002, first=10, labels={"jax": "0.8.2"}))
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert (verdict["name"], verdict["last_good"]) == ("llama[jax=0.8.2]", runs[-1].id)
    assert told(cli) == [("open", 30, ["llama[jax=0.8.2]"], ["0.8.2"])]
    [row] = cli.json("table", "--columns", "jax", "--metric", "step_time")["table"]["rows"]
    assert {key: round(cell["value"], 1) for key, cell in row["cells"].items()} == {"0.8.1": 1, "0.8.2": 1.3}
    store(nights([1] * 2, 0.002, first=13, labels={"jax": "0.8.1"}))
    assert [each[0] for each in told(cli)] == ["fixed"]


@pytest.mark.parametrize("later", [0.01, -0.01])
def test_a_label_that_is_added_beside_another_is_a_line_of_its_own(cli, later):
    store(nights([1] * 10, 0.002, labels={"batch": "8"}))
    for night in (10, 11, 12):
        store([run_with(1, night, labels={"batch": "8"}), run_with(2, night + later, labels={"batch": "16"})])
        assert len(cli.json("check")["verdicts"]) == 2


def test_of_two_labels_that_come_at_once_in_the_place_of_one_neither_goes_on_with_its_line(cli):
    store(nights([1] * 10, 0.002, labels={"remat": "none"}))
    for remat, level in (("minimal", 1.2), ("full", 1.5)):
        store(nights([level] * 3, 0.002, first=10, labels={"remat": remat}))
    assert [each["kind"] for each in cli.json("incidents")["incidents"]] == ["silence"]


def test_a_regression_that_turns_out_to_be_a_hosts_is_withdrawn(cli):
    def night(number, on_slow):
        for case in range(8):
            host = "c" if case in on_slow else "ab"[(number + case) % 2]
            seconds = (1.08 if host == "c" and number >= 20 else 1) * rng.normal(1, 0.002)
            yield run_with(seconds, number, name=f"case{case}", suspects={"hosts": host})

    rng = np.random.default_rng(0)
    store(run for number in range(22) for run in night(number, [number % 8 if number < 20 else 0]))
    cli("check", status=1)
    store(night(22, [1, 2, 3]))
    found = cli.json("incidents", "--all")["incidents"]
    assert [(each["kind"], each["state"]) for each in found] == [
        ("regression", "withdrawn"),
        ("machine", "open"),
    ]


def test_a_stray_that_has_passed_is_withdrawn_once_it_is_set_aside(cli):
    stray = history((1, 20), (3, 1), (1, 3))[20]
    cli("check")
    cli("invalidate", stray.id, "--reason", "a shared GPU")
    assert [each[0] for each in told(cli)] == ["withdrawn"]
    cli("invalidate", stray.id, "--undo")
    assert [each[0] for each in told(cli)] == ["fixed"]


def test_unrelated_slowdowns_on_successive_nights(cli):
    history((1, 20, {"jax": "1"}), (1.1, 8, {"jax": "2"}), name="a")
    history((1, 21, {"setting.remat": "off"}), (1.15, 7, {"setting.remat": "full"}), name="b", seed=1)
    assert told(cli) == [("open", 10, ["a"], ["2", "c20"]), ("open", 15, ["b"], ["c21", "full"])]


def test_a_case_that_moved_by_chance_is_not_listed(cli):
    for seed, (name, level) in enumerate({"a": 1.08, "b": 1.004, "c": 1, "d": 1}.items()):
        history((1, 20), (level, 10), name=name, seed=seed)
    assert told(cli) == [("open", 8, ["a"], ["c20"])]


def test_an_incident_has_the_size_and_the_suspects_of_its_worst_case(cli):
    for seed, (name, level) in enumerate({"a": 1.03, "b": 1.43, "c": 1.04}.items()):
        history((1, 20), (level, 10), name=name, seed=seed)
    assert told(cli) == [("open", 43, ["b", "c", "a"], ["c20"])]


def test_a_rollback_closes_the_incident_of_what_was_rolled_back(cli):
    first = (1, 20, {"jax": "1", "setting.remat": "off"})
    history(first, (1.05, 6, {"jax": "2"}), (1.1025, 6, {"setting.remat": "full"}), (1.05, 6, {"jax": "1"}))
    assert [(state, named) for state, _, _, named in told(cli)] == [
        ("fixed", ["2", "c20"]),
        ("open", ["c26", "full"]),
    ]


def test_one_fast_run_closes_nothing(cli):
    for seed, name in enumerate("abcdef"):
        history((1, 20), (1.2, 5), (1, 1), (1.2, 5), name=name, seed=seed)
    cli("check", f"until={(FIRST_NIGHT + timedelta(25.5)).isoformat()}", status=1)
    [incident] = cli.json("incidents", "--all")["incidents"]
    assert [event["event"] for event in incident["events"]] == ["opened"]


def test_a_staircase_is_one_incident(cli):
    history((1, 20), *((1 + step * 0.02, 6) for step in range(1, 5)))
    assert [each[:2] for each in told(cli)] == [("open", 8)]


def test_a_regression_that_is_partly_mended(cli):
    history((1, 20), (1.1, 15), (1.039, 15))
    [incident] = cli.json("incidents")["incidents"]
    assert (incident["change"], incident["hits"][0]["left"]) == pytest.approx((0.1, 0.039), abs=0.004)
    assert "% now" in cli("check", status=1).stdout


def test_a_slower_push_to_a_topic_branch_fails_as_its_pull_request_would(cli):
    history((1, 30), context=MAIN)
    store([run_with(1.002, 29.3, context=TOPIC)])
    cli("check", "branch=topic")
    store([run_with(1.1, 29.4, context=TOPIC)])
    assert cli.json("check", "branch=topic", status=1)["verdicts"][0]["change"] == pytest.approx(
        0.1, abs=0.01
    )
    cli("check", "branch=topic", "--accept", "on purpose")
    cli("check", "branch=main")


def test_outside_a_checkout_a_healthy_release_hides_no_regression_of_main(cli):
    history((1, 20), (1.1, 3), context=MAIN)
    store(run_with(1, night + 0.2, context=Context(branch="release")) for night in range(15, 23))
    assert cli.json("check", status=1)["verdicts"][0]["change"] == pytest.approx(0.1, abs=0.01)
    cli("check", "branch=release")


def test_in_ci_a_commit_with_no_run_is_an_error(cli, monkeypatch):
    history((1, 10), context=Context(branch="main", commit="a" * 40, run_id="1"))
    for name, value in {"REF_NAME": "main", "RUN_ID": "2", "SHA": "b" * 40}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert "no run of this commit (bbbbbbbbbbbb)" in cli("check", status=2).stderr
    cli("check", "branch=main")
    store([run_with(1, 10, context=Context(branch="main", commit="b" * 40, run_id="3"))])
    cli("check")


def test_in_ci_a_case_with_no_run_of_the_commit_is_not_unchanged(cli, monkeypatch):
    before, now = (Context(branch="main", commit=each * 40, run_id=each) for each in "ab")
    store(run_with(1, night, name=name, context=before) for night in range(10) for name in ("ran", "lost"))
    store([run_with(1, 10, name="ran", context=now)])
    for name, value in {"REF_NAME": "main", "RUN_ID": "c", "SHA": "b" * 40}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    lost, ran = cli.json("check")["verdicts"]
    assert (lost["verdict"], lost["codes"][0], ran["verdict"]) == ("inconclusive", "not-run", "unchanged")
    assert "no run of this commit" in cli("report", "--markdown", "-").stdout
    assert "no run of this commit" in cli("check", "lost", status=2).stderr
    store([run_with(1, 10.1, name="ran", context=replace(now, branch="topic", base_branch="main"))])
    assert "the pull request has no run of them: lost" in cli("check", "branch=topic,base_branch=main").stderr


def test_a_suite_that_has_stopped_does_not_pass(cli, real_ages):
    today = (rundir.now() - FIRST_NIGHT).days
    store(nights([1] * 20, 0.002, first=today - 40))
    [verdict] = cli.json("check", status=3)["verdicts"]
    assert (verdict["verdict"], stepwatch.check()[0].verdict) == ("inconclusive", "inconclusive")
    cli("check", f"until={(FIRST_NIGHT + timedelta(today - 19)).isoformat()}")
    cli("check", "--accept", "retired")
    store([run_with(1, today - 1)])
    assert cli.json("check")["verdicts"][0]["verdict"] == "unchanged"


def test_a_declared_metric_that_goes_missing_fails(cli):
    write_suite({"name": "llama", "command": "true", "metrics": {"reward": "higher"}}, name="nightly")
    store([*nights([1] * 10, 0.002, metrics={"reward": 0.8}), run_with(1, 10)])
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert (verdict["failed"], "0.8" in json.dumps(verdict["findings"])) == (["reward"], False)
    store([run_with(1, 11, metrics={"reward": 0.8})])
    cli("check")


def test_a_count_that_is_mostly_zero_is_quiet_until_it_rises(cli):
    write_suite({"name": "llama", "command": "true", "metrics": {"retries": "lower"}}, name="nightly")
    counts = np.random.default_rng(0).poisson(0.2, 200).tolist()
    store(run_with(1, night, metrics={"retries": float(count)}) for night, count in enumerate(counts))
    assert told(cli) == []
    store(run_with(1, night, metrics={"retries": 5.0}) for night in (200, 201, 202))
    assert cli.json("check", status=1)["verdicts"][0]["failed"] == ["retries"]


def test_a_new_rule_for_the_warm_up_hides_no_slowdown(cli):
    store([*nights([1] * 20, 0.002, rule="steady/1"), *nights([1.2] * 2, 0.002, first=20, rule="steady/2")])
    cli("check", status=1)


@pytest.fixture
def yardsticks(shared, long_tests):
    return Yardsticks(shared, Path.cwd(), [601])


def test_floors_on_real_histories(yardsticks):
    found, real = yardsticks.histories(), yardsticks.real()
    assert found["by_third_run"] >= 22
    assert found["incidents"] <= 36
    assert (found["megatron"], found["wrong_commit"] <= 1, found["under_half"]) == (29, True, 0)
    assert real["real"]["caught_in_3"] >= 8
    assert real["reactant"]["caught_in_3"] >= 23


def test_floors_in_everyday_circumstances(yardsticks):
    found = yardsticks.everyday()
    assert found["red_by_second_run"] >= 0.99  # one seed has about a hundred regressions
    assert found["all_right"] >= 0.95
    assert found["false_in_365_runs"] <= 1.5


def test_floors_for_small_changes(yardsticks):
    yardsticks.seeds = [601, 602, 603]
    fleet, series = yardsticks.fleet(), yardsticks.detection()
    assert fleet["false_a_year"] <= 1
    assert fleet["caught_2pct_in_3"] >= 0.95
    assert fleet["wide_2pct_in_1"] >= 0.85
    assert fleet["caught_1pct_in_7"] >= 0.75
    assert series["f1"] >= 0.93
    assert series["false_alarms_per_1000"] <= 0.7
