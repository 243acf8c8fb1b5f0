"""Trainers that nobody has described. Each line is in the form of the program that is named."""

import shlex
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.errors import UserError
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.run import Declared
from tests.reading.bars import Screen
from tests.reading.logs import START, codes, run_of, runs_of, stamped, write

PACE = 0.327
CRASH = ["Traceback (most recent call last):", '  File "train.py", line 9, in <module>', "KeyError: 'x'"]


def log(line, every=10, count=30, pace=PACE, length=10**6):
    """`n` counts the steps, and `i` those of the epoch `e`. `t` is a running clock, and `now` the time."""
    for n in range(every, every * count + 1, every):
        t = 20 + n * pace
        e, i = divmod(n - 1, length)
        eta = timedelta(seconds=round((5000 - n) * pace))
        now = START + timedelta(seconds=t)
        yield line.format(
            n=n,
            e=e + 1,
            i=i + 1,
            t=t,
            now=now,
            eta=eta,
            unix=now.timestamp(),
            samples=64 * n,
            left=900 - n,
            mean=t / n,
            rate=n / t,
            minutes=t / 60,
            minutes_left=(every * count - n) * pace / 60,
            jittery=t + n % 3 / 1000,
        )


TIMED = {
    "detectron2": "[{now:%m/%d %H:%M:%S} d2.utils.events]:  eta: {eta}  iter: {n}  total_loss: 2.5  loss_cls: 0.3"
    "    time: 0.3270  last_time: 0.3301  data_time: 0.0100  lr: 0.001  max_mem: 2500M",
    "mmengine": "{now:%m/%d %H:%M:%S} - mmengine - INFO - Epoch(train)  [1][{n:4}/5000]  lr: 1.0e-01  eta: {eta}  "
    "time: 0.3270  data_time: 0.0009  memory: 5000  loss: 2.5000",
    "torchvision": "Epoch: [0]  [{n:4}/5000]  eta: {eta}  lr: 0.1  img/s: 812.5  loss: 2.5000 (6.9)  "
    "acc1: 0.0 (0.1)  time: 0.3270  data: 0.0002  max mem: 3000",
    "imagenet": "Epoch: [0][{n:4}/5005]\tTime  0.327 ( 0.512)\tData  0.000 ( 0.01)\tLoss 2.5000e+00 (7.0e+00)",
    "timm": "Train: 0 [{n:4}/5004 (  0%)]  Loss: 2.5 (6.92)  Time: 0.327s,  820.51/s  (0.4s,  700.1/s)  LR: 1e-5"
    "  Data: 0.012 (0.03)",
    "word model": "| epoch   1 | {n:5}/ 2983 batches | lr 20.00 | ms/batch 327.00 | loss  2.50 | ppl  12.18",
    "open_clip": "{now:%Y-%m-%d,%H:%M:%S} | INFO | Train Epoch: 0 Step: {n} Data (t): 0.1 Batch (t): 0.327, Loss: 2.5",
    "paddle": "[{now:%Y/%m/%d %H:%M:%S}] ppcls INFO: [Train][Epoch 1/1][Iter: {n}/5005]lr: 0.1, loss: 2.5, "
    "batch_cost: 0.32700s, reader_cost: 0.001, ips: 700.1 samples/s, eta: {eta}",
    "slim": "INFO:tensorflow:global step {n}: loss = 2.5 (0.327 sec/step)",
    "marian": "[{now:%Y-%m-%d %H:%M:%S}] Ep. 1 : Step {n} : Sen. {samples:,} : Loss 2.5 : Time 3.27s : 91.1 words/s",
    "dictionary": "{{'iteration': {n}, 'lm loss': 2.5, 'step_time_ms': 327.0}}",
    "dictionary with an epoch": "{{'loss': 2.5, 'epoch': 0.1, 'step': {n}, 'steps_per_second': 3.0581}}",
    "json": '{{"timestamp": {unix:.3f}, "global_step": {n}, "train/loss": 2.5}}',
    "running clock": "it={n} elapsed={t:.2f}s loss=2.5",
    "running clock called time": "step {n} | loss tensor(2.5, device='cuda:0') | time {t:.2f}s",
    "time of day": "{now:%H:%M:%S.%f} step {n} loss 2.5",
    "unit from the time left": "iter {n}/5000 loss 2.5 time 327 eta {eta}",
    "micro-batches": "{now} iter {samples} step {n} loss 2.5",
    "caffe": "I{now:%m%d %H:%M:%S.%f} 42 solver.cpp:218] Iteration {n} (3.0581 iter/s, 3.27s/10 iters), loss = 2.5",
    "loss on the next line": "{now} current step: {n}th\n{now} batch loss:2.5",
    "running clock beside the data time": "step {n} loss 2.5 total time {t:.2f}s data time 0.01s",
    "mean rate since the start": "step {n} loss 2.5 | {rate:.4f} steps/s",
    "mean time since the start": "{now} step {n} loss 2.5 | {mean:.5f} s/it",
    "clock in minutes": '{{"step": {n}, "loss": 2.5, "elapsed_min": {minutes:.5f}}}',
    "clock with no unit": '{{"step": {n}, "loss": 2.5, "t": {jittery:.3f}}}',
    "milliseconds": "{now} step {n} | loss 2.5 | 327 ms | 25.1k tok/s",
    "rate with no slash": '{{"step": {n}, "loss": 2.5, "steps_s": 3.0581, "tok_s": {samples}}}',
    "millions before a clock": "step {n} loss 2.5 tokens {n}.5M {t:.2f}s",
    "bar with no total": "Epoch 0: |    | {n}/? [{now:%M:%S.%f}<00:00, loss=2.5]",
    "time left that falls steadily": '{{"step": {n}, "loss": 2.5, "eta_min": {minutes_left:.5f}}}',
    "counter with no name": "I{now:%m%d %H:%M:%S.%f} 1 writer.py:48] [{n}] accuracy=0.5, train_loss=2.5",
    "time on the next line": "iters: {n} | loss: 2.5\n  speed: 0.3270s/iter; left time: {left}s",
    "axlearn": "I{now:%m%d %H:%M:%S.%f} 1 trainer.py:1] gpt process 0 step {n:8}] loss=2.5 aux={{}}\n"
    "I{now:%m%d %H:%M:%S.%f} 1 trainer.py:1] gpt process 0 step {n:8}] Average step time: 0.327 seconds",
}
EVALUATION = [
    "Test: [ 7/98]  loss: 9.0  time: 0.01  data: 0.01",
    "Validation | step 7 | loss 9.0",
    "step 7 val_loss 9",
]


@pytest.mark.parametrize("prefix", ["", "[rank0]:", " 0: "])
@pytest.mark.parametrize("name", TIMED)
def test_the_counter_that_rises_and_the_time_that_is_borne_out(name, prefix):
    lines = [f"loading batch 7 of shard {n}" for n in range(50)]
    for step in log(TIMED[name]):
        lines += [*step.split("\n"), *EVALUATION]
    run = run_of([prefix + line for line in lines] if name != "time of day" else lines)
    summary = run.summary
    assert (summary.count, summary.last, summary.metrics["final_loss"]) == (30, 300, 2.5)
    assert summary.step_time.median == pytest.approx(PACE, rel=0.002)
    assert set(codes(run)) <= {"derived-times"}


@pytest.mark.parametrize(
    "line", ["update {n} | loss 2.8 | took 327ms", "step {n} step_time 0.327s", "iter {n} dt 0.327"]
)
def test_a_line_for_each_step_needs_no_second_clock(line):
    assert run_of(log(line, every=1)).summary.step_time.median == PACE


@pytest.mark.parametrize(
    "line",
    [
        *("step {n} loss 2.8", "step {n} loss 2.8 took 3.27s", "step {n} loss 2.8 dt 3.27s"),
        *("step {n} loss 2.8 time 3270ms", "step {n} loss 2.8 audio {samples}s"),
        "iter {samples} step {n} loss 2.8 batch_time 0.005s",
        "step {n} loss 2.8 dt 500ms",  # of one step, or of ten
        "step {n} loss 2.8 time 2.0s data_time 0.4s",
        "step {n} loss 2.8 step_time 12.5",  # in seconds, or in milliseconds
        "step {n} loss 2.8 elapsed {samples}",
    ],
)
def test_a_time_that_nothing_bears_out_is_no_figure(line):
    run = run_of(log(line))
    assert (run.outcome, run.summary.count, run.summary.step_time, codes(run)) == (
        "ok",
        30,
        None,
        ["no-timing"],
    )


@pytest.mark.parametrize(
    "line", ["step {n} loss 2.8 reward time 0.1s", "step {n} loss 2.8 | {eta}", "step {n} loss 2.8 ({left}s)"]
)
def test_the_time_of_something_else_is_no_figure(line):
    assert run_of(log(line, every=1)).summary.step_time is None


def test_a_count_in_thousands_is_read_where_it_changes():
    lines = stamped(
        (f"step:{n / 1000:.0f}K loss:0.02" for n in range(48_200, 56_000, 200)), [200 * PACE] * 39
    )
    run = run_of(lines)
    assert (run.summary.step_time.min, run.summary.step_time.max) == pytest.approx((PACE, PACE))


@given(st.sampled_from([0.02, 0.327, 4.0, 70.0]), st.sampled_from([1, 10, 100]), st.sampled_from(range(5)))
def test_timestamps_tell_what_a_bare_time_means(pace, every, meaning):
    time = [pace, pace * 1000, pace * every, pace * every * 1000, 17 * pace / 0.327 * 1e5][meaning]
    run = run_of(log(f"{{now}} step {{n}} time {time:.5g} loss 2.5", every, pace=pace))
    assert run.summary.step_time.median == pytest.approx(pace, rel=0.001)


def test_the_time_of_a_part_gives_way_to_the_clock():
    run = run_of(log("{now} step {n} loss 2.5 step time 0.08s 12.5 it/s"))
    assert run.summary.step_time.median == pytest.approx(PACE)
    assert "0.327 s a step, and another 0.08 s" in run.warnings[1].message


@pytest.mark.parametrize("pattern", [None, r"step (?P<step>\d+) .* time (?P<seconds>\d+)"])
def test_two_clocks_that_contradict_each_other_give_no_figure(pattern):
    run = run_of(log("{now} step {n} loss 2.5 step time 16874s"), pattern=pattern)
    assert (run.summary.step_time, codes(run)) == (None, ["clocks-disagree", "no-timing"])


def test_a_step_time_that_is_the_whole_interval_gives_way_to_the_clock():
    run = run_of(log("{now} step {n} loss 2.5 step time 3.27s"))
    assert run.summary.step_time.median == pytest.approx(PACE)


def test_timestamps_without_seconds_are_a_coarse_clock():
    run = run_of(log("{now:%Y-%m-%d %H:%M} step {n} loss 2.5", every=1000))
    assert run.summary.step_time.mean == pytest.approx(PACE, rel=0.01)


def test_a_step_may_be_a_block_of_lines():
    run = run_of(
        log("step: {n}\nloss: 2.5\nLR: 0.1\ncurrent step time: 0.327\noverall step time: {mean:.5f}")
    )
    assert (run.summary.step_time.median, run.summary.metrics["final_loss"]) == (PACE, 2.5)


@pytest.mark.parametrize("time", ["time {in_epoch:.3f}s", "{mean:.5f} s/it"])
def test_a_clock_or_a_mean_may_begin_again_in_each_epoch(time):
    lines = (
        f"epoch {epoch} step {n}/8 loss 2.5 " + time.format(in_epoch=2 + n * PACE, mean=2 / n + PACE)
        for epoch in (1, 2, 3)
        for n in range(1, 9)
    )
    assert run_of(lines).summary.step_time.median == pytest.approx(PACE, rel=0.001)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("step {n} loss 2.5 eta {eta}", "incomplete"),
        ("step {n} loss 2.5 | {left}s remaining", "incomplete"),
        ("Epoch [{e}][{i}/100] loss 2.5 eta {eta}", "incomplete"),
        ("epoch {e}/30 step {n} loss 2.5", "incomplete"),
        ("epoch {e}/3 step {n} loss 2.5 eta 0:00:03", "ok"),
    ],
)
def test_time_or_epochs_left_show_that_a_log_is_cut(line, outcome):
    assert run_of(log(line, length=100)).outcome == outcome


@pytest.mark.parametrize(
    ("header", "form"), [("", '{{"step": {}, "loss": 2.5, "phase": "{}"}}'), ("step,loss,split", "{},2.5,{}")]
)
def test_a_record_may_say_after_its_numbers_that_it_is_an_evaluation(header, form):
    records = [*((n, "train") for n in range(1, 9)), (1, "val"), (2, "val"), (3, "val")]
    path = write("train.csv" if header else "train.log", [header, *(form.format(*each) for each in records)])
    assert [run.summary.count for run in analyze([path], Declared())] == [8]


@pytest.mark.parametrize("unit", ["iter/s", " steps/s", "batches/s"])
def test_a_bar_may_spell_its_unit_out(unit):
    draws = (f"Train: 1%|# | {n}/60 [00:{n // 2:02}<00:09, 2.00{unit}, loss=2.5]" for n in range(1, 61))
    assert run_of(draws).summary.step_time.median == pytest.approx(0.5, rel=0.03)


@pytest.mark.parametrize(
    ("header", "outcome", "doubted"),
    [
        ("Total training steps: 1,000", "incomplete", False),
        ("{'num_train_steps': 1000}", "incomplete", False),
        ('{"config": {"max_iters": 2000, "epochs": 3}}', "ok", True),
        ("LinearLR(total_iters=1000)", "ok", True),
        ("max_steps=300", "ok", False),
        ("warmup_max_steps=2000", "ok", False),
    ],
)
def test_a_header_gives_a_plan_or_only_a_limit(header, outcome, doubted):
    run = run_of([header, *log("step {n} loss 2.5")])
    assert (run.outcome, "below-limit" in codes(run)) == (outcome, doubted)


@pytest.mark.parametrize("header", ["Total training steps: 100", "max_steps: 300"])
def test_a_total_that_is_passed_or_only_a_limit_does_not_excuse_a_crash(header):
    assert run_of([header, *log("step {n} loss 2.5"), *CRASH]).outcome == "failed"


@pytest.mark.parametrize(
    "line",
    [
        "Epoch [{e}][{i}/100] loss 2.5",
        "epoch {e} batch {i}/100 loss 2.5",
        "Epoch {e}: 1%|# | {i}/100 [00:09<00:09, 3.06it/s, loss=2.5]",
        "Training: 1%|# | {i}/100 [00:09<00:09, 3.06it/s]",
    ],
)
@pytest.mark.parametrize("epochs", [1, 3])
def test_the_end_of_an_epoch_does_not_excuse_a_crash(line, epochs):
    lines = list(log(line, count=10 * epochs, length=100))
    assert (run_of(lines).outcome, run_of([*lines, *CRASH]).outcome) == ("ok", "failed")


@pytest.mark.parametrize(("last", "outcome"), [(199, "ok"), (190, "incomplete")])
def test_a_bar_that_clears_itself_may_not_draw_its_last_steps(last, outcome):
    draws = [
        f"Train: 1%|# | {n}/200 [00:{n // 20:02}<00:00, 20.00it/s, loss=2.5]" for n in range(1, last + 1)
    ]
    assert (run_of(draws).outcome, run_of([*draws, *CRASH]).outcome) == (outcome, "failed")


@pytest.mark.parametrize(
    ("summary", "outcome"),
    [
        ("Mean Training loss : nan", "diverged"),
        ("epoch 3: train_loss: nan eval_loss: nan", "diverged"),
        ("Epoch 3/3, Loss: NaN", "diverged"),
        ("epoch 3: train_loss 2.5 val_loss nan", "ok"),
        ("epoch 3: train_loss nan val_loss 2.5", "ok"),
        ("Validation: average loss: nan", "ok"),
    ],
)
def test_nan_may_stand_only_in_the_summary_of_an_epoch(summary, outcome):
    lines = list(log("step {n} lr 0.1"))
    assert run_of([*lines, summary]).outcome == outcome
    assert run_of([*lines[:9], summary, *lines[9:]]).outcome == "ok"


def test_a_clock_that_always_covers_an_evaluation_is_no_figure():
    run = run_of(log("{now} step {n} loss 2.5 val_loss {mean:.4f} elapsed {t:.2f}s"))
    assert (run.summary.step_time, codes(run)) == (None, ["times-include-evaluation", "no-timing"])
    assert run_of(log("{now} epoch {e} step {n} loss 2.5", length=10)).summary.step_time is None
    for line in ("{now} step {n} loss 2.5 val_loss 2.6", "step {n} loss 2.5 val_loss {mean:.4f} 0.327 s/it"):
        assert run_of(log(line)).summary.step_time.median == pytest.approx(PACE)


def test_timestamps_show_a_mean_of_a_short_epoch():
    lines = (
        f"epoch {e} step {i}/40 loss 2.5 {PACE + 1 / i:.4f} s/it" for e in range(5) for i in (10, 20, 30, 40)
    )
    run = run_of(stamped(lines, [10 * PACE + 1, *[10 * PACE] * 3] * 5))
    assert run.summary.step_time.median == pytest.approx(PACE, rel=0.002)


def test_a_bar_of_another_form_is_redrawn_and_counts_whole_seconds_in_each_epoch():
    draws = (
        f"Epoch [{e}/6]: [{i}/15] 1%|# , loss={loss} [00:{int(i * PACE):02}<00:01]"
        for e in range(1, 7)
        for i in range(1, 16)
        for loss in (2.5, 1.5)
    )
    run = run_of(draws)
    assert (codes(run), run.summary.metrics["final_loss"]) == (["derived-times"], 1.5)
    assert run.summary.step_time.median == pytest.approx(PACE, rel=0.03)


def test_a_bar_of_epochs_gives_no_step_time():
    with pytest.raises(UserError, match="not recognised"):
        run_of(f"Epochs: 1%|# | {n}/50 [{n:02}:00<09:00, 60.00s/it, loss=2.5]" for n in range(1, 51))


@pytest.mark.parametrize(
    "times", [[PACE * (1 + 3 * 0.6**n) for n in range(30)], [1.4, 1.32, 1.28, 1.33, 1.01, 0.99]]
)
def test_a_warm_up_or_a_gain_is_no_mean_since_the_start(times):
    run = run_of(f"step {n} loss 2.5 {time:.5f} s/it" for n, time in enumerate(times, 1))
    assert run.steps.seconds == pytest.approx(times, abs=1e-5)


def test_a_line_with_no_loss_that_goes_back_is_no_restart():
    lines = list(log("step {n} loss 2.5 time 0.327 data_time 0.01"))
    run = run_of([*lines[:20], "step 1 mAP 0.2 time 0.05 data_time 0.01", *lines[20:]])
    assert (run.summary.count, run.facts.get("restarts")) == (30, None)


@pytest.mark.parametrize(("held_out", "outcome"), [("2.4", "ok"), ("nan", "diverged")])
def test_nan_beside_a_sound_validation_loss_only_fills_a_place(held_out, outcome):
    lines = [*log("step {n} train_loss 2.5 val_loss nan"), f"step 300 train_loss nan val_loss {held_out}"]
    assert run_of(lines).outcome == outcome


@pytest.mark.parametrize(
    "line", ["step {n}/900 loss 2.5", "step:{n}/900 train_loss:2.5 train_time:{samples}ms"]
)
def test_closing_words_count_only_after_the_last_step(line):
    lines = list(log(line))
    for words in (
        "stopping_early: no time",
        "Early stopping (patience=2)",
        "Out of patience. Stopping.",
        "No improvement in 3 epochs, stopping",
    ):
        assert run_of(["early stopping patience: 2", *lines, words]).outcome == "ok"
    for words in ("Early stopping: patience 1/3", "val_loss did not improve", "Training time: 31.5 s"):
        assert run_of([*lines[:9], "Training time: 30 s", *lines[9:], words]).outcome == "incomplete"
    assert run_of([*lines, "Loss is nan, stopping training"]).outcome == "diverged"


def test_a_run_that_ends_in_its_first_epoch_has_only_early_draws():
    draws = [f"{n}/500 [>.....] - ETA: 9:00 - loss: {loss}" for n, loss in enumerate([3, 9, 80, "inf"], 1)]
    run = run_of(["Epoch 1/9", *draws])
    assert (run.outcome, run.summary.last) == ("diverged", 4)


def test_a_total_that_keeps_changing_is_none():
    with pytest.raises(UserError, match="no training steps"):
        run_of(log("{now} Batch {e}/{i} loss 2.5", length=100))


def test_most_clocks_outvote_one():
    run = run_of(log("{now} step {n} loss 2.5 step time 9s elapsed {t:.2f}s"))
    assert run.summary.step_time.median == pytest.approx(PACE)


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S.%fZ ", "%Y-%m-%d %H:%M:%S "])
def test_timestamps_of_buffered_output_time_nothing(form):
    gaps = [30, *[1e-5] * 9] * 3
    run = run_of(stamped(log("step {n} loss 2.5"), gaps, form=form))
    assert (run.summary.step_time, codes(run)) == (None, ["buffered-output", "no-timing"])
    stated = run_of(stamped(log("step {n} loss 2.5 0.327 s/it"), gaps, form=form))
    assert (stated.summary.step_time.median, codes(stated)) == (PACE, [])


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("{now} Epoch [{e}/3], Step [{i}/100], Loss: 2.5", "ok"),
        ("{now} [{e}/4][{i}/100] Loss_D: 2.5", "incomplete"),
        ("{now} epoch {e} batch {i} loss 2.5", "ok"),
        ("{now} epoch {e} step {n}/400 loss 2.5", "incomplete"),
        ("Epoch {e}/3\n{now} batch {i}/100 loss 2.5", "ok"),
    ],
)
def test_steps_count_on_from_epoch_to_epoch(line, outcome):
    run = run_of(log(line, length=100))
    assert (run.outcome, run.steps.number.tolist()) == (outcome, [*range(10, 301, 10)])
    assert run.summary.step_time.median == pytest.approx(PACE)


@pytest.mark.parametrize(
    "epoch",
    [
        "400/400 - 131s - loss: 2.5 - 131s/epoch - 327ms/step",
        "\r 12/400 [>......] - ETA: 2:01 - loss: 9.0\b\b\r400/400 [=======] - 131s 327ms/step - loss: 2.5",
        "\r 12/400 ━━━ 2:01 900ms/step - loss: 9.0\b\b\r400/400 ━━━ 131s 327ms/step - loss: 2.5 - val_loss: 3",
    ],
)
def test_keras_has_a_line_for_each_epoch(epoch):
    lines = [line for n in range(1, 6) for line in (f"Epoch {n}/9", epoch)]
    evaluated = "13/13 [======] - 1s 20ms/step - loss: 3.0"
    run = run_of([*lines, "Epoch 5: early stopping", evaluated])
    assert (run.outcome, run.summary.last, run.summary.step_time.max) == ("ok", 2000, PACE)


def test_keras_stops_early_without_a_word_and_times_its_validation_too():
    before = "400/400 ━━━ 0s 327ms/step - loss: 2.5\b\b\r"
    after = "400/400 ━━━ 160s 400ms/step - loss: 2.5 - val_loss: 3.{}"
    drawn, plain = (
        [line for n in range(1, 6) for line in (f"Epoch {n}/9", epoch.format(n))]
        for epoch in (before + after, after)
    )
    run = run_of(drawn)
    assert (run.outcome, run.summary.step_time.median, codes(run)) == ("ok", PACE, ["below-limit"])
    assert "times-include-evaluation" in codes(run_of(plain))
    assert run_of([*drawn, "Epoch 6/9"]).outcome == "incomplete"
    assert run_of([*drawn, *CRASH]).outcome == "failed"


def test_keras_draws_each_batch_and_stops_inside_an_epoch():
    def epoch(upto):
        return "".join(f"\r{n}/500 [==>..] - ETA: 1:00 - loss: 2.5\b\b" for n in range(1, upto))

    whole = f"{epoch(500)}\r500/500 [=====] - 164s 327ms/step - loss: 2.5"
    run = run_of([*(line for n in (1, 2, 3) for line in (f"Epoch {n}/9", whole)), "Epoch 4/9", epoch(8)])
    assert (run.outcome, run.summary.last, run.summary.step_time.median) == ("incomplete", 1507, PACE)


def test_ranks_restarts_and_diagnosis_need_no_description():
    lines = list(log("step {n}/300 loss 2.5 acc 0.5"))
    ranks = [f"{rank}: {line}" for line in (*lines[:20], *lines[10:25]) for rank in range(4)]
    run = run_of([*ranks, "3: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."])
    assert (run.outcome, run.summary.count, run.facts["restarts"], run.facts["ranks"]) == ("oom", 25, 1, 4)
    assert run.steps.column("tag/acc")[-1] == 0.5
    assert [each.summary.count for each in runs_of([*lines, *lines])] == [30, 30]
    assert run_of([*lines[:9], "step 100/300 loss nan"]).outcome == "diverged"


def test_a_counter_outranks_a_bar_of_epochs():
    screen = Screen()
    lines = iter(log("{now} step {n} loss 2.5"))
    screen.fill(
        6, 50 * PACE, "Training", each=lambda bar, n: screen.say("", *(next(lines) for _ in range(5)))
    )
    summary = run_of(bytes(screen)).summary
    assert (summary.last, summary.step_time.median) == (300, pytest.approx(PACE))


def test_a_bar_times_the_lines_beside_it():
    screen = Screen()
    screen.fill(60, 3, each=lambda bar, n: screen.say("", f"step {n} loss 2.5"))
    summary = run_of(bytes(screen)).summary
    assert (summary.step_time.median, summary.metrics["final_loss"]) == (3, 2.5)


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("{now} Epoch {n}/300 loss 2.5 time 12.1s", "counts epochs"),
        ("Train Epoch: 1 [{samples}/60000 (1%)]\tLoss: 2.5", "may count samples"),
        ("[{e}] loss 2.5", "may count epochs"),
        ("[{e}/30] loss 2.5 val_loss 2.6 time 40.1s", "may count epochs"),
        ("{now} step {n}00000 loss 2.5", "may count tokens"),
        ("Tokenizing: {n}it [{now:%M:%S}, 3.06it/s]", "no training steps|nothing shows that it is training"),
        ("Processed batch {n} in 12ms", "nothing shows that it is training"),
        ("Step {n}/300 : RUN pip install torch", "nothing shows that it is training"),
    ],
)
def test_what_is_no_step_is_refused_with_the_reason_and_no_untried_pattern(line, why):
    with pytest.raises(UserError, match=why) as refusal:
        run_of(log(line, length=10))
    assert (
        ("--pattern" in str(refusal.value)) == ("this gives steps" in str(refusal.value)) == ("tokens" in why)
    )


def test_an_evaluation_is_no_training():
    with pytest.raises(UserError, match="no training steps"):
        run_of(log("{now} Test: [{n}/300] Time 0.1 (0.1) Data 0.0 (0.0) Loss 2.5"))


def test_a_pattern_is_offered_with_what_it_gives(cli):
    mine = write("mine.log", log("{now:%Y-%m-%d %H:%M:%S} finished batch {n}", every=1, pace=30))
    refusal = cli("analyze", mine, status=2).stderr
    assert refusal in (Path(__file__).parents[2] / "docs/guide/logs.md").read_text()
    pattern = shlex.split(refusal.rpartition("--pattern ")[2])[0]
    assert cli.json("analyze", mine, "--pattern", pattern)["runs"][0]["step_time"]["median"] == 30


def test_steps_are_found_behind_much_that_looks_like_them():
    noise = (
        f"pass iteration count 7 batch_dims={{{n % 3}}} fusion.{n} = bf16[8,{n}], step 3"
        for n in range(60_000)
    )
    assert run_of([*noise, *log("{now} iter {n} loss 2.5")]).summary.count == 30
