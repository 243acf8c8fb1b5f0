"""Settings with which MaxText is known not to start, or to diverge."""

import math
import re
from collections.abc import Iterator, Mapping

from stepwatch.model.accelerator import Accelerator

_SHARDY_ONLY = (26, 5)
"""From this version of AMD's image on, JAX has no other partitioner."""
_AXES = {"ici": "fsdp", "dcn": "data"}
"""The axis that MaxText's base configuration leaves at -1."""
_FP8_KINDS = {"fp8": "fp8", "fp8_gpu": "fp8", "nanoo_fp8": "nanoo_fp8", "fp8_nanoo": "nanoo_fp8"}
"""Only the quantizations that fix the kind. Transformer Engine's take the GPU's own."""
_FP8_OF = {
    "gfx90a": None,
    "sm_80": None,
    "gfx942": "nanoo_fp8",
    "gfx950": "fp8",
    "sm_90": "fp8",
    "sm_100": "fp8",
    "sm_103": "fp8",
}


def refusals(
    settings: Mapping[str, str], accelerator: Accelerator | None, sizes: Mapping[str, int | None], image: str
) -> Iterator[str]:
    """Why a run cannot work. `sizes` says how many devices the `ici` and the `dcn` mesh must span, if that is known."""
    for mesh, size in sizes.items():
        if (mesh, size) != ("dcn", 1):
            yield from _misfit(settings, mesh, size)
    if accelerator and (lack := _lacks(settings.get("quantization", ""), accelerator)):
        yield lack
    version = re.search(r"jax-training:maxtext-v(\d+)\.(\d+)", image)
    if version and tuple(map(int, version.groups())) >= _SHARDY_ONLY and _is_off(settings, "shardy"):
        yield f"shardy=false does not work in {image}. Set shardy to true."


def warnings(
    settings: Mapping[str, str],
    env: Mapping[str, str],
    accelerator: Accelerator | None,
    sizes: Mapping[str, int | None],
) -> Iterator[str]:
    """Settings that have no effect, and the recipes that are known to end in a NaN loss on AMD GPUs."""
    if sizes.get("dcn") == 1:
        idle = [key for key, value in _axes(settings, "dcn").items() if value > 1]
        yield from (f"MaxText ignores {key} on one node or slice." for key in idle)
    if accelerator is None or accelerator.vendor != "amd":
        return
    real_data = settings.get("dataset_type", "synthetic") != "synthetic"
    if real_data and not _is_off(settings, "packing") and env.get("NVTE_CK_IS_V3_ATOMIC_FP32") == "0":
        yield "packed real data with NVTE_CK_IS_V3_ATOMIC_FP32=0 is known to give a NaN loss. Set it to 1."
    if accelerator.arch == "gfx950" and env.get("RCCL_WARP_SPEED_AUTO") != "0":
        yield f"RCCL's WarpSpeed is known to give a NaN loss on {accelerator.name}. Set RCCL_WARP_SPEED_AUTO=0."
    experts = settings.get("num_experts", "1") != "1" or re.match(
        "mixtral|deepseek", settings.get("model_name", "")
    )
    untuned = "--xla_gpu_autotune_level=0" in env.get("XLA_FLAGS", "")
    if experts and untuned and "fp8" in settings.get("quantization", ""):
        yield "fp8 experts with xla_gpu_autotune_level=0 are known to give a NaN loss. Use level 4."


def _is_off(settings: Mapping[str, str], key: str) -> bool:
    return settings.get(key, "").lower() == "false"


def _axes(settings: Mapping[str, str], mesh: str) -> dict[str, int]:
    """The size of each axis that is set. MaxText itself says what is wrong with one that is no size."""
    axes = {f"{mesh}_{_AXES[mesh]}_parallelism": "-1"}
    axes |= {key: value for key, value in settings.items() if re.fullmatch(rf"{mesh}_\w+_parallelism", key)}
    return {key: int(value) for key, value in axes.items() if re.fullmatch(r"-1|[1-9]\d*", value)}


def _misfit(settings: Mapping[str, str], mesh: str, size: int | None) -> Iterator[str]:
    axes = {key: value for key, value in _axes(settings, mesh).items() if value != 1}
    shape = ", ".join(f"{key}={value}" for key, value in axes.items()) or f"every {mesh} axis at 1"
    free, fixed = list(axes.values()).count(-1), abs(math.prod(axes.values()))
    what = f"{size} device(s) of a node or slice" if mesh == "ici" else f"{size} node(s) or slice(s)"
    if free > 1:
        yield f"only one {mesh} axis may be -1, but the mesh has {shape}. Fix all but one."
    elif size and (size % fixed or (not free and fixed != size)):
        yield f"the mesh ({shape}) does not fit the {what}. Its axes must multiply to that."


def _lacks(quantization: str, accelerator: Accelerator) -> str | None:
    kind = _FP8_KINDS.get(quantization)
    has = _FP8_OF.get(accelerator.arch or "", kind)
    if kind in (None, has):
        return None
    return f"{accelerator.name} has no {quantization}. Use {f'quantization={has}' if has else 'bf16'}."
