"""Hugging Face's Trainer: a progress bar with the steps, and dictionaries with the loss."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Mask
from stepwatch.readers.dialect import (
    NUMBER,
    Dialect,
    LineFormat,
    Observation,
    Rows,
    Sample,
    carried_forward,
    clue,
    column,
    numbers,
    select,
)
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
    yield from ({"_opened": total} for title, total in bars.opened(text) if _TRAINING.fullmatch(title))


def _summary(text: str) -> Iterator[Sample | Observation]:
    given = dict(re.findall(rf"'train_(runtime|steps_per_second)': '?({NUMBER})", text))
    yield numbers(
        {"_ended": "1", "_runtime": given.get("runtime"), "_steps_rate": given.get("steps_per_second")}
    )
    yield "done", {}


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
    keep = _own_bars(rows, drawn, logged)
    owner = np.maximum.accumulate(np.where(keep, np.arange(len(total)), -1))[logged]
    for name in ("loss", "_tokens_seen"):
        values = column(rows, name).copy()
        values[owner[owner >= 0]] = values[logged][owner >= 0]
        rows = rows | {name: values}
    return select(rows, keep & ~_redrawn(rows))


def _own_bars(rows: Rows, drawn: Mask, logged: Mask) -> Mask:
    """Preparing data and evaluating draw bars too, with other totals."""
    total, step = rows["total"], rows["step"]
    totals = np.unique(total[drawn]).tolist()
    losses = Counter(carried_forward(total)[logged].tolist())
    stated = {each for each in totals if _is_stated(each, rows)}
    unfinished = {each for each in totals if step[total == each].max() < each}
    if "_ended" not in rows:
        # The log stops in training. A whole bar with no loss, before the last bar opened, only prepared for it.
        shown = np.where(drawn, total, column(rows, "_opened"))
        last = shown[np.isfinite(shown)][-1]
        if last not in totals or last in unfinished or losses[last]:
            totals = [each for each in totals if each == last or each in unfinished or losses[each]]
    by_length = sorted(totals, key=lambda each: -rows["_elapsed"][total == each].max())
    certain = stated | {each for each in totals if losses[each] > 1} | unfinished.intersection(by_length[:1])
    keep = np.zeros(len(total), bool)
    for each in sorted(by_length, key=lambda each: each not in stated):
        own = np.flatnonzero(total == each)
        later = step[own[0] :][keep[own[0] :]]
        inside = keep[: own[0]].any() and len(later) and later[0] > 1
        if not keep.any() or (each in certain and not inside):
            keep[own] = True
    return keep


def _is_stated(total: float, rows: Rows) -> bool:
    """Whether a closing summary gives this many steps, as its rate times its duration."""
    rate, runtime = column(rows, "_steps_rate"), column(rows, "_runtime")
    return bool((np.abs(rate * runtime - total) <= 0.001 * (runtime + 2 * total)).any())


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
        *(LineFormat(needle, _bar) for needle in bars.NEEDLES),
        LineFormat("'loss': ", _logged),
        LineFormat("'train_samples_per_second'", _summary),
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
