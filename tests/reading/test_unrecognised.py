"""A progress bar needs evidence that it is a training's."""

import shlex

import pytest

from stepwatch.errors import UserError
from stepwatch.flows.read.analyze import analyze
from tests.reading.bars import Screen
from tests.reading.logs import codes, run_of, write

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."


def suggested(lines):
    with pytest.raises(UserError, match="not recognised") as refusal:
        run_of(lines)
    return shlex.split(str(refusal.value).rpartition("--pattern ")[2])[0]


def test_a_failure_keeps_its_diagnosis_and_says_that_steps_were_not_read():
    run = run_of([*(f"epoch {n} | loss 2.5" for n in range(9)), OOM])
    assert (run.outcome, run.summary.count, codes(run)) == ("oom", 0, ["steps-not-read"])
    assert "counts epochs" in run.warnings[0].message


@pytest.mark.parametrize(
    "screen",
    [
        lambda: Screen().fill(150, 0.0014),
        lambda: Screen().say("Loading the model").fill(150, 2).say("accuracy 0.9"),
        lambda: Screen().say("Evaluating the model from training run 7").fill(150, 2),
        lambda: Screen().say("Starting training").fill(150, 2).say(*(f"batch {n} sent" for n in range(9))),
        lambda: Screen().fill(150, 2, "Validation", each=lambda bar, n: bar.set_postfix(loss=2.5)),
    ],
)
def test_a_bar_with_no_evidence_is_no_training(screen):
    with pytest.raises(UserError, match="not recognised"):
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


def test_bars_that_are_rows_of_a_table():
    screen = Screen()
    for epoch in (1, 2):
        screen.fill(40, 3, f"     {epoch}/9      3.2G    0.091    0.032       640")
        screen.fill(27, 1, "       Class      Images      Labels      mAP@.5  mAP@.5:.95")
    run = run_of(bytes(screen.say("AttributeError: no attribute 'run'")))
    assert (run.outcome, run.summary.last, run.summary.step_time.median) == ("failed", 80, 3)


def test_a_bare_bar_that_is_full_does_not_excuse_an_error():
    assert run_of(bytes(Screen().fill(27, 2).say("AttributeError: no attribute 'run'"))).outcome == "failed"
