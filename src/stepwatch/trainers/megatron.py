"""Megatron-LM and its descendants: Primus, Megatron-Bridge, Megatron-DeepSpeed and GPT-NeoX."""

import math
import re
from collections.abc import Iterator, Mapping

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
    numeric_settings,
    sample,
)
from stepwatch.readers.patterns import lazy_pattern

_HEAD = lazy_pattern(r"iteration +(\d+)/ *(\d+) \|")
_FIELD = lazy_pattern(rf"\| *([^|:]+): *({NUMBER})(?:/[\d.]+| ?\(avg ?[\d.]+\)|([KMGTP])FLOPS)? *(?=\|)")
_FIELDS = {
    "elapsed time per iteration (ms)": ("seconds", 1e-3),
    "elapsed time per iteration (s)": ("seconds", 1),
    "throughput per GPU (TFLOP/s/GPU)": ("device_flops_rate", 1e12),
    "compute per GPU (TFLOP/s/GPU)": ("device_flops_rate", 1e12),
    "TFLOPs": ("device_flops_rate", 1e12),
    "approx flops per GPU": ("device_flops_rate", 1),
    "tokens per GPU (tokens/s/GPU)": ("device_tokens_rate", 1),
    "tokens/s/GPU inst/harmonic mean": ("device_tokens_rate", 1),
    "global batch size": ("_batch", 1),
    "lm loss": ("loss", 1),
    "lm-loss": ("loss", 1),
    "lm_loss": ("loss", 1),
    "grad norm": ("grad_norm", 1),
    "loss scale": ("_loss_scale", 1),
    "number of skipped iterations": ("_skipped", 1),
}
_SI = {"": 1.0, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15}


def _step_line(text: str) -> Iterator[Sample | Observation]:
    heads = list(_HEAD.finditer(text))
    for head, following in zip(heads, [*heads[1:], None], strict=False):
        values = numbers({"step": head[1], "total": head[2]})
        for label, value, prefix in _FIELD.findall(
            text, head.end() - 1, following.start() if following else len(text)
        ):
            if label in _FIELDS:
                name, scale = _FIELDS[label]
                values |= numbers({name: value}, **{name: scale * _SI[prefix]})
        if "seconds" not in values:
            raise ValueError(text)
        if memory := re.search(r"mem usage/free/total/usage_ratio: ([\d.]+)Gi?B", text):
            values["memory_bytes"] = float(memory[1]) * 2**30
        yield _judge_loss(values)
        if "_batch" in values:
            yield "fact", {"global_batch_size": int(values["_batch"])}


def _judge_loss(values: Sample) -> Sample:
    """Skipping steps while fp16 finds its loss scale is normal. Otherwise a vanished loss and a NaN norm diverged."""
    scaling = values.get("_skipped", 0) > 0 and values.get("_loss_scale", 1) > 1
    if scaling:
        return {name: value for name, value in values.items() if value != math.inf}
    if "loss" not in values and not math.isfinite(values.get("grad_norm", 0)):
        values["loss"] = math.inf
    return values


def _with_utilization(rows: Rows) -> Rows:
    """Megatron-Bridge prints its FLOP rate on a line of its own, just before the step's."""
    before = np.append(np.nan, column(rows, "_utilization")[:-1])
    logged = column(rows, "device_flops_rate")
    return rows | {"device_flops_rate": np.where(np.isnan(logged), before, logged)}


def _peak_memory(text: str) -> Iterator[Observation]:
    if match := re.search(r"memory \(MB\).*max allocated: ([\d.]+)", text):
        yield "fact", {"memory_bytes": float(match[1]) * 2**20}


def _facts(settings: Mapping[str, str]) -> Facts:
    found = numeric_settings(
        settings,
        global_batch_size="global_batch_size" if "global_batch_size" in settings else "train_batch_size",
        sequence_length="seq_length",
        devices="world_size",
        steps="train_iters",
        layers="num_layers",
        experts="num_experts",
        seed="seed",
    )
    used = (
        name
        for name in ("fp8", "bf16", "fp16")
        if settings.get(name, "none").lower() not in ("none", "null", "false")
    )
    return found | ({"precision": precision} if (precision := next(used, None)) else {})


def _work(rows: Rows, facts: Facts) -> Rows:
    found = {"tokens": column(rows, "_batch") * facts.get("sequence_length", np.nan)}
    return found | ({"device_flops_rate": rows["_tflops_rate"] * 1e12} if "_tflops_rate" in rows else {})


DIALECT = Dialect(
    name="megatron",
    unsettled=2,
    lines=(
        LineFormat("elapsed time per iteration", _step_line),
        clue(
            "setting",
            " ...",
            r"(?:^|: |\]) {1,2}(?P<key>[a-z]\w+) \.{3,} (?P<value>.*?)(?:\.*(?:updated|default))?\s*$",
        ),
        clue("setting", "  seq_length: ", r"  (?P<key>seq_length): (?P<value>\d+)\s*$"),
        clue("setting", "16: true", r"  (?P<key>bf16|fp16): (?P<value>true)\s*$"),
        clue("fact", "using world size: ", r"using world size: (?P<devices>\d+)"),
        clue("start", "using world size: "),
        sample(
            "GPU utilization: ",
            r"utilization: (?P<_utilization>[\d.]+) ?(?:MODEL_)?TFLOP/s/GPU",
            _utilization=1e12,
        ),
        LineFormat("max allocated: ", _peak_memory, gives_samples=False),
        clue(
            "resume", "loaded checkpoint from", r"successfully loaded checkpoint from .* at iteration +[1-9]"
        ),
        clue("checkpoint", "saving checkpoint at"),
        clue("evaluation", "validation loss at"),
        clue("done", "[after training is done]"),
        clue("done", "exiting program a", r"exiting program a(?!fter receiving)"),
    ),
    tags={
        "seconds": "iteration-time",
        "loss": "lm loss",
        "_tflops_rate": "throughput",
        "_batch": "batch-size",
    },
    prepare=_with_utilization,
    derive=_work,
    facts=_facts,
)
