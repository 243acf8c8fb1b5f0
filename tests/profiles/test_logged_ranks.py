"""Without a profile, what each rank logged tells who holds the others up."""

import json
import random

import pytest

from tests.reading.logs import run_of


def job(work, data_wait=(0.001, 0.001), keys=("data_wait", "peer_wait"), steps=20, seed=0):
    """The lines of ranks that step together. `work` is each rank's, or a function from the step to that."""
    rng = random.Random(seed)
    lines = [{"rank": rank, "host": f"node-{rank}"} for rank in range(len(data_wait))]
    for step in range(steps):
        works = work(step) if callable(work) else work
        own = [each * rng.gauss(1, 0.01) + wait for each, wait in zip(works, data_wait, strict=True)]
        seconds = max(own) + 0.01
        for rank, wait in enumerate(data_wait):
            waits = {"data_wait": wait, "peer_wait": seconds - own[rank]}
            lines.append(
                {"step": step, "rank": rank, "seconds": seconds, **{key: waits[key] for key in keys}}
            )
    return [f"stepwatch: {json.dumps(line)}" for line in lines]


def test_a_rank_that_computes_three_times_as_long_is_named_though_the_step_times_agree():
    run = run_of(job((0.1, 0.3)))
    assert run.facts["straggler"] == {
        "rank": 1,
        "part": "work",
        "seconds": pytest.approx(0.2, rel=0.02),
        "moves": False,
    }
    assert (run.facts["lagging_rank"], run.facts["rank_parts"]["node"]) == (1, ["node-0", "node-1"])
    assert run.facts["rank_parts"]["waiting"] == pytest.approx([0.2, 0], abs=0.005)
    assert "lagging-rank" in [note.code for note in run.warnings]


@pytest.mark.parametrize(("facts", "hosts"), [({}, "node-0,node-1"), ({"launcher": "slurm"}, "declared")])
def test_the_ranks_name_the_hosts_of_a_run_that_no_launcher_saw(facts, hosts):
    assert run_of(job((0.1, 0.1)), facts=facts, suspects={"hosts": "declared"}).suspects["hosts"] == hosts


@pytest.mark.parametrize("keys", [("data_wait",), ("data_wait", "peer_wait")])
def test_the_wait_for_input_is_that_of_the_worst_rank(keys):
    run = run_of(job((0.1, 0.1, 0.1), (0.001, 0.001, 0.19), keys))
    assert run.summary.metrics["data_wait"] == pytest.approx(0.19)
    assert (run.facts["straggler"]["rank"], run.facts["straggler"]["part"]) == (2, "input")


def test_a_straggler_that_moves_is_no_one_rank():
    run = run_of(job(lambda step: (0.1, 0.3) if step % 2 else (0.3, 0.1)))
    assert (run.facts["straggler"]["moves"], "lagging_rank" in run.facts) == (True, False)


@pytest.mark.parametrize("seed", range(5))
def test_ranks_that_are_alike_have_no_straggler_even_after_a_stall(seed):
    run = run_of(job(lambda step: (0.1, 5.0) if step == 9 else (0.1, 0.1), seed=seed))
    assert "straggler" not in run.facts
