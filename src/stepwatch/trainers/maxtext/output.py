"""MaxText's log, `metrics_file` and event files."""

import json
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
    sample,
)
from stepwatch.trainers.maxtext import settings

_TERA = 1e12
_OTHER_FIELDS = r"(?:, [^,]+)*?"
_STEP = re.compile(
    rf"completed step: ([0-9]+), seconds: ([0-9.e-]+)(?=(,)|\s*$)(?:{_OTHER_FIELDS}, TFLOP/s/device: ([0-9.e+]+)(?=,))?"
    rf"(?:, Tokens/s/device: ([0-9.e+]+)(?=,|\s*$))?(?:{_OTHER_FIELDS}, loss: ({NUMBER})(?![\d.]*:))?"
)
"""Each version has other fields. A number counts only if it ends as a field does, not in another rank's text."""
_USUAL_STEP = (
    rb"completed step: (?P<step>\d+), seconds: (?P<seconds>\d+\.\d+), TFLOP/s/device: (?P<_tflops_rate>\d+\.\d+), "
    rb"Tokens/s/device: (?P<device_tokens_rate>\d+\.\d+), total_weights: \d+, loss: (?P<loss>\d{1,9}\.\d+)(?:, .*)?\n"
)
_TAGS = {
    "seconds": "perf/step_time_seconds",
    "loss": "learning/loss",
    "_tflops": "perf/per_device_tflops",
    "_tflops_rate": "perf/per_device_tflops_per_sec",
    "device_tokens": "perf/per_device_tokens",
    "device_tokens_rate": "perf/per_device_tokens_per_sec",
}


def _step_line(text: str) -> list[Sample]:
    found = []
    for step, seconds, more, tflops, tokens, loss in _STEP.findall(text):
        values = {"step": float(step), "seconds": float(seconds), "_bare": not more}
        if tflops:
            values["_tflops_rate"] = float(tflops)
        if tokens:
            values["device_tokens_rate"] = float(tokens)
        if loss:
            values["loss"] = float(loss) if loss[-1].isdigit() else math.inf
        found.append(values)
    if not found and re.search(r"completed step: \d", text):
        raise ValueError(text)
    return found


def _metrics_line(text: str) -> Iterator[Sample | Observation]:
    if text.lstrip().startswith("{"):
        record = json.loads(text)
        found = {name: str(record[tag]) for name, tag in _TAGS.items() if tag in record}
        yield numbers({"step": str(record.get("step")), **found})
        yield "fact", {"run_name": str(record["run_name"])} if "run_name" in record else {}


def _compiled_memory(text: str) -> Iterator[Observation]:
    """What the compiled train step needs on a device. MaxText's `Using (GB)` is no peak: no step has run by then."""
    match = re.search(r"(?:\[(\w+)\] )?Total (?:estimated )?memory size: ([\d.]+) GB, ", text)
    if match and match[1] in (None, "train") and float(match[2]) > 0:
        yield "fact", {"memory_bytes": float(match[2]) * 2**30, "memory_basis": "compiled step"}


def _parameters(text: str) -> Iterator[Observation]:
    if match := re.search(r"number parameters: ([\d.]+) billion", text):
        # Printed to a million, which says nothing useful of a tiny model.
        yield "fact", {"parameters": round(float(match[1]) * 1e9)} if float(match[1]) >= 0.1 else {}


def _drop_cut_lines(rows: Rows) -> Rows:
    """Where lines go on after `seconds`, one that ends there was cut, perhaps inside the number."""
    bare = column(rows, "_bare") == 1
    return rows | {"seconds": np.where(bare, np.nan, rows["seconds"])} if 0 < bare.mean() < 0.5 else rows


def _work(rows: Rows, facts: Facts) -> Rows:
    """Both rates are a constant over a time that the log rounds, so long steps give the constant best."""
    seconds = column(rows, "seconds")

    def constant(rate: str) -> float:
        known = np.isfinite(column(rows, rate) * seconds)
        return float((column(rows, rate) * seconds**2)[known].sum() / seconds[known].sum())

    tokens, tflops = constant("device_tokens_rate"), constant("_tflops_rate")
    stated = (
        facts.get("global_batch_size", np.nan)
        * facts.get("sequence_length", np.nan)
        / (facts.get("devices") or np.nan)
    )
    both = np.isfinite(column(rows, "_tflops_rate") * column(rows, "device_tokens_rate"))
    if abs(tokens / stated - 1) < 0.05:
        tokens = stated
    if both.any():
        tflops = tokens * rows["_tflops_rate"][both].sum() / rows["device_tokens_rate"][both].sum()
    # Lines of a batch that is ramping up have no rates, and less work.
    rated = np.where(
        np.isfinite(column(rows, "_tflops_rate")) | np.isfinite(column(rows, "device_tokens_rate")), 1, np.nan
    )
    return {
        "device_tokens": rows.get("device_tokens", rated * tokens),
        "device_flops": rows.get("_tflops", rated * tflops) * _TERA,
    }


DIALECT = Dialect(
    name="maxtext",
    origin=0,
    averaged=False,
    unsettled=3,
    lines=(
        LineFormat("completed step: ", _step_line, same_step=rb"completed step: \d+,", usual=_USUAL_STEP),
        LineFormat('"perf/step_time_seconds"', _metrics_line),
        sample("deactivation step: ", rf"deactivation step: (?P<step>\d+)(?:.*? loss: (?P<loss>{NUMBER}))?"),
        clue("setting", "Config param ", r"Config param (?P<key>\w+): ?(?P<value>.*)"),
        clue("start", "Config param ", r"Config param steps: "),
        clue("start", "Jax Version: "),
        clue("suspect", "Jax Version: ", r"Jax Version: (?P<jax>\S+)"),
        clue("suspect", "Jaxlib Version: ", r"Jaxlib Version: (?P<jaxlib>\S+)"),
        clue("fact", "Jax Backend: ", r"Jax Backend: (?P<accelerator>cpu)"),
        clue("fact", "Num_devices: ", r"Num_devices: (?P<devices>\d+)"),
        clue("fact", " devices.", r"Found (?P<devices>\d+) devices\."),
        LineFormat("number parameters: ", _parameters),
        LineFormat(" memory size: ", _compiled_memory),
        clue("resume", "restoring from this run"),
    ),
    tags=_TAGS,
    prepare=_drop_cut_lines,
    derive=_work,
    facts=settings.facts,
    events=settings.events,
)
