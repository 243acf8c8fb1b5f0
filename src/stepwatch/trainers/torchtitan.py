"""TorchTitan. It logs rates but no step time."""

import math
import re
from collections.abc import Iterator

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.readers.dialect import (
    NUMBER,
    Dialect,
    LineFormat,
    Observation,
    Rows,
    Sample,
    clue,
    column,
    numbers,
)
from stepwatch.readers.logs.clocks import resolution_of, stamp_clock
from stepwatch.readers.patterns import lazy_pattern

_STEP = lazy_pattern(
    rf"(?<!validate )step: *(?P<step>\d+) +loss: *(?P<loss>{NUMBER})(?: +grad_norm: *(?P<grad_norm>{NUMBER}))?"
    r"(?: +\w+: *\S+)*? +memory: *(?P<_gib>[\d.]+)GiB\S* +[tw]ps: (?P<device_tokens_rate>[\d,]+) "
    r"(?: *tflops: (?P<_tflops_rate>[\d,.]+) )?"
)
_NO_LOSS = -1
"""What a pipeline stage other than the last prints."""


def _step_line(text: str) -> Iterator[Sample]:
    found = [numbers(match.groupdict()) for match in _STEP.finditer(f"{text} ")]
    if not found and re.search(r"(?<!validate )step: *\d+ +loss:", text):
        raise ValueError(text)
    for values in found:
        if values["loss"] == _NO_LOSS:
            del values["loss"]
        yield values


def _mesh(text: str) -> Iterator[Observation]:
    """Expert parallelism reuses the devices of the other axes."""
    sizes = {axis: int(size) for axis, size in re.findall(r"\b(pp|dp_replicate|dp_shard|cp|tp)=(\d+)", text)}
    if listed := re.search(r"mesh with \[(.*?)\], \[([\d, ]+)\]", text):
        sizes = dict(zip(re.findall(r"\w+", listed[1]), map(int, listed[2].split(",")), strict=False))
    if sizes and "Building" in text:
        yield (
            "fact",
            {"devices": math.prod(sizes.values()), "mesh": {a: n for a, n in sizes.items() if n > 1}},
        )


def _work(rows: Rows, facts: Facts) -> Rows:
    found = {
        "memory_bytes": column(rows, "_gib") * 2**30,
        "device_flops_rate": column(rows, "_tflops_rate") * 1e12,
    }
    if "seconds" in rows:  # an event file: elapsed time over the logging interval, however few steps ran
        gaps = np.diff(rows["step"], prepend=0)
        usual = np.median(gaps)
        return found | {"seconds": rows["seconds"] * usual / np.clip(gaps, 1, usual)}
    # Tokens a second are per device whatever the parallelism, so only the global batch gives the step time.
    tokens = facts.get("global_batch_size", np.nan) * facts.get("sequence_length", np.nan)
    tokens = facts.get("tokens_per_step", tokens)
    seconds = tokens / (facts.get("devices") or np.nan) / column(rows, "device_tokens_rate")
    clock = stamp_clock(rows)
    coarse = resolution_of(clock) > 0 and np.isfinite(seconds).any()
    return found | {"seconds": seconds} if coarse or np.isnan(clock).all() else found


DIALECT = Dialect(
    name="torchtitan",
    lines=(
        LineFormat("  loss:", _step_line),
        clue(
            "fact",
            "local batch size ",
            r"local batch size (?P<per_device_batch_size>\d+), global batch size (?P<global_batch_size>\d+), "
            r"(?:.*?, )?sequence length (?P<sequence_length>\d+), total steps (?P<steps>\d+)",
        ),
        clue(
            "fact",
            " tokens per train step, ",
            r"(?P<tokens_per_step>\d+) tokens per train step, .*?maximum context length (?P<sequence_length>\d+), "
            r"total steps (?P<steps>\d+)",
        ),
        clue("banner", "Trainer is initialized with"),
        LineFormat("device mesh with ", _mesh, gives_samples=False),
        clue("fact", " capacity: ", r"[A-Z]+ capacity: (?P<accelerator>.+?) with [\d.]+GiB"),
        clue("fact", " total parameters", r"Model (?P<model>.+?) size: (?P<parameters>[\d,]+) total"),
        clue("fact", "computing MFU: ", r"Peak FLOPS used for computing MFU: (?P<trainer_peak_flops>\S+)"),
        clue("start", "Starting job: "),
        clue("start", "Training starts at step"),
        clue("resume", "Training starts at step", r"at step (?!1\b)\d"),
        clue("checkpoint", "Saving the checkpoint"),
        clue("evaluation", "validate step:"),
        clue("done", "Training completed"),
    ),
    tags={
        "seconds": "time_metrics/end_to_end(s)",
        "loss": "loss_metrics/global_avg_loss",
        "device_tokens_rate": "throughput(tps)",
        "_tflops_rate": "tflops",
        "_gib": "memory/max_reserved(GiB)",
    },
    derive=_work,
)
