"""`stepwatch check` on stored histories."""

import json
import re
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from stepwatch import rundir
from stepwatch.analysis.gate.curves import levels_of
from stepwatch.analysis.gate.detection import detect
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context, Diagnosis
from stepwatch.model.series import series_key
from stepwatch.model.steps import Steps
from tests.builders import FACTS, FIRST_NIGHT
from tests.store import servers
from tests.verdicts.nights import nights, run_with, store

QUIET = [1.0] * 30
MAIN = Context(branch="main")


def pull_request(commit="c1"):
    return Context(branch="faster", base_branch="main", commit=commit)


@pytest.fixture
def gate(cli):
    """The only verdict, after storing some more runs. The exit status must agree with it."""

    def judge(*runs, args=()):
        store(runs)
        result = cli("check", *args, "--json", status=None)
        [verdict] = json.loads(result.stdout)["verdicts"]
        assert result.exit_code == (verdict["verdict"] == "regressed")
        return verdict

    return judge


def test_an_empty_store_is_no_pass(cli):
    assert "holds no runs" in cli("check", status=2).stderr


def test_no_run_since_the_selected_date_is_no_pass(cli):
    store(nights([1.0] * 10 + [1.3] * 2))
    assert "No run" in cli("check", "since=2026-02-01", status=2).stderr


def test_a_short_history_is_inconclusive(gate):
    assert gate(run_with())["codes"] == ["short-history"]
    verdict = gate(*nights([1.0] * 3, first=1))
    assert (verdict["verdict"], verdict["reasons"][0]) == ("inconclusive", "the baseline needs 3 more runs")
    assert gate(*nights([1.0] * 3, first=4))["verdict"] == "unchanged"


def test_a_run_far_out_fails_that_night_and_names_what_changed(gate):
    good = store(nights(QUIET, suspects={"jax": "0.8.1"}))
    bad = run_with(1.2, 30, suspects={"jax": "0.8.2"})
    verdict = gate(bad)
    assert (verdict["failed"], verdict["last_good"], verdict["first_bad"]) == (["speed"], good[-1].id, bad.id)
    assert verdict["interval"][0] < 0.2 < verdict["interval"][1]
    assert verdict["suspects"] == [{"key": "jax", "before": "0.8.1", "after": "0.8.2", "link": None}]
    assert gate(run_with(1.0, 31))["verdict"] == "unchanged"


@pytest.mark.parametrize(("rerun", "expected"), [(1.05, "regressed"), (1.0, "unchanged")])
def test_a_first_sign_is_inconclusive_until_reruns_settle_it(gate, rerun, expected):
    verdict = gate(*nights(QUIET), run_with(1.05, 30))
    assert (verdict["verdict"], verdict["codes"]) == ("inconclusive", ["first-sign"])
    assert list(check(workspace=Workspace()).to_confirm) == [verdict["series"]]
    assert gate(*(run_with(rerun, 30 + i / 10, trial="confirm") for i in (1, 2)))["verdict"] == expected
    assert not check(workspace=Workspace()).to_confirm


def test_a_regression_stays_open_until_it_is_fixed(gate):
    verdict = gate(*nights(QUIET + [1.06] * 300))
    assert (verdict["verdict"], verdict["change"]) == ("regressed", pytest.approx(0.06, abs=0.005))
    assert gate(*nights([1.03] * 20, first=330))["verdict"] == "regressed"
    assert gate(*nights([0.995] * 4, noise=0.003, first=350))["verdict"] == "improved"


@pytest.mark.parametrize("second", [{"night": 36}, {"night": 35.1}, {"night": 35.1, "trial": "confirm"}])
def test_a_fix_passes_once_a_second_run_bears_it_out(gate, second):
    verdict = gate(*nights(QUIET + [1.1] * 5), run_with(1.0, 35))
    assert (verdict["verdict"], "newest-apart" in verdict["codes"]) == ("regressed", True)
    assert gate(run_with(1.001, **second))["verdict"] == "improved"


def test_an_accepted_level_is_the_new_reference(gate, cli):
    store(nights([*QUIET, 1.3]))
    assert "needs a reason" in cli("check", "--accept", " ", status=2).stderr
    assert gate(args=["--accept", "larger vocabulary"])["reasons"][-1] == "accepted: larger vocabulary"
    assert gate(*nights([1.3] * 10, first=31))["verdict"] == "unchanged"
    assert gate(*nights([1.4] * 3, first=41))["change"] == pytest.approx(0.1 / 1.3, abs=0.015)
    assert gate()["verdict"] == "regressed"


def test_an_improvement_that_held_is_defended(gate):
    assert gate(*nights(QUIET + [0.9] * 20 + [1.0] * 3))["verdict"] == "regressed"


@pytest.mark.parametrize("seed", range(3))
def test_the_gate_closes_on_the_night_that_detect_says(seed):
    runs = store(nights(QUIET + [1.04] * 6, first=100 * seed))
    [found] = detect([[run.summary.step_time.median for run in runs]])
    kinds = [
        check([f"until={run.time.isoformat()}"], workspace=Workspace()).verdicts[0].verdict
        for run in runs[26:]
    ]
    assert [26 + i for i, kind in enumerate(kinds) if kind == "regressed"] == list(range(found.alarms[0], 36))


def test_failed_runs_trials_and_pull_requests_are_no_baseline(gate):
    others = [{"outcome": "oom"}, {"trial": "profile"}, {"trial": "confirm"}, {"context": pull_request()}]
    store(run_with(0.5, night + 0.5, **fields) for night in range(29) for fields in others)
    verdict = gate(*nights(QUIET, context=MAIN))
    assert (verdict["verdict"], verdict["before"]["runs"]) == ("unchanged", 29)


def test_a_pull_request_answers_for_its_own_change_only(gate):
    store(nights(QUIET + [1.1] * 10, context=MAIN))
    assert gate(run_with(1.1, 40, context=pull_request()))["verdict"] == "unchanged"
    verdict = gate(run_with(1.17, 41, context=pull_request("c2")))
    assert (verdict["verdict"], verdict["change"]) == ("regressed", pytest.approx(0.064, abs=0.01))
    assert gate(args=["branch=main"])["change"] == pytest.approx(0.1, abs=0.01)
    assert gate(args=["--accept", "worth it"])["verdict"] == "unchanged"
    assert gate(run_with(1.0, 42, context=pull_request("c3")))["verdict"] == "improved"


def test_one_slow_run_of_a_pull_request_may_be_a_slow_night(gate):
    store(nights([1.0] * 10 + [1.08] + [1.0] * 20, context=MAIN))
    assert gate(run_with(1.08, 40, context=pull_request()))["verdict"] == "inconclusive"
    assert gate(run_with(1.08, 40.1, context=pull_request(), trial="confirm"))["verdict"] == "regressed"


def test_a_job_judges_its_own_branch(gate, monkeypatch):
    store([*nights(QUIET, context=MAIN), run_with(1.5, 40, context=pull_request())])
    monkeypatch.setenv("GITHUB_REF_NAME", "main")
    assert gate()["verdict"] == "unchanged"
    monkeypatch.setenv("GITHUB_REF_NAME", "topic")
    assert gate(run_with(1.3, 41, context=Context(branch="topic")))["change"] == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("stalls", {"step_time": {"mean": 1.2, "max": 3}}),
        ("compilation", {"metrics": {"time_to_first_step": 130}}),
        ("memory", {"metrics": {"peak_memory_bytes": 1.1e9}}),
        ("loss", {"loss": 1.03}),
        ("loss", {"loss": 0.9}),
        ("loss", {"loss": np.array([1, 1, 1, 1, 1.2, 1.1, 1, 1, 1, 1, 1])}),
    ],
)
def test_what_else_fails_while_the_median_holds(gate, name, change):
    store(nights(QUIET, metrics={"time_to_first_step": 60, "peak_memory_bytes": 1e9}))
    assert gate(run_with(1.0, 30, **change))["failed"] == [name]
    Path("suite.yaml").write_text(f"name: nightly\nbenchmarks: [{{name: llama}}]\nchecks: {{ignore: {name}}}")
    assert gate()["verdict"] == "unchanged"
    Path("suite.yaml").unlink()
    assert gate(args=["--accept", "meant"])["failed"] == []


def test_a_better_median_is_no_stall(gate):
    assert gate(*nights(QUIET), *nights([0.8] * 3, first=30, step_time={"mean": 1}))["verdict"] == "improved"


def test_loss_is_judged_within_its_spread_and_never_ages_in(gate):
    rng = np.random.default_rng(0)

    def runs(first, count, loss=1.0, seed="0"):
        noisy = loss * rng.normal(1, 0.005, (count, 11))
        return [
            run_with(1, first + i, loss=each, suspects={"setting.seed": seed}) for i, each in enumerate(noisy)
        ]

    assert gate(*runs(0, 30))["verdict"] == "unchanged"
    assert gate(*runs(30, 10, 1.1, seed="1"))["verdict"] == "unchanged"
    verdict = gate(*runs(40, 40, 1.25, seed="1"))
    assert (verdict["failed"], verdict["first_bad"] is None) == (["loss"], False)


def test_a_case_that_newly_fails(gate):
    store(nights(QUIET))
    assert gate(run_with(1, 30, outcome="preempted"))["verdict"] == "inconclusive"
    diagnosis = Diagnosis("oom", "device-memory", "A device ran out of memory.", "Lower the batch.")
    verdict = gate(run_with(1, 31, outcome="oom", diagnosis=diagnosis, facts={}, trainer=None))
    assert (verdict["failed"], "ran out of memory" in verdict["reasons"][0]) == (["outcome"], True)
    assert gate(args=["--accept", "known"])["verdict"] == "inconclusive"
    assert gate(run_with(1, 32))["verdict"] == "unchanged"


def test_a_case_that_has_stopped_reporting(cli):
    store([*nights(QUIET), *nights(QUIET + [1.0] * 2, name="gemma")])
    cli("check")
    store([run_with(1, 33, name="gemma")])
    assert cli.json("check", status=1)["verdicts"][0]["failed"] == ["silence"]
    assert [v["name"] for v in cli.json("check", "--accept", "retired")["verdicts"]] == ["gemma"]
    Path("s.yaml").write_text("name: nightly\nbenchmarks: [{name: gemma}]\nchecks: {silence: 36h}")
    for days, status in ((34, 0), (35, 1)):
        cli("check", "s.yaml", f"until={(FIRST_NIGHT + timedelta(days)).isoformat()}", status=status)


def test_limits_come_from_the_suite_or_with_the_run(gate):
    recorded = FACTS | {"checks": [{"limits": ["mfu >= 0.4"]}, {}]}
    verdict = gate(run_with(metrics={"mfu": 0.35}, facts=recorded))
    assert (verdict["failed"], verdict["reasons"][0]) == (["limits"], "mfu is 0.35, below the limit of 0.4")
    assert gate(args=["--accept", "no"])["failed"] == ["limits"]
    Path("suite.yaml").write_text("name: nightly\nbenchmarks: [{name: llama, checks: {limits: mfu >= 30%}}]")
    assert gate()["failed"] == []
    assert "limit-unknown" in gate(run_with(1, 1))["codes"]


def test_the_smallest_change_of_interest(gate):
    assert gate(*nights(QUIET + [1.02] * 5, noise=0.002))["verdict"] == "regressed"
    assert gate(args=["--min-change", "5%"])["verdict"] == "unchanged"


OLD_TOOLS = [{"rule": "mean-of-last-10"}, {"step_time": None}]


@pytest.mark.parametrize("old", OLD_TOOLS)
@pytest.mark.parametrize("figure", [3.6, 0.92], ids=["with compilation", "with a falsely fast step"])
def test_old_results_join_and_what_their_rule_accounts_for_is_no_regression(gate, old, figure):
    steps = Steps.of(range(11), [30.0, 0.01, *[1.0] * 9])
    first, *later = (replace(run, steps=steps) for run in [run_with(1.0, 30), *nights([1.0] * 2, first=31)])
    store(nights([figure] * 30, suite=None, trainer=None, facts={}, **old))
    assert gate(first)["codes"] == ["rule-seam"]
    verdict = gate(*later)
    assert (verdict["verdict"], verdict["before"]["runs"]) == ("unchanged", 32)
    assert gate(*nights([1.1] * 12, first=33))["verdict"] == "regressed"


@pytest.mark.parametrize("old", OLD_TOOLS)
def test_a_slowdown_on_the_night_of_a_switch_of_tools_is_seen(gate, old):
    store(nights([1.0] * 30, suite=None, trainer=None, facts={}, **old))
    verdict = gate(*nights([1.1] * 2, first=30))
    assert (verdict["verdict"], verdict["change"]) == ("regressed", pytest.approx(0.1, abs=0.02))
    assert "rule-seam" in verdict["codes"]


def test_results_with_only_a_rate_are_judged_by_it(gate):
    verdict = gate(*nights(QUIET + [1.1] * 3, step_time=None))
    assert (verdict["verdict"], verdict["figure"]) == ("regressed", "tokens_per_second_per_device")


def test_another_workload_begins_a_new_series(gate):
    verdict = gate(*nights(QUIET), run_with(2.0, 30, facts=FACTS | {"global_batch_size": 16}))
    assert verdict["verdict"] == "incomparable"
    assert "global_batch_size 8 → 16" in verdict["reasons"][0]


def test_namesakes_are_told_apart_and_selected(cli):
    store(run for gpu in ("H100", "MI300X") for run in nights(QUIET, facts=FACTS | {"accelerator": gpu}))
    names = {v["name"] for v in cli.json("check")["verdicts"]}
    assert names == {"llama (accelerator=H100)", "llama (accelerator=MI300X)"}
    assert len(cli.json("check", "ll*", "accelerator=H100")["verdicts"]) == 1
    assert "Did you mean 'llama'" in cli("check", "lama", status=2).stderr
    assert "No series has the key 'jax'" in cli("check", "jax=1", status=2).stderr


def test_cases_that_moved_together_are_one_incident(cli):
    for name, night in {"a": 30, "b": 30, "c": 20}.items():
        store(nights([1.0] * night, name=name, suspects={"jax": "1"}))
        store(nights([1.1] * (34 - night), first=night, name=name, suspects={"jax": str(night)}))
    incidents = {v["name"]: v["incident"] for v in cli.json("check", status=1)["verdicts"]}
    assert incidents == {"c": 1, "a": 2, "b": 2}
    assert "one incident: 2 cases moved together" in cli("check", status=1).stdout


@pytest.mark.parametrize(
    ("tonight", "blamed"),
    [({"hosts": "n7"}, True), ({"hosts": "n9"}, False), ({}, False)],
)
def test_a_slow_host(gate, tonight, blamed):
    usual = {"hosts": "n1", "jax": "1"}
    runs = nights([1.1 if night in (8, 17) else 1.0 for night in range(30)], suspects=usual)
    store(
        replace(run, suspects=usual | {"hosts": "n7"}) if i in (8, 17) else run for i, run in enumerate(runs)
    )
    verdict = gate(*nights([1.1] * 3, first=30, suspects=usual | tonight))
    assert ("slow-host" in verdict["codes"], verdict["failed"]) == (blamed, [] if blamed else ["speed"])


def test_a_rank_that_newly_lags(gate):
    verdict = gate(*nights(QUIET), run_with(1.3, 30, facts=FACTS | {"lagging_rank": 5}))
    assert verdict["reasons"][-1] == "rank 5 newly lags the others"


@pytest.mark.parametrize("kind", ["mariadb", "postgres"])
def test_the_gate_on_a_server(gate, kind, monkeypatch):
    with servers.running(kind) as server:
        url = server.url(server.new_database())
        monkeypatch.setenv("STEPWATCH_STORE", url)
        store([*nights([*QUIET, 1.3], context=MAIN), run_with(1.3, 40, context=pull_request())], url)
        assert gate()["verdict"] == "unchanged"
        assert gate(args=["branch=main", "until=2026-12-01"])["failed"] == ["speed"]
        assert gate(args=["branch=main", "--accept", "meant"])["failed"] == []


def test_a_changed_flop_formula_is_not_a_changed_speed(gate):
    store(nights(QUIET, noise=0, metrics={"tflops_per_device": 100}))
    verdict = gate(run_with(1, 30, metrics={"tflops_per_device": 88.9}))
    assert (verdict["verdict"], verdict["codes"][-1]) == ("unchanged", "flop-formula")
    assert "-11.1%" in verdict["reasons"][-1]


def test_reports_get_the_history_as_data(cli):
    runs = store(nights(QUIET + [1.1] * 4))
    cli("check", "--accept", "meant")
    [judged] = check(with_history=True, workspace=Workspace()).series.values()
    speed = judged.suite.curves[judged.subject][0]
    assert list(speed.runs["id"]) == [run.id for run in runs]
    assert [(begin, round(value, 1)) for begin, _, value in levels_of(speed)] == [(0, 1.0), (30, 1.1)]
    [incident] = judged.suite.incidents
    assert (incident.state, [each.text for each in incident.decisions]) == ("accepted", ["meant"])


@pytest.mark.parametrize(
    "fields",
    [
        {"context": pull_request()},
        {"context": pull_request(), "outcome": "oom"},
        {"outcome": "oom"},
        {"step_time": None, "metrics": {"tokens_per_second_per_device": None}},
    ],
)
def test_nothing_to_judge_against_is_inconclusive(gate, fields):
    assert gate(*nights([1.0] * 2, **fields))["verdict"] == "inconclusive"


def test_a_start_that_is_later_by_a_moment_is_no_longer_compilation(cli):
    store(run_with(1, night, metrics={"time_to_first_step": 0.05 + (night > 11)}) for night in range(15))
    assert cli.json("check")["verdicts"][0]["verdict"] == "unchanged"


def test_retiring_the_only_selected_case_is_no_error(cli):
    store([*nights(QUIET), *nights(QUIET + [1.0] * 4, name="gemma")])
    assert "no case is left" in cli("check", "llama", "--accept", "retired").stdout


def test_a_job_is_never_judged_by_another_pull_request(gate, cli, monkeypatch):
    store([*nights(QUIET), run_with(1.5, 40, context=pull_request())])
    assert "give branch=main" in cli("check", status=1).stderr
    assert gate(args=["branch=main"])["verdict"] == "unchanged"
    monkeypatch.setenv("GITHUB_HEAD_REF", "docs")
    monkeypatch.setenv("GITHUB_BASE_REF", "main")
    assert "has no run of this pull request" in cli("check", status=2).stderr


def test_a_pull_request_that_changes_the_workload_is_incomparable(gate):
    store(nights(QUIET, context=MAIN))
    verdict = gate(run_with(2.0, 40, context=pull_request(), facts=FACTS | {"global_batch_size": 16}))
    assert (verdict["verdict"], "8 → 16" in verdict["reasons"][0]) == ("incomparable", True)


@pytest.mark.parametrize("file", ["train.log", "perf.csv"])
def test_what_a_pull_request_imports_enters_no_baseline(cli, monkeypatch, file):
    for name, value in {"RUN_ID": "7", "SHA": "abc1234", "HEAD_REF": "faster", "BASE_REF": "main"}.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    Path("train.log").write_text(
        'stepwatch: {"step": 0, "seconds": 1}\nstepwatch: {"step": 1, "seconds": 1}\n'
    )
    Path("perf.csv").write_text("model,performance,metric\nllama,100,tok_per_s_per_gpu\n")

    def context(*args):
        found = cli.json("import", file, *args)["runs"][0]["context"]
        return found["base_branch"], found["commit"]

    assert context("--time", "2020-01-01") == ("main", None)
    assert context("--time", rundir.now().isoformat()) == ("main", "abc1234" if "log" in file else None)
    assert context("--time", "2020-01-02", "--branch", "main") == (None, None)


def test_the_last_logged_digit_must_last_to_fail(gate):
    assert gate(*nights([0.012] * 10 + [0.013], noise=0))["failed"] == []
    assert gate(*nights([0.013] * 3, noise=0, first=11))["verdict"] == "regressed"


def test_a_fix_that_might_be_luck_needs_a_second_night(gate):
    store(nights(QUIET + [1.04] * 6))
    assert "newest-apart" in gate(run_with(1.0, 36))["codes"]
    verdict = gate(run_with(1.001, 37))
    assert (verdict["verdict"], verdict["change"] < 0) == ("improved", True)
    assert gate(*nights([1.04] * 3, first=38))["verdict"] == "regressed"


def test_a_jump_in_a_young_series_is_shown_and_not_taken_for_noise(gate):
    verdict = gate(*nights([1.0, 1.0, 1.08], noise=0.001))
    assert "higher in the newest run, but the baseline needs" in verdict["reasons"][0]
    assert "1.5% is assumed" in verdict["reasons"][1]


def test_a_failed_run_is_not_given_the_figures_of_the_night_before(gate):
    verdict = gate(*nights(QUIET), run_with(1, 30, outcome="oom"))
    assert (verdict["codes"], verdict["change"]) == (["outcome"], None)


def test_a_curve_that_departs_only_mid_run_never_ages_in(gate):
    bad = nights([1.0] * 20, first=30, loss=np.array([1, 1, 1, 1, 1.2, 1.1, 1, 1, 1, 1, 1]))
    verdict = gate(*nights(QUIET), *bad)
    assert (verdict["failed"], verdict["first_bad"]) == (["loss"], bad[0].id)
    assert gate(run_with(1, 50))["verdict"] == "unchanged"


def test_a_run_dated_in_the_future_is_named_and_hides_nothing(cli):
    store([*nights(QUIET), run_with(1.0, 30, outcome="failed"), run_with(1.0, 60_000)])
    assert "in the future" in cli("check", status=1).stderr


def test_a_series_is_selected_by_its_key(cli):
    own, _ = store([run_with(), run_with(name="gemma")])
    with Workspace().open_store() as opened:
        assert list(opened.series([series_key(own)])) == [series_key(own)]
    assert [run["id"] for run in cli.json("runs", f"series={series_key(own)}")["runs"]] == [own.id]


def test_a_workload_that_was_tried_and_given_up_is_no_longer_judged(gate):
    store([*nights(QUIET), *nights([2.0] * 7 + [3.0], first=30, facts=FACTS | {"global_batch_size": 16})])
    assert gate(run_with(1.0, 38))["verdict"] == "unchanged"


def test_a_level_that_was_just_accepted_is_no_first_sign(gate):
    store([*nights([1.0] * 18, noise=0.003), run_with(1.029, 18), run_with(1.032, 18.1, trial="confirm")])
    assert gate()["verdict"] == "regressed"
    assert gate(args=["--accept", "meant"])["verdict"] == "unchanged"
    assert gate(run_with(1.031, 19))["verdict"] == "unchanged"


def test_a_further_rise_is_named_with_its_own_suspects(gate):
    def at(levels, first):
        return nights(levels, noise=0.003, first=first, suspects={"jax": str(levels[0])})

    store(at(QUIET, 0) + at([1.2] * 5, 30))
    verdict = gate(*at([1.25], 35))
    assert "the newest run alone is " in verdict["reasons"][1]
    assert list(check(workspace=Workspace()).to_confirm) == [verdict["series"]]
    verdict = gate(*at([1.25] * 3, 36))
    assert (verdict["codes"], verdict["suspects"][0]["after"]) == (["speed", "rose-again"], "1.2")
    assert verdict["reasons"][1].endswith("what changed then: jax: 1.2 → 1.25")
    assert gate(*at([1.2] * 4, 39))["codes"] == ["speed"]


def test_an_accepted_rise_on_top_of_an_open_one_is_told_since_the_change_has_it(gate, cli):
    store(nights(QUIET + [1.2] * 5 + [1.32] * 4, noise=0.003))
    cli("incident", cli.json("incidents")["incidents"][-1]["id"], "--accept", "meant")
    verdict = gate()
    assert verdict["change"] == pytest.approx(0.32, abs=0.01)
    assert re.fullmatch(
        r"it got worse again on \S+, by (9|10)\.\d%, which was accepted", verdict["reasons"][1]
    )


@pytest.mark.parametrize(("level", "back"), [(1.0, True), (0.9, False)])
def test_a_revert_is_told_from_a_gain(gate, level, back):
    verdict = gate(*nights(QUIET + [1.2] * 5 + [level] * 3, noise=0.003))
    assert (verdict["verdict"], "back where it was before 2026-01-31" in verdict["reasons"][0]) == (
        "improved",
        back,
    )


def test_a_failure_quotes_its_log_and_is_not_hidden_by_a_later_repeat(gate):
    diagnosis = Diagnosis(
        "failed", "exception", "The trainer raised an exception.", "", line="KeyError: 'lr'"
    )
    failed = run_with(1, 30, outcome="failed", diagnosis=diagnosis)
    cause = "failed: The trainer raised an exception (KeyError: 'lr')"
    assert gate(*nights(QUIET), failed)["reasons"][0].startswith(f"the newest run {cause};")
    verdict = gate(run_with(1, 30.01))
    assert verdict["verdict"] == "unchanged"
    assert verdict["reasons"][-1] == f"an earlier run, {failed.id[:10]} of 2026-01-31, {cause}"
    assert "passed-failure" not in gate(run_with(1, 31))["codes"]


@pytest.mark.parametrize(("runs", "suite"), [(1, "nightly"), (3, None), (10, None)])
def test_a_case_that_was_only_tried_or_imported_can_be_retired(cli, runs, suite):
    def old():
        return next((v for v in cli.json("check")["verdicts"] if v["name"] == "old"), None)

    store([*nights([1.0] * runs, first=10 - runs, name="old", suite=suite), *nights([1.0] * 17)])
    assert "disused" not in old()["codes"]
    store([run_with(1, 17)])
    assert (old()["verdict"], "disused" in old()["codes"]) == ("inconclusive", True)
    assert "accepted: old (silence)" in cli("check", "--accept", "retired").stderr
    assert old() is None
    store([run_with(1, 17, name="old", suite=suite)])
    assert "disused" not in old()["codes"]


def test_commits_are_abbreviated_and_no_change_has_no_minus_sign(cli):
    good = nights(QUIET, noise=0, context=Context(commit="a" * 40))
    store([*good, run_with(1 - 1e-6, 30, context=good[0].context)])
    assert " +0.00% " in cli("check").stdout
    store([run_with(1, 31, outcome="oom", context=Context(commit="b" * 40))])
    assert f"commit: {'a' * 12} → {'b' * 12}\n" in cli("check", status=1).stdout
    assert f"`{'b' * 12}`" in cli("report", "--markdown", "-").stdout
    assert 'message="the newest run ended in oom' in cli("report", "--junit", "-").stdout


def test_disuse_hides_neither_a_broken_limit_nor_a_failure(cli):
    def on(accelerator, levels, **more):
        return nights(levels, facts={**FACTS, "accelerator": accelerator}, **more)

    store([*on("MI300X", [1.0] * 3), *on("MI300X", [1], first=3, outcome="oom"), *nights([2.0], name="big")])
    store(on("H100", [1.0] * 12, first=4))
    Path("suite.yaml").write_text(
        "name: nightly\nchecks: {limits: [step_time <= 1.5]}\nbenchmarks: [{name: big, command: x}]"
    )
    assert sorted(v["failed"] for v in cli.json("check", status=1)["verdicts"]) == [
        [],
        ["limits"],
        ["outcome"],
    ]
    assert "accepted: big" not in cli("check", "--accept", "retired", status=1).stderr
