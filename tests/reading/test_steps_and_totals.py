"""Step numbers, totals and weights, from whatever a log states."""

from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reading.bars import Screen
from tests.reading.logs import codes, maxtext, run_of, runs_of, stamped

SUMMARY = (
    "{'train_runtime': 1200.0, 'train_samples_per_second': 16.0, 'train_steps_per_second': 0.5, 'epoch': 2.0}"
)


def header(epoch_steps=300, epochs=2):
    return [
        "***** Running training *****",
        f"  Num examples = {epoch_steps * 32:,}",
        f"  Num Epochs = {epochs}",
        "  Total train batch size (w. parallel, distributed & accumulation) = 32",
        f"  Total optimization steps = {epoch_steps * epochs:,}",
    ]


def dicts(steps, epoch_steps=300, more=lambda step: {}):
    return [str({"loss": 3 - n / 1e5, "epoch": round(n / epoch_steps, 2), **more(n)}) for n in steps]


@given(st.integers(50, 3000), st.integers(1, 50), st.integers(1, 60), st.booleans())
def test_dictionaries_get_their_true_steps_or_are_only_counted(epoch_steps, interval, count, first_too):
    steps = sorted({*range(interval, interval * count + 1, interval), *([1] if first_too else [])})
    run = run_of([*header(epoch_steps, 100), *dicts(steps, epoch_steps)])
    assert run.outcome == "incomplete"
    assert "counted-steps" in codes(run) or run.steps.number.tolist() == pytest.approx(steps, rel=0.02)


def test_dictionaries_are_timed_by_their_timestamps():
    run = run_of([*header(), *stamped(dicts(range(5, 71, 5)), [20.005] * 14)])
    assert (run.outcome, run.summary.last, run.facts["steps"]) == ("incomplete", 70, 600)
    assert run.summary.step_time.median == pytest.approx(4.001)


@pytest.mark.parametrize("spell", [float, "{:.4g}".format])
def test_a_running_clock_and_a_token_counter(spell):
    def more(n):
        return {"num_tokens": spell(n * 4096), "train_runtime": spell(n * 2.0)}

    run = run_of([*dicts(range(10, 601, 10), more=more), SUMMARY])
    assert (run.outcome, run.summary.last, run.summary.step_time.median) == ("ok", 600, 2)
    assert run.summary.metrics["tokens_per_second"] == pytest.approx(2048, rel=0.001)


def test_dictionaries_that_tell_no_step_get_no_time():
    run = run_of(stamped(dicts(range(5, 71, 5)), [20] * 14))
    assert (run.outcome, run.summary.count, codes(run)) == ("incomplete", 14, ["counted-steps", "no-timing"])
    assert "step" not in run.diagnosis.message


def test_each_node_prints_the_dictionaries_of_each_training():
    one = [*header(), *(line for line in dicts(range(50, 601, 50)) for _ in range(2)), SUMMARY]
    runs = runs_of([*one, *one])
    assert [(run.summary.count, run.summary.last, run.outcome) for run in runs] == [(12, 600, "ok")] * 2
    assert "several-runs" in codes(runs[0])


def test_a_data_bar_does_not_take_the_dictionaries():
    screen = Screen().fill(9000, 0.001).say(*header(), *dicts(range(50, 301, 50)))
    assert run_of(bytes(screen)).summary.last == 300


def test_deepspeed_numbers_and_times_the_dictionaries_beside_it():
    report = "[INFO] [logging.py:96:log_dist] [Rank 0] step={}, skipped=0, lr=[2e-05]\n{}"
    steps = range(10, 201, 10)
    run = run_of(stamped(map(report.format, steps, dicts(steps)), [20.01] * 20))
    assert (run.summary.last, run.summary.metrics["final_loss"]) == (200, 2.998)
    assert run.summary.step_time.median == pytest.approx(2.001)


@pytest.mark.parametrize(
    ("title", "first", "total"),
    [
        ("Epoch {}/3", 1, 30),
        ("Epoch {}", 1, 20),
        ("Epoch {}", 0, 20),
        ("Train epoch [{}/2]", 1, 20),
        ("Training", 1, 20),
    ],
)
def test_a_bar_an_epoch_is_one_run(title, first, total):
    screen = Screen()
    for epoch in (first, first + 1):
        screen.fill(10, 3, title.format(epoch)).fill(4, 1, f"Validation epoch {epoch}")
    run = run_of(bytes(screen))
    assert (run.steps.number.tolist(), run.facts["steps"]) == ([*range(1, 21)], total)
    assert run.summary.step_time.median == pytest.approx(3)


def test_lightning_resumed_in_its_second_epoch():
    screen = Screen().say("TPU available: False, using: 0 TPU cores").fill(10, 3, "Epoch 1")
    run = run_of(bytes(screen))
    assert (run.trainer, run.summary.first) == ("lightning", 11)


def test_uneven_intervals_weigh_what_they_span():
    steps = [*range(1, 21), *range(120, 1021, 100)]
    seconds = [3.001] * 20 + [1.001] * 10
    gaps = [b - a for a, b in zip([0, *steps], steps, strict=False)]
    clocked = stamped(
        (f"train step {n}: {{}}" for n in steps), [s * g for s, g in zip(seconds, gaps, strict=True)]
    )
    averaged = [
        f" iteration {n}/1020 | elapsed time per iteration (ms): {s * 1000:.1f} | lm loss: 2 |"
        for n, s in zip(steps, seconds, strict=True)
    ]
    sampled = [f"iter {n}: loss 2.0, time {s * 1000:.1f}ms" for n, s in zip(steps, seconds, strict=True)]
    for lines in (clocked, averaged, sampled):
        run = run_of(lines, warmup=1)
        assert list(accumulate(run.steps.weight.tolist())) == steps
        assert run.summary.step_time.median == pytest.approx(1.001)


def test_a_lost_line_changes_no_weight():
    assert set(run_of([line for n, line in enumerate(maxtext()) if n != 9]).steps.weight) == {1}


@pytest.mark.parametrize("batches", [40, 41])
@pytest.mark.parametrize("every", [10, 20, 40])
def test_an_evaluation_as_long_as_the_training_is_no_restart(batches, every):
    screen = Screen()

    def log(bar, step):
        if step % 5 == 0:
            bar.write(f"{{'loss': {3 - step / 40}, 'epoch': {step / 40}}}", file=screen)
        if step % every == 0:
            with screen.bar(batches) as inner:
                for _ in range(batches):
                    screen.clock.now += 0.5
                    inner.update()
                bar.write(f"{{'eval_loss': 1.1, 'eval_runtime': {batches / 2}, 'epoch': 0.5}}", file=screen)

    run = run_of(bytes(screen.fill(40, 2.5, each=log)))
    assert (run.outcome, run.summary.count, run.steps.attempt.max()) == ("ok", 40, 0)
    assert (run.summary.step_time.min, run.summary.metrics["final_loss"]) == (pytest.approx(2.5, abs=0.05), 2)
