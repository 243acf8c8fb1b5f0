"""The trainers of `trainers.ini` amid what really surrounds them, and trainers that a user describes."""

import re
from configparser import ConfigParser
from datetime import timedelta
from pathlib import Path

import pytest

from stepwatch.errors import UserError
from stepwatch.trainers.described import loading
from stepwatch.trainers.live import Watcher
from tests.reading.bars import Screen
from tests.reading.logs import codes, run_of, runs_of, stamped, write

STEPS = {
    "verl": "(TaskRunner pid=7) step:{n} - actor/grad_norm:np.float64(0.2) - timing_s/gen:9.0 - timing_s/step:2.0 - "
    "perf/total_num_tokens:16000 - perf/throughput:1000.0",
    "verl-sft": "step:{n} - train/loss:2.5 - train/lr(1e-3):0.01 - train/time(s):2.0",
    "nanotron": "[INFO|DP=0|PP=0|TP=0]: iteration: {n} / 30 | consumed_tokens: 1.05M | time_per_iteration_ms: 2K | "
    "tokens_per_sec: 8K | tokens_per_sec_per_gpu: 1K | grad_norm: 1.1 | lm_loss: 2.5",
    "litgpt": "Epoch 1 | iter {n} step {n} | loss train: 2.500, val: n/a | iter time: 2000.00 ms (step)",
    "composer": "[batch={n}/30]:\n\t Train loss/train/total: 2.5000\n\t Train throughput/batches_per_sec: 0.5000\n"
    "\t Train throughput/device/batches_per_sec: 0.0625\n\t Train throughput/device/tokens_per_sec: 1000.0000\n"
    "[Eval batch=1/2] Eval on eval data:\n\t Eval metrics/eval/LanguageCrossEntropy: 9.0",
    "olmo": "[step={n}/30,epoch=1,eta=5m]\n    train/CE loss=2.500\n    throughput/device/BPS=0.5000\n"
    "    throughput/device/BPS (actual avg)=0.1000\n    throughput/device/TPS=1,000",
    "paxml": "programs.py:1] steps/sec: 0.500000\nsummary_utils.py:2] Wrote summary entry at step `{n}` (loss=`2.5`).",
    "t5x": "logging_writer.py:48] [{n}] collection=train loss=2.5, loss_per_all_target_tokens=0.1, "
    "timing/steps_per_second=0.5, timing/target_tokens_per_second_per_core=1000, z_loss=0.01\n"
    "logging_writer.py:48] [{n}] collection=training_eval/c4 loss=9, timing/steps_per_second=7",
    "deepspeed": "steps: {n} loss: 2.5000 iter time (s): 2.000 samples/sec: 16.000",
}
TIMED_BY_STAMPS = {
    "nemo-automodel": "| INFO | root | step {n} | epoch 0 | loss 2.5000 | grad_norm 1.0 | lr 1e-05 | mem 41.20 GiB | "
    "tps 8000.00(1000.00/gpu)\n| INFO | root | [val] step {n} | epoch 0 | loss 9.0000 | lr 1e-05",
    "deepspeed": "[INFO] [logging.py:96:log_dist] [Rank 0] step={n}, skipped=0, lr=[2e-05], mom=[(0.9, 0.95)]",
    "torchtune": "Step {n} | loss:2.5 lr:2e-05 tokens_per_second_per_gpu:1000.0 ",
    "olmo": "[step={n}/30,epoch=0]\n    train/CrossEntropyLoss=2.500",
}
NOISE = "node1:7:9 [0] NCCL INFO Channel 00/0 : 3[3] -> 4[4] via P2P/IPC"


def lines_of(step, numbers=range(1, 31)):
    return [line for n in numbers for line in (*step.format(n=n).split("\n"), NOISE)]


@pytest.mark.parametrize("prefix", ["", " 0: ", "[rank0]:", "2026-05-06T17:13:27Z "])
@pytest.mark.parametrize("trainer", STEPS)
def test_a_described_trainer_is_read(trainer, prefix):
    run = run_of(prefix + line for line in lines_of(STEPS[trainer]))
    assert (run.trainer, run.outcome, run.summary.count, run.summary.step_time.median) == (
        trainer,
        "ok",
        30,
        2,
    )
    assert run.summary.metrics["final_loss"] == (None if trainer == "verl" else 2.5)
    if re.search("1K|1,?000", STEPS[trainer]):
        assert run.summary.metrics["tokens_per_second_per_device"] == 1000


@pytest.mark.parametrize("trainer", TIMED_BY_STAMPS)
def test_a_trainer_with_no_step_time_is_timed_by_its_timestamps(trainer):
    steps = [TIMED_BY_STAMPS[trainer].format(n=n) for n in range(1, 31)]
    run = run_of(stamped(steps, [2.001] * 30))
    assert (run.trainer, run.summary.count, codes(run)) == (trainer, 30, ["derived-times"])
    assert run.summary.step_time.median == pytest.approx(2.001)


@pytest.mark.parametrize("trainer", STEPS)
def test_a_resume_continues_the_run_and_the_watcher_follows_it(trainer):
    lines = [*lines_of(STEPS[trainer], range(1, 21)), *lines_of(STEPS[trainer], range(11, 31))]
    run = run_of(lines)
    assert (run.summary.count, run.facts["restarts"]) == (30, 1)
    watcher = Watcher()
    seen = [progress.step for line in lines if (progress := watcher.feed(f"{line}\n".encode()))]
    assert seen == [*range(1, 21), *range(11, 31)]


def test_deepspeeds_pipeline_may_list_the_parts_of_its_loss():
    line = "steps: {n} loss: 2.5000 lm loss: 2.4000 moe loss: 0.1000 iter time (s): 2.000 samples/sec: 16.000"
    summary = run_of(lines_of(line)).summary
    assert (summary.count, summary.step_time.median, summary.metrics["final_loss"]) == (30, 2, 2.5)


def test_the_built_in_descriptions_pass_the_checks_for_a_users():
    parser = ConfigParser(interpolation=None, delimiters=["="])
    parser.read(Path(loading.__file__).with_name("trainers.ini"))
    assert len(loading.from_file(str(Path(loading.__file__).with_name("trainers.ini")))) == len(
        parser.sections()
    )


def litgpt(every):
    """Four micro-batches a step, of which the last also updates the weights."""
    for n in range(every, 81, every):
        end = "800.00 ms (step)" if n % 4 == 0 else "400.00 ms"
        yield f"Epoch 1 | iter {n} step {n // 4} | loss train: 2.500, val: n/a | iter time: {end}"


def test_litgpts_step_is_the_sum_of_its_micro_batches():
    run = run_of(litgpt(every=1))
    assert (run.summary.count, run.summary.step_time.median, codes(run)) == (20, 2, [])
    assert codes(run_of(litgpt(every=4))) == ["estimated-times"]


@pytest.mark.parametrize(
    ("head", "last", "total"),
    [
        (lambda n: f"[epoch={(n - 1) // 8 + 1}][batch={(n - 1) % 8 + 1}/8]:", 20, 24),
        (lambda n: f"[token={n * 100}/4000]:", 20, 40),
    ],
)
def test_composer_in_epochs_and_in_tokens(head, last, total):
    block = "{}\n\t Train time/batch: {}\n\t Train time/batch_in_epoch: 0\n\t Train throughput/batches_per_sec: 0.5"
    run = run_of(block.format(head(n), n - 1) for n in range(1, 21))
    assert (run.summary.last, run.facts["steps"], run.outcome) == (last, total, "incomplete")


def test_composers_long_steps_are_timed_by_their_samples():
    block = "[batch={}/9]:\n Train time/batch: {}\n Train time/sample: {}\n Train throughput/batches_per_sec: 0.0027"
    rate = " Train throughput/samples_per_sec: 2.7307"
    run = run_of(line for n in range(9) for line in (block.format(n + 1, n, n * 1024), rate))
    assert run.summary.step_time.median == pytest.approx(375, rel=1e-4)


def test_llama_factorys_file_of_a_training_and_of_a_prediction():
    record = '{{"current_steps": {}, "total_steps": 90, {}"elapsed_time": "0:0{}:00", "total_tokens": 0}}'
    run = run_of(record.format(n * 10, '"loss": 2.5, ', n) for n in range(1, 10))
    assert (run.outcome, run.summary.step_time.median, run.summary.metrics["tokens_per_second"]) == (
        "ok",
        6,
        None,
    )
    with pytest.raises(UserError, match="not recognised"):
        run_of(record.format(n * 10, "", n) for n in range(1, 10))


def test_levanter_past_the_steps_that_it_counts_exactly():
    line = "INFO :: Progress on:train {}it/10.0kit rate:2.0s/it remaining:{} elapsed:{}:00 postfix:loss=2.5"
    counts = [*map(str, range(30, 1000, 30)), *(f"{n / 1000:.2f}k" for n in range(1020, 2000, 30))]
    run = run_of(
        line.format(count, timedelta(seconds=20_000 - 60 * n), f"{n // 60}:{n % 60:02}")
        for n, count in enumerate(counts, 1)
    )
    time = run.summary.step_time
    assert (run.summary.last, run.facts["steps"], time.min, time.max) == (1980, 10_000, 2, 2)


@pytest.mark.parametrize(("seconds", "rate"), [(1.051, "1.1s/it"), (1.149, "1.1s/it"), (0.81, "1.2it/s")])
def test_levanters_remaining_time_gives_its_rate_more_digits(seconds, rate):
    lines = (
        f"Progress on:train {n / 1000:.2f}kit/3.00kit rate:{rate} remaining:{left // 60}:{left % 60:02} postfix:loss=2"
        for n in range(1000, 3001, 50)
        for left in [round((3000 - n) * seconds)]
    )
    assert run_of(lines).summary.step_time.median == pytest.approx(seconds, abs=0.001)


def test_torchtunes_lines_take_their_times_from_its_bar():
    screen = Screen()

    def step(bar, n):
        bar.set_description(f"1|{n}|Loss: 2.5")
        screen.say(TIMED_BY_STAMPS["torchtune"].format(n=n))

    run = run_of(bytes(screen.fill(40, 3, upto=30, each=step)))
    assert (run.trainer, run.outcome, run.summary.step_time.median) == ("torchtune", "incomplete", 3)
    assert run.summary.metrics["tokens_per_second_per_device"] == 1000


def test_a_rate_with_no_time_is_total_work_over_total_time():
    rates = [10, *[1000, 1000, 500] * 9]
    run = run_of(
        f"Step {n} | loss:2.5 lr:1 tokens_per_second_per_gpu:{rate} " for n, rate in enumerate(rates, 1)
    )
    assert (run.summary.step_time, run.summary.metrics["tokens_per_second_per_device"]) == (
        None,
        pytest.approx(750),
    )


def test_deepspeeds_lines_are_no_run_beside_megatrons():
    megatron = " iteration {n}/30 | elapsed time per iteration (ms): 500.0 | lm loss: 2.5 |"
    lines = [*lines_of(TIMED_BY_STAMPS["deepspeed"], [10, 20]), megatron.format(n=30)]
    assert [run.trainer for run in runs_of(lines)] == ["megatron"]


MINE = """
[fold]
step = recycle => cycle (?P<step>\\d+) of (?P<total>\\d+)
block = "After"  # as people type it
fields =
    ms: wall_ms
    lddt: lddt-ca
facts = crop size => crop size (?P<sequence_length>\\d+)
done = saved the final weights
"""
FOLD = [
    "crop size 256",
    *lines_of("recycle {n} of 40\n  wall_ms = 1,500\n  lddt-ca = 0.75"),
    "saved the final weights",
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_user_describes_a_trainer_in_the_same_form(monkeypatch, encoding):
    monkeypatch.setenv("STEPWATCH_TRAINERS", write("mine.ini", MINE.replace("\n", "\r\n").encode(encoding)))
    run = run_of(FOLD)
    assert (run.trainer, run.outcome, run.summary.step_time.median) == ("fold", "ok", 1.5)
    assert (run.facts["sequence_length"], run.steps.column("lddt")[-1]) == (256, 0.75)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[fold]\n", "", "mine.ini:2: this line cannot be read"),
        ("block =", "done =", "mine.ini:9: 'done' stands twice"),
        ("fields", "feilds", "Did you mean 'fields'"),
        ("After", "below", "one of: before, after"),
        ("recycle => ", "", "TEXT => PATTERN"),
        ("of (", "of ((", "not a regular expression"),
        ("P<step>", "P<cycle>", "nothing gives the step's number"),
        ("ms:", "secconds:", "Did you mean 'seconds'"),
        ("ms:", "time:", "reserved"),
        ("ms: wall_ms", "wall_ms", "NAME: LABEL"),
    ],
)
def test_a_mistake_in_a_description_is_named(monkeypatch, old, new, message):
    monkeypatch.setenv("STEPWATCH_TRAINERS", write("mine.ini", MINE.replace(old, new, 1).encode()))
    with pytest.raises(UserError, match=re.escape(message)):
        run_of(FOLD)


def test_a_mistake_in_a_description_launches_nothing(cli, monkeypatch):
    monkeypatch.setenv("STEPWATCH_TRAINERS", write("mine.ini", ["[fold]", "steps = a => b"]))
    write("suite.yaml", ["name: s", "benchmarks:", f"- {{name: a, command: touch {Path('ran').absolute()}}}"])
    assert "mine.ini: [fold]: unknown key 'steps'" in cli("run", status=2).stderr
    assert not Path("ran").exists()
