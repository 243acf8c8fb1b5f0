"""A log whose trainer is not known is refused with a pattern that reads it, and a bar needs evidence."""

import shlex
from pathlib import Path

import pytest

from stepwatch.errors import UserError
from stepwatch.flows.read.analyze import analyze
from tests.reading.bars import Screen
from tests.reading.logs import codes, run_of, stamped, write

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def suggested(lines):
    with pytest.raises(UserError, match="not recognised") as refusal:
        run_of(lines)
    return shlex.split(str(refusal.value).rpartition("--pattern ")[2])[0]


@pytest.mark.parametrize(
    "line",
    [
        "update {n} | loss 2.5 | took 250ms",
        "Epoch: [3][{n:4}/900]\tdata time 0.1 s\tTime 0.25 s\tLoss 2.5",
        "Train: 0 [{n:4}/5004 (  0%)]  Loss: 2.5 (6.92)  Time: 0.250s,  820.51/s  Data: 0.012 (0.03)",
        "{{'iteration': {n}, 'loss': 2.5, 'step_time_ms': 250.0}}",
        "INFO:tensorflow:global step {n}: loss = 2.5 (0.250 sec/step)",
        "{{'lm loss': 2.5, 'iteration': '{n}/30', 'step_time_ms': 250.0}}",
        "it={n} elapsed={elapsed}s loss=2.5",
    ],
)
def test_the_suggested_pattern_reads_the_log(line):
    lines = [f"loading batch 7 of shard {n}" for n in range(50)]
    lines += [line.format(n=n, elapsed=n / 4) for n in range(1, 31)]
    summary = run_of(lines, pattern=suggested(lines)).summary
    assert (summary.count, summary.step_time.median, summary.metrics["final_loss"]) == (30, 0.25, 2.5)


def test_the_manual_shows_the_real_refusal(cli):
    log = write("mine.log", (f"update {n} | loss 2.{9 - n} | took 512ms" for n in range(10)))
    assert (
        cli("analyze", log, status=2).stderr in (Path(__file__).parents[2] / "docs/guide/logs.md").read_text()
    )


def test_a_time_with_no_unit_is_left_to_the_timestamps():
    lines = list(stamped([f"step {n} time 17 loss 2.5" for n in range(20)], [0.251] * 20))
    assert run_of(lines, pattern=suggested(lines)).summary.step_time.median == pytest.approx(0.251)


def test_a_failure_keeps_its_diagnosis_and_says_that_steps_were_not_read():
    run = run_of([*(f"update {n} | loss 2.5 | took 250ms" for n in range(9)), OOM])
    assert (run.outcome, run.summary.count, codes(run)) == ("oom", 0, ["steps-not-read"])
    assert "--pattern" in run.warnings[0].message


@pytest.mark.parametrize(
    "screen",
    [
        lambda: Screen().fill(150, 0.0014),
        lambda: Screen().say("Loading the model").fill(150, 2).say("accuracy 0.9"),
        lambda: Screen().say("Evaluating the model from training run 7").fill(150, 2),
        lambda: (
            Screen().say("Starting training").fill(150, 2).say(*(f"update {n} took 1s" for n in range(9)))
        ),
        lambda: Screen().fill(150, 2, "Validation", each=lambda bar, n: bar.set_postfix(loss=2.5)),
    ],
)
def test_a_bar_with_no_evidence_is_no_training(screen):
    with pytest.raises(UserError, match="--pattern"):
        run_of(bytes(screen()))


def test_the_suggested_pattern_reads_a_bar():
    log = bytes(Screen().say("Loading").fill(7, 1).fill(150, 2))
    assert run_of(log, pattern=suggested(log)).summary.step_time.median == 2


def test_a_bare_bar_in_a_log_of_a_training_is_read_with_a_warning():
    run = run_of(
        bytes(Screen().say("`use_cache=True` is incompatible with gradient checkpointing.").fill(50, 2))
    )
    assert (run.summary.count, codes(run)) == (50, ["derived-times", "unconfirmed-bar"])


def test_the_other_stream_confirms_a_bar_and_gives_its_losses():
    write("job.err", bytes(Screen().say("Loading").fill(50, 2)))
    write("job.out", [f"{{'loss': {loss}, 'epoch': 0.1}}" for loss in (5, 4, 3, "nan", "nan")])
    [run] = analyze(["job.out", "job.err"])
    assert (run.summary.count, codes(run)) == (50, ["derived-times"])
    assert (run.diagnosis.step, run.diagnosis.file, run.diagnosis.line_number) == (40, "job.out", 4)
