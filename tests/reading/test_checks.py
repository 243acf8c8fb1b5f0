"""Where a known trainer's counters, clocks and header say more than its step line."""

import json
import random

import pytest

from stepwatch.analysis.verdicts.comparison import unlike
from tests.reading.bars import Screen
from tests.reading.logs import codes, header, maxtext, run_of, runs_of, stamped, write


def test_lightnings_validation_batches_are_no_steps():
    screen = Screen()
    for epoch in range(2):
        with screen.bar(60, f"Epoch {epoch}") as bar:
            for _ in range(40):
                screen.clock.now += 2
                bar.update()
            with screen.bar(20, "Validation DataLoader 0") as inner:
                for _ in range(20):
                    screen.clock.now += 0.2
                    inner.update()
                    bar.update()
    run = run_of(bytes(screen))
    assert (run.outcome, run.steps.number.tolist()) == ("ok", [*range(1, 81)])
    assert run.summary.step_time.min == pytest.approx(2, rel=0.05)


def test_lightnings_global_step_counts_over_its_micro_batches():
    screen = Screen().fill(
        120, 1, "Epoch 0", each=lambda bar, n: bar.set_postfix(v_num=0, global_step=n // 4)
    )
    run = run_of(bytes(screen))
    assert (run.outcome, run.summary.last) == ("ok", pytest.approx(30, abs=1))
    assert run.summary.step_time.median == pytest.approx(4, rel=0.02)


def test_the_last_state_of_lightnings_rich_bar():
    run = run_of(["Epoch 2/2  ━━━━━━━━━━ 30/30 0:00:07 • 0:00:00 5.00it/s v_num: 0.000"])
    assert (run.trainer, run.outcome, run.summary.last, run.summary.step_time.median) == (
        "lightning",
        "ok",
        90,
        0.2,
    )


def test_lightning_stops_early_without_a_word():
    bar = "Epoch 2/9  ━━━━━━━━━━ {}/30 0:00:07 • 0:00:00 5.00it/s"
    run = run_of([bar.format(30)])
    assert (run.outcome, run.warnings[-1].message[:39]) == ("ok", "The log ends at step 90 of at most 300,")
    assert run_of([bar.format(20)]).outcome == "incomplete"
    assert run_of([bar.format(30), "Traceback (most recent call last):", "KeyError: 'x'"]).outcome == "failed"


def disturbed(seed, how):
    """A bar of steps that all take 0.23 s after a slow first one, whose rate is not what tqdm's default would show."""
    rng, lines, now, shown = random.Random(seed), [], 0.0, [0.0, 0.0]
    for step in range(1, 301):
        took = 4 if step == 1 else rng.gauss(0.23, 0.002)
        now += took
        share = max(0.3 if how != "smoothing" else 0.05, 1 / step)
        shown = [
            share * (took + rng.gauss(0, 0.04 * (how == "ranks"))) + (1 - share) * each for each in shown
        ]
        if how != "lost draws" or rng.random() < 0.1:
            rate = 1 / rng.choice(shown)
            lines.append(
                f"\rTraining: 50%|#| {step}/300 [{now // 60:02.0f}:{int(now % 60):02}<00:09, {rate:5.2f}it/s]"
            )
    return ["".join(lines)]


@pytest.mark.parametrize("how", ["ranks", "smoothing", "lost draws"])
def test_a_bar_invents_no_steps_and_identical_code_does_not_regress(cli, how):
    for seed in range(4):
        time = run_of(disturbed(seed, how)).summary.step_time
        assert (time.min, time.max) == pytest.approx((0.23, 0.23), rel=0.2)
        assert time.median == pytest.approx(0.23, rel=0.02)
        logs = [write(f"{side}.log", disturbed(seed + 9 * side, how)) for side in (0, 1)]
        assert "regressed" not in cli("compare", *logs, status=None).stdout.replace("0 regressed", "")


def test_mlperfs_block_length_is_no_position():
    def record(time, key, value=None, **about):
        return ":::MLLOG " + json.dumps(
            {"time_ms": 1.7e12 + time, "key": key, "value": value, "metadata": about}
        )

    lines, step = [record(0, "global_batch_size", 8), record(0, "run_start")], 0
    for length in (192, 48, 48, 48):
        lines.append(record(step * 1300, "block_start", samples_count=length * 8, step=step))
        step += length
        lines.append(record(step * 1300, "block_stop", samples_count=length * 8, step=step))
    run = run_of(lines)
    assert (run.steps.number.tolist(), run.summary.step_time.median) == (
        [192, 240, 288, 336],
        pytest.approx(1.3),
    )


@pytest.mark.parametrize(("micro_batches", "label"), [(1, ""), (4, ""), (4, "[default{}]:")])
def test_nemos_micro_batches_add_up_and_its_ranks_do_not(micro_batches, label):
    line = "iteration {0}/9 | global_step: {0} | reduced_train_loss: {1} | train_step_timing in s: 2.00{2}"
    run = run_of(
        label.format(rank) + line.format(n // micro_batches, 9 - n / 100, rank)
        for n in range(10 * micro_batches)
        for rank in range(2)
    )
    assert (run.summary.count, run.summary.step_time.median) == (
        10,
        pytest.approx(2 * micro_batches, rel=0.001),
    )


def test_levanters_steps_past_100000_stay_apart():
    steps = range(100_020, 103_000, 50)
    line = (
        "Progress on:train {:.0f}kit/500kit rate:1.2s/it remaining:1:00:00 elapsed:{:02}:00 postfix:loss=2.5"
    )
    run = run_of(line.format(step / 1000, minute) for minute, step in enumerate(steps, 1))
    assert run.steps.number.tolist() == pytest.approx([*steps], abs=25)
    assert (run.summary.step_time.median, codes(run)) == (1.2, [])


def test_a_pattern_has_the_words_of_a_trainer_file_and_is_checked_by_the_clock():
    lines = list(stamped((f"e{n // 10} b{n % 10 + 1}/10 fwd 0.1K" for n in range(30)), [0.401] * 30))
    run = run_of(lines, pattern=r"e(?P<epoch>\d) b(?P<step>\d+)/(?P<total>\d+) fwd (?P<ms><number>)")
    assert (run.summary.last, run.summary.step_time.median) == (30, pytest.approx(0.401))
    assert "clocks-disagree" in codes(run)


XLA = "I1225 17:41:19.1 3 service.cc:170]   StreamExecutor "
HEADERS = {
    "System Information: Jax Backend: PJRT C API\nTFRT TPU v6 lite": ("TPU v6e", "google"),
    "System Information: Jax Backend: PJRT C API\nTFRT TPU7x": ("TPU7x", "google"),
    "\tUsing (GB) 6.9 / 15.75 (43%) on TPU_0(process=0,(0,0,0,0))": ("TPU v5e", "google"),
    "\tUsing (GB) 6.9 / 7.48 (43%) on TPU_0(process=0,(0,0,0,0))": (None, "google"),
    "System Information: Jax Backend: PJRT C API\nrocm 60301": (None, "amd"),
    "System Information: Jax Backend: cuda 13000": (None, "nvidia"),
    XLA + "[0]: NVIDIA H100 80GB HBM3, Compute Capability 9.0a (Driver: 13.0.0)": ("H100", "nvidia"),
    XLA + "device (0): AMD Instinct MI300X, AMDGPU ISA version: gfx942": ("MI300X", "amd"),
}


@pytest.mark.parametrize("text", HEADERS)
def test_the_header_names_the_accelerator(text):
    run = run_of([*header(steps=20), text, *maxtext()])
    assert (run.facts.get("accelerator"), run.facts["vendor"]) == HEADERS[text]


def test_a_tpu_is_not_compared_with_a_gpu_of_unknown_model():
    tpu, gpu = (run_of([text, *maxtext()]) for text in ("TFRT TPU v5 lite", "Jax Backend: cuda 13000"))
    assert unlike(tpu, gpu) == {"vendor": ("google", "nvidia")}


@pytest.mark.parametrize(
    ("settings", "where"), [({"steps": 50}, "after 0 of 50 steps"), ({}, "before the first step")]
)
def test_maxtext_that_stops_while_it_compiles(settings, where):
    run = run_of(header(**settings))
    assert (run.trainer, run.outcome, where in run.diagnosis.message) == ("maxtext", "incomplete", True)


def test_nccls_transport_is_a_suspect():
    lines = ["Using network Socket", "Channel 00/0 : 0[0] -> 1[1] via SHM/direct/direct"]
    run = run_of([*(f"n1:7:9 [0] NCCL INFO {line}" for line in lines), *maxtext()])
    assert run.suspects == {"nccl_network": "Socket", "nccl_via_shm": "yes"}


@pytest.mark.parametrize("pattern", [None, r"step:? (?P<step>\d+)"])
@pytest.mark.parametrize(
    "steps", [maxtext(), [f"step {n} loss 2.5" for n in range(9)]], ids=["maxtext", "general"]
)
def test_a_line_of_facts_counts_in_any_trainers_log(steps, pattern):
    line = 'stepwatch: {"facts": {"devices": 4}, "suspects": {"data": "v2"}}'
    [run] = runs_of([line, *steps], pattern=pattern)
    assert (run.facts["devices"], run.suspects) == (4, {"data": "v2"})
