"""The search itself, on small simulated trainers. `benchmarks/tuning.py` scores it on large ones."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import tuning as benchmark
from stepwatch.analysis.stats.pacing import Pace
from stepwatch.analysis.tuning.causes import Condition, Contrast, chance_of_none, find_causes
from stepwatch.analysis.tuning.lab import Refusal
from stepwatch.analysis.tuning.memory import Memory
from stepwatch.analysis.tuning.search import BaselineError, Goal, tune
from stepwatch.analysis.tuning.space import Dimension, Space
from stepwatch.flows.read.assemble import assemble
from stepwatch.model.metrics import DeclaredMetric, metrics_with
from stepwatch.model.policy import Limit, Policy
from stepwatch.model.run import Control, Declared
from stepwatch.model.steps import Steps

SCORE = DeclaredMetric("score", "lower")
SWITCH = ["off", "on"]


class Lab:
    """Its trainer is a function from settings to figures, to an outcome that is not `ok`, or to a refusal."""

    def __init__(self, start, trainer, runs, pace):
        self.start, self.trainer, self.left, self.pace = start, trainer, runs, pace
        self.rng, self.rounds = np.random.default_rng(0), []

    def run(self, allocations):
        self.rounds.append(allocations)
        return [[self.one(**self.start | order.changes) for order in orders] for orders in allocations]

    def one(self, **settings):
        told = self.trainer(**settings)
        if isinstance(told, Refusal):
            return told
        self.left -= 1
        figures = {"seconds": 1, "batch": 1, "loss": 1, "memory": 1, "score": 1} | (
            {} if isinstance(told, str) else told
        )
        noise, flat = self.rng.normal(1, 0.003), np.ones(20)
        loss = figures["loss"] * np.linspace(9, 5 / figures["batch"], 20) * self.rng.normal(1, 0.001, 20)
        columns = {
            "loss": loss,
            "memory_bytes": figures["memory"] * flat,
            "score": figures["score"] * noise * flat,
        }
        declared = Declared(facts={"global_batch_size": figures["batch"]}, control=Control(metrics=(SCORE,)))
        run = assemble(
            f"{self.left:04}", Steps.of(range(20), figures["seconds"] * noise * flat, **columns), declared
        )
        return replace(run, outcome=told) if isinstance(told, str) else run

    def runs_left(self):
        return self.left

    def begin(self, stage):
        pass

    def report(self, trial):
        pass


def tuned(trainer, runs=30, pace=Pace(), goal=(), **over):  # noqa: B008
    """The suite has the first value of each key."""
    over = {key: list(map(str, values)) for key, values in over.items()}
    start = {key: values[0] for key, values in over.items()}
    lab = Lab(start, trainer, runs, pace)
    found = tune(Goal(**{"over": over, "current": start, "policy": Policy(), **dict(goal)}), lab)
    assert len(found.runs) == runs - lab.left <= runs
    assert max(map(len, lab.rounds)) <= pace.parallel or not pace.queued
    return found


def rejected(found, word):
    return [each.settings for each in found.rejected if word in each.reason]


@pytest.mark.usefixtures("long_tests")
def test_a_landscape_of_the_yardstick(shared):
    trainer = benchmark.load(shared / "tuning/trainer.py")
    score = benchmark.score(trainer, 1, benchmark.in_process(trainer, 1))
    assert (score.spoiled, score.named, score.covered, score.idle) == (False, True, True, 0)
    assert score.gap < 0.02
    assert score.runs <= 80


def test_where_nothing_helps_it_says_so_and_names_what_only_seemed_to():
    def trainer(idle, slow, cheat):
        return {
            "seconds": (1.1 if slow == "on" else 1) * (0.8 if cheat == "on" else 1),
            "loss": 0.98 if cheat == "on" else 1,
        }

    found = tuned(trainer, idle=SWITCH, slow=SWITCH, cheat=SWITCH)
    assert (found.result, found.best, found.gain, found.changes) == ("no-gain", found.baseline, 0, ())
    assert rejected(found, "loss") == [{"cheat": "on"}]


def test_a_loss_that_two_settings_spoil_only_together_costs_the_lesser_of_them():
    def trainer(a, b, size):
        speed = (1.2 if a == "on" else 1) * (1.1 if b == "on" else 1)
        return {"seconds": (1 + int(size)) / speed, "batch": int(size), "loss": 1.05 if a == b == "on" else 1}

    found = tuned(trainer, 40, a=SWITCH, b=SWITCH, size=[1, 2, 4])
    assert found.best == {"a": "on", "b": "off", "size": "4"}
    [blamed] = rejected(found, "loss")
    assert blamed.items() >= {"a": "on", "b": "on"}.items()
    assert [note.code for note in found.warnings] == ["workload-changed"]
    assert {change.key: change.worth for change in found.changes} == pytest.approx(
        {"size": 0.6, "a": 0.2}, abs=0.02
    )
    assert found.interval[0] < 1.6 * 1.2 - 1 < found.interval[1]


def test_the_edge_of_memory_is_found_in_a_long_range_with_several_runs_at_once():
    def trainer(size, lean):
        fits = int(size) <= (300 if lean == "on" else 100)
        return (
            {"seconds": (200 + int(size)) * (1.03 if lean == "on" else 1), "batch": int(size)}
            if fits
            else "oom"
        )

    found = tuned(trainer, 50, Pace(3, queued=True), size=range(8, 2049), lean=SWITCH)
    assert found.best["lean"] == "on"
    assert 280 <= int(found.best["size"]) <= 300
    assert found.changes[-1].needed == "memory runs out"
    assert sum(trial.standing == "oom" for trial in found.trials) <= 15


@pytest.mark.parametrize(("sizes", "result"), [([2, 1, 4, 8], "improved"), ([8, 1, 2, 4], "within-limits")])
def test_the_winner_keeps_the_limits_whether_or_not_the_suite_does(sizes, result):
    def trainer(size):
        return {"seconds": 1 + int(size), "batch": int(size), "memory": int(size) * 1e9}

    found = tuned(
        trainer, goal={"policy": Policy(limits=(Limit.parse("peak_memory_bytes <= 5GB"),))}, size=sizes
    )
    assert (found.result, found.best) == (result, {"size": "4"})
    assert ("limits" in [note.code for note in found.warnings]) == (result == "within-limits")


@pytest.mark.parametrize(("scores", "gain"), [([2, 3, -1], 1.5), ([0, 3, -1], None), ([4, 5, 1], 0.75)])
def test_any_metric_is_tuned_in_its_own_direction(scores, gain):
    goal = {"metric": metrics_with([SCORE])["score"]}
    found = tuned(lambda score: {"score": int(score)}, 20, goal=goal, score=scores)
    assert found.best == {"score": str(scores[-1])}
    assert found.gain == pytest.approx(gain, abs=0.02)


def test_settings_that_are_refused_cost_no_run_and_a_lost_run_condemns_nothing():
    losses = ["preempted"]

    def trainer(kernel):
        if kernel == "absent":
            return Refusal("there is no such kernel")
        return losses.pop() if kernel == "fast" and losses else {"seconds": 0.5 if kernel == "fast" else 1}

    found = tuned(trainer, 20, kernel=["plain", "absent", "fast"])
    assert found.best == {"kernel": "fast"}
    assert rejected(found, "no such kernel") == [{"kernel": "absent"}]


def test_a_suite_that_does_not_run_is_no_place_to_start():
    with pytest.raises(BaselineError, match="ends in oom"):
        tuned(lambda size: "oom", size=[8, 1])


def test_too_small_a_budget_names_what_it_left_out():
    found = tuned(lambda choice: {}, 10, choice="abcdefgh")
    assert found.result == "inconclusive"
    assert "choice=h" in found.warnings[-1].message


@given(st.permutations(["4", "16", "0.5", "8"]), st.sampled_from(["8.0", "2", None]))
def test_numbers_are_put_in_order_with_the_suites_own_among_them(values, current):
    dimension = Dimension.of("n", values, current)
    numbers = [float(value) for value in dimension.values if value is not None]
    assert numbers == sorted({0.5, 4, 8, 16, float(current or 4)})
    assert dimension.values[dimension.start] == {"8.0": "8"}.get(current, current)


def test_memory_grows_with_the_size_and_a_switch_is_blamed_only_where_it_must_be():
    space = Space(
        (
            Dimension.of("size", list(map(str, range(1, 65))), "2"),
            *(Dimension.of(k, SWITCH, "off") for k in "ab"),
        )
    )
    runs = {(1, 0, 0): math.inf, (15, 0, 0): math.inf, (17, 0, 0): 0, (11, 1, 0): 0}
    memory = Memory(space, [0], space.rows(list(runs)), np.array(list(runs.values())), None)
    smaller, larger, with_a, with_b = memory.outlook(
        space.rows([(9, 0, 0), (30, 0, 0), (13, 1, 1), (13, 0, 1)]), None
    )[0]
    assert (smaller, larger) == (1, 0)
    assert with_a < 0.2 < 0.7 < with_b


def test_a_crash_is_put_down_to_the_pair_that_every_crash_has_and_no_good_run():
    space = Space(tuple(Dimension.of(key, SWITCH, "off") for key in "abcd"))
    good, bad = [(1, 0, 1, 1), (0, 1, 1, 1)], [(1, 1, 1, 0), (1, 1, 0, 1)]
    [cause] = find_causes(space, [Contrast(point, space.start, point in bad) for point in good + bad], 0.02)
    assert cause.suspects[0] == (Condition(0, 1, 1), Condition(1, 1, 1))
    both, one = chance_of_none([cause], space.rows([(1, 1, 0, 0), (1, 0, 0, 0)]))
    assert both < 0.3 < 0.7 < one
