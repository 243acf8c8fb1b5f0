"""`stepwatch compare`, on logs and on stored runs."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from stepwatch.analysis.run.summary import summarize
from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.analysis.verdicts.suspects import find_suspects
from stepwatch.model.run import Context
from stepwatch.model.steps import Steps
from stepwatch.model.verdict import Suspect
from tests.builders import FACTS, make_run
from tests.verdicts.nights import nights, run_with, store


def log(path, seconds, loss=8.0, facts=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    times = [30, *(seconds if isinstance(seconds, list) else [seconds] * 11)]
    steps = [{"facts": facts}] * bool(facts)
    steps += [{"step": i, "seconds": time, "loss": loss - i / 50} for i, time in enumerate(times)]
    path.write_text("".join(f"stepwatch: {json.dumps(step)}\n" for step in steps))
    return path


def repeats(folder, *seconds, names="run{}.log", **options):
    for i, each in enumerate(seconds):
        log(f"{folder}/{names.format(i, 'abcde'[i])}", each, **options)
    return folder


def test_one_run_a_side_states_its_assumption(cli):
    [verdict] = cli.json("compare", log("a.log", 1.0), log("b.log", 1.1), status=1)["verdicts"]
    assert (verdict["verdict"], verdict["change"]) == ("regressed", pytest.approx(0.1))
    assert verdict["interval"] == pytest.approx([0.055, 0.147], abs=0.001)
    assert "1.5% is assumed" in verdict["reasons"][0]
    assert cli.json("compare", "b.log", "a.log")["verdicts"][0]["verdict"] == "improved"


def test_steady_steps_are_no_evidence_about_runs(cli):
    [verdict] = cli.json("compare", log("a.log", 1.0), log("b.log", 1.02))["verdicts"]
    assert (verdict["verdict"], verdict["more_repeats"]) == ("inconclusive", 5)
    assert "about 5 more repeats a side" in cli("compare", "a.log", "b.log").stdout
    cli("compare", "a.log", "b.log", "--noise", "0.2%", status=1)


@pytest.mark.parametrize("names", ["run{}.log", "{1}.log", "llama-{}/train.log", "2026-0{}-01T03.log"])
def test_a_folder_holds_repeats(cli, names):
    a, b = repeats("old", 1.0, 1.002, 0.999, names=names), repeats("new", 1.02, 1.021, 1.018, names=names)
    [verdict] = cli.json("compare", a, b, status=1)["verdicts"]
    assert (verdict["before"]["runs"], verdict["codes"]) == (3, ["repeats-noise"])
    assert cli.json("compare", a, b, "--min-change", "5%")["verdicts"][0]["verdict"] == "unchanged"


def test_a_folder_may_hold_several_cases(cli):
    for name, seconds in {"a/llama": 1, "a/gemma": 5, "a/gpt": 1, "b/llama": 1.2, "b/gemma": 4}.items():
        log(f"{name}.log", seconds)
    found = [(v["name"], v["verdict"]) for v in cli.json("compare", "a", "b", status=1)["verdicts"]]
    assert found == [("llama", "regressed"), ("gpt", "incomparable"), ("gemma", "improved")]


def test_the_table(cli):
    runs = [make_run(1.0, 0, suspects={"jax": "0.8.1"}), make_run(1.1, 1, suspects={"jax": "0.8.2"})]
    store(runs)
    assert cli("compare", runs[0].id[:8], runs[1].id, status=1).stdout == (
        "median step time; a change of +5% is 5% slower\n\n"
        "case         A        B  change         interval  runs  verdict\n"
        "llama  1.000 s  1.100 s  +10.0%  +5.5% to +14.7%   1+1  regressed [1]\n\n"
        "[1] too few runs to measure run-to-run noise, so 1.5% is assumed\n\n"
        "llama; what changed:\n  jax: 0.8.1 → 0.8.2\n\n"
        "1 regressed\n"
    )


def test_history_tells_the_noise(cli):
    runs = store(nights([1.0] * 30 + [1.02], noise=0.002))
    [verdict] = cli.json("compare", runs[-2].id, runs[-1].id, status=1)["verdicts"]
    assert verdict["codes"] == ["history-noise"]


def test_many_cases_do_not_multiply_false_alarms(cli):
    rng = np.random.default_rng(2)
    store(
        make_run(rng.normal(1, 0.02), night, name=f"case{case}", labels={"jax": jax, "size": str(size)})
        for case in range(30)
        for size in range(2)
        for night, jax in enumerate("111222")
    )
    verdicts = cli.json("compare", "jax=1", "jax=2")["verdicts"]
    assert {v["name"] for v in verdicts} == {f"case{c}[size={s}]" for c in range(30) for s in range(2)}
    assert {v["verdict"] for v in verdicts} == {"inconclusive"}


def test_other_hardware_is_incomparable_unless_asked_for(cli):
    a, b = store([make_run(1.0), make_run(0.5, facts=FACTS | {"devices": 8})])
    [verdict] = cli.json("compare", a.id, b.id)["verdicts"]
    assert (verdict["verdict"], verdict["change"]) == ("incomparable", None)
    assert "devices 1 → 8" in verdict["reasons"][0]
    [verdict] = cli.json("compare", a.id, b.id, "--per-token")["verdicts"]
    assert (verdict["verdict"], verdict["change"]) == ("improved", pytest.approx(-0.5))
    assert verdict["after"]["value"] == pytest.approx(2048)


def test_a_failed_side_gives_no_figure(cli):
    a, b = store([make_run(1.0), make_run(0.5, outcome="oom")])
    [verdict] = cli.json("compare", a.id, b.id, status=3)["verdicts"]
    assert (verdict["verdict"], verdict["reasons"]) == ("incomparable", ["B has no good run (oom)"])


def test_fast_but_wrong(cli):
    seed = {"setting.seed": "0"}
    a, b, c = store(
        [run_with(suspects=seed), run_with(0.8, loss=1.2, suspects=seed), run_with(0.8, loss=1.2)]
    )
    assert cli.json("compare", a.id, b.id, status=1)["verdicts"][0]["failed"] == ["loss"]
    [verdict] = cli.json("compare", a.id, c.id)["verdicts"]  # its seed is unknown
    assert (verdict["verdict"], verdict["codes"][-1]) == ("improved", "loss")


def test_a_side_that_is_nothing_is_named(cli):
    assert "missing.log: no such file" in cli("compare", log("a.log", 1), "missing.log", status=2).stderr
    assert "is empty" in cli("compare", "a.log", "", status=2).stderr


def test_suspects_leave_out_what_varies_anyway():
    def run(night, **suspects):
        context = Context(commit=f"{night:07}", repository="https://github.com/o/r")
        always = {"setting.run_name": f"r{night}", "jaxlib": f"dev{night}", "numpy": "2"}
        return make_run(night=night, context=context, suspects=always | suspects)

    good = [run(0, hosts="b", te="2"), run(1, hosts="a", te="1")]
    assert find_suspects(good, [run(2, hosts="b", te="2", optax="1", **{"xla.fusion": "false"})]) == (
        Suspect("jaxlib", "dev1", "dev2"),
        Suspect("commit", "0000001", "0000002", "https://github.com/o/r/compare/0000001...0000002"),
        Suspect("xla.fusion", None, "false"),
    )


def test_a_runs_name_and_its_paths_are_no_suspects():
    def run(name, size):
        settings = {"run_name": name, "metrics_dir": f"/out/{name}/m", "data": f"/d/{size}", "layers": name}
        return make_run(suspects={f"setting.{key}": value for key, value in settings.items()})

    found = find_suspects([run("1", 10)], [run("2", 20)])
    assert [suspect.key for suspect in found] == ["setting.data", "setting.layers"]


def test_a_run_that_wanders_widens_the_assumed_noise(cli):
    wandering = np.repeat([1.1, 1.3, 0.9, 1.1], 30).tolist()
    [verdict] = cli.json("compare", log("a.log", 1.0), log("b.log", wandering))["verdicts"]
    assert (verdict["verdict"], "unsteady" in verdict["codes"]) == ("inconclusive", True)
    jittery = np.random.default_rng(0).normal(1.06, 0.02, 30).tolist()
    cli("compare", "a.log", log("b.log", jittery), status=1)


def test_the_last_logged_digit_proves_nothing(cli):
    a, b = repeats("old", *[0.012] * 3), repeats("new", *[0.013] * 3)
    [verdict] = cli.json("compare", a, b)["verdicts"]
    assert (verdict["verdict"], verdict["codes"][-1]) == ("inconclusive", "rounded")
    cli("compare", a, repeats("worse", *[0.014] * 3), status=1)


def test_a_number_in_a_name_may_be_a_size(cli):
    for name, seconds in {"a/llama-7": 1, "a/llama-70": 10, "b/llama-7": 1.01, "b/llama-70": 11}.items():
        log(f"{name}.log", seconds)
    found = [(v["name"], v["verdict"]) for v in cli.json("compare", "a", "b", status=1)["verdicts"]]
    assert found == [("llama-70", "regressed"), ("llama-7", "inconclusive")]


def test_a_log_has_the_history_of_its_workload(cli):
    store(nights([1.0] * 30, noise=0.002, trainer="stepwatch"))
    a, b = log("a.log", 1.0, facts=FACTS), log("b.log", 1.02, facts=FACTS)
    assert cli.json("compare", a, b, status=1)["verdicts"][0]["codes"] == ["history-noise"]


@pytest.mark.parametrize(
    "variant", [{"trial": "bisect"}, {"trial": "ab"}, {"context": Context(branch="idea", base_branch="main")}]
)
def test_experiments_and_pull_requests_are_no_repeats(cli, variant):
    store(nights([1.0] * 4 + [1.2] * 4, noise=0.002))
    first, *_ = store(nights([1.0] * 6, noise=0.002, first=8, **variant))

    def side_b(text):
        return cli.json("compare", "until=2026-01-04", text, status=None)["verdicts"][0]

    for text, runs in {"since=2026-01-05": 4, "latest=3": 3}.items():
        found = side_b(text)
        assert (found["verdict"], found["after"]["runs"]) == ("regressed", runs)
        assert "runs-left-out" in found["codes"]
    assert side_b("since=2026-01-09")["after"]["runs"] == 6
    assert side_b(first.id)["run"] == first.id


def test_a_pull_request_counts_where_it_is_named_or_has_the_only_runs_of_a_case(cli):
    proposed = Context(branch="idea", base_branch="main")
    store([run for name in "ab" for run in nights([1.0] * 4, noise=0.002, name=name)])
    store(nights([1.0] * 3, noise=0.002, first=4, name="a", context=Context(branch="idea")))
    for name in "ab":
        store(nights([1.3] * 3, noise=0.002, first=7, name=name, context=proposed))
    for side, slower in {"branch=idea,latest=3": {"a", "b"}, "since=2026-01-05": {"b"}}.items():
        verdicts = cli.json("compare", "until=2026-01-04", side, status=1)["verdicts"]
        assert {each["name"] for each in verdicts if each["verdict"] == "regressed"} == slower


def test_another_tools_figures_are_left_out_where_both_sides_have_better(cli):
    store([*nights([0.9] * 4, rule="csv"), *nights([1.0] * 4 + [1.2] * 4, noise=0.002, first=4)])
    [verdict] = cli.json("compare", "until=2026-01-08", "since=2026-01-09", status=1)["verdicts"]
    assert verdict["change"] == pytest.approx(0.2, abs=0.01)
    assert "left out the runs measured by another rule (csv)" in verdict["reasons"]
    [verdict] = cli.json("compare", "rule=csv", "since=2026-01-09")["verdicts"]
    assert (verdict["verdict"], verdict["codes"][0]) == ("inconclusive", "rule-seam")
    [verdict] = cli.json("compare", "rule=csv", "llama")["verdicts"]
    assert (verdict["after"]["runs"], verdict["codes"][0]) == (8, "rule-seam")


def test_a_run_that_both_sides_leave_out_is_counted_once(cli):
    store([run_with(1, 0), run_with(1, 1), run_with(2, 2, trial="manual")])
    assert "left out 1 run " in cli("compare", "llama", "llama").stdout


def test_a_loss_that_cannot_be_compared_is_said_to_be_unchecked(cli):
    Path("none.log").write_text(log("whole.log", 1.0).read_text().replace('"loss"', '"other"'))
    log("short.log", [0.8] * 8, loss=9)
    for other, why in (("none.log", "B logs no loss"), ("short.log", "A ends at step 11 and B at step 8")):
        assert f"the loss curves are not compared: {why}" in cli("compare", "whole.log", other).stdout
    assert "not compared" not in cli("compare", "none.log", "none.log").stdout


def judged(before, after):
    runs = []
    for night, seconds in enumerate((before, after)):
        steps = Steps.of(range(len(seconds) + 1), [30, *seconds])
        runs.append([make_run(night=night, steps=steps, summary=summarize(steps, FACTS).summary)])
    return compare_runs("llama", *runs).verdict


@pytest.mark.parametrize("length", [20, 31, 50, 100, 300])
def test_regular_stalls_that_cost_a_quarter_of_the_throughput_fail_with_one_run_a_side(length):
    rng = np.random.default_rng(length)
    for period, lost in product((2, 3, 4, 5, 7, 10, 25, 40, 100), (0.25, 0.36, 0.6)):
        before, after = rng.normal(1, 0.005, (2, length))
        if (stalls := len(after[period - 1 :: period])) >= 2:
            after[period - 1 :: period] += length * lost / (1 - lost) / stalls
            assert judged(before, after) == "regressed", (period, lost)


def test_stalls_that_come_at_random_on_both_sides_seldom_fail():
    rng = np.random.default_rng(0)
    pairs = rng.normal(1, 0.005, (100, 2, 60)) + 4 * (rng.random((100, 2, 60)) < 0.04)
    assert sum(judged(*pair) == "regressed" for pair in pairs) <= 6


@pytest.mark.parametrize("folder", ["gs://out/2026-01-0{}", "/home/ci/runs/{}f3a9c/work/"])
def test_paths_under_the_output_folder_are_no_suspects(folder):
    def night(n, **settings):
        own = {"run_name": "bench", "base_output_directory": folder.format(n), "dataset_path": "gs://data/1"}
        own |= {
            f"{part}_dir": f"{folder.format(n).rstrip('/')}/bench/{part}/"
            for part in ("metrics", "checkpoint")
        }
        return [
            make_run(night=n, suspects={f"setting.{key}": value for key, value in (own | settings).items()})
        ]

    found = find_suspects(night(1), night(2, dataset_path="gs://data/2"))
    assert [each.key for each in found] == ["setting.dataset_path"]
    moved = find_suspects(night(1), night(1, base_output_directory="s3://far"))
    assert "setting.base_output_directory" in [each.key for each in moved]
