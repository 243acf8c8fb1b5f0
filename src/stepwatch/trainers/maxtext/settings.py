"""What MaxText's configuration says about a run. The log and the event file spell it alike."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.model.steps import Event, Floats
from stepwatch.readers.dialect import numeric_settings
from stepwatch.trainers.common import precision_name

_NUMBERS = {
    "global_batch_size": "global_batch_size_to_train_on",
    "per_device_batch_size": "per_device_batch_size",
    "sequence_length": "max_target_length",
    "devices": "num_target_devices",
    "slices": "num_slices",
    "steps": "steps",
    "layers": "num_decoder_layers",
    "emb_dim": "emb_dim",
    "mlp_dim": "mlp_dim",
    "experts": "num_experts",
    "parameters": "num_model_parameters",
    "seed": "init_weights_seed",
    "data_seed": "data_shuffle_seed",
}
_WORDS = {"model": "model_name", "run_name": "run_name", "hardware": "hardware"}
_AXIS = re.compile(r"(ici|dcn)_(\w+)_parallelism")


def facts(settings: Mapping[str, str]) -> Facts:
    """The workload, mesh and seeds."""
    found = numeric_settings(settings, **_NUMBERS)
    found |= {fact: settings[key] for fact, key in _WORDS.items() if settings.get(key)}
    if found.get("experts", 0) <= 1:
        found.pop("experts", None)
    if found.get("steps", 1) < 1:
        del found["steps"]
    if "devices" not in found and found.get("per_device_batch_size") and "global_batch_size" in found:
        passes = numeric_settings(settings, n="gradient_accumulation_steps").get("n") or 1
        found["devices"] = round(found["global_batch_size"] / found["per_device_batch_size"] / passes)
    if precision := word(settings, "quantization") or word(settings, "dtype"):
        found["precision"] = precision_name(precision)
    if quantization := word(settings, "quantization"):
        found["quantization"] = quantization
    if dataset := word(settings, "dataset_type"):
        found["dataset"] = dataset
    if flags := settings.get("libtpu_init_args", "").strip():
        found["xla_flags"] = flags
    return found | _mesh(settings, found)


def word(settings: Mapping[str, str], key: str) -> str:
    """A setting that may be an enumeration: `QuantizationType.INT8` is `int8`, and none is empty."""
    value = settings.get(key, "").strip("'\"<> ").rpartition(".")[2].lower()
    return "" if value in ("none", "empty") else value


def events(step: Floats, settings: Mapping[str, str]) -> Mapping[int, Event]:
    """What MaxText does after step N shows in the time of step N + 1."""
    every = numeric_settings(settings, evaluation="eval_interval", checkpoint="checkpoint_period")
    if word(settings, "enable_checkpointing") != "true":
        every.pop("checkpoint", None)
    found: dict[int, Event] = {}
    kind: Event
    for kind in ("checkpoint", "evaluation"):
        if every.get(kind, 0) > 0:
            found |= dict.fromkeys(step[(step - 1) % every[kind] == 0].astype(int).tolist(), kind)
    profile = numeric_settings(
        settings,
        skip="skip_first_n_steps_for_profiler",
        steps="profiler_steps",
        period="profile_periodically_period",
    )
    if word(settings, "profiler") and "skip" in profile and "steps" in profile:
        since = step - step[0] - profile["skip"]
        since = np.where(
            (since > 0) & (profile.get("period", 0) > 0), since % (profile.get("period") or 1), since
        )
        # Writing the profile out makes the next step slow, and the one after it falsely fast.
        found |= dict.fromkeys(
            step[(since >= 0) & (since < profile["steps"] + 2)].astype(int).tolist(), "profile"
        )
    return found


def _mesh(settings: Mapping[str, str], found: Facts) -> dict[str, Any]:
    """Each axis that spans devices. An axis of -1 takes those that the others leave."""
    axes: dict[str, dict[str, int]] = {"ici": {}, "dcn": {}}
    for key, value in settings.items():
        if (axis := _AXIS.fullmatch(key)) and re.fullmatch(r"-1|[1-9]\d*", value):
            axes[axis[1]][axis[2]] = int(value)
    slices = found.get("slices") or 1
    mesh: dict[str, int] = {}
    for sizes, whole in ((axes["ici"], found.get("devices", 0) // slices), (axes["dcn"], slices)):
        rest = whole // abs(math.prod(sizes.values())) or -1
        for name, size in sizes.items():
            mesh[name] = mesh.get(name, 1) * (rest if size == -1 else size)
    return {"mesh": {name: size for name, size in mesh.items() if size != 1}} if axes["ici"] else {}
