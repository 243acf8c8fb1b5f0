"""Everyday work neither turns the gate green nor hides a cause."""

from dataclasses import replace

import pytest

from stepwatch.model.run import Context, Control
from tests.builders import FACTS
from tests.launching.helpers import steps, write_suite
from tests.verdicts.nights import nights, run_with, store

OLD_JAX, NEW_JAX = {"jax": "0.8.2"}, {"jax": "0.9.0"}
LARGER = FACTS | {"global_batch_size": 16}


def regressed(cli, *words):
    [verdict] = [each for each in cli.json("check", *words, status=1)["verdicts"] if each["failed"]]
    return verdict


def keys(found):
    return [suspect["key"] for suspect in found["suspects"]]


@pytest.mark.parametrize("facts", [LARGER, FACTS | {"precision": "fp8"}])
def test_a_run_with_another_workload_closes_no_regression(cli, facts):
    store([*nights([1] * 20 + [1.2] * 3), run_with(1.5, 22.5, facts=facts)])
    assert regressed(cli)["change"] == pytest.approx(0.2, abs=0.02)


def states(cli):
    return [(each["id"], each["state"]) for each in cli.json("incidents", "--all")["incidents"]]


SMALLER = FACTS | {"global_batch_size": 4}


def test_a_faster_run_by_hand_closes_no_regression(cli):
    write_suite({"command": steps().replace("0.5", "${{ settings.seconds }}"), "settings": {"seconds": 1}})
    cli("run", "--repeat", 4)
    cli("run", "--set", "seconds=2", "--record", "--repeat", 2)
    [(name, _)] = before = states(cli)
    assert "--record would let it count" in cli("run", "--set", "seconds=0.5", "--repeat", 2).stderr
    assert states(cli) == before == [(name, "open")]
    cli("run", "--repeat", 2)
    assert states(cli) == [(name, "fixed")]


@pytest.mark.parametrize(
    ("failing", "mended"), [(FACTS, FACTS), (FACTS, SMALLER), (LARGER, FACTS), (LARGER, SMALLER)]
)
def test_a_failure_ends_with_a_good_run_of_any_workload_and_with_no_trial(cli, failing, mended):
    store([*nights([1] * 10), *nights([1] * 2, first=10, facts=failing, outcome="oom")])
    [(name, _)] = states(cli)
    store([run_with(1, 11.5, facts=mended, trial="manual")])
    assert states(cli) == [(name, "open")]
    store([run_with(1, 13, facts=mended)])
    assert states(cli) == [(name, "fixed")]


def test_a_workload_that_was_once_tried_can_become_the_usual_one(cli):
    store([*nights([1] * 20), run_with(2, 15.5, facts=LARGER)])
    store(nights([2] * 10, first=20, facts=LARGER))
    assert len(cli.json("check")["verdicts"]) == 1
    assert states(cli) == []


def test_a_launched_run_records_what_was_set(cli):
    write_suite({"command": steps(), "matrix": {"size": [1, 2]}})
    [run] = cli.json("run", "--set", "env.A=1", "--set", "size=2")["runs"]
    assert (run["control"]["overridden"], run["trial"]) == (["env.A"], "manual")
    assert cli.json("run", "--set", "size=2")["runs"][0]["trial"] is None


def test_accepting_on_a_branch_leaves_the_incident_open_where_it_was_raised(cli):
    store(nights([1] * 20 + [1.2] * 5, context=Context(branch="main")))
    store(run_with(1.2, night, context=Context(branch="topic")) for night in (23.1, 24.1))
    cli("check", "branch=topic", "--accept", "fine here")
    cli("check", "branch=main", status=1)


def test_a_new_batch_size_is_held_against_the_last_level_in_a_true_unit(cli):
    def run(seconds, night, batch):
        made = run_with(seconds, night, facts={"global_batch_size": batch})
        return replace(
            made, summary=replace(made.summary, metrics={"tokens_per_second": batch * 1000 / seconds})
        )

    store([*(run(1.2 if night > 19 else 1, night, 8) for night in range(23)), run(0.9, 23, 6)])
    [verdict] = [
        each for each in cli.json("check", status=1)["verdicts"] if each["verdict"] == "incomparable"
    ]
    assert (verdict["figure"], verdict["change"]) == ("tokens_per_second", pytest.approx(0, abs=1e-6))


def test_a_larger_batch_that_never_fits_is_a_failure(cli):
    store([*nights([1] * 8), *nights([1] * 3, first=8, facts=LARGER, outcome="oom")])
    verdict = regressed(cli)
    assert (verdict["failed"], keys(verdict)) == (["outcome"], ["global_batch_size"])


def test_a_version_that_lands_again_is_named_again(cli):
    store(nights([1] * 15, 0.003, suspects=OLD_JAX))
    store(nights([1.1] * 4, 0.003, 15, suspects=NEW_JAX))
    store(nights([1] * 3, 0.003, 19, suspects=OLD_JAX))
    store(nights([1.1] * 3, 0.003, 22, suspects=NEW_JAX))
    assert keys(regressed(cli)) == ["jax"]


def test_a_slowdown_and_a_later_crash_each_keep_their_suspect(cli):
    store(nights([1] * 15, 0.003, suspects=OLD_JAX | {"setting.remat_policy": "full"}))
    store(nights([1.06] * 5, 0.003, 15, suspects=NEW_JAX | {"setting.remat_policy": "full"}))
    store([run_with(1, 20, outcome="oom", suspects=NEW_JAX | {"setting.remat_policy": "minimal"})])
    found = [(each["kind"], keys(each)) for each in cli.json("incidents")["incidents"]]
    assert found == [("regression", ["jax"]), ("failure", ["setting.remat_policy"])]


def test_a_healthy_branch_does_not_hide_that_main_is_slow(cli):
    store(nights([1] * 20 + [1.2] * 3, context=Context(branch="main")))
    store([run_with(1, 22.1, context=Context(branch="release"))])
    assert regressed(cli)["branch"] == "main"
    cli(
        "check", "branch=release", status=1
    )  # it was cut during the regression, and one run does not end that
    store([run_with(1, 22.2, context=Context(branch="release"))])
    cli("check", "branch=release")
    assert regressed(cli)["branch"] == "main"


def test_nights_of_preemption_are_silence(cli):
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"silence": "36h"})
    store([*nights([1] * 10), *nights([1] * 21, first=10, outcome="preempted")])
    assert regressed(cli, "until=2026-01-31T04:00:00Z")["failed"] == ["silence"]


def test_a_renamed_benchmark_keeps_its_history_and_its_incident(cli):
    store(nights([1] * 20 + [1.2] * 2))
    [before] = cli.json("incidents")["incidents"]
    write_suite({"name": "llama2", "was": ["llama"], "command": "true"}, name="nightly")
    store(nights([1.2] * 2, first=22, name="llama2"))
    [after] = cli.json("incidents")["incidents"]
    assert (after["id"], after["cases"], regressed(cli)["name"]) == (before["id"], ["llama2"], "llama2")


def test_a_new_batch_size_is_told_per_token(cli):
    store(
        [
            *nights([1] * 10, 0.003),
            run_with(1.6, 10, facts=LARGER, metrics={"tokens_per_second_per_device": 1280}),
        ]
    )
    [verdict] = cli.json("check")["verdicts"]
    assert (verdict["change"], keys(verdict)) == (pytest.approx(-0.2, abs=0.01), ["global_batch_size"])


def test_a_label_that_replaces_another_is_held_against_it(cli):
    store(nights([1] * 10, 0.003, labels={"jax": "0.8.1"}))
    store([replace(run_with(1.1, 10), labels={"jax": "0.8.2"})])
    [verdict] = cli.json("check", status=None)["verdicts"]
    assert (verdict["change"], keys(verdict)) == (pytest.approx(0.1, abs=0.01), ["jax"])


@pytest.mark.parametrize("old, new", [(8, 12), (40, 20)])
def test_a_run_with_a_former_workload_closes_no_regression(cli, old, new):
    store([*nights([1] * old), *nights([2] * new + [2.6] * 3, first=old, facts=LARGER)])
    store([run_with(1, old + new + 2.5)])
    assert regressed(cli)["change"] == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("outcome", ["ok", "oom"])
def test_a_workload_that_was_tried_on_two_days_is_not_missed(cli, outcome):
    write_suite({"name": "llama", "command": "true"}, name="nightly", checks={"silence": "36h"})
    store([*nights([1] * 18), *(run_with(2, day, facts=LARGER, outcome=outcome) for day in (9.5, 12.5))])
    [verdict] = cli.json("check", "until=2026-01-18")["verdicts"]
    kinds = [each["kind"] for each in cli.json("incidents", "--all", "until=2026-01-18")["incidents"]]
    assert verdict["verdict"] == "unchanged"
    assert "silence" not in kinds


def test_of_two_workloads_that_run_every_night_one_can_fall_silent(cli):
    store([*nights([1] * 14), *nights([2] * 6, first=4, facts=LARGER)])
    assert regressed(cli)["failed"] == ["silence"]


def test_repeats_do_not_make_a_weekly_case_overdue(cli):
    store(nights([1] * 20))
    store(run_with(1, 7 * week + turn / 100, name="weekly") for week in range(3) for turn in range(12))
    assert cli.json("incidents", "--all")["incidents"] == []


def test_a_busier_branch_does_not_hide_that_main_is_slow(cli):
    store(nights([1] * 10 + [1.2] * 3, first=3, context=Context(branch="main")))
    store(run_with(1, night + 0.1, context=Context(branch="release")) for night in range(16))
    assert regressed(cli)["branch"] == "main"


def test_a_new_name_selects_its_history_before_its_first_run(cli):
    store(nights([1] * 10 + [1.2] * 2))
    write_suite({"name": "llama2", "was": ["llama"], "command": "true"}, name="nightly")
    assert regressed(cli, "llama2")["name"] == "llama2"


def test_a_history_follows_any_number_of_renames(cli):
    store(nights([1] * 10 + [1.2] * 2, name="a"))
    for night, (old, new) in enumerate(["ab", "bc", "cd"], 12):
        store([run_with(1.2, night, name=new, control=Control(earlier_names=(old,)))])
    [verdict] = cli.json("check", status=1)["verdicts"]
    assert verdict["name"] == "d"
