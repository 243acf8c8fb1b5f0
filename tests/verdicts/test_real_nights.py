"""The gate on histories as teams have them: with repeats, hosts, and cases that move together."""

import json
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest

from stepwatch.flows.read.analyze import analyze
from stepwatch.flows.read.assemble import assemble
from stepwatch.model.run import Declared
from stepwatch.model.steps import Steps
from tests.builders import FACTS, FIRST_NIGHT, make_run
from tests.verdicts.nights import nights, store


def incidents(cli, *words, kind="regression"):
    return [each for each in cli.json("incidents", "--all", *words)["incidents"] if each["kind"] == kind]


def night_of(time):
    return (np.datetime64(time[:10]) - np.datetime64(FIRST_NIGHT.date())).astype(int)


def quiet_series(suite, count, runs_a_night, between, within, hours_apart):
    rng = np.random.default_rng(suite)
    return [
        make_run(weather * rng.normal(1, within), night + turn * hours_apart / 24, suite=f"suite{suite}")
        for night, weather in enumerate(rng.normal(1, between, count))
        for turn in range(runs_a_night)
    ]


def test_repeats_that_agree_are_no_evidence_about_nights(cli):
    store(run for suite in range(10) for run in quiet_series(suite, 40, 3, 0.01, 0.001, 0.2))
    assert len(incidents(cli)) <= 1


def test_one_fast_day_of_pushes_is_no_level_to_keep(cli):
    store(run for suite in range(3) for run in quiet_series(suite, 25, 20, 0.005, 0.003, 0.5))
    assert incidents(cli) == []


def test_three_runs_a_day_are_one_night(cli):
    store(run for suite in range(12) for run in quiet_series(suite, 50, 3, 0.006, 0.003, 8))
    assert len(incidents(cli)) <= 1


def test_a_move_to_a_slow_host_for_good_fails_with_its_true_size(cli):
    rng = np.random.default_rng(0)
    store(
        make_run(level * rng.normal(1, 0.005), night, name=case, suspects={"hosts": host})
        for night, (host, level) in enumerate([("h1", 1)] * 30 + [("h2", 1.15)] * 20)
        for case in "abcd"
    )
    [incident] = incidents(cli)
    assert (incident["change"], incident["suspects"][0]["key"]) == (pytest.approx(0.15, abs=0.01), "hosts")
    assert [each["failed"] for each in cli.json("check", status=1)["verdicts"]] == [["speed"]] * 4


def test_a_large_change_between_two_pushes_fails_that_day(cli):
    runs = quiet_series(0, 10, 8, 0.005, 0.003, 0.5)
    slower = [make_run(1.08 + turn / 1000, 9.2 + turn / 48, suite="suite0") for turn in range(2)]
    store([*runs, *slower])
    assert cli.json("check", status=1)["verdicts"][0]["first_bad"] == slower[0].id


def on_hosts(seed, cases, count, stay, slow=lambda host, night: 1):
    """Six hosts that differ by 1%. With `stay`, the whole suite keeps one for about so many nights."""
    rng = np.random.default_rng(seed)
    offsets, host = rng.normal(1, 0.01, 6), 0
    for night in range(count):
        host = rng.integers(6) if stay and rng.random() < 1 / stay else host
        for case in range(cases):
            own = host if stay else rng.integers(6)
            seconds = offsets[own] * slow(own, night) * rng.normal(1, 0.003)
            yield make_run(
                seconds, night, suite=f"suite{seed}", name=f"case{case}", suspects={"hosts": f"node{own}"}
            )


def test_a_suite_that_moves_between_hosts_stays_green(cli):
    store(run for seed in range(6) for run in on_hosts(seed, cases=3, count=50, stay=4))
    assert len(incidents(cli)) <= 1


def test_a_host_that_turns_slow_is_named_and_fails_nothing(cli):
    store(on_hosts(0, 8, 36, stay=None, slow=lambda host, night: 1.06 if host == 2 and night >= 28 else 1))
    [incident] = incidents(cli, kind="machine")
    assert (incident["host"], incident["state"], incidents(cli)) == ("node2", "open", [])
    cli("check")


def test_cases_that_jump_on_the_night_of_an_upgrade_fail_that_night(cli):
    for case, size in enumerate([1.10, 1.11, 1.12, 1.13, 1.0]):
        store(nights([1] * 14, first=case, name=f"case{case}", suspects={"jax": "0.8.1"})[: 14 - case])
        store([make_run(size, 14, name=f"case{case}", suspects={"jax": "0.8.2"})])
    verdicts = cli.json("check", status=1)["verdicts"]
    assert [each["verdict"] for each in verdicts].count("regressed") == 4
    [incident] = incidents(cli)
    assert (len(incident["cases"]), incident["suspects"][0]["key"]) == (4, "jax")


def test_an_early_regression_never_turns_green_by_itself(cli):
    store(nights([1, 1] + [1.2] * 120))
    [incident] = incidents(cli)
    assert (incident["state"], night_of(incident["began"])) == ("open", 2)
    cli("check", status=1)


def test_a_revert_after_two_nights_is_a_regression_and_a_fix(cli):
    store(nights([1] * 20 + [1.2] * 2 + [1] * 5))
    [incident] = incidents(cli)
    assert (incident["state"], night_of(incident["opened"]), night_of(incident["closed"])) == (
        "fixed",
        20,
        23,
    )


def test_drift_is_not_learned_as_noise(cli):
    for suite in range(10):
        store(nights(1.002 ** np.arange(60), first=suite, suite=f"suite{suite}"))
    assert {each["verdict"] for each in cli.json("check", status=1)["verdicts"]} == {"regressed"}


def test_the_noise_recovers_after_a_turbulent_time(cli):
    store(nights([1] * 14, noise=0.05))
    store(nights([1] * 25 + [1.03] * 3, noise=0.004, first=14))
    assert cli.json("check", status=1)["verdicts"][0]["change"] == pytest.approx(0.03, abs=0.01)


def test_steps_of_two_kinds_are_judged_by_total_time(cli):
    rng = np.random.default_rng(0)
    for suite in range(6):
        for night in range(30):
            seconds = rng.choice([1.0, 1.2], 100) * (1.05 if night >= 20 else 1)
            declared = Declared(
                name="modes", suite=f"suite{suite}", time=FIRST_NIGHT + timedelta(night), facts=FACTS
            )
            store([assemble(f"{suite:08x}{night:08x}", Steps.of(range(100), seconds), declared)])
    for verdict in cli.json("check", status=1)["verdicts"]:
        assert (verdict["verdict"], verdict["change"]) == ("regressed", pytest.approx(0.05, abs=0.015))
        assert any("total time" in reason for reason in verdict["reasons"])


def test_check_as_of_a_night_agrees_with_the_incidents(cli):
    store(nights([1] * 15 + [1.04] * 6 + [1] * 6 + [1.1] * 4, noise=0.005))
    spans = [(night_of(each["opened"]), night_of(each["closed"] or "2030-01-01")) for each in incidents(cli)]
    assert len(spans) == 2
    for night in range(12, 31):
        until = f"until={FIRST_NIGHT + timedelta(night, hours=1):%Y-%m-%dT%H:%M:%SZ}"
        cli("check", until, status=int(any(opened <= night < closed for opened, closed in spans)))


@pytest.mark.parametrize(
    ("pair", "verdict", "change"), [("slower", "regressed", 0.0189), ("faster", "improved", -0.0059)]
)
def test_real_runs_whose_steps_come_in_stages(cli, shared, pair, verdict, change):
    sides = [shared / "corpus" / "staged" / pair / side for side in "ab"]
    [found] = cli.json("compare", *sides, status=None)["verdicts"]
    assert (found["verdict"], found["change"]) == (verdict, pytest.approx(change, abs=0.002))
    [alike] = cli.json("compare", sides[0] / "run1.log.gz", sides[0] / "run2.log.gz")["verdicts"]
    assert -0.1 < alike["interval"][0] < 0 < alike["interval"][1] < 0.1


def test_real_nights_of_an_mi355x(cli, shared, tmp_path):
    cli("import", shared / "fleet" / "real" / "runs.csv")
    (tmp_path / "found.json").write_text(cli("incidents", "--all", "--json").stdout)
    scorer = [sys.executable, "-B", shared / "fleet" / "score.py", shared / "fleet" / "real" / "truth.json"]
    score = json.loads(subprocess.check_output([*scorer, tmp_path / "found.json"]))
    assert score["caught_in_3"] >= 8
    assert score["incidents"] <= 14


def test_an_event_file_gives_the_digits_that_a_log_rounds_away(shared):
    folder = shared / "corpus" / "captured" / "maxtext-llama2"
    [both], [log], [events] = (analyze([str(folder / name)]) for name in ("", "train.log", "tensorboard"))
    assert both.summary.step_time == log.summary.step_time
    np.testing.assert_array_equal(both.steps.column("precise_seconds"), events.steps.seconds)
    assert both.summary.metrics["precise_step_time"] != log.summary.metrics["precise_step_time"]


@pytest.mark.parametrize("seed", range(4))
def test_a_turbulent_history_gives_incidents_that_are_in_order(cli, seed):
    """Levels jump, runs stray or are missing, and nights have up to three of them on any host."""
    rng = np.random.default_rng(seed)
    shared = np.cumsum(rng.normal(0, 0.2, 40) * (rng.random(40) < 0.1))
    for case in range(5):
        levels = shared + np.cumsum(rng.normal(0, 0.2, 40) * (rng.random(40) < 0.15))
        store(
            make_run(
                float(np.exp(level + 0.005 * rng.standard_t(2))),
                night + turn / 24,
                name=f"case{case}",
                suspects={"hosts": f"node{rng.integers(3)}", "jax": str(night // 9)},
            )
            for night, level in enumerate(levels)
            for turn in range(rng.integers(4))
        )
    found = incidents(cli)
    assert len({each["id"] for each in found}) == len(found) > 0
    assert all(each["began"] <= each["opened"] <= (each["closed"] or "9") for each in found)
    cli(
        "check",
        status=int(
            any(
                each["state"] == "open"
                for each in cli.json("incidents")["incidents"]
                if each["kind"] != "machine"
            )
        ),
    )


@pytest.mark.parametrize("first_bad", [2, 3, 4, 6])
def test_a_step_in_the_first_nights_does_not_become_the_baseline(cli, first_bad):
    store(nights([1] * first_bad + [1.1] * (25 - first_bad), 0.008))
    [incident] = incidents(cli)
    assert (incident["state"], night_of(incident["began"])) == ("open", first_bad)
    assert incident["change"] == pytest.approx(0.1, abs=0.02)
