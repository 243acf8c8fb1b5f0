"""The forms of step line that the corpus lacks, and patterns of the user's own."""

import io
import json
import random
from datetime import datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tqdm import std as tqdm

from stepwatch.errors import UserError
from stepwatch.readers.dialect import Dialect, sample
from stepwatch.readers.logs.prefixes import TimestampReader
from stepwatch.trainers import registry
from tests.conftest import Cli
from tests.reading.logs import codes, header, maxtext, run_of, runs_of, stamped, write

LINES = {
    "stepwatch": 'stepwatch: {{"step": {n}, "seconds": 0.5, "loss": 2.5, "lr": 1e-3}}',
    "maxtext": "[Rampup Batch Size Phase], completed step: {n}, seconds: 0.500, live slice count: 2, loss: 2.5",
    "llm.c": "step {n:4}/20 | loss 2.500000 (+nanz)| norm 1.5 (+nanz)| lr 3e-04 | 500.00 ms | 51% bf16 MFU | 80 tok/s",
    "nanogpt": "step {n:05}/00020 (5.00%) | loss: 2.500000 | lrm: 1.00 | dt: 500.00ms | tok/sec: 1,090 | mfu: 48",
    "nemo": "epoch 0, iteration {n}/20 | global_step: {n} | reduced_train_loss: 2.5 | train_step_timing in s: 0.5",
    "megatron": " iteration {n}/20 | elapsed time per iteration (ms): 500.0 | lm-loss: 2.5E+00 | loss scale: 1.0 |",
}


@pytest.mark.parametrize("trainer", LINES)
def test_a_trainer_is_recognised_from_its_line(trainer):
    run = run_of(LINES[trainer].format(n=n) for n in range(1, 21))
    assert (run.trainer, run.outcome, run.summary.count) == (trainer, "ok", 20)
    assert (run.summary.step_time.median, run.summary.metrics["final_loss"]) == (0.5, 2.5)


def test_bridges_short_line_counts_only_where_the_full_one_is_missing():
    short = "Step Time : 0.50s GPU utilization: 663.5MODEL_TFLOP/s/GPU"
    alone = run_of([short] * 20)
    assert (alone.summary.step_time.median, alone.summary.metrics["tflops_per_device"]) == (0.5, 663.5)
    assert (
        run_of(line for n in range(1, 21) for line in (short, LINES["megatron"].format(n=n))).trainer
        == "megatron"
    )


def test_two_trainers_in_one_file_are_two_runs():
    lines = [*maxtext(), *(LINES["megatron"].format(n=n) for n in range(1, 21))]
    assert [run.trainer for run in runs_of(lines)] == ["maxtext", "megatron"]


def test_the_plain_line_carries_facts_and_further_numbers():
    facts = {"facts": {"devices": 4, "precision": "bfloat16", "steps": 20}, "suspects": {"jax": "0.8.2"}}
    steps = [
        {"step": n, "seconds": 0.5, "tokens": 4000, "flops": 8e12, "lr": n, "note": "x"} for n in range(20)
    ]
    run = run_of(f"stepwatch: {json.dumps(each)}" for each in [facts, *steps])
    assert run.summary.metrics["tokens_per_second_per_device"] == 2000
    assert run.summary.metrics["tflops_per_device"] == 4
    assert (run.facts["precision"], run.suspects, run.steps.column("lr")[7]) == ("bf16", {"jax": "0.8.2"}, 7)


@pytest.mark.parametrize("loss", ["NaN", "nan", '"nan"', "Infinity", "-inf"])
def test_the_plain_line_diverges_in_any_spelling(loss):
    assert run_of([f'stepwatch: {{"step": 0, "seconds": 1, "loss": {loss}}}']).outcome == "diverged"


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)
NAMES = [
    "step",
    "seconds",
    "loss",
    "tokens",
    "flops",
    "time",
    "total",
    "weight",
    "rank",
    "memory_bytes",
    "devices",
    "steps",
    "trainer",
    "model",
]


@given(st.lists(st.dictionaries(st.sampled_from(NAMES), JSON), max_size=8), st.booleans())
def test_any_plain_line_gives_strict_json(records, as_facts):

    records = [{"facts": each} if as_facts else {"step": n + 1, **each} for n, each in enumerate(records)]
    lines = [f"stepwatch: {json.dumps(each)}" for each in [{"step": 0, "seconds": 1}, *records]]
    assert Cli().json("analyze", write("any.log", lines), "--per-step", status=None)["runs"]


def test_hidden_profiler_steps_count_but_are_left_out():
    lines = maxtext()
    lines[10] = "completed profiler activation/deactivation step: 10, total_weights: 65536, loss: 8.990"
    run = run_of([*header(profiler="xplane", skip_first_n_steps_for_profiler=10, profiler_steps=2), *lines])
    assert (run.summary.count, run.summary.profiled, run.trial) == (20, (10, 11, 12, 13), "profile")


@pytest.mark.parametrize(("early", "warmup"), [((0.2, 0.2), 3), ((0.325, 0.313), 5)], ids=["quiet", "busy"])
def test_profiled_steps_are_left_out_once_however_long_warm_up_lasts(early, warmup):
    settled = [0.208, 0.241, 0.194, 0.194, 0.206, 0.197, 0.202, 0.198, 0.191, 0.235]
    times = [0.096, 0.731, 0.052, *early, 0.49, 0.032, 0.232, 0.612, 0.019, *settled]
    profiler = header(profiler="xplane", skip_first_n_steps_for_profiler=5, profiler_steps=3)
    summary = run_of([*profiler, *maxtext(times)]).summary
    assert summary.warmup == tuple(range(warmup))
    assert summary.profiled == tuple(step for step in range(5, 10) if step >= warmup)
    assert (summary.step_time.min, summary.step_time.max) == (min(settled), max(settled))


def test_the_llama_workflow_is_timed_by_its_timestamps_across_new_year():
    lines = [
        f"Train step {n}: {{'m/ce/total_loss': 2.5, 'acc': {{'top_1': nan}}}}" for n in range(100, 200, 10)
    ]
    run = run_of(stamped(lines, [15] * 10, datetime(2025, 12, 31, 23, 59, 0, 5000)))  # noqa: DTZ001
    time = run.summary.step_time
    assert (run.trainer, run.outcome, run.summary.warmup) == ("rocm-llama", "ok", ())
    assert (time.min, time.max) == pytest.approx((1.5, 1.5))
    assert codes(run) == ["derived-times"]


def test_a_clock_of_whole_seconds_still_times_short_steps():
    lines = [f"train step {n}: {{'loss': 2}}" for n in range(300)]
    times = [0.3] * 150 + [9] + [0.3] * 149
    run = run_of(stamped(lines, times, form="%Y-%m-%d %H:%M:%S "))
    assert run.summary.step_time.median == pytest.approx(0.3, rel=0.03)
    assert 150 in [outlier.step for outlier in run.summary.outliers]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("2026-03-01T12:00:00.2500000Z x", 0.25),
        ("[2026-03-01 14:00:00,5+02:00] x", 0.5),
        ("2026-03-01T12:00:09.9Z I0301 12:00:01.000000 1 x.py:9] x", 1),
        ("[20260301 12:00:03] x", 3),
    ],
)
def test_timestamps(line, expected):
    noon = 1772366400
    assert TimestampReader(noon + 90 * 86400).read(line) == noon + expected


@pytest.mark.parametrize(("usual", "interval"), [(0.02, 0.1), (0.4, 0.1), (7, 0.1)])
def test_real_tqdm_bars_give_the_true_step_time(usual, interval):

    rng, screen, now = random.Random(1), io.StringIO(), SimpleNamespace(time=0.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tqdm, "time", lambda: now.time)
        with tqdm.tqdm(total=600, file=screen, mininterval=interval) as bar:
            for step in range(600):
                now.time += usual * (rng.uniform(0.99, 1.01) + 30 * (step % 25 == 0))
                bar.update()
    assert run_of(screen.getvalue().encode()).summary.step_time.median == pytest.approx(usual, rel=0.02)


def test_mads_performance_line():
    run = run_of(["performance: 1 pass", "performance: 14164/s, samples_per_second"])
    assert (run.trainer, run.outcome, run.facts["performance"]) == ("mad", "ok", 14164)
    with pytest.raises(UserError, match="no training steps"):
        run_of(["performance: 1 pass"])


@pytest.mark.parametrize(
    "pattern",
    [
        r"it=(?P<step>\d+) took (?P<ms>[\d,.]+)ms",
        r"took \S+ \((?P<steps_per_second>\S+) per second",
        r"it=(?P<step>\d+).* at (?P<elapsed_seconds>\S+)",
    ],
)
def test_a_pattern_with_units(pattern):
    lines = [f"it={n} took 1,250.0ms (0.8 per second) at {n * 1.25}" for n in range(20)]
    assert run_of(lines, pattern=pattern).summary.step_time.median == 1.25


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("(", "not a regular"),
        (r"(\d+)", "no named group"),
        ("(?P<second>x)", "mean 'seconds'"),
        ("(?P<ms>zz)", "no line"),
    ],
)
def test_a_bad_pattern_is_explained(pattern, message):
    with pytest.raises(UserError, match=message):
        run_of(maxtext(), pattern=pattern)


def test_another_package_can_add_a_trainer(tmp_path, monkeypatch):
    write("site/mine-1.dist-info/METADATA", ["Name: mine", "Version: 1"])
    write("site/mine-1.dist-info/entry_points.txt", ["[stepwatch.dialects]", f"mine = {__name__}:MINE"])
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(registry, "from_other_packages", registry.from_other_packages.__wrapped__)
    assert run_of(f"tick {n} 250ms" for n in range(1, 20)).trainer == "mine"


MINE = Dialect(name="mine", lines=(sample("tick ", r"tick (?P<step>\d+) (?P<seconds>\d+)ms", seconds=1e-3),))


def bar(total, seconds, upto=None, title=""):
    return "".join(
        f"\r{title}{100 * n // total:3d}%|##  | {n}/{total} [{n * seconds // 60:02d}:{n * seconds % 60:02d}<00:09, "
        f"{seconds:5.2f}s/it]"
        for n in range(1, (upto or total) + 1)
    )


DIED = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
LOSS = "{'loss': 2.0, 'epoch': 0.1}"
TRAINED = [
    bar(20, 2),
    *[LOSS] * 2,
    "{'train_runtime': 40.2, 'train_samples_per_second': 4.0, 'train_steps_per_second': 0.498}",
]


@pytest.mark.parametrize(
    ("lines", "counts"),
    [
        ([bar(30, 1), "  0%|    | 0/100 [00:00<?, ?it/s]", DIED], [0]),
        ([bar(30, 1, title="Map (num_proc=8): "), DIED], [0]),
        ([bar(30, 1), "Config param steps: 10", DIED], [0]),
        ([bar(300, 1), bar(100, 2, upto=8), DIED], [8]),
        ([bar(100, 2, upto=8), bar(7, 1, upto=3), DIED], [8]),
        ([*TRAINED, bar(500, 1)], [20]),
        ([*TRAINED, bar(90, 3, upto=50), DIED], [20]),
        ([*TRAINED, bar(90, 3, upto=50), LOSS, DIED], [20, 50]),
        ([*TRAINED, *TRAINED], [20, 20]),
        ([*TRAINED, bar(90, 3), LOSS, LOSS], [20, 90]),
        ([*TRAINED, *(f"iter {n}: loss 2.0, time 9.0ms" for n in range(7))], [20, 7]),
    ],
)
def test_only_the_trainings_own_bar_gives_steps(lines, counts):
    assert [run.summary.count for run in runs_of(lines)] == counts


def megatron(steps, total, more=""):
    return [
        f" iteration {n}/ {total} | elapsed time per iteration (ms): 500.0/501.2 |{more} lm loss: 2.0 |"
        for n in steps
    ]


def test_a_fresh_start_with_another_logging_interval_is_a_further_run():
    first = [line for line in megatron(range(1, 21), 20) for _ in range(2)]
    runs = runs_of([*first, *megatron(range(10, 60, 10), 50)])
    assert [run.summary.count for run in runs] == [20, 5]


def test_primus_rates_beside_their_running_means():
    more = (
        " compute per GPU (TFLOP/s/GPU): 496.0 (avg 490.1) | tokens/s/GPU inst/harmonic mean: 9640.0/9629.8 |"
    )
    metrics = run_of(megatron(range(1, 9), 8, more)).summary.metrics
    assert (metrics["tflops_per_device"], metrics["tokens_per_second_per_device"]) == (496, 9640)


def test_the_flop_rate_that_bridge_prints_apart():
    rate = "Step Time : 0.50s GPU utilization: 663.5MODEL_TFLOP/s/GPU"
    summary = run_of([line for step in megatron(range(1, 9), 8) for line in (rate, step)]).summary
    assert (summary.count, summary.metrics["tflops_per_device"]) == (8, 663.5)


def mllog(batch, seconds):
    def record(time, key, value=None, **about):
        return ":::MLLOG " + json.dumps(
            {"time_ms": 1.7e12 + batch * 1e6 + time * 1e3, "key": key, "value": value, "metadata": about}
        )

    yield record(0, "global_batch_size", batch)
    yield record(0, "run_start")
    for block in range(6):
        yield record(block * 10 * seconds, "block_start", samples_count=block * 10 * batch)
        yield record((block + 1) * 10 * seconds, "block_stop", samples_count=(block + 1) * 10 * batch)


def test_mlperf_blocks_need_their_own_runs_batch():
    assert [run.summary.step_time.median for run in runs_of([*mllog(48, 2), *mllog(7, 3)])] == [2, 3]
    assert codes(run_of(list(mllog(48, 2))[1:])) == ["no-timing"]


def test_torchtitan_behind_a_coarse_clock_and_pipeline_stages():
    lines = [
        "Building 1-D device mesh with ['pp'], [2]",
        "Trainer is initialized with local batch size 4, global batch size 4, sequence length 1000, total steps 5",
        *(
            f"{rank}: 2026-03-01 12:00:0{n * 4 // 10} step: {n}  loss: {loss}  memory: 1.0GiB(1%)  tps: 5,000  mfu: 1%"
            for n in range(1, 6)
            for rank, loss in enumerate((-1.0, 7.5))
        ),
    ]
    summary = run_of(lines).summary
    assert (summary.step_time.median, summary.metrics["final_loss"]) == (0.4, 7.5)


@pytest.mark.parametrize("burst", [[10, 0.01], [15, 0.01, 0.01], [25, *[0.004] * 4]])
def test_a_host_that_keeps_running_ahead_gives_the_devices_pace(burst):
    time = run_of(maxtext([60, 0.01, *burst * 5])).summary.step_time
    assert (time.min, time.median) == pytest.approx((5, 5), rel=0.01)


def nemo_bar(epoch, times, first=0):
    return [
        f"Epoch {epoch}: : 5%| | {n + 1}/4900 [10:58<15:32, global_step={first + n}.0, train_step_timing in s={time}]"
        for n, time in enumerate(times)
    ]


def test_nemos_rolling_mean_is_warm_up_even_where_it_is_most_of_the_run():
    summary = run_of(nemo_bar(0, [50, 27, 19, 15, 13, 4, 4, 4])).summary
    assert (summary.warmup, summary.step_time.median) == ((0, 1, 2, 3, 4), 4)


def test_nemos_bar_counts_on_in_later_epochs():
    assert run_of(nemo_bar(1, [4] * 5, first=4900)).summary.last == 4904


def test_a_bar_drawn_without_its_blocks():
    assert run_of([bar(10, 2).replace("|##  |", "")]).summary.step_time.median == pytest.approx(2)


def test_torchtitan_with_further_fields():
    line = "step: {}  loss: 7.1  aux_loss: 0.1  memory: 1.0GiB(1%)  tps: 5,000  mfu: 1%"
    assert run_of([line.format(n) for n in range(1, 4)]).summary.count == 3
