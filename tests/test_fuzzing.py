"""Seeded damage to a good file of each kind: a reader gives a result or a StepwatchError, and nothing else."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.fuzz import attempt
from tests.doctor.cards import rocm_smi
from tests.reading.logs import header, maxtext
from tests.reading.test_events import training
from tests.reading.test_trainers import LINES

KERNEL = {"ph": "X", "cat": "kernel", "name": "gemm", "pid": 0, "tid": 1, "ts": 10, "dur": 5}
BAR = " 5%|#| {n}/9 [00:0{n}<00:09, 1.00it/s]\r{{'loss': 2.5, 'epoch': 0.1}}"
MLLOG = ':::MLLOG {{"time_ms": {n}000, "key": "block_st{end}", "metadata": {{"samples_count": {n}}}}}'
GOOD = [
    ("log", "\n".join([*header(steps=6, num_slices=1, ici_fsdp_parallelism=-1), *maxtext()[:6]])),
    ("log", "\n".join(line.format(n=n) for line in LINES.values() for n in (1, 2, 3))),
    ("log", "\n".join(BAR.format(n=n) for n in range(1, 7))),
    ("log", "\n".join(MLLOG.format(n=n, end=("art", "op")[n % 2]) for n in range(6))),
    ("log", training(steps="20")[:900]),
    ("profile", json.dumps({"traceEvents": [KERNEL, KERNEL | {"ts": 12}]})),
    ("profile", "Kernel_Name,Start_Timestamp,End_Timestamp\nk,10,20\nk,15,30\n"),
    ("suite", (Path(__file__).parents[1] / "examples/gke-sweep.yaml").read_text()),
    ("results", "date,name,value\n2026-03-30,llama,5.668\n2026-03-31,llama,5.671\n"),
    ("results", '{"llama": {"steps": [{"step": 0, "time": 1.5}], "median_step_time": 1.5}}'),
    ("gpus", rocm_smi(1)),
    ("selection", "llama[jax=0.8.2],since=7d,until=2026-03-31T22:00,latest=3"),
]
ODD = st.sampled_from(
    [b"", b"0", b"-1", b"nan", b"1e999", b"9" * 30, b"null", b"[]", b"{}", b'"', b"\n", b"\xff", b"."]
)


@pytest.mark.parametrize(("target", "good"), GOOD, ids=range(len(GOOD)))
@given(
    changes=st.lists(st.tuples(st.integers(0, 10**4), ODD | st.binary(max_size=3)), min_size=1, max_size=4)
)
def test_no_damage_gives_a_traceback(target, good, changes):
    pieces = re.split(rb"([\w.]+)", good if isinstance(good, bytes) else good.encode())
    for place, text in changes:
        pieces[place % len(pieces)] = text
    attempt(target, b"".join(pieces), ".")
