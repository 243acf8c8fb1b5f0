import random
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.flows.read.analyze import analyze
from tests.reading.logs import START, TIMES, codes, header, maxtext, run_of, runs_of, stamped, write

OOM = "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory allocating 9 bytes."


def interleaved(ranks, label="{}: "):
    return [label.format(rank) + line for step in zip(*ranks, strict=True) for rank, line in enumerate(step)]


@pytest.mark.parametrize("label", ["", "{}: ", "[rank{}]:"])
def test_each_step_counts_once(label):
    run = run_of(interleaved([maxtext()] * 4, label))
    assert run.summary.step_time == run_of(maxtext()).summary.step_time
    assert "lagging-rank" not in codes(run)


@given(st.integers(0, 1000), st.sampled_from(["labels", "times"]))
def test_ranks_that_flush_in_blocks_are_one_run(seed, told_by):
    rng = random.Random(seed)
    lines = list(stamped(maxtext())) if told_by == "times" else maxtext()
    ranks = [[f"{rank}: " * (told_by == "labels") + line for line in lines] for rank in range(3)]
    mixed = []
    while ranks := [rank for rank in ranks if rank]:
        rank, size = rng.choice(ranks), rng.randint(1, 12)
        mixed += rank[:size]
        del rank[:size]
    run = run_of(mixed)
    assert (len(run.steps), run.summary.warmup) == (20, (0, 1))


@pytest.mark.parametrize("ranks", [2, 8])
@pytest.mark.parametrize("size", [3, 7, 12])
def test_buffered_ranks_with_neither_labels_nor_times_are_one_run(ranks, size):
    def job(first=0):
        lines = [*header(steps=first + 20), *maxtext(first=first)]
        return [line for at in range(0, 22, size) for _ in range(ranks) for line in lines[at : at + size]]

    run = run_of(job())
    assert (len(run.steps), run.outcome, codes(run), run.facts.get("restarts")) == (20, "ok", [], None)
    assert run_of([*job(), *job(first=10)]).facts["restarts"] == 1
    assert len(runs_of([*job(), *job()])) == 2


def test_the_slow_rank_is_named():
    run = run_of(interleaved([maxtext([t * (1.1 if rank == 2 else 1) for t in TIMES]) for rank in range(4)]))
    assert run.facts["lagging_rank"] == 2
    assert run.facts["rank_seconds"]["2"] == pytest.approx(2.2, abs=0.01)


def test_a_folder_of_ranks_is_one_run_and_the_late_one_is_named():
    for rank in range(3):
        write(f"llama/node-{rank}.log", stamped(maxtext(), start=START + timedelta(seconds=rank == 1)))
    (run,) = analyze(["llama"])
    assert (run.name, run.summary.count, run.facts["lagging_rank"]) == ("llama", 20, 1)


def test_a_folder_of_repeats_is_several_runs():
    for repeat in range(3):
        write(f"before/run{repeat}.log", maxtext())
    assert [run.name for run in analyze(["before"])] == ["run0", "run1", "run2"]


def test_the_error_stream_explains_the_output_stream():
    write("job/slurm-7.out", maxtext())
    write("job/slurm-7.err", [OOM])
    (run,) = analyze(["job"])
    assert (run.name, run.outcome, run.summary.count) == ("slurm-7", "oom", 20)


@pytest.mark.parametrize("label", ["", "{}: "])
def test_a_dense_log_keeps_its_restart_and_its_slow_rank(label):
    def attempt(first):
        times = [30.0, *[2.0] * 199]
        return interleaved(
            [maxtext([t + 0.2 * (rank == 9) for t in times], first) for rank in range(32)], label
        )

    run = run_of([*attempt(0), *attempt(150)])
    assert (run.summary.count, run.summary.warmup, run.summary.step_time.max) == (350, (0, 150), 2.0)
    assert run.facts.get("lagging_rank") == (9 if label else None)


@pytest.mark.parametrize("between", [[], header(steps=30), [OOM, *header(steps=30)]])
def test_a_restart_continues_its_run(between):
    run = run_of([*maxtext(), *between, *maxtext(first=10)])
    assert (run.outcome, run.summary.count, run.facts["restarts"]) == ("ok", 30, 1)
    assert run.summary.warmup == (0, 1, 10, 11)
    assert run.summary.step_time.count == 26


def test_a_restart_at_the_next_step_is_seen_by_its_header():
    run = run_of([*header(), *maxtext(), *header(), *maxtext(first=20)])
    assert run.summary.warmup == (0, 1, 20, 21)


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_fresh_start_is_a_further_run(ranks):
    one, two = (interleaved([maxtext([t * slow for t in TIMES])] * ranks, "") for slow in (1, 2))
    runs = runs_of([*header(model_name="a"), *one, OOM, *header(model_name="b"), *two, *one])
    assert [round(run.summary.step_time.median) for run in runs] == [2, 4, 2]
    assert [(run.facts.get("model"), run.outcome) for run in runs] == [
        ("a", "oom"),
        ("b", "ok"),
        (None, "ok"),
    ]
    assert len({run.id for run in runs}) == 3


def test_a_training_that_died_before_its_first_step_is_a_run_too():
    lines = [*header(model_name="a"), OOM, *header(model_name="b"), *maxtext(), *header(model_name="c"), OOM]
    assert [(run.facts["model"], run.outcome) for run in runs_of(lines)] == [
        ("a", "oom"),
        ("b", "ok"),
        ("c", "oom"),
    ]


def test_the_tail_of_a_run_has_no_warm_up():
    run = run_of(maxtext(TIMES[2:], first=500))
    assert (run.summary.warmup, run.summary.step_time.count, run.outcome) == ((), 18, "ok")


def test_a_jobs_log_events_and_metrics_are_one_run(shared):
    (run,) = analyze([str(shared / "corpus/captured/maxtext-resumed")])
    assert (run.name, run.summary.count, run.facts["parameters"]) == ("maxtext-resumed", 40, 787072)
    assert {outlier.cause for outlier in run.summary.outliers} == {"checkpoint"}


def test_nodes_that_each_draw_the_bar_are_one_run(shared):
    assert len(analyze([str(shared / "corpus/public/hf/deepspeed-2021-bars-from-several-nodes.log")])) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("job.o12", "job.e12"),
        ("job_out.log", "job_err.log"),
        ("output.log", "error.log"),
        ("host0_rank0.log", "host1_rank8.log"),
        ("node0/rank0.log", "node1/rank8.log"),
        ("rank0/logs/train.log", "rank1/logs/train.log"),
        ("workerlog.0", "workerlog.1"),
    ],
)
def test_the_files_of_one_job_are_known_by_their_names(names):
    write(f"job/{names[0]}", maxtext())
    write(f"job/{names[1]}", [OOM])
    assert [(run.outcome, run.summary.count) for run in analyze(["job"])] == [("oom", 20)]


def test_the_rank_of_an_adapter_is_no_process():
    assert len(analyze([write(f"lora_rank{rank}.log", maxtext()) for rank in (8, 16)])) == 2


def test_a_start_that_its_launcher_saw_fail_is_a_run_of_its_own():
    lines = [
        *header(),
        "KeyError: 'x'",
        "srun: error: n1: task 0: Exited with exit code 1",
        *header(),
        *maxtext(),
    ]
    assert [run.outcome for run in runs_of(lines)] == ["failed", "ok"]


def test_an_unlabelled_rank_that_prints_steps_late_is_no_restart():
    lines = maxtext()
    late = [line for n in range(23) for line in (*lines[n : n + 1], *lines[max(n - 3, 0) : max(n - 2, 0)])]
    assert len(run_of(late).steps) == 20
