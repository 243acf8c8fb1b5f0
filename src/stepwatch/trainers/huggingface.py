"""Hugging Face's Trainer: a progress bar with the steps, and dictionaries with the loss."""

import json
import math
import re
from collections.abc import Iterator, Mapping

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Mask
from stepwatch.readers.dialect import NUMBER, Dialect, Line, Rows, Sample, clue, column, numbers, select
from stepwatch.trainers import bars

_TRAINING = re.compile(r"|(?i:train(?:ing)?|steps?|iterations?|epoch ?[\d/]*)|[\w.-]*\d[\w.-]*")
"""No title, one that speaks of training, or a host name before the bar."""
_FIELD = re.compile(rf"""['"](loss|grad_norm|num_input_tokens_seen)['"]: '?({NUMBER})""")
_SAME_TIME = 2


def _bar(text: str) -> Iterator[Sample]:
    for title, values, postfix in bars.bars(text):
        if _TRAINING.fullmatch(title):
            loss = re.search(rf"loss=({NUMBER})", postfix)
            yield values | numbers({"loss": loss and loss[1]})


def _logged(text: str) -> Iterator[Sample]:
    if "{'loss': " in text or "'epoch': " in text:
        values = numbers(dict(_FIELD.findall(text)))
        # Trainer hides a NaN loss by logging 0.
        if values.get("loss") == 0 and math.isnan(values.get("grad_norm", 0)):
            values["loss"] = math.inf
        yield (
            {"loss": values["loss"], "_tokens_seen": values.get("num_input_tokens_seen", math.nan)}
            if "loss" in values
            else {}
        )


def _training_bars(rows: Rows) -> Rows:
    """Keep the training's own bar, and give each loss to the step drawn before it."""
    total, drawn = column(rows, "total"), np.isfinite(rows["step"])
    logged = ~drawn & ~np.isnan(column(rows, "loss"))
    if not drawn.any():
        return select(rows, logged) | {"step": np.arange(1.0, logged.sum() + 1)}
    before = np.maximum.accumulate(np.where(drawn, np.arange(len(total)), -1))
    keep = np.zeros(len(total), bool)
    # Evaluation has bars too, with other totals. They end sooner, inside the training's bar or with no loss.
    for each in sorted(np.unique(total[drawn]), key=lambda each: -rows["_elapsed"][total == each].max()):
        own = np.flatnonzero(total == each)
        inside = (
            keep[: own[0]].any() and keep[own[0] :].any() and rows["step"][own[0] :][keep[own[0] :]][0] > 1
        )
        if not keep.any() or (not inside and (logged & (before >= 0) & (total[before] == each)).sum() > 1):
            keep[own] = True
    owner = np.maximum.accumulate(np.where(keep, np.arange(len(total)), -1))[logged]
    for name in ("loss", "_tokens_seen"):
        values = column(rows, name).copy()
        values[owner[owner >= 0]] = values[logged][owner >= 0]
        rows = rows | {name: values}
    return select(rows, keep & ~_redrawn(rows))


def _redrawn(rows: Rows) -> Mask:
    """Each node draws the bar, often in one piece at its end: the same step at the same time is no new training."""
    first: dict[tuple[float, ...], float] = {}
    training = np.cumsum(column(rows, "_ended") == 1)
    keys = zip(training.tolist(), rows["total"].tolist(), rows["step"].tolist(), strict=True)
    again = np.zeros(len(training), bool)
    for row, (key, elapsed) in enumerate(zip(keys, rows["_elapsed"].tolist(), strict=True)):
        again[row] = abs(first.get(key, math.inf) - elapsed) <= _SAME_TIME
        first.setdefault(key, elapsed)
    return again & np.isnan(column(rows, "loss"))


def _derive(rows: Rows, facts: Facts) -> Rows:
    """Tokens seen count from the very first step, so unlike the stated rates they are right after a resume."""
    seen = column(rows, "_tokens_seen") / rows["step"]
    tokens = seen[np.isfinite(seen)][-1:]
    return bars.times(rows, facts) | ({"tokens": np.full(len(seen), tokens[0])} if len(tokens) else {})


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
        *(Line(needle, _bar) for needle in bars.NEEDLES),
        Line("'loss': ", _logged),
        Line("'train_samples_per_second'", lambda text: [{"_ended": 1}, ("done", {})]),
        clue("fact", "Total train batch size", r"Total train batch size .*= (?P<global_batch_size>[\d,]+)"),
        clue("resume", "Continuing training from"),
        clue("evaluation", "'eval_runtime'"),
        clue("checkpoint", "Saving model checkpoint"),
    ),
    document=('"log_history"', _state),
    tags={"loss": "train/loss", "_tokens_seen": "train/num_input_tokens_seen"},
    prepare=_training_bars,
    derive=_derive,
    facts=_facts,
)
