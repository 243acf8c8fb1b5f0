"""`check`, `compare` and `run --ab` run the same checks, and never contradict each other."""

from dataclasses import replace

import numpy as np
import pytest

from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.policy import Policy
from tests.experiments.figures import figures_suite
from tests.verdicts.nights import nights, run_with, store
from tests.verdicts.test_compare import log, repeats

OPPOSITES = {"regressed", "improved"}, {"regressed", "unchanged"}


@pytest.mark.parametrize("seed", range(6))
def test_the_same_runs_get_the_same_findings(cli, seed):
    rng = np.random.default_rng(seed)
    seconds, memory, score = (
        rng.choice(sizes) for sizes in ([0.8, 1, 1.02, 1.2], [1e9, 1.5e9, 3e9], [0.7, 1])
    )
    checks = {"min_change": str(rng.choice(["1%", "5%"])), "limits": ["peak_memory_bytes <= 2GB"]}
    command = "sh figures.sh ${{ settings.figures }}"
    own = {"command": f"eval {command}", "settings": {"figures": "1 1e9 1"}, "metrics": {"score": "higher"}}
    figures_suite(own, checks)
    [paired] = cli.json("run", "--ab", f"figures={seconds} {memory} {score:.2f}", status=None)["verdicts"]

    runs = Workspace().load(["trial=ab"])
    a = [run for run in runs if run.suspects["setting.figures"] == "1 1e9 1"]
    b = [run for run in runs if run not in a]
    sides = [",".join(run.id for run in side) for side in (a, b)]
    [compared] = cli.json("compare", *sides, "--suite", "suite.yaml", status=None)["verdicts"]

    in_turn = [a[night % len(a)] for night in range(12)] + [b[night % len(b)] for night in range(4)]
    store(
        replace(run, id=f"{night:016x}", time=run_with(1, night).time, trial=None)
        for night, run in enumerate(in_turn)
    )
    [checked] = cli.json("check", status=None)["verdicts"]

    verdicts = (paired, compared, checked)
    assert not any(pair <= {each["verdict"] for each in verdicts} for pair in OPPOSITES)
    expected = {
        "speed": seconds - 1 > float(checks["min_change"][:-1]) / 100,
        "memory": memory > 1e9,
        "limits": memory > 2e9,
        "score": score < 1,
    }
    for verdict in verdicts:
        assert set(verdict["failed"]) == {name for name, fails in expected.items() if fails}


@pytest.mark.parametrize(("level", "expected"), [(1.05, "regressed"), (0.95, "improved"), (1.0, "unchanged")])
def test_judging_needs_only_runs(level, expected):
    a, b = nights([1] * 5, 0.001), nights([level] * 5, 0.001, first=5)
    verdict = compare_runs("llama", a, b, Policy())
    assert (verdict.verdict, verdict.change) == (expected, pytest.approx(level - 1, abs=0.003))
    assert compare_runs("llama", b, a, Policy()).change == pytest.approx(1 / (1 + verdict.change) - 1)


def test_numbered_logs_of_the_same_names_are_repeats(cli):
    sides = (
        repeats("a", 1, 1.001, 0.999, names="train{}.log"),
        repeats("b", 1.05, 1.051, 1.049, names="train{}.log"),
    )
    assert [each["verdict"] for each in cli.json("compare", *sides, status=1)["verdicts"]] == ["regressed"]


def test_a_comparison_per_token_gives_both_rates_and_their_ratio(cli):
    for name, seconds, batch in (("a.log", 8192 / 13110, 8), ("b.log", 16384 / 25575, 16)):
        log(name, seconds, facts={"global_batch_size": batch, "sequence_length": 1024, "devices": 1})
    shown = cli("compare", "a.log", "b.log", "--per-token").stdout
    assert all(text in shown for text in ("13,110", "25,575", "1.95× as fast"))
    assert "median step time" not in shown
