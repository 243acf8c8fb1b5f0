"""What Trainer prints: a progress bar with the steps, dictionaries with the loss, a header and a summary."""

import json
import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.readers.dialect import (
    COUNTED,
    NUMBER,
    PART,
    Dialect,
    LineFormat,
    Observation,
    Rows,
    Sample,
    clue,
    column,
    numbers,
)
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers import bars
from stepwatch.trainers.huggingface.with_bar import steps_of_bar
from stepwatch.trainers.huggingface.without_bar import steps_of_dictionaries

_TRAINING = lazy_pattern(r"(?i:train(?:ing)?(?: (?:progress|steps?|loop))?|steps?|iterations?)")
_EPOCHS = lazy_pattern(r"(?i)(?:train(?:ing)? )?epochs?")
_UNTITLED = lazy_pattern(r"|[\w.-]*\d[\w.-]*")
"""No title, or only a host name before the bar."""
_COLUMNS = lazy_pattern(r"\S {2,}\S+ {2,}\S+: +\d+$")
"""A row of a table, as a title."""
_GIB = 2**30
_FIELDS = {
    "loss": ("loss", 1),
    "grad_norm": ("grad_norm", 1),
    "epoch": ("_epoch", 1),
    "num_input_tokens_seen": ("_tokens_seen", 1),
    "train_runtime": ("_clock", 1),
    "num_tokens": ("_token_count", 1),  # TRL
    "tokens/total": ("_token_count", 1),  # Axolotl
    "memory/max_allocated (GiB)": ("memory_bytes", _GIB),  # Axolotl
    "memory(GiB)": ("memory_bytes", _GIB),  # ms-swift
}
_FIELD = lazy_pattern(rf"'({'|'.join(map(re.escape, _FIELDS))})': '?(?:tensor\()?({NUMBER})")
_OWN_RATE = lazy_pattern(rf"'tokens(?:_per_second|/train_per_sec)_per_gpu': '?({NUMBER})")
"""Axolotl's. It counts only the tokens that are trained on."""
_HEADER = {
    "Num examples": "_examples",
    "Num Epochs": "_epochs",
    "Num update steps per epoch": "_epoch_steps",
    "Total train batch size": "_batch",
    "Total optimization steps": "_announced",
}
_ANNOUNCEMENT = lazy_pattern(rf"({'|'.join(_HEADER)})(?: \(.*\))? = (\d[\d,]*)")
_UNSLOTH = lazy_pattern(r"Total steps = (\d[\d,]*)")


def _bar(text: str) -> Iterator[Sample]:
    for bar in bars.bars(text):
        title, loss = bar.title, bar.loss
        if _TRAINING.fullmatch(title) or (
            loss and not bars.NOT_TRAINING.search(title) and not _EPOCHS.fullmatch(title)
        ):
            if not bars.EPOCH.search(bar.heading):
                yield bar.values | loss | {"_titled": 1}
        elif _UNTITLED.fullmatch(title) and not _COLUMNS.search(bar.heading):
            yield dict(bar.values)
    if "<?" in text:
        for title, total in bars.opened(text):
            if _TRAINING.fullmatch(title) or _UNTITLED.fullmatch(title):
                yield {PART: 1, "_opened": total}


def _header(text: str) -> Iterator[Sample | Observation]:
    given = {_HEADER[label]: value for label, value in _ANNOUNCEMENT.findall(text)}
    if total := _UNSLOTH.search(text):
        given["_announced"] = total[1]
    if values := numbers(given):
        yield values | {PART: 1}
    if "_announced" in values:
        yield "fact", {"steps": int(values["_announced"])}
    if "_batch" in values:
        yield "fact", {"global_batch_size": int(values["_batch"])}


def _summary(text: str) -> Iterator[Sample | Observation]:
    if "{'loss': " not in text:
        given = dict(re.findall(rf"'(train_runtime|train_steps_per_second|epoch)': '?({NUMBER})", text))
        names = {"_runtime": "train_runtime", "_rate": "train_steps_per_second", "_last_epoch": "epoch"}
        yield numbers({name: given.get(key) for name, key in names.items()}) | {PART: 1, "_ended": 1}
        yield "done", {}


def _logged(text: str) -> Iterator[Sample]:
    if "{'loss': " not in text and "'epoch': " not in text:
        return
    given = {_FIELDS[key][0]: value for key, value in _FIELD.findall(text)}
    if rate := _OWN_RATE.search(text):
        given["device_tokens_rate"] = rate[1]
    values = numbers(given, **dict(_FIELDS.values()))
    if values.get("loss") == 0 and values.get("grad_norm") == math.inf:
        values["loss"] = math.inf  # Trainer hides a NaN loss by logging 0
    if "loss" in values:
        yield values | {"_logged": 1, "_numbered": "global_step/max_steps" in text}


def _evaluated(text: str) -> Iterator[Sample | Observation]:
    """An evaluation has an epoch only during a training."""
    yield "evaluation", {}
    if "'epoch': " in text:
        runtime = re.search(rf"'eval_runtime': '?({NUMBER})", text)
        yield numbers({"_eval_seconds": runtime and runtime[1]}) | {PART: 1, "_evaluated": 1}


def _steps(rows: Rows) -> Rows:
    by_bar = steps_of_bar(rows)
    return by_bar if len(by_bar["step"]) else steps_of_dictionaries(rows)


def _derive(rows: Rows, facts: Facts) -> Rows:
    """Tokens seen count from the very first step, so unlike the stated rates they are right after a resume."""
    found = bars.times(rows, facts)
    seen = column(rows, "_tokens_seen") / rows["step"]
    seen[seen == 0] = np.nan
    if np.isfinite(seen).any() and COUNTED not in rows:
        found["tokens"] = np.full(len(seen), seen[np.isfinite(seen)][-1])
    return found


def _facts(settings: Mapping[str, str]) -> Facts:
    try:
        given = {**json.loads(settings.get("model_config", "{}")), **json.loads(settings.get("args", "{}"))}
    except (ValueError, TypeError):
        return {}
    keys = {
        "model": "model_type",
        "per_device_batch_size": "per_device_train_batch_size",
        "steps": "max_steps",
        "seed": "seed",
    }
    found = {fact: given[key] for fact, key in keys.items() if given.get(key, -1) != -1}
    precision = next((name for name in ("bf16", "fp16") if given.get(name) is True), None)
    layers = given.get("num_hidden_layers", given.get("n_layer"))
    return found | {"precision": precision, "layers": layers}


def _state(text: bytes) -> Iterator[Sample]:
    """The steps in a checkpoint's `trainer_state.json`. It has no timing."""
    for entry in json.loads(text)["log_history"]:
        if "loss" in entry:
            yield numbers({"step": str(entry["step"]), "loss": str(entry["loss"])})


DIALECT = Dialect(
    name="huggingface",
    fallback=True,
    lines=(
        *(LineFormat(needle, _bar) for needle in bars.NEEDLES),
        LineFormat("'loss': ", _logged),
        LineFormat("'train_samples_per_second'", _summary),
        *(
            LineFormat(needle, _header, gives_samples=False)
            for needle in (
                "Num e",
                "Num Epochs",
                "Num update",
                "Total train batch",
                "Total optimiz",
                "Total steps = ",
            )
        ),
        clue("banner", "***** Running training"),
        clue("done", "Training completed. Do not forget"),
        clue("resume", "Resuming training from checkpoint with"),
        clue("resume", "Continuing training from"),
        LineFormat("'eval_runtime'", _evaluated, gives_samples=False),
        clue("checkpoint", "Saving model checkpoint"),
    ),
    document=('"log_history"', _state),
    tags={"loss": "train/loss", "_tokens_seen": "train/num_input_tokens_seen"},
    prepare=_steps,
    derive=_derive,
    facts=_facts,
)
