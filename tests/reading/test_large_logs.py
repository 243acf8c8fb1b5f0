"""The short cuts for long logs and large folders give what reading every line of each file in turn would."""

import os
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwatch.errors import UserError
from stepwatch.flows.read import files
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.wire import run_to_json, steps_to_json
from stepwatch.readers.bytes import text
from stepwatch.readers.bytes.parallel import in_parallel
from stepwatch.readers.logs.attempts import attempts_in
from stepwatch.readers.logs.lanes import Lanes
from stepwatch.readers.logs.log import LogReader
from stepwatch.readers.logs.prefixes import TimestampReader, rank_of
from stepwatch.readers.logs.reading import readings
from stepwatch.trainers import common, registry
from tests.reading.logs import header, maxtext, run_of, stamped, write
from tests.reading.test_described import STEPS, lines_of

OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
LANES = Lanes(registry.DIALECTS, common.LINES)
JOBS = [
    "GPU 0: NVIDIA H200 (UUID: GPU-f0)",
    *header(model_name="a", steps=90),
    *maxtext([2.0] * 40),
    OOM,
    *maxtext([3.0] * 40),
    "KeyError: 'x'",
    *lines_of(STEPS["composer"]),
    "Killed",
    *lines_of(STEPS["verl"]),
    *["waiting"] * 50,
    "Segmentation fault",
]


def read_in_chunks(sizes):
    reader, rest = LogReader(LANES, "job.log", 0), [f"{line}\n".encode() for line in JOBS]
    while rest:
        size = next(sizes)
        reader.feed(b"".join(rest[:size]))
        rest = rest[size:]
    return [
        (
            each.trainer,
            each.steps.seconds.tolist(),
            each.facts,
            [(s.line, s.cause.code) for s in each.symptoms],
        )
        for each in readings(attempts_in(reader.finish()), [])
    ]


@settings(max_examples=25)
@given(st.integers(), st.integers(1, 60))
def test_where_chunks_end_changes_nothing(seed, most):
    rng = random.Random(seed)
    whole = read_in_chunks(iter([len(JOBS)]))
    assert [len(symptoms) for *_, symptoms in whole] == [1, 1, 1, 1]
    assert read_in_chunks(iter(lambda: rng.randint(1, most), 0)) == whole


@given(st.lists(st.sampled_from(["", ", lr: 1e-3", "x", " completed step: 7, seconds: 9.000"]), max_size=3))
def test_usual_lines_read_in_bulk_as_they_do_one_by_one(endings):
    lines = [f"{n % 2}: {line}" for n, line in enumerate(stamped(maxtext()))]
    lines[10 : 10 + len(endings)] = map(str.__add__, lines[10:], endings)
    bulk, each = (run_of(end.join([*lines, ""]).encode()) for end in ("\n", "\r\n"))
    assert steps_to_json(bulk.steps) == steps_to_json(each.steps)
    assert (bulk.facts, bulk.warnings) == (each.facts, each.warnings)


def test_steps_are_found_in_the_middle_of_a_huge_line():
    padding = "x" * 2 * text.CHUNK
    assert run_of([f"{padding} {' '.join(maxtext())} {padding}"]).summary.count == 20


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 200_000_000), st.sampled_from(".,"))))
def test_a_prefix_that_was_seen_before_is_read_alike(prefixes):
    clock = TimestampReader(0)
    for rank, micros, mark in prefixes:
        minute, second = divmod(micros / 1e6, 60)
        prefix = f"{rank}: 2026-03-01 12:{minute:02.0f}:{second:09.6f}+02:00 x".replace(".", mark)
        assert clock.rank_and_time(prefix) == (
            rank_of(prefix),
            pytest.approx(TimestampReader(0).read(prefix), abs=1e-6),
        )


def test_a_folder_reads_alike_on_one_core_and_on_all(monkeypatch):
    for rank in range(6):
        times = [2.2 if rank == 4 else 2.0] * (19 if rank == 2 else 20)
        lines = [*header(steps=30), *stamped(maxtext(times), times)]
        write(f"job/rank{rank}.log", [*lines, OOM] if rank == 2 else lines)
    write("job/other.log", ["No GPU/TPU found, falling back to CPU.", *maxtext()])
    alone = analyze(["job"])
    monkeypatch.setattr(files, "_WORTH_WORKERS", 0)
    assert list(map(run_to_json, analyze(["job"]))) == list(map(run_to_json, alone))
    assert [run.diagnosis.cause for run in alone] == ["cpu-fallback", "device-memory"]
    assert (alone[1].facts["ranks"], alone[1].facts["lagging_rank"], alone[1].diagnosis.rank) == (6, 4, 2)


def test_an_error_in_a_worker_is_raised_here_and_leaves_no_process():
    def work(item):
        if item == 5:
            raise UserError("five")
        return os.getpid()

    results, workers = in_parallel(work, range(9)), set()
    with pytest.raises(UserError, match="five"):
        workers.update(results)
    for worker in workers - {os.getpid()}:
        with pytest.raises(ProcessLookupError):
            os.kill(worker, 0)
